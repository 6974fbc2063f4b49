"""Standard MIDI files as performances.

An instrument is a MIDI channel, whichever tracks its events are on. A pedal on a channel that has
no notes works for every channel that has no pedal of its own.
"""

from __future__ import annotations

import dataclasses
import os
import struct
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.data.midi_keys import CONTROL_CHANGE, DRUM_CHANNEL, NOTE_OFF, NOTE_ON, Keyboard
from transcription.data.performance import (
    PEDAL_DOWN_FROM,
    SUSTAIN_CONTROL,
    Pedal,
    Performance,
    check_limits,
)
from transcription.notes import Notes

__all__ = ["DRUM_CHANNEL", "MAX_MIDI_BYTES", "MIDI_SUFFIXES", "MidiFile", "read_midi"]

MIDI_SUFFIXES = frozenset({".mid", ".midi", ".smf"})
MAX_MIDI_BYTES = 8 << 20
_PROGRAM_CHANGE, _CHANNEL_PRESSURE = 0xC, 0xD
_SYSTEM_EXCLUSIVE, _META = (0xF0, 0xF7), 0xFF
_TEMPO, _TIME_SIGNATURE, _KEY_SIGNATURE, _END_OF_TRACK = 0x51, 0x58, 0x59, 0x2F
# Messages of the wire, which some recorders leave in a file: those with data, and its size.
_SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
_REAL_TIME = range(0xF8, 0xFF)
_INDEPENDENT_TRACKS = 2
_DEFAULT_MICROS_PER_BEAT = 500_000
_INSTANT_SECS = 1e-10


class _DamagedError(Exception):
    """The bytes break the format's rules. Bytes that end too soon raise `IndexError`."""


def read_midi(path: str | os.PathLike[str]) -> Performance:
    """The keys and the pedals of the MIDI file at `path`, at their times in seconds."""
    return MidiFile.read(path).performance()


