"""Loading TensorFlow for an old program, and making it behave as that program's release did."""

import functools
import warnings
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
import tf_keras
from numpy.typing import NDArray
from tensorflow.python.ops import resource_variable_ops
from tf_keras.src.engine import base_layer_v1

from estimator_trainer.cli.runtime import keep_freed_memory
from estimator_trainer.graph.tuning.session import tune_all_sessions
from estimator_trainer.legacy import api, servers

__all__ = ["KERAS_VERSION_1", "KERAS_VERSION_2", "VERSION_1", "VERSION_2", "start"]

VERSION_1 = "1.15.5"
VERSION_2 = "2.15.1"
KERAS_VERSION_1 = "2.2.4-tf"
KERAS_VERSION_2 = "2.15.0"

_VARIABLE_ARGUMENTS = (
    "initial_value",
    "trainable",
    "collections",
    "validate_shape",
    "caching_device",
    "name",
    "variable_def",
    "dtype",
)


@functools.cache
def start(generation: int) -> None:
    """Called before a program gets its first name of TensorFlow's."""
    keep_freed_memory()
    tune_all_sessions()
    servers.protect_all()
    if generation == 1:
        _disable_v2_behaviour()
        _take_whole_floats_as_sizes()
        _take_variable_arguments_in_the_old_order()
        resource_variable_ops.BaseResourceVariable.initialized_value = _initialized_value
        _restore_keras_methods()
        api.restore()
        # tf-keras would say so at every layer, of a program that is not going to be rewritten.
        warnings.filterwarnings("ignore", r"`(tf\.layers|tf\.nn\.rnn_cell|layer)\..* is deprecated")


def _disable_v2_behaviour() -> None:
    """Without its warning that it is deprecated, which the program can do nothing about."""
    verbosity = tf.get_logger().level
    tf.get_logger().setLevel("ERROR")
    tf.disable_v2_behavior()
    tf.get_logger().setLevel(verbosity)


def _take_whole_floats_as_sizes() -> None:
    """Programs that were born in Python 2 have sizes such as `units / 2`."""
    initialise = tf.Dimension.__init__

    def initialise_leniently(self: tf.Dimension, value: Any) -> None:
        is_whole_float = isinstance(value, float | np.floating) and value.is_integer()
        initialise(self, int(value) if is_whole_float else value)

    tf.Dimension.__init__ = initialise_leniently


def _take_variable_arguments_in_the_old_order() -> None:
    """`tf.Variable` still documents `collections` as its third argument, but reads another."""
    create = tf.Variable._variable_call.__func__

    def create_by_names(kind: type, *args: Any, **kwargs: Any) -> Any:
        return create(kind, **dict(zip(_VARIABLE_ARGUMENTS, args, strict=False)), **kwargs)

    tf.Variable._variable_call = classmethod(create_by_names)


def _initialized_value(variable: Any) -> tf.Tensor:
    """For starting one variable from another. Only reference variables still have it."""
    with tf.init_scope():
        is_ready = tf.is_variable_initialized(variable)
        return tf.cond(is_ready, variable.read_value, lambda: variable.initial_value)


def _restore_keras_methods() -> None:
    """Adds the methods that Keras had in TensorFlow 1.15, and that tf-keras has dropped."""
    # A layer takes the second base class in place of the first when it is made in graph mode.
    for layer in tf_keras.layers.Layer, base_layer_v1.Layer:
        layer.apply = _apply
    tf_keras.Sequential.predict_classes = _predict_classes
    tf_keras.Sequential.predict_proba = _predict_proba


def _apply(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return self(inputs, *args, **kwargs)


def _predict_proba(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    return self.predict(x, batch_size=batch_size, verbose=verbose)


def _predict_classes(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> NDArray[Any]:
    probabilities = _predict_proba(self, x, batch_size, verbose)
    if probabilities.shape[-1] == 1:
        return (probabilities > 0.5).astype(np.int32)
    return probabilities.argmax(axis=-1)
