"""Which staves a score has, and what is on each: its chords, its clefs and its octave lines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.midi.writer import PART_PROGRAMS
from transcription.notation.model.decoding import cheapest_path
from transcription.notation.voices import Chord, voiced_chords
from transcription.notation.written import LOWER, UPPER, WrittenNotes
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

# Notes are a melody if less than this share of them are part of a chord or lie within another note.
_MAX_CHORD_SHARE = 0.2
_TOGETHER_SECS = 0.05
# In semitones, between the notes that are left when the highest and lowest 3% are set aside.
_MELODY_RANGE, _CHORDS_RANGE = 36, 24
# Costs, in units of a chord that is one ledger line further out than is comfortable.
_CLEF_CHANGE, _MID_BAR, _OCTAVE_LINE, _ACROSS_A_NOTE = 5.0, 2.0, 3.5, 50.0
_UNUSUAL_CLEF, _UNDER_OCTAVE_LINE = 0.15, 0.6


class Clef(NamedTuple):
    """`middle` is the step on its middle line. Under an octave line, notes sound `octaves` up."""

    sign: str
    line: int
    middle: int
    octaves: int = 0


TREBLE, BASS = Clef("G", 2, middle=34), Clef("F", 4, middle=22)
_CLEFS = (TREBLE, BASS, TREBLE._replace(octaves=1), BASS._replace(octaves=-1))


@dataclass(frozen=True)
class Staff:
    """`clefs` has the first clef at position 0, and each change at its position."""

    chords: list[Chord]
    clefs: dict[int, Clef]


@dataclass(frozen=True)
class Part:
    """One player's staves, from the top. `name` is empty where there is only one player."""

    name: str
    program: int
    notes: NDArray[np.int64]
    staves: list[Staff]


def staff_steps(written: WrittenNotes) -> NDArray[np.int64]:
    """Each note's line or space, counted in letters from C0."""
    octaves = (written.notes.pitches - (written.spellings + 1) // 7) // 12 - 1
    return 7 * octaves + 4 * written.spellings % 7


def arrange(written: WrittenNotes, programs: Mapping[str, int], staves: int | None) -> list[Part]:
    """A part for each that the notes name, highest first, of one staff if its notes fit on one.

    `staves` is the number that every part gets instead. `programs` has their General MIDI
    instruments, by name. Notes beyond the keyboard are left out.
    """
    notes = written.notes
    names = np.full(len(notes), "") if notes.parts is None else notes.parts
    on_keyboard = (notes.pitches >= MIN_PITCH) & (notes.pitches < MIN_PITCH + NUM_KEYS)
    groups = {x: np.flatnonzero(on_keyboard & (names == x)) for x in np.unique(names[on_keyboard])}
    order = sorted(groups, key=lambda x: (x != "voice", -notes.pitches[groups[x]].mean()))
    steps, parts = staff_steps(written), []
    for name in order or [""]:
        own = groups.get(name, np.zeros(0, np.int64))
        played = notes.select(own).at_key_releases()
        is_melody = _is_melody(played)
        if staves == 1 or (staves is None and _fits_one_staff(played, is_melody)):
            chords = voiced_chords(written, own, is_melody=is_melody)
            own_staves = [Staff(chords, _clefs(chords, steps, written, None))]
        else:
            hands = [voiced_chords(written, own[written.staves[own] == x]) for x in (UPPER, LOWER)]
            own_staves = [
                Staff(chords, _clefs(chords, steps, written, usual))
                for chords, usual in zip(hands, (TREBLE, BASS), strict=True)
            ]
        parts.append(Part(str(name), {**PART_PROGRAMS, **programs}.get(name, 0), own, own_staves))
    return parts


def _is_melody(notes: Notes) -> bool:
    """A transcribed melody has some overlaps, and is found twice where it lies between pitches."""
    if len(notes) < 2:
        return True
    notes = notes.select(np.argsort(notes.onset_secs, kind="stable"))
    onsets, offsets = notes.onset_secs, notes.offset_secs
    is_within = np.maximum.accumulate(offsets)[:-1] > (onsets[1:] + 3 * offsets[1:]) / 4
    is_chord = (np.diff(onsets) < _TOGETHER_SECS) | is_within
    return bool(np.mean(is_chord & (np.abs(np.diff(notes.pitches)) > 1)) < _MAX_CHORD_SHARE)


def _fits_one_staff(notes: Notes, is_melody: bool) -> bool:
    if not len(notes):
        return False
    low, high = np.percentile(notes.pitches, [3, 97])
    if is_melody:  # With the pedal it is a piano's, and may pass between the hands.
        return bool(high - low <= (_CHORDS_RANGE if len(notes.pedal_secs) else _MELODY_RANGE))
    return notes.parts is not None and (notes.parts[0] != "other" and high - low <= _CHORDS_RANGE)


def _clefs(
    chords: list[Chord], steps: NDArray[np.int64], written: WrittenNotes, usual: Clef | None
) -> dict[int, Clef]:
    """The clefs that need the fewest ledger lines for the fewest changes.

    A staff with no `usual` clef is a melody instrument's, whose reader expects a single clef.
    """
    if not chords:
        return {0: usual or TREBLE}
    starts = np.array([chord.start for chord in chords])
    outer = steps[[[chord.notes[0], chord.notes[-1]] for chord in chords]]
    middles = np.array([clef.middle + 7 * clef.octaves for clef in _CLEFS])
    ledger_lines = np.abs(outer[:, :, None] - middles).max(1) / 2 - 2
    costs = np.maximum(ledger_lines - 2, 0) ** 1.5
    # Ledger lines towards the other staff are harder to read, and another clef is at hand.
    is_inward = (outer.mean(1)[:, None] < middles) == [clef.sign == "G" for clef in _CLEFS]
    costs *= 1 + is_inward
    if usual is None:
        return {0: _CLEFS[int((costs + 0.1 * np.maximum(ledger_lines, 0))[:, :2].sum(0).argmin())]}
    costs += [_UNUSUAL_CLEF * (clef.sign != usual.sign) for clef in _CLEFS]
    costs += [_UNDER_OCTAVE_LINE * abs(clef.octaves) for clef in _CLEFS]

    # A change comes at a bar line or, in a bar that has one voice, with a chord on a beat.
    bars = np.searchsorted(written.bar_starts, starts, "right") - 1
    voiced = {bar for x in chords if x.voice for bar in written.bars_spanned(x.start, x.end)}
    opens_bar = np.diff(bars, prepend=-1) > 0
    on_beat = np.isin(starts, written.beat_positions) & ~np.isin(bars, list(voiced))
    firsts = np.flatnonzero(opens_bar | on_beat)
    positions = np.where(opens_bar, np.array(written.bar_starts)[bars], starts)[firsts]
    held_until = np.r_[0, np.maximum.accumulate([chord.end for chord in chords])][firsts]
    change = np.array([[_change_cost(old, new) for new in _CLEFS] for old in _CLEFS])
    extra = _MID_BAR * ~opens_bar[firsts] + _ACROSS_A_NOTE * (held_until > positions)
    changes = change + extra[:, None, None] * (change > 0)
    costs = np.add.reduceat(costs, firsts)
    costs[0] += change[_CLEFS.index(usual)] / 2
    path = np.array(cheapest_path(costs, changes))
    positions[0] = 0
    return {int(positions[x]): _CLEFS[path[x]] for x in np.flatnonzero(np.diff(path, prepend=-1))}


def _change_cost(old: Clef, new: Clef) -> float:
    return _CLEF_CHANGE * (old.sign != new.sign) + _OCTAVE_LINE * abs(old.octaves - new.octaves)