@dataclasses.dataclass
class MidiFile:
    """A file's events, timed in ticks."""

    name: str
    division: int
    #: The messages of keys and controllers, one track after another. Five values each, in a flat
    #: array that keeps large files small: tick, track, status and the two bytes of data.
    messages: array[int] = dataclasses.field(default_factory=lambda: array("q"))
    end_ticks: list[int] = dataclasses.field(default_factory=list)
    programs: dict[int, int] = dataclasses.field(default_factory=dict)
    micros_per_beat: dict[int, int] = dataclasses.field(default_factory=dict)
    time_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)
    key_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> MidiFile:
        """The file at `path`."""
        name = os.fspath(path)
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_MIDI_BYTES + 1)
        except OSError as error:
            raise UserError(f"{name} can't be read: {error.strerror}.") from None
        return cls.parse(name, data)

    @classmethod
    def parse(cls, name: str, data: bytes) -> MidiFile:
        """The file whose contents are `data`, and which messages call `name`."""
        if len(data) > MAX_MIDI_BYTES:
            raise UserError(f"{name} is over the limit of {MAX_MIDI_BYTES >> 20} MB: split it.")
        start = data.find(b"MThd", 0, 256)  # RIFF and MacBinary files have a header before it.
        if start < 0:
            raise UserError(f"{name} is not a MIDI file: export it as a standard MIDI file.")
        try:
            size, file_format, num_tracks, division = struct.unpack_from(">IHHh", data, start + 4)
            if division == 0 or (division < 0 and not division & 0xFF):
                raise _DamagedError
            if file_format == _INDEPENDENT_TRACKS and num_tracks > 1:
                raise UserError(
                    f"{name} is of MIDI format 2, whose tracks are separate pieces: "
                    "export it as format 0 or 1."
                )
            midi = cls(name, division)
            for track in _tracks(data, start + 8 + size, num_tracks):
                midi._add_track(track)
        except (_DamagedError, IndexError, struct.error):
            raise UserError(f"{name} is damaged or cut off: export it again.") from None
        return midi

    def tempos(self) -> dict[int, float]:
        """Beats a minute, from each tick at which that changes."""
        changes: dict[int, float] = {}
        previous = None
        for tick, micros in sorted(({0: _DEFAULT_MICROS_PER_BEAT} | self.micros_per_beat).items()):
            if micros != previous:
                changes[tick], previous = 6e7 / micros, micros
        return changes

    def secs(self, ticks: NDArray[np.int64]) -> NDArray[np.float64]:
        """The time of each of `ticks`."""
        if self.division < 0:  # Time code: frames a second and ticks a frame, whatever the tempo.
            frames = -(self.division >> 8)
            return ticks / ((29.97 if frames == 29 else frames) * (self.division & 0xFF))
        tempos = self.tempos()
        starts = np.array(list(tempos))
        secs_per_tick = 60.0 / (np.array(list(tempos.values())) * self.division)
        start_secs = np.r_[0.0, np.cumsum(np.diff(starts) * secs_per_tick[:-1])]
        tempo = np.searchsorted(starts, ticks, "right") - 1
        return start_secs[tempo] + secs_per_tick[tempo] * (ticks - starts[tempo])

    def controls(self) -> NDArray[np.int64]:
        """[changes, 4]: each one's tick, controller, value and channel."""
        ticks, _, statuses, controllers, values = self._message_rows().T
        return np.c_[ticks, controllers, values, statuses & 0xF][statuses >> 4 == CONTROL_CHANGE]

    def performance(self) -> Performance:
        """What the messages play."""
        keyboard = self._play()
        notes = np.array(keyboard.notes, np.int64).reshape(-1, 6)
        held = notes[:, 1].copy()
        held[list(keyboard.held_until)] = list(keyboard.held_until.values())
        by_track = np.argsort(notes[:, 5], kind="stable")  # As pretty_midi lists them.
        on, off, pitches, velocities, channels, _ = notes[by_track].T
        pedal = self._pedal(keyboard, set(channels.tolist()))
        offset_secs, held_secs = self.secs(off), self.secs(held[by_track])
        end_secs = float(max(pedal.secs.max(initial=0), held_secs.max(initial=0)))
        check_limits(self.name, len(on), end_secs)
        return Performance(
            Notes(self.secs(on), offset_secs, pitches, velocities, pedal.spans(end_secs)),
            instruments=channels,
            is_drum=channels == DRUM_CHANNEL,
            pedal=pedal,
            total_secs=float(offset_secs.max(initial=0)),
            sostenuto_secs=held_secs if keyboard.held_until else None,
        )

    def _message_rows(self) -> NDArray[np.int64]:
        return np.frombuffer(self.messages, np.int64).reshape(-1, 5)

    def _play(self) -> Keyboard:
        rows = self._message_rows()
        is_strike = (rows[:, 2] >> 4 == NOTE_ON) & (rows[:, 4] > 0)
        check_limits(self.name, int(is_strike.sum()), 0)
        keyboard = Keyboard()
        for tick, track, status, first, second in rows[rows[:, 0].argsort(kind="stable")].tolist():
            command, channel = divmod(status, 16)
            if command == CONTROL_CHANGE:
                keyboard.control(tick, channel, first, second)
            elif command == NOTE_ON and second:
                keyboard.strike(tick, track, channel, first, second)
            else:
                keyboard.release(tick, track, channel, first)
        keyboard.finish(self.end_ticks)
        return keyboard

    def _pedal(self, keyboard: Keyboard, played: set[int]) -> Pedal:
        controls = self.controls()
        ticks, _, values, channels = controls[controls[:, 1] == SUSTAIN_CONTROL].T
        # Rows of seconds, value and channel.
        events = np.r_[np.c_[self.secs(ticks), values, channels], self._implied_pedal(keyboard)]
        # Sequencers reset the pedal on every channel, so only a press shows that one has a pedal.
        pedalled = set(channels[values >= PEDAL_DOWN_FROM].tolist())
        stray = events[np.isin(events[:, 2], list(pedalled - played))]
        parts = [events[np.isin(events[:, 2], list(played))]]
        for channel in sorted(played - pedalled - {DRUM_CHANNEL}):
            parts.append(np.c_[stray[:, :2], np.full(len(stray), channel)])
        events = np.concatenate(parts)
        events = events[np.argsort(events[:, 0], kind="stable")]
        return Pedal(events[:, 0], *events[:, 1:].T.astype(np.int64))

    def _implied_pedal(self, keyboard: Keyboard) -> NDArray[np.float64]:
        """The pedal's events that All Sound Off and Reset Controllers amount to."""

        def events(moments: list[tuple[int, int]], value: int, delays: int) -> NDArray[np.float64]:
            ticks, channels = np.array(moments, np.int64).reshape(-1, 2).T
            secs = self.secs(ticks)
            return np.c_[secs + delays * _INSTANT_SECS, np.full(len(secs), value), channels]

        # An interruption comes just after the keys of its tick, and rises before it falls.
        interruptions = keyboard.pedal_interruptions
        return np.r_[
            events(keyboard.pedal_lifts, value=0, delays=0),
            events(interruptions, value=0, delays=1),
            events(interruptions, value=127, delays=2),
        ]

    def _add_track(self, data: bytes) -> None:
        track = len(self.end_ticks)
        at = tick = status = 0
        while at < len(data):
            delta, at = (data[at], at + 1) if data[at] < 0x80 else _number(data, at)
            tick += delta
            if data[at : at + 2] == bytes([_META, _END_OF_TRACK]):
                break
            if data[at] >= 0xF0:
                at = self._add_system_message(tick, data, at)
                continue
            if data[at] >= 0x80:  # Otherwise the last status still holds.
                status, at = data[at], at + 1
            if not status:
                raise _DamagedError
            command, channel = divmod(status, 16)
            first, at = _data_byte(data, at)
            if command == _PROGRAM_CHANGE:
                self.programs.setdefault(channel, first)
            elif command != _CHANNEL_PRESSURE:
                second, at = _data_byte(data, at)
                if command in (NOTE_ON, NOTE_OFF, CONTROL_CHANGE):
                    self.messages.extend((tick, track, status, first, second))
        self.end_ticks.append(tick)

    def _add_system_message(self, tick: int, data: bytes, at: int) -> int:
        """Returns the position after the message."""
        if data[at] in _SYSTEM_EXCLUSIVE:
            size, at = _number(data, at + 1)
            return at + size
        if data[at] != _META:
            return at + 1 + _SYSTEM_DATA_BYTES.get(data[at], 0)
        kind = data[at + 1]
        size, at = _number(data, at + 2)
        value = data[at : at + size]
        if kind == _TEMPO and (micros := int.from_bytes(value[:3])):
            self.micros_per_beat[tick] = micros
        elif kind == _TIME_SIGNATURE and len(value) >= 2:
            self.time_signatures[tick] = value
        elif kind == _KEY_SIGNATURE and len(value) >= 2:
            self.key_signatures[tick] = value
        return at + size


def _tracks(data: bytes, at: int, count: int) -> Iterator[bytes]:
    while count:
        kind, size = struct.unpack_from(">4sI", data, at)
        at += 8 + size
        if at > len(data):
            raise _DamagedError
        if kind == b"MTrk":
            count -= 1
            yield data[at - size : at]


def _data_byte(data: bytes, at: int) -> tuple[int, int]:
    """A message's next value, and the position after it. A real-time byte may come anywhere."""
    while data[at] in _REAL_TIME:
        at += 1
    return min(data[at], 127), at + 1


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A variable-length number, and the position after it."""
    value = 0
    for position in range(at, at + 4):
        value = value << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    raise _DamagedError
