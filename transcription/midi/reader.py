"""Standard MIDI files as performances.

An instrument is a channel of a MIDI port, whichever tracks its events are on. A pedal on a channel
that has no notes works for every channel of its port that has no pedal of its own. Notes have their
sounding pitch: one that is bent to another semitone, and stays there, goes on as a second note.
"""

from __future__ import annotations

import dataclasses
import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.midi import codes
from transcription.midi.keys import DRUM_CHANNEL, Keyboard, sounding_steps, wheel_semitones
from transcription.midi.performance import (
    MAX_NOTES,
    PEDAL_DOWN_FROM,
    SUSTAIN_CONTROL,
    Pedal,
    Performance,
    check_limits,
)
from transcription.midi.unlabelled import UNLABELLED_MARK, regions_of
from transcription.notes import Notes

MIDI_SUFFIXES = frozenset({".mid", ".midi", ".smf"})
# Nearly all of a file this large is pitch bends, which take less memory than other messages.
MAX_MIDI_BYTES = 64 << 20
_MAX_OTHER_MESSAGES = 3 * MAX_NOTES
#: The start of a text event in our own results. Their bends are pitch curves around notes that
#: have their sounding pitch already.
RESULT_MARK = b"estimator-trainer result v"
_SYSTEM_EXCLUSIVE = 0xF0, 0xF7
_LONGEST_NAME = 64
_PORT = bytes([codes.META, 0x21, 1])
# Messages of the wire, which some recorders leave in a file: those with data, and its size.
_SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
_REAL_TIME = range(0xF8, 0xFF)
_INDEPENDENT_TRACKS = 2
_DEFAULT_MICROS_PER_BEAT = 500_000
_INSTANT_SECS = 1e-10
# Added to the instrument of a note that a bend ends, since no pedal holds it past that.
_WITHOUT_PEDAL = 16 * 256


def is_midi(path: Path) -> bool:
    """Whether `path` is named as a MIDI file is."""
    return path.suffix.lower() in MIDI_SUFFIXES


class _DamagedError(Exception):
    """The bytes break the format's rules. Bytes that end too soon raise `IndexError`."""


