"""Notes from piano rolls, for any model that decides frame by frame.

Rolls are [frames, 88]. A piece arrives in consecutive blocks, and the notes don't depend on where
the blocks are cut.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.notes import MIN_PITCH, NUM_KEYS, Notes


class Rolls(NamedTuple):
    """Where notes may start, where they go on sounding, and the MIDI velocity of a start."""

    onsets: NDArray[np.bool_]
    active: NDArray[np.bool_]
    velocities: NDArray[np.int64]


def notes_from_rolls(blocks: Iterable[Rolls], frames_per_second: float) -> Notes:
    """The notes of consecutive `blocks` of rolls, which have `frames_per_second` rows a second.

    A note starts on an active onset frame and ends at the first inactive one, or at the next
    start. Consecutive onset frames are one start.
    """
    starts, stops = [np.zeros((0, 3), np.int64)], [np.zeros((0, 2), np.int64)]
    was_struck = was_active = np.zeros((1, NUM_KEYS), bool)
    first = 0
    for onsets, active, velocities in blocks:
        struck = np.concatenate([was_struck, onsets & active])
        sounding = np.concatenate([was_active, active])
        start = struck[1:] & ~struck[:-1]
        frames, keys = np.nonzero(start)
        starts.append(np.column_stack([frames + first, keys, velocities[start]]))
        frames, keys = np.nonzero(start | (sounding[:-1] & ~active))
        stops.append(np.column_stack([frames + first, keys]))
        was_struck, was_active = struck[-1:], sounding[-1:]
        first += len(active)
    stops.append(np.column_stack([np.full(NUM_KEYS, first), np.arange(NUM_KEYS)]))

    # With the keys laid end to end on one time line, one search finds each note's next stop.
    start_frames, keys, velocities = np.concatenate(starts).T
    origins = keys * (first + 1)
    line = np.sort(np.concatenate(stops) @ np.array([1, first + 1]))
    stop_frames = line[np.searchsorted(line, origins + start_frames, side="right")] - origins
    frame_secs = 1 / frames_per_second
    return Notes(start_frames * frame_secs, stop_frames * frame_secs, keys + MIN_PITCH, velocities)
