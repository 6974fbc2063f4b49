"""The Conformer encoder (Gulati et al., 2020), with absolute sinusoidal positions."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.layers import dense, masked
from estimator_trainer.recipes.speech.convolution import (
    depthwise_in_time,
    reduced,
    time_frequency_conv,
)

_EXPANSION = 4


def conformer(
    features: tf.Tensor, lengths: tf.Tensor, extra: tf.Tensor | None, hp: et.HParams, training: bool
) -> list[tf.Tensor]:
    """[batch, frames, size] to the output of each block, [batch, fewer frames, dmodel].

    `extra` has a row for each output frame, and joins what the subsampling gives.
    """

    def dropped(x: tf.Tensor) -> tf.Tensor:
        return et.layers.dropout(x, 1 - hp.dropout, training=training)

    x, lengths = _subsampled(features, lengths, hp)
    x = dense(x if extra is None else tf.concat([x, extra], 2), hp.dmodel, scope="input")
    positions = tf.cast(_positions(tf.shape(x)[1], hp.dmodel), x.dtype)
    x, outputs = dropped(x), []
    for index in range(hp.num_blocks):
        with tf.variable_scope(f"block{index}"):
            x += hp.fc_factor * dropped(_feed_forward(x, "first"))
            x += dropped(_self_attention(x, positions, lengths, hp))
            x += dropped(_convolution(x, lengths, hp, training))
            x += hp.fc_factor * dropped(_feed_forward(x, "second"))
            x = layer_norm(x)
        outputs.append(x)
    return outputs


def layer_norm(x: tf.Tensor, epsilon: float = 1e-5) -> tf.Tensor:
    """Over the last axis, in float32."""
    gamma = tf.get_variable("norm/gamma", x.shape[-1:], tf.float32, tf.ones_initializer())
    beta = tf.get_variable("norm/beta", x.shape[-1:], tf.float32, tf.zeros_initializer())
    wide = tf.cast(x, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    scale = tf.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + epsilon)
    return tf.cast(tf.nn.bias_add(centred * scale * gamma, beta), x.dtype)


def hidden_past(lengths: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """[batch, size], to add to attention's scores so that padding gets no weight."""
    return (tf.sequence_mask(lengths, size, tf.float32) - 1) * 1e9


def _subsampled(
    features: tf.Tensor, lengths: tf.Tensor, hp: et.HParams
) -> tuple[tf.Tensor, tf.Tensor]:
    first = 1 if hp.reduction_factor % 2 else 2
    x, channels = features[..., None], hp.subsampling_channels or hp.dmodel
    for index, stride in enumerate((first, hp.reduction_factor // first)):
        scope, lengths = f"subsampling{index}", reduced(lengths, stride)
        x = time_frequency_conv(x, channels, (max(3, stride), 3), (stride, 2), scope)
        bias = tf.get_variable(f"{scope}/bias", [channels], x.dtype, tf.zeros_initializer())
        x = masked(tf.nn.relu(tf.nn.bias_add(x, bias)), lengths)
    return tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], x.shape[2] * channels]), lengths


def _positions(count: tf.Tensor, width: int) -> tf.Tensor:
    channels = np.arange(width)
    rates, phases = 10_000.0 ** (-(channels // 2 * 2) / width), channels % 2 * np.pi / 2
    frames = tf.cast(tf.range(count), tf.float32)[:, None]
    return tf.sin(frames * rates.astype(np.float32) + phases.astype(np.float32))


def _feed_forward(x: tf.Tensor, scope: str) -> tf.Tensor:
    with tf.variable_scope(scope):
        hidden = dense(layer_norm(x), _EXPANSION * x.shape[2], scope="hidden")
        return dense(tf.nn.swish(hidden), x.shape[2], scope="output")


def _self_attention(
    x: tf.Tensor, positions: tf.Tensor, lengths: tf.Tensor, hp: et.HParams
) -> tf.Tensor:
    batch, time, width = tf.shape(x)[0], tf.shape(x)[1], hp.num_heads * hp.head_size
    with tf.variable_scope("attention"):
        joined = dense(layer_norm(x) + positions, 3 * width, scope="inputs")
        joined = tf.reshape(joined, [batch, time, 3, hp.num_heads, hp.head_size])
        queries, keys, values = tf.unstack(tf.transpose(joined, [2, 0, 3, 1, 4]))
        scores = tf.matmul(queries * hp.head_size**-0.5, keys, transpose_b=True)
        weights = tf.nn.softmax(
            tf.cast(scores, tf.float32) + hidden_past(lengths, time)[:, None, None]
        )
        heads = tf.transpose(tf.matmul(tf.cast(weights, x.dtype), values), [0, 2, 1, 3])
        return dense(tf.reshape(heads, [batch, time, width]), hp.dmodel, scope="output")


def _convolution(x: tf.Tensor, lengths: tf.Tensor, hp: et.HParams, training: bool) -> tf.Tensor:
    with tf.variable_scope("convolution"):
        values, gates = tf.split(dense(layer_norm(x), 2 * hp.dmodel, scope="gated"), 2, 2)
        x = depthwise_in_time(masked(values * tf.sigmoid(gates), lengths), hp.kernel_size, "taps")
        x = et.layers.batch_norm(
            x, training=training, decay=hp.bn_momentum, epsilon=hp.bn_epsilon, scale=True
        )
        return dense(tf.nn.swish(x), hp.dmodel, scope="output")
