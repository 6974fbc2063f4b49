"""Adamax (Kingma and Ba, 2015): Adam with a running maximum for its second moment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["Adamax"]


class Adamax(tf.train.Optimizer):
    """Its state is the slots `m` and `v`, and `beta1_power`, as tf.contrib's was."""

    def __init__(
        self,
        learning_rate: float | tf.Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(use_locking=False, name=name)
        self._settings = {"lr": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        first = min(var_list, key=lambda variable: variable.name)
        self._power = self._create_non_slot_variable(self._settings["beta1"], "beta1_power", first)
        for variable in var_list:
            for slot in "m", "v":
                self._zeros_slot(variable, slot, self._name)

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        state = {"var": var, "m": self.get_slot(var, "m"), "v": self.get_slot(var, "v")}
        settings = self._settings | {"beta1_power": self._power}
        inputs = {name: tf.cast(value, grad.dtype) for name, value in settings.items()}
        if not hasattr(var, "handle"):
            return tf.raw_ops.ApplyAdaMax(grad=grad, **state, **inputs).op
        handles = {name: variable.handle for name, variable in state.items()}
        return tf.raw_ops.ResourceApplyAdaMax(grad=grad, **handles, **inputs)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        return self._apply_dense(tf.unsorted_segment_sum(grad, indices, handle.shape[0]), handle)

    def _finish(self, update_ops: list[Any], name_scope: str) -> tf.Operation:
        with tf.control_dependencies(update_ops):
            advance = self._power.assign(self._power * self._settings["beta1"])
        return tf.group(advance, name=name_scope)
