"""Loading TensorFlow for an old program, and making it behave as that program's release did."""

import functools
import warnings

import tensorflow.compat.v1 as tf

from estimator_trainer.cli.runtime import keep_freed_memory
from estimator_trainer.graph.tuning.session import tune_all_sessions
from estimator_trainer.legacy import api, servers

__all__ = ["KERAS_VERSION_1", "KERAS_VERSION_2", "VERSION_1", "VERSION_2", "start"]

VERSION_1 = "1.15.5"
VERSION_2 = "2.15.1"
KERAS_VERSION_1 = "2.2.4-tf"
KERAS_VERSION_2 = "2.15.0"


@functools.cache
def start(generation: int) -> None:
    """Called before a program gets its first name of TensorFlow's."""
    keep_freed_memory()
    tune_all_sessions()
    servers.protect_all()
    if generation == 1:
        _disable_v2_behaviour()
        api.restore()
        # tf-keras would say so at every layer, of a program that is not going to be rewritten.
        warnings.filterwarnings("ignore", r"`(tf\.layers|tf\.nn\.rnn_cell|layer)\..* is deprecated")


def _disable_v2_behaviour() -> None:
    """Without its warning that it is deprecated, which the program can do nothing about."""
    verbosity = tf.get_logger().level
    tf.get_logger().setLevel("ERROR")
    tf.disable_v2_behavior()
    tf.get_logger().setLevel(verbosity)
