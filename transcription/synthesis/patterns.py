"""Generated notes that cover what real pieces leave thin: outer keys, extreme dynamics, octaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

Rng = np.random.Generator
# A figure yields (onset, length, semitones from its centre, velocity relative to its level).
Figure = Iterator[tuple[float, float, int, float]]

_CHORDS = ((0, 4, 7), (0, 3, 7), (0, 4, 7, 10), (0, 3, 6, 9), (0, 5, 7), (0, 2, 4, 7), (0, 1, 5))
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 11), tuple(range(12)))
_HARMONICS = (12, 12, 12, 19, 24, 28)
_LEAD_IN_SECS = 0.3


def piano_pattern(rng: Rng, secs: float) -> Notes:
    """About `secs` of short phrases for one or two hands, with and without the pedal."""
    rows = []
    pedal: list[tuple[float, float]] = []
    start = _LEAD_IN_SECS
    while start < secs:
        length = rng.uniform(1.5, 4)
        level = rng.uniform(22, 112)
        for _ in range(rng.choice([1, 2], p=[0.35, 0.65])):
            figure = _FIGURES[rng.integers(len(_FIGURES))]
            centre = int(rng.integers(MIN_PITCH, MIN_PITCH + NUM_KEYS))
            hand_level = level + rng.normal(0, 10)
            for onset, held, step, accent in figure(rng, length):
                onset += start + rng.normal(0, 0.006)
                rows.append((onset, onset + held, centre + step, hand_level + accent))
        if rng.random() < 0.45:
            changes = np.linspace(start, start + length, rng.integers(2, 5))
            pedal += zip(changes[:-1] + 0.12, changes[1:] + 0.02, strict=True)
        start += length + rng.choice([0, 0.1, 0.6])
    notes = _playable(rng, rows, pedal)
    return notes.on_keyboard()


def drum_pattern(rng: Rng, secs: float) -> Notes:
    """About `secs` of grooves and fills on the General MIDI kit."""
    rows = []
    start = _LEAD_IN_SECS
    while start < secs:
        sixteenth = 15 / rng.uniform(70, 150)
        level = rng.uniform(60, 105)
        cymbal, cymbal_every = rng.choice([42, 42, 44, 46, 51, 53]), rng.choice([1, 2, 2, 4])
        snare, fill_from = rng.choice([38, 38, 40, 37]), rng.choice([8, 12, 16, 16])
        for step in range(16):
            if step >= fill_from:
                chances = {rng.choice([38, 41, 43, 45, 47, 48, 50]): 0.85}
            else:
                chances = {
                    36: 0.85 if step % 8 == 0 else 0.15,
                    snare: 0.85 if step % 8 == 4 else 0.08,
                    cymbal: 0.95 * (step % cymbal_every == 0),
                    rng.choice([49, 57, 55, 52]): 0.35 * (step == 0),
                }
            for pitch, chance in chances.items():
                if rng.random() < chance:
                    onset = start + step * sixteenth + rng.normal(0, 0.005)
                    rows.append((onset, onset + 0.08, pitch, level + 12 * (step % 4 == 0)))
        start += 16 * sixteenth
    return _playable(rng, rows, [])


def _playable(
    rng: Rng, rows: list[tuple[float, float, int, float]], pedal: list[tuple[float, float]]
) -> Notes:
    """The rows as notes, less those that strike a key again sooner than its action allows."""
    onsets, offsets, pitches, levels = np.array(rows).reshape(-1, 4).T
    velocities = np.clip(levels + rng.normal(0, 5, len(rows)), 12, 127)
    notes = Notes(
        onsets,
        offsets,
        pitches.astype(np.int64),
        velocities.astype(np.int64),
        np.array(pedal).reshape(-1, 2),
    ).select(np.lexsort((onsets, pitches)))
    same_key = np.diff(notes.pitches, prepend=-1000) == 0
    return notes.select(~(same_key & (np.diff(notes.onset_secs, prepend=0) < 0.07)))


def _beats(rng: Rng, secs: float, fastest: float, slowest: float) -> list[tuple[float, float]]:
    """(onset, length) at a steady pace, from staccato to overlapping."""
    gap = np.exp(rng.uniform(np.log(fastest), np.log(slowest)))
    held = max(gap * rng.uniform(0.3, 1.15), 0.04)
    return [(float(onset), held) for onset in np.arange(0, secs, gap)]


def _voicing(rng: Rng, size: int) -> list[int]:
    chord = _CHORDS[rng.integers(len(_CHORDS))]
    choices = [step + octave for octave in (-12, 0) for step in chord] + [12]
    return sorted(rng.choice(choices, size, replace=False).tolist())


def _chords(rng: Rng, secs: float) -> Figure:
    roll = rng.choice([0, 0, 0, 0.04])
    for onset, held in _beats(rng, secs, 0.25, 1.5):
        root = int(rng.integers(-5, 6))
        for index, step in enumerate(_voicing(rng, int(rng.integers(2, 6)))):
            yield onset + index * roll, held, root + step, 0


def _octaves(rng: Rng, secs: float) -> Figure:
    """A line that is only sometimes doubled, so that a model can't guess the doubling."""
    step = 0
    for onset, held in _beats(rng, secs, 0.15, 0.7):
        step += int(rng.integers(-4, 5))
        yield onset, held, step, 0
        if rng.random() < 0.6:
            yield onset, held, step + rng.choice(_HARMONICS), rng.uniform(-15, 10)


