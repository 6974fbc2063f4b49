"""`tf.contrib.staging`: a buffer that keeps tensors on a device between steps."""

from tensorflow.python.ops import data_flow_ops

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), data_flow_ops, "MapStagingArea StagingArea")
