"""`tf.contrib.compiler`: `jit` and `xla`."""

from tensorflow.python.compiler import xla

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), xla, "jit xla")
