"""From the network's outputs to notes.

A note starts at a peak of its key's onset probability, timed between frames by the peak's centroid.
It ends where the frame probability falls, at a peak of the offset probability, or when the key is
struck again, whichever comes first. An end under the pedal waits for its release, as it would in a
player. The key comes up by the same rules, from outputs of its own. Outputs are reduced to these
events block by block, so memory grows with the notes and not with the frames.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transcription.models.family import Outputs
from transcription.models.harmonic.layout import PART_HEADS
from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.notes import MIN_PITCH, Notes

OUTPUT_NAMES = (
    *("onset_probs", "frame_probs", "offset_probs", "velocity_values", "pedal_probs"),
    *("key_probs", "release_probs", "lift_probs"),
)

# The three frames around a certain onset sum to about this.
_PEAK_MASS = 1.65
_SHORTEST_NOTE_FRAMES = 1.0
# Anything shorter is the output wavering around its threshold, not a foot.
_SHORTEST_PRESS_FRAMES, _SHORTEST_LIFT_FRAMES = 8.0, 1.5
_QUICK_CHANGE_FRAMES = 4.0
# A piano can't repeat a key this quickly, so two such peaks are one blurred onset.
_SHORTEST_REPEAT_FRAMES = 1.5

_Events = NDArray[np.float64]  # Rows of (time in frames, column, ...).

# In velocity smoothing, another note's weight falls to nothing at these distances.
_REACH_SECS, _REACH_SEMITONES = 0.9, 12
# Later notes count only within a chord. `Listener` reports a note soon after that, and keeps just a
# second of the past: to reach further either way would make its velocities differ from a file's.
_CHORD_SECS = 0.04
_MOST_NEIGHBOURS = 32
# A note whose neighbours' weights add up to this moves half as far as it could.
_HALF_WEIGHT = 0.3


@dataclass(frozen=True)
class Thresholds:
    onset: float
    frame: float
    offset: float
    pedal: float
    key: float = 0.5
    release: float = 0.5
    lift: float = 0.5


def decode(
    blocks: Iterable[Outputs],
    thresholds: Thresholds,
    end_delay_secs: float = 0,
    parts: Sequence[str] = (),
) -> Notes:
    """The notes of consecutive blocks of outputs. How they are cut into blocks has no effect.

    Notes, keys and presses of the pedal all end `end_delay_secs` later than the outputs say. With
    the names of the network's `parts`, each part's notes come from its own outputs.
    """
    found = [_Decoder(thresholds) for _ in parts or [""]]
    for first, block in _overlapping(blocks):
        for index, decoder in enumerate(found):
            decoder.add(_outputs_of_part(block, index) if parts else block, first)
    each = [decoder.notes(end_delay_secs * FRAMES_PER_SEC) for decoder in found]
    if not parts:
        return each[0]
    columns = ((x.onset_secs, x.offset_secs, x.pitches, x.velocities) for x in each)
    names = np.repeat(np.array(parts), [len(notes) for notes in each])
    joined = Notes(*map(np.concatenate, zip(*columns, strict=True)), parts=names)
    return joined.select(np.argsort(joined.onset_secs, kind="stable"))


class _Decoder:
    """Reduces blocks to events as they come, and makes notes of them at the end."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._onsets, self._lifts = [np.zeros((0, 3))], [np.zeros(0)]
        self._ends, self._releases, self._pedal = ([np.zeros((0, 2))] for _ in range(3))

    def add(self, block: Outputs, first: int) -> None:
        limit = self._thresholds
        frames, keys, times = _peaks(block["onset_probs"], limit.onset)
        velocities = block["velocity_values"][frames, keys]
        self._onsets.append(np.column_stack([first + times, keys, velocities]))
        self._ends += _ends(block, first, ("frame", limit.frame), ("offset", limit.offset))
        if "key_probs" in block:  # A part has no keys and no pedal.
            self._releases += _ends(block, first, ("key", limit.key), ("release", limit.release))
            self._pedal.append(_crossings(block["pedal_probs"][:-1], limit.pedal, first))
            self._lifts.append(first + _peaks(block["lift_probs"], limit.lift)[2])

    def notes(self, delay_frames: float) -> Notes:
        presses = _presses(np.concatenate(self._pedal)[:, 0], np.concatenate(self._lifts))
        presses[:, 1] += delay_frames
        onsets, ends, releases = map(np.concatenate, (self._onsets, self._ends, self._releases))
        return _notes(onsets, ends, releases, presses, delay_frames)


