"""Mixed precision: compute in 16 bits, and keep and update the weights in float32."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES
from estimator_trainer.cpu import cpu_has_bfloat16
from estimator_trainer.graph.model import current_config
from estimator_trainer.logs import logger

FP32_MASTER_COPIES = "FP32_MASTER_COPIES"
"""The collection of the float32 variables behind 16-bit weights."""

_FLOAT16_WEIGHTS = ("estimator_trainer", "float16_weights")
_FIRST_SCALE = 2.0**15
_MAX_SCALE = 2.0**24
_STEPS_TO_DOUBLE = 2000
_TIMED_RUNS = 3
# A smaller gain than this may be the clock's noise, and isn't worth the rounding.
_LEAST_SPEED_UP = 1.15
_FIRST_BFLOAT16_GPU = (8, 0)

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


def faster_precision(build_sample: Callable[[tf.DType], Any]) -> tf.DType:
    """bfloat16 if it is clearly the faster on the device that computes, and otherwise float32.

    That a device has the instructions promises no speed, so there both are timed. A deterministic
    run gets float32, since a timing could come out otherwise when it is resumed.

    Args:
        build_sample: Builds a small but typical piece of work in the given type, in a new default
            graph, and returns what to fetch.
    """
    config = current_config()
    if (config and config.deterministic) or not _device_has_bfloat16():
        return tf.float32
    with tf.Graph().as_default(), tf.Session(config=config and config.session_config) as session:
        tf.train.create_global_step()
        samples = {}
        for dtype in tf.float32, tf.bfloat16:
            with tf.variable_scope(dtype.name):
                samples[dtype] = build_sample(dtype)
        session.run(tf.global_variables_initializer())
        secs = dict.fromkeys(samples, float("inf"))
        for _ in range(_TIMED_RUNS):  # In turn, so that other work on the machine slows both.
            for dtype, sample in samples.items():
                start = time.perf_counter()
                session.run(sample)
                secs[dtype] = min(secs[dtype], time.perf_counter() - start)
    speed_up = secs[tf.float32] / secs[tf.bfloat16]
    chosen = tf.bfloat16 if speed_up > _LEAST_SPEED_UP else tf.float32
    logger().info("Using %s: bfloat16 is %.2f times as fast as float32.", chosen.name, speed_up)
    return chosen


def _device_has_bfloat16() -> bool:
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return details.get("compute_capability", (0, 0)) >= _FIRST_BFLOAT16_GPU
    return cpu_has_bfloat16()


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
