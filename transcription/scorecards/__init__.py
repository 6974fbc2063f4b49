"""A test's scores as files, and several tests side by side. Nothing here imports TensorFlow."""

from transcription.scorecards.comparison import comparison_text, side_by_side, write_comparison
from transcription.scorecards.scorecard import (
    PEDAL_CONVENTIONS,
    SCORECARD_FILES,
    read_scorecard,
    write_scorecard,
)

__all__ = [
    "PEDAL_CONVENTIONS",
    "SCORECARD_FILES",
    "comparison_text",
    "read_scorecard",
    "side_by_side",
    "write_comparison",
    "write_scorecard",
]
