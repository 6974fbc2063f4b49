"""`tf.contrib.stateless`, which became part of `tf.random`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    tf.random,
    """
    stateless_multinomial stateless_random_normal=stateless_normal
    stateless_random_uniform=stateless_uniform stateless_truncated_normal
    """,
)