def _outputs_of_part(block: Outputs, index: int) -> Outputs:
    outputs = {f"{head}_probs": block[f"part{index}_{head}_probs"] for head in PART_HEADS}
    return outputs | {"velocity_values": block["velocity_values"]}


def _overlapping(blocks: Iterable[Outputs]) -> Iterator[tuple[int, Outputs]]:
    """(number of its first frame, block), such that every frame has both neighbours in just one.

    Silence comes before the piece and after it, which ends whatever still sounds.
    """
    first, tail = -2, None
    for block in blocks:
        tail = tail or {name: np.zeros((2, x.shape[1]), x.dtype) for name, x in block.items()}
        joined = {name: np.concatenate([tail[name], block[name]]) for name in block}
        yield first, joined
        first += len(block["onset_probs"])
        tail = {name: rows[-2:] for name, rows in joined.items()}
    if tail:
        yield first, {name: np.pad(rows, ((0, 3), (0, 0))) for name, rows in tail.items()}


def _ends(
    block: Outputs, first: int, span: tuple[str, float], peak: tuple[str, float]
) -> list[_Events]:
    """Where one output falls below its threshold, and where another has a peak above its own."""
    (span_name, span_threshold), (peak_name, peak_threshold) = span, peak
    _, keys, times = _peaks(block[f"{peak_name}_probs"], peak_threshold)
    # An onset counts as a span, so that a note that the spans never confirm ends with its onset.
    recent_onsets = block["onset_probs"][:-1] + block["onset_probs"][1:]
    at_onsets = np.where(recent_onsets > 0.05, span_threshold * 1.01, 0)
    lasting = np.maximum(block[f"{span_name}_probs"][1:], at_onsets)
    falls = _crossings(lasting, span_threshold, first + 1, falls_only=True)
    return [np.column_stack([first + times, keys]), falls]


