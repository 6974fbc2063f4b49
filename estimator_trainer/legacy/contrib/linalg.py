"""`tf.contrib.linalg`, which became part of `tf.linalg`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

_OPERATORS = " ".join(name for name in dir(tf.linalg) if name.startswith("LinearOperator"))

__all__ = borrow(
    globals(), tf.linalg, f"{_OPERATORS} LinearOperatorTriL=LinearOperatorLowerTriangular"
)
