"""A layer of a convolution stack in ONNX: a SAME convolution, its bias, a ReLU and a max-pool.

Images are [frames, bins, channels], with any number of frames.
"""

from __future__ import annotations

import math

import numpy as np

from transcription.models.onnx_graph import Array, OnnxGraph, Value
from transcription.models.onsets_frames import winograd
from transcription.models.onsets_frames.winograd import SPAN, TAPS, TILE


def convolution_layer(
    graph: OnnxGraph, image: Value, bins: int, kernel: Array, biases: Array, pool: int
) -> Value:
    """The layer's image, of `bins // pool` bins. `kernel` is [frames, bins, channels, filters]."""
    if kernel.shape[:2] == (TAPS, TAPS) and kernel.shape[2] >= winograd.FEWEST_CHANNELS:
        return _by_tiles(graph, image, bins, kernel, biases, pool)
    return _plainly(graph, image, kernel, biases, pool)


def _plainly(graph: OnnxGraph, image: Value, kernel: Array, biases: Array, pool: int) -> Value:
    op = graph.op
    x = op("Transpose", op("Unsqueeze", image, [0]), perm=[0, 3, 1, 2])
    x = op("Relu", op("Conv", x, kernel.transpose(3, 2, 0, 1), biases, auto_pad="SAME_UPPER"))
    if pool > 1:
        x = op("MaxPool", x, kernel_shape=[1, pool], strides=[1, pool])
    return op("Squeeze", op("Transpose", x, perm=[0, 2, 3, 1]), [0])


def _by_tiles(
    graph: OnnxGraph, image: Value, bins: int, kernel: Array, biases: Array, pool: int
) -> Value:
    """Winograd's method along both axes, which takes a fifth of the products."""
    op = graph.op
    channels, filters = kernel.shape[2:]
    frames = op("Shape", image, end=1)
    pooled_bins = bins // pool

    spans = _spans(graph, image, frames, bins, channels)
    inputs = _transformed(graph, winograd.INPUT_TRANSFORM, spans)
    transform = winograd.KERNEL_TRANSFORM
    kernels = np.einsum("it,jb,tbcf->ijcf", transform, transform, kernel.astype(np.float64))
    products = op("MatMul", op("Reshape", inputs, [SPAN, SPAN, -1, channels]), kernels)
    tiles = _transformed(graph, winograd.OUTPUT_TRANSFORM, products)

    cells = op("Reshape", tiles, [-1, filters])
    numbers = _cell_numbers(graph, cells, frames, bins)
    # The first bin of every pool, then the second, and so on. Pooling first leaves less to do.
    firsts = np.arange(pooled_bins) * pool
    members = [op("Gather", cells, op("Gather", numbers, firsts + i, axis=1)) for i in range(pool)]
    rows = op("Reshape", op("Max", *members), [-1, pooled_bins * filters])
    # Broadcasting along whole rows is faster than along a few channels.
    rows = op("Relu", op("Add", rows, np.tile(biases, pooled_bins)))
    return op("Reshape", rows, [-1, pooled_bins, filters])


def _spans(graph: OnnxGraph, image: Value, frames: Value, bins: int, channels: int) -> Value:
    """What each tile reads, as [SPAN frames, SPAN bins, tiles down, tiles across, channels]."""
    op = graph.op
    padded_bins = 1 + bins + TILE
    cells = op("Reshape", op("Pad", image, [1, 1, 0, TILE, TILE, 0]), [-1, channels])
    # A cell's number is its place in its span, plus the span's way across and its way down.
    in_span = np.add.outer(np.arange(SPAN) * padded_bins, np.arange(SPAN)).reshape(SPAN, SPAN, 1, 1)
    across = np.arange(0, bins, TILE)
    down = op("Mul", op("Range", 0, op("Squeeze", frames), TILE), padded_bins)
    return op("Gather", cells, op("Add", op("Unsqueeze", down, [1]), in_span + across))


def _cell_numbers(graph: OnnxGraph, cells: Value, frames: Value, bins: int) -> Value:
    """For each frame and bin, its row in `cells`.

    Those run through [TILE frames, TILE bins, tiles down, tiles across]. Rearranging their numbers
    is much less work than rearranging them.
    """
    op = graph.op
    tiles_across = math.ceil(bins / TILE)
    numbers = op("Range", 0, op("Squeeze", op("Shape", cells, end=1)), 1)
    by_tile = op("Reshape", numbers, [TILE, TILE, -1, tiles_across])
    by_frame = op("Reshape", op("Transpose", by_tile, perm=[2, 0, 3, 1]), [-1, tiles_across * TILE])
    return op("Slice", by_frame, [0], frames)


def _transformed(graph: OnnxGraph, matrix: Array, x: Value) -> Value:
    """[SPAN, SPAN, ...] with `matrix` applied along both of those axes."""
    x = graph.op("MatMul", matrix, graph.op("Reshape", x, [SPAN, -1]))
    return graph.op("MatMul", matrix, graph.op("Reshape", x, [len(matrix), SPAN, -1]))
