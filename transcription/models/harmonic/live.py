"""The network's input for sound that is still coming: level and tuning are those heard so far."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from transcription.models.harmonic.tuning import MOST_WINDOWS, WINDOW_ROWS, cents_of, estimate_cents
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    LEVEL,
    leveller,
    row_amplitudes,
    with_tuning,
)

__all__ = ["HarmonicLiveInput"]

_LEVEL_ROWS = round(600 * FRAMES_PER_SEC)  # The level is that of the last ten minutes.
_TUNING_ROWS = MOST_WINDOWS * WINDOW_ROWS
_ROWS_BETWEEN_TUNINGS = 4 * WINDOW_ROWS
# A pause is left out of the tuning's estimate, which thus outlasts it.
_PAUSE_AMPLITUDE = LEVEL / 10


class HarmonicLiveInput:
    """A `LiveInput`. Its memory doesn't grow with the time that it listens.

    Args:
        tuning_hz: The pitch of A4, or 0 to estimate it.
    """

    def __init__(self, tuning_hz: float) -> None:
        self._estimates_tuning = not tuning_hz
        self._cents = cents_of(tuning_hz or 440)
        self._amplitudes = np.zeros(0)
        self._level = leveller(np.zeros(1))
        self._for_tuning = self._not_yet_for_tuning = np.zeros((0, HOP_SAMPLES), np.float32)

    def hear(self, rows: NDArray[np.float32]) -> None:
        self._amplitudes = np.append(self._amplitudes, row_amplitudes(rows))[-_LEVEL_ROWS:]
        self._level = leveller(self._amplitudes)
        if not self._estimates_tuning:
            return
        waiting = np.concatenate([self._not_yet_for_tuning, rows])
        if len(waiting) >= _ROWS_BETWEEN_TUNINGS:
            whole, waiting = np.split(waiting, [len(waiting) - len(waiting) % WINDOW_ROWS])
            if row_amplitudes(self._level(whole)).max() > _PAUSE_AMPLITUDE:
                self._for_tuning = np.concatenate([self._for_tuning, whole])[-_TUNING_ROWS:]
                self._cents = estimate_cents(self._for_tuning)
        self._not_yet_for_tuning = waiting

    def spec(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return with_tuning(self._level(rows), self._cents)
