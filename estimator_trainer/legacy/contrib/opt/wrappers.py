"""Optimizers that add something to the step of another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training.saving.saveable_object_util import op_list_to_dict

from estimator_trainer.distributed.towers import OptimizerWrapper

__all__ = ["MovingAverageOptimizer", "VariableClippingOptimizer", "clip_gradients_by_global_norm"]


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
