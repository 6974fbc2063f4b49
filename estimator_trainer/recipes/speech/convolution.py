"""Convolutions along time whose result does not depend on how long the batch is padded.

TensorFlow's SAME padding moves with the padded length when there is a stride, so time is padded
here. A stride of s turns n frames into ceil(n / s).
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf


def reduced(lengths: tf.Tensor, stride: int) -> tf.Tensor:
    return (lengths + stride - 1) // stride


def time_frequency_conv(
    x: tf.Tensor, channels: int, size: tuple[int, int], strides: tuple[int, int], scope: str
) -> tf.Tensor:
    """[batch, time, bands, depth] to [batch, fewer, fewer, channels], with no bias."""
    (frames, bands), depth, dtype = size, x.shape[3], x.dtype
    initializer = tf.glorot_normal_initializer()
    kernel = tf.get_variable(f"{scope}/kernel", [*size, depth, channels], dtype, initializer)
    if not tf.config.get_visible_devices("GPU"):
        # A CPU's float16 convolution is five times slower, and sums in float16 too.
        x, kernel = tf.cast(x, tf.float32), tf.cast(kernel, tf.float32)
    length = tf.shape(x)[1]
    x = tf.pad(x, [[0, 0], [(frames - 1) // 2, frames // 2], [0, 0], [0, 0]])
    if strides[0] > 1 or depth == 1:
        return tf.cast(_same_in_frequency(x, kernel, strides), dtype)
    # One wide convolution along frequency, summed over time, is nearly twice as fast.
    wide = tf.reshape(tf.transpose(kernel, [1, 2, 0, 3]), [1, bands, depth, frames * channels])
    taps = tf.split(_same_in_frequency(x, wide, strides), frames, 3)
    terms = [tf.slice(tap, [0, i, 0, 0], [-1, length, -1, -1]) for i, tap in enumerate(taps)]
    result = tf.add_n(terms)
    result.set_shape([None, None, *taps[0].shape[2:]])
    return tf.cast(result, dtype)


def depthwise_in_time(x: tf.Tensor, width: int, scope: str) -> tf.Tensor:
    """[batch, time, depth], each channel by its own float32 filter."""
    initializer = tf.random_normal_initializer(stddev=width**-0.5)
    kernel = tf.get_variable(f"{scope}/kernel", [1, width, x.shape[2], 1], tf.float32, initializer)
    images = tf.expand_dims(tf.cast(x, tf.float32), 1)
    result = tf.nn.depthwise_conv2d(images, kernel, [1, 1, 1, 1], "SAME")
    return tf.cast(tf.squeeze(result, 1), x.dtype)


def _same_in_frequency(x: tf.Tensor, kernel: tf.Tensor, strides: tuple[int, int]) -> tf.Tensor:
    bands, size, stride = x.shape[2], kernel.shape[1], strides[1]
    extra = max((-(-bands // stride) - 1) * stride + size - bands, 0)
    padding = [[0, 0], [0, 0], [extra // 2, extra - extra // 2], [0, 0]]
    return tf.nn.conv2d(x, kernel, [1, *strides, 1], padding)
