"""Decoupled weight decay (Loshchilov and Hutter, 2017)."""

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "MomentumWOptimizer",
    "extend_with_decoupled_weight_decay",
]


class DecoupledWeightDecayExtension:
    """Shrinks each variable by the share `weight_decay` before its update.

    It goes first among the bases of a class, before the optimizer that it extends.
    """

    def __init__(self, weight_decay: Any, **kwargs: Any) -> None:
        self._weight_decay = weight_decay
        self._decayed_ids: set[int] = set()
        super().__init__(**kwargs)

    @property
    def _extended(self) -> Any:
        return super()

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = tf.train.Optimizer.GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
        decay_var_list: Iterable[tf.Variable] | None = None,
    ) -> tf.Operation:
        """The optimizer's `minimize`. As in TensorFlow 1.15, it decays every variable."""
        if decay_var_list:
            tf.logging.warning("minimize ignores decay_var_list. Give it to apply_gradients.")
        return self._extended.minimize(
            loss,
            global_step,
            var_list,
            gate_gradients,
            aggregation_method,
            colocate_gradients_with_ops,
            name,
            grad_loss,
        )

    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Iterable[tf.Variable] | None = None,
    ) -> tf.Operation:
        """The optimizer's `apply_gradients`. Only `decay_var_list` decays, if it is given."""
        self._decayed_ids = {id(variable) for variable in decay_var_list or ()}
        return self._extended.apply_gradients(grads_and_vars, global_step, name)

    def _after_decay(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor | None = None) -> Any:
        if self._decayed_ids and id(var) not in self._decayed_ids:
            return tf.control_dependencies([])
        share = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        share = tf.cast(share, var.dtype.base_dtype)
        # The gradient is that of the weights before they decay.
        with tf.control_dependencies([grad]):
            if rows is None:
                decay = var.assign_sub(share * var)
            else:
                decay = tf.scatter_sub(var, rows, share * tf.gather(var, rows))
        return tf.control_dependencies([decay])

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(grad, var):
            return self._extended._apply_dense(grad, var)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(grad, var):
            return self._extended._resource_apply_dense(grad, var)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        with self._after_decay(grad.values, var, grad.indices):
            return self._extended._apply_sparse(grad, var)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        with self._after_decay(grad, var, indices):
            return self._extended._resource_apply_sparse(grad, var, indices)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of `base_optimizer` that takes `weight_decay` as its first argument."""
    bases = (DecoupledWeightDecayExtension, base_optimizer)
    return type(f"{base_optimizer.__name__}WithWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    """Adam with weight decay."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(
            weight_decay,
            learning_rate=learning_rate,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            use_locking=use_locking,
            name=name,
        )


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    """Momentum with weight decay."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(
            weight_decay,
            learning_rate=learning_rate,
            momentum=momentum,
            use_locking=use_locking,
            name=name,
            use_nesterov=use_nesterov,
        )
