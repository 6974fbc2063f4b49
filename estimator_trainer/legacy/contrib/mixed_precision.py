"""`tf.contrib.mixed_precision`: loss scaling, with the variables that old checkpoints have."""

import abc
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.distributed.towers import OptimizerWrapper

__all__ = [
    "ExponentialUpdateLossScaleManager",
    "FixedLossScaleManager",
    "LossScaleManager",
    "LossScaleOptimizer",
]


class LossScaleManager(abc.ABC):
    """Chooses the factor by which the loss is multiplied."""

    @abc.abstractmethod
    def get_loss_scale(self) -> Any:
        """The factor, a float32 scalar."""

    @abc.abstractmethod
    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        """An op to run after each step, given whether all its gradients were finite."""


class FixedLossScaleManager(LossScaleManager):
    """One factor throughout."""

    def __init__(self, loss_scale: float) -> None:
        if loss_scale < 1:
            raise ValueError(f"loss_scale takes 1 or more, not {loss_scale}.")
        self._scale = tf.constant(loss_scale, tf.float32)

    def get_loss_scale(self) -> tf.Tensor:
        return self._scale

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        return tf.no_op()


class ExponentialUpdateLossScaleManager(LossScaleManager):
    """Raises the factor after a run of finite steps, and lowers it after some overflows."""

    def __init__(
        self,
        init_loss_scale: float,
        incr_every_n_steps: int,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2,
        decr_ratio: float = 0.8,
    ) -> None:
        self._raise_after, self._raise_by = incr_every_n_steps, incr_ratio
        self._lower_after, self._lower_by = decr_every_n_nan_or_inf, decr_ratio
        self._scale = tf.Variable(float(init_loss_scale), trainable=False, name="loss_scale")
        self._good_steps = tf.Variable(0, trainable=False, name="good_steps")
        self._bad_steps = tf.Variable(0, trainable=False, name="bad_steps")

    def get_loss_scale(self) -> tf.Variable:
        return self._scale

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        good = tf.where(finite_grads, self._good_steps + 1, 0)
        bad = self._bad_steps + tf.where(finite_grads, 0, 1)
        raises, lowers = good >= self._raise_after, bad >= self._lower_after
        higher = self._scale * self._raise_by
        scale = tf.where(raises & tf.is_finite(higher), higher, self._scale)
        scale = tf.where(lowers, tf.maximum(self._scale * self._lower_by, 1.0), scale)
        return tf.group(
            self._scale.assign(scale),
            self._good_steps.assign(tf.where(raises | lowers, 0, good)),
            self._bad_steps.assign(tf.where(raises | lowers, 0, bad)),
        )


class LossScaleOptimizer(OptimizerWrapper):
    """Takes the gradients of a scaled loss, and skips the steps in which one overflows."""

    def __init__(self, opt: tf.train.Optimizer, loss_scale_manager: LossScaleManager) -> None:
        super().__init__(opt, "LossScale")
        self._loss_scale_manager = loss_scale_manager

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> Any:
        scale = self._loss_scale_manager.get_loss_scale()

        def scaled_loss() -> tf.Tensor:
            value = loss() if callable(loss) else loss
            return value * tf.cast(scale, value.dtype.base_dtype)

        def unscaled(gradient: Any) -> Any:
            if isinstance(gradient, tf.IndexedSlices):
                values = unscaled(gradient.values)
                return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
            return None if gradient is None else gradient * tf.cast(1 / scale, gradient.dtype)

        target = scaled_loss if tf.executing_eagerly() else scaled_loss()
        pairs = self._opt.compute_gradients(target, *args, **kwargs)
        return [(unscaled(gradient), variable) for gradient, variable in pairs]

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        values = [getattr(g, "values", g) for g, _ in pairs if g is not None]
        finite = tf.reduce_all([tf.reduce_all(tf.is_finite(value)) for value in values])
        step = tf.cond(
            finite, lambda: tf.group(self._opt.apply_gradients(pairs, global_step, name)), tf.no_op
        )
        return tf.group(step, self._loss_scale_manager.update_loss_scale(finite))