@dataclasses.dataclass
class MidiFile:
    """A file's events, timed in ticks."""

    name: str
    division: int
    #: The messages of keys and controllers, one track after another. Six values each, in a flat
    #: array that keeps large files small: tick, track, command, channel and the two bytes of data.
    #: A channel is 16 times the number of its port, plus MIDI's channel.
    messages: array[int] = dataclasses.field(default_factory=lambda: array("q"))
    #: By channel, two values for each move of the pitch wheel: tick and position.
    bends: dict[int, array[int]] = dataclasses.field(
        default_factory=lambda: defaultdict(lambda: array("q"))
    )
    end_ticks: list[int] = dataclasses.field(default_factory=list)
    track_names: dict[int, str] = dataclasses.field(default_factory=dict)
    programs: dict[int, int] = dataclasses.field(default_factory=dict)
    micros_per_beat: dict[int, int] = dataclasses.field(default_factory=dict)
    time_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)
    key_signatures: dict[int, bytes] = dataclasses.field(default_factory=dict)
    #: The tick and the text of each mark of an unlabelled region.
    marks: list[tuple[int, str]] = dataclasses.field(default_factory=list)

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
            if RESULT_MARK in data:
                midi.bends.clear()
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
        rows = self._message_rows()
        return rows[rows[:, 2] == codes.CONTROL_CHANGE][:, [0, 4, 5, 3]]

    def performance(self) -> Performance:
        """What the messages play."""
        keyboard = self._play()
        notes = np.array(keyboard.notes, np.int64).reshape(-1, 6)
        held = notes[:, 1].copy()
        held[list(keyboard.held_until)] = list(keyboard.held_until.values())
        by_track = np.argsort(notes[:, 5], kind="stable")  # As pretty_midi lists them.
        on, off, pitches, velocities, channels, tracks = notes[by_track].T
        names = np.array([self.track_names.get(track, "") for track in range(len(self.end_ticks))])
        parts = names[tracks] if len(tracks) and (names != "")[tracks].any() else None
        pedal = self._pedal(keyboard, set(channels.tolist()))
        offset_secs, held_secs = self.secs(off), self.secs(held[by_track])
        end_secs = float(max(pedal.secs.max(initial=0), held_secs.max(initial=0)))
        check_limits(self.name, len(on), end_secs)
        mark_secs = self.secs(np.array([tick for tick, _ in self.marks], np.int64)).tolist()
        regions = regions_of(zip(mark_secs, (x for _, x in self.marks), strict=True), self.name)
        keys = self.secs(on), offset_secs, pitches, velocities
        performance = Performance(
            Notes(*keys, pedal.spans(end_secs), parts=parts, unlabelled=regions),
            instruments=channels,
            is_drum=channels % 16 == DRUM_CHANNEL,
            pedal=pedal,
            total_secs=float(offset_secs.max(initial=0)),
            sostenuto_secs=held_secs if keyboard.held_until else None,
        )
        return self._at_sounding_pitches(performance)

    def _at_sounding_pitches(self, written: Performance) -> Performance:
        keys = written.keys
        bent: dict[int, list[tuple[float, int]]] = {}
        controls = self.controls()
        for channel, moves in self.bends.items():
            ticks, bends = wheel_semitones(
                np.frombuffer(moves, np.int64).reshape(-1, 2),
                controls[controls[:, 3] == channel, :3],
            )
            secs, far_so_far = self.secs(ticks), np.r_[0, np.cumsum(np.abs(bends) > 0.5)]
            notes = np.flatnonzero((written.instruments == channel) & ~written.is_drum)
            starts = np.searchsorted(secs, keys.onset_secs[notes], "right") - 1
            stops = np.searchsorted(secs, keys.offset_secs[notes])
            is_bent = far_so_far[stops] > far_so_far[starts]
            for note, start, stop in np.c_[notes, starts, stops][is_bent].tolist():
                edges = np.r_[keys.onset_secs[note], secs[start + 1 : stop], keys.offset_secs[note]]
                bent[note] = sounding_steps(edges, bends[start:stop])
        if not bent:
            return written
        counts = np.ones(len(keys), np.int64)
        counts[list(bent)] = [len(parts) for parts in bent.values()]
        check_limits(self.name, int(counts.sum()), 0)
        # Each note is repeated once for each pitch, in new arrays that are then filled in.
        result, firsts = (
            written.select(np.repeat(np.arange(len(keys)), counts)),
            counts.cumsum() - counts,
        )
        for note, parts in bent.items():
            onsets, steps = np.transpose(parts)
            whole, ended = (slice(firsts[note], firsts[note] + len(parts) - n) for n in (0, 1))
            result.keys.onset_secs[whole], result.keys.offset_secs[ended] = onsets, onsets[1:]
            result.keys.pitches[whole] = np.clip(keys.pitches[note] + steps, 0, 127)
            result.instruments[ended] += _WITHOUT_PEDAL
            if result.sostenuto_secs is not None:
                result.sostenuto_secs[ended] = onsets[1:]
        return result

    def _message_rows(self) -> NDArray[np.int64]:
        return np.frombuffer(self.messages, np.int64).reshape(-1, 6)

    def _play(self) -> Keyboard:
        rows = self._message_rows()
        is_strike = (rows[:, 2] == codes.NOTE_ON) & (rows[:, 5] > 0)
        check_limits(self.name, int(is_strike.sum()), 0)
        keyboard = Keyboard()
        in_order = rows[rows[:, 0].argsort(kind="stable")]
        for tick, track, command, channel, first, second in in_order.tolist():
            if command == codes.CONTROL_CHANGE:
                keyboard.control(tick, channel, first, second)
            elif command == codes.NOTE_ON and second:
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
        strays = events[np.isin(events[:, 2], list(pedalled - played))]
        # A track that names no port is on port 0, which need not be one that is played.
        is_for_all = (strays[:, 2] < 16) & (min(played, default=0) >= 16)
        parts = [events[np.isin(events[:, 2], list(played))]]
        for channel in sorted(c for c in played - pedalled if c % 16 != DRUM_CHANNEL):
            stray = strays[is_for_all | (strays[:, 2] // 16 == channel // 16)]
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
        at = tick = status = port = 0
        while at < len(data):
            delta, at = (data[at], at + 1) if data[at] < 0x80 else _number(data, at)
            tick += delta
            if data[at] >= 0xF0:
                if data[at : at + 2] == bytes([codes.META, codes.END_OF_TRACK]):
                    break
                if data[at : at + 3] == _PORT:
                    port = data[at + 3]
                at = self._add_system_message(tick, data, at)
                continue
            if data[at] >= 0x80:  # Otherwise the last status still holds.
                status, at = data[at], at + 1
            if not status:
                raise _DamagedError
            command, channel = status >> 4, 16 * port + status % 16
            first, at = _data_byte(data, at)
            if command == codes.PROGRAM_CHANGE:
                self.programs.setdefault(channel, first)
            elif command != codes.CHANNEL_PRESSURE:
                second, at = _data_byte(data, at)
                if command == codes.PITCH_BEND:
                    self.bends[channel].extend((tick, second << 7 | first))
                elif command in (codes.NOTE_ON, codes.NOTE_OFF, codes.CONTROL_CHANGE):
                    self.messages.extend((tick, track, command, channel, first, second))
                    if len(self.messages) > 6 * _MAX_OTHER_MESSAGES:
                        raise UserError(
                            f"{self.name} has more note and controller messages than the limit of "
                            f"{_MAX_OTHER_MESSAGES:,}: split it."
                        )
        self.end_ticks.append(tick)

    def _add_system_message(self, tick: int, data: bytes, at: int) -> int:
        """Returns the position after the message."""
        if data[at] in _SYSTEM_EXCLUSIVE:
            size, at = _number(data, at + 1)
            return at + size
        if data[at] != codes.META:
            return at + 1 + _SYSTEM_DATA_BYTES.get(data[at], 0)
        kind = data[at + 1]
        size, at = _number(data, at + 2)
        value = data[at : at + size]
        if kind == codes.TEMPO and (micros := int.from_bytes(value[:3])):
            self.micros_per_beat[tick] = micros
        elif kind == codes.TEXT and value.startswith(UNLABELLED_MARK.encode()):
            self.marks.append((tick, value.decode(errors="replace")))
        elif kind == codes.TRACK_NAME:
            name = value.decode(errors="replace").strip("\0 \t\r\n").casefold()[:_LONGEST_NAME]
            self.track_names.setdefault(len(self.end_ticks), name)
        elif kind == codes.TIME_SIGNATURE and len(value) >= 2:
            self.time_signatures[tick] = value
        elif kind == codes.KEY_SIGNATURE and len(value) >= 2:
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
