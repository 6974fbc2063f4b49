"""LARC, layer-wise adaptive rate control (You, Gitman and Ginsburg, 2017)."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.distributed.towers import Gradients

__all__ = ["larc"]

_TINY = 1e-7


def larc(
    pairs: Gradients, rate: float | tf.Tensor, eta: float = 0.001, *, summarize: bool = False
) -> Gradients:
    """Shrinks each gradient until a plain step moves its variable by at most `eta` of its norm.

    Give it to `create_train_op` as `transform`. `summarize` plots each variable's factor.
    """
    result = []
    for gradient, variable in pairs:
        wide = tf.cast(tf.convert_to_tensor(gradient), tf.float32)
        allowed = eta * tf.norm(tf.cast(variable, tf.float32))
        # A schedule may end at a rate of 0, and a bias starts at a norm of 0.
        step = tf.maximum(rate * (tf.norm(wide) + _TINY), 1e-30)
        factor = tf.clip_by_value(allowed / step, _TINY, 1.0)
        if summarize:
            summaries.scalar(f"larc/{variable.op.name}", factor)
        result.append((tf.cast(wide * factor, gradient.dtype), variable))
    return result
