"""Notes as a standard MIDI file."""

from __future__ import annotations

import dataclasses
import functools
import io
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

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
_MAX_TICK = 9_999_000  # pretty_midi refuses a file of ten million ticks.
_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]
# Voice Oohs and Electric Bass (finger). These parts have no sustain pedal.
_PART_PROGRAMS = {"voice": 53, "bass": 33}
# A note fades for about this long after its end, and would follow the next bends on its channel.
_RELEASE_SECS = 0.3
# In one voice, a note may overlap the next by this long, and chords (which are false notes there)
# may take up this share of the time.
_LEGATO_SECS, _MAX_CHORD_SHARE = 0.15, 0.05
_FULL_BEND = 8192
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


def write_midi(path: str | os.PathLike[str], notes: Notes, **options: Any) -> None:
    """Writes `midi_bytes` with its `options` to `path`, whole or not at all."""
    with atomic_write(os.path.expanduser(path)) as file:
        file.write(midi_bytes(notes, **options))


def midi_bytes(
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float = DEFAULT_TEMPO,
    program: int = 0,
    origin: Origin | None = None,
) -> bytes:
    """A MIDI file of `notes` and their pedal, with a named track for each of their parts.

    By default a tick is about half a millisecond. A pitch bend moves a whole channel, so notes that
    have pitch curves and form chords get a channel each. `origin` marks the file as a result.
    """
    import mido

    ticks_per_beat = _resolution(notes, ticks_per_beat, tempo)
    secs_per_tick = 1 / (ticks_per_beat * _beats_per_sec(tempo))
    notes = as_written(notes, ticks_per_beat, tempo)
    midi = mido.MidiFile(ticks_per_beat=ticks_per_beat, charset="utf-8")
    first_track = midi.add_track()
    if origin is not None:
        text = origin._replace(notes=notes_hash(notes)).text()
        first_track.append(mido.MetaMessage("text", text=text))
    first_track.append(mido.MetaMessage("set_tempo", tempo=_microseconds_per_beat(tempo)))
    first_track.append(mido.MetaMessage("time_signature", numerator=4, denominator=4))

    parts = _parts(notes)
    free = [DRUM_CHANNEL] if drums else _PITCHED_CHANNELS
    for later_parts, (name, part) in zip(reversed(range(len(parts))), parts.items(), strict=True):
        channels = _channels(part, free[: max(len(free) - later_parts, 1)])
        used = np.unique(channels).tolist() or free[:1]
        events = _events(part, channels, used, _PART_PROGRAMS.get(name, program))
        midi.tracks.append(_track(name, events, secs_per_tick))
        free = free[len(used) :] or free
    if marks := marks_of(notes.unlabelled):
        ticks = np.diff(_ticks(np.array([secs for secs, _ in marks]), secs_per_tick), prepend=0)
        texts = zip(marks, ticks.tolist(), strict=True)
        midi.tracks.append([mido.MetaMessage("text", text=x[1], time=time) for x, time in texts])
    file = io.BytesIO()
    midi.save(file=file)
    return file.getvalue() if origin is None else with_checksum(file.getvalue())


def as_written(
    notes: Notes, ticks_per_beat: int | None = None, tempo: float = DEFAULT_TEMPO
) -> Notes:
    """The notes that a reader finds in the file, in order of onset.

    Times fall on ticks, velocities are 1 to 127, a note lasts at least a tick, and it ends no later
    than the next of its pitch and part starts.
    """
    secs_per_tick = 1 / (_resolution(notes, ticks_per_beat, tempo) * _beats_per_sec(tempo))
    on = _ticks(notes.onset_secs, secs_per_tick)
    off = np.maximum(_ticks(notes.offset_secs, secs_per_tick), on + 1)
    keys = notes.pitches
    if notes.parts is not None:
        keys = keys + 128 * np.unique(notes.parts, return_inverse=True)[1]
    order = np.lexsort((off, on, keys))
    repeated = np.flatnonzero(np.diff(keys[order]) == 0)
    off[order[repeated]] = np.minimum(off[order[repeated]], on[order[repeated + 1]])
    pedal = _ticks(notes.pedal_secs, secs_per_tick)
    held = np.maximum(_ticks(notes.at_key_releases().offset_secs, secs_per_tick) - on, 1)
    written = dataclasses.replace(
        notes,
        onset_secs=np.multiply(on, secs_per_tick),
        offset_secs=np.multiply(off, secs_per_tick),
        pitches=notes.pitches.astype(np.int64),
        velocities=np.clip(notes.velocities, 1, 127).astype(np.int64),
        pedal_secs=np.multiply(pedal[pedal[:, 1] > pedal[:, 0]], secs_per_tick),
        held_secs=None if notes.held_secs is None else np.multiply(held, secs_per_tick),
    )
    order = np.argsort(on, kind="stable")
    return written.select(order[off[order] > on[order]])


