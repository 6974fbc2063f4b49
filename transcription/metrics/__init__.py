"""How good a transcription is, as NumPy functions of one piece.

Times are in seconds and pitches are MIDI numbers. A roll is [frames, 88], without padding.
The `streaming` module wraps these functions for a graph; it alone imports TensorFlow.
"""

from transcription.metrics.matching import match_notes
from transcription.metrics.scores import SCORE_NAMES, labelled_notes, mean_scores, piece_scores

__all__ = ["SCORE_NAMES", "labelled_notes", "match_notes", "mean_scores", "piece_scores"]
