"""`network` and `stack` in ONNX, for inference. A test holds the two forms equal.

Between the layers, a piece is a matrix of [frames, features]. Within a convolution stack it is an
image of [frames, bins, channels].
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from estimator_trainer import CheckpointArrays
from transcription.models.chunks import Chunking
from transcription.models.onnx_graph import FRAMES, Array, OnnxGraph, Value, Weights
from transcription.models.onsets_frames import checkpoints, winograd
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.models.onsets_frames.generations import BATCH_NORM_EPSILON
from transcription.models.onsets_frames.winograd import SPAN, TAPS, TILE
from transcription.notes import NUM_KEYS

# A stack works through parts of this length, since its images of a whole piece take gigabytes.
# With the usual context, that is a whole number of Winograd's tiles.
_PART_FRAMES = 252
# ONNX's gates are input, output, forget and candidate. These are their places in TensorFlow's.
_GATE_ORDER = [0, 3, 2, 1]
_FORGET_GATE = 2  # In either order.


class _Features(NamedTuple):
    value: Value
    width: int


def onnx_form(family: OnsetsFrames, arrays: CheckpointArrays) -> OnnxGraph:
    """From `spec` to the family's `output_names`, with the weights in `arrays`."""
    graph = OnnxGraph()
    weights = Weights(arrays, checkpoints.aliases(arrays.shapes))
    outputs = _Network(graph, weights, family).outputs()
    for name in family.output_names:
        graph.output(name, outputs[name], [FRAMES, NUM_KEYS])
    return graph


