"""`tf.contrib.metrics`: tf-slim's streaming metrics."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib._tf_slim import tf_slim

_STREAMING = " ".join(name for name in dir(tf_slim.metrics) if name.startswith("streaming_"))

__all__ = borrow(globals(), tf_slim.metrics, _STREAMING)
__all__ += borrow(
    globals(),
    tf_slim.metrics,
    """
    accuracy aggregate_metric_map aggregate_metrics auc_using_histogram
    auc_with_confidence_intervals cohen_kappa count f1_score precision_at_recall
    precision_recall_at_equal_thresholds recall_at_precision sparse_recall_at_top_k
    """,
)
__all__ += borrow(globals(), tf, "confusion_matrix")
__all__ += borrow(globals(), tf.sets, "set_difference set_intersection set_size set_union")
