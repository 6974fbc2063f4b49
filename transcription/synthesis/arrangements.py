"""Generated music for players: melodies, harmony, accompaniments, bass lines and drum grooves.

Pitched music is written as lines, each of which has one note at a time. A guitar has one a string.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rng = np.random.Generator

#: How long a note may last past the end of its song.
LAST_NOTE_SECS = 1.5
_LONGEST_NOTE_SECS = 12.0
_LEAD_IN_SECS = 0.5
# Major, harmonic minor, natural minor, Dorian and Mixolydian.
_SCALES = (
    *((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 11), (0, 2, 3, 5, 7, 8, 10)),
    *((0, 2, 3, 5, 7, 9, 10), (0, 2, 4, 5, 7, 9, 10)),
)
# Ways to fill whole beats, from calm to quick.
_RHYTHMS = (
    *((4,), (3,), (2,), (2,), (1,), (1,), (1,), (1.5, 0.5), (0.5, 0.5), (0.5, 0.5)),
    *((0.5, 1, 0.5), (0.75, 0.75, 0.5), (0.75, 0.25), (0.5, 0.25, 0.25), (1 / 3,) * 3),
    *((0.25,) * 4, (0.25,) * 8, (1 / 6,) * 6, (0.125,) * 8),
)
_STEPS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 7, -7, 5, -5])
_STEP_WEIGHTS = np.array([0, 25, 28, 8, 9, 4, 3, 3, 3, 1.5, 1.5, 1, 1])
_OPEN_STRINGS = (40, 45, 50, 55, 59, 64)
# General MIDI's keys for toms, and for hand percussion from the tambourine to the claves.
_TOMS, _PERCUSSION = (41, 43, 45, 47, 48, 50), (54, 54, 56, 60, 61, 62, 63, 64, 69, 70, 75, 76)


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
    #: How late the second half of each beat starts, in beats.
    swing: float = 0

    @classmethod
    def draw(
        cls, rng: Rng, secs: float, chord_beats: tuple[int, ...], *, jazz: bool = False
    ) -> Song:
        """A key, a tempo and phrases of chords, which each last one of `chord_beats`."""
        beat_secs = float(np.exp(rng.uniform(np.log(0.34), np.log(0.95))))
        tonic = int(rng.integers(12))
        scale = tuple((tonic + x) % 12 for x in _SCALES[rng.choice([0, 0, 0, 1, 2, 2, 3, 4])])
        chords, start = [], _LEAD_IN_SECS
        while start < secs:
            ends_phrase = rng.random() < 0.14
            beats = max(int(rng.choice(chord_beats)), 2 * ends_phrase)
            root = rng.choice([0, 0, 0, 1, 2, 3, 3, 4, 4, 5, 6])
            size = rng.choice([4, 4, 5] if jazz else [3, 3, 3, 4])
            tones = tuple(scale[(root + 2 * i) % 7] for i in range(size))
            chords.append(Chord(start, beats, tones, ends_phrase))
            start += beats * beat_secs
        swing = rng.uniform(0.06, 0.17) * (rng.random() < (0.8 if jazz else 0.1))
        return cls(secs, beat_secs, scale, chords, swing)

    def chord_at(self, secs: float) -> Chord:
        return self.chords[bisect.bisect(self.chords, secs + 0.01, key=lambda x: x.start_secs) - 1]

    def end_of(self, chord: Chord) -> float:
        return chord.start_secs + chord.beats * self.beat_secs

    def swung(self, secs: float) -> float:
        within_beat = (secs - _LEAD_IN_SECS) / self.beat_secs % 1
        return float(secs + self.swing * self.beat_secs * (1 - abs(2 * within_beat - 1)))


def melody(
    rng: Rng, song: Song, lowest: int, highest: int, shortest_secs: float, *, quick: bool = False
) -> Line:
    """Phrases that move mostly by step, and tend to rest on the chords' tones.

    A `quick` one is mostly scales and arpeggios in the shortest notes.
    """
    is_pentatonic = not quick and rng.random() < 0.2
    scale = tuple(np.delete(song.scale, [3, 6] if is_pentatonic else []).tolist())
    pitches = _pitches_of(scale, lowest, highest)
    weights = _STEP_WEIGHTS.copy()
    weights[0] = rng.uniform(2, 12 if quick else 50)
    rhythms = [x for x in _RHYTHMS if min(x) * song.beat_secs >= shortest_secs]
    chromatic_share, usual_pace = rng.choice([0.01, 0.04, 0.12]), rng.uniform(0.4, 0.95)
    line: Line = []
    now, degree, step = _LEAD_IN_SECS, int(rng.integers(len(pitches))), 1
    while now < song.secs:
        pace = (1 if quick else rng.normal(usual_pace, 0.15)) * len(rhythms)
        chosen = np.clip(rng.normal(pace, 2.5, rng.integers(3, 9)), 0, len(rhythms) - 1)
        lengths = [beats for index in chosen for beats in rhythms[int(index)]]
        for beats in [*lengths, rng.choice([1, 1, 1, 2, 2, 3, 4, 1 if quick else 7])]:
            if beats > 0.3 or rng.random() < 0.5:  # Otherwise a run goes on as it was.
                step = rng.choice(_STEPS, p=weights / weights.sum())
            step = step if 0 <= degree + step < len(pitches) else -step
            degree = min(max(degree + step, 0), len(pitches) - 1)
            if step and rng.random() < min(beats, 0.8):
                away = 3 * ~np.isin(pitches % 12, song.chord_at(now).tones)
                degree = int(np.argmin(away + abs(np.arange(len(away)) - degree - 0.01 * step)))
            accidental = rng.choice([-1, 1]) if rng.random() < chromatic_share / (1 + beats) else 0
            line.append(Written(now, now + beats * song.beat_secs, pitches[degree] + accidental))
            now += beats * song.beat_secs
        now += song.beat_secs * rng.choice([0.5, 0.5, 1, 1, 1, 2, 4])
    return _within(line, song)


def part(rng: Rng, song: Song, centre: int, *, is_bass: bool = False) -> Line:
    """One voice of the harmony, as in a chorale: the nearest chord tones, and passing notes."""
    scale = _pitches_of(song.scale, centre - 12, centre + 12)
    passing_share, tied_share = rng.uniform(0.05, 0.45), rng.uniform(0, 0.4)
    line: Line = []
    pitch = centre
    for chord in song.chords:
        tones = chord.tones[:1] if is_bass and rng.random() < 0.7 else chord.tones
        choices = _pitches_of(tones, centre - 7, centre + 7)
        pitch = choices[np.argmin(abs(choices - pitch) + rng.normal(0, 1.2, len(choices)))]
        start, end = chord.start_secs, song.end_of(chord)
        if chord.ends_phrase:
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
    ring_secs = rng.choice([0.6 * step_secs, *[_LONGEST_NOTE_SECS] * 4])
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


def held_chords(rng: Rng, song: Song, centre: int) -> list[Line]:
    """A pad's chords. A pitch that the next chord shares is held on."""
    notes: list[Written] = []
    held: dict[int, int] = {}
    size, rest_share = int(rng.integers(1, 6)), rng.choice([0, 0.15, 0.5])
    for chord in song.chords:
        before, held = held, {}
        rests = rng.random() < rest_share
        end = song.end_of(chord) - rests * rng.uniform(0.4, 1) * song.beat_secs
        for pitch in _voicing(rng, chord, centre, size):
            held[pitch] = before.get(pitch, len(notes))
            if pitch not in before:
                notes.append(Written(chord.start_secs, end, pitch))
            notes[held[pitch]] = notes[held[pitch]]._replace(offset_secs=end)
        held = {} if rests else held
    return [_within(line, song) for line in as_lines(notes)]


