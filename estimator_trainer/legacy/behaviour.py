"""Loading TensorFlow for an old program, and making it behave as that program's release did."""

import functools

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy import old_keras

__all__ = ["KERAS_VERSION_1", "KERAS_VERSION_2", "VERSION_1", "VERSION_2", "start"]

VERSION_1 = "1.15.5"
VERSION_2 = "2.15.1"
KERAS_VERSION_1 = "2.2.4-tf"
KERAS_VERSION_2 = "2.15.0"


@functools.cache
def start(generation: int) -> None:
    """Called before a program gets its first name of TensorFlow's."""
    if generation == 1:
        # It warns that it is deprecated, which the program can do nothing about.
        verbosity = tf.get_logger().level
        tf.get_logger().setLevel("ERROR")
        tf.disable_v2_behavior()
        tf.get_logger().setLevel(verbosity)
        old_keras.restore_methods()
