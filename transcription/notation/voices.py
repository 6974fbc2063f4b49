"""One staff's notes as chords in voices, with their grace notes, trills and mordents.

A chord is the notes that start and end together. A voice is a line of chords that don't overlap.
"""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from transcription.notation.values import EIGHTH, SHORTEST, SIXTEENTH, on_grid
from transcription.notation.written import QUARTER, WrittenNotes
from transcription.notes import Notes

#: A staff's voices, with stems up and stems down. A third would collide with them.
TOP, BOTTOM = range(2)
_TOGETHER_SECS = 0.025
_TRILL, _TRILL_NOTES = "trill-mark", 4
_MORDENT_SECS = 0.3
# The widest move by which a voice is recognised in a chord.
_STEP_SEMITONES = 5
# An even run stays in its voice, even if the other voice is nearer by so much.
_RUN_SEMITONES = 9


@dataclass(slots=True, eq=False)
class Chord:
    """`notes` are indices into the `WrittenNotes`, lowest first. `graces` are chords of them.

    `ornament` is MusicXML's name for a sign above it.
    """

    start: int
    end: int
    notes: list[int]
    voice: int = TOP
    graces: list[list[int]] = field(default_factory=list)
    ornament: str = ""


def voiced_chords(
    written: WrittenNotes, notes: NDArray[np.int64], *, is_melody: bool = False
) -> list[Chord]:
    """The chords of the staff that has these `notes`, in order of their starts.

    A melody has one voice. A note that finds no voice free joins a chord or cuts a held one short.
    """
    last = written.bars[-1].end
    starts = on_grid(written.positions[notes]).clip(0, last - SHORTEST)
    ends = on_grid(written.positions[notes] + written.lengths[notes]).clip(0, last)
    ends = np.where(ends > starts, ends, starts + SHORTEST)
    grace = written.grace[notes]
    if is_melody:
        grace, starts = _one_at_a_time(written.notes.select(notes), grace, starts)
    pitches: list[int] = written.notes.pitches.tolist()

    # A grace note with nothing to lead to is written as a short note.
    targets = np.r_[np.unique(starts[~grace]), 2 * last + QUARTER]
    led_to = targets[np.searchsorted(targets, starts)]
    runs = _grace_runs(written, notes[grace], starts[grace])
    signs = [run for run in runs.values() if _sign([pitches[note] for note in run])]
    in_sign = np.isin(notes, [note for run in signs for note in run])
    stranded = grace & (led_to > starts + QUARTER) & ~(in_sign & (starts > targets[0]))
    ends = np.where(stranded, np.minimum(starts + SIXTEENTH, last), ends)
    real = ~grace | stranded

    ends = _plainer_ends(starts[real], ends[real], written.beat_positions)
    chords = _chords(notes[real], starts[real], ends, written.notes.pitches[notes[real]])
    groups = list(_overlapping_groups(chords, pitches, 1 if is_melody else 2))
    for group in groups:
        _order_voices(group, pitches)
    _continue_voices(groups, pitches, written.bar_starts)
    chords = _part_voices(list(itertools.chain(*groups)), pitches, set(written.bar_starts))
    _add_ornaments(chords, _grace_runs(written, notes[~real], starts[~real]), written, pitches)
    return chords


