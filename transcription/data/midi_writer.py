"""Notes as a standard MIDI file."""

from __future__ import annotations

import dataclasses
import os
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.writing import atomic_write
from transcription.data.bends import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, curves_of
from transcription.data.midi_reader import DRUM_CHANNEL
from transcription.data.performance import SUSTAIN_CONTROL
from transcription.notes import Notes

__all__ = ["DEFAULT_TEMPO", "as_written", "midi_bytes", "write_midi"]

#: In beats a minute. Notes keep their times in seconds at any tempo.
DEFAULT_TEMPO = 120.0
_FINE_TICKS_PER_BEAT = 960
_FEWEST_TICKS_PER_SEC = 480
_MAX_TICK = 9_999_000  # pretty_midi refuses a file of ten million ticks.
_SET_TEMPO = bytes.fromhex("00 ff5103")
_FOUR_FOUR_TIME = bytes.fromhex("00 ff5804 04021808")
_END_OF_TRACK = bytes.fromhex("01 ff2f00")
_PITCHED_CHANNELS = np.delete(np.arange(16), DRUM_CHANNEL)
# A note fades for about this long after its end, and would follow the next bends on its channel.
_RELEASE_SECS = 0.3
_WHEEL_CENTRE = 8192
# Controllers and values that choose the wheel's range, set it, and choose nothing again.
_WHEEL_RANGE = ((101, 0), (100, 0), (6, MAX_BEND_CENTS // 100), (38, 0), (101, 127), (100, 127))

# Times, and the three bytes of the message at each.
_Messages = tuple[NDArray[np.float64], ArrayLike, ArrayLike, ArrayLike]


def write_midi(
    path: str | os.PathLike[str],
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float = DEFAULT_TEMPO,
    program: int = 0,
) -> None:
    """Writes `midi_bytes` to `path`, whole or not at all."""
    contents = midi_bytes(
        notes, ticks_per_beat=ticks_per_beat, drums=drums, tempo=tempo, program=program
    )
    with atomic_write(path) as file:
        file.write(contents)


def midi_bytes(
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float = DEFAULT_TEMPO,
    program: int = 0,
) -> bytes:
    """A MIDI file of `notes` and their pedal. By default a tick is about half a millisecond.

    A pitch wheel bends a whole channel, so notes that have curves and overlap get a channel each.
    """
    ticks_per_beat = ticks_per_beat or _finest_ticks_per_beat(notes, tempo)
    secs_per_tick = 1 / (ticks_per_beat * _beats_per_sec(tempo))
    notes = as_written(notes, ticks_per_beat, tempo)
    curves = curves_of(notes)
    channels = np.full(len(notes), DRUM_CHANNEL if drums else 0)
    wheel: list[_Messages] = []
    if curves is not None:
        channels, is_alone = _own_channels(notes)
        wheel = list(_wheel_messages(notes, curves, channels, is_alone))
    in_use = np.unique(channels).tolist() or [DRUM_CHANNEL if drums else 0]
    # In the order that they take at equal times.
    groups: list[_Messages] = [
        (notes.offset_secs, 0x80 | channels, notes.pitches, 0),
        *((notes.pedal_secs[:, 1], 0xB0 | channel, SUSTAIN_CONTROL, 0) for channel in in_use),
        *((notes.pedal_secs[:, 0], 0xB0 | channel, SUSTAIN_CONTROL, 127) for channel in in_use),
        *wheel,
        (notes.onset_secs, 0x90 | channels, notes.pitches, notes.velocities),
    ]
    events = np.concatenate(
        [
            np.stack(np.broadcast_arrays(_ticks(secs, secs_per_tick), status, a, b), 1)
            for secs, status, a, b in groups
        ]
    )
    events = events[np.argsort(events[:, 0], kind="stable")]
    # A row is a four-byte delta and a message; the delta's leading zeros are masked out.
    shifted = np.diff(events[:, 0], prepend=0)[:, None] >> [21, 14, 7, 0]
    rows = np.c_[shifted & 0x7F | [0x80, 0x80, 0x80, 0], events[:, 1:]].astype(np.uint8)
    used = np.c_[shifted[:, :3] > 0, np.ones((len(events), 4), bool)]
    timing = _SET_TEMPO + _microseconds_per_beat(tempo).to_bytes(3) + _FOUR_FOUR_TIME
    programs = b"".join(bytes([0, 0xC0 | channel, program]) for channel in in_use)
    tracks = [timing, programs + rows[used].tobytes()]
    return struct.pack(">4sIHHH", b"MThd", 6, 1, len(tracks), ticks_per_beat) + b"".join(
        struct.pack(">4sI", b"MTrk", len(track) + len(_END_OF_TRACK)) + track + _END_OF_TRACK
        for track in tracks
    )


def as_written(
    notes: Notes, ticks_per_beat: int | None = None, tempo: float = DEFAULT_TEMPO
) -> Notes:
    """The notes that a reader finds in the file, in order of onset.

    Times fall on ticks, velocities are 1 to 127, a note lasts at least a tick, and it ends no later
    than the next of its pitch starts.
    """
    ticks_per_beat = ticks_per_beat or _finest_ticks_per_beat(notes, tempo)
    secs_per_tick = 1 / (ticks_per_beat * _beats_per_sec(tempo))
    on = _ticks(notes.onset_secs, secs_per_tick)
    off = np.maximum(_ticks(notes.offset_secs, secs_per_tick), on + 1)
    order = np.lexsort((off, on, notes.pitches))
    repeated = np.flatnonzero(np.diff(notes.pitches[order]) == 0)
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


def _own_channels(notes: Notes) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each note's channel, and whether it is free: a sixteenth note at once has to share one."""
    channels, is_alone = np.zeros(len(notes), np.int64), np.ones(len(notes), bool)
    if (notes.onset_secs[1:] >= notes.offset_secs[:-1]).all():
        return channels, is_alone  # A single line is easier to edit on one channel.
    ends = np.full(len(_PITCHED_CHANNELS), -np.inf)
    for index, (onset, offset) in enumerate(zip(notes.onset_secs, notes.offset_secs, strict=True)):
        # The first that has fallen silent, or else the one whose note ends soonest.
        slot = np.maximum(ends, onset - _RELEASE_SECS).argmin()
        channels[index], is_alone[index] = _PITCHED_CHANNELS[slot], ends[slot] <= onset
        ends[slot] = max(ends[slot], offset)
    return channels, is_alone


def _wheel_messages(
    notes: Notes, curves: Sequence[Curve], channels: NDArray[np.int64], is_alone: NDArray[np.bool_]
) -> Iterator[_Messages]:
    controls, values = np.transpose(_WHEEL_RANGE)
    for channel in np.unique(channels):
        yield np.zeros(len(controls)), 0xB0 | channel, controls, values
    for index in np.flatnonzero(is_alone).tolist():
        secs = notes.onset_secs[index] + BEND_STEP_SECS * np.arange(len(curves[index]))
        turns = np.rint(np.rint(curves[index]) / MAX_BEND_CENTS * _WHEEL_CENTRE).astype(np.int64)
        wheel = np.clip(_WHEEL_CENTRE + turns, 0, 2 * _WHEEL_CENTRE - 1)
        sent = (np.diff(wheel, prepend=-1) != 0) & (secs < notes.offset_secs[index])
        yield secs[sent], 0xE0 | channels[index], wheel[sent] & 0x7F, wheel[sent] >> 7


def _ticks(secs: NDArray[np.float64], secs_per_tick: float) -> NDArray[np.int64]:
    return np.rint(np.maximum(secs, 0) / secs_per_tick).astype(np.int64)


def _microseconds_per_beat(tempo: float) -> int:
    return round(60e6 / tempo)


def _beats_per_sec(tempo: float) -> float:
    """As the file states it, so that its rounding doesn't add up over a long piece."""
    return 1e6 / _microseconds_per_beat(tempo)


def _finest_ticks_per_beat(notes: Notes, tempo: float) -> int:
    end_secs = max(notes.offset_secs.max(initial=0), notes.pedal_secs.max(initial=0))
    ticks_per_beat = _FINE_TICKS_PER_BEAT * max(1, round(DEFAULT_TEMPO / tempo))
    while True:
        ticks_per_sec = ticks_per_beat * _beats_per_sec(tempo)
        if end_secs * ticks_per_sec <= _MAX_TICK or ticks_per_sec < 2 * _FEWEST_TICKS_PER_SEC:
            return ticks_per_beat
        ticks_per_beat //= 2