def comping(rng: Rng, song: Song, centre: int, *, power_chords: bool = False) -> list[Line]:
    """Block chords in a rhythm that comes back in each bar."""
    notes: list[Written] = []
    size, legato = int(rng.integers(2, 6)), rng.choice([0.4, 0.7, 1, 1])
    for chord, strokes in _rhythm(rng, song, rng.choice([0.5, 0.5, 1, 2])):
        pitches = _voicing(rng, chord, centre, size)
        if power_chords:
            root = centre - 6 + (chord.tones[0] - centre + 6) % 12
            pitches = [root, root + 7, root + 12][:size]
        notes += [Written(on, on + legato * secs, x) for on, secs in strokes for x in pitches]
    return [_within(line, song) for line in as_lines(notes)]


def arpeggios(rng: Rng, song: Song, centre: int, *, ringing: bool) -> list[Line]:
    """Broken chords. `ringing` ones sound until the chord changes, as under a pedal."""
    notes: list[Written] = []
    order = [[0, 1, 2, 3], [0, 2, 1, 2], [0, 1, 2, 3, 4, 3, 2, 1], rng.integers(5, size=8).tolist()]
    figure, legato = order[rng.integers(4)], rng.uniform(0.5, 1)
    step_secs = song.beat_secs / rng.choice([1, 2, 2, 3, 4 if song.beat_secs > 0.45 else 2])
    for chord in song.chords:
        pitches, end = _voicing(rng, chord, centre, 5), song.end_of(chord)
        onsets = np.arange(chord.start_secs, end - 0.05, step_secs)
        for onset, index in zip(onsets, itertools.cycle(figure)):
            notes.append(
                Written(onset, end if ringing else onset + legato * step_secs, pitches[index])
            )
    return [_within(line, song) for line in as_lines(notes)]


