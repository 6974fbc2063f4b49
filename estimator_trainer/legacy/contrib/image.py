"""`tf.contrib.image`: projective transforms, warps and connected components.

A transform is eight numbers: a 3 x 3 matrix by rows, less its last entry, which is 1. It maps
each output point (x, y) to the input point that is shown there. A warp takes images of shape
[batch, height, width, channels], and its points are (row, column).
"""

import functools
from typing import Any

import numpy as np
import scipy.ndimage
import tensorflow.compat.v1 as tf

from estimator_trainer.legacy import differences

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "connected_components",
    "dense_image_warp",
    "flat_transforms_to_matrices",
    "interpolate_spline",
    "matrices_to_flat_transforms",
    "rotate",
    "sparse_image_warp",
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


_SMALLEST_SQUARED_DISTANCE = 1e-10


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> tf.Tensor:
    """Shows at each point what was at that point minus its `flow`, interpolated bilinearly."""
    with tf.name_scope(name):
        image, flow = tf.convert_to_tensor(image), tf.convert_to_tensor(flow)
        size = tf.shape(image)[1:3]
        sources = _grid(size, flow.dtype) - flow
        corners = tf.clip_by_value(tf.floor(sources), 0, tf.cast(size - 2, flow.dtype))
        fractions = tf.clip_by_value(tf.cast(sources - corners, image.dtype), 0, 1)
        down, right = tf.split(fractions, 2, axis=-1)

        def pixels(*offset: int) -> tf.Tensor:
            return tf.gather_nd(image, tf.cast(corners, tf.int32) + offset, batch_dims=1)

        top = (1 - right) * pixels(0, 0) + right * pixels(0, 1)
        bottom = (1 - right) * pixels(1, 0) + right * pixels(1, 1)
        return tf.ensure_shape((1 - down) * top + down * bottom, image.shape)


def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: float = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[tf.Tensor, tf.Tensor]:
    """The image with [batch, points, 2] points moved and the rest following, and that flow.

    `num_boundary_points` pins the border: 1 at its corners, 2 also at its midpoints, and so on.
    """
    with tf.name_scope(name):
        image = tf.convert_to_tensor(image)
        targets = tf.convert_to_tensor(dest_control_point_locations)
        flows = targets - source_control_point_locations
        batch, size = tf.shape(image)[0], tf.shape(image)[1:3]
        if num_boundary_points:
            border = _border(num_boundary_points) * tf.cast(size - 1, targets.dtype)
            border = tf.tile(border[None], [batch, 1, 1])
            targets = tf.concat([targets, border], axis=1)
            flows = tf.concat([flows, tf.zeros_like(border)], axis=1)
        points = tf.tile(tf.reshape(_grid(size, targets.dtype), [1, -1, 2]), [batch, 1, 1])
        flow = interpolate_spline(
            targets, flows, points, interpolation_order, regularization_weight
        )
        flow = tf.reshape(flow, [batch, size[0], size[1], 2])
        flow.set_shape(image.shape[:3].concatenate([2]))
        return dense_image_warp(image, flow), flow


def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: float = 0.0,
    name: str = "interpolate_spline",
) -> tf.Tensor:
    """The polyharmonic spline through [batch, n, d] points, at [batch, m, d] others."""
    with tf.name_scope(name):
        centres, values = tf.convert_to_tensor(train_points), tf.convert_to_tensor(train_values)

        def affine(points: tf.Tensor) -> tf.Tensor:
            return tf.concat([points, tf.ones_like(points[..., :1])], axis=-1)

        def radial(points: tf.Tensor) -> tf.Tensor:
            squared = tf.reduce_sum(tf.square(points[:, :, None] - centres[:, None]), axis=-1)
            squared = tf.maximum(squared, _SMALLEST_SQUARED_DISTANCE)
            power = squared ** (order / 2)
            return power if order % 2 else power * tf.log(squared) / 2

        ridge = regularization_weight * tf.eye(tf.shape(centres)[1], dtype=centres.dtype)
        fit = tf.concat([radial(centres) + ridge, affine(centres)], axis=2)
        # The radial weights must be orthogonal to every affine function.
        terms = tf.shape(centres)[2] + 1
        orthogonal = tf.pad(tf.matrix_transpose(affine(centres)), [[0, 0], [0, 0], [0, terms]])
        weights = tf.matrix_solve(
            tf.concat([fit, orthogonal], axis=1), tf.pad(values, [[0, 0], [0, terms], [0, 0]])
        )
        queries = tf.convert_to_tensor(query_points, centres.dtype)
        result = tf.matmul(tf.concat([radial(queries), affine(queries)], axis=2), weights)
        result.set_shape([None, None, values.shape[-1]])
        return result


def _grid(size: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    rows, columns = tf.meshgrid(tf.range(size[0]), tf.range(size[1]), indexing="ij")
    return tf.cast(tf.stack([rows, columns], axis=-1), dtype)


def _border(steps_per_edge: int) -> np.ndarray:
    """Points round the unit square."""
    marks = np.linspace(0, 1, steps_per_edge + 1)
    return np.array([(y, x) for y in marks for x in marks if {x, y} & {0, 1}])


def connected_components(images: Any) -> tf.Tensor:
    """Numbers from 1 the regions of equal, non-zero pixels in [height, width] images or a batch.

    SciPy does the work, so a graph with this op cannot be exported.
    """
    differences.log("connected_components")
    images = tf.convert_to_tensor(images)
    labels = tf.numpy_function(_labelled, [images], tf.int32, stateful=False)
    labels.set_shape(images.shape)
    return labels


def _labelled(images: np.ndarray) -> np.ndarray:
    within_an_image = np.zeros((3, 3, 3), bool)
    within_an_image[1] = scipy.ndimage.generate_binary_structure(2, 1)
    batch = images.reshape(-1, *images.shape[-2:])
    labels = np.zeros(batch.shape, np.int32)
    for value in np.unique(batch[batch != 0]):
        regions, _ = scipy.ndimage.label(batch == value, within_an_image)
        labels += np.where(regions, regions + labels.max(), 0)
    # Regions are numbered in the order of their first pixels. The leading 0 keeps its number.
    _, first, old = np.unique(np.append(0, labels), return_index=True, return_inverse=True)
    return first.argsort().argsort()[old[1:]].reshape(images.shape).astype(np.int32)
