"""SpecAugment (Park et al., 2019) in the graph, on [batch, frames, bands].

What it draws depends on the seed and the step, so a resumed run repeats it.
"""

import tensorflow.compat.v1 as tf

from estimator_trainer.layers import step_seed

__all__ = ["mask_bands", "mask_frames", "warp_time"]


def mask_bands(spec: tf.Tensor, count: int, max_bands: int) -> tf.Tensor:
    """Zeroes `count` ranges of up to `max_bands` in each example."""
    bands = tf.fill(tf.shape(spec)[:1], spec.shape[2])
    return spec * _mask(bands, spec.shape[2], count, max_bands)[:, None, :] if count else spec


def mask_frames(
    spec: tf.Tensor, count: int, max_frames: int, lengths: tf.Tensor | None = None
) -> tf.Tensor:
    """Zeroes `count` ranges of up to `max_frames`, within each example's length."""
    frames = tf.shape(spec)[1]
    lengths = tf.fill(tf.shape(spec)[:1], frames) if lengths is None else lengths
    return spec * _mask(lengths, frames, count, max_frames)[:, :, None] if count else spec


def warp_time(spec: tf.Tensor, max_frames: int) -> tf.Tensor:
    """Moves one frame by up to `max_frames`, and stretches what lies to either side to fit."""
    last = spec.shape[1] - 1
    where, how_far = tf.unstack(_uniform([2, tf.shape(spec)[0], 1]))
    source = max_frames + 1 + where * (last - 2 * max_frames - 2)
    target = source + (2 * how_far - 1) * max_frames
    frames = tf.range(last + 1, dtype=tf.float32)
    before, after = (
        frames * source / target,
        last - (last - frames) * (last - source) / (last - target),
    )
    read_at = tf.where_v2(frames < target, before, after)
    weights = tf.maximum(1 - tf.abs(read_at[:, :, None] - frames), 0.0)
    return tf.matmul(weights, spec)


def _mask(sizes: tf.Tensor, padded_size: tf.Tensor, count: int, max_width: int) -> tf.Tensor:
    """[batch, padded_size]: 0 inside a mask, else 1."""
    wide, far = tf.unstack(_uniform([2, tf.shape(sizes)[0], count, 1]))
    room = tf.cast(sizes, tf.float32)[:, None, None]
    widths = tf.floor(wide * (tf.minimum(float(max_width), room) + 1))
    starts = tf.floor(far * (room - widths + 1))
    places = tf.cast(tf.range(padded_size), tf.float32)
    masked = tf.reduce_any((places >= starts) & (places < starts + widths), 1)
    return 1 - tf.cast(masked, tf.float32)


def _uniform(shape: list[int | tf.Tensor]) -> tf.Tensor:
    with tf.name_scope("spec_augment") as place:
        return tf.random.stateless_uniform(shape, step_seed(place))
