"""Notes whose pitch moves while they sound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from transcription.notes import Notes

__all__ = ["BEND_STEP_SECS", "MAX_BEND_CENTS", "BentNotes", "Curve", "curves_of"]

BEND_STEP_SECS = 0.01
#: General MIDI's default pitch bend range.
MAX_BEND_CENTS = 200
#: Cents above a note's pitch: at its onset, and then every `BEND_STEP_SECS` until its offset.
Curve = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class BentNotes(Notes):
    """`bend_cents` has a `Curve` for each note, or is `None` if the curves are not known."""

    bend_cents: Sequence[Curve] | None = field(default=None, kw_only=True)

    def select(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        picked = super().select(which)
        if self.bend_cents is None:
            return picked
        return replace(picked, bend_cents=[self.bend_cents[i] for i in np.arange(len(self))[which]])


def curves_of(notes: Notes) -> Sequence[Curve] | None:
    """The notes' pitch curves, if they have any."""
    return notes.bend_cents if isinstance(notes, BentNotes) else None
