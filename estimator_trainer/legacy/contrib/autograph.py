"""`tf.contrib.autograph`, which became `tf.autograph`."""

from tensorflow.python.autograph.impl import api

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), api, "convert do_not_convert to_code to_graph")
