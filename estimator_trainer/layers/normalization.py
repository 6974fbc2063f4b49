"""Batch normalisation, as tf-slim's fused `batch_norm` did it."""

import tensorflow.compat.v1 as tf

__all__ = ["batch_norm"]


def batch_norm(
    inputs: tf.Tensor,
    *,
    training: bool,
    decay: float | None = 0.999,
    epsilon: float = 0.001,
    scale: bool = False,
    scope: str = "BatchNorm",
) -> tf.Tensor:
    """Normalises over every axis but the last.

    The variables are `beta`, `moving_mean`, `moving_variance` and, with `scale`, `gamma`. In
    training, the updates of the moving statistics join the collection `UPDATE_OPS`. A `decay`
    of None rises from 0 to 0.99 with the global step, so that a short run's statistics are right.
    """
    channels = int(inputs.shape[-1])
    zeros, ones = tf.zeros_initializer(), tf.ones_initializer()
    with tf.variable_scope(scope):
        beta = tf.get_variable("beta", [channels], tf.float32, zeros)
        gamma = tf.get_variable("gamma", [channels], tf.float32, ones) if scale else None
        mean = tf.get_variable("moving_mean", [channels], tf.float32, zeros, trainable=False)
        variance = tf.get_variable("moving_variance", [channels], tf.float32, ones, trainable=False)
        is_image = inputs.shape.rank == 4
        outputs, batch_mean, batch_variance = tf.nn.fused_batch_norm(
            inputs if is_image else tf.reshape(inputs, [-1, 1, 1, channels]),
            tf.ones([channels]) if gamma is None else gamma,
            beta,
            mean=None if training else mean,
            variance=None if training else variance,
            epsilon=epsilon,
            is_training=training,
        )
        if training:
            if decay is None:
                step = tf.cast(tf.train.get_or_create_global_step(), tf.float32)
                decay = tf.minimum(0.99, step / (step + 10))
            for moving, batch in (mean, batch_mean), (variance, batch_variance):
                update = tf.assign_sub(moving, (moving - batch) * (1 - decay))
                tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update.op)
        if not is_image:
            outputs = tf.reshape(outputs, tf.shape(inputs))
            outputs.set_shape(inputs.shape)
        return outputs
