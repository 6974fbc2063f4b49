"""Playing recorded or modelled tones along curves of pitch and loudness.

FluidSynth bends a whole channel at once and starts every note with its attack. So it only supplies
each key's plain tone, which is read here at a changing speed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from transcription.synthesis.arrangements import LONGEST_NOTE_SECS
from transcription.synthesis.expression import Gesture, Played
from transcription.synthesis.pairs import SAMPLE_RATE

__all__ = ["TONE_SECS", "Sampler", "hertz"]

Samples = NDArray[np.float32]

TONE_SECS = LONGEST_NOTE_SECS + 0.8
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


class Sampler:
    """One instrument for one piece.

    Args:
        tone_of: Gives a key's tone, with its attack at the first sample.
        sample_shift: Plays the tone of a key this far away, retuned, for another timbre.
    """

    def __init__(self, tone_of: Callable[[int], Samples], sample_shift: int = 0) -> None:
        self._tone_of, self._sample_shift = tone_of, sample_shift
        self._tones: dict[int, _Tone | None] = {}

    def play(self, gestures: Iterable[Gesture], audio: Samples) -> list[Played]:
        """Adds the notes to `audio`, but for those whose tone is silent or has another pitch."""
        played = []
        for gesture in gestures:
            onset, offset, pitch = gesture.note
            tone = self._tone(pitch + self._sample_shift)
            if tone is None:
                continue
            first_secs = gesture.secs[0] if gesture.slurred else onset
            first, last = (round(x * SAMPLE_RATE) for x in (first_secs, gesture.secs[-1]))
            secs = np.arange(first, min(last, len(audio))) / SAMPLE_RATE
            speeds = 2 ** ((gesture.pitches - tone.pitch) / 12)
            skipped_secs = gesture.slurred * min(_SLUR_FROM_SECS, 0.1 * tone.secs)
            places = np.cumsum(np.interp(secs, gesture.secs, speeds)) + skipped_secs * SAMPLE_RATE
            gains = np.interp(secs, gesture.secs, gesture.gains)
            audio[first : first + len(secs)] += _read(tone.samples, _OVERSAMPLING * places) * gains
            offset = min(offset, onset + (tone.secs - skipped_secs) / np.median(speeds))
            curve = gesture.pitches[gesture.secs > onset - 1e-4]
            played.append(Played(onset, offset, pitch, gesture.level, curve))
        return played

    def _tone(self, key: int) -> _Tone | None:
        if key not in self._tones:
            self._tones[key] = _measured(self._tone_of(key), key)
        return self._tones[key]


def hertz(pitch: float | NDArray[np.floating]) -> NDArray[np.float64]:
    """The frequency of a MIDI number, which may have a fraction."""
    return 440 * 2 ** ((np.asarray(pitch, np.float64) - 69) / 12)


def _read(samples: Samples, places: NDArray[np.float64]) -> Samples:
    whole = places.astype(np.int64)
    before, after = samples.take(whole, mode="clip"), samples.take(whole + 1, mode="clip")
    return before + (after - before) * (places - whole).astype(np.float32)


def _measured(samples: Samples, key: int) -> _Tone | None:
    """The tone at a standard loudness, with its true pitch and length."""
    pitch = _pitch_near(samples[_PITCH_WINDOW], key)
    if pitch is None:
        return None
    # Some samples swell for a fifth of a second. How softly a note starts is the player's choice.
    early = np.abs(samples[: SAMPLE_RATE // 2])
    samples = samples[max(int(np.argmax(early > _ATTACK_LEVEL * early.max())) - _LEAD_SAMPLES, 0) :]
    samples = samples * np.minimum(np.arange(len(samples), dtype=np.float32) / 16, 1)
    rows = samples[: len(samples) // _LEVEL_SAMPLES * _LEVEL_SAMPLES].reshape(-1, _LEVEL_SAMPLES)
    levels = rows.std(axis=1)
    secs = (np.flatnonzero(levels > _FADED * levels.max())[-1] + 1) * _LEVEL_SAMPLES / SAMPLE_RATE
    loudness = np.sqrt(np.mean(np.square(levels[:16])))
    finer = soxr.resample(samples / loudness, 1, _OVERSAMPLING, "LQ")
    return _Tone(np.append(finer, np.float32(0)), pitch, float(secs))


def _pitch_near(samples: Samples, key: int) -> float | None:
    """By the first partials. `None` for silence, or a sample that was filed under a wrong key."""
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
