"""A small piano made of decaying partials, for when there is no FluidSynth and no sound font."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from transcription.notes import Notes, hertz
from transcription.synthesis.pairs import SAMPLE_RATE, TAIL_SECS

_MAX_PARTIALS = 40
_TONE_SIDE = 320  # A tone has the square of this many samples: 6.4 seconds.
_DAMPING_SECS = 0.5


class AdditivePiano:
    """Stiff strings in slightly mistuned pairs, a hammer's thump and dampers.

    Each seed gives another instrument.
    """

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._tones: dict[int, NDArray[np.float32]] = {}
        rng = np.random.default_rng(seed)
        self._stiffness = rng.uniform(2e-4, 6e-4)
        self._ring_secs = rng.uniform(0.7, 1.8)
        self._dullness = rng.uniform(0.6, 1.2)
        self._hammer_place = rng.uniform(7, 9.5)
        self._hammer_hz = rng.uniform(900, 3000)
        self._lowest_hz = rng.uniform(70, 200)
        self._unevenness = rng.uniform(0.3, 0.8)
        self._thump = rng.uniform(0.02, 0.12)
        since_release = np.arange(0, _DAMPING_SECS, 1 / SAMPLE_RATE)
        self._damping = np.exp(-since_release / rng.uniform(0.03, 0.09))

    def play(self, notes: Notes) -> NDArray[np.float32]:
        """Mono audio of the notes, each held until its offset."""
        secs = notes.offset_secs.max(initial=0) + TAIL_SECS
        audio = np.zeros(round(secs * SAMPLE_RATE), np.float32)
        starts = np.rint(np.maximum(notes.onset_secs, 0) * SAMPLE_RATE).astype(int)
        ends = np.rint(notes.offset_secs * SAMPLE_RATE).astype(int)
        for start, end, pitch, force in zip(
            starts, ends, notes.pitches.tolist(), (notes.velocities / 127).tolist(), strict=True
        ):
            held = max(end - start, 0)
            soft, loud = self._tone(pitch)[:, : held + len(self._damping)]
            sound = force**1.6 * ((1 - force) * soft + force * loud)
            sound[held:] *= self._damping[: len(sound[held:])]
            audio[start : start + len(sound)] += sound
        return audio

    def _tone(self, pitch: int) -> NDArray[np.float32]:
        """[2, samples]: the key struck softly and hard, and never released."""
        if pitch not in self._tones:
            rng = np.random.default_rng([self._seed, pitch])
            tone = self._strings(pitch, rng)
            thump = np.convolve(rng.normal(size=1920), np.hanning(12), "same")
            tone[:, :1920] += self._thump * thump * np.exp(-np.arange(1920) / 300)
            tone[:, :24] *= np.linspace(0, 1, 24)
            tone[:, -SAMPLE_RATE:] *= np.linspace(1, 0, SAMPLE_RATE)
            self._tones[pitch] = tone
        return self._tones[pitch]

    def _strings(self, pitch: int, rng: np.random.Generator) -> NDArray[np.float32]:
        number = np.arange(1, _MAX_PARTIALS + 1)
        stiffness = self._stiffness * 2 ** (max(pitch - 60, -15) / 10)
        stretch = 0.2 * ((pitch - 64) / 44) ** 3 + rng.normal(0, 0.03)
        hz = hertz(pitch + stretch) * number
        hz *= np.sqrt((1 + stiffness * number**2) / (1 + stiffness))
        # A hammer about an eighth along the string misses every eighth partial, and a soundboard
        # radiates little deep bass.
        level = 0.15 + np.abs(np.sin(np.pi * number / self._hammer_place))
        level *= (hz / np.hypot(hz, self._lowest_hz)) ** 2
        level *= np.exp(rng.normal(0, self._unevenness, len(hz))) * (hz < 0.48 * SAMPLE_RATE)
        levels = level / number ** (self._dullness * np.array([[1.3], [0.9]]))
        # The felt is softer in a soft stroke, and so passes less treble.
        levels /= 1 + (hz / (self._hammer_hz * np.array([[0.35], [1.3]]))) ** 2
        levels /= np.maximum(np.linalg.norm(levels, axis=1, keepdims=True), 1e-9)
        decay = (0.5 + hz / 700) / self._ring_secs * np.exp(rng.normal(0, 0.3, len(hz)))
        prompt = -2.5 * decay + 2j * np.pi * hz
        aftersound = -0.5 * decay + 2j * np.pi * hz * (1 + rng.uniform(2e-4, 1.5e-3, len(hz)))
        rates = np.r_[prompt, aftersound] / SAMPLE_RATE
        phases = np.tile(np.exp(2j * np.pi * rng.random(len(hz))), 2)
        lasting = rng.uniform(0.1, 0.4, len(hz))
        weights = np.c_[(1 - lasting) * levels, lasting * levels] * phases
        # exp(r * (a + b)) = exp(r * a) * exp(r * b) makes the sum of partials a matrix product.
        steps = np.arange(_TONE_SIDE)
        coarse, fine = np.exp(np.outer(steps * _TONE_SIDE, rates)), np.exp(np.outer(rates, steps))
        rows = (weights[:, None] * coarse).reshape(-1, len(rates)).astype(np.complex64)
        return (rows @ fine.astype(np.complex64)).real.reshape(2, -1).copy()
