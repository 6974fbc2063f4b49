"""Optimizers that add something to the step of another, such as decoupled weight decay."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training.saving.saveable_object_util import op_list_to_dict

from estimator_trainer.distributed.towers import OptimizerWrapper
from estimator_trainer.legacy import differences

__all__ = [
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "MomentumWOptimizer",
    "MovingAverageOptimizer",
    "VariableClippingOptimizer",
    "clip_gradients_by_global_norm",
    "extend_with_decoupled_weight_decay",
]


class MovingAverageOptimizer(OptimizerWrapper):
    """Keeps a moving average of each variable that `opt` trains."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        average_decay: float = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(opt, "MovingAverage")
        self._averages = tf.train.ExponentialMovingAverage(average_decay, num_updates)
        self._is_sequential = sequential_update
        self._swapped: dict[str, tf.Variable] = {}

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        step = self._opt.apply_gradients(pairs, global_step, name)
        trained = [variable for gradient, variable in pairs if gradient is not None]
        with tf.control_dependencies([step] if self._is_sequential else []):
            averaging = self._averages.apply(trained)
        for variable in trained:
            average = self._averages.average(variable)
            self._swapped |= {variable.op.name: average, average.op.name: variable}
        return tf.group(step, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> tf.train.Saver:
        """A saver that stores each average under its variable's name, and the other way round."""
        if not self._swapped:
            raise RuntimeError("There are no averages yet. Call minimize before swapping_saver.")
        if not isinstance(var_list, dict):
            variables = tf.global_variables() if var_list is None else var_list
            var_list = op_list_to_dict(variables, convert_variable_to_tensor=False)
        swapped = tf.nest.map_structure(lambda v: self._swapped.get(v.op.name, v), var_list)
        return tf.train.Saver(swapped, name=name, **kwargs)


class VariableClippingOptimizer(OptimizerWrapper):
    """After each step, limits the norms of variables along the given axes to `max_norm`."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        vars_to_clip_dims: Mapping[tf.Variable, Sequence[int]],
        max_norm: Any,
        use_locking: bool = False,
        colocate_clip_ops_with_vars: bool = False,
        name: str = "VariableClipping",
    ) -> None:
        super().__init__(opt, name)
        self._axes = {id(variable): list(axes) for variable, axes in vars_to_clip_dims.items()}
        self._max_norm = max_norm

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        step = self._opt.apply_gradients(pairs, global_step)
        with tf.control_dependencies([step]):
            clips = [self._clip(g, v) for g, v in pairs if g is not None and id(v) in self._axes]
        return tf.group(step, *clips, name=name or self._name)

    def _clip(self, gradient: Any, variable: tf.Variable) -> tf.Tensor:
        axes = self._axes[id(variable)]
        if isinstance(gradient, tf.IndexedSlices) and 0 not in axes:
            differences.log("repeated_rows")
            rows = tf.clip_by_norm(tf.gather(variable, gradient.indices), self._max_norm, axes)
            return tf.scatter_update(variable, gradient.indices, rows)
        return variable.assign(tf.clip_by_norm(variable.read_value(), self._max_norm, axes))


def clip_gradients_by_global_norm(
    gradients_variables: Iterable[tuple[Any, tf.Variable]], clip_norm: Any = 20.0
) -> tuple[list[tuple[Any, tf.Variable]], tf.Tensor]:
    """The pairs with clipped gradients, and the norm that those had."""
    gradients, variables = zip(*gradients_variables, strict=True)
    clipped, norm = tf.clip_by_global_norm(gradients, clip_norm)
    return list(zip(clipped, variables, strict=True)), norm


class DecoupledWeightDecayExtension:
    """Shrinks each variable by the share `weight_decay` before its update (Loshchilov, 2017).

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