def _one_at_a_time(
    notes: Notes, grace: NDArray[np.bool_], starts: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Of a melody's notes at one position, the longest stays and the others are grace notes.

    A double stop stays a chord. Returns the new `grace` and `starts`.
    """
    onsets, offsets = notes.onset_secs, notes.offset_secs
    order = np.lexsort((onsets - offsets, grace, starts))
    positions, firsts = np.unique(starts[order], return_index=True)
    main = order[firsts][np.searchsorted(positions, starts)]
    overlap = np.minimum(offsets, offsets[main]) - np.maximum(onsets, onsets[main])
    is_chord = (2 * overlap > offsets - onsets) & (np.abs(notes.pitches - notes.pitches[main]) > 2)
    is_extra = ~grace & ~is_chord & (main != np.arange(len(notes)))
    following = np.r_[positions[1:], positions[-1:]][np.searchsorted(positions, starts)]
    leads_on = is_extra & (onsets > onsets[main]) & (following <= starts + QUARTER)
    return grace | is_extra, np.where(leads_on, following, starts)


def _plainer_ends(
    starts: NDArray[np.int64], ends: NDArray[np.int64], beats: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Moves the ends that tell a reader little, and cost a tuplet, a tie, a rest or a voice."""
    if not len(starts):
        return ends
    struck, chord = np.unique(starts, return_inverse=True)
    following = np.r_[struck[1:], beats[-1]][chord]
    beat = np.searchsorted(beats, ends, "right") - 1
    is_free = ~np.isin(ends, struck)
    # No tuplet for the sake of an end, and no tie to a scrap of the next beat.
    in_tuplet = np.isin(beat, np.searchsorted(beats, struck[struck % SHORTEST > 0], "right") - 1)
    rounded = np.minimum(-(-ends // SIXTEENTH) * SIXTEENTH, np.r_[beats[1:], beats[-1]][beat])
    rounded = np.where(ends <= following, np.minimum(rounded, following), rounded)
    ends = np.where((ends % SHORTEST > 0) & ~in_tuplet, rounded, ends)
    is_scrap = is_free & (starts < beats[beat]) & (ends - beats[beat] <= SIXTEENTH)
    ends = np.where(is_scrap, beats[beat], ends)
    # A chord is released as one, if nothing else happens meanwhile.
    longest = np.zeros(len(struck), np.int64)
    np.maximum.at(longest, chord, np.where(ends <= following, ends, 0))
    is_together = (ends < longest[chord]) & (longest[chord] - starts <= QUARTER)
    ends = np.where(is_together, longest[chord], ends)
    # A short note that is struck alone and overlaps the next is legato.
    is_alone = np.bincount(chord)[chord] == 1
    ends = np.where(is_alone & (ends - starts < QUARTER), np.minimum(ends, following), ends)
    # Before a rest, a shorter note is a sixteenth, and that is a short eighth unless it ends a run.
    is_clipped = (starts % SIXTEENTH == 0) & ~in_tuplet & (following >= starts + SIXTEENTH)
    ends = np.where(is_clipped, np.maximum(ends, starts + SIXTEENTH), ends)
    ends_run = np.isin(starts, ends[ends - starts < EIGHTH])
    is_detached = (ends - starts == SIXTEENTH) & (starts % EIGHTH == 0) & ~ends_run
    return np.where(is_detached & (following >= starts + EIGHTH), starts + EIGHTH, ends)


def _chords(
    notes: NDArray[np.int64],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    pitches: NDArray[np.int64],
) -> list[Chord]:
    """A key is struck once at a time, and its note ends when it is struck again."""
    order = np.lexsort((-ends, starts, pitches))
    is_first = (np.diff(starts[order], prepend=-1) != 0) | (np.diff(pitches[order], prepend=-1) > 0)
    notes, starts, ends, pitches = (x[order[is_first]] for x in (notes, starts, ends, pitches))
    again = np.flatnonzero(np.diff(pitches) == 0)
    ends[again] = np.minimum(ends[again], starts[again + 1])
    rows = np.c_[starts, ends, notes][np.lexsort((pitches, -ends, starts))].tolist()
    return [
        Chord(start, end, [row[2] for row in same])
        for (start, end), same in itertools.groupby(rows, lambda row: row[:2])
    ]


def _height(chord: Chord, pitches: Sequence[int]) -> float:
    return (pitches[chord.notes[0]] + pitches[chord.notes[-1]]) / 2


def _overlapping_groups(
    chords: list[Chord], pitches: Sequence[int], max_voices: int
) -> Iterator[list[Chord]]:
    """Runs of chords that are linked by overlaps, each with voices numbered as they enter."""
    group: list[Chord] = []
    latest: list[Chord] = []  # Of each voice.
    for chord in chords:
        free = [other for other in latest if other.end <= chord.start]
        if group and len(free) == len(latest):
            yield group
            group, latest, free = [], [], []
        if not free and len(latest) < max_voices:
            chord.voice = len(latest)
            latest.append(chord)
        else:
            height = _height(chord, pitches)
            together = [other for other in latest if other.start == chord.start]
            near = min(free or together or latest, key=lambda x: abs(_height(x, pitches) - height))
            if near.start == chord.start:
                near.notes = sorted(near.notes + chord.notes, key=pitches.__getitem__)
                continue
            near.end = min(near.end, chord.start)
            chord.voice = near.voice
            latest[chord.voice] = chord
        group.append(chord)
    if group:
        yield group


def _order_voices(group: list[Chord], pitches: Sequence[int]) -> None:
    """Numbers the voices of an overlapping group by their pitch."""
    if len(group) == 1:
        return
    heights = defaultdict(list)
    for chord in group:
        heights[chord.voice].append(_height(chord, pitches))
    top = max(heights, key=lambda voice: sum(heights[voice]) / len(heights[voice]))
    for chord in group:
        chord.voice = TOP if chord.voice == top else BOTTOM


def _continue_voices(
    groups: list[list[Chord]], pitches: Sequence[int], bar_starts: Sequence[int]
) -> None:
    """Puts a chord that sounds alone, in a bar with two voices, in the one it continues."""
    voiced: dict[int, list[Chord]] = defaultdict(list)
    alone: dict[int, list[Chord]] = defaultdict(list)
    for group in groups:
        for chord in group:
            bar = bisect.bisect(bar_starts, chord.start)
            (alone if len(group) == 1 else voiced)[bar].append(chord)

    def unlikeness(chord: Chord, other: Chord) -> float:
        """In semitones. A gap of a quarter note counts as four, and another length as three."""
        gap = max(chord.start - other.end, other.start - chord.end) / QUARTER
        differs = chord.end - chord.start != other.end - other.start
        return (
            abs(_height(chord, pitches) - _height(other, pitches))
            + 4 * gap
            + 3 * differs
            - _RUN_SEMITONES * (not gap and not differs)
        )

    for bar, others in voiced.items():
        before = [chord for chord in alone[bar] if chord.start < others[0].start]
        for chord in [*reversed(before), *alone[bar][len(before) :]]:
            chord.voice = min(others, key=lambda other: unlikeness(chord, other)).voice
            others.append(chord)


def _part_voices(chords: list[Chord], pitches: Sequence[int], bar_starts: set[int]) -> list[Chord]:
    """Where two voices meet in a chord, gives its outer note back to the one that would rest."""
    starts = {voice: [x.start for x in chords if x.voice == voice] for voice in (TOP, BOTTOM)}
    latest: dict[int, Chord] = {}
    parted = []
    for chord in chords:
        voice, outer = (BOTTOM, 0) if chord.voice == TOP else (TOP, -1)
        before = latest.get(voice)
        if (
            before
            and before.end == chord.start
            and chord.start not in bar_starts
            and len(chord.notes) > 1
            and abs(pitches[chord.notes[outer]] - pitches[before.notes[outer]]) <= _STEP_SEMITONES
            and bisect.bisect_left(starts[voice], chord.start)
            == bisect.bisect_left(starts[voice], chord.end)
        ):
            latest[voice] = Chord(chord.start, chord.end, [chord.notes.pop(outer)], voice)
            parted.append(latest[voice])
        latest[chord.voice] = chord
        parted.append(chord)
    return parted


def _grace_runs(
    written: WrittenNotes, notes: NDArray[np.int64], starts: NDArray[np.int64]
) -> dict[int, list[int]]:
    """The grace `notes` at each position, as they were played."""
    runs = defaultdict(list)
    order = np.argsort(written.notes.onset_secs[notes], kind="stable")
    for note, start in zip(notes[order].tolist(), starts[order].tolist(), strict=True):
        runs[start].append(note)
    return runs


def _sign(pitches: Sequence[int]) -> str:
    """The ornament that these may be the rest of. A trill is mostly two neighbours in turn."""
    if len(pitches) == 2 and 1 <= abs(pitches[0] - pitches[1]) <= 2:
        return "inverted-mordent" if pitches[0] > pitches[1] else "mordent"
    turns = sum(
        first == third and 1 <= abs(first - second) <= 2
        for first, second, third in zip(pitches, pitches[1:], pitches[2:], strict=False)
    )
    return _TRILL * (len(pitches) >= _TRILL_NOTES and 2 * turns >= len(pitches))


def _add_ornaments(
    chords: list[Chord], runs: dict[int, list[int]], written: WrittenNotes, pitches: Sequence[int]
) -> None:
    starts, onsets = [chord.start for chord in chords], written.notes.onset_secs

    def nearest(position: int, pitch: int) -> Chord:
        there = chords[bisect.bisect_left(starts, position) : bisect.bisect(starts, position)]
        return min(there, key=lambda x: min(abs(pitches[note] - pitch) for note in x.notes))

    def may_bear(note: int, sign: str, middle: int) -> bool:
        if sign == _TRILL:
            return abs(pitches[note] - pitches[middle]) <= 2
        return (
            pitches[note] == pitches[middle] and 0 < onsets[middle] - onsets[note] < _MORDENT_SECS
        )

    for position, run in sorted(runs.items()):
        at, middle = bisect.bisect_left(starts, position), run[len(run) // 2]
        chord = nearest(starts[min(at, len(chords) - 1)], pitches[middle])
        is_early = at and onsets[middle] < onsets[chord.notes[0]]
        host = nearest(starts[at - 1], pitches[middle]) if is_early else chord
        sign = _sign([pitches[note] for note in run])
        if sign and any(may_bear(note, sign, middle) for note in host.notes):
            host.ornament = sign
            continue
        for note in run:
            last = chord.graces[-1] if chord.graces else []
            is_with = last and 0 <= onsets[note] - onsets[last[0]] < _TOGETHER_SECS
            if is_with and all(abs(pitches[note] - pitches[other]) > 2 for other in last):
                last.append(note)
            else:
                chord.graces.append([note])
