"""A modelled singer: syllables, pitch curves, and a glottal source through the formants.

A note starts with its vowel and ends where the next consonant starts, as people label singing.
After a rest, a voiced consonant starts the note, by at most `_VOICED_LEAD_SECS` before the vowel.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from transcription.notes import hertz
from transcription.synthesis.arrangements import Line
from transcription.synthesis.expression import CURVE_RATE, Played, ramp, wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.sampler import per_sample

Rng = np.random.Generator
Floats = NDArray[np.float64]
Samples = NDArray[np.float32]
Formants = tuple[float, float, float]

_VOICED_LEAD_SECS = 0.03
# The filters change at every second point of a curve.
_HOP = 2 * SAMPLE_RATE // CURVE_RATE
_FFT_SIZE = 5 * _HOP
_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_FORMANT_STEP_HZ = 8
_HIGH_FORMANTS_HZ = (3500, 4500, 5500, 6500, 7500)
_BANDWIDTHS_HZ = (80, 100, 150, 220, 300, 400, 500, 600)

# A man's first three formants, in hertz.
_VOWELS = (
    *((750, 1200, 2600), (700, 1100, 2500), (660, 1700, 2450), (520, 1850, 2500)),
    *((420, 2050, 2650), (290, 2250, 2950), (300, 2200, 2900), (480, 820, 2550)),
    *((560, 900, 2500), (320, 800, 2300), (520, 1350, 2450), (300, 1750, 2200)),
)


class _Mouth(NamedTuple):
    """What a singer does at one moment. Levels are amplitudes, and a usual vowel's is 1."""

    voicing: float
    #: Noise from the throat, which passes the formants, as in "h".
    breath: float
    #: Noise from the teeth or lips, around `hiss_hz`.
    hiss: float
    hiss_hz: float
    #: From 0 for an open vowel to 1 for closed lips, which let little treble out.
    closure: float
    first_hz: float
    second_hz: float
    third_hz: float
    #: Uneven cycles, up to vocal fry at 1.
    creak: float = 0
    #: The thump of air on the microphone.
    pop: float = 0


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
    "g": _Consonant(0.08, 0.12, 1, (230, 1900, 2300), 0.1, 1800, burst_secs=0.018),
    "p": _Consonant(0.11, 0, 1, (350, 900, 2200), 0.08, 900, 0.08, 0.035),
    "c": _Consonant(0.15, 0, 1, (300, 1900, 2600), 0.25, 3800, 0.02, 0.08),  # As in "chew".
    "j": _Consonant(0.035, 0.35, 0.7, (300, 1600, 2400)),  # A tap, as in "city".
    "t": _Consonant(0.13, 0, 1, (350, 1700, 2600), 0.15, 4200, 0.08, 0.05),
    "k": _Consonant(0.12, 0, 1, (350, 1900, 2300), 0.12, 1900, 0.08, 0.04),
    "s": _Consonant(0.15, 0, 0.6, (330, 1600, 2600), 0.15, 6000),
    "x": _Consonant(0.15, 0, 0.6, (300, 1900, 2600), 0.2, 3500),  # As in "she".
    "f": _Consonant(0.13, 0, 0.6, (340, 1000, 2300), 0.04, 4500),
    "h": _Consonant(0.09, 0.04, 0.2, (550, 1500, 2500), breath=0.12),
    "'": _Consonant(0.06, 0.15, 0.2, (550, 1400, 2500)),  # The throat parts two vowels.
    "-": _Consonant(0.07, 0.45, 0.1, (550, 1400, 2500)),  # Only a dip in loudness does.
}
# The consonants of a song, each as often as it is listed: words, solfège, "la la" and "da da".
_TEXTS = (*["mmnnllrwyyvzbddgjpttkkcssxfhh''-"] * 7, "drmfslx", "dlmfslx", "dlmfsls", "lln", "ddbt")
_HUMMED_TEXT = "mh'-"


