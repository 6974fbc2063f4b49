"""Random pianos' tunings, rooms, microphones and noise, applied to short waveforms.

Room, equaliser and noise are all applied in one pair of FFTs, which keeps them to a few percent of
a training step.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from transcription.models.harmonic.waveform import HOP_SAMPLES, LEVEL, SAMPLE_RATE

__all__ = ["ROOM_ROWS", "Rerecorded", "record"]

# The length of a room's response. That many rows at the start of a `Recording` are spoilt.
ROOM_ROWS = 24

_NUM_ROOMS = 96
_OCTAVES = np.linspace(0, 8.4, 64)  # Above 25 Hz: where equaliser curves are drawn.
_MIDDLE_OCTAVE = 4.3  # 500 Hz.
# Labels tell when the piano played, and a microphone that hears mostly the room is far from it.
# So the network learns to place notes earlier, by this time multiplied by the room's share.
_FAR_SECS = 0.028


class Rerecorded(NamedTuple):
    """`delay_secs` is how long the sound is taken to have travelled: its notes are that earlier."""

    samples: NDArray[np.float32]
    delay_secs: float


def record(
    samples: NDArray[np.float32], rng: np.random.Generator, reverb_share: float
) -> Rerecorded:
    """`samples` through a random microphone, and for `reverb_share` of the calls in a room."""
    size = len(samples)
    spectrum = scipy.fft.rfft(samples)
    wet = 0.0
    if rng.random() < reverb_share:
        wet = 1 / (1 + 10 ** (rng.uniform(-12, 10) / 10))  # The room's share of the power.
        room = _room(int(rng.integers(_NUM_ROOMS)), size)
        spectrum *= np.float32((1 - wet) ** 0.5) + np.float32(wet**0.5) * room

    colour_db = _curve(rng, 8, 4) + rng.normal(0, 2, len(_OCTAVES)) + _tilt(rng.normal(0, 1.2))
    colour_db += rng.uniform(-8, 8) - colour_db[24:44].mean()
    # Small pianos and microphones lose the bass, so low notes must be known by their partials.
    colour_db -= 12 * np.maximum(rng.uniform(-1, 3) - _OCTAVES, 0)
    spectrum *= _gains(colour_db, size)

    noise_db = _curve(rng, 6, 4) + _tilt(-rng.uniform(1, 6)) + rng.uniform(-75, -35)
    start = rng.integers(size // 2)
    spectrum += _white_noise(size)[start : start + len(spectrum)] * _gains(noise_db, size)
    return Rerecorded(scipy.fft.irfft(spectrum, size), wet * _FAR_SECS)


def _curve(rng: np.random.Generator, points: int, deviation_db: float) -> NDArray[np.float64]:
    knots = np.linspace(0, _OCTAVES[-1], points)
    return np.interp(_OCTAVES, knots, rng.normal(0, deviation_db, points))


def _tilt(db_per_octave: float) -> NDArray[np.float64]:
    return db_per_octave * (_OCTAVES - _MIDDLE_OCTAVE)


def _gains(curve_db: NDArray[np.float64], size: int) -> NDArray[np.float32]:
    return np.interp(_octaves(size), _OCTAVES, 10 ** (curve_db / 20)).astype(np.float32)


@functools.cache
def _octaves(size: int) -> NDArray[np.float64]:
    return np.log2(np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE) / 25, 1))


@functools.cache
def _white_noise(size: int) -> NDArray[np.complex64]:
    """Any run of these values is the spectrum of `size` samples of noise at `LEVEL`."""
    values = np.random.default_rng(0).normal(0, LEVEL * (size / 2) ** 0.5, 2 * size + 2)
    return values.astype(np.float32).view(np.complex64)


@functools.lru_cache(_NUM_ROOMS)
def _room(index: int, size: int) -> NDArray[np.complex64]:
    """The spectrum of a room's echoes, of unit energy: a few reflections, then decaying noise."""
    rng = np.random.default_rng(index)
    length = ROOM_ROWS * HOP_SAMPLES
    secs = np.arange(length) / SAMPLE_RATE
    decay_secs = np.exp(rng.uniform(np.log(0.2), np.log(1.8)))  # To -60 dB.
    noise = rng.standard_normal(length)
    highness = np.clip((_octaves(length) - _MIDDLE_OCTAVE) / 3.5, 0, 1)
    treble = np.fft.irfft(np.fft.rfft(noise) * highness)
    echoes = (noise - treble) * 1e-3 ** (secs / decay_secs)
    echoes += treble * 1e-3 ** (secs / (decay_secs * rng.uniform(0.35, 0.9)))
    echoes *= np.clip((secs - rng.uniform(0.002, 0.02)) / rng.uniform(0.002, 0.03), 0, 1)
    echoes /= np.linalg.norm(echoes)
    reflections = (rng.uniform(0.002, 0.04, 8) * SAMPLE_RATE).astype(int)
    echoes[reflections] += rng.normal(0, rng.uniform(0, 0.25), len(reflections))
    return np.fft.rfft(echoes / np.linalg.norm(echoes), size).astype(np.complex64)
