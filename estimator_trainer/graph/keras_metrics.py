"""Keras metric objects in `eval_metric_ops`, as (value, update) pairs."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["as_pair", "is_keras_metric"]


def is_keras_metric(value: Any) -> bool:
    """Asks the object, because importing Keras takes seconds."""
    return hasattr(value, "update_state") and hasattr(value, "result")


def as_pair(name: str, metric: Any) -> tuple[Any, tf.Operation]:
    """Also makes the metric's variables local, so that each evaluation starts them afresh."""
    variables = [v if isinstance(v, tf.compat.v2.Variable) else v.value for v in metric.variables]
    # Keras 3 keeps no list of the ops that `update_state` built, but the graph shows them.
    updates = [
        op
        for variable in variables
        for op in variable.handle.consumers()
        if op.type.startswith("Assign") and op is not variable.initializer
    ]
    if not updates:
        raise ValueError(
            f"eval_metric_ops[{name!r}] is given no data. Have model_fn call its update_state."
        )
    names = {variable.name for variable in variables}
    for key in tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES:
        collection = tf.get_collection_ref(key)
        collection[:] = [variable for variable in collection if variable.name not in names]
    tf.get_collection_ref(tf.GraphKeys.LOCAL_VARIABLES).extend(variables)
    return metric.result(), tf.group(updates)