class _Style(NamedTuple):
    """One singer's habits."""

    text: str
    #: Below 1 the consonants are mumbled.
    diction: float
    melisma_share: float
    #: The deviation of the notes' pitches, in semitones.
    error: float
    #: From 0 for pitch correction to 1 for an unsteady amateur.
    unsteadiness: float
    glide_secs: float
    scoop_share: float
    vibrato_semitones: float
    creak_share: float

    @classmethod
    def draw(cls, rng: Rng) -> _Style:
        kind = rng.choice(["amateur", "pop", "trained", "corrected"], p=[0.47, 0.34, 0.13, 0.06])
        # The ranges of the fields from `melisma_share` to `vibrato_semitones`.
        low, high = {
            "amateur": ((-0.1, 0.1, 0.35, 0.07, 0.1, 0), (0.3, 0.3, 1, 0.2, 0.7, 0.3)),
            "pop": ((0.05, 0.05, 0.25, 0.06, 0.2, 0.1), (0.45, 0.17, 0.8, 0.16, 0.8, 0.7)),
            "trained": ((0.1, 0.04, 0.2, 0.06, 0, 0.4), (0.6, 0.12, 0.5, 0.16, 0.4, 1.2)),
            "corrected": ((0.1, 0, 0.05, 0.015, 0, 0), (0.4, 0.03, 0.2, 0.06, 0.2, 0.2)),
        }[kind]
        text = _HUMMED_TEXT if rng.random() < 0.07 else _TEXTS[rng.integers(len(_TEXTS))]
        habits = rng.uniform(low, high).tolist()
        return cls._make([text, rng.uniform(0.55, 1.3), *habits, rng.choice([0, 0.05, 0.3])])


class _Syllable(NamedTuple):
    onset_secs: float
    offset_secs: float
    pitch: float
    level: float
    #: `None` carries the last vowel on to a new pitch.
    consonant: _Consonant | None
    #: When the consonant starts.
    start_secs: float


