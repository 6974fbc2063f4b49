"""`tf.contrib.nccl`: reductions across GPUs."""

from tensorflow.python.ops import nccl_ops

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), nccl_ops, "all_max all_min all_prod all_sum broadcast reduce_sum")
