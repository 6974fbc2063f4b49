"""Back ends compute a network's outputs: ONNX Runtime where it can, or else TensorFlow."""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.cli.runtime import has_tensorflow
from estimator_trainer.cpu import may_use_nvidia_gpu, usable_cores
from estimator_trainer.errors import UserError
from transcription.models.family import MissingWeightsError, Outputs
from transcription.models.runs import Model

_ONLY_FATAL_MESSAGES = 4


class Backend(Protocol):
    """A network with its weights loaded."""

    #: Whether one call of `outputs` uses several cores.
    has_own_threads: bool

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        """The family's `output_names` for one chunk, [frames, ...]. Threads may call it at once."""

    def close(self) -> None:
        """Frees the weights."""


def open_backend(model: Model) -> Backend:
    """Loads the model's weights. Only the chosen back end's libraries are imported."""
    if not model.checkpoint:
        raise ValueError("This model has no weights. Get one that has from load_model().")
    if _prefers_onnx(model):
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


_sessions_with_threads: weakref.WeakSet[object] = weakref.WeakSet()


def _keep_sessions_for_good() -> None:
    """In a forked child they work without their threads, but to free them would wait for those."""
    for session in _sessions_with_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows can't fork.
    os.register_at_fork(after_in_child=_keep_sessions_for_good)


class OnnxBackend:
    """ONNX Runtime. A light network uses the caller's thread alone, and a heavy one every core."""

    def __init__(self, model: Model) -> None:
        # ONNX Runtime sends telemetry unless this is set before it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self._family = model.family()
        self._name = model.checkpoint
        threads = usable_cores() if self._family.is_heavy else 1
        self.has_own_threads = threads > 1
        contents = model.to_onnx()
        options = onnxruntime.SessionOptions()
        # By default it takes a thread for each core of the machine, whatever the process may use.
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        onnxruntime.disable_telemetry_events()  # In case the program imported it before we did.
        try:
            self._session = onnxruntime.InferenceSession(
                contents, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors have no common class.
            raise UserError(f"{self._name} can't be loaded. Export it again. {error}") from None
        if self.has_own_threads:
            _sessions_with_threads.add(self._session)
        missing = set(self._family.output_names) - {x.name for x in self._session.get_outputs()}
        if missing:
            raise UserError(f"{self._name} lacks {', '.join(sorted(missing))}. Export it again.")

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        names = self._family.output_names
        if (session := self._session) is None:
            raise ValueError(f"The model {self._name} has been closed.")
        values = session.run(names, self._family.onnx_inputs(spec))
        return dict(zip(names, values, strict=True))

    def close(self) -> None:
        self._session = None
