"""Small functions and classes of TensorFlow 1.15 that have no successor under any name."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session

__all__ = [
    "RegisterShape",
    "_TensorLike",
    "experimental_list_devices",
    "is_sequence",
    "matrix",
    "register_dense_tensor_like_type",
    "scalar",
    "vector",
]

_TensorLike = (tf.Tensor, tf.SparseTensor, tf.IndexedSlices)
"""Their common base class is gone. Programs only gave it to `isinstance`."""


def experimental_list_devices() -> list[str]:
    """The devices' full names."""
    devices = tf.config.list_logical_devices()
    return [f"/job:localhost/replica:0/task:0{device.name}" for device in devices]


def scalar() -> tf.TensorShape:
    return tf.TensorShape([])


def vector(length: int | None) -> tf.TensorShape:
    return tf.TensorShape([length])


def matrix(rows: int | None, cols: int | None) -> tf.TensorShape:
    return tf.TensorShape([rows, cols])


def is_sequence(seq: Any) -> bool:
    return tf.nest.is_nested(seq)


def register_dense_tensor_like_type(tensor_type: type) -> None:
    """No effect: ops take any type that has a conversion function, which such a type also had."""


def try_evaluate(graph: Any, output: Any) -> Any:
    """A tensor's value, if constant folding finds it. A graph's handle must now be opened first."""
    with graph.get() as opened:
        return pywrap_tf_session.TF_TryEvaluateConstant_wrapper(opened, output)


def RegisterShape(op_type: str) -> Callable[[Any], Any]:
    """A decorator with no effect: an op's shape function has long come from its C++."""
    return lambda function: function
