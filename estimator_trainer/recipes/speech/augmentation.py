"""Random changes to a training clip's samples."""

from __future__ import annotations

import functools
import logging
import math
from pathlib import Path

import numpy as np

from estimator_trainer.audio import effects
from estimator_trainer.audio.decode import read_audio
from estimator_trainer.audio.effects import Audio
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.manifests import read_manifests
from estimator_trainer.recipes.speech.recognizer import Recognizer

_log = logging.getLogger(__name__)

_KEPT_NOISES = 16


class Augmenter:
    def __init__(self, model: Recognizer) -> None:
        self._hp = hp = model.hp
        by_name = {
            "noise": self._noise,
            "masking": self._masking,
            "pitch": self._pitch,
            "speed": self._speed,
        }
        self._effects = [by_name[name] for name in model.effects]
        noises = read_manifests(hp.noise_dir, "noise_dir") if hp.augment_noise else []
        self._noises = [noise.path for noise in noises]
        self._unreadable: set[Path] = set()
        self._read = functools.lru_cache(_KEPT_NOISES)(self._read_noise)
        if noises and not any(len(self._read(path)) for path in self._noises):
            raise UserError(f"No recording in noise_dir={hp.noise_dir} can be read.")

    def perturb(self, samples: Audio, rng: np.random.Generator) -> Audio:
        """OpenSeq2Seq's, for every clip: resampling, and white noise in dB below the peak."""
        hp = self._hp
        if hp.time_stretch_ratio:
            samples = effects.stretch(samples, 1 + rng.uniform(-1, 1) * hp.time_stretch_ratio)
        if hp.noise_level_max > -math.inf:
            level = 10 ** (rng.uniform(hp.noise_level_min, hp.noise_level_max) / 20)
            level *= np.abs(samples).max(initial=0)
            samples = samples + level * rng.standard_normal(len(samples), np.float32)
        return samples

    def apply_effect(self, samples: Audio, rng: np.random.Generator) -> Audio:
        """TensorflowASR's, for a clip's second copy: one of the active effects."""
        return self._effects[rng.integers(len(self._effects))](samples, rng)

    def _noise(self, samples: Audio, rng: np.random.Generator) -> Audio:
        noise = self._read(self._noises[rng.integers(len(self._noises))])
        if not len(noise):
            return samples
        noise = noise.take(np.arange(len(samples)) + rng.integers(len(noise)), mode="wrap")
        wanted = _rms(samples) / 10 ** (rng.uniform(*self._hp.noise_snr) / 20)
        return samples + noise * (wanted / max(_rms(noise), 1e-9))

    def _read_noise(self, path: Path) -> Audio:
        """No samples if it can't be read, so that one bad file ends no run."""
        try:
            return read_audio(path, self._hp.sample_rate)
        except UserError as error:
            if path not in self._unreadable:
                _log.warning("This noise is not used: %s", error)
            self._unreadable.add(path)
            return np.zeros(0, np.float32)

    def _masking(self, samples: Audio, rng: np.random.Generator) -> Audio:
        result = samples.copy()
        zone = result[_zone(samples, self._hp.masking_zone)]
        masked = rng.random(len(zone)) < self._hp.mask_ratio
        zone[masked] = rng.normal(0, _rms(samples) * self._hp.mask_with_noise, masked.sum())
        return result

    def _pitch(self, samples: Audio, rng: np.random.Generator) -> Audio:
        result, zone = samples.copy(), _zone(samples, self._hp.pitch_zone)
        semitones = rng.uniform(*self._hp.pitch_factor)
        result[zone] = effects.shift_pitch(samples[zone], self._hp.sample_rate, semitones)
        return result

    def _speed(self, samples: Audio, rng: np.random.Generator) -> Audio:
        speed = rng.uniform(*self._hp.speed_factor)
        return effects.change_tempo(samples, self._hp.sample_rate, speed)


def _zone(samples: Audio, shares: list[float]) -> slice:
    return slice(*(round(share * len(samples)) for share in shares))


def _rms(samples: Audio) -> float:
    return float(np.linalg.norm(samples)) / math.sqrt(max(len(samples), 1))
