"""Dropout that a resumed run repeats exactly."""

import tensorflow.compat.v1 as tf

from estimator_trainer.layers.seeds import step_seed

__all__ = ["dropout"]


def dropout(inputs: tf.Tensor, keep_prob: float, *, training: bool) -> tf.Tensor:
    """Keeps each element with probability `keep_prob`, scaled so that the mean stays the same.

    The mask depends only on the graph's seed, the global step and the layer's place in the graph.
    """
    if not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be above 0 and at most 1, not {keep_prob}.")
    if not training or keep_prob == 1:
        return inputs
    # Random bits are the main cost, so each element gets no more than it needs.
    dtype = tf.uint8 if (keep_prob * 256).is_integer() else tf.uint16
    levels, per_word = dtype.max + 1, 4 // dtype.size
    threshold = min(max(round(keep_prob * levels), 1), dtype.max)
    with tf.name_scope("dropout") as place:
        size = tf.size(inputs)
        words = tf.random.stateless_uniform(
            [(size + per_word - 1) // per_word], step_seed(place), None, None, tf.int32
        )
        draws = tf.reshape(tf.bitcast(words, dtype), [-1])[:size]
        keep = tf.reshape(draws < threshold, tf.shape(inputs))
        outputs = inputs * (tf.cast(keep, inputs.dtype) * (levels / threshold))
        outputs.set_shape(inputs.shape)
        return outputs
