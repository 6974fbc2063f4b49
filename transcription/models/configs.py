"""The table of configs. It imports no TensorFlow, so a misspelt name is caught at once."""

from __future__ import annotations

import copy
import difflib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from estimator_trainer import HParams
from estimator_trainer.errors import UserError
from transcription.models import generations
from transcription.models.family import Family

__all__ = ["CONFIGS", "Config", "get_config"]


@dataclass(frozen=True)
class Config:
    """A named model: `family` is the `module:Class` of its `Family`, imported when needed."""

    name: str
    family: str
    defaults: Mapping[str, Any]
    #: What `--num_steps` is when no flag says when to stop.
    default_steps: int = 1_000_000

    def hparams(self) -> HParams:
        """A fresh copy of the defaults."""
        return HParams(**copy.deepcopy(dict(self.defaults)))

    def load_family(self, hparams: HParams) -> Family:
        return pkgutil.resolve_name(self.family)(self, hparams)


_ONSETS_FRAMES = "transcription.models.onsets_frames:OnsetsFrames"

CONFIGS = {
    config.name: config
    for config in (
        Config("onsets_frames_paper", _ONSETS_FRAMES, generations.PAPER.hparams, 50_000),
        Config("onsets_frames_2018", _ONSETS_FRAMES, generations.NOVEMBER_2018.hparams, 50_000),
        Config("onsets_frames_2019", _ONSETS_FRAMES, generations.JANUARY_2019.hparams),
        Config("onsets_frames", _ONSETS_FRAMES, generations.MAGENTA_2.hparams),
        Config("drums", _ONSETS_FRAMES, generations.DRUMS.hparams),
    )
}


def get_config(name: str) -> Config:
    if name not in CONFIGS:
        nearest = difflib.get_close_matches(name.lower(), CONFIGS, n=1, cutoff=0)[0]
        raise UserError(
            f"Unknown --config {name!r}. Did you mean {nearest!r}? "
            f"The configs are {', '.join(CONFIGS)}."
        )
    return CONFIGS[name]
