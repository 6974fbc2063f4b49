"""Optimizers in the forms that canned estimators and heads take them."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras

from estimator_trainer.errors import UserError, did_you_mean

_legacy = tf_keras.optimizers.legacy
_BY_NAME = {  # Version 1's and version 2's.
    "Adagrad": (tf.train.AdagradOptimizer, _legacy.Adagrad),
    "Adam": (tf.train.AdamOptimizer, _legacy.Adam),
    "Ftrl": (tf.train.FtrlOptimizer, _legacy.Ftrl),
    "RMSProp": (tf.train.RMSPropOptimizer, _legacy.RMSprop),
    "SGD": (tf.train.GradientDescentOptimizer, _legacy.SGD),
}
_CLIPPING = ("clipnorm", "clipvalue", "global_clipnorm")
_NOT_IN_GRAPHS = ("weight_decay", "use_ema", "loss_scale_factor", "gradient_accumulation_steps")
_USE_LEGACY = "Use an optimizer of tf_keras.optimizers.legacy or tf.compat.v1.train."


def check_optimizer(opt: Any) -> None:
    """Raises `UserError` for an unknown name, before any graph is built."""
    if isinstance(opt, str) and opt not in _BY_NAME:
        raise UserError(
            f"There is no optimizer called {opt!r}.{did_you_mean(opt, _BY_NAME)} "
            f"The names are {', '.join(_BY_NAME)}."
        )


def train_optimizer(opt: Any, learning_rate: float | None = None) -> Any:
    """Version 1's optimizer for a name, an optimizer, or a function that makes one.

    Args:
        learning_rate: Needed with a name, and unused otherwise.
    """
    check_optimizer(opt)
    if not isinstance(opt, str):
        return _unused(opt)
    if not learning_rate:
        raise UserError(f"An optimizer given by name, here {opt!r}, needs a learning_rate.")
    return _BY_NAME[opt][0](learning_rate=learning_rate)


def keras_optimizer(opt: Any, learning_rate: float | None = None) -> Any:
    """As `train_optimizer`, but a name means Keras's optimizer, by default at Keras's rate."""
    check_optimizer(opt)
    if not isinstance(opt, str):
        return _unused(opt)
    kind = _BY_NAME[opt][1]
    return kind(learning_rate=learning_rate) if learning_rate else kind()


def for_graphs(optimizer: Any) -> Any:
    """`optimizer` if it works in a graph, or else its legacy Keras counterpart."""
    if isinstance(optimizer, tf.train.Optimizer | _legacy.Optimizer):
        return optimizer
    kind = type(optimizer)
    if not hasattr(optimizer, "apply_gradients"):
        raise UserError(f"{optimizer!r} is not an optimizer. {_USE_LEGACY}")
    namesake = getattr(_legacy, kind.__name__, None)
    if namesake is None or not _is_from_keras(kind):
        raise UserError(
            f"The optimizer {kind.__module__}.{kind.__name__} cannot run in an estimator's "
            f"graph. {_USE_LEGACY}"
        )
    config = optimizer.get_config()
    if lacking := [setting for setting in _NOT_IN_GRAPHS if config.get(setting)]:
        raise UserError(
            f"The optimizer {kind.__module__}.{kind.__name__} cannot use {lacking[0]} in an "
            f"estimator's graph. Leave that setting out."
        )
    known = {*inspect.signature(namesake).parameters, *_CLIPPING} - {"name", "learning_rate"}
    settings = {key: value for key, value in config.items() if key in known and value is not None}
    return namesake(learning_rate=_learning_rate(optimizer, config), **settings)


def minimize(
    optimizer: Any, loss: tf.Tensor, variables: Sequence[tf.Variable] | None, *, counts_steps: bool
) -> tf.Operation:
    """One update of `variables`, by default all that are trainable.

    With `counts_steps`, it adds one to the global step.
    """
    step = tf.train.get_global_step() if counts_steps else None
    variables = tf.trainable_variables() if variables is None else list(variables)
    if isinstance(optimizer, tf.train.Optimizer):
        return optimizer.minimize(loss, global_step=step, var_list=variables)
    if step is not None:
        optimizer.iterations = step
    if tf.distribute.get_loss_reduction() == tf.distribute.ReduceOp.MEAN:
        # Keras's optimizers add up the replicas' gradients, whatever the loss.
        loss /= tf.distribute.get_strategy().num_replicas_in_sync
    return tf.group(optimizer.get_updates(loss, variables))


def _unused(opt: Any) -> Any:
    if callable(opt):
        return for_graphs(opt())
    # A Keras optimizer keeps the variables of the first graph that it serves.
    return copy.deepcopy(opt) if isinstance(opt, _legacy.Optimizer) else for_graphs(opt)


def _learning_rate(optimizer: Any, config: dict[str, Any]) -> Any:
    given = optimizer._learning_rate  # The public attribute is a schedule's present value.
    if not callable(given):
        return config["learning_rate"]
    if isinstance(given, tf_keras.optimizers.schedules.LearningRateSchedule):
        return given
    return _ForeignSchedule(given) if hasattr(given, "get_config") else given


class _ForeignSchedule(tf_keras.optimizers.schedules.LearningRateSchedule):
    """A schedule of Keras 3, which tf-keras would call with no step."""

    def __init__(self, schedule: Any) -> None:
        self._schedule = schedule

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self._schedule(step)


def _is_from_keras(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("keras", "tf_keras")
