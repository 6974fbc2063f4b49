"""Projective transforms of images.

A transform is eight numbers: a 3 x 3 matrix by rows, less its last entry, which is 1. It maps
each output point (x, y) to the input point that is shown there.
"""

import functools
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "transform",
    "translate",
    "translations_to_projective_transforms",
]


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Transforms an image, with or without channels, or a batch. What lies outside is zero."""
    with tf.name_scope(name, "transform"):
        images = tf.convert_to_tensor(images)
        batch = _as_batch(images)
        result = tf.raw_ops.ImageProjectiveTransformV2(
            images=batch,
            transforms=tf.reshape(tf.cast(transforms, tf.float32), [-1, 8]),
            output_shape=tf.shape(batch)[1:3] if output_shape is None else output_shape,
            interpolation=interpolation.upper(),
        )
        if output_shape is None:
            result.set_shape(batch.shape)
        added_axes = {2: [0, 3], 3: [0]}.get(images.shape.rank)
        return tf.squeeze(result, added_axes) if added_axes else result


def rotate(
    images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Turns images anticlockwise about their centres, by radians."""
    with tf.name_scope(name, "rotate"):
        images = tf.convert_to_tensor(images)
        size = tf.cast(tf.shape(_as_batch(images)), tf.float32)
        transforms = angles_to_projective_transforms(angles, size[1], size[2])
        return transform(images, transforms, interpolation)


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Moves images by [dx, dy]."""
    with tf.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> tf.Tensor:
    """The [images, 8] transforms that turn images of this size about their centres."""
    with tf.name_scope(name, "angles_to_projective_transforms"):
        angles = tf.reshape(tf.cast(angles, tf.float32), [-1])
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        x, y = ((tf.cast(size, tf.float32) - 1) / 2 for size in (image_width, image_height))
        shift_x, shift_y = x - (cos * x - sin * y), y - (sin * x + cos * y)
        return tf.stack([cos, -sin, shift_x, sin, cos, shift_y, zero, zero], axis=1)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> tf.Tensor:
    """The [images, 8] transforms that move images by [dx, dy]."""
    with tf.name_scope(name, "translations_to_projective_transforms"):
        dx, dy = tf.unstack(tf.reshape(tf.cast(translations, tf.float32), [-1, 2]), axis=1)
        one, zero = tf.ones_like(dx), tf.zeros_like(dx)
        return tf.stack([one, zero, -dx, zero, one, -dy, zero, zero], axis=1)


def compose_transforms(*transforms: Any) -> tf.Tensor:
    """The one transform that does these, in order."""
    matrices = map(flat_transforms_to_matrices, transforms)
    return matrices_to_flat_transforms(functools.reduce(tf.matmul, matrices))


def flat_transforms_to_matrices(transforms: Any) -> tf.Tensor:
    """Transforms as [images, 3, 3]."""
    rows = tf.reshape(tf.cast(transforms, tf.float32), [-1, 8])
    return tf.reshape(tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> tf.Tensor:
    """Matrices as [images, 8]."""
    rows = tf.reshape(transform_matrices, [-1, 9])
    return rows[:, :8] / rows[:, 8:]


def _as_batch(images: tf.Tensor) -> tf.Tensor:
    match images.shape.rank:
        case 2:
            return images[None, :, :, None]
        case 3:
            return images[None]
        case 4:
            return images
    raise TypeError(f"Images need a known rank of 2, 3 or 4, and have the shape {images.shape}.")
