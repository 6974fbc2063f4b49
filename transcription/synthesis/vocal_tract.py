"""A voice as a source and a filter: the vocal folds' pulses and the breath, through formants."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from transcription.synthesis.expression import CURVE_RATE, wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.sampler import hertz

__all__ = ["Mouth", "voice"]

Samples = NDArray[np.float32]

_HOP = SAMPLE_RATE // CURVE_RATE
_FFT_SIZE = 512
_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE).astype(np.float32)
_HIGH_FORMANTS_HZ = (3500, 4500, 5500, 6500, 7500)
_BANDWIDTHS_HZ = (90, 110, 160, 220, 300, 400, 500, 600)


class Mouth(NamedTuple):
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


def voice(
    rng: np.random.Generator, pitches: NDArray[np.float64], mouths: NDArray[np.float64]
) -> Samples:
    """A random throat's sound, from a pitch and a row of `Mouth` for each point of a curve."""
    size = len(pitches)
    voicing, breath, hiss, hiss_hz, closure, *formants = mouths.T.astype(np.float32)[..., None]
    shortness = np.interp(np.median(pitches), [50, 66], [1, 1.17]) * rng.uniform(0.92, 1.08)
    formants = [np.float32(shortness) * hz for hz in formants]
    # Singers open the mouth to keep the first formant above a high note.
    formants[0] = np.maximum(formants[0], hertz(pitches).astype(np.float32)[:, None])
    damping = rng.uniform(0.8, 2)
    tract = np.ones((1, len(_HZ)), np.complex64)
    high = [np.float32(hz * rng.uniform(0.93, 1.12)) for hz in _HIGH_FORMANTS_HZ]
    for hz, bandwidth in zip([*formants, *high], _BANDWIDTHS_HZ, strict=True):
        tract = tract * _resonance(hz, damping * bandwidth)
    tract *= 10 ** (rng.uniform(1, 4) * wander(rng, len(_HZ), 9) / 20).astype(np.float32)

    # A louder voice is brighter.
    slope = rng.uniform(0.7, 1.7) + 0.15 * wander(rng, size, 90)[:, None].astype(np.float32)
    slope = slope + 1.3 * closure + 0.4 * (1 - np.minimum(voicing, 1))
    softening = np.hypot(1, _HZ / np.float32(rng.uniform(100, 400))) ** -slope
    pulses = _pulses(rng, pitches)
    shimmer = np.exp(rng.uniform(0.01, 0.07) * wander(rng, size, 2))
    sound = _filtered(pulses, tract * softening, voicing[:, 0] * shimmer)

    noise = rng.standard_normal(len(pulses), np.float32)
    airiness = 10 ** rng.uniform(-2.2, -0.9) * voicing * (1 - 0.8 * closure)
    sound += _filtered(noise, np.abs(tract) ** 0.7 * _HZ / (_HZ + 800), (breath + airiness)[:, 0])
    hiss_band = 1 / np.hypot(1, 2 * (_HZ / hiss_hz - hiss_hz / np.maximum(_HZ, 1)))
    return sound + _filtered(noise[::-1], hiss_band, hiss[:, 0])


def _resonance(hz: Samples | np.float32, bandwidth_hz: float) -> NDArray[np.complex64]:
    """The response of two poles, which is 1 at 0 Hz."""
    radius = np.float32(np.exp(-np.pi * bandwidth_hz / SAMPLE_RATE))
    twice_real = 2 * radius * np.cos(2 * np.pi * hz / SAMPLE_RATE)
    delay = np.exp(-2j * np.pi * _HZ / SAMPLE_RATE)
    return (1 - twice_real + radius**2) / (1 - twice_real * delay + (radius * delay) ** 2)


def _pulses(rng: np.random.Generator, pitches: NDArray[np.float64]) -> Samples:
    """Equal partials up to half the sample rate, with a rough voice's uneven cycles at times."""
    points = np.arange(len(pitches) * _HOP) / _HOP
    hz = np.interp(points, np.arange(len(pitches)), hertz(pitches))
    half_phases = np.pi * np.cumsum(hz) / SAMPLE_RATE + 1e-4
    count = np.floor(0.49 * SAMPLE_RATE / hz)
    pulses = np.sin((2 * count + 1) * half_phases) / np.sin(half_phases) - 1
    roughness = np.clip(wander(rng, len(pitches), 25) - rng.uniform(1, 3), 0, 0.3)
    return (pulses * (1 + np.repeat(roughness, _HOP) * np.cos(half_phases))).astype(np.float32)


def _filtered(
    source: Samples, responses: NDArray[np.inexact], levels: NDArray[np.floating]
) -> Samples:
    """`source` through a filter for each point, and then brought to `levels`."""
    size = len(levels)
    padded = np.pad(source, _HOP)
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * _HOP)[::_HOP][:size]
    taper = np.hanning(2 * _HOP + 1)[:-1].astype(np.float32)
    # A hop of silence before each frame takes the ringing of filters that have no phase.
    spectra = scipy.fft.rfft(np.pad(frames * taper, ((0, 0), (_HOP, 0))), _FFT_SIZE)
    parts = scipy.fft.irfft(spectra * responses.astype(np.complex64))
    hops = _FFT_SIZE // _HOP
    rows = np.zeros((size + hops, _HOP), np.float32)
    for hop in range(hops):
        rows[hop : hop + size] += parts[:, hop * _HOP : (hop + 1) * _HOP]
    rows = rows[2 : 2 + size]
    powers = np.convolve(np.square(rows).mean(axis=1), np.hanning(9) / 4, "same")
    points = np.arange(size)
    gains = levels / np.sqrt(np.interp(points - 0.5, points, powers) + 1e-20)
    return rows.ravel() * np.interp(np.arange(rows.size) / _HOP, points, gains).astype(np.float32)