class _Network:
    """The layers of `network.Network`, under the same scopes."""

    def __init__(self, graph: OnnxGraph, weights: Weights, family: OnsetsFrames) -> None:
        self._graph = graph
        self._op = graph.op
        self._variable = weights
        self._family = family
        self._hparams = family.hparams
        self._generation = family.generation
        (self._bins,) = family.featurizer().shapes.spec
        self._spec = graph.input("spec", [FRAMES, self._bins])

    def outputs(self) -> dict[str, Value]:
        hp = self._hparams
        onset_features = self._acoustic_model("onsets", hp.onset_lstm_units)
        logits = {"onset": self._head(onset_features, "onsets/onset")}
        x = self._acoustic_model("velocity", hp.velocity_lstm_units)
        velocities = self._dense(x, "velocity/onset_velocities", NUM_KEYS).value
        # Drums need no more than these two heads.
        if not all(name.startswith(("onset", "velocity")) for name in self._family.output_names):
            if self._family.has_offsets:
                x = self._acoustic_model("offsets", hp.offset_lstm_units)
                logits["offset"] = self._head(x, "offsets/offset")
            logits["activation"], logits["frame"] = self._frame_heads(onset_features, logits)
        return {
            "velocity_values": velocities,
            **{f"{head}_logits": x for head, x in logits.items()},
            **{f"{head}_probs": self._op("Sigmoid", x) for head, x in logits.items()},
        }

    def _acoustic_model(self, scope: str, units: int) -> _Features:
        two_way = self._family.onsets_two_way
        return self._lstms(self._stack(scope), scope, "acoustic", units, two_way)

    def _frame_heads(
        self, onset_features: _Features, logits: dict[str, Value]
    ) -> tuple[Value, Value]:
        """The logits of the activations and of the frames."""
        hp = self._hparams
        two_way = self._family.frames_two_way
        x = onset_features
        if not hp.share_conv_features:
            x = self._stack("frame")
            x = self._lstms(x, "frame/activation", "acoustic", hp.frame_lstm_units, two_way)
        activation = self._head(x, "frame/activation")
        heads = [logits["onset"], activation]
        if "offset" in logits:
            heads.append(logits["offset"])
        joined = self._op("Concat", *heads, axis=1)
        keeps_logits = self._generation.logit_losses and not hp.combined_lstm_units
        if not keeps_logits:
            joined = self._op("Sigmoid", joined)
        x = _Features(joined, len(heads) * NUM_KEYS)
        x = self._lstms(x, "frame", "combined", hp.combined_lstm_units, two_way)
        return activation, self._head(x, "frame/frame")

    def _stack(self, scope: str) -> _Features:
        hp = self._hparams
        layers = range(len(hp.num_filters))
        bins = self._bins // math.prod(hp.pool_sizes[layer] for layer in layers)
        width = bins * hp.num_filters[-1]

        def stack_of(part: Value) -> Value:
            image = self._op("Reshape", part, [-1, self._bins, 1])
            for layer in layers:
                image = self._convolution(image, scope, layer)
            x = _Features(self._op("Reshape", image, [-1, width]), width)
            x = self._dense(x, f"{scope}/{self._generation.dense_scope}", hp.fc_size)
            return self._op("Relu", x.value)

        chunking = Chunking(_PART_FRAMES, sum(hp.temporal_sizes[layer] // 2 for layer in layers))
        joined = self._graph.map_chunks(stack_of, self._spec, chunking, hp.fc_size)
        return _Features(joined, hp.fc_size)

    def _convolution(self, image: Value, scope: str, layer: int) -> Value:
        """With its batch norm folded in."""
        hp = self._hparams
        scope = f"{scope}/conv{self._generation.first_conv + layer}"
        inputs = hp.num_filters[layer - 1] if layer else 1
        filters = hp.num_filters[layer]
        kernel = self._variable(
            f"{scope}/weights", hp.temporal_sizes[layer], hp.freq_sizes[layer], inputs, filters
        )
        beta, mean, variance = (
            self._variable(f"{scope}/BatchNorm/{name}", filters)
            for name in ("beta", "moving_mean", "moving_variance")
        )
        scale = 1 / np.sqrt(variance + BATCH_NORM_EPSILON)
        bins = self._bins // math.prod(hp.pool_sizes[:layer])
        return convolution_layer(
            self._graph, image, bins, kernel * scale, beta - mean * scale, hp.pool_sizes[layer]
        )

    def _lstms(self, x: _Features, scope: str, role: str, units: int, two_way: bool) -> _Features:
        generation = self._generation
        for layer in range(self._hparams.get(f"{role}_rnn_stack_size", 1) if units else 0):
            if two_way:
                both = generation.bidirectional_lstm_scope.format(layer=layer)
                ways = [f"{both}/fw", f"{both}/bw"]
            else:
                ways = [generation.forward_lstm_scope.format(layer=layer)]
            cells = [
                self._cell(f"{scope}/{way}/{generation.lstm_cell}", x.width, units) for way in ways
            ]
            # The input weights of all directions, then their recurrent weights, then their biases.
            by_kind = [np.stack(arrays) for arrays in zip(*cells, strict=True)]
            states = self._op(
                "LSTM",
                self._op("Unsqueeze", x.value, [1]),
                *by_kind,
                hidden_size=units,
                direction="bidirectional" if two_way else "forward",
            )
            width = len(ways) * units
            x = _Features(self._op("Reshape", states, [-1, width]), width)
        return x

    def _cell(self, scope: str, inputs: int, units: int) -> tuple[Array, Array, Array]:
        """One direction's input weights, recurrent weights and biases, as ONNX takes them."""
        kernel = self._variable(f"{scope}/kernel", inputs + units, 4 * units)
        kernel = kernel.T.reshape(4, units, -1)[_GATE_ORDER].reshape(4 * units, -1)
        biases = self._variable(f"{scope}/bias", 4 * units).reshape(4, units)[_GATE_ORDER]
        biases[_FORGET_GATE] += self._hparams.lstm_forget_bias
        recurrent_biases = np.zeros_like(biases)
        return kernel[:, :inputs], kernel[:, inputs:], np.append(biases, recurrent_biases)

    def _head(self, x: _Features, name: str) -> Value:
        return self._dense(x, f"{name}_{self._generation.head_suffix}", NUM_KEYS).value

    def _dense(self, x: _Features, scope: str, units: int) -> _Features:
        weights = self._variable(f"{scope}/weights", x.width, units)
        biases = self._variable(f"{scope}/biases", units)
        return _Features(self._op("Gemm", x.value, weights, biases), units)


def convolution_layer(
    graph: OnnxGraph, image: Value, bins: int, kernel: Array, biases: Array, pool: int
) -> Value:
    """SAME convolution, bias, ReLU and max-pool. `kernel` is [frames, bins, channels, filters]."""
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