def _peaks(
    probs: NDArray[np.float32], threshold: float
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Frames, keys and exact times. A peak counts by its mass, which is the same off the grid."""
    frames, keys = np.nonzero(probs[1:-1] > threshold * _PEAK_MASS / 3)
    before, peak, after = (probs[frames + step, keys].astype(np.float64) for step in range(3))
    mass = before + peak + after
    kept = (peak > before) & (peak >= after) & (mass > threshold * _PEAK_MASS)
    return frames[kept] + 1, keys[kept], (frames + 1 + (after - before) / mass)[kept]


def _crossings(
    probs: NDArray[np.floating], threshold: float, first: int, *, falls_only: bool = False
) -> _Events:
    high = probs > threshold
    frames, columns = np.nonzero(high[:-1] > high[1:] if falls_only else high[:-1] != high[1:])
    before, after = probs[frames, columns], probs[frames + 1, columns]
    return np.column_stack([first + frames + (before - threshold) / (before - after), columns])


def _presses(changes: NDArray[np.float64], lifts: NDArray[np.float64]) -> NDArray[np.float64]:
    """[presses, 2] from the times at which the pedal goes down and up in turn.

    A quick change of pedal may leave no gap there, and show only as one of the `lifts`.
    """
    gaps = changes[1:-1].reshape(-1, 2)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] >= _SHORTEST_LIFT_FRAMES]
    edges = np.concatenate([changes[:1], gaps.ravel(), changes[-1:]])
    lifts = lifts[np.diff(lifts, prepend=-np.inf) > _SHORTEST_PRESS_FRAMES]
    before, after = (
        np.searchsorted(edges, lifts + frames)
        for frames in (-_SHORTEST_PRESS_FRAMES, _SHORTEST_PRESS_FRAMES)
    )
    lifts = lifts[(before == after) & (before % 2 == 1)]
    presses = np.sort(np.concatenate([edges, lifts, lifts + _QUICK_CHANGE_FRAMES])).reshape(-1, 2)
    return np.maximum(presses[presses[:, 1] - presses[:, 0] >= _SHORTEST_PRESS_FRAMES], 0)


def _notes(
    onsets: _Events,
    ends: _Events,
    releases: _Events,
    presses: NDArray[np.float64],
    delay_frames: float,
) -> Notes:
    found = [np.zeros((0, 5))]
    for key in np.unique(onsets[:, 1]):
        starts, _, velocities = onsets[onsets[:, 1] == key].T
        distinct = np.diff(starts, prepend=-np.inf) >= _SHORTEST_REPEAT_FRAMES
        starts, velocities = np.maximum(starts[distinct], 0), velocities[distinct]
        stops = _first_after(starts, ends[ends[:, 1] == key, 0]) + delay_frames
        ups = _first_after(starts, releases[releases[:, 1] == key, 0]) + delay_frames
        changes_before = np.searchsorted(presses.ravel(), stops)
        held = changes_before % 2 == 1
        stops[held] = presses.ravel()[changes_before[held]]
        stops = np.minimum(stops, np.append(starts[1:], np.inf))
        keys = np.full(len(starts), key)
        found.append(np.column_stack([starts, stops, np.minimum(ups, stops), keys, velocities]))
    notes = np.concatenate(found)
    starts, stops, ups, keys, velocities = notes[np.argsort(notes[:, 0], kind="stable")].T
    return Notes(
        starts / FRAMES_PER_SEC,
        stops / FRAMES_PER_SEC,
        keys.astype(np.int64) + MIN_PITCH,
        np.clip(np.rint(velocities * 127), 1, 127).astype(np.int64),
        presses / FRAMES_PER_SEC,
        held_secs=(ups - starts) / FRAMES_PER_SEC,
    )


def _first_after(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each of a key's notes, the first of the `ends` that leaves it long enough."""
    ends, earliest = np.sort(ends), starts + _SHORTEST_NOTE_FRAMES
    return np.append(ends, earliest[-1])[np.searchsorted(ends, earliest)]


def smooth_velocities(notes: Notes, share: float) -> Notes:
    """Moves each velocity up to `share` of the way to its neighbours'. Onsets must be in order.

    A piano's keys reach a microphone unevenly, by about 6 dB, and a hand plays more evenly.
    """
    if not share:
        return notes
    pulls, totals = np.zeros(len(notes)), np.zeros(len(notes))
    for lag in range(1, _MOST_NEIGHBOURS + 1):
        earlier, later = slice(None, -lag), slice(lag, None)
        gap_secs = notes.onset_secs[later] - notes.onset_secs[earlier]
        semitones = np.abs(notes.pitches[later] - notes.pitches[earlier])
        rise = notes.velocities[later] - notes.velocities[earlier]
        weight = np.maximum(1 - gap_secs / _REACH_SECS, 0)
        weight *= np.maximum(1 - semitones / _REACH_SEMITONES, 0)
        totals[later] += weight
        pulls[later] -= weight * rise
        weight_in_chord = weight * (gap_secs < _CHORD_SECS)
        totals[earlier] += weight_in_chord
        pulls[earlier] += weight_in_chord * rise
    velocities = notes.velocities + share * pulls / (totals + _HALF_WEIGHT)
    return dataclasses.replace(notes, velocities=np.rint(velocities).astype(np.int64))
