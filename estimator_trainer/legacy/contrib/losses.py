"""`tf.contrib.losses`: tf-slim's losses, which take the predictions first."""

from estimator_trainer.legacy.contrib._borrow import borrow
from estimator_trainer.legacy.contrib._tf_slim import tf_slim

__all__ = borrow(
    globals(),
    tf_slim.losses,
    """
    absolute_difference add_loss compute_weighted_loss cosine_distance get_losses
    get_regularization_losses get_total_loss hinge_loss log_loss mean_pairwise_squared_error
    mean_squared_error metric_learning sigmoid_cross_entropy softmax_cross_entropy
    sparse_softmax_cross_entropy
    """,
)
