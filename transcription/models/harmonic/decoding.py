"""From the network's outputs to notes.

A note starts at a peak of its key's onset probability, timed between frames by the peak's centroid.
It ends where the frame probability falls, at a peak of the offset probability, or when the key is
struck again, whichever comes first. With `sustain`, an end under the pedal waits for its release,
as it would in a player. Outputs are reduced to these events block by block, so memory grows with
the notes and not with the frames.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transcription.models.family import Outputs
from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

__all__ = ["OUTPUT_NAMES", "Thresholds", "decode"]

OUTPUT_NAMES = ("onset_probs", "frame_probs", "offset_probs", "velocity_values", "pedal_probs")

# The three frames around a certain onset sum to about this.
_PEAK_MASS = 1.65
_SHORTEST_NOTE_FRAMES = 1.0
# Anything shorter is the output wavering around its threshold, not a foot.
_SHORTEST_PRESS_FRAMES, _SHORTEST_LIFT_FRAMES = 8.0, 1.5
# A piano can't repeat a key this quickly, so two such peaks are one blurred onset.
_SHORTEST_REPEAT_FRAMES = 1.5

_Events = NDArray[np.float64]  # Rows of (time in frames, column, ...).


@dataclass(frozen=True)
class Thresholds:
    onset: float
    frame: float
    offset: float
    pedal: float


def decode(blocks: Iterable[Outputs], thresholds: Thresholds, sustain: bool = True) -> Notes:
    """The notes of consecutive blocks of outputs. How they are cut into blocks has no effect."""
    onsets, ends, pedal = [np.zeros((0, 3))], [np.zeros((0, 2))], [np.zeros((0, 2))]
    for first, block in _overlapping(blocks):
        frames, keys, times = _peaks(block["onset_probs"], thresholds.onset)
        velocities = block["velocity_values"][frames, keys]
        onsets.append(np.column_stack([first + times, keys, velocities]))
        _, keys, times = _peaks(block["offset_probs"], thresholds.offset)
        ends.append(np.column_stack([first + times, keys]))
        ends.append(_silences(block, thresholds.frame, first))
        pedal.append(_crossings(block["pedal_probs"][:-1], thresholds.pedal, first))
    presses = _presses(np.concatenate(pedal)[:, 0])
    return _notes(np.concatenate(onsets), np.concatenate(ends), presses, sustain)


def _overlapping(blocks: Iterable[Outputs]) -> Iterator[tuple[int, Outputs]]:
    """(number of its first frame, block), such that every frame has both neighbours in just one.

    Silence comes before the piece and after it, which ends whatever still sounds.
    """
    silence = {
        name: np.zeros((3, 1 if name == "pedal_probs" else NUM_KEYS), np.float32)
        for name in OUTPUT_NAMES
    }
    first, tail = -2, {name: rows[:2] for name, rows in silence.items()}
    for part in blocks, [silence]:
        for block in part:
            joined = {name: np.concatenate([tail[name], block[name]]) for name in OUTPUT_NAMES}
            yield first, joined
            first += len(block["onset_probs"])
            tail = {name: rows[-2:] for name, rows in joined.items()}


def _peaks(
    probs: NDArray[np.float32], threshold: float
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Frames, keys and exact times. A peak counts by its mass, which is the same off the grid."""
    frames, keys = np.nonzero(probs[1:-1] > threshold * _PEAK_MASS / 3)
    before, peak, after = (probs[frames + step, keys].astype(np.float64) for step in range(3))
    mass = before + peak + after
    kept = (peak > before) & (peak >= after) & (mass > threshold * _PEAK_MASS)
    return frames[kept] + 1, keys[kept], (frames + 1 + (after - before) / mass)[kept]


def _silences(block: Outputs, threshold: float, first: int) -> _Events:
    """Where a key stops sounding. An onset counts as sound, so that every note has an end."""
    probs = block["frame_probs"]
    recent_onsets = block["onset_probs"][:-1] + block["onset_probs"][1:]
    # Only the falls are wanted; a note that the frames never confirm ends with its onset.
    sounding = np.maximum(probs[1:], np.where(recent_onsets > 0.05, threshold * 1.01, 0))
    return _crossings(sounding, threshold, first + 1, falls_only=True)


def _crossings(
    probs: NDArray[np.floating], threshold: float, first: int, *, falls_only: bool = False
) -> _Events:
    high = probs > threshold
    frames, columns = np.nonzero(high[:-1] > high[1:] if falls_only else high[:-1] != high[1:])
    before, after = probs[frames, columns], probs[frames + 1, columns]
    return np.column_stack([first + frames + (before - threshold) / (before - after), columns])


def _presses(changes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[presses, 2] from the times at which the pedal goes down and up in turn."""
    lifts = changes[1:-1].reshape(-1, 2)
    lifts = lifts[lifts[:, 1] - lifts[:, 0] >= _SHORTEST_LIFT_FRAMES]
    presses = np.concatenate([changes[:1], lifts.ravel(), changes[-1:]]).reshape(-1, 2)
    return np.maximum(presses[presses[:, 1] - presses[:, 0] >= _SHORTEST_PRESS_FRAMES], 0)


def _notes(onsets: _Events, ends: _Events, presses: NDArray[np.float64], sustain: bool) -> Notes:
    found = [np.zeros((0, 4))]
    for key in np.unique(onsets[:, 1]):
        starts, _, velocities = onsets[onsets[:, 1] == key].T
        distinct = np.diff(starts, prepend=-np.inf) >= _SHORTEST_REPEAT_FRAMES
        starts, velocities = np.maximum(starts[distinct], 0), velocities[distinct]
        key_ends = np.sort(ends[ends[:, 1] == key, 0])
        earliest = starts + _SHORTEST_NOTE_FRAMES
        stops = np.append(key_ends, earliest[-1])[np.searchsorted(key_ends, earliest)]
        if sustain:
            changes_before = np.searchsorted(presses.ravel(), stops)
            held = changes_before % 2 == 1
            stops[held] = presses.ravel()[changes_before[held]]
        stops = np.minimum(stops, np.append(starts[1:], np.inf))
        found.append(np.column_stack([starts, stops, np.full(len(starts), key), velocities]))
    notes = np.concatenate(found)
    starts, stops, keys, velocities = notes[np.argsort(notes[:, 0], kind="stable")].T
    return Notes(
        starts / FRAMES_PER_SEC,
        stops / FRAMES_PER_SEC,
        keys.astype(np.int64) + MIN_PITCH,
        np.clip(np.rint(velocities * 127), 1, 127).astype(np.int64),
        presses / FRAMES_PER_SEC,
    )