def _parts(notes: Notes) -> dict[str, Notes]:
    """The notes of each track, by its name."""
    if notes.parts is None or not len(notes):
        return {"": notes}
    parts = {name: notes.select(notes.parts == name) for name in np.unique(notes.parts).tolist()}
    for name in parts.keys() & _PART_PROGRAMS.keys():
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
            for secs, bends in _bends(notes, curves, np.flatnonzero(channels == channel)):
                yield secs, _BEND, channel, bends, 0
    yield notes.onset_secs, _NOTE_ON, channels, notes.pitches, notes.velocities


def _bends(
    notes: Notes, curves: Sequence[Curve], on_channel: NDArray[np.int64]
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.int64]]]:
    """The times and values of one channel's pitch bends, which return to 0 as it falls silent.

    A note takes over the bend at its onset, unless it lies within an earlier note.
    """
    leading = on_channel[_outlasts_earlier(notes.offset_secs[on_channel])]
    next_onsets = np.r_[notes.onset_secs[leading[1:]], np.inf]
    for index, next_onset in zip(leading.tolist(), next_onsets.tolist(), strict=True):
        offset = notes.offset_secs[index]
        secs = notes.onset_secs[index] + BEND_STEP_SECS * np.arange(len(curves[index]))
        bends = np.rint(np.rint(curves[index]) / MAX_BEND_CENTS * _FULL_BEND).astype(np.int64)
        in_time = secs < min(offset, next_onset)
        secs, bends = secs[in_time], bends[in_time].clip(-_FULL_BEND, _FULL_BEND - 1)
        if offset < next_onset:
            secs, bends = np.append(secs, offset), np.append(bends, 0)
        changes = np.diff(bends, prepend=_FULL_BEND) != 0
        yield secs[changes], bends[changes]


def _track(
    name: str, events: Iterator[_Events], secs_per_tick: float
) -> Iterator[mido.Message | mido.MetaMessage]:
    """A message at a time, since hours of pitch bends are millions of them."""
    import mido

    @functools.lru_cache(maxsize=1 << 16)  # Most bends are repeats.
    def message(delta: int, kind: int, *values: int) -> mido.Message:
        message_type, names = _TYPES[kind]
        fields = dict(zip(names, values, strict=False))
        return mido.Message(message_type, skip_checks=True, time=delta, **fields)

    if name:
        yield mido.MetaMessage("track_name", name=name)
    rows = np.concatenate(
        [
            np.stack(np.broadcast_arrays(_ticks(secs, secs_per_tick), *values), 1, dtype=np.int32)
            for secs, *values in events
        ]
    )
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    rows[:, 0] = np.diff(rows[:, 0], prepend=0)
    for block in np.array_split(rows, len(rows) // 10_000 + 1):
        yield from map(message, *block.T.tolist())


def _ticks(secs: NDArray[np.float64], secs_per_tick: float) -> NDArray[np.int64]:
    return np.rint(np.maximum(secs, 0) / secs_per_tick).astype(np.int64)


def _microseconds_per_beat(tempo: float) -> int:
    return round(60e6 / tempo)


def _beats_per_sec(tempo: float) -> float:
    """As the file states it, so that its rounding doesn't add up over a long piece."""
    return 1e6 / _microseconds_per_beat(tempo)


def _resolution(notes: Notes, ticks_per_beat: int | None, tempo: float) -> int:
    """The ticks a beat: those asked for or a fine default, halved until the last tick fits."""
    end_secs = max(notes.offset_secs.max(initial=0), notes.pedal_secs.max(initial=0))
    ticks_per_beat = ticks_per_beat or _FINE_TICKS_PER_BEAT * max(1, round(DEFAULT_TEMPO / tempo))
    while ticks_per_beat > 1 and end_secs * ticks_per_beat * _beats_per_sec(tempo) > _MAX_TICK:
        ticks_per_beat //= 2
    return ticks_per_beat
