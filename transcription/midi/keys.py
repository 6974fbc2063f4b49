"""What a MIDI file's messages play: which notes they make, when each ends, and at what pitch.

A channel here is 16 times the number of its port, plus MIDI's channel.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.midi.performance import PEDAL_DOWN_FROM, SUSTAIN_CONTROL

DRUM_CHANNEL = 9
_SOSTENUTO, _ALL_SOUND_OFF, _RESET_CONTROLLERS = 66, 120, 121
# A change of mode, from 124 up, ends all notes too.
_ALL_NOTES_OFF = (123, 124, 125, 126, 127)
_WHEEL_CENTRE = 8192
_DEFAULT_BEND_SEMITONES = 2
_DATA_ENTRY, _DATA_ENTRY_FINE, _NRPN_FINE, _NRPN, _RPN_FINE, _RPN = 6, 38, 98, 99, 100, 101
# A bend makes another pitch if it is nearly a semitone or more, on average, and another note if it
# stays there this long. Less is intonation, vibrato or a glide.
_LEAST_BEND_SEMITONES, _LEAST_BEND_SECS = 0.8, 0.2


class _Strike(NamedTuple):
    tick: int
    velocity: int
    track: int


class TickNote(NamedTuple):
    """A key that goes down at the tick `on` and up at `off`. `track` is that of the strike."""

    on: int
    off: int
    pitch: int
    velocity: int
    channel: int
    track: int


class Keyboard:
    """Is given the messages of all tracks, in order of time."""

    def __init__(self) -> None:
        self.notes: list[TickNote] = []
        #: For each index into `notes` that the sostenuto pedal holds, the tick at which it lets go.
        self.held_until: dict[int, int] = {}
        #: (tick, channel): where a message of another kind took the sustain pedal's hold away.
        self.pedal_lifts: list[tuple[int, int]] = []
        #: The same, where the pedal stays down and so holds the notes that follow.
        self.pedal_interruptions: list[tuple[int, int]] = []
        # By channel, and then by pitch.
        self._down: dict[int, dict[int, list[_Strike]]] = defaultdict(lambda: defaultdict(list))
        # By channel while its sostenuto pedal is down: the caught pitches, and their held notes.
        self._caught: dict[int, dict[int, list[int]]] = {}
        # By channel while its sustain pedal is down: since when.
        self._sustained_since: dict[int, int] = {}
        # By (track, channel, pitch): how many of the track's strikes await their release.
        self._open: Counter[tuple[int, int, int]] = Counter()

    def strike(self, tick: int, track: int, channel: int, pitch: int, velocity: int) -> None:
        self._down[channel][pitch].append(_Strike(tick, velocity, track))
        self._open[track, channel, pitch] += 1
        if pitch in self._caught.get(channel, ()):
            self._let_go(self._caught[channel][pitch], tick)

    def release(self, tick: int, track: int, channel: int, pitch: int) -> None:
        """A release belongs to a strike on its own track, if one awaits it, else to any track's.

        So two hands that share a key, each on its own track, keep their own lengths.
        """
        strikes = self._down[channel][pitch]
        if self._open[track, channel, pitch]:
            self._open[track, channel, pitch] -= 1
            self._end_own(tick, channel, pitch, [s for s in strikes if s.track == track])
            return
        earlier = [strike for strike in strikes if strike.tick < tick]
        for strike in earlier:
            self._open[strike.track, channel, pitch] = 0
        self._end(tick, channel, pitch, earlier)

    def control(self, tick: int, channel: int, controller: int, value: int) -> None:
        if controller == SUSTAIN_CONTROL:
            self._move_sustain(tick, channel, is_down=value >= PEDAL_DOWN_FROM)
        elif controller == _SOSTENUTO and value < PEDAL_DOWN_FROM:
            self._lift_sostenuto(tick, channel)
        elif controller == _SOSTENUTO and channel not in self._caught:
            pressed = [pitch for pitch, strikes in self._down[channel].items() if strikes]
            self._caught[channel] = {pitch: [] for pitch in pressed}
        elif controller in _ALL_NOTES_OFF:
            self._release_all(tick, channel)
        elif controller == _ALL_SOUND_OFF:
            self._release_all(tick, channel)
            for held in self._caught.get(channel, {}).values():
                self._let_go(held, tick)
            if self._was_sustained(tick, channel):
                self.pedal_interruptions.append((tick, channel))
        elif controller == _RESET_CONTROLLERS:
            self._lift_sostenuto(tick, channel)
            if self._was_sustained(tick, channel):
                self._move_sustain(tick, channel, is_down=False)
                self.pedal_lifts.append((tick, channel))

    def finish(self, end_ticks: list[int]) -> None:
        """A key that is never released comes up at the end of its track, given in `end_ticks`."""
        for channel, by_pitch in self._down.items():
            for pitch, strikes in by_pitch.items():
                for track in sorted({strike.track for strike in strikes}):
                    own = [strike for strike in strikes if strike.track == track]
                    self._end_own(end_ticks[track], channel, pitch, own)
        for channel in list(self._caught):
            self._lift_sostenuto(max(end_ticks), channel)

    def _end_own(self, tick: int, channel: int, pitch: int, strikes: list[_Strike]) -> None:
        """Spares a note that is struck at this tick, just before the release of an older one."""
        earlier = [strike for strike in strikes if strike.tick < tick]
        self._end(tick, channel, pitch, earlier or strikes)

    def _release_all(self, tick: int, channel: int) -> None:
        # A file's opening reset may be on a later track than a note of the same tick.
        for pitch, strikes in self._down[channel].items():
            if strikes:
                self._end(tick, channel, pitch, [s for s in strikes if s.tick < tick])

    def _end(self, tick: int, channel: int, pitch: int, strikes: list[_Strike]) -> None:
        ended = set(strikes)
        down = self._down[channel][pitch]
        down[:] = [strike for strike in down if strike not in ended]
        for start, velocity, track in strikes:
            if start == tick and channel % 16 != DRUM_CHANNEL:
                continue  # A note of no length is silent, unless it is a drum's.
            if pitch in self._caught.get(channel, ()):
                self._caught[channel][pitch].append(len(self.notes))
            self.notes.append(TickNote(start, tick, pitch, velocity, channel, track))

    def _move_sustain(self, tick: int, channel: int, *, is_down: bool) -> None:
        if is_down:
            self._sustained_since.setdefault(channel, tick)
            if self.pedal_lifts[-1:] == [(tick, channel)]:
                self.pedal_interruptions.append(self.pedal_lifts.pop())
        else:
            self._sustained_since.pop(channel, None)
            if self.pedal_interruptions[-1:] == [(tick, channel)]:
                self.pedal_interruptions.pop()

    def _was_sustained(self, tick: int, channel: int) -> bool:
        return self._sustained_since.get(channel, tick) < tick

    def _lift_sostenuto(self, tick: int, channel: int) -> None:
        for held in self._caught.pop(channel, {}).values():
            self._let_go(held, tick)

    def _let_go(self, held: list[int], tick: int) -> None:
        self.held_until.update(dict.fromkeys(held, tick))
        held.clear()


def wheel_semitones(
    moves: NDArray[np.int64], controls: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The ticks at which a channel's pitch bend changes, from 0 on, and the bend from each.

    Args:
        moves: [moves, 2]: each tick and position of its pitch wheel.
        controls: [changes, 3]: each tick, controller and value on the channel. They set the wheel's
            range, which is registered parameter 0, and can reset it.
    """
    ranges, resets = {0: float(_DEFAULT_BEND_SEMITONES)}, [(0, _WHEEL_CENTRE)]
    semitones, cents = _DEFAULT_BEND_SEMITONES, 0
    parameter: dict[int, int] = {}
    for tick, controller, value in controls[controls[:, 0].argsort(kind="stable")].tolist():
        if controller in (_RPN, _RPN_FINE):
            parameter[controller] = value
        elif controller in (_NRPN, _NRPN_FINE, _RESET_CONTROLLERS):
            parameter.clear()
            resets += [(tick, _WHEEL_CENTRE)] * (controller == _RESET_CONTROLLERS)
        elif controller in (_DATA_ENTRY, _DATA_ENTRY_FINE) and parameter == {_RPN: 0, _RPN_FINE: 0}:
            semitones, cents = (value, 0) if controller == _DATA_ENTRY else (semitones, value)
            ranges[tick] = semitones + cents / 100
    moves = np.r_[resets, moves]
    moves = moves[moves[:, 0].argsort(kind="stable")]
    ticks = np.union1d(moves[:, 0], list(ranges))
    positions = moves[np.searchsorted(moves[:, 0], ticks, "right") - 1, 1]
    reach = np.array(list(ranges.values()))[np.searchsorted(list(ranges), ticks, "right") - 1]
    return ticks, reach * (positions - _WHEEL_CENTRE) / _WHEEL_CENTRE


