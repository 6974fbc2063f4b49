"""`tf.contrib.deprecated`: the summaries of TensorFlow 0, which take a tag."""

from tensorflow.python.ops import logging_ops

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    logging_ops,
    "audio_summary histogram_summary image_summary merge_all_summaries merge_summary "
    "scalar_summary",
)