def sing(rng: Rng, line: Line, audio: Samples, tuning: float | None = None) -> list[Played]:
    """Adds a random singer's performance of `line` to `audio`.

    The singer follows a band's `tuning`, in semitones. Without one the key drifts.
    """
    if not line:
        return []
    secs = np.arange(len(audio) // _HOP * 2) / CURVE_RATE
    style = _Style.draw(rng)
    syllables = _syllables(rng, style, line)
    pitches = _pitch_curve(rng, style, syllables, secs)
    if tuning is None:
        pitches += style.unsteadiness * 0.25 * wander(rng, len(secs), 8 * CURVE_RATE)
    sound = _voice(rng, pitches := pitches + (tuning or 0), _mouths(rng, style, syllables, secs))
    audio[: len(sound)] += sound
    played: list[Played] = []
    for onset, offset, _, level, consonant, start in syllables:
        if consonant and consonant.voicing > 0.4 and (not played or played[-1].offset_secs < start):
            onset = max(onset - _VOICED_LEAD_SECS, start)
        curve = pitches[round(onset * CURVE_RATE) : round(offset * CURVE_RATE) + 1]
        pitch = round(np.median(curve[len(curve) // 5 :]))
        if not consonant and played[-1].pitch == pitch:  # The step was too small to be a note.
            last = played.pop()
            onset, curve = last.onset_secs, np.r_[last.curve[:-1], curve]
        played.append(Played(onset, offset, pitch, level, curve))
    return played


def _syllables(rng: Rng, style: _Style, line: Line) -> list[_Syllable]:
    text, slowness = style.text, style.diction * rng.uniform(0.8, 1.2)
    errors = style.error * (rng.normal(size=len(line)) + 0.5 * wander(rng, len(line), 8))
    heights = np.array([note.pitch for note in line]) - np.mean([note.pitch for note in line])
    levels_db = 2.5 * wander(rng, len(line), 5) + rng.normal(0, rng.uniform(1, 3), len(line))
    levels_db += rng.uniform(0, 0.7) * heights
    lateness = 0.025 * wander(rng, len(line), 6) + rng.uniform(-0.018, 0.018, len(line))
    syllables: list[_Syllable] = []
    for index, note in enumerate(line):
        onset = note.onset_secs + lateness[index]
        consonant: _Consonant | None = _CONSONANTS[text[rng.integers(len(text))]]
        assert consonant is not None
        length = consonant.secs * slowness * rng.lognormal(0, 0.2)
        if index:
            last = syllables[-1]
            onset = max(onset, last.onset_secs + 0.09)
            length = min(length, 0.45 * (onset - last.onset_secs))
            joins = note.onset_secs - line[index - 1].offset_secs < 0.01
            melisma_share = style.melisma_share * (2.5 if onset - last.onset_secs < 0.17 else 1)
            if joins and note.pitch != line[index - 1].pitch and rng.random() < melisma_share:
                consonant, length = None, 0
                levels_db[index] = levels_db[index - 1] + rng.normal(0, 1)
            end = onset - length if joins else min(last.offset_secs, onset - length - 0.05)
            if joins and consonant and rng.random() < 0.1:
                end -= rng.uniform(0.1, 0.35) * (end - last.onset_secs)
            syllables[-1] = last._replace(offset_secs=max(end, last.onset_secs + 0.05))
        pitch, level = note.pitch + errors[index], 10 ** (levels_db[index] / 20)
        offset = max(note.offset_secs, onset + 0.08)
        syllables.append(_Syllable(onset, offset, pitch, level, consonant, onset - length))
    return syllables


def _pitch_curve(rng: Rng, style: _Style, syllables: list[_Syllable], secs: Floats) -> Floats:
    pitches = np.full(len(secs), syllables[0].pitch)
    for last, syllable in itertools.pairwise(syllables):
        shorter = min(x.offset_secs - x.onset_secs for x in (last, syllable))
        glide_secs = min(style.glide_secs * rng.lognormal(0, 0.35), 0.8 * shorter)
        middle = syllable.onset_secs
        if syllable.consonant:
            middle = rng.uniform(syllable.start_secs, syllable.onset_secs + 0.015)
        first, end = np.searchsorted(secs, [middle - glide_secs, middle + 2 * glide_secs])
        interval, since = syllable.pitch - last.pitch, secs[first:end] - middle
        # The voice swings past the new pitch, and often away from it beforehand.
        overshoot = np.clip(interval * rng.uniform(-0.1, 0.3) * style.unsteadiness, -0.8, 0.8)
        swing = _hann(since - 0.8 * glide_secs, 0.6 * glide_secs)
        swing -= rng.uniform(0, 0.7) * _hann(since + 0.6 * glide_secs, 0.4 * glide_secs)
        pitches[first:end] += interval * ramp(since, glide_secs) + overshoot * swing
        pitches[end:] += interval

    depths = np.zeros(len(secs))
    for onset, offset, _, _, consonant, start in syllables:
        near = slice(*np.searchsorted(secs, [start - 0.06, offset + 0.1]))
        since, length = secs[near] - onset, offset - onset
        inside = ramp(secs[near] - start + 0.02, 0.06) * ramp(offset + 0.06 - secs[near], 0.06)
        change = rng.normal(0, 0.4 * style.unsteadiness) * (np.clip(since / length, 0, 1) - 0.5)
        if consonant:
            settling_secs = min(rng.uniform(0.025, 0.14), 0.22 * length)
            if rng.random() < style.scoop_share:
                progress = (np.maximum(since, 0) / settling_secs) ** rng.uniform(1, 2)
                change -= rng.uniform(0.3, 2.8) * np.exp(-progress)
            elif not consonant.voicing:  # A voice starts high or low after a silent consonant.
                change += rng.normal(0.3, 0.8) * np.exp(-np.maximum(since, 0) / 0.02)
            dip = rng.uniform(0, 0.8 if consonant.voicing > 0.4 else 2.2)
            change -= dip * _hann(secs[near] - (start + onset) / 2, onset - start)
        if length > 0.5 and rng.random() < 0.1:  # An ornament, too brief to be a note.
            change += rng.normal(0, 0.7) * _hann(since - rng.uniform(0.2, 0.8) * length, 0.07)
        if rng.random() < 0.5 * style.unsteadiness:
            change += rng.normal(-1, 0.9) * ramp(secs[near] - offset - 0.01, min(0.14, length))
        pitches[near] += change * inside
        growth = np.clip((since - rng.uniform(-0.1, 0.6) * min(length, 1)) / 0.3, 0, 1)
        depths[near] += style.vibrato_semitones * rng.uniform(0.3, 1.1) * growth * inside
    vibrato_hz = rng.uniform(4.4, 7) * (1 + 0.08 * wander(rng, len(secs), 40))
    depths *= np.exp(0.2 * wander(rng, len(secs), 45))
    pitches += depths * np.sin(2 * np.pi * np.cumsum(vibrato_hz) / CURVE_RATE)
    for deviation, period in ((0.15, 60), (0.12, 14), (0.05, 4), (0.06, 1)):  # Drift to jitter.
        drift = deviation * rng.uniform(0.4, 1.2) * wander(rng, len(secs), period)
        pitches += style.unsteadiness * drift
    return pitches


def _hann(secs: Floats, reach_secs: float) -> Floats:
    return 0.5 + 0.5 * np.cos(np.pi * np.clip(secs / reach_secs, -1, 1))


def _mouths(rng: Rng, style: _Style, syllables: list[_Syllable], secs: Floats) -> Floats:
    """[fields of `_Mouth`, points], drawn through the mouth's positions at certain moments."""
    vowel, attack_secs = _vowel(rng, style), rng.uniform(0.02, 0.09)
    moments = [(0.0, vowel._replace(voicing=0))]
    moments += _rest_moments(rng, moments[0][1], 0, syllables[0].start_secs)
    for syllable, following in itertools.zip_longest(syllables, syllables[1:]):
        onset, offset, _, level, consonant, _ = syllable
        length = offset - onset
        if consonant:
            vowel = _vowel(rng, style)
            moments += _consonant_moments(rng, style, syllable, consonant, vowel)
            # The formants are still on their way from the consonant's.
            formants = np.add(vowel[5:8], np.subtract(consonant.formants, vowel[5:8]) / 3)
            creak = rng.random() * (rng.random() < style.creak_share)
            opening = _Mouth(level * rng.uniform(0.35, 1.1), *vowel[1:5], *formants)
            opening = opening._replace(creak=creak)
            moments.append((onset + min(rng.uniform(0.008, 0.035), 0.2 * length), opening))
        else:
            moments.append((onset, vowel._replace(voicing=level * rng.uniform(0.55, 1))))
        full_secs = min(0.4 * length, 0.04 + attack_secs * rng.lognormal(0, 0.6))
        moments.append((onset + full_secs, vowel._replace(voicing=level)))
        # A long note swells or dies away.
        last_level = level * min(rng.lognormal(-0.1 - 0.25 * min(length, 2), 0.4), 1.6)
        middle = vowel._replace(voicing=(level + last_level) / 2 * rng.lognormal(0, 0.2))
        change, change_secs = rng.random(), onset + rng.uniform(0.45, 0.7) * length
        moments.append((change_secs, middle))
        if change < 0.25:  # A diphthong or a closing "n" changes the sound, and is no new note.
            vowel = _vowel(rng, style)
        elif change < 0.4 and length > 0.25 and style.text != _HUMMED_TEXT:
            vowel, last_level = _nasal(rng), 0.7 * last_level
            moments.append((change_secs + 0.05, vowel._replace(voicing=0.7 * middle.voicing)))
        rest_secs = (following.start_secs if following else secs[-1]) - offset
        creak = rng.random() * (rest_secs > 0.03 and rng.random() < style.creak_share)
        if creak:
            moments.append((offset - 0.12, vowel._replace(voicing=last_level)))
        vowel_end = vowel._replace(voicing=last_level, creak=creak)
        moments.append((offset - min(0.03, 0.2 * length), vowel_end))
        if rest_secs > 0.03:
            moments += _rest_moments(rng, vowel_end._replace(voicing=0), offset, rest_secs)
    times = np.maximum.accumulate([time for time, _ in moments])
    curves = np.stack([np.interp(secs, times, x) for x in np.array([x for _, x in moments]).T])
    curves[0] *= np.exp(rng.uniform(0.03, 0.16) * wander(rng, len(secs), 22))
    curves[5:8] *= np.exp(0.025 * np.stack([wander(rng, len(secs), 30) for _ in range(3)]))
    return curves


def _vowel(rng: Rng, style: _Style) -> _Mouth:
    if style.text == _HUMMED_TEXT:
        return _nasal(rng)
    formants = np.multiply(_VOWELS[rng.integers(len(_VOWELS))], rng.lognormal(0, 0.07, 3))
    return _Mouth(1, 0, 0, 4000, rng.uniform(0, 0.25), *formants)


def _nasal(rng: Rng) -> _Mouth:
    return _Mouth(1, 0, 0, 4000, *rng.uniform([0.6, 230, 1000, 2200], [1, 320, 1700, 2700]))


def _consonant_moments(
    rng: Rng, style: _Style, syllable: _Syllable, consonant: _Consonant, vowel: _Mouth
) -> list[tuple[float, _Mouth]]:
    onset, start = syllable.onset_secs, syllable.start_secs
    force = syllable.level * style.diction * rng.lognormal(0, 0.7)
    # Only the lips and the tongue's tip move the formants far from the vowel's.
    formants = vowel[5:8] if consonant.closure < 0.25 else consonant.formants
    noisy = _Mouth(
        syllable.level * min(consonant.voicing / style.diction * rng.lognormal(0, 0.35), 0.9),
        force * consonant.breath,
        force * consonant.hiss,
        consonant.hiss_hz * rng.uniform(0.8, 1.2),
        max(consonant.closure * rng.uniform(0.6, 1.1), vowel.closure),
        *formants,
    )
    formed = start + 0.25 * (onset - start)
    if not consonant.burst_secs:
        return [(formed, noisy), (onset - 0.01, noisy)]
    closed = noisy._replace(breath=0, hiss=0)
    burst = max(onset - 0.005 - consonant.burst_secs * rng.uniform(0.6, 1.4), formed + 0.005)
    fading = noisy._replace(hiss=0.3 * noisy.hiss)
    noisy = noisy._replace(pop=force * rng.choice([0, 0, 0.1, 0.8]))
    return [(formed, closed), (burst - 0.005, closed), (burst, noisy), (onset - 0.005, fading)]


def _rest_moments(
    rng: Rng, silent: _Mouth, start_secs: float, length_secs: float
) -> list[tuple[float, _Mouth]]:
    """Silence, with a last consonant or a breath if there is time."""
    moments = [(start_secs + min(rng.uniform(0.02, 0.08), 0.8 * length_secs), silent)]
    if length_secs > 0.2:
        if rng.random() < 0.2:
            moments.append((start_secs + 0.08, silent._replace(hiss=rng.uniform(0.03, 0.2))))
        breathing = _Mouth(0, 10 ** rng.uniform(-2.2, -0.7), 0, 4000, 0, *_VOWELS[rng.integers(5)])
        moments.append((start_secs + max(0.12, length_secs - 0.45), silent))
        moments.append((start_secs + max(0.14, length_secs - 0.15), breathing))
        moments.append((start_secs + length_secs - 0.04, silent))
    return [*moments, (start_secs + length_secs, silent)]


def _voice(rng: Rng, pitches: Floats, mouths: Floats) -> Samples:
    """A random throat's sound."""
    voicing, breath, hiss, hiss_hz, closure, *formants, creak, pop = mouths
    size = len(pitches)
    shortness = np.interp(np.median(pitches), [50, 66], [1, 1.17]) * rng.uniform(0.9, 1.12)
    formants = [shortness * hz for hz in formants]
    # Singers open the mouth to keep the first formant near a high note.
    formants[0] = np.maximum(formants[0], rng.uniform(0.8, 1.15) * hertz(pitches))
    bandwidths = np.multiply(_BANDWIDTHS_HZ, rng.uniform(0.7, 2) * rng.lognormal(0, 0.25, 8))
    high = np.multiply(_HIGH_FORMANTS_HZ, rng.uniform(0.9, 1.12, 5))
    tract = _resonances(high, bandwidths[3:, None]).prod(axis=0)
    for hz, bandwidth in zip(formants, bandwidths, strict=False):
        steps, which = np.unique(np.rint(hz[::2] / _FORMANT_STEP_HZ), return_inverse=True)
        tract = tract * _resonances(steps * _FORMANT_STEP_HZ, bandwidth)[which]

    # The rest of the spectrum is a sum of log-gain shapes, each with a weight that may change.
    effort = np.log(np.clip(voicing, 0.2, 2))
    slope = rng.uniform(0.6, 2) + 0.2 * wander(rng, size, 90) - rng.uniform(0.1, 0.5) * effort
    shapes = [
        (-np.log(np.hypot(1, _HZ / rng.uniform(100, 500))), slope + 1.1 * closure),
        (-_hann(_HZ - rng.uniform(700, 1500), 500), 1.5 * closure),  # The nose's antiresonance.
        (-_hann(_HZ - rng.uniform(4200, 5600), 900), rng.uniform(0, 3)),  # The piriform sinuses'.
        (_hann(_HZ - rng.uniform(2600, 3400), 800), rng.uniform(-0.7, 1.3)),  # Singer's formant.
        (wander(rng, len(_HZ), 12), rng.uniform(0.1, 0.45)),
        *((wander(rng, len(_HZ), x), 0.17 * wander(rng, size, 4 * x)) for x in (6, 12, 30)),
    ]
    weights = np.stack([np.broadcast_to(x, size)[::2] for _, x in shapes], 1, dtype=np.float32)
    gains = np.exp(weights @ np.stack([x for x, _ in shapes], dtype=np.float32))
    pulses, airflow = _glottis(rng, pitches, effort, creak)
    # Vibrato moves the partials over the formants, and so the loudness.
    wobble = np.clip(pitches - np.convolve(pitches, np.ones(37) / 37, "same"), -1, 1)
    sound = _filtered(pulses, tract * gains, voicing * np.exp(rng.uniform(-0.3, 0.3) * wobble))

    noise = rng.standard_normal(len(pulses), np.float32)
    airiness = 10 ** (rng.uniform(-2.3, -0.9) + 0.2 * wander(rng, size, 70))
    airiness *= voicing**0.7 * (1 - 0.8 * closure)
    tilt = (_HZ / (_HZ + 800) / np.hypot(1, _HZ / rng.uniform(1500, 8000))).astype(np.float32)
    pulsing = 1 + per_sample(np.minimum(voicing, 0.8).astype(np.float32)) * airflow
    sound += _filtered(noise * pulsing, np.abs(tract) ** 0.7 * tilt, breath + airiness)
    ratios = np.maximum(_HZ, 1).astype(np.float32) / hiss_hz[::2, None].astype(np.float32)
    sound += _filtered(noise[::-1], 1 / np.sqrt(1 + 4 * (ratios - 1 / ratios) ** 2), hiss)
    thump = np.sin(np.linspace(0, 2 * np.pi, 5)) * np.hanning(5)
    return sound + per_sample(np.convolve(pop, thump)[:size].astype(np.float32))


def _resonances(hz: Floats, bandwidth_hz: float | Floats) -> NDArray[np.complex64]:
    """[resonances, bins]: the responses of pairs of poles, which are 1 at 0 Hz."""
    radius = np.exp(-np.pi * np.asarray(bandwidth_hz) / SAMPLE_RATE)
    twice_real = 2 * radius * np.cos(2 * np.pi * hz[:, None] / SAMPLE_RATE)
    delay = np.exp(-2j * np.pi * _HZ / SAMPLE_RATE)
    responses = (1 - twice_real + radius**2) / (1 - twice_real * delay + (radius * delay) ** 2)
    return responses.astype(np.complex64)


def _glottis(rng: Rng, pitches: Floats, effort: Floats, creak: Floats) -> tuple[Samples, Samples]:
    """The vocal folds' pulses, of equal partials but for the first two, and their fundamental."""
    hz = hertz(pitches)
    cycles = per_sample(np.cumsum(hz) / CURVE_RATE)
    numbers = np.rint(cycles).astype(np.int64)
    halves = (np.pi * (cycles - numbers)).astype(np.float32)
    halves[halves == 0] = 1e-6
    count = per_sample((0.48 * SAMPLE_RATE / hz).astype(np.float32))
    pulses = np.sin((2 * count + 1) * halves) / np.sin(halves) - 1
    # Shimmer makes each pulse differ, and a rough voice weakens every second one.
    per_cycle = np.searchsorted(np.cumsum(hz) / CURVE_RATE, np.arange(numbers[-1] + 1))
    roughness = np.clip(wander(rng, len(hz), 25) - rng.uniform(1, 5), 0, 0.25) + 0.5 * creak
    roughness = roughness.take(per_cycle, mode="clip")
    sizes = 1 + (rng.uniform(0.005, 0.05) + roughness) * rng.normal(size=len(roughness))
    sizes[::2] -= roughness[::2]
    # A soft or breathy voice has a strong fundamental, and a pressed one a weak one.
    softness = rng.uniform(-0.7, 1.4) - 0.4 * effort + 0.25 * wander(rng, len(hz), 80)
    fundamental = np.cos(2 * halves)
    pulses += per_sample((2 * np.expm1(softness)).astype(np.float32)) * fundamental
    pulses += rng.uniform(-0.6, 1.6) * np.cos(4 * halves)
    return pulses * sizes.astype(np.float32)[numbers], fundamental


def _filtered(source: Samples, responses: NDArray[np.inexact], levels: Floats) -> Samples:
    """`source` through a filter for each hop, and then brought to the curve of `levels`."""
    size = len(responses)
    # A hop of silence before each frame takes the ringing of filters that have no phase.
    frames = np.zeros((size, _FFT_SIZE), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(source, _HOP), 2 * _HOP)
    frames[:, _HOP : 3 * _HOP] = windows[::_HOP][:size] * np.hanning(2 * _HOP + 1)[:-1]
    parts = scipy.fft.irfft(scipy.fft.rfft(frames) * responses).reshape(size, -1, _HOP)
    rows = np.zeros((size + parts.shape[1], _HOP), np.float32)
    for hop in range(parts.shape[1]):
        rows[hop : hop + size] += parts[:, hop]
    rows = rows[2 : 2 + size].reshape(len(levels), -1)
    powers = np.convolve(np.square(rows).mean(axis=1), np.hanning(10) / 4.5)[4 : 4 + len(rows)]
    return rows.ravel() * per_sample((levels / np.sqrt(powers + 1e-20)).astype(np.float32))
