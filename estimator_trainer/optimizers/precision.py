"""Mixed precision: compute in 16 bits, and keep and update the weights in float32."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES

__all__ = [
    "FP32_MASTER_COPIES",
    "LossScale",
    "all_finite",
    "has_float16_weights",
    "mixed_precision",
]

FP32_MASTER_COPIES = "FP32_MASTER_COPIES"
"""The collection of the float32 variables behind 16-bit weights."""

_FLOAT16_WEIGHTS = ("estimator_trainer", "float16_weights")
_FIRST_SCALE = 2.0**15
_MAX_SCALE = 2.0**24
_STEPS_TO_DOUBLE = 2000

_Pairs = Sequence[tuple[Any, tf.Variable]]


@contextlib.contextmanager
def mixed_precision() -> Iterator[None]:
    """A scope where 16-bit weights from `get_variable` are casts of float32 masters.

    The master has the name asked for, and the regulariser, the gradient and the optimizer's slots
    are its own. So a checkpoint serves any precision.
    """
    scope = tf.get_variable_scope()
    with tf.variable_scope(scope, custom_getter=_cast_of_master, auxiliary_name_scope=False):
        yield


def has_float16_weights() -> bool:
    """Whether the default graph needs loss scaling. bfloat16 has float32's range, and does not."""
    return bool(tf.get_collection(_FLOAT16_WEIGHTS))


def all_finite(pairs: _Pairs) -> tf.Tensor:
    """Whether no gradient has overflowed."""
    values = [g.values if isinstance(g, tf.IndexedSlices) else g for g, _ in pairs]
    return tf.reduce_all([tf.reduce_all(tf.is_finite(value)) for value in values])


class LossScale:
    """A factor that keeps float16 gradients from vanishing.

    It halves after each overflow and doubles after 2,000 steps without one.
    """

    def __init__(self) -> None:
        with tf.variable_scope("loss_scale", reuse=tf.AUTO_REUSE):
            self._scale = _state("scale", _FIRST_SCALE)
            self._good_steps = _state("good_steps", 0)
        self._value = self._scale.read_value()

    def scaled(self, loss: tf.Tensor) -> tf.Tensor:
        return tf.cast(loss, tf.float32) * self._value

    def unscaled(self, pairs: _Pairs) -> list[tuple[Any, tf.Variable]]:
        return [(tf.scalar_mul(tf.cast(1 / self._value, g.dtype), g), v) for g, v in pairs]

    def update(self, pairs: _Pairs) -> tf.Operation:
        """The op that adapts the scale to this step's gradients."""
        summaries.scalar("loss_scale", self._value)
        finite = all_finite(pairs)
        good_steps = tf.where(finite, self._good_steps + 1, 0)
        factor = tf.where(finite, tf.where(good_steps >= _STEPS_TO_DOUBLE, 2.0, 1.0), 0.5)
        return tf.group(
            self._scale.assign(tf.clip_by_value(self._value * factor, 1.0, _MAX_SCALE)),
            self._good_steps.assign(good_steps % _STEPS_TO_DOUBLE),
        )


def _state(name: str, value: float) -> tf.Variable:
    return tf.get_variable(
        name,
        initializer=value,
        dtype=tf.int32 if isinstance(value, int) else tf.float32,
        trainable=False,
        collections=[tf.GraphKeys.GLOBAL_VARIABLES, OPTIONAL_VARIABLES],
        use_resource=True,
    )


def _cast_of_master(getter: Callable[..., Any], name: str, **kwargs: Any) -> Any:
    dtype = kwargs.get("dtype")
    if dtype not in (tf.float16, tf.bfloat16) or kwargs.get("trainable") is False:
        return getter(name, **kwargs)
    initializer = kwargs.get("initializer")
    if initializer is not None and not callable(initializer):
        kwargs["initializer"] = tf.cast(initializer, tf.float32)
    master = getter(name, **kwargs | {"dtype": tf.float32})
    if not any(known is master for known in tf.get_collection(FP32_MASTER_COPIES)):
        tf.add_to_collection(FP32_MASTER_COPIES, master)
    if dtype == tf.float16:
        tf.add_to_collection(_FLOAT16_WEIGHTS, master)
    return tf.cast(master, dtype)
