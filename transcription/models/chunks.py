"""Working through a long piece in overlapping chunks, on the host or inside the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import tensorflow.compat.v1 as tf

from transcription.models.family import Chunking, Tensors

__all__ = ["map_chunks", "windows"]


def windows(num_frames: int, chunking: Chunking) -> Iterator[tuple[slice, slice]]:
    """For each chunk, the frames to read, and those of its outputs to keep."""
    for start in range(0, num_frames, chunking.frames):
        first = max(start - chunking.context, 0)
        stop = start + chunking.frames
        yield slice(first, stop + chunking.context), slice(start - first, stop - first)


def map_chunks(
    fn: Callable[[tf.Tensor], Tensors], inputs: tf.Tensor, chunking: Chunking
) -> Tensors:
    """`fn` over the `windows` of `inputs` [batch, frames, ...], joined along time again."""
    # This call never runs. It makes the variables outside the loop, and shows the outputs' shapes.
    like = fn(inputs)

    def step(index: tf.Tensor, parts: dict[str, tf.TensorArray]) -> tuple:
        start = index * chunking.frames
        first = tf.maximum(start - chunking.context, 0)
        stop = start + chunking.frames
        outputs = fn(inputs[:, first : stop + chunking.context])
        return index + 1, {
            name: part.write(index, _swap_axes(outputs[name][:, start - first : stop - first]))
            for name, part in parts.items()
        }

    count = (tf.shape(inputs)[1] + chunking.frames - 1) // chunking.frames
    parts = {name: tf.TensorArray(x.dtype, count, infer_shape=False) for name, x in like.items()}
    with tf.variable_scope(tf.get_variable_scope(), reuse=True, auxiliary_name_scope=False):
        _, parts = tf.while_loop(
            lambda index, _: index < count, step, (0, parts), parallel_iterations=1
        )
    return {
        name: _swap_axes(tf.ensure_shape(parts[name].concat(), _swap_axes(x).shape))
        for name, x in like.items()
    }


def _swap_axes(x: tf.Tensor) -> tf.Tensor:
    """Time and batch change places, which at a batch of one moves nothing."""
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])
