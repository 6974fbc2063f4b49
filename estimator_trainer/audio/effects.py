"""Effects for augmenting audio, with the parameters and roughly the sound of SoX's.

`samples` is mono at `sample_rate` hertz, and all that is random is drawn from `rng`.
"""

from __future__ import annotations

import functools

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import signal

__all__ = [
    "NOISE_TYPES",
    "Audio",
    "change_tempo",
    "contrast",
    "convolve",
    "equalize",
    "noise",
    "reverb_response",
    "shift_pitch",
    "stretch",
]

Audio = NDArray[np.float32]

# The exponent of frequency in the amplitude, and the RMS level of SoX's noise at full volume.
_NOISES = {"whitenoise": (0.0, 0.58), "pinknoise": (-0.5, 0.22), "brownnoise": (-1.0, 0.57)}
NOISE_TYPES = tuple(_NOISES)
_NOISE_LOOP_SAMPLES = 1 << 20
_NOISE_LOWEST_CYCLES_PER_SAMPLE = 1 / 2048
# SoX's reverb is a bank of echoes. Their mean delay, and their energy on piano without feedback:
_ECHO_SECS, _ECHO_ENERGY = 0.031, 0.018
_MAX_REVERB_SECS = 1.5
_VOCODER_HOP_SECS = 0.008  # A window of four hops suits speech.


def noise(kind: str, count: int, rng: np.random.Generator) -> Audio:
    """`count` samples of a `kind` in `NOISE_TYPES`, from a random place in a long loop."""
    loop = _noise_loop(kind)
    start = rng.integers(len(loop))
    head = loop[start : start + count]
    return np.concatenate([head, np.resize(loop, count - len(head))]) if len(head) < count else head


def stretch(samples: Audio, factor: float) -> Audio:
    """Plays `samples` for `factor` times as long, and so that much lower."""
    return samples if factor == 1 else soxr.resample(samples, 1.0, factor, quality="MQ")


def change_tempo(samples: Audio, sample_rate: int, speed: float) -> Audio:
    """Plays `samples` `speed` times as fast at the same pitch, with a phase vocoder."""
    hop = round(_VOCODER_HOP_SECS * sample_rate)
    frames = {"nperseg": 4 * hop, "noverlap": 3 * hop}
    spectrum = signal.stft(np.pad(samples, (0, 4 * hop)), **frames)[2]
    positions = np.arange(0, spectrum.shape[1] - 1, speed)
    index, fraction = positions.astype(int), positions % 1
    magnitudes, angles = np.abs(spectrum), np.angle(spectrum)
    advances = np.diff(angles)[:, index]
    phases = angles[:, :1] + np.cumsum(advances, 1) - advances
    magnitudes = magnitudes[:, index] * (1 - fraction) + magnitudes[:, index + 1] * fraction
    result = signal.istft(magnitudes * np.exp(1j * phases), **frames)[1]
    return _fitted(result, round(len(samples) / speed))


def shift_pitch(samples: Audio, sample_rate: int, semitones: float) -> Audio:
    """Plays `samples` higher by `semitones`, for as long as before."""
    speed = 2 ** (-semitones / 12)
    return _fitted(stretch(change_tempo(samples, sample_rate, speed), speed), len(samples))


def contrast(samples: Audio, amount: float) -> Audio:
    """A soft compression that makes samples in [-1, 1] louder. `amount` is 0 to 100."""
    angles = samples * np.float32(np.pi / 2)
    return np.sin(angles + np.float32(amount / 750) * np.sin(4 * angles))


def equalize(samples: Audio, sample_rate: int, hz: float, q: float, gain_db: float) -> Audio:
    """A two-pole filter with a peak of `gain_db` at `hz`, whose width is `hz / q`."""
    gain, angle = 10 ** (gain_db / 40), 2 * np.pi * min(hz / sample_rate, 0.499)
    width, middle = np.sin(angle) / (2 * q), -2 * np.cos(angle)
    zeros = [1 + width * gain, middle, 1 - width * gain]
    poles = [1 + width / gain, middle, 1 - width / gain]
    return signal.lfilter(zeros, poles, samples).astype(np.float32)


def reverb_response(sample_rate: int, reverberance: float, rng: np.random.Generator) -> Audio:
    """A random impulse response: direct sound, then decaying noise. `reverberance` is 0 to 100."""
    feedback = 1 - 0.7 * (0.02 / 0.7) ** (reverberance / 100)
    decay_per_sec = -np.log(feedback) / _ECHO_SECS
    count = round(sample_rate * min(_MAX_REVERB_SECS, np.log(1000) / decay_per_sec))
    envelope = np.exp(np.arange(count, dtype=np.float32) * np.float32(-decay_per_sec / sample_rate))
    tail = rng.standard_normal(count, np.float32) * envelope
    tail *= np.sqrt(_ECHO_ENERGY / (1 - feedback**2) / np.square(tail).sum())
    direct = np.zeros(round(sample_rate * _ECHO_SECS), np.float32)
    direct[0] = 1
    return np.concatenate([direct, tail])


def convolve(samples: Audio, response: Audio) -> Audio:
    """`samples` through a filter with this impulse `response`, at their own length."""
    return signal.fftconvolve(samples, response)[: len(samples)].astype(np.float32, copy=False)


def _fitted(samples: NDArray[np.floating], count: int) -> Audio:
    return np.pad(samples[:count], (0, max(count - len(samples), 0))).astype(np.float32)


@functools.cache
def _noise_loop(kind: str) -> Audio:
    exponent, level = _NOISES[kind]
    white = np.random.default_rng(0).standard_normal(_NOISE_LOOP_SAMPLES)
    frequencies = np.maximum(np.fft.rfftfreq(len(white)), _NOISE_LOWEST_CYCLES_PER_SAMPLE)
    loop = np.fft.irfft(np.fft.rfft(white) * frequencies**exponent)
    loop = (loop * level / loop.std()).astype(np.float32)
    loop.flags.writeable = False
    return loop
