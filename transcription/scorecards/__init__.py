"""A test's scores as files, and several tests side by side. Nothing here imports TensorFlow."""

from transcription.scorecards.differences import SideBySide, side_by_side
from transcription.scorecards.page import write_comparison
from transcription.scorecards.reading import Scorecard, read_scorecard
from transcription.scorecards.text import comparison_text
from transcription.scorecards.writing import PEDAL_CONVENTIONS, write_scorecard

__all__ = [
    "PEDAL_CONVENTIONS",
    "Scorecard",
    "SideBySide",
    "comparison_text",
    "read_scorecard",
    "side_by_side",
    "write_comparison",
    "write_scorecard",
]
