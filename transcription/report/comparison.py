"""A transcription beside the truth: which notes are hits, misses and false."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.metrics import match_notes, piece_scores
from transcription.notes import Notes

__all__ = ["COLOURS", "Comparison", "ScoredPiece", "compare"]

# Told apart with any colour vision.
COLOURS = {"hit": "#7fa8c9", "missed": "#e8890c", "false": "#a3175e"}


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredPiece:
    """A piece of a test.

    Attributes:
        name: What the report calls it.
        reference: Its true notes.
        estimate: Its transcription.
        load_audio: Gives its recording as 16 kHz mono, which is empty if there is none.
    """

    name: str
    reference: Notes
    estimate: Notes
    load_audio: Callable[[], NDArray[np.float32]] | None = None

    @functools.cached_property
    def scores(self) -> dict[str, float]:
        """Its `scores/*`."""
        return piece_scores(self.reference, self.estimate)


class Comparison(NamedTuple):
    """`found[i]` is the true note that `hits[i]` matches."""

    found: Notes
    hits: Notes
    missed: Notes
    false: Notes

    def layers(self) -> dict[str, Notes]:
        """What a piano roll draws, bottom first, under the names in `COLOURS`."""
        return {"hit": self.hits, "missed": self.missed, "false": self.false}


def compare(reference: Notes, estimate: Notes) -> Comparison:
    """Sorts the notes of `reference` and `estimate` by the matching behind `scores/note_f1`."""
    reference, estimate = reference.on_keyboard(), estimate.on_keyboard()
    found, hits = match_notes(reference, estimate).T
    return Comparison(
        reference.select(found),
        estimate.select(hits),
        reference.select(np.delete(np.arange(len(reference)), found)),
        estimate.select(np.delete(np.arange(len(estimate)), hits)),
    )
