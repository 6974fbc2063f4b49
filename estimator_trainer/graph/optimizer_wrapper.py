"""The base of each optimizer that changes a part of what another one does."""

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["OptimizerWrapper"]


class OptimizerWrapper(tf.train.Optimizer):
    """Leaves the gradients, the update and the slots to `opt`."""

    def __init__(self, opt: tf.train.Optimizer, name: str) -> None:
        super().__init__(use_locking=False, name=name)
        self._opt = opt

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        return self._opt.apply_gradients(grads_and_vars, global_step, name)

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[tf.Variable]:
        return self._opt.variables()
