"""One update of several networks, each by its own optimizer, as adversarial training needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["ByScope"]


class ByScope(tf.train.Optimizer):
    """Gives each variable to the optimizer of its outermost scope, which also holds its state."""

    def __init__(self, optimizers: Mapping[str, tf.train.Optimizer]) -> None:
        super().__init__(use_locking=False, name="ByScope")
        self._optimizers = dict(optimizers)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        shares: dict[str, list[tuple[Any, tf.Variable]]] = {}
        for gradient, variable in grads_and_vars:
            shares.setdefault(variable.op.name.partition("/")[0], []).append((gradient, variable))
        if unknown := sorted(shares.keys() - self._optimizers.keys()):
            raise ValueError(f"The scope {unknown[0]!r} has variables to train, and no optimizer.")
        updates = []
        for scope, pairs in shares.items():
            with tf.name_scope(f"{scope}/"):
                updates.append(self._optimizers[scope].apply_gradients(pairs))
        with tf.control_dependencies(updates):
            return tf.group([] if global_step is None else global_step.assign_add(1), name=name)
