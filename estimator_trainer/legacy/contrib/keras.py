"""`tf.contrib.keras`, which became `tf.keras`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    tf.keras,
    """
    activations applications backend callbacks constraints datasets initializers layers losses
    metrics models optimizers preprocessing regularizers utils
    """,
)
