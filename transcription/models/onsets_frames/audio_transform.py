"""What `transform_audio` does to a training excerpt: noise, pitch, contrast, equalisers, reverb."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio import effects
from estimator_trainer.errors import UserError

_LIMITS = {
    "noise_vol": (0, 1),
    "pitch_n_semitones": (-12, 12),
    "contrast_amount": (0, 100),
    "equalizer_frequency": (1, 100_000),
    "equalizer_width_q": (0.01, 100),
    "equalizer_gain_db": (-100, 100),
    "reverb_reverberance": (0, 100),
}
_EQUALIZERS = 2


class AudioTransform:
    """Draws each setting between its `audio_transform_min_*` and `_max_*` hparams."""

    def __init__(self, hparams: Mapping[str, Any]) -> None:
        self._sample_rate = hparams["sample_rate"]
        self._noise_type = hparams["audio_transform_noise_type"]
        if self._noise_type not in effects.NOISE_TYPES:
            raise UserError(
                f"audio_transform_noise_type={self._noise_type} is unknown: "
                f"use one of {', '.join(effects.NOISE_TYPES)}."
            )
        self._ranges = {}
        for setting, (lowest, highest) in _LIMITS.items():
            names = [f"audio_transform_{end}_{setting}" for end in ("min", "max")]
            for name in names:
                if not lowest <= hparams[name] <= highest:
                    raise UserError(f"{name}={hparams[name]} must be {lowest} to {highest}.")
            self._ranges[setting] = sorted(hparams[name] for name in names)

    def draw_stretch(self, rng: np.random.Generator) -> float:
        """By how much the pitch change lengthens the excerpt, and so its labels."""
        return 2 ** (-self._draw("pitch_n_semitones", rng) / 12)

    def __call__(
        self, samples: NDArray[np.float32], stretch: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        noise = effects.noise(self._noise_type, len(samples), rng)
        # Halved, as SoX does when it mixes two signals.
        mixed = (samples + self._draw("noise_vol", rng) * noise) / 2
        samples = effects.stretch(mixed.astype(np.float32, copy=False), stretch)
        samples = effects.contrast(samples, self._draw("contrast_amount", rng))
        # The rest is linear, so it is applied to the room's short response and not to the audio.
        reverberance = self._draw("reverb_reverberance", rng)
        response = effects.reverb_response(self._sample_rate, reverberance, rng)
        for _ in range(_EQUALIZERS):
            hz = np.exp(rng.uniform(*np.log(self._ranges["equalizer_frequency"])))
            q, gain_db = self._draw("equalizer_width_q", rng), self._draw("equalizer_gain_db", rng)
            response = effects.equalize(response, self._sample_rate, hz, q, gain_db)
        samples = effects.convolve(samples, response)
        return samples / np.abs(samples).max(initial=1)

    def _draw(self, setting: str, rng: np.random.Generator) -> float:
        return float(rng.uniform(*self._ranges[setting]))
