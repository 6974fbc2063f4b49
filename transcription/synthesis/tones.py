"""Modelled instruments, synthesizers and drum machines: more timbres than any sound font has."""

from __future__ import annotations

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from transcription.notes import hertz
from transcription.synthesis.expression import CURVE_RATE, Family, wander
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.sampler import per_sample

_MAX_PARTIALS = 36
_BLOCK = 64  # The partials' levels change in steps of this many samples.
_BODY_OCTAVES = np.linspace(0, 8.4, 400)  # Above 25 Hz.
_TABLE_ROWS, _TABLE_SIZE = 12, 4096
# Each family's waveforms, as often as they are listed.
_WAVEFORMS = {
    "sub_bass": ("sine", "808"),
    "synth_bass": ("saw", "saw", "square", "pulse", "triangle", "fm", "fm"),
    "lead": ("saw", "saw", "square", "pulse", "triangle", "sine", "fm"),
    "pluck": ("saw", "square", "pulse", "triangle", "sine", "fm", "fm", "fm"),
    "pad": ("saw", "saw", "saw", "square", "pulse", "triangle", "sine", "fm"),
    "organ": ("drawbars",),
    "choir": ("vowel",),
}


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
        hz = np.fft.rfftfreq(SAMPLE_RATE, 1 / SAMPLE_RATE)
        hiss = np.fft.irfft(np.fft.rfft(rng.standard_normal(SAMPLE_RATE)) * self._response(hz))
        self._hiss = (hiss / hiss.std()).astype(np.float32)

    def tone(self, key: int, length_secs: float) -> NDArray[np.float32]:
        """`length_secs` of the key, at a steady pitch."""
        rng = self._rng
        numbers = np.arange(1, _MAX_PARTIALS + 1)
        hz = hertz(key) * numbers * np.sqrt(1 + self._stiffness * (numbers**2 - 1))
        numbers, hz = numbers[hz < 0.48 * SAMPLE_RATE], hz[hz < 0.48 * SAMPLE_RATE]
        levels = self._response(hz) / numbers**self._dullness * rng.lognormal(0, 0.3, len(hz))
        levels[1:4:2] *= self._even_level
        secs = np.arange(0, length_secs, _BLOCK / SAMPLE_RATE)[:, None]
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
        turns = (2 * np.pi * ((hz * secs + rng.random(len(hz))) % 1)).astype(np.float32)
        states = (levels * shapes).astype(np.complex64) * (np.cos(turns) + 1j * np.sin(turns))
        turning = np.exp(2j * np.pi * np.outer(hz, np.arange(_BLOCK)) / SAMPLE_RATE)
        samples = (states @ turning.astype(np.complex64)).real.ravel()
        samples = samples / samples[: SAMPLE_RATE // 2].std() + self._noises(len(samples))
        samples[:24] *= np.linspace(0, 1, 24)
        return samples.astype(np.float32)

    def _noises(self, size: int) -> NDArray[np.float32]:
        """Breath or bow throughout, and the tongue or the pick at the start."""
        levels = np.full(size, 0 if self._plucked else self._noise, np.float32)
        burst = np.exp(-np.arange(4000) / SAMPLE_RATE / (0.015 if self._plucked else 0.04))
        levels[:4000] += self._attack_noise * (1 + self._plucked) * burst
        return levels * np.resize(np.roll(self._hiss, self._rng.integers(SAMPLE_RATE)), size)

    def _response(self, hz: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.interp(np.log2(np.maximum(hz, 25) / 25), _BODY_OCTAVES, self._body)


class Synthesizer:
    """A random patch for a `family`: detuned oscillators, a low-pass filter and envelopes.

    The oscillators read a wavetable whose rows go from a closed filter to an open one.
    """

    families = tuple(_WAVEFORMS)

    def __init__(self, rng: np.random.Generator, family: Family) -> None:
        self._rng, self._waveform = rng, str(rng.choice(_WAVEFORMS[family]))
        is_held, is_808 = family in ("pad", "organ", "choir"), self._waveform == "808"
        self._spectra = self._draw_spectra()
        counts = {"sub_bass": [1], "pad": [2, 2, 3, 5], "choir": [3, 5]}.get(family, [1, 1, 2, 3])
        self._detunes = np.linspace(-1, 1, count := rng.choice(counts)) * rng.uniform(0.02, 0.16)
        self._detunes *= count > 1
        self._levels = rng.uniform(0.35, 1, count)
        self._drift = 0.1 if family == "choir" else rng.uniform(0, 0.03) * (count > 1)
        # The filter's cutoff in harmonics, at its lowest and highest.
        lowest = np.exp(rng.uniform(0.2, 2.5)) * (4 if family in ("organ", "choir") else 1)
        self._cutoffs = np.geomspace(lowest, lowest * rng.uniform(1.5, 12), _TABLE_ROWS)[:, None]
        self._resonance, self._poles = rng.choice([0.7, 0.7, 1.5, 4]), rng.choice([1, 2])
        self._formants = rng.uniform([300, 750, 2400], [750, 1500, 3000])
        self._sweep_secs = np.exp(rng.uniform(-3.2, 0 if is_808 else -0.7))
        self._lfo_hz = np.exp(rng.uniform(-2.3, 0.3)) * (is_held or rng.random() < 0.1)
        self._tremolo = rng.uniform(0, 0.35) * (is_held and rng.random() < 0.35)
        self._tremolo_hz = rng.uniform(0.7, 7)
        self._decay_secs = rng.uniform(0.35, 1.5) if is_808 else np.exp(rng.uniform(-2, -0.2))
        self._sustain = 1.0 if is_held else min(rng.uniform(0.3, 1.6), 1)
        self._sustain *= not is_808 and family != "pluck"
        self._attack_secs = np.exp(rng.uniform(-7, -5 if is_808 else -3.7))
        self._drop_semitones, self._drop_secs = rng.uniform([2, 0.006], [24, 0.03]) * [is_808, 1]

    def tone(self, key: int, length_secs: float) -> NDArray[np.float32]:
        """`length_secs` of the key."""
        rng, secs = self._rng, np.arange(0, length_secs, 1 / CURVE_RATE)
        table = self._table(float(hertz(key)))
        opening = np.exp(-secs / self._sweep_secs)
        if self._lfo_hz:
            opening = 0.5 + 0.45 * np.sin(2 * np.pi * (self._lfo_hz * secs + rng.random()))
        rows = per_sample((opening * (_TABLE_ROWS - 1.001)).astype(np.float32))
        starts, between = rows.astype(np.int64) * _TABLE_SIZE, rows - np.floor(rows)
        pitches = key + self._drop_semitones * np.exp(-secs / self._drop_secs)
        samples = np.zeros(len(rows), np.float32)
        for detune, level in zip(self._detunes, self._levels.tolist(), strict=True):
            hz = hertz(pitches + detune + self._drift * wander(rng, len(secs), 25))
            cycles = np.cumsum(hz) / CURVE_RATE + rng.random()
            places = starts + (per_sample(cycles * _TABLE_SIZE).astype(np.int64) & _TABLE_SIZE - 1)
            duller, brighter = table.take(places), table[_TABLE_SIZE:].take(places)
            samples += level * (duller + between * (brighter - duller))
        levels = self._sustain + (1 - self._sustain) * np.exp(-secs / self._decay_secs)
        levels *= 1 + self._tremolo * np.sin(2 * np.pi * self._tremolo_hz * secs)
        samples[:800] *= np.minimum(np.arange(800) / SAMPLE_RATE / self._attack_secs, 1)
        return samples * per_sample(levels.astype(np.float32))

    def _draw_spectra(self) -> NDArray[np.complex128]:
        """[rows, harmonics from the first], before the filter."""
        rng, phases = self._rng, np.arange(1024) / 1024
        depths, sine = np.linspace(0, 1, _TABLE_ROWS)[:, None], np.sin(2 * np.pi * phases)
        match self._waveform:
            case "sine":
                wave = sine
            case "808":  # Saturation, which is uneven and falls with the level.
                drive = np.exp(rng.uniform(-1, 2.3)) * (0.4 + 0.6 * depths)
                wave = np.tanh(drive * (sine + rng.uniform(0, 0.25)))
            case "fm":
                index = rng.uniform(0.1, 0.8) + rng.uniform(0.5, 3) * depths
                modulator = np.sin(2 * np.pi * rng.choice([1, 1, 2, 3, 4, 7]) * phases)
                wave = np.sin(2 * np.pi * phases + index * modulator) + 0.4 * sine
            case "drawbars":
                numbers = np.array([2, 3, 4, 5, 6, 8])[:, None]
                wave = sine + rng.random(6) ** 2 @ np.sin(2 * np.pi * numbers * phases)
            case "square":
                wave = np.sign(0.5 - phases)
            case "pulse":
                wave = np.sign(rng.uniform(0.1, 0.3) + rng.uniform(0, 0.2) * depths - phases)
            case "triangle":
                wave = abs(phases - 0.5)
            case _:
                wave = phases
        spectra = np.fft.rfft(wave + 0 * depths)[:, 1:]
        return spectra / np.linalg.norm(spectra, axis=1, keepdims=True)

    def _table(self, hz: float) -> NDArray[np.float32]:
        numbers = np.arange(1, min(0.47 * SAMPLE_RATE / hz, 500))
        ratios = numbers / self._cutoffs
        gains = 1 / (1 - ratios**2 + 1j * ratios / self._resonance)
        gains /= (1 + 1j * ratios) ** (2 * self._poles - 2)
        if self._waveform == "vowel":
            for ratio in hz * numbers / self._formants[:, None]:
                gains /= 1 - ratio**2 + 0.25j * ratio
        spectra = np.pad(self._spectra[:, : len(numbers)] * gains, ((0, 0), (1, 0)))
        return scipy.fft.irfft(spectra.astype(np.complex64), _TABLE_SIZE).ravel()


def electronic_drum(rng: np.random.Generator, key: int) -> NDArray[np.float32]:
    """A drum machine's stroke for a General MIDI key: a falling sine and a band of noise."""
    # The ranges of the sine's hertz and decay, and of the noise's hertz, decay and level.
    if key in (35, 36):
        low, high = (40, 0.03, 1000, 0.002, 0.0), (75, 0.13, 4000, 0.008, 0.4)
    elif key in (37, 38, 39, 40):
        low, high = (150, 0.01, 1000, 0.02, 0.5), (330, 0.05, 4000, 0.1, 2)
    elif key in (41, 43, 45, 47, 48, 50):
        low, high = (10 * key - 345, 0.04, 500, 0.005, 0), (14 * key - 470, 0.12, 2000, 0.04, 0.3)
    elif key in (56, 60, 61, 62, 63, 64, 75, 76):
        low, high = (200, 0.008, 1000, 0.003, 0.1), (1200, 0.04, 3000, 0.01, 0.5)
    else:
        ring_secs = 0.3 if key in (46, 49, 51, 57) else 0.04
        low, high = (3000, 0.001, 5000, ring_secs / 4, 3), (6000, 0.003, 9000, ring_secs, 5)
    hz, decay_secs, noise_hz, noise_secs, noise_level = rng.uniform(low, high)
    secs = np.arange(0, 7 * max(decay_secs, noise_secs), 1 / SAMPLE_RATE)
    sweep = 1 + rng.uniform(0.2, 4 if hz < 100 else 0.6) * np.exp(-secs / rng.uniform(0.008, 0.04))
    body = np.sin(2 * np.pi * np.cumsum(hz * sweep) / SAMPLE_RATE) * np.exp(-secs / decay_secs)
    ratios = np.fft.rfftfreq(4096, 1 / SAMPLE_RATE) / noise_hz
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(4096)) * ratios**2 / (1 + ratios**3))
    noise = noise_level * np.resize(noise / noise.std(), len(secs)) * np.exp(-secs / noise_secs)
    return (np.tanh(rng.uniform(1, 3) * body) + 0.5 * noise).astype(np.float32)