def sounding_steps(
    edges: NDArray[np.float64], bends: NDArray[np.float64]
) -> list[tuple[float, int]]:
    """For each pitch that a bent note settles at: from when, and how many semitones up.

    Args:
        edges: The note's onset, each time at which its bend changes, and its offset.
        bends: In semitones, between each two of those.
    """
    steps = np.rint(bends)
    starts = np.flatnonzero(np.diff(steps, prepend=np.nan) != 0)
    lengths = np.add.reduceat(np.diff(edges), starts)
    areas = np.abs(np.add.reduceat(np.diff(edges) * bends, starts))
    steps = np.where(areas >= _LEAST_BEND_SEMITONES * lengths, steps[starts], 0).astype(np.int64)
    runs = np.flatnonzero(np.diff(steps, prepend=np.nan) != 0)
    starts, steps, lengths = starts[runs], steps[runs], np.add.reduceat(lengths, runs)
    settled = np.flatnonzero(lengths >= _LEAST_BEND_SECS)
    if not len(settled):
        mean = np.average(bends, weights=np.diff(edges))
        return [(edges[0], round(mean) if abs(mean) >= _LEAST_BEND_SEMITONES else 0)]
    settled = settled[np.diff(steps[settled], prepend=np.nan) != 0]
    onsets = [edges[0], *edges[starts[settled[1:]]]]
    return list(zip(onsets, steps[settled].tolist(), strict=True))
