"""Notes as a standard MIDI file.

Messages are encoded here, a block at a time. mido holds a track whole and takes ten times as long,
which tells on the millions of messages in hours of pitch bends.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import itertools
import os
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transcription.midi import codes
from transcription.midi.keys import DRUM_CHANNEL
from transcription.midi.origin import Origin, fill_checksum, notes_hash, result_file
from transcription.midi.performance import SUSTAIN_CONTROL
from transcription.midi.unlabelled import marks_of
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, Notes, curves_of

#: In beats a minute. Notes keep their times in seconds at any tempo.
DEFAULT_TEMPO = 120.0
_FINE_TICKS_PER_BEAT = 960
MAX_TICK = 9_999_000  # pretty_midi refuses a file of ten million ticks.
_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]
#: Voice Oohs and Electric Bass (finger). These parts have no sustain pedal.
PART_PROGRAMS = {"voice": 53, "bass": 33}
# Of a quarter note, in microseconds: a file has three bytes for it.
_SHORTEST_BEAT, _LONGEST_BEAT = 1000, 0xFFFFFF
# A note fades for about this long after its end, and would follow the next bends on its channel.
_RELEASE_SECS = 0.3
# In one voice, a note may overlap the next by this long, and chords (which are false notes there)
# may take up this share of the time.
_LEGATO_SECS, _MAX_CHORD_SHARE = 0.15, 0.05
_FULL_BEND = 8192
_UNBENT = np.zeros(1, np.float32)
# Controllers and values that select the pitch bend range (RPN 0), set it, and deselect it.
_BEND_RANGE = ((101, 0), (100, 0), (6, MAX_BEND_CENTS // 100), (38, 0), (101, 127), (100, 127))
# Hours of pitch bends are millions of messages, so they are made for so many notes at a time.
_NOTES_AT_ONCE = 1000
_CLOCKS_PER_CLICK, _THIRTY_SECONDS_PER_BEAT = 24, 8

# Messages of one type: their times in seconds, the type, their channels and their two data bytes.
_Events = tuple[NDArray[np.float64], int, ArrayLike, ArrayLike, ArrayLike]
# A meta event's tick, type and data.
_Meta = tuple[int, int, bytes]


@dataclasses.dataclass(frozen=True, eq=False)
class TempoMap:
    """A file's clock and its signatures. As everywhere in MIDI, a beat is a quarter note.

    From each of `starts`, which are ticks from 0 on, a beat lasts that one of `microseconds`.
    `metres` has the numerator and denominator from each tick, and `keys` the sharps or minus the
    flats.
    """

    ticks_per_beat: int
    starts: Sequence[int]
    microseconds: Sequence[int]
    metres: Mapping[int, tuple[int, int]] = dataclasses.field(default_factory=lambda: {0: (4, 4)})
    keys: Mapping[int, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def through(
        cls, ticks_per_beat: int, ticks: Sequence[int], secs: Sequence[float], **signatures: Any
    ) -> TempoMap:
        """The map that reaches each of the rising `ticks` at its `secs`. Both start at 0."""
        microseconds, now = [], 0.0
        for beats, target in zip(np.diff(ticks) / ticks_per_beat, secs[1:], strict=True):
            # From where the rounded tempos have led, so that their errors don't add up.
            length = min(max(round(1e6 * (target - now) / beats), _SHORTEST_BEAT), _LONGEST_BEAT)
            microseconds.append(length)
            now += length * beats / 1e6
        return cls(ticks_per_beat, ticks[:-1], microseconds, **signatures)

    def ticks(self, secs: NDArray[np.float64]) -> NDArray[np.int64]:
        """The nearest tick to each of `secs`."""
        starts, start_secs, secs_per_tick = self._spans
        secs = np.maximum(secs, 0)
        span = np.searchsorted(start_secs, secs, "right") - 1
        since = np.rint((secs - start_secs[span]) / secs_per_tick[span])
        return starts[span] + since.astype(np.int64)

    def secs(self, ticks: NDArray[np.int64]) -> NDArray[np.float64]:
        """The time of each of `ticks`, which are not negative."""
        starts, start_secs, secs_per_tick = self._spans
        span = np.searchsorted(starts, ticks, "right") - 1
        return start_secs[span] + (ticks - starts[span]) * secs_per_tick[span]

    @functools.cached_property
    def _spans(self) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        starts = np.array(self.starts, np.int64)
        secs_per_tick = 1 / (self.ticks_per_beat * (1e6 / np.array(self.microseconds)))
        return starts, np.r_[0, np.cumsum(np.diff(starts) * secs_per_tick[:-1])], secs_per_tick


def write_midi(path: str | os.PathLike[str], notes: Notes, **options: Any) -> None:
    """Writes the file of `save_midi`, with its `options`, to `path`, whole or not at all."""
    with result_file(path) as file:
        save_midi(file, notes, **options)


def midi_bytes(notes: Notes, **options: Any) -> bytes:
    """The file of `save_midi`, with its `options`."""
    file = io.BytesIO()
    save_midi(file, notes, **options)
    return file.getvalue()


def save_midi(
    file: BinaryIO,
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float | TempoMap = DEFAULT_TEMPO,
    program: int = 0,
    tracks: Mapping[str, int] | None = None,
    origin: Origin | None = None,
) -> None:
    """Fills an empty `file` with `notes` and their pedal, and a named track for each part.

    By default a tick is about half a millisecond. A pitch bend moves a whole channel, so notes that
    have pitch curves and form chords get a channel each. `origin` marks the file as a result.
    `tracks` gives parts their order and their own programs.
    """
    tempo = _tempo_map(notes, ticks_per_beat, tempo)
    notes = as_written(notes, tempo=tempo)
    parts, programs = _parts(notes, tracks or {}), {**PART_PROGRAMS, **(tracks or {})}
    marks = marks_of(notes.unlabelled)
    num_tracks = 1 + len(parts) + bool(marks)
    file.write(struct.pack(">4sIHHh", b"MThd", 6, 1, num_tracks, tempo.ticks_per_beat))
    texts = [] if origin is None else [origin._replace(notes=notes_hash(notes)).text()]
    _write_track(file, [*((0, codes.TEXT, text.encode()) for text in texts), *_tempo_events(tempo)])

    free = [DRUM_CHANNEL] if drums else _PITCHED_CHANNELS
    for later_parts, (name, part) in zip(reversed(range(len(parts))), parts.items(), strict=True):
        channels = _channels(part, free[: max(len(free) - later_parts, 1)])
        used = np.unique(channels).tolist() or free[:1]
        messages = _messages(part, channels, used, programs.get(name, program), tempo)
        _write_track(
            file, [(0, codes.TRACK_NAME, name.encode())] if name else [], _encoded(messages)
        )
        free = free[len(used) :] or free
    if marks:
        ticks = tempo.ticks(np.array([secs for secs, _ in marks])).tolist()
        _write_track(
            file, [(at, codes.TEXT, x[1].encode()) for at, x in zip(ticks, marks, strict=True)]
        )
    if origin is not None:
        fill_checksum(file)


def as_written(
    notes: Notes, ticks_per_beat: int | None = None, tempo: float | TempoMap = DEFAULT_TEMPO
) -> Notes:
    """The notes that a reader finds in the file, in order of onset.

    Times fall on ticks, velocities are 1 to 127, a note lasts at least a tick, and it ends no later
    than the next of its pitch and part starts.
    """
    clock = _tempo_map(notes, ticks_per_beat, tempo)
    on = clock.ticks(notes.onset_secs)
    off = np.maximum(clock.ticks(notes.offset_secs), on + 1)
    keys = notes.pitches
    if notes.parts is not None:
        keys = keys + 128 * np.unique(notes.parts, return_inverse=True)[1]
    order = np.lexsort((off, on, keys))
    repeated = np.flatnonzero(np.diff(keys[order]) == 0)
    off[order[repeated]] = np.minimum(off[order[repeated]], on[order[repeated + 1]])
    pedal = clock.ticks(notes.pedal_secs)
    release = np.maximum(clock.ticks(notes.at_key_releases().offset_secs), on + 1)
    written = dataclasses.replace(
        notes,
        onset_secs=clock.secs(on),
        offset_secs=clock.secs(off),
        pitches=notes.pitches.astype(np.int64),
        velocities=np.clip(notes.velocities, 1, 127).astype(np.int64),
        pedal_secs=clock.secs(pedal[pedal[:, 1] > pedal[:, 0]]),
        held_secs=None if notes.held_secs is None else clock.secs(release) - clock.secs(on),
    )
    order = np.argsort(on, kind="stable")
    return written.select(order[off[order] > on[order]])


def _tempo_events(tempo: TempoMap) -> list[_Meta]:
    events = [
        (tick, codes.TEMPO, int(microseconds).to_bytes(3))
        for tick, microseconds in zip(tempo.starts, tempo.microseconds, strict=True)
    ]
    for tick, (top, bottom) in tempo.metres.items():
        metre = top, int(bottom).bit_length() - 1, _CLOCKS_PER_CLICK, _THIRTY_SECONDS_PER_BEAT
        events.append((tick, codes.TIME_SIGNATURE, bytes(metre)))
    events += [
        (tick, codes.KEY_SIGNATURE, struct.pack("bx", sharps))
        for tick, sharps in tempo.keys.items()
    ]
    return sorted(events, key=lambda event: event[0])


def _parts(notes: Notes, first: Iterable[str]) -> dict[str, Notes]:
    """The notes of each track, by its name."""
    if notes.parts is None or not len(notes):
        return {"": notes}
    present = np.unique(notes.parts).tolist()
    names = dict.fromkeys(name for name in [*first, *present] if name in present)
    parts = {name: notes.select(notes.parts == name) for name in names}
    for name in parts.keys() & PART_PROGRAMS.keys():
        parts[name] = dataclasses.replace(parts[name], pedal_secs=np.zeros((0, 2)))
    return parts


def _channels(notes: Notes, free: Sequence[int]) -> NDArray[np.int64]:
    """Each note's channel, from the first few of `free`. If those run out, notes share one."""
    slots = np.zeros(len(notes), np.int64)
    if curves_of(notes) is not None and not _is_one_voice(notes):
        ends = np.full(len(free), -np.inf)
        for index, (on, off) in enumerate(zip(notes.onset_secs, notes.offset_secs, strict=True)):
            # The first that has fallen silent, or else the one whose note ends soonest.
            slot = slots[index] = np.maximum(ends, on - _RELEASE_SECS).argmin()
            ends[slot] = max(ends[slot], off)
    return np.array(free)[slots]


