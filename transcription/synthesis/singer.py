"""Singing a line: syllables with consonants, breaths, scoops, portamento and vibrato.

A note starts with its vowel and ends where the next consonant starts, as people label singing.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.synthesis.arrangements import Line
from transcription.synthesis.expression import CURVE_RATE, Played, ramp, wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.vocal_tract import Mouth, voice

__all__ = ["sing"]

Rng = np.random.Generator
Floats = NDArray[np.float64]
Formants = tuple[float, float, float]

# A man's first three formants, in hertz.
_VOWELS = (
    *((750, 1200, 2600), (700, 1100, 2500), (660, 1700, 2450), (520, 1850, 2500)),
    *((420, 2050, 2650), (290, 2250, 2950), (300, 2200, 2900), (480, 820, 2550)),
    *((560, 900, 2500), (320, 800, 2300), (520, 1350, 2450), (300, 1750, 2200)),
)


class _Consonant(NamedTuple):
    secs: float
    voicing: float
    closure: float
    formants: Formants
    hiss: float = 0
    hiss_hz: float = 4000
    breath: float = 0
    #: A stop's noise comes only as it opens, and lasts this long.
    burst_secs: float = 0


_CONSONANTS = {
    "m": _Consonant(0.11, 0.55, 0.9, (260, 1000, 2300)),
    "n": _Consonant(0.09, 0.55, 0.8, (270, 1500, 2600)),
    "l": _Consonant(0.1, 0.55, 0.45, (330, 1350, 2750)),
    "r": _Consonant(0.1, 0.45, 0.45, (340, 1150, 1700)),
    "w": _Consonant(0.09, 0.5, 0.5, (300, 650, 2300)),
    "y": _Consonant(0.09, 0.6, 0.3, (270, 2200, 3000)),
    "v": _Consonant(0.08, 0.25, 0.9, (250, 1100, 2300), 0.03, 5000),
    "z": _Consonant(0.1, 0.2, 0.9, (250, 1600, 2600), 0.1, 5500),
    "b": _Consonant(0.08, 0.15, 1, (220, 900, 2200), 0.1, 900, burst_secs=0.008),
    "d": _Consonant(0.11, 0.03, 1, (250, 1700, 2600), 0.15, 3500, burst_secs=0.014),
    "t": _Consonant(0.13, 0, 1, (350, 1700, 2600), 0.15, 4200, 0.08, 0.05),
    "k": _Consonant(0.12, 0, 1, (350, 1900, 2300), 0.12, 1900, 0.08, 0.04),
    "s": _Consonant(0.15, 0, 0.6, (330, 1600, 2600), 0.15, 6000),
    "x": _Consonant(0.15, 0, 0.6, (300, 1900, 2600), 0.2, 3500),  # As in "she".
    "f": _Consonant(0.13, 0, 0.6, (340, 1000, 2300), 0.04, 4500),
    "h": _Consonant(0.09, 0.04, 0.2, (550, 1500, 2500), breath=0.12),
    "'": _Consonant(0.06, 0.15, 0.2, (550, 1400, 2500)),  # The throat parts two vowels.
}
# The consonants of a song, each as often as it is listed: words, solfège, and "la la" or "na na".
_TEXTS = ("mmnnllrwyvzbbddttkksxfh''", "mmnnllrwyvzbbddttkksxfh''", "drmfslx", "drmfslx", "lnd")


class _Syllable(NamedTuple):
    onset_secs: float
    offset_secs: float
    pitch: float
    level: float
    #: `None` carries the last vowel on to a new pitch.
    consonant: _Consonant | None
    #: When the consonant starts.
    start_secs: float


def sing(rng: Rng, line: Line, audio: NDArray[np.float32]) -> list[Played]:
    """Adds a random singer's performance of `line` to `audio`."""
    if not line:
        return []
    secs = np.arange(len(audio) * CURVE_RATE // SAMPLE_RATE) / CURVE_RATE
    syllables = _syllables(rng, line)
    pitches = _pitch_curve(rng, syllables, secs)
    sound = voice(rng, pitches, _mouth_curves(rng, syllables, secs))
    audio[: len(sound)] += sound
    played = []
    for onset, offset, _, level, _, _ in syllables:
        curve = pitches[round(onset * CURVE_RATE) : round(offset * CURVE_RATE) + 1]
        settled = np.median(curve[len(curve) // 5 :])
        played.append(Played(onset, offset, round(settled), level, curve))
    return played


def _syllables(rng: Rng, line: Line) -> list[_Syllable]:
    text, slowness = _TEXTS[rng.integers(len(_TEXTS))], rng.uniform(0.7, 1.35)
    melisma_share = rng.choice([0, 0.05, 0.2, 0.4])
    errors = rng.uniform(0.06, 0.24) * (
        rng.normal(size=len(line)) + 0.5 * wander(rng, len(line), 8)
    )
    levels_db = 2.5 * wander(rng, len(line), 5) + rng.normal(0, 2.2, len(line))
    syllables: list[_Syllable] = []
    for index, note in enumerate(line):
        onset = note.onset_secs + rng.uniform(-0.02, 0.02)
        consonant: _Consonant | None = _CONSONANTS[text[rng.integers(len(text))]]
        assert consonant is not None
        length = consonant.secs * slowness * rng.lognormal(0, 0.2)
        if index:
            last = syllables[-1]
            length = min(length, 0.45 * (onset - last.onset_secs))
            joins = note.onset_secs - line[index - 1].offset_secs < 0.01
            if joins and note.pitch != line[index - 1].pitch and rng.random() < melisma_share:
                consonant, length = None, 0
                levels_db[index] = levels_db[index - 1] + rng.normal(0, 1)
            end = onset - length if joins else min(last.offset_secs, onset - length - 0.05)
            if joins and consonant and rng.random() < 0.1:
                end -= rng.uniform(0.1, 0.35) * (end - last.onset_secs)
            syllables[-1] = last._replace(offset_secs=max(end, last.onset_secs + 0.05))
        pitch, level = note.pitch + errors[index], 10 ** (levels_db[index] / 20)
        syllables.append(
            _Syllable(onset, note.offset_secs, pitch, level, consonant, onset - length)
        )
    return syllables


def _pitch_curve(rng: Rng, syllables: list[_Syllable], secs: Floats) -> Floats:
    pitches = np.full(len(secs), syllables[0].pitch)
    for last, syllable in itertools.pairwise(syllables):
        shorter = min(x.offset_secs - x.onset_secs for x in (last, syllable))
        glide_secs = min(rng.uniform(0.05, 0.2), 0.8 * shorter)
        middle = syllable.onset_secs
        if syllable.consonant:
            middle = rng.uniform(syllable.start_secs, syllable.onset_secs + 0.015)
        interval, since = syllable.pitch - last.pitch, secs - middle
        overshoot = np.clip(interval * rng.uniform(-0.05, 0.18), -0.7, 0.7)
        pitches += interval * ramp(since, glide_secs)
        pitches += overshoot * _bump(since - 0.8 * glide_secs, 0.6 * glide_secs)

    scoop_share, vibrato_depth = rng.uniform(0.1, 0.8), rng.choice([0.1, 0.2, 0.45, 0.9])
    depths = np.zeros(len(secs))
    for onset, offset, _, _, consonant, start in syllables:
        near = slice(*np.searchsorted(secs, [start - 0.06, offset + 0.1]))
        since, length = secs[near] - onset, offset - onset
        inside = ramp(secs[near] - start + 0.02, 0.06) * ramp(offset + 0.06 - secs[near], 0.06)
        change = rng.normal(0, 0.2) * (np.clip(since / length, 0, 1) - 0.5)
        if consonant:
            settling_secs = min(rng.uniform(0.025, 0.11), 0.22 * length)
            if rng.random() < scoop_share:
                change -= rng.uniform(0.3, 2.4) * np.exp(-np.maximum(since, 0) / settling_secs)
            elif not consonant.voicing:  # A voice starts high or low after a silent consonant.
                change += rng.normal(0.3, 0.8) * np.exp(-np.maximum(since, 0) / 0.02)
            change -= rng.uniform(0, 1.2) * _bump(secs[near] - (start + onset) / 2, onset - start)
        if rng.random() < 0.35:
            change += rng.normal(-1, 0.9) * ramp(secs[near] - offset - 0.01, min(0.14, length))
        pitches[near] += change * inside
        growth = np.clip((since - rng.uniform(0, 0.35)) / rng.uniform(0.1, 0.5), 0, 1)
        depths[near] += vibrato_depth * rng.uniform(0.3, 1.1) * growth * inside
    vibrato_hz = rng.uniform(4.6, 6.6) * (1 + 0.08 * wander(rng, len(secs), 40))
    pitches += depths * np.sin(2 * np.pi * np.cumsum(vibrato_hz) / CURVE_RATE)
    for deviation, period in ((0.12, 60), (0.11, 13), (0.07, 3)):  # Drift, tremor and jitter.
        pitches += rng.uniform(0.25, 1) * deviation * wander(rng, len(secs), period)
    return pitches


def _bump(secs: Floats, reach_secs: float) -> Floats:
    return 0.5 + 0.5 * np.cos(np.pi * np.clip(secs / reach_secs, -1, 1))


def _mouth_curves(rng: Rng, syllables: list[_Syllable], secs: Floats) -> Floats:
    """[points, fields of `Mouth`], drawn through the mouth's positions at certain moments."""
    vowel = _vowel(rng)
    moments = [(0.0, vowel._replace(voicing=0))]
    for syllable, following in itertools.zip_longest(syllables, syllables[1:]):
        onset, offset, _, level, consonant, _ = syllable
        length = offset - onset
        if consonant:
            vowel = _vowel(rng)
            moments += _consonant_moments(rng, syllable, consonant)
            opening = vowel._replace(voicing=level * rng.uniform(0.45, 1))
            moments.append((onset + min(rng.uniform(0.012, 0.045), 0.25 * length), opening))
        else:
            moments.append((onset, vowel._replace(voicing=level * rng.uniform(0.55, 1))))
        moments.append((onset + min(0.4 * length, 0.15), vowel._replace(voicing=level)))
        if rng.random() < 0.25:  # A diphthong: a change of vowel that is no new note.
            moments.append((onset + 0.5 * length, vowel._replace(voicing=level)))
            vowel = _vowel(rng)
        last_level = level * rng.lognormal(-0.15, 0.3)
        moments.append((offset - min(0.04, 0.25 * length), vowel._replace(voicing=last_level)))
        rest_secs = (following.start_secs if following else secs[-1]) - offset
        if rest_secs > 0.03:
            moments += _rest_moments(rng, vowel._replace(voicing=0), offset, rest_secs)
    times = np.maximum.accumulate([time for time, _ in moments])
    columns = np.array([mouth for _, mouth in moments]).T
    curves = np.stack([np.interp(secs, times, column) for column in columns], axis=1)
    curves[:, 0] *= np.exp(rng.uniform(0.04, 0.2) * wander(rng, len(secs), 22))
    curves[:, 5:] *= np.exp(0.025 * np.stack([wander(rng, len(secs), 30) for _ in range(3)], 1))
    return curves


def _vowel(rng: Rng) -> Mouth:
    formants = np.multiply(_VOWELS[rng.integers(len(_VOWELS))], rng.lognormal(0, 0.06, 3))
    return Mouth(1, 0, 0, 4000, 0, *formants)


def _consonant_moments(
    rng: Rng, syllable: _Syllable, consonant: _Consonant
) -> list[tuple[float, Mouth]]:
    onset, start = syllable.onset_secs, syllable.start_secs
    force = syllable.level * rng.lognormal(0, 0.6)
    noisy = Mouth(
        syllable.level * min(consonant.voicing * rng.lognormal(0, 0.35), 1),
        force * consonant.breath,
        force * consonant.hiss,
        consonant.hiss_hz * rng.uniform(0.8, 1.2),
        consonant.closure * rng.uniform(0.6, 1.1),
        *consonant.formants,
    )
    formed = start + 0.25 * (onset - start)
    if not consonant.burst_secs:
        return [(formed, noisy), (onset - 0.01, noisy)]
    closed = noisy._replace(breath=0, hiss=0)
    burst = max(onset - 0.005 - consonant.burst_secs * rng.uniform(0.6, 1.4), formed + 0.005)
    fading = noisy._replace(hiss=0.3 * noisy.hiss)
    return [(formed, closed), (burst - 0.005, closed), (burst, noisy), (onset - 0.005, fading)]


def _rest_moments(
    rng: Rng, silent: Mouth, start_secs: float, length_secs: float
) -> list[tuple[float, Mouth]]:
    """Silence, with a last consonant or a breath if there is time."""
    moments = [(start_secs + min(rng.uniform(0.02, 0.07), 0.8 * length_secs), silent)]
    if length_secs > 0.2:
        if rng.random() < 0.2:
            moments.append((start_secs + 0.08, silent._replace(hiss=rng.uniform(0.03, 0.2))))
        breathing = _vowel(rng)._replace(voicing=0, breath=10 ** rng.uniform(-2.2, -0.8))
        moments.append((start_secs + max(0.12, length_secs - 0.45), silent))
        moments.append((start_secs + max(0.14, length_secs - 0.15), breathing))
        moments.append((start_secs + length_secs - 0.04, silent))
    return [*moments, (start_secs + length_secs, silent)]
