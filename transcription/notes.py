"""Notes as arrays: what labels are drawn from, decoders return and scores compare."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

__all__ = ["MIN_PITCH", "NUM_KEYS", "Notes"]

MIN_PITCH = 21
NUM_KEYS = 88


@dataclass(frozen=True, eq=False)
class Notes:
    """One entry per note in each of the first four arrays.

    `pedal_secs` is [presses, 2]: when the sustain pedal goes down and comes up.
    """

    onset_secs: NDArray[np.float64]
    offset_secs: NDArray[np.float64]
    pitches: NDArray[np.int64]
    velocities: NDArray[np.int64]
    pedal_secs: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))

    def __len__(self) -> int:
        return len(self.pitches)

    def on_keyboard(self) -> Notes:
        """The notes that one of the 88 keys can play."""
        return self.select((self.pitches >= MIN_PITCH) & (self.pitches < MIN_PITCH + NUM_KEYS))

    def select(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Notes:
        """The notes picked by a mask or by indices, with the whole pedal."""
        return Notes(
            self.onset_secs[which],
            self.offset_secs[which],
            self.pitches[which],
            self.velocities[which],
            self.pedal_secs,
        )
