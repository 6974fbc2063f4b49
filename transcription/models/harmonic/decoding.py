"""From the network's outputs to notes.

A note starts at a peak of its key's onset probability, timed between frames by the peak's centroid.
It ends where the frame probability falls, at a peak of the offset probability, or when the key is
struck again, whichever comes first. An end under the pedal waits for its release, as it would in a
player. The key comes up by the same rules, from outputs of its own. Outputs are reduced to these
events block by block, so memory grows with the notes and not with the frames. Live sound goes
through the same steps, and its notes stay open until no later output could end them sooner.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcription.models.family import Outputs
from transcription.models.harmonic.layout import PART_HEADS
from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

OUTPUT_NAMES = (
    *("onset_probs", "frame_probs", "offset_probs", "velocity_values", "pedal_probs"),
    *("key_probs", "release_probs", "lift_probs"),
)

# The three frames around a certain onset sum to about this.
PEAK_MASS = 1.65
_SHORTEST_NOTE_FRAMES = 1.0
# Anything shorter is the output wavering around its threshold, not a foot.
_SHORTEST_PRESS_FRAMES, _SHORTEST_LIFT_FRAMES = 8.0, 1.5
_QUICK_CHANGE_FRAMES = 4.0
# A piano can't repeat a key this quickly, so two such peaks are one blurred onset.
_SHORTEST_REPEAT_FRAMES = 1.5

# The outputs lie side by side in a table. Those with peaks come first, and then those with spans.
_COLUMNS = (
    *("offset_probs", "release_probs", "onset_probs", "lift_probs"),
    *("frame_probs", "key_probs", "pedal_probs", "velocity_values"),
)
_ONSETS, _LIFT = 2 * NUM_KEYS, 3 * NUM_KEYS
_SPANS = _LIFT + 1
_VELOCITIES = _SPANS + 2 * NUM_KEYS + 1

# Events are complex numbers, which NumPy sorts and searches by the real part first. That part is a
# key, or a key plus `NUM_KEYS` for its release. The imaginary part is the time in frames.
_Events = NDArray[np.complex128]
_OF_NOTE_AND_KEY = np.array([[0], [NUM_KEYS]])
_NEIGHBOURS = np.arange(3)[:, np.newaxis]

# A peak shows once the next frame is there, and may lie half a frame before its own.
_PEAK_FRAMES = 1.5
# While no onset has risen to this, frames come in threes, and a peak may show a frame later.
_STIRRING_PROB, _SUDDEN_PEAK_FRAMES = 0.02, _PEAK_FRAMES + 1
_END_FRAMES = 1 + _SHORTEST_LIFT_FRAMES
_LIVE_LEAD_FRAMES = 32  # Events are kept from this long before the first note that still sounds.
_FRAMES_BETWEEN_ENDS = 3  # Live notes are made at each onset, and otherwise only so often.
_LONGEST_LIVE_NOTE_FRAMES = 60 * FRAMES_PER_SEC

# In velocity smoothing, another note's weight falls to nothing at these distances.
_REACH_SECS, _REACH_SEMITONES = 0.9, 12
# Later notes count only within a chord. Live sound gives a note soon after that, and keeps just a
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
    found = [_Decoder(thresholds, end_delay_secs) for _ in parts or [""]]
    for block in blocks:
        for index, decoder in enumerate(found):
            decoder.add(_outputs_of_part(block, index) if parts else block)
    for decoder in found:
        decoder.end()
    each = [decoder.notes() for decoder in found]
    if not parts:
        return each[0]
    columns = ((x.onset_secs, x.offset_secs, x.pitches, x.velocities) for x in each)
    names = np.repeat(np.array(parts), [len(notes) for notes in each])
    joined = Notes(*map(np.concatenate, zip(*columns, strict=True)), parts=names)
    return joined.select(np.argsort(joined.onset_secs, kind="stable"))


class HarmonicLiveDecoder:
    """A `LiveDecoder`: `decode` and `smooth_velocities` for outputs as they come."""

    def __init__(self, thresholds: Thresholds, end_delay_secs: float, smoothing: float) -> None:
        self._decoder, self._smoothing = _Decoder(thresholds, end_delay_secs), smoothing
        # A chord's last onset may not be there until the step after that.
        self.onset_frames = (
            1 + _SUDDEN_PEAK_FRAMES + (_CHORD_SECS * FRAMES_PER_SEC + 2 if smoothing else 0)
        )
        self._due_frame = 0
        self._first_secs = 0.0  # All notes that start earlier have been given with their ends.

    def frames_wanted(self) -> int:
        return self._decoder.frames_until_onset()

    def add(self, outputs: Outputs, is_last: bool) -> Notes | None:
        decoder = self._decoder
        num_onsets = decoder.num_onsets
        decoder.add(outputs)
        is_urgent = self._smoothing or decoder.num_onsets > num_onsets
        if is_last:
            decoder.end()
        elif not is_urgent and decoder.frames < self._due_frame:
            return None
        self._due_frame = decoder.frames + _FRAMES_BETWEEN_ENDS
        notes = smooth_velocities(decoder.notes(_LONGEST_LIVE_NOTE_FRAMES), self._smoothing)
        is_given = notes.onset_secs >= self._first_secs
        settled_secs = (decoder.frames - _PEAK_FRAMES) / FRAMES_PER_SEC - _CHORD_SECS
        is_open = is_given & np.isinf(notes.offset_secs)
        self._first_secs = notes.onset_secs[is_open].min(initial=settled_secs)
        decoder.forget(self._first_secs * FRAMES_PER_SEC - _LIVE_LEAD_FRAMES)
        if self._smoothing and not is_last:
            is_given &= notes.onset_secs < settled_secs
        return notes.select(is_given)


class _Decoder:
    """Reduces blocks to events as they come, and makes notes of those.

    Attributes:
        frames: How many it has had.
        num_onsets: How many it has found.
    """

    def __init__(self, limit: Thresholds, end_delay_secs: float) -> None:
        self._delay_frames = end_delay_secs * FRAMES_PER_SEC
        of_peaks = limit.offset, limit.release, limit.onset, limit.lift
        self._peak_limits = np.repeat(of_peaks, [NUM_KEYS] * 3 + [1])
        self._span_limits = np.repeat([limit.frame, limit.key, limit.pedal], [NUM_KEYS] * 2 + [1])
        self.frames = self.num_onsets = 0
        self._has_ended, self._first_frame = False, 0.0
        self._tail = np.zeros((2, _VELOCITIES + NUM_KEYS), np.float32)  # Silence comes first.
        self._onsets, self._ends = [np.zeros(0, complex)], [np.zeros(0, complex)]
        self._velocities, self._changes, self._lifts = ([np.zeros(0)] for _ in range(3))
        self._moves, self._presses = (b"", b""), np.zeros((0, 2))

    def add(self, block: Outputs) -> None:
        self._add_table(np.concatenate([block[name] for name in _COLUMNS], axis=1))

    def end(self) -> None:
        """Adds the silence that follows a piece, which ends whatever still sounds."""
        self._add_table(np.zeros((3, self._tail.shape[1]), np.float32))
        self._has_ended = True

    def frames_until_onset(self) -> int:
        """How many more frames can come before an onset is due."""
        before, last = self._tail[:, _ONSETS:_LIFT]
        rising = last * (last > before)
        least_mass = self._peak_limits[_ONSETS] * PEAK_MASS
        if rising.max() < min(_STIRRING_PROB, least_mass / 3):
            return 3
        return 1 if (before + 2 * last)[rising > 0].max(initial=0) > least_mass else 2

    def _add_table(self, table: NDArray[np.float32]) -> None:
        first, self.frames = self.frames - 2, self.frames + len(table)
        table = np.concatenate([self._tail, table])  # So that each frame gets both neighbours.
        self._tail = table[-2:]
        self._add_crossings(table, first + 1)
        frames, columns, times = peaks(table[:, :_SPANS], self._peak_limits)
        if not len(frames):
            return
        events = columns + 1j * (first + times)
        is_end, is_lift = columns < _ONSETS, columns == _LIFT
        is_onset = ~(is_end | is_lift)
        self._ends.append(events[is_end])
        self._lifts.append(events.imag[is_lift])
        self._onsets.append(events[is_onset] - _ONSETS)
        self.num_onsets += len(self._onsets[-1])
        self._velocities.append(table[frames[is_onset], columns[is_onset] - _ONSETS + _VELOCITIES])

    def _add_crossings(self, table: NDArray[np.float32], first: int) -> None:
        """Where a note or a key falls below its threshold, and the pedal crosses its own."""
        spans, limits = table[1:, _SPANS:_VELOCITIES], self._span_limits
        # An onset counts as a span, so a note that the spans never confirm ends with its onset.
        is_recent = table[:-1, _ONSETS:_LIFT] + table[1:, _ONSETS:_LIFT] > 0.05
        at_onset = np.concatenate([is_recent, is_recent, np.zeros((len(spans), 1), bool)], axis=1)
        high = (spans > limits) | at_onset
        crosses = high[:-1] > high[1:]
        crosses[:, -1] = high[:-1, -1] != high[1:, -1]
        frames, columns = _true_cells(crosses)
        if len(frames):
            cells, limits = (frames + _NEIGHBOURS[:2], columns), limits[columns]
            before, after = np.maximum(spans[cells], 1.01 * limits * at_onset[cells])
            times = first + frames + (before - limits) / (before - after)
            is_pedal = columns == 2 * NUM_KEYS
            self._ends.append((columns + 1j * times)[~is_pedal])
            self._changes.append(times[is_pedal])

    def forget(self, frame: float) -> None:
        """Drops the events before `frame`, once enough of them have gathered."""
        if frame < self._first_frame + _LIVE_LEAD_FRAMES:
            return
        self._first_frame = frame
        onsets, velocities, ends, changes, lifts = self._joined()
        is_kept = onsets.imag >= frame
        self._onsets, self._velocities = [onsets[is_kept]], [velocities[is_kept]]
        self._ends, self._lifts = [ends[ends.imag >= frame]], [lifts[lifts >= frame]]
        whole_presses = int(np.searchsorted(changes, frame)) // 2
        self._changes = [changes[2 * whole_presses :]]

    def _joined(self) -> list[NDArray[Any]]:
        lists: list[list[Any]] = [
            *(self._onsets, self._velocities, self._ends),
            *(self._changes, self._lifts),
        ]
        for parts in lists:
            if len(parts) > 1:
                parts[:] = [np.concatenate(parts)]
        return [parts[0] for parts in lists]

    def _presses_of(
        self, changes: NDArray[np.float64], lifts: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """The last is taken to go on. They are made anew only if the pedal has moved."""
        if (moves := (changes.tobytes(), lifts.tobytes())) != self._moves:
            changes = np.append(changes, np.inf) if len(changes) % 2 else changes
            self._moves, self._presses = moves, _presses(changes, lifts)
            self._presses[:, 1] += self._delay_frames
        return self._presses

    def notes(self, longest_frames: float = np.inf) -> Notes:
        """Before the `end`, a note, key or press that may yet end otherwise ends at infinity."""
        onsets, velocities, ends, changes, lifts = self._joined()
        now = np.inf if self._has_ended else self.frames
        certain = now - _END_FRAMES
        # A lift counts only if no change of the pedal follows soon.
        lifts = lifts[lifts < certain - _SHORTEST_PRESS_FRAMES]
        presses = self._presses_of(changes, lifts)
        edges = presses.ravel()

        order = onsets.argsort()
        onsets, velocities = onsets[order], velocities[order]
        steps = onsets[1:] - onsets[:-1]
        distinct = np.ones(len(onsets), bool)
        distinct[1:] = (steps.real != 0) | (steps.imag >= _SHORTEST_REPEAT_FRAMES)
        onsets, velocities = onsets[distinct], velocities[distinct]
        keys, starts = onsets.real, np.maximum(onsets.imag, 0)
        repeats = np.full(len(keys), np.inf)
        repeats[:-1] = np.where(keys[1:] == keys[:-1], starts[1:], np.inf)

        earliest = starts + _SHORTEST_NOTE_FRAMES
        found = _first_after(keys + _OF_NOTE_AND_KEY + 1j * earliest, ends)
        if self._has_ended:
            found = np.where(np.isinf(found) & np.isinf(repeats), earliest, found)
        stops, ups = found = found + self._delay_frames
        changes_before = edges.searchsorted(stops)
        held = changes_before % 2 == 1
        stops[held] = edges[changes_before[held]]
        np.minimum(stops, starts + longest_frames, out=stops)
        found[found > certain] = np.inf
        np.minimum(stops, repeats, out=stops)

        presses = presses[presses[:, 0] < certain - _SHORTEST_PRESS_FRAMES]
        presses[presses > certain] = np.inf
        order = starts.argsort(kind="stable")
        return Notes(
            starts[order] / FRAMES_PER_SEC,
            stops[order] / FRAMES_PER_SEC,
            keys[order].astype(np.int64) + MIN_PITCH,
            np.rint(np.minimum(np.maximum(velocities[order] * 127, 1), 127)).astype(np.int64),
            presses / FRAMES_PER_SEC,
            held_secs=(np.minimum(ups, stops) - starts)[order] / FRAMES_PER_SEC,
        )


def _outputs_of_part(block: Outputs, index: int) -> Outputs:
    """A part has no keys and no pedal."""
    own = {f"{head}_probs": block[f"part{index}_{head}_probs"] for head in PART_HEADS}
    own["velocity_values"] = block["velocity_values"]
    return {name: own[name] if name in own else np.zeros_like(block[name]) for name in _COLUMNS}


def peaks(
    probs: NDArray[np.float32], threshold: float | NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Frames, columns and exact times. A peak counts by its mass, the same off the grid."""
    least_mass = np.full(probs.shape[1], threshold * PEAK_MASS)
    frames, columns = _true_cells(probs[1:-1] > least_mass / 3)
    if not len(frames):
        return frames, columns, np.zeros(0)
    before, peak, after = probs[frames + _NEIGHBOURS, columns].astype(np.float64)
    mass = before + peak + after
    kept = (peak > before) & (peak >= after) & (mass > least_mass[columns])
    frames += 1
    return frames[kept], columns[kept], (frames + (after - before) / mass)[kept]


