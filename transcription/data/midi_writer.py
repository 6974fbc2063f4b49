"""Notes as a standard MIDI file."""

from __future__ import annotations

import os
import struct

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.writing import atomic_write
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


def write_midi(
    path: str | os.PathLike[str],
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float = DEFAULT_TEMPO,
) -> None:
    """Writes `midi_bytes` to `path`, whole or not at all."""
    with atomic_write(path) as file:
        file.write(midi_bytes(notes, ticks_per_beat=ticks_per_beat, drums=drums, tempo=tempo))


def midi_bytes(
    notes: Notes,
    *,
    ticks_per_beat: int | None = None,
    drums: bool = False,
    tempo: float = DEFAULT_TEMPO,
) -> bytes:
    """A MIDI file of `notes` and their pedal. By default a tick is about half a millisecond."""
    ticks_per_beat = ticks_per_beat or _finest_ticks_per_beat(notes, tempo)
    secs_per_tick = 1 / (ticks_per_beat * _beats_per_sec(tempo))
    notes = as_written(notes, ticks_per_beat, tempo)
    channel = DRUM_CHANNEL if drums else 0
    # In the order that they take at equal times.
    groups: list[tuple[NDArray[np.float64], int, ArrayLike, ArrayLike]] = [
        (notes.offset_secs, 0x80, notes.pitches, 0),
        (notes.pedal_secs[:, 1], 0xB0, SUSTAIN_CONTROL, 0),
        (notes.pedal_secs[:, 0], 0xB0, SUSTAIN_CONTROL, 127),
        (notes.onset_secs, 0x90, notes.pitches, notes.velocities),
    ]
    events = np.concatenate(
        [
            np.stack(np.broadcast_arrays(_ticks(secs, secs_per_tick), status | channel, a, b), 1)
            for secs, status, a, b in groups
        ]
    )
    events = events[np.argsort(events[:, 0], kind="stable")]
    # A row is a four-byte delta and a message; the delta's leading zeros are masked out.
    shifted = np.diff(events[:, 0], prepend=0)[:, None] >> [21, 14, 7, 0]
    rows = np.c_[shifted & 0x7F | [0x80, 0x80, 0x80, 0], events[:, 1:]].astype(np.uint8)
    used = np.c_[shifted[:, :3] > 0, np.ones((len(events), 4), bool)]
    timing = _SET_TEMPO + _microseconds_per_beat(tempo).to_bytes(3) + _FOUR_FOUR_TIME
    tracks = [timing, bytes([0, 0xC0 | channel, 0]) + rows[used].tobytes()]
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
    written = Notes(
        np.multiply(on, secs_per_tick),
        np.multiply(off, secs_per_tick),
        notes.pitches.astype(np.int64),
        np.clip(notes.velocities, 1, 127).astype(np.int64),
        np.multiply(pedal[pedal[:, 1] > pedal[:, 0]], secs_per_tick),
        held_secs=None if notes.held_secs is None else np.multiply(held, secs_per_tick),
    )
    order = np.argsort(on, kind="stable")
    return written.select(order[off[order] > on[order]])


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
