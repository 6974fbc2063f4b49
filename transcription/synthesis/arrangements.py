"""Generated music for players: melodies, parts in harmony, guitar chords and bass lines.

Everything is written as lines, each of which has one note at a time. A guitar has one a string.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["LONGEST_NOTE_SECS", "Line", "Song", "Written", "guitar_strings", "melody", "part"]

Rng = np.random.Generator

LONGEST_NOTE_SECS = 3.0
_LEAD_IN_SECS = 0.5
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 11), (0, 2, 3, 5, 7, 8, 10))
# Ways to fill whole beats, from calm to quick.
_RHYTHMS = (
    *((4,), (3,), (2,), (2,), (1,), (1,), (1,), (1.5, 0.5), (0.5, 0.5), (0.5, 0.5)),
    *((0.75, 0.25), (0.5, 0.25, 0.25), (1 / 3,) * 3, (0.25,) * 4),
)
_STEPS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 7, -7, 5, -5])
_STEP_WEIGHTS = np.array([0, 25, 28, 8, 9, 4, 3, 3, 3, 1.5, 1.5, 1, 1])
_OPEN_STRINGS = (40, 45, 50, 55, 59, 64)


class Written(NamedTuple):
    onset_secs: float
    offset_secs: float
    pitch: int


Line = list[Written]


class Chord(NamedTuple):
    start_secs: float
    beats: int
    #: Pitch classes, the root first.
    tones: tuple[int, ...]
    ends_phrase: bool


class Song(NamedTuple):
    """What the players of one piece share."""

    secs: float
    beat_secs: float
    scale: tuple[int, ...]
    chords: list[Chord]

    @classmethod
    def draw(cls, rng: Rng, secs: float, chord_beats: tuple[int, ...]) -> Song:
        """A key, a tempo and phrases of chords, which each last one of `chord_beats`."""
        beat_secs = float(np.exp(rng.uniform(np.log(0.36), np.log(0.95))))
        tonic = int(rng.integers(12))
        scale = tuple((tonic + step) % 12 for step in _SCALES[rng.choice([0, 0, 1, 2])])
        chords, start = [], _LEAD_IN_SECS
        while start < secs:
            ends_phrase = rng.random() < 0.14
            beats = max(int(rng.choice(chord_beats)), 2 * ends_phrase)
            root = rng.choice([0, 0, 0, 1, 2, 3, 3, 4, 4, 5, 6])
            tones = tuple(scale[(root + 2 * i) % 7] for i in range(rng.choice([3, 3, 3, 4])))
            chords.append(Chord(start, beats, tones, ends_phrase))
            start += beats * beat_secs
        return cls(secs, beat_secs, scale, chords)


def melody(rng: Rng, song: Song, lowest: int, highest: int, shortest_secs: float) -> Line:
    """Phrases that move mostly by step, with repeated notes, leaps and rests."""
    pitches = _pitches_of(song.scale, lowest, highest)
    weights = _STEP_WEIGHTS.copy()
    weights[0] = rng.uniform(4, 35)
    rhythms = [x for x in _RHYTHMS if min(x) * song.beat_secs >= shortest_secs]
    line: Line = []
    now, degree = _LEAD_IN_SECS, int(rng.integers(len(pitches)))
    while now < song.secs:
        pace = rng.uniform(0.25, 1.1) * len(rhythms)
        chosen = np.clip(rng.normal(pace, 2.5, rng.integers(3, 9)), 0, len(rhythms) - 1)
        lengths = [beats for index in chosen for beats in rhythms[int(index)]]
        for beats in [*lengths, rng.choice([1, 1, 2, 3])]:
            step = rng.choice(_STEPS, p=weights / weights.sum())
            degree += step if 0 <= degree + step < len(pitches) else -step
            degree = min(max(degree, 0), len(pitches) - 1)
            accidental = rng.choice([-1, 1]) if rng.random() < 0.04 else 0
            line.append(Written(now, now + beats * song.beat_secs, pitches[degree] + accidental))
            now += beats * song.beat_secs
        now += song.beat_secs * rng.choice([0.5, 1, 1, 2])
    return _within(line, song)


def part(rng: Rng, song: Song, centre: int, *, is_bass: bool = False, pulse: float = 0) -> Line:
    """One voice of the harmony, as in a chorale: the nearest chord tones, and passing notes.

    With a `pulse`, it plays again every so many beats, as an accompanist does.
    """
    scale = _pitches_of(song.scale, centre - 12, centre + 12)
    passing_share, tied_share = rng.uniform(0.05, 0.45), rng.uniform(0, 0.4)
    line: Line = []
    pitch = centre
    for chord in song.chords:
        tones = chord.tones[:1] if is_bass and rng.random() < 0.7 else chord.tones
        choices = _pitches_of(tones, centre - 7, centre + 7)
        pitch = choices[np.argmin(abs(choices - pitch) + rng.normal(0, 1.2, len(choices)))]
        start, end = chord.start_secs, chord.start_secs + chord.beats * song.beat_secs
        if pulse:
            for onset in np.arange(start, end - 0.01, pulse * song.beat_secs):
                other = rng.choice(_pitches_of(chord.tones, centre - 7, centre + 7))
                played = other if rng.random() < passing_share else pitch
                line.append(Written(onset, min(onset + pulse * song.beat_secs, end), played))
        elif chord.ends_phrase:
            line.append(Written(start, end - rng.uniform(0.1, 0.35), pitch))
        elif rng.random() < passing_share:
            neighbour = scale[np.searchsorted(scale, pitch) + rng.choice([-1, 1])]
            middle = (start + end) / 2
            line += [Written(start, middle, pitch), Written(middle, end, neighbour)]
            pitch = neighbour
        elif line and line[-1].pitch == pitch and rng.random() < tied_share:
            line[-1] = line[-1]._replace(offset_secs=end)
        else:
            line.append(Written(start, end, pitch))
    return _within(line, song)


def guitar_strings(rng: Rng, song: Song) -> list[Line]:
    """Chords that are strummed or picked. A string rings until it is played or fingered again."""
    strings: list[Line] = [[] for _ in _OPEN_STRINGS]
    strummed_share, position = rng.choice([0, 0.3, 1]), rng.choice([0, 0, 0, 2, 3, 5, 7])
    step_secs = song.beat_secs / rng.choice([1, 2, 2, 2, 4 if song.beat_secs > 0.6 else 2])
    ring_secs = rng.choice([0.6 * step_secs, *[LONGEST_NOTE_SECS] * 4])
    for chord in song.chords:
        shape = [
            _pitches_of(chord.tones, x + position, x + position + 11)[0] for x in _OPEN_STRINGS
        ]
        lowest, strummed = int(rng.integers(3)), rng.random() < strummed_share
        length = chord.beats * song.beat_secs
        for step, onset in enumerate(chord.start_secs + np.arange(0, length - 0.05, step_secs)):
            if step and rng.random() < (0.35 if strummed else 0.1):
                continue
            if not strummed:
                bass = [lowest] if step % 4 == 0 else []
                treble = rng.choice([2, 3, 4, 5], rng.choice([1, 1, 1, 1, 2, 3]), replace=False)
                played = sorted({*bass, *treble[: rng.choice([0, 3]) if bass else 3].tolist()})
            elif step % 2:
                played = list(range(5, rng.integers(1, 4), -1))
            else:
                played = list(range(lowest, rng.choice([4, 5, 6, 6])))
            spread_secs = rng.uniform(0.002, 0.016) if strummed else 0.003
            for order, string in enumerate(played):
                end = min(onset + ring_secs, chord.start_secs + length - rng.uniform(0, 0.08))
                strings[string].append(Written(onset + order * spread_secs, end, shape[string]))
    return [_within(line, song) for line in strings]


def _pitches_of(classes: tuple[int, ...], lowest: int, highest: int) -> NDArray[np.int64]:
    pitches = np.arange(lowest, highest + 1)
    return pitches[np.isin(pitches % 12, classes)]


def _within(line: Line, song: Song) -> Line:
    """The notes that start in time, each ending by the next one's start."""
    kept = []
    for note, following in itertools.pairwise([*line, Written(np.inf, np.inf, 0)]):
        end = min(note.offset_secs, following.onset_secs, note.onset_secs + LONGEST_NOTE_SECS)
        if note.onset_secs < song.secs and end > note.onset_secs + 0.05:
            kept.append(Written(float(note.onset_secs), float(end), int(note.pitch)))
    return kept
