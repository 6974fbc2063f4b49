"""Choosing a family's decoding thresholds on held-out pieces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from transcription.metrics import match_notes
from transcription.models.family import Family, Outputs
from transcription.notes import Notes

_CANDIDATES = {
    "onset": (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7),
    "frame": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
    "offset": (0.3, 0.5, 0.7, 0.95),
}


def choose_thresholds(family: Family, pieces: Sequence[tuple[Outputs, Notes]]) -> dict[str, float]:
    """The onset threshold with the best note F1, then the others by note F1 with offsets.

    A threshold of 0 switches its output off, and stays as it is.
    """
    best: dict[str, float] = {}
    for head, candidates in _CANDIDATES.items():
        name = f"predict_{head}_threshold"
        if f"{head}_probs" in family.output_names and (present := family.hparams.get(name)):
            # The present value comes first, so that it stays unless another is better.
            options = [best | {name: value} for value in (present, *candidates)]
            best = max(options, key=lambda x: _mean_f1(family, x, pieces, head != "onset"))
    return best


def _mean_f1(
    family: Family,
    thresholds: Mapping[str, float],
    pieces: Sequence[tuple[Outputs, Notes]],
    with_offsets: bool,
) -> float:
    changed = family.with_hparams(thresholds)
    scores = []
    for outputs, reference in pieces:
        estimate = changed.notes([outputs])
        hits = len(match_notes(reference, estimate, with_offsets=with_offsets))
        scores.append(2 * hits / max(len(reference) + len(estimate), 1))
    return float(np.mean(scores))