def bass_line(rng: Rng, song: Song, lowest: int, *, walks: bool = False) -> Line:
    """A riff on each chord's root, or a note on every beat that `walks` to the next root."""
    line: Line = []
    step_beats = 1 if walks else rng.choice([0.25 if song.beat_secs > 0.65 else 1, 0.5, 0.5, 1, 2])
    legato = rng.choice([0.55, 0.8, 0.9, 1, 1])
    moving_share = 0.9 if walks else rng.choice([0, 0.3, 0.7])
    for chord, strokes in _rhythm(rng, song, step_beats, steady=walks):
        root = lowest + (chord.tones[0] - lowest) % 12
        others = [root + 12, *_pitches_of(chord.tones, lowest, root + 12)]
        others += _pitches_of(song.scale, max(root - 3, lowest), root + 5).tolist()
        for index, (onset, secs) in enumerate(strokes):
            pitch = rng.choice(others) if index and rng.random() < moving_share else root
            line.append(Written(onset, onset + legato * secs, pitch))
    return _within(line, song)


def groove(rng: Rng, song: Song, *, jazz: bool = False) -> Iterator[tuple[float, int, float]]:
    """A drummer's strokes: seconds, the General MIDI key, and the amplitude."""
    steps = np.arange(16)
    kicks = (steps % rng.choice([4, 8, 16]) == 0) | (rng.random(16) < rng.uniform(0, 0.25))
    snares = steps == 8 if rng.random() < 0.15 else steps % 8 == 4
    cymbals = steps % rng.choice([1, 2, 2, 2, 4]) == 0
    cymbal = rng.choice([42, 42, 42, 44, 46, 51, 53, 70])
    if jazz:
        cymbal, cymbals = 51, (steps % 4 == 0) | (steps % 8 == 6)
    bar = [
        (rng.choice([35, 36]), kicks * rng.uniform(0.5, 1.4) * (0.4 if jazz else 1)),
        (44 if jazz else rng.choice([37, 38, 38, 39, 40]), snares * rng.uniform(0.5, 1.2)),
        (cymbal, cymbals * rng.uniform(0.1, 0.5) * (1 + 0.4 * (steps % 4 == 0))),
        *(
            (rng.choice(_PERCUSSION), (rng.random(16) < 0.3) * rng.uniform(0.15, 0.5))
            for _ in range(rng.choice([0, 0, 1, 2]))
        ),
    ]
    bar = [row for row in bar if rng.random() < 0.9] or bar
    for start in np.arange(_LEAD_IN_SECS, song.secs, 4 * song.beat_secs):
        fill_from = rng.choice([8, 12, 14]) if rng.random() < 0.2 else 16
        for step in range(16):
            strokes = [(key, levels[step]) for key, levels in bar]
            strokes += [(38, 0.2 * (rng.random() < 0.05))]  # A ghost note.
            strokes += [(rng.choice([49, 57]), 0.5)] if not step and rng.random() < 0.2 else []
            if step >= fill_from:
                strokes = [(rng.choice([38, 38, *_TOMS]), 0.8 * (rng.random() < 0.8))]
            secs = song.swung(start + step * song.beat_secs / 4) + rng.normal(0, 0.004)
            yield from ((secs, int(key), x * rng.lognormal(0, 0.15)) for key, x in strokes if x)


