"""Playing recorded or modelled tones along curves of pitch and loudness.

FluidSynth bends a whole channel at once and starts every note with its attack. So it only supplies
each key's plain tone, which is read here at a changing speed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from transcription.notes import hertz
from transcription.synthesis.expression import CURVE_RATE, Gesture, Played
from transcription.synthesis.pairs import SAMPLE_RATE

Samples = NDArray[np.float32]
#: Gives so many seconds of a key's tone, with its attack at the first sample.
ToneSource = Callable[[int, float], Samples]

#: The samples from one point of a curve to the next.
HOP = SAMPLE_RATE // CURVE_RATE
_OVERSAMPLING = 3  # Keeps the aliases of linear interpolation faint.
_SLUR_FROM_SECS = 0.2
_ATTACK_LEVEL, _LEAD_SAMPLES = 0.2, 80
_LEVEL_SAMPLES = 400
_FADED = 0.015  # A tone has ended when it stays below this share of its peak.
_PITCH_WINDOW = slice(1200, 1200 + 6400)
_MOST_SEMITONES_OFF = 0.6


class _Tone(NamedTuple):
    samples: Samples
    pitch: float
    secs: float


def play(
    gestures: Sequence[Gesture], source: ToneSource, audio: Samples, sample_shift: int | None = 0
) -> list[Played]:
    """Adds the notes to `audio`, but for those whose tone is silent or has another pitch.

    Args:
        gestures: The notes of one instrument.
        source: Its sound.
        audio: What they are added to.
        sample_shift: Plays the tone of a key this far away, retuned, for another timbre. `None`
            is for a model, whose tones are in tune and need no check.
    """
    shift = sample_shift or 0
    tones: dict[int, _Tone | None] = {}
    played = []
    # A key's longest note comes first, and says how much of its tone is needed.
    for gesture in sorted(gestures, key=lambda x: -len(x.secs)):
        onset, offset, pitch = gesture.note
        if pitch not in tones:
            secs = len(gesture.secs) / CURVE_RATE * 2 ** ((0.5 - shift) / 12) + 0.6
            samples = source(pitch + shift, secs)
            measured = pitch if sample_shift is None else _pitch_near(samples, pitch + shift)
            tones[pitch] = None if measured is None else _prepared(samples, measured)
        if (tone := tones[pitch]) is None:
            continue
        points = slice(0 if gesture.slurred else np.searchsorted(gesture.secs, onset - 1e-4), None)
        first = round(gesture.secs[points][0] * SAMPLE_RATE)
        speeds = 2 ** ((gesture.pitches[points] - tone.pitch) / 12)
        skipped_secs = gesture.slurred * min(_SLUR_FROM_SECS, 0.1 * tone.secs)
        places = HOP * (np.cumsum(speeds) - speeds) + skipped_secs * SAMPLE_RATE
        sound = read_at(tone.samples, per_sample(_OVERSAMPLING * places))
        sound *= per_sample(gesture.gains[points].astype(np.float32))
        # A softer note is duller, so that no two strokes of a key are the same.
        if not gesture.slurred and gesture.level < 1:
            sound[1:] += np.float32(min(1 - gesture.level, 0.5)) * (sound[:-1] - sound[1:])
        sound = sound[max(-first, 0) : max(len(audio) - first, 0)]
        audio[max(first, 0) :][: len(sound)] += sound
        offset = min(offset, onset + (tone.secs - skipped_secs) / speeds[len(speeds) // 2])
        curve = gesture.pitches[gesture.secs > onset - 1e-4]
        played.append(Played(onset, offset, pitch, gesture.level, curve))
    return played


def per_sample(curve: NDArray[np.floating]) -> NDArray[Any]:
    """A curve at the audio's rate, by linear interpolation."""
    steps = np.diff(curve, append=curve[-1:])[:, None]
    return (curve[:, None] + steps * (np.arange(HOP, dtype=curve.dtype) / HOP)).ravel()


def read_at(samples: Samples, places: NDArray[np.float64]) -> Samples:
    """The sound between its samples, by linear interpolation."""
    whole = places.astype(np.int64)
    before, after = samples.take(whole, mode="clip"), samples[1:].take(whole, mode="clip")
    return before + (after - before) * (places - whole).astype(np.float32)


def _prepared(samples: Samples, pitch: float) -> _Tone:
    """The tone at a standard loudness, with its true length."""
    # Some samples swell for a fifth of a second. How softly a note starts is the player's choice.
    early = np.abs(samples[: SAMPLE_RATE // 2])
    samples = samples[max(int(np.argmax(early > _ATTACK_LEVEL * early.max())) - _LEAD_SAMPLES, 0) :]
    samples[:16] *= np.arange(16, dtype=np.float32) / 16
    rows = samples[: len(samples) // _LEVEL_SAMPLES * _LEVEL_SAMPLES].reshape(-1, _LEVEL_SAMPLES)
    levels = rows.std(axis=1)
    secs = (np.flatnonzero(levels > _FADED * levels.max())[-1] + 1) * _LEVEL_SAMPLES / SAMPLE_RATE
    loudness = np.sqrt(np.mean(np.square(levels[:16])))
    finer = soxr.resample(samples / loudness, 1, _OVERSAMPLING, "LQ")
    return _Tone(np.append(finer, np.float32(0)), pitch, float(secs))


def _pitch_near(samples: Samples, key: int) -> float | None:
    """By the first partials. `None` for silence, or a sample that was filed under a wrong key."""
    samples = samples[_PITCH_WINDOW]
    if not samples.any():
        return None
    powers = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 2 * SAMPLE_RATE)) ** 2
    totals = np.cumsum(powers)

    def power_at(numbers: NDArray[np.float64], pitch: float) -> float:
        """Within half a semitone of these multiples of the frequency; a bin is half a hertz."""
        bins = 2 * hertz(pitch) * numbers
        widths = np.clip(0.03 * bins, 6, 0.4 * hertz(pitch))
        low, high = (totals.take((bins + x).astype(int), mode="clip") for x in (-widths, widths))
        return float(np.sum(high - low))

    numbers = np.arange(1.0, 9)
    own = power_at(numbers, key)
    is_an_octave_up = power_at(numbers[::2], key) < 0.01 * own
    is_an_octave_down = power_at(numbers - 0.5, key) > 0.15 * own
    if is_an_octave_up or is_an_octave_down or own < 0.1 * totals[-1]:
        return None
    # The centre of the partials' power, since a sample's own vibrato spreads them to both sides.
    offsets = np.linspace(-1, 1, 201)
    bins = 2 * hertz(key + offsets)[:, None] * numbers[:5]
    weights = np.interp(bins, np.arange(len(powers)), powers, right=0).sum(axis=1)
    weights = np.maximum(weights - 0.1 * weights.max(), 0)
    offset = float(weights @ offsets / weights.sum())
    return key + offset if abs(offset) < _MOST_SEMITONES_OFF else None
