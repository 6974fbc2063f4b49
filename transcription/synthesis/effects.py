"""What a record's mix does to a track: EQ, distortion, chorus, compression, reverb and delay.

None of it moves a note's onset.
"""

from __future__ import annotations

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from transcription.synthesis.expression import CURVE_RATE, wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.sampler import HOP, per_sample, read_at

Rng = np.random.Generator
Samples = NDArray[np.float32]

_EQ_TAPS = 2048


def loudness(track: Samples) -> float:
    """The RMS of the tenths of a second in which the track is not resting."""
    powers = _powers(track, SAMPLE_RATE // 10)
    return max(float(np.sqrt(powers[powers >= 0.01 * powers.max()].mean())), 1e-9)


def distorted(rng: Rng, track: Samples, most_drive: float) -> Samples:
    """Through an overdriven amplifier and its loudspeaker."""
    drive, bias = float(most_drive ** rng.random() / 2), rng.uniform(0, 0.3)
    clipped = np.tanh(track * (drive / loudness(track)) + bias) - float(np.tanh(bias))
    return np.convolve(clipped, np.hanning(rng.integers(3, 7)), "same").astype(np.float32)


def chorused(rng: Rng, track: Samples) -> Samples:
    """With a copy whose short delay varies, as in a chorus or a doubled take."""
    delays = rng.uniform(0.008, 0.025) + rng.uniform(0.0003, 0.002) * np.sin(
        2 * np.pi * rng.uniform(0.2, 1.5) * np.arange(len(track) // HOP) / CURVE_RATE
    )
    places = np.arange(len(track)) - per_sample(delays * SAMPLE_RATE)
    return track + rng.uniform(0.3, 0.8) * read_at(track, places)


def compressed(rng: Rng, track: Samples) -> Samples:
    """With the loud moments turned down, by a ratio of 2 to 8."""
    release = np.exp(-np.arange(CURVE_RATE) / CURVE_RATE / rng.uniform(0.04, 0.25))
    powers = np.convolve(_powers(track, HOP), release / release.sum())[: len(track) // HOP]
    excess = np.maximum(powers / loudness(track) ** 2 / rng.uniform(0.15, 1), 1)
    return track * per_sample((excess ** -rng.uniform(0.25, 0.44)).astype(np.float32))


def placed(rng: Rng, track: Samples, *, reverb: bool, delay_secs: float = 0) -> Samples:
    """Through a random EQ, and with the track's own reverb and echoes."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(_EQ_TAPS, 1 / SAMPLE_RATE) / 25, 1))
    curve_db = 3 * wander(rng, 400, 45) + rng.uniform(0, 3) * wander(rng, 400, 3)
    gains = np.interp(octaves, np.linspace(0, 8.4, 400), 10 ** (curve_db / 20))
    # The minimum phase, by way of the cepstrum, keeps the EQ from ringing before an onset.
    cepstrum = np.fft.irfft(np.log(gains))[: _EQ_TAPS // 2]
    cepstrum[1:] *= 2
    response = np.zeros(2 * SAMPLE_RATE)
    response[:_EQ_TAPS] = eq = np.fft.irfft(np.exp(np.fft.rfft(cepstrum, _EQ_TAPS)))
    if delay_secs:
        level, feedback = rng.uniform(0.08, 0.25), rng.uniform(0.1, 0.5)
        for echo in range(3):
            start = round((echo + 1) * min(delay_secs, 0.6) * SAMPLE_RATE)
            response[start : start + _EQ_TAPS] += level * feedback**echo * eq
    if reverb:
        start = round(rng.uniform(0.01, 0.06) * SAMPLE_RATE)
        decay = np.arange(len(response) - start) * -6.9 / SAMPLE_RATE / rng.uniform(0.4, 2.4)
        noise = rng.standard_normal(len(decay))
        tail = np.convolve(noise, np.ones(3), "same") * np.exp(decay) + noise * np.exp(2 * decay)
        response[start:] += tail * np.sqrt(eq @ eq / (tail @ tail)) * 10 ** rng.uniform(-1.2, -0.5)
    size = scipy.fft.next_fast_len(len(track) + len(response), real=True)
    spectrum = scipy.fft.rfft(track, size) * scipy.fft.rfft(response.astype(np.float32), size)
    return scipy.fft.irfft(spectrum, size)[: len(track)]


def _powers(track: Samples, block: int) -> Samples:
    return np.square(track[: len(track) // block * block]).reshape(-1, block).mean(axis=1)