def _repeated_notes(rng: Rng, secs: float) -> Figure:
    steps, swell = _voicing(rng, int(rng.integers(1, 4))), rng.uniform(-25, 25)
    for onset, held in _beats(rng, secs, 0.08, 0.4):
        accent = swell * (onset / secs - 0.5) + rng.normal(0, 7)
        for step in steps:
            if rng.random() < 0.85:  # So that a model can't guess the repetitions.
                yield onset + rng.normal(0, 0.008), held * 0.7, step, accent


def _trill(rng: Rng, secs: float) -> Figure:
    interval = rng.choice([1, 1, 2, 2, 3, 7, 12])
    for index, (onset, held) in enumerate(_beats(rng, secs, 0.05, 0.16)):
        if rng.random() < 0.92:
            yield onset, held, index % 2 * interval, rng.normal(-5, 7)


def _run(rng: Rng, secs: float) -> Figure:
    """Scales and arpeggios that turn now and then."""
    scale = (_SCALES + _CHORDS)[rng.choice([0, 0, 1, 2, 3, 4, 5, 6])]
    degree, direction = 0, rng.choice([-1, 1])
    for onset, held in _beats(rng, secs, 0.055, 0.25):
        octave, index = divmod(degree, len(scale))
        yield onset, held, 12 * octave + scale[index], 0
        turns = rng.random() < 0.12 or octave * direction >= 2
        direction = -direction if turns else direction
        degree += direction


def _soft_under_loud(rng: Rng, secs: float) -> Figure:
    for onset, held in _beats(rng, secs, 0.5, 1.2):
        yield onset, held, int(rng.integers(3, 13)), 12
    steps = _voicing(rng, 4)
    for index, (onset, held) in enumerate(_beats(rng, secs, 0.12, 0.35)):
        yield onset, held, steps[index % 4] - 9, -22


def _leaps(rng: Rng, secs: float) -> Figure:
    for onset, held in _beats(rng, secs, 0.15, 0.9):
        yield onset, held * rng.uniform(0.5, 2.5), int(rng.integers(-18, 19)), rng.normal(0, 14)


_FIGURES: tuple[Callable[[Rng, float], Figure], ...] = (
    _chords,
    _chords,
    _octaves,
    _octaves,
    _repeated_notes,
    _repeated_notes,
    _trill,
    _trill,
    _run,
    _soft_under_loud,
    _leaps,
)
