"""What a back end does, and which one serves a model."""

from __future__ import annotations

import contextlib
import importlib.util
import json
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import digest_of_files, weights_digest
from estimator_trainer.cpu import has_nvidia_gpu
from transcription.models.family import MissingWeightsError, Outputs
from transcription.models.runs import Model

__all__ = ["Backend", "fingerprint", "fits_onnx_form", "open_backend", "prefers_onnx"]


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


def prefers_onnx(model: Model) -> bool:
    """Whether ONNX Runtime is the back end to try. Ours computes on the CPU, and in float32."""
    if model.is_export or not model.config.has_onnx_form:
        return model.is_export
    if not importlib.util.find_spec("tensorflow"):
        return True
    family = model.family()
    return family.is_float32 and not (family.is_heavy and has_nvidia_gpu())


def fits_onnx_form(model: Model) -> bool:
    """Whether the checkpoint has every variable that the model's ONNX form needs."""
    try:
        model.config.make_onnx_graph(model.hparams, str(model.checkpoint))
    except MissingWeightsError:
        return False
    return True


def open_backend(model: Model) -> Backend:
    """Loads the model's weights. Only the chosen back end's libraries are imported."""
    if not model.checkpoint:
        raise ValueError("This model has no weights. Get one that has from load_model().")
    if prefers_onnx(model):
        from transcription.backends.onnx_runtime import OnnxBackend

        # TensorFlow also reads variables that are stored in parts, and explains a misfit.
        with contextlib.suppress(MissingWeightsError):
            return OnnxBackend(model)
    from transcription.backends.checkpoint import CheckpointBackend

    return CheckpointBackend(model)
