"""What a back end does, and which one serves a model."""

from __future__ import annotations

import json
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import weights_digest
from transcription.models.family import Outputs
from transcription.models.runs import Model

__all__ = ["Backend", "fingerprint", "open_backend"]


class Backend(Protocol):
    """A network with its weights loaded."""

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        """The family's `output_names` for one chunk, [frames, ...]. Threads may call it at once."""

    def close(self) -> None:
        """Frees the weights."""


def fingerprint(model: Model) -> str:
    """The same for two models only if they have the same config, hparams and weights."""
    facts = [model.config.name, model.hparams.values(), weights_digest(str(model.checkpoint))]
    return json.dumps(facts, sort_keys=True)


def open_backend(model: Model) -> Backend:
    """Loads the model's weights. Only the chosen back end's libraries are imported."""
    from transcription.backends.checkpoint import CheckpointBackend

    return CheckpointBackend(model)
