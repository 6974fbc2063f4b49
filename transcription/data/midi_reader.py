"""Standard MIDI files as performances.

An instrument is a MIDI channel, whichever tracks its events are on. A pedal on a channel that has
no notes works for every channel that has no pedal of its own.
"""

from __future__ import annotations

import dataclasses
import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.data.performance import (
    MAX_NOTES,
    SUSTAIN_CONTROL,
    Pedal,
    Performance,
    check_limits,
)
from transcription.notes import Notes

__all__ = ["DRUM_CHANNEL", "MAX_MIDI_BYTES", "MIDI_SUFFIXES", "MidiFile", "read_midi"]

MIDI_SUFFIXES = frozenset({".mid", ".midi", ".smf"})
MAX_MIDI_BYTES = 8 << 20
DRUM_CHANNEL = 9
_TEMPO, _TIME_SIGNATURE, _KEY_SIGNATURE, _END_OF_TRACK = 0x51, 0x58, 0x59, 0x2F
_DEFAULT_MICROS_PER_BEAT = 500_000


def read_midi(path: str | os.PathLike[str]) -> Performance:
    """The keys and the sustain pedal of a MIDI file, at their times in seconds."""
    return MidiFile.read(path).performance()


@dataclasses.dataclass
class MidiFile:
    """A file's events, timed in ticks. The arrays are flat, which keeps large files small."""

    name: str
    division: int
    # Five values each: on, off, pitch, velocity, channel.
    notes: array[int] = dataclasses.field(default_factory=lambda: array("q"))
    # Four values each: tick, controller, value, channel.
    controls: array[int] = dataclasses.field(default_factory=lambda: array("q"))
    programs: dict[int, int] = dataclasses.field(default_factory=dict)
    micros_per_beat: dict[int, int] = dataclasses.field(default_factory=dict)
    time_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)
    key_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> MidiFile:
        name = os.fspath(path)
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_MIDI_BYTES + 1)
        except OSError as error:
            raise UserError(f"{name} can't be read: {error.strerror}.") from None
        return cls.parse(name, data)

    @classmethod
    def parse(cls, name: str, data: bytes) -> MidiFile:
        if len(data) > MAX_MIDI_BYTES:
            raise UserError(f"{name} is over the limit of {MAX_MIDI_BYTES >> 20} MB: split it.")
        start = data.find(b"MThd", 0, 256)  # RIFF and MacBinary files have a header before it.
        if start < 0:
            raise UserError(f"{name} is not a MIDI file: export it as a standard MIDI file.")
        try:
            size, _, num_tracks, division = struct.unpack_from(">IHHh", data, start + 4)
            if division == 0 or (division < 0 and not division & 0xFF):
                raise IndexError
            midi = cls(name, division)
            for track in _tracks(data, start + 8 + size, num_tracks):
                midi._add_track(track)
        except (IndexError, struct.error):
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
        if self.division < 0:  # Time code: frames a second and ticks a frame, whatever the tempo.
            frames = -(self.division >> 8)
            return ticks / ((29.97 if frames == 29 else frames) * (self.division & 0xFF))
        tempos = self.tempos()
        starts = np.array(list(tempos))
        secs_per_tick = 60.0 / (np.array(list(tempos.values())) * self.division)
        start_secs = np.r_[0.0, np.cumsum(np.diff(starts) * secs_per_tick[:-1])]
        tempo = np.searchsorted(starts, ticks, "right") - 1
        return start_secs[tempo] + secs_per_tick[tempo] * (ticks - starts[tempo])

    def performance(self) -> Performance:
        on, off, pitches, velocities, channels = np.array(self.notes, np.int64).reshape(-1, 5).T
        pedal = self._pedal(set(channels.tolist()))
        offset_secs = self.secs(off)
        total_secs = float(offset_secs.max(initial=0))
        end_secs = float(pedal.secs.max(initial=total_secs))
        check_limits(self.name, len(on), end_secs)
        keys = Notes(self.secs(on), offset_secs, pitches, velocities, pedal.spans(end_secs))
        return Performance(keys, channels, channels == DRUM_CHANNEL, pedal, total_secs)

    def _pedal(self, played: set[int]) -> Pedal:
        controls = np.array(self.controls, np.int64).reshape(-1, 4)
        events = controls[controls[:, 1] == SUSTAIN_CONTROL]
        # Sequencers reset the pedal on every channel, so only a press shows that one has a pedal.
        pedalled = set(events[events[:, 2] >= 64, 3].tolist())
        stray = events[np.isin(events[:, 3], list(pedalled - played))]
        parts = [events[np.isin(events[:, 3], list(played))]]
        for channel in sorted(played - pedalled - {DRUM_CHANNEL}):
            parts.append(np.c_[stray[:, :3], np.full(len(stray), channel)])
        events = np.concatenate(parts)
        ticks, _, values, channels = events[np.argsort(events[:, 0], kind="stable")].T
        return Pedal(self.secs(ticks), values, channels)

    def _add_track(self, data: bytes) -> None:
        pressed: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        at = tick = status = 0
        while at < len(data):
            delta, at = (data[at], at + 1) if data[at] < 0x80 else _number(data, at)
            tick += delta
            if data[at] >= 0xF0:
                kind = data[at + 1] if data[at] == 0xFF else None
                if kind == _END_OF_TRACK:
                    break
                size, at = _number(data, at + (1 if kind is None else 2))
                self._add_meta(tick, kind, data[at : at + size])
                at += size
                continue
            if data[at] >= 0x80:  # Otherwise the last status still holds.
                status, at = data[at], at + 1
            command, channel, first = status >> 4, status & 0xF, data[at] & 0x7F
            if command in (0xC, 0xD):
                at += 1
                if command == 0xC:
                    self.programs.setdefault(channel, first)
                continue
            second, at = min(data[at + 1], 127), at + 2
            if command == 0x9 and second:
                pressed[channel, first].append((tick, second))
            elif command in (0x8, 0x9):
                self._release(pressed[channel, first], tick, first, channel)
            elif command == 0xB:
                self.controls.extend((tick, first, second, channel))
            elif not status:
                raise IndexError
        for (channel, pitch), strikes in pressed.items():
            self._release(strikes, tick, pitch, channel)

    def _release(self, strikes: list[tuple[int, int]], tick: int, pitch: int, channel: int) -> None:
        """Ends a key's notes, but not one struck at this tick just before the old one's release."""
        ended = [strike for strike in strikes if strike[0] < tick]
        if ended:
            del strikes[: len(ended)]
        else:  # A note of no length is silent, unless it is a drum's.
            ended = strikes.copy() if channel == DRUM_CHANNEL else []
            strikes.clear()
        for start, velocity in ended:
            self.notes.extend((start, tick, pitch, velocity, channel))
        if len(self.notes) > 5 * MAX_NOTES:
            check_limits(self.name, len(self.notes) // 5, 0)

    def _add_meta(self, tick: int, kind: int | None, data: bytes) -> None:
        if kind == _TEMPO and (micros := int.from_bytes(data[:3])):
            self.micros_per_beat[tick] = micros
        elif kind == _TIME_SIGNATURE and len(data) >= 2:
            self.time_signatures[tick] = data
        elif kind == _KEY_SIGNATURE and len(data) >= 2:
            self.key_signatures[tick] = data


def _tracks(data: bytes, at: int, count: int) -> Iterator[bytes]:
    while count:
        kind, size = struct.unpack_from(">4sI", data, at)
        at += 8 + size
        if at > len(data):
            raise IndexError
        if kind == b"MTrk":
            count -= 1
            yield data[at - size : at]


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A variable-length number, and the position after it."""
    value = 0
    for position in range(at, at + 4):
        value = value << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    raise IndexError
