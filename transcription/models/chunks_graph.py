"""The chunks of `chunks.windows`, as a loop inside the graph."""

from __future__ import annotations

import math
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from transcription.models.chunks import Chunking
from transcription.models.graph import Tensors

__all__ = ["map_chunks"]


def map_chunks(
    fn: Callable[[tf.Tensor], Tensors], inputs: tf.Tensor, chunking: Chunking, at_once: int = 1
) -> Tensors:
    """`fn` over the `windows` of `inputs` [batch, frames, ...], joined along time again.

    Its outputs are float32 and [batch, frames, ...]. Up to `at_once` chunks run in parallel.
    """
    # Known only once the loop's body is built, so the outputs leave the loop joined as one tensor.
    frame_shapes: dict[str, list[int]] = {}

    def step(start: tf.Tensor) -> tf.Tensor:
        first = tf.maximum(start - chunking.context, 0)
        stop = start + chunking.frames
        outputs = fn(inputs[:, first : stop + chunking.context])
        frame_shapes.update({name: x.shape.as_list()[2:] for name, x in outputs.items()})
        flat = [_reshape_frames(x, [math.prod(x.shape[2:])]) for x in outputs.values()]
        return tf.transpose(tf.concat(flat, 2)[:, start - first : stop - first], [1, 0, 2])

    starts = tf.range(0, tf.shape(inputs)[1], chunking.frames)
    _, parts = tf.while_loop(
        lambda index, _: index < tf.size(starts),
        lambda index, parts: (index + 1, parts.write(index, step(starts[index]))),
        (0, tf.TensorArray(tf.float32, tf.size(starts), infer_shape=False)),
        parallel_iterations=at_once,
    )
    widths = [math.prod(shape) for shape in frame_shapes.values()]
    joined = tf.transpose(tf.ensure_shape(parts.concat(), [None, None, sum(widths)]), [1, 0, 2])
    return {
        name: _reshape_frames(x, shape)
        for (name, shape), x in zip(frame_shapes.items(), tf.split(joined, widths, 2), strict=True)
    }


def _reshape_frames(x: tf.Tensor, frame_shape: list[int]) -> tf.Tensor:
    size = tf.shape(x)
    return tf.reshape(x, [size[0], size[1], *frame_shape])
