"""The large operations of a convolution stack, arranged for the CPU's memory.

Images are [batch, frames, bins, channels]. A pass over one costs a twentieth of a convolution, and
the stock batch norm, pooling and their gradients make dozens.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from transcription.models.onsets_frames import winograd
from transcription.models.onsets_frames.winograd import SPAN, TAPS, TILE


def patches(spec: tf.Tensor, frames: int, bins: int) -> tf.Tensor:
    """What a SAME convolution sees of each cell of [batch, frames, bins], as [cells, patch]."""
    padded = tf.pad(spec, [(0, 0), _same_padding(frames), _same_padding(bins)])
    size = tf.shape(spec)
    shifted = [tf.slice(padded, [0, t, f], size) for t in range(frames) for f in range(bins)]
    return tf.transpose(tf.reshape(tf.stack(shifted), [frames * bins, -1]))


def convolve_plainly(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(images, kernel, 1, "SAME")


def convolve(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A SAME convolution, by Winograd's method along time where that is faster."""
    frames, _, channels, filters = kernel.shape
    if (
        frames != TAPS
        or channels < winograd.FEWEST_CHANNELS
        or images.dtype != tf.float32  # The transforms would magnify bfloat16's rounding.
        or tf.config.get_visible_devices("GPU")  # cuDNN knows the method.
    ):
        return convolve_plainly(images, kernel)
    batch, length, bins = tf.shape(images)[0], tf.shape(images)[1], images.shape[2]
    tiles = (length + TILE - 1) // TILE
    rows = tf.reshape(images, [batch, length, bins * channels])
    rows = tf.pad(rows, [(0, 0), (1, tiles * TILE - length + 1), (0, 0)])
    starts = tf.range(batch)[:, tf.newaxis] * tf.shape(rows)[1] + tf.range(tiles) * TILE
    indices = tf.range(SPAN)[:, tf.newaxis] + tf.reshape(starts, [-1])
    # Not along axis 0, whose gradient is sparse.
    spans = tf.gather(tf.reshape(rows, [1, -1, bins * channels]), indices, axis=1)

    inputs = tf.matmul(winograd.INPUT_TRANSFORM, tf.reshape(spans, [SPAN, -1]))
    inputs = tf.unstack(tf.reshape(inputs, [SPAN, -1, 1, bins, channels]))
    kernels = tf.matmul(winograd.KERNEL_TRANSFORM, tf.reshape(kernel, [TAPS, -1]))
    kernels = tf.unstack(tf.reshape(kernels, [SPAN, 1, -1, channels, filters]))
    products = list(map(convolve_plainly, inputs, kernels))
    outputs = tf.matmul(winograd.OUTPUT_TRANSFORM, tf.reshape(tf.stack(products), [SPAN, -1]))

    outputs = tf.transpose(tf.reshape(outputs, [TILE, -1, bins * filters]), [1, 0, 2])
    outputs = tf.reshape(outputs, [batch, -1, bins * filters])
    outputs = tf.slice(outputs, [0, 0, 0], [-1, length, -1])
    return tf.reshape(outputs, [batch, length, bins, filters])


def max_pool(images: tf.Tensor, pool: int) -> tf.Tensor:
    """The maximum of each `pool` bins. Bins left over are dropped."""
    window = [1, 1, pool, 1]
    return tf.nn.max_pool(images, window, window, "VALID") if pool > 1 else images


def pool_with_moments(images: tf.Tensor, pool: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`max_pool`, and each channel's mean and mean square before it, with one joint gradient."""
    bins, channels = images.shape[2:]

    @tf.custom_gradient
    def forward(images: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        rows = tf.reshape(images, [-1, bins * channels])
        count = tf.cast(tf.shape(rows)[0] * bins, tf.float32)
        pooled = max_pool(images, pool)

        def average(values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(tf.reshape(tf.reduce_sum(values, 0), [bins, channels]), 0) / count

        def backward(grad: tf.Tensor, mean_grad: tf.Tensor, square_grad: tf.Tensor) -> tf.Tensor:
            through_moments = scale_and_shift(images, 2 * square_grad / count, mean_grad / count)
            return through_moments + _unpool(grad, images, pooled, pool)

        return (pooled, average(rows), average(tf.square(rows))), backward

    return forward(images)


def scale_and_shift(images: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    """Per channel. Broadcasting along whole rows is faster than along a few channels."""
    bins, channels = images.shape[2:]
    rows = tf.reshape(images, [-1, bins * channels])
    rows = rows * tf.tile(scale, [bins]) + tf.tile(shift, [bins])
    return tf.ensure_shape(tf.reshape(rows, tf.shape(images)), images.shape)


def _same_padding(size: int) -> tuple[int, int]:
    return (size - 1) // 2, size // 2


def _unpool(grad: tf.Tensor, images: tf.Tensor, pooled: tf.Tensor, pool: int) -> tf.Tensor:
    """Gives each pool's gradient to the first of its bins that holds the maximum."""
    if pool == 1:
        return grad
    bins, channels = images.shape[2:]
    used = bins - bins % pool
    shares = []
    for member in range(pool - 1):
        wins = tf.equal(tf.gather(images, np.arange(member, used, pool), axis=2), pooled)
        shares.append(grad * tf.cast(wins, grad.dtype))
        grad -= shares[-1]
    rows = tf.reshape(tf.concat([*shares, grad], axis=3), [-1, used * channels])
    if used < bins:
        rows = tf.pad(rows, [(0, 0), (0, (bins - used) * channels)])
    return tf.reshape(rows, tf.shape(images))
