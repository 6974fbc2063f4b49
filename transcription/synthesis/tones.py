"""Made-up instruments from partials and noise: more timbres than any sound font has."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from transcription.synthesis.expression import wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.sampler import TONE_SECS, hertz

__all__ = ["ModelledTones"]

_MAX_PARTIALS = 36
_BLOCK = 64  # The partials' levels change in steps of this many samples.
_BODY_OCTAVES = np.linspace(0, 8.4, 400)  # Above 25 Hz.


class ModelledTones:
    """A random instrument that is blown or bowed, or else `plucked`."""

    def __init__(self, rng: np.random.Generator, *, plucked: bool) -> None:
        self._rng, self._plucked = rng, plucked
        size = len(_BODY_OCTAVES)
        resonances = rng.uniform(2, 6) * wander(rng, size, 35)
        resonances += rng.uniform(1, 5) * wander(rng, size, 5)
        # A bassoon or a violin radiates little of its lowest notes' fundamentals.
        bass = rng.uniform(0, 14) * np.maximum(
            rng.uniform(1, 3 if plucked else 4.6) - _BODY_OCTAVES, 0
        )
        treble = rng.uniform(3, 20) * np.maximum(_BODY_OCTAVES - rng.uniform(4.5, 7.2), 0)
        self._body = 10 ** ((resonances - bass - treble) / 20)
        self._dullness = rng.uniform(0.3, 1.5)
        # A clarinet has hardly any second and fourth partials.
        self._even_level = rng.uniform(0.03, 0.3) if rng.random() < 0.2 and not plucked else 1
        self._stiffness = rng.uniform(0, 8e-5) * plucked
        self._ring_secs = rng.uniform(0.5, 2.2)
        self._attack_secs = rng.uniform(0.008, 0.05)
        self._unsteadiness = rng.uniform(0.03, 0.3)
        self._noise, self._attack_noise = 10 ** rng.uniform([-2.8, -1.8], [-1.3, -0.4])

    def tone(self, key: int) -> NDArray[np.float32]:
        """`TONE_SECS` of the key, at a steady pitch."""
        rng = self._rng
        numbers = np.arange(1, _MAX_PARTIALS + 1)
        hz = hertz(key) * numbers * np.sqrt(1 + self._stiffness * (numbers**2 - 1))
        numbers, hz = numbers[hz < 0.48 * SAMPLE_RATE], hz[hz < 0.48 * SAMPLE_RATE]
        levels = self._response(hz) / numbers**self._dullness * rng.lognormal(0, 0.3, len(hz))
        levels[1:4:2] *= self._even_level
        secs = np.arange(0, TONE_SECS, _BLOCK / SAMPLE_RATE)[:, None]
        if self._plucked:
            levels *= 0.1 + np.abs(np.sin(np.pi * numbers * rng.uniform(0.08, 0.3)))
            decays = (0.7 + hz / 600) / self._ring_secs * rng.lognormal(0, 0.4, len(hz))
            beating = np.exp(2j * np.pi * rng.normal(0, 0.7, len(hz)) * secs)
            shapes = np.exp(-2 * decays * secs) + 0.4 * np.exp(-0.6 * decays * secs) * beating
        else:
            rises = self._attack_secs * numbers**0.3 * rng.lognormal(0, 0.35, len(hz))
            changes = np.stack([wander(rng, len(secs), rng.uniform(15, 80)) for _ in hz], axis=1)
            shapes = (1 - 0.9 * np.exp(-secs / rises)) * np.exp(self._unsteadiness * changes)
        # A block's samples are its partials' states times their turning within a block.
        states = levels * shapes * np.exp(2j * np.pi * (hz * secs + rng.random(len(hz))))
        turning = np.exp(2j * np.pi * np.outer(hz, np.arange(_BLOCK)) / SAMPLE_RATE)
        samples = (states.astype(np.complex64) @ turning.astype(np.complex64)).real.ravel()
        samples = samples / samples[: SAMPLE_RATE // 2].std() + self._noises(len(samples))
        samples[:24] *= np.linspace(0, 1, 24)
        return samples.astype(np.float32)

    def _noises(self, size: int) -> NDArray[np.float64]:
        """Breath or bow throughout, and the tongue or the pick at the start."""
        hz = np.fft.rfftfreq(SAMPLE_RATE, 1 / SAMPLE_RATE)
        spectrum = np.fft.rfft(self._rng.standard_normal(SAMPLE_RATE)) * self._response(hz)
        noise = np.resize(np.fft.irfft(spectrum), size)
        burst = np.exp(-np.arange(size) / SAMPLE_RATE / (0.015 if self._plucked else 0.04))
        steady = 0 if self._plucked else self._noise
        return noise / noise.std() * (steady + self._attack_noise * (1 + self._plucked) * burst)

    def _response(self, hz: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.interp(np.log2(np.maximum(hz, 25) / 25), _BODY_OCTAVES, self._body)
