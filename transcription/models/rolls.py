"""Notes from piano rolls, for any model that decides frame by frame.

Rolls are [frames, 88]. A piece arrives in consecutive blocks, and the notes don't depend on where
the blocks are cut.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

_HIT_SECS = 0.05
_SMALLEST_PROBABILITY = 1e-30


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


def hits_from_rolls(blocks: Iterable[Rolls], frames_per_second: float) -> Notes:
    """Drum hits: every onset frame is a short note of its own."""
    hits = [np.zeros((0, 3), np.int64)]
    first = 0
    for onsets, _, velocities in blocks:
        frames, keys = np.nonzero(onsets)
        hits.append(np.column_stack([frames + first, keys, velocities[onsets]]))
        first += len(onsets)
    frames, keys, velocities = np.concatenate(hits).T
    onset_secs = frames * (1 / frames_per_second)
    return Notes(onset_secs, onset_secs + _HIT_SECS, keys + MIN_PITCH, velocities)


def viterbi_rolls(
    blocks: Iterable[tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]],
    alpha: float,
) -> Iterator[Rolls]:
    """The likeliest off/on path of each key, from (onset probs, frame probs, velocities).

    `alpha` weighs the onset probabilities and `1 - alpha` the frame probabilities. The best path
    is known only at the end, so three bytes are kept for each frame and key.
    """
    # The costs of the best paths that end off and on. Before the piece, every key is off.
    off, on = np.zeros(NUM_KEYS), np.full(NUM_KEYS, np.inf)
    trail = []
    for onset_probs, frame_probs, velocities in blocks:
        no_onset, onset = alpha * _costs(onset_probs)
        silent, sounding = (1 - alpha) * _costs(frame_probs)
        came_from_on = np.empty((len(onset), 2, NUM_KEYS), bool)
        for frame in range(len(onset)):
            held, struck = on + no_onset[frame], off + onset[frame]
            came_from_on[frame] = on < off, held < struck
            off, on = (
                np.minimum(off, on) + no_onset[frame] + silent[frame],
                np.minimum(held, struck) + sounding[frame],
            )
        trail.append((came_from_on, velocities.astype(np.uint8)))

    state = on < off
    for came_from_on, _ in reversed(trail):
        for row in came_from_on[::-1]:
            # Once read, the row's place holds the path itself.
            row[0], state = state, np.where(state, row[1], row[0])
    for path, kept_velocities in trail:
        yield Rolls(path[:, 0], path[:, 0], kept_velocities.astype(np.int64))


def _costs(probs: NDArray[np.float32]) -> NDArray[np.float64]:
    """[2, frames, 88]: the negative log-likelihoods of no and of yes."""
    both = np.stack([1 - probs, probs]).astype(np.float64)
    return -np.log(np.maximum(both, _SMALLEST_PROBABILITY))
