"""Keras metric objects, of tf-keras or Keras 3, where a (value, update) pair is expected."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["as_pair", "is_keras_metric", "make_local"]


def is_keras_metric(value: Any) -> bool:
    """Asks the object, because importing Keras takes seconds."""
    return hasattr(value, "update_state") and hasattr(value, "result")


def make_local(name: str, metric: Any) -> None:
    """Keeps the metric's variables out of checkpoints, so that each evaluation starts afresh."""
    if not _updates(metric):
        raise ValueError(
            f"eval_metric_ops[{name!r}] is given no data. Have model_fn call its update_state."
        )
    variables = _variables(metric)
    names = {variable.name for variable in variables}
    keys = tf.GraphKeys
    for key in keys.GLOBAL_VARIABLES, keys.LOCAL_VARIABLES, keys.METRIC_VARIABLES:
        collection = tf.get_collection_ref(key)
        collection[:] = [variable for variable in collection if variable.name not in names]
        if key != keys.GLOBAL_VARIABLES:
            collection.extend(variables)


def as_pair(metric: Any) -> tuple[Any, Any]:
    """The value and the update of a Keras metric. A pair is given back as it is."""
    if not is_keras_metric(metric):
        return metric
    return metric.result(), tf.group(_updates(metric))


def _variables(metric: Any) -> list[tf.Variable]:
    return [v if isinstance(v, tf.compat.v2.Variable) else v.value for v in metric.variables]


def _updates(metric: Any) -> list[Any]:
    """The ops that the calls of `update_state` have built."""
    if hasattr(metric, "updates"):
        return metric.updates
    # Keras 3 keeps no such list, but the graph shows them.
    return [
        op
        for variable in _variables(metric)
        for op in variable.handle.consumers()
        if op.type.startswith("Assign") and op is not variable.initializer
    ]
