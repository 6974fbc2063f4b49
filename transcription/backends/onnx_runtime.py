"""An export, or a checkpoint whose network has an ONNX form, run by ONNX Runtime."""

from __future__ import annotations

import os

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from estimator_trainer import storage
from estimator_trainer.errors import UserError
from transcription.models.family import Outputs
from transcription.models.runs import Model

__all__ = ["OnnxBackend"]

_ONLY_FATAL_MESSAGES = 4


class OnnxBackend:
    """It computes on the caller's thread and has none of its own, so it also survives a fork."""

    has_own_threads = False

    def __init__(self, model: Model) -> None:
        self._family = model.family()
        self._name = model.checkpoint
        contents = storage.read_bytes(str(model.checkpoint)) if model.is_export else model.to_onnx()
        options = onnxruntime.SessionOptions()
        # By default it takes a thread for each core of the machine, whatever the process may use.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        onnxruntime.disable_telemetry_events()  # In case the program imported it before we did.
        try:
            self._session = onnxruntime.InferenceSession(
                contents, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors have no common class.
            raise UserError(f"{self._name} can't be loaded. Export it again. {error}") from None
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
