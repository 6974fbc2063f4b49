"""`tf.contrib.nn`: activations and losses that never reached `tf.nn`."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import nn_impl, nn_ops

from ._borrow import borrow

__all__ = [
    "alpha_dropout",
    "deprecated_flipped_sigmoid_cross_entropy_with_logits",
    "deprecated_flipped_softmax_cross_entropy_with_logits",
    "deprecated_flipped_sparse_softmax_cross_entropy_with_logits",
    "sampled_sparse_softmax_loss",
    "scaled_softplus",
]
__all__ += borrow(globals(), {nn_ops: "conv1d_transpose nth_element"})

_SELU_FLOOR = -1.7580993408473766


def alpha_dropout(
    x: Any,
    keep_prob: Any,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for SELU (Klambauer et al., 2017)."""
    with tf.name_scope(name, "alpha_dropout"):
        x = tf.convert_to_tensor(x)
        keep_prob = tf.cast(keep_prob, x.dtype)
        shape = tf.shape(x) if noise_shape is None else noise_shape
        kept = tf.floor(keep_prob + tf.random_uniform(shape, seed=seed, dtype=x.dtype))
        dropped_mean = _SELU_FLOOR * (1 - keep_prob)
        variance = keep_prob * (1 + _SELU_FLOOR * dropped_mean)
        return (x * kept + _SELU_FLOOR * (1 - kept) - dropped_mean) * tf.rsqrt(variance)


def scaled_softplus(x: Any, alpha: Any, clip: Any = None, name: str | None = None) -> tf.Tensor:
    """A softplus that nears ReLU as `alpha` nears 0, at most `clip`."""
    with tf.name_scope(name, "scaled_softplus"):
        y = alpha * tf.nn.softplus(tf.convert_to_tensor(x) / alpha)
        return y if clip is None else tf.minimum(y, clip)


def sampled_sparse_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str = "sampled_sparse_softmax_loss",
) -> tf.Tensor:
    """The sampled softmax loss, for one true class in each example."""
    return nn_impl.sampled_softmax_loss(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        1,
        sampled_values,
        remove_accidental_hits,
        partition_strategy,
        name,
    )


def deprecated_flipped_sigmoid_cross_entropy_with_logits(
    logits: Any, targets: Any, name: str | None = None
) -> tf.Tensor:
    """The loss of `tf.nn`, with the logits first."""
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits, name=name)


def deprecated_flipped_softmax_cross_entropy_with_logits(
    logits: Any, labels: Any, dim: int = -1, name: str | None = None
) -> tf.Tensor:
    """The loss of `tf.nn`, with the logits first."""
    return tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits, dim=dim, name=name)


def deprecated_flipped_sparse_softmax_cross_entropy_with_logits(
    logits: Any, labels: Any, name: str | None = None
) -> tf.Tensor:
    """The loss of `tf.nn`, with the logits first."""
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name=name)