def _is_one_voice(notes: Notes) -> bool:
    """Whether the notes are a melody, which is easier to read and to edit on one channel.

    A transcribed melody has overlaps too: briefly in legato, and for longer where the pitch lies
    between two semitones and is found as both.
    """
    onsets, offsets = notes.onset_secs, notes.offset_secs
    lengths = offsets - onsets
    # For each note but the first, the earlier one that ends last.
    before = np.maximum.accumulate(np.arange(len(notes)) * _outlasts_earlier(offsets))[:-1]
    overlaps = np.minimum(offsets[before], offsets[1:]) - onsets[1:]
    legato = np.minimum(np.minimum(lengths[before], lengths[1:]) / 2, _LEGATO_SECS)
    is_chord = (overlaps > legato) & (np.abs(notes.pitches[before] - notes.pitches[1:]) > 1)
    return bool(overlaps[is_chord].sum() <= _MAX_CHORD_SHARE * lengths.sum())


def _outlasts_earlier(offsets: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.diff(np.maximum.accumulate(offsets), prepend=-np.inf) > 0


def _messages(
    notes: Notes, channels: NDArray[np.int64], used: Sequence[int], program: int, tempo: TempoMap
) -> Iterator[NDArray[np.int64]]:
    """One track's messages in order, as blocks of [4, messages]: ticks, statuses and data bytes."""
    ons, offs = tempo.ticks(notes.onset_secs), tempo.ticks(notes.offset_secs)
    downs, ups = tempo.ticks(notes.pedal_secs).T
    edges = np.unique(np.r_[0, ons[_NOTES_AT_ONCE::_NOTES_AT_ONCE], np.inf])
    for start, stop in itertools.pairwise(edges):
        sounding = np.flatnonzero((ons < stop) & (offs >= start))
        pedal = notes.pedal_secs[(downs < stop) & (ups >= start)]
        part = dataclasses.replace(notes.select(sounding), pedal_secs=pedal)
        groups = []
        for secs, kind, channel, *data in _events(part, channels[sounding], used, program):
            ticks = tempo.ticks(secs)
            group = np.stack(np.broadcast_arrays(ticks, np.add(16 * kind, channel), *data))
            groups.append(group.compress((ticks >= start) & (ticks < stop), axis=1))
        messages = np.concatenate(groups, axis=1)
        yield messages.take(np.argsort(messages[0], kind="stable"), axis=1)


def _events(
    notes: Notes, channels: NDArray[np.int64], used: Sequence[int], program: int
) -> Iterator[_Events]:
    """The messages for `notes`, in the order that they take at equal times."""
    yield np.zeros(len(used)), codes.PROGRAM_CHANGE, used, program, 0
    yield notes.offset_secs, codes.NOTE_OFF, channels, notes.pitches, 0
    curves = curves_of(notes)
    for channel in used:
        yield notes.pedal_secs[:, 1], codes.CONTROL_CHANGE, channel, SUSTAIN_CONTROL, 0
        yield notes.pedal_secs[:, 0], codes.CONTROL_CHANGE, channel, SUSTAIN_CONTROL, 127
        if curves is not None and len(notes):
            controls, values = np.transpose(_BEND_RANGE)
            yield np.zeros(len(controls)), codes.CONTROL_CHANGE, channel, controls, values
        if curves is not None and channel in channels:
            secs, bends = _bends(notes, curves, np.flatnonzero(channels == channel))
            yield secs, codes.PITCH_BEND, channel, bends & 0x7F, (bends + _FULL_BEND) >> 7
    yield notes.onset_secs, codes.NOTE_ON, channels, notes.pitches, notes.velocities


def _bends(
    notes: Notes, curves: Sequence[Curve], on_channel: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The times and values of one channel's pitch bends, which return to 0 as it falls silent.

    A note takes over the bend at its onset, unless it lies within an earlier note.
    """
    leading = on_channel[_outlasts_earlier(notes.offset_secs[on_channel])]
    onsets, offsets = notes.onset_secs[leading], notes.offset_secs[leading]
    next_onsets = np.r_[onsets[1:], np.inf]
    # Each note has its curve's steps, and then one for the return to 0.
    cents = np.concatenate([x for index in leading.tolist() for x in (curves[index], _UNBENT)])
    counts = np.array([len(curves[index]) + 1 for index in leading.tolist()])
    note, lasts = np.repeat(np.arange(len(leading)), counts), np.cumsum(counts) - 1
    secs = onsets[note] + BEND_STEP_SECS * (np.arange(len(note)) - (lasts + 1 - counts)[note])
    in_time = secs < np.minimum(offsets, next_onsets)[note]
    secs[lasts], in_time[lasts] = offsets, offsets < next_onsets
    bends = np.rint(np.rint(cents[in_time]) / MAX_BEND_CENTS * _FULL_BEND).astype(np.int64)
    bends = bends.clip(-_FULL_BEND, _FULL_BEND - 1)
    changes = np.diff(bends, prepend=_FULL_BEND) != 0
    changes |= np.diff(note[in_time], prepend=-1) != 0
    return secs[in_time][changes], bends[changes]


def _write_track(file: BinaryIO, metas: Sequence[_Meta], messages: Iterable[bytes] = ()) -> None:
    """Appends a track of meta events, and then of `messages` that are encoded already."""
    file.write(b"MTrk\0\0\0\0")
    start, now = file.tell(), 0
    for tick, kind, data in metas:
        delta, length = (x[x >= 0].tolist() for x in _quantities(np.array([tick - now, len(data)])))
        file.write(bytes([*delta, codes.META, kind, *length]) + data)
        now = tick
    file.writelines(messages)
    file.write(bytes([0, codes.META, codes.END_OF_TRACK, 0]))
    size = file.tell() - start
    file.seek(start - 4)
    file.write(size.to_bytes(4))
    file.seek(0, os.SEEK_END)


def _encoded(blocks: Iterable[NDArray[np.int64]]) -> Iterator[bytes]:
    """The bytes of `_messages`. A status that repeats is left out, as MIDI's running status."""
    tick = status = 0
    for ticks, statuses, first, second in blocks:
        if ((first | second) >> 7).any():
            raise ValueError("MIDI's pitches and programs are from 0 to 127.")
        table = np.empty((len(ticks), 7), np.int16)  # A byte that is left out is -1.
        table[:, :4] = _quantities(np.diff(ticks, prepend=tick))
        table[:, 4] = np.where(np.diff(statuses, prepend=status), statuses, -1)
        table[:, 5] = first
        table[:, 6] = np.where(statuses >> 4 == codes.PROGRAM_CHANGE, -1, second)
        yield table[table >= 0].astype(np.uint8).tobytes()
        tick, status = ticks[-1], statuses[-1]


def _quantities(numbers: NDArray[np.int64]) -> NDArray[np.int16]:
    """[numbers, 4]: the bytes of MIDI's variable-length quantities, after a -1 for each unused."""
    table = np.empty((len(numbers), 4), np.int16)
    table[:, 3] = numbers & 0x7F
    for column, shift in enumerate((21, 14, 7)):
        table[:, column] = np.where(numbers >> shift, numbers >> shift & 0x7F | 0x80, -1)
    return table


def _tempo_map(notes: Notes, ticks_per_beat: int | None, tempo: float | TempoMap) -> TempoMap:
    """A steady `tempo` has the ticks a beat asked for, or fine ones, halved until the last fits."""
    if isinstance(tempo, TempoMap):
        return tempo
    microseconds = round(60e6 / tempo)
    end_secs = max(notes.offset_secs.max(initial=0), notes.pedal_secs.max(initial=0))
    ticks_per_beat = ticks_per_beat or _FINE_TICKS_PER_BEAT * max(1, round(DEFAULT_TEMPO / tempo))
    while ticks_per_beat > 1 and end_secs * ticks_per_beat * (1e6 / microseconds) > MAX_TICK:
        ticks_per_beat //= 2
    return TempoMap(ticks_per_beat, [0], [microseconds])