def as_lines(notes: Iterable[Written]) -> list[Line]:
    """Each note joins the nearest line that is free. Playing a pitch again ends its last note."""
    lines: list[Line] = []
    for note in sorted(notes):
        free = [
            (distance, index)
            for index, (*_, last) in enumerate(lines)
            if (distance := abs(last.pitch - note.pitch)) == 0
            or (distance < 5 and last.offset_secs < note.onset_secs + 0.02)
        ]
        if not free:
            lines.append([note])
            continue
        line = lines[min(free)[1]]
        if note.onset_secs > line[-1].onset_secs + 0.04:
            line[-1] = line[-1]._replace(offset_secs=min(line[-1].offset_secs, note.onset_secs))
            line.append(note)
    return lines


def _rhythm(
    rng: Rng, song: Song, step_beats: float, *, steady: bool = False
) -> Iterator[tuple[Chord, list[tuple[float, float]]]]:
    """Each chord with the onsets and lengths of one rhythm, in seconds."""
    is_played = rng.random(round(4 / step_beats)) < (1 if steady else rng.uniform(0.25, 1.1))
    is_played[0] |= rng.random() < 0.8 or not is_played.any()
    for chord in song.chords:
        steps = np.flatnonzero(np.resize(is_played, round(chord.beats / step_beats)))
        onsets = chord.start_secs + steps * step_beats * song.beat_secs
        yield chord, list(zip(onsets, np.diff(onsets, append=song.end_of(chord)), strict=True))


def _voicing(rng: Rng, chord: Chord, centre: int, size: int) -> list[int]:
    """`size` of the chord's tones around `centre`, close together or with gaps."""
    pitches = _pitches_of(chord.tones, centre - 14, centre + 14)
    nearest = np.argsort(abs(pitches - centre) + rng.normal(0, 2.5, len(pitches)))
    return sorted(pitches[nearest[:size]].tolist())


def _pitches_of(classes: tuple[int, ...], lowest: int, highest: int) -> NDArray[np.int64]:
    pitches = np.arange(lowest, highest + 1)
    return pitches[np.isin(pitches % 12, classes)]


def _within(line: Line, song: Song) -> Line:
    """The notes that start in time, each ending by the next one's start."""
    kept = []
    for note, following in itertools.pairwise([*line, Written(np.inf, np.inf, 0)]):
        onset, longest = note.onset_secs, note.onset_secs + _LONGEST_NOTE_SECS
        end = min(note.offset_secs, following.onset_secs, longest, song.secs + LAST_NOTE_SECS)
        if onset < song.secs and end > onset + 0.05:
            kept.append(Written(song.swung(onset), song.swung(end), int(note.pitch)))
    return kept
