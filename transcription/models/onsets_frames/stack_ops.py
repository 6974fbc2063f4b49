"""The large operations of a convolution stack, arranged for the CPU's memory.

Images are [batch, frames, bins, channels]. A pass over one costs a twentieth of a convolution, and
the stock batch norm, pooling and their gradients make dozens.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ["convolve", "max_pool", "patches", "pool_with_moments", "scale_and_shift"]

# The kernel's gradient unfolds one image at a time, and is 3x slower once that leaves the cache.
_GRADIENT_FRAMES = 32


def patches(spec: tf.Tensor, frames: int, bins: int) -> tf.Tensor:
    """What a SAME convolution sees of each cell of [batch, frames, bins], as [cells, patch]."""
    padded = tf.pad(spec, [(0, 0), _same_padding(frames), _same_padding(bins)])
    size = tf.shape(spec)
    shifted = [tf.slice(padded, [0, t, f], size) for t in range(frames) for f in range(bins)]
    return tf.transpose(tf.reshape(tf.stack(shifted), [frames * bins, -1]))


def convolve(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A SAME convolution."""
    frames, bins = kernel.shape[:2]

    @tf.custom_gradient
    def forward(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            flipped = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])
            kernel_grad = tf.nn.conv2d_backprop_filter(
                _short_images(images, frames // 2, bins // 2),
                kernel.shape,
                _short_images(grad, 0, 0),
                [1, 1, 1, 1],
                "VALID",
            )
            return tf.nn.conv2d(grad, flipped, 1, "SAME"), kernel_grad

        return tf.nn.conv2d(images, kernel, 1, "SAME"), backward

    is_centred = frames % 2 and bins % 2
    return forward(images, kernel) if is_centred else tf.nn.conv2d(images, kernel, 1, "SAME")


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


def _short_images(images: tf.Tensor, frame_margin: int, bin_margin: int) -> tf.Tensor:
    """Cuts images along time into a larger batch, with margins of neighbours or zeros."""
    frames = tf.shape(images)[1]
    starts = tf.range(0, frames, _GRADIENT_FRAMES)
    after = frame_margin + -frames % _GRADIENT_FRAMES
    padded = tf.pad(images, [(0, 0), (frame_margin, after), (bin_margin, bin_margin), (0, 0)])
    length = _GRADIENT_FRAMES + 2 * frame_margin
    if frame_margin:
        padded = tf.gather(padded, starts[:, tf.newaxis] + tf.range(length), axis=1)
    return tf.reshape(padded, [-1, length, images.shape[2] + 2 * bin_margin, images.shape[3]])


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
