"""Choosing the decoding thresholds on held-out pieces."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from transcription.harmonic.decoding import Thresholds, decode
from transcription.metrics import match_notes
from transcription.models.family import Outputs
from transcription.notes import Notes

__all__ = ["choose_thresholds"]

_CANDIDATES = {
    "onset": (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7),
    "frame": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
    "offset": (0.3, 0.5, 0.7, 0.9),
}


def choose_thresholds(
    pieces: Sequence[tuple[Outputs, Notes]], start: Thresholds, sustain: bool = True
) -> Thresholds:
    """The onset threshold with the best note F1, then the others by note F1 with offsets."""
    best = start
    for name, values in _CANDIDATES.items():
        # The present value comes first, so that it stays unless another is better.
        options = [best, *(dataclasses.replace(best, **{name: value}) for value in values)]
        scores = [
            _mean_f1(pieces, option, sustain, with_offsets=name != "onset") for option in options
        ]
        best = options[int(np.argmax(scores))]
    return best


def _mean_f1(
    pieces: Sequence[tuple[Outputs, Notes]],
    thresholds: Thresholds,
    sustain: bool,
    with_offsets: bool,
) -> float:
    scores = []
    for outputs, reference in pieces:
        estimate = decode([outputs], thresholds, sustain)
        hits = len(match_notes(reference, estimate, with_offsets=with_offsets))
        scores.append(2 * hits / max(len(reference) + len(estimate), 1))
    return float(np.mean(scores))