def _true_cells(table: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`np.nonzero`, which is several times faster on one axis than on two."""
    return np.divmod(table.ravel().nonzero()[0], table.shape[1])


def _presses(changes: NDArray[np.float64], lifts: NDArray[np.float64]) -> NDArray[np.float64]:
    """[presses, 2] from the times at which the pedal goes down and up in turn.

    A quick change of pedal may leave no gap there, and show only as one of the `lifts`.
    """
    if not len(changes):
        return np.zeros((0, 2))
    gaps = changes[1:-1].reshape(-1, 2)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] >= _SHORTEST_LIFT_FRAMES]
    edges = np.concatenate([changes[:1], gaps.ravel(), changes[-1:]])
    lifts = np.append(lifts[:1], lifts[1:][lifts[1:] - lifts[:-1] > _SHORTEST_PRESS_FRAMES])
    before, after = (
        np.searchsorted(edges, lifts + frames)
        for frames in (-_SHORTEST_PRESS_FRAMES, _SHORTEST_PRESS_FRAMES)
    )
    lifts = lifts[(before == after) & (before % 2 == 1)]
    presses = np.sort(np.concatenate([edges, lifts, lifts + _QUICK_CHANGE_FRAMES])).reshape(-1, 2)
    return np.maximum(presses[presses[:, 1] - presses[:, 0] >= _SHORTEST_PRESS_FRAMES], 0)


def _first_after(earliest: _Events, ends: _Events) -> NDArray[np.float64]:
    """For each event, the time of the first of the `ends` of its key from then on, or infinity."""
    ends = np.concatenate([ends, [np.inf]])
    ends.sort()
    following = ends[ends.searchsorted(earliest)]
    return np.where(following.real == earliest.real, following.imag, np.inf)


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
