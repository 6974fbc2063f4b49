"""Notes as a standard MIDI file."""

from __future__ import annotations

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.writing import atomic_write
from transcription.midi.keys import DRUM_CHANNEL
from transcription.midi.origin import Origin, notes_hash, with_checksum
from transcription.midi.performance import SUSTAIN_CONTROL
from transcription.midi.unlabelled import marks_of
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, Notes, curves_of

if TYPE_CHECKING:
    import mido

#: In beats a minute. Notes keep their times in seconds at any tempo.
DEFAULT_TEMPO = 120.0
_FINE_TICKS_PER_BEAT = 960
MAX_TICK = 9_999_000  # pretty_midi refuses a file of ten million ticks.
_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]
#: Voice Oohs and Electric Bass (finger). These parts have no sustain pedal.
PART_PROGRAMS = {"voice": 53, "bass": 33}
# Of a quarter note, in microseconds: a file has three bytes for it.
_SHORTEST_BEAT, _LONGEST_BEAT = 1000, 0xFFFFFF
_MAJOR_KEYS = ("Cb", "Gb", "Db", "Ab", "Eb", "Bb", "F", "C", "G", "D", "A", "E", "B", "F#", "C#")
# A note fades for about this long after its end, and would follow the next bends on its channel.
_RELEASE_SECS = 0.3
# In one voice, a note may overlap the next by this long, and chords (which are false notes there)
# may take up this share of the time.
_LEGATO_SECS, _MAX_CHORD_SHARE = 0.15, 0.05
_FULL_BEND = 8192
_UNBENT = np.zeros(1, np.float32)
# Controllers and values that select the pitch bend range (RPN 0), set it, and deselect it.
_BEND_RANGE = ((101, 0), (100, 0), (6, MAX_BEND_CENTS // 100), (38, 0), (101, 127), (100, 127))
# Each type of message, and mido's names for its values.
_NOTE_OFF, _NOTE_ON, _CONTROL, _BEND, _PROGRAM = range(5)
_TYPES = (
    ("note_off", ("channel", "note", "velocity")),
    ("note_on", ("channel", "note", "velocity")),
    ("control_change", ("channel", "control", "value")),
    ("pitchwheel", ("channel", "pitch")),
    ("program_change", ("channel", "program")),
)

# Messages of one type: their times in seconds, the type, their channels and their two values.
_Events = tuple[NDArray[np.float64], int, ArrayLike, ArrayLike, ArrayLike]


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


@dataclasses.dataclass(slots=True)
class _Encoded:
    """What mido asks of a message that it saves. One serves for every repeat of the message."""

    type: str
    bytes: Callable[[], list[int]]
    time: int = 0
    is_meta: ClassVar[bool] = False
    is_realtime: ClassVar[bool] = False


def write_midi(path: str | os.PathLike[str], notes: Notes, **options: Any) -> None:
    """Writes `midi_bytes` with its `options` to `path`, whole or not at all."""
    with atomic_write(os.path.expanduser(path)) as file:
        file.write(midi_bytes(notes, **options))


def midi_bytes(
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float | TempoMap = DEFAULT_TEMPO,
    program: int = 0,
    tracks: Mapping[str, int] | None = None,
    origin: Origin | None = None,
) -> bytes:
    """A MIDI file of `notes` and their pedal, with a named track for each of their parts.

    By default a tick is about half a millisecond. A pitch bend moves a whole channel, so notes that
    have pitch curves and form chords get a channel each. `origin` marks the file as a result.
    `tracks` gives parts their order and their own programs.
    """
    import mido

    tempo = _tempo_map(notes, ticks_per_beat, tempo)
    notes = as_written(notes, tempo=tempo)
    midi = mido.MidiFile(ticks_per_beat=tempo.ticks_per_beat, charset="utf-8")
    first_track = midi.add_track()
    if origin is not None:
        text = origin._replace(notes=notes_hash(notes)).text()
        first_track.append(mido.MetaMessage("text", text=text))
    first_track.extend(_tempo_messages(tempo))

    parts, programs = _parts(notes, tracks or {}), {**PART_PROGRAMS, **(tracks or {})}
    free = [DRUM_CHANNEL] if drums else _PITCHED_CHANNELS
    for later_parts, (name, part) in zip(reversed(range(len(parts))), parts.items(), strict=True):
        channels = _channels(part, free[: max(len(free) - later_parts, 1)])
        used = np.unique(channels).tolist() or free[:1]
        events = _events(part, channels, used, programs.get(name, program))
        midi.tracks.append(_track(name, events, tempo))
        free = free[len(used) :] or free
    if marks := marks_of(notes.unlabelled):
        ticks = np.diff(tempo.ticks(np.array([secs for secs, _ in marks])), prepend=0)
        texts = zip(marks, ticks.tolist(), strict=True)
        midi.tracks.append([mido.MetaMessage("text", text=x[1], time=time) for x, time in texts])
    file = io.BytesIO()
    midi.save(file=file)
    return file.getvalue() if origin is None else with_checksum(file.getvalue())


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


def _tempo_messages(tempo: TempoMap) -> Iterator[mido.MetaMessage]:
    import mido

    events: list[tuple[int, str, dict[str, object]]] = [
        (tick, "set_tempo", {"tempo": microseconds})
        for tick, microseconds in zip(tempo.starts, tempo.microseconds, strict=True)
    ]
    for tick, (top, bottom) in tempo.metres.items():
        events.append((tick, "time_signature", {"numerator": top, "denominator": bottom}))
    for tick, sharps in tempo.keys.items():
        events.append((tick, "key_signature", {"key": _MAJOR_KEYS[sharps + 7]}))
    now = 0
    for tick, kind, values in sorted(events, key=lambda event: event[0]):
        yield mido.MetaMessage(kind, time=tick - now, **values)
        now = tick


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


def _events(
    notes: Notes, channels: NDArray[np.int64], used: Sequence[int], program: int
) -> Iterator[_Events]:
    """One track's messages, in the order that they take at equal times."""
    yield np.zeros(len(used)), _PROGRAM, used, program, 0
    yield notes.offset_secs, _NOTE_OFF, channels, notes.pitches, 0
    curves = curves_of(notes)
    for channel in used:
        yield notes.pedal_secs[:, 1], _CONTROL, channel, SUSTAIN_CONTROL, 0
        yield notes.pedal_secs[:, 0], _CONTROL, channel, SUSTAIN_CONTROL, 127
        if curves is not None and len(notes):
            controls, values = np.transpose(_BEND_RANGE)
            yield np.zeros(len(controls)), _CONTROL, channel, controls, values
            secs, bends = _bends(notes, curves, np.flatnonzero(channels == channel))
            yield secs, _BEND, channel, bends, 0
    yield notes.onset_secs, _NOTE_ON, channels, notes.pitches, notes.velocities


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


def _track(
    name: str, events: Iterator[_Events], tempo: TempoMap
) -> Iterator[_Encoded | mido.MetaMessage]:
    """A message at a time, since hours of pitch bends are millions of them."""
    import mido

    @functools.cache
    def encoded(kind: int, *values: int) -> _Encoded:
        message_type, names = _TYPES[kind]
        fields = dict(zip(names, values, strict=False))
        message = mido.Message(message_type, skip_checks=True, **fields)
        return _Encoded(message_type, message.bytes().copy)

    if name:
        yield mido.MetaMessage("track_name", name=name)
    groups = [
        (
            tempo.ticks(secs).astype(np.int32),
            np.stack(np.broadcast_arrays(secs, *values)[1:], 1, dtype=np.int16),
        )
        for secs, *values in events
    ]
    ticks, rows = map(np.concatenate, zip(*groups, strict=True))
    del groups
    now = 0
    for block in np.array_split(np.argsort(ticks, kind="stable"), len(ticks) // 10_000 + 1):
        deltas, now = np.diff(ticks[block], prepend=now).tolist(), ticks[block[-1]]
        for delta, message in zip(deltas, map(encoded, *rows[block].T.tolist()), strict=True):
            message.time = delta
            yield message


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
