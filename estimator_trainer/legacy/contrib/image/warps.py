"""Warps of [batch, height, width, channels] images. A point is (row, column)."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ["dense_image_warp", "interpolate_spline", "sparse_image_warp"]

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
