"""`tf.contrib.lite`, which became `tf.lite`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(), tf.lite, "Interpreter OpsSet TFLiteConverter TocoConverter constants toco_convert"
)
