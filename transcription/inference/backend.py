"""What a back end does, and which one serves a model."""

from __future__ import annotations

import json
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import digest_of_files, weights_digest
from estimator_trainer.cli.runtime import has_tensorflow
from estimator_trainer.cpu import may_use_nvidia_gpu
from transcription.models.family import MissingWeightsError, Outputs
from transcription.models.runs import Model


class Backend(Protocol):
    """A network with its weights loaded."""

    #: Whether one call of `outputs` uses several cores.
    has_own_threads: bool

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        """The family's `output_names` for one chunk, [frames, ...]. Threads may call it at once."""

    def close(self) -> None:
        """Frees the weights."""


def fingerprint(model: Model) -> str:
    """The same for two models only if they have the same config, hparams and weights."""
    path = str(model.checkpoint)
    weights = digest_of_files([path]) if model.is_export else weights_digest(path)
    return json.dumps([model.config.name, model.hparams.values(), weights], sort_keys=True)


def open_backend(model: Model) -> Backend:
    """Loads the model's weights. Only the chosen back end's libraries are imported."""
    if not model.checkpoint:
        raise ValueError("This model has no weights. Get one that has from load_model().")
    if _prefers_onnx(model):
        from transcription.inference.onnx_backend import OnnxBackend

        try:
            return OnnxBackend(model)
        except MissingWeightsError:
            # TensorFlow also reads variables that are stored in parts, and explains a misfit.
            if not has_tensorflow():
                raise
    if model.start_tensorflow:
        model.start_tensorflow()
    from transcription.inference.tensorflow_backend import CheckpointBackend

    return CheckpointBackend(model)


def _prefers_onnx(model: Model) -> bool:
    """Our ONNX Runtime computes on the CPU, and in float32."""
    if model.is_export:
        return True
    if not model.config.has_onnx_form:
        return False
    family = model.family()
    suits_tensorflow = not family.is_float32 or (family.is_heavy and may_use_nvidia_gpu())
    return not (suits_tensorflow and has_tensorflow())
