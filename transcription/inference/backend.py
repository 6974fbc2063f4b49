"""Back ends compute a network's outputs: ONNX Runtime where it can, or else TensorFlow."""

from __future__ import annotations

import ctypes
import functools
import os
import weakref
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.cli.runtime import has_tensorflow
from estimator_trainer.cpu import may_use_nvidia_gpu, usable_cores
from estimator_trainer.errors import UserError
from transcription.models.family import Family, MissingWeightsError, Outputs
from transcription.models.runs import Model

_SETTINGS_KEPT = 4

_Feeds = dict[str, NDArray[np.float32]]


class Backend(Protocol):
    """A network with its weights loaded."""

    #: Whether one call of `outputs` uses several cores.
    has_own_threads: bool

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        """The family's `output_names` for one chunk, [frames, ...]. Threads may call it at once."""

    def close(self) -> None:
        """Frees the weights."""


class Stream:
    """One recording's way through a `backend`, in order. If the network has states, it keeps them.

    Attributes:
        plan: What the chunks must be like.
    """

    def __init__(self, backend: Backend, family: Family) -> None:
        self._backend = backend
        self._stateful = backend if isinstance(backend, OnnxBackend) and backend.states else None
        self._states: _Feeds = {}
        self.plan = family.streaming(has_states=bool(self._stateful))

    def outputs(self, spec: NDArray[np.float32], frames: slice, is_last: bool) -> Outputs:
        """Takes the next `frames`, with their context in `spec`, and gives the next outputs."""
        if not self._stateful:
            return {name: values[frames] for name, values in self._backend.outputs(spec).items()}
        outputs, self._states = self._stateful.advance(spec, frames, self._states, is_last)
        return outputs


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
    """ONNX Runtime. A light network uses the caller's thread alone, and a heavy one every core.

    Attributes:
        states: The names of the inputs that carry frames from one chunk to the next.
    """

    def __init__(self, model: Model) -> None:
        from transcription.models.onnx_graph import IS_LAST, NEXT, open_session, split_off

        self._family = family = model.family()
        self._name = str(model.checkpoint)
        threads = usable_cores() if family.is_heavy else 1
        self.has_own_threads = threads > 1
        contents = model.to_onnx()
        if family.onnx_setting:
            first, contents = split_off(contents, family.onnx_setting)
            derive = functools.partial(_derived_inputs, open_session(first, 1, self._name))
            self._derived_inputs = functools.lru_cache(_SETTINGS_KEPT)(derive)
        self._session = session = open_session(contents, threads, self._name)
        if self.has_own_threads:
            _sessions_with_threads.add(session)

        # An export of an earlier release may have fewer inputs and outputs.
        self._inputs = {x.name for x in session.get_inputs()}
        outputs = [x.name for x in session.get_outputs()]
        migrated = family.migrate_outputs(dict.fromkeys(outputs, np.zeros(0, np.float32)))
        if missing := set(family.output_names) - migrated.keys():
            raise UserError(f"{self._name} lacks {', '.join(sorted(missing))}. Export it again.")
        self._outputs = [name for name in family.output_names if name in outputs]
        self.states = [name.removeprefix(NEXT) for name in outputs if name.startswith(NEXT)]
        self._fetches = [*self._outputs, *(NEXT + name for name in self.states)]
        self._not_last = {IS_LAST: np.zeros(1, np.float32)}

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        return self.advance(spec, slice(None), {}, is_last=True)[0]

    def advance(
        self, spec: NDArray[np.float32], frames: slice, states: Mapping[str, Any], is_last: bool
    ) -> tuple[Outputs, _Feeds]:
        """The outputs and the next states. A recording starts with no `states`."""
        if (session := self._session) is None:
            raise ValueError(f"The model {self._name} has been closed.")
        inputs = self._family.onnx_inputs(spec, frames)
        feeds = {name: value for name, value in inputs.items() if name in self._inputs}
        if setting := self._family.onnx_setting:
            feeds |= self._derived_inputs(setting, float(inputs[setting]))
        values = session.run(
            self._fetches, {**feeds, **states, **({} if is_last else self._not_last)}
        )
        outputs = dict(zip(self._outputs, values, strict=False))
        states = dict(zip(self.states, values[len(outputs) :], strict=True))
        return self._family.migrate_outputs(outputs), states

    def close(self) -> None:
        self._session = None


def _derived_inputs(session: Any, setting: str, value: float) -> _Feeds:
    names = [x.name for x in session.get_outputs()]
    return dict(zip(names, session.run(names, {setting: np.array(value, np.float32)}), strict=True))
