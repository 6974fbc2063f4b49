"""How good a transcription is, as NumPy functions of one piece.

Times are in seconds and pitches are MIDI numbers. A roll is [frames, 88], without padding.
The `streaming` module wraps these functions for a graph; it alone imports TensorFlow.
"""

from transcription.metrics.matching import match_notes
from transcription.metrics.scores import (
    NAMES_2022,
    SCORE_NAMES,
    confidence_interval,
    drum_metrics,
    has_velocities,
    infer_metrics_2018,
    mean_scores,
    metrics_2022,
    piece_scores,
)

__all__ = [
    "NAMES_2022",
    "SCORE_NAMES",
    "confidence_interval",
    "drum_metrics",
    "has_velocities",
    "infer_metrics_2018",
    "match_notes",
    "mean_scores",
    "metrics_2022",
    "piece_scores",
]
