"""The table of configs. It imports no TensorFlow, so a misspelt name is caught at once."""

from __future__ import annotations

import copy
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from estimator_trainer import HParams
from estimator_trainer.errors import UserError, did_you_mean
from transcription.models.family import Family
from transcription.models.harmonic import defaults as harmonic
from transcription.models.onsets_frames import generations

__all__ = ["CONFIGS", "Config", "get_config"]


@dataclass(frozen=True)
class Config:
    """A named model: `family` is the `module:Class` of its `Family`, imported when needed."""

    name: str
    family: str
    defaults: Mapping[str, Any]
    #: What `--num_steps` is when no flag says when to stop.
    default_steps: int = 1_000_000
    #: Whether to force oneDNN on. It speeds matrix products, but on AVX2 slows convolutions 25x.
    onednn: bool = False

    def hparams(self) -> HParams:
        """A fresh copy of the defaults."""
        return HParams(**copy.deepcopy(dict(self.defaults)))

    def family_type(self) -> type[Family]:
        return pkgutil.resolve_name(self.family)


_ONSETS_FRAMES = "transcription.models.onsets_frames.family:OnsetsFrames"
_HARMONIC = "transcription.models.harmonic.family:Harmonic"

CONFIGS = {
    config.name: config
    for config in (
        Config("onsets_frames_paper", _ONSETS_FRAMES, generations.PAPER.hparams, 50_000),
        Config("onsets_frames_2018", _ONSETS_FRAMES, generations.NOVEMBER_2018.hparams, 50_000),
        Config("onsets_frames_2019", _ONSETS_FRAMES, generations.JANUARY_2019.hparams),
        Config("onsets_frames", _ONSETS_FRAMES, generations.MAGENTA_2.hparams),
        Config("drums", _ONSETS_FRAMES, generations.DRUMS.hparams),
        Config("harmonic", _HARMONIC, harmonic.HPARAMS, harmonic.DEFAULT_STEPS, onednn=True),
    )
}


def get_config(name: str) -> Config:
    if name not in CONFIGS:
        raise UserError(
            f"Unknown --config {name!r}.{did_you_mean(name, CONFIGS)} "
            f"The configs are {', '.join(CONFIGS)}."
        )
    return CONFIGS[name]
