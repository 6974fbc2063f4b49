"""The loss of a padded batch of sequences."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError


def sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Weighted cross-entropy of [batch, time, classes] logits for [batch, time] targets.

    Along the axes that are reduced, `average_across_*` divides the sum by that of the weights,
    and `sum_over_*` by the number of weights that are not zero.
    """
    averages = average_across_batch or average_across_timesteps
    if averages and (sum_over_batch or sum_over_timesteps):
        raise UserError("To use a sum_over_* option, turn off both average_across_* options.")
    with tf.name_scope(name, "sequence_loss"):
        logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
        for tensor, rank in (logits, 3), (targets, 2), (weights, 2):
            if tensor.shape.rank not in (rank, None):
                raise UserError(
                    "sequence_loss takes [batch, time, classes], [batch, time] and [batch, time], "
                    f"not {logits.shape}, {targets.shape} and {weights.shape}."
                )
        shape = tf.shape(logits)
        classes = tf.dimension_value(logits.shape[-1]) or shape[2]
        loss_function = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        losses = loss_function(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, classes])
        )
        losses *= tf.reshape(weights, [-1])

        over_batch = average_across_batch or sum_over_batch
        over_time = average_across_timesteps or sum_over_timesteps
        if over_batch and over_time:
            axis = None
        else:
            losses = tf.reshape(losses, shape[:2])
            if not (over_batch or over_time):
                return losses
            axis = 0 if over_batch else 1
        counts = weights if averages else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        return tf.div_no_nan(tf.reduce_sum(losses, axis), tf.reduce_sum(counts, axis))
