"""The pitches of the Groove MIDI drum kit, and the maps that merge them into a few kinds of hit."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.notes import MIN_PITCH

# The names are those in the original's metric tags.
HIT_NAMES = {
    22: "HHClosed_Edge", 26: "HHOpen_Edge", 36: "Kick", 37: "Snare_X-Stick", 38: "Snare_Head",
    39: "Clap", 40: "Snare_Rim", 42: "HHClosed_Bow", 43: "Tom3_Head", 44: "HHPedal", 45: "Tom2",
    46: "HHOpen_Bow", 47: "Tom2_Rim", 48: "Tom1", 49: "Crash1_Bow", 50: "Tom1_Rim", 51: "Ride_Bow",
    52: "Crash2_Edge", 53: "Ride_Bell", 54: "Tambourine", 55: "Crash1_Edge", 56: "Cowbell",
    57: "Crash2_Bow", 58: "Tom3_Rim", 59: "Ride_Edge", 64: "Low_Conga", 70: "Maracas", 75: "Claves",
}  # fmt: skip

_KICK = (36,)
_SNARE = (37, 38, 39, 40)
_TOMS = (43, 45, 47, 48, 50, 58, 64)
_HI_HAT = (22, 26, 42, 44, 46, 54, 70)
_RIDE = (51, 59)
_BELL = (53, 56)
_CRASH = (49, 52, 55, 57)
_STICKS = (75,)

#: For each map, the pitch that stands for a kind of hit and the pitches of that kind.
HIT_MAPS: dict[str, dict[int, tuple[int, ...]]] = {
    "3-hit": {36: _KICK, 38: _SNARE + _TOMS + _STICKS, 42: _HI_HAT + _RIDE + _BELL + _CRASH},
    "8-hit": {
        36: _KICK, 38: _SNARE, 46: _HI_HAT, 48: _TOMS, 49: _CRASH, 51: _RIDE, 53: _BELL, 75: _STICKS
    },
}  # fmt: skip


def hit_map(name: str) -> dict[int, tuple[int, ...]]:
    if name not in HIT_MAPS:
        raise UserError(
            f"There is no drum map {name!r}: set drum_data_map and drum_prediction_map "
            f"to {' or '.join(HIT_MAPS)}, or leave them empty."
        )
    return HIT_MAPS[name]


def map_pitches(pitches: NDArray[np.int64], name: str) -> NDArray[np.int64]:
    """Each pitch as the one that stands for its kind. Those of no kind stay as they are."""
    mapped = pitches.copy()
    for hit, members in hit_map(name).items():
        mapped[np.isin(pitches, members)] = hit
    return mapped


def map_roll(roll: NDArray[Any], name: str) -> NDArray[Any]:
    """[..., 88] with the maximum over each kind in that kind's column, and zeros elsewhere."""
    mapped = np.zeros_like(roll)
    for hit, members in hit_map(name).items():
        mapped[..., hit - MIN_PITCH] = roll[..., np.subtract(members, MIN_PITCH)].max(axis=-1)
    return mapped
