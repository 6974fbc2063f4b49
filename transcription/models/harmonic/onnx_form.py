"""`network` as ONNX convolutions. A test holds the two forms equal.

Images are [1, channels, frames, pitches]. ONNX Runtime adds each convolution straight into a sum,
bias and ReLU included, so a sum of narrow convolutions costs hardly more than its products.

Each layer that reads other frames keeps the last of them as a state. So a recording can go through
in chunks of any length, down to one frame, and no frame is computed twice. A layer that looks ahead
holds back the frames that it can't finish yet, until the input `IS_LAST` says that silence follows.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import onnx

from estimator_trainer import CheckpointArrays, HParams
from transcription.models.harmonic import layout
from transcription.models.harmonic.checkpoints import migrate_variables
from transcription.models.harmonic.defaults import PEDAL_DILATIONS, part_names
from transcription.models.harmonic.family import Harmonic
from transcription.models.harmonic.layout import SPECTRUM_SIZES
from transcription.models.onnx_graph import FRAMES, IS_LAST, Array, OnnxGraph, Value, Weights
from transcription.notes import NUM_KEYS

__all__ = ["onnx_form"]

# By an FFT's size, where groups of bands meet. A matrix for each group skips most of the zeros.
_BAND_EDGES = {4096: (120, 180, 216, 252, 276), 2048: (156, 228, 273), 1024: (180, 252)}
# ONNX Runtime rounds a larger number of channels up to a multiple of this.
_CHANNEL_BLOCK = 8
_END = np.iinfo(np.int64).max
_TIME = 2  # The axis of frames.
_INT64 = onnx.TensorProto.INT64
# The place of each of our features among the weights': the four levels, and then the two rises.
_FEATURE_ORDER = [0, 2, 4, 5, 1, 3]

_Size = tuple[int, int]  # Channels and pitches.


def onnx_form(family: Harmonic, arrays: CheckpointArrays) -> OnnxGraph:
    """From `family.onnx_inputs` to its `output_names`, with the weights in `arrays`."""
    graph = OnnxGraph()
    hparams = family.hparams
    network = _Network(graph, Weights(migrate_variables(arrays)), hparams)
    x = network.harmonics(_features(graph))
    summaries = []
    for index, dilation in enumerate(hparams.dilations):
        x, summary = network.block(
            x, f"block{index}", dilation, layout.relatives(dilation, hparams.hand_dilation)
        )
        summaries.append(summary)
    network.outputs(x, summaries)
    return graph


def _features(graph: OnnxGraph) -> Value:
    """Those of `network.semitone_features`, in `_FEATURE_ORDER`, with the levels doubled."""
    op = graph.op
    ratio = op("Pow", 2.0, op("Div", graph.input("cents", []), 1200.0))
    sizes = SPECTRUM_SIZES
    filters = {size: _filters(graph, size, ratio) for size in dict.fromkeys(sizes.values())}
    groups, scale = [], 1 / math.e  # Which takes 1 off the logarithms, to centre them.
    for name, size in sizes.items():
        spectra = graph.input(name, [f"1 + new {FRAMES}", size // 2 + 1])
        for bins, matrix in filters[size]:
            part = op("Slice", spectra, [bins.start], [bins.stop], [1])
            gain = scale / layout.MAGNITUDE_FLOOR
            groups.append(op("Gemm", matrix, part, scale, transB=1, alpha=gain))
    bands, semitones = layout.BANDS_PER_SEMITONE, layout.NUM_SEMITONES
    levels = op("Log", op("Concat", *groups, axis=0))
    levels = op("Transpose", op("Reshape", levels, [len(sizes), semitones, -1]), perm=[0, 2, 1])
    levels = op("Reshape", levels, [1, len(sizes) * bands, -1, semitones])
    now, before = (
        op("Slice", levels, [0, first], [len(layout.WINDOW_SAMPLES) * bands, stop], [1, _TIME])
        for first, stop in ((1, _END), (0, -1))
    )
    centred = op("Slice", levels, [1], [_END], [_TIME])
    return op("Concat", centred, op("Relu", op("Sub", now, before)), axis=1)


def _filters(graph: OnnxGraph, size: int, ratio: Value) -> list[tuple[range, Value]]:
    """For each group of bands, its FFT bins and a matrix of [bands, bins]."""
    groups = []
    for edges in itertools.pairwise([0, *_BAND_EDGES[size], layout.NUM_BANDS]):
        bins, in_tune = layout.band_bins(size, slice(*edges))
        centres = graph.op("Mul", in_tune[:, np.newaxis], ratio)
        widths = graph.op("Max", graph.op("Mul", centres, layout.BAND_SPACING), 1.0)
        distances = graph.op("Abs", graph.op("Sub", centres, np.array(bins, np.float32)))
        triangles = graph.op("Relu", graph.op("Sub", 1.0, graph.op("Div", distances, widths)))
        sums = graph.op("Add", graph.op("ReduceSum", triangles, [1]), 1e-12)
        groups.append((bins, graph.op("Div", triangles, graph.op("Sqrt", sums))))
    return groups


class _Network:
    """The layers of `network`, under the same names."""

    def __init__(self, graph: OnnxGraph, weights: Weights, hparams: HParams) -> None:
        self._graph = graph
        self._op = graph.op
        self._variable = weights
        self._hparams = hparams
        self._channels = hparams.channels
        self._is_last = graph.op("Cast", graph.input(IS_LAST, [1], default=[1]), to=_INT64)
        self._steps_ahead = 0 if hparams.causal else 1
        self._layers = 0  # Each that has a state may give another number of frames.

    def harmonics(self, features: Value) -> Value:
        stem_channels = self._hparams.stem_channels
        stem = self._stem(features, stem_channels)
        weights = self._weights("harmonics", len(layout.HARMONICS) * stem_channels, self._channels)
        terms = self._across_keys(stem, layout.NUM_SEMITONES, layout.HARMONICS, weights)
        vectors = self._biases("keys", NUM_KEYS * self._channels).reshape(NUM_KEYS, -1)
        x = self._op("Add", self._sum(terms), vectors.T[:, np.newaxis])
        # A pool of one cell only takes it back into ONNX Runtime's own layout.
        return self._op("MaxPool", x, kernel_shape=[1, 1]) if self._hparams.causal else x

    def _stem(self, features: Value, channels: int) -> Value:
        depth = len(_FEATURE_ORDER) * layout.BANDS_PER_SEMITONE
        stored = self._weights("stem", 9 * depth, channels).reshape(9, len(_FEATURE_ORDER), -1)
        ordered = stored[:, _FEATURE_ORDER]
        ordered[:, : len(SPECTRUM_SIZES)] /= 2
        taps = ordered.reshape(3, 3, depth, channels)
        x = self._with_context(features, (depth, layout.NUM_SEMITONES), 1, steps_ahead=1)
        cut = depth - depth % _CHANNEL_BLOCK
        blocks, rest = (self._op("Slice", x, [a], [b], [1]) for a, b in ((0, cut), (cut, depth)))
        terms = [
            self._convolve(rest, taps[:, :, cut:], self._biases("stem", channels), pads=(1, 1)),
            self._convolve(blocks, taps[:, :, :cut], pads=(1, 1)),
        ]
        size = channels, layout.NUM_SEMITONES
        x = self._op("Relu", self._sum(terms, size))
        for index, dilation in enumerate(layout.stem_dilations(self._hparams.stem_layers)):
            x = self._residual(x, f"stem{index}", size, dilation)
        return x

    def block(
        self, x: Value, name: str, dilation: int, relatives: Sequence[int]
    ) -> tuple[Value, Value]:
        channels, width = self._channels, layout.SHARED_CHANNELS
        context = self._with_context(x, (channels, NUM_KEYS), dilation, self._steps_ahead)
        x = self._present(x, context, channels, dilation)
        shared = self._across_time(x, self._weights(f"{name}/shared", channels, width))
        summary = self._op("MaxPool", shared, kernel_shape=[1, NUM_KEYS])

        inputs = 3 * channels + (len(relatives) + 1) * width
        weights = self._weights(f"{name}/hidden", inputs, channels)
        own, others, everywhere = np.split(weights, [3 * channels, inputs - width])
        of_summary = self._across_time(
            summary, everywhere, self._biases(f"{name}/hidden", channels)
        )
        terms = [
            self._op(
                "Resize",
                of_summary,
                "",
                [1.0, 1.0, 1, NUM_KEYS],
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            ),
            *self._across_keys(shared, NUM_KEYS, relatives, others),
            self._across_time(context, own, dilation=dilation),
        ]
        if self._hparams.gated:
            gate = self._op("Sigmoid", self._dense(x, f"{name}/gate", channels, channels))
            hidden = self._op("Mul", self._sum(terms), self._sum([gate]))
        else:
            hidden = self._op("Relu", self._sum(terms))
        change = self._across_time(hidden, self._weights(f"{name}/output", channels, channels))
        return self._sum([x, change]), summary

    def outputs(self, x: Value, summaries: list[Value]) -> None:
        x = self._op("Relu", x)
        inputs = len(summaries) * layout.SHARED_CHANNELS + self._channels
        channels, pedal_heads = layout.PEDAL_CHANNELS, list(layout.PEDAL_HEADS)
        mean = self._op("AveragePool", x, kernel_shape=[1, NUM_KEYS])
        summaries = [self._delayed(y, (layout.SHARED_CHANNELS, 1), mean) for y in summaries]
        keyboard = self._op("Concat", *summaries, mean, axis=1)
        pedal = self._dense(keyboard, "pedal/input", inputs, channels)
        for index, dilation in enumerate(PEDAL_DILATIONS):
            pedal = self._residual(pedal, f"pedal/hidden{index}", (channels, 1), dilation)
        pedal = self._dense(pedal, "pedal/head", channels, len(pedal_heads))
        self._declare(pedal_heads, pedal, 1)

        parts = layout.part_heads(len(part_names(self._hparams)))
        for name, heads in ("heads", list(layout.HEADS)), ("parts", list(parts)):
            if heads:
                image = self._dense(x, name, self._channels, len(heads))
                self._declare(heads, self._delayed(image, (len(heads), NUM_KEYS), pedal), NUM_KEYS)

    def _declare(self, heads: list[str], image: Value, width: int) -> None:
        """Makes each channel of `image` an output of [frames, width]."""
        rows = self._op("Reshape", image, [-1, width])
        probs = self._graph.split(self._op("Sigmoid", rows), len(heads))
        for index, head in enumerate(heads):
            if head == "velocity":
                values = self._graph.split(rows, len(heads))[index]
                self._graph.output("velocity_values", values, [FRAMES, width])
            else:
                self._graph.output(f"{head}_probs", probs[index], [FRAMES, width])

    def _with_context(self, x: Value, size: _Size, dilation: int, steps_ahead: int) -> Value:
        """`x` after the frames before it. Zeros precede a recording and follow it."""
        self._layers += 1
        state = self._state(size, (2 - steps_ahead) * dilation)
        parts = [state, x]
        if steps_ahead:
            frames = self._op("Mul", self._is_last, dilation)
            shape = self._op("Concat", [1, size[0]], frames, [size[1]], axis=0)
            parts.append(self._op("ConstantOfShape", shape))
        context = self._op("Concat", *parts, axis=_TIME)
        self._graph.update(state, self._op("Slice", context, [-2 * dilation], [_END], [_TIME]))
        return context

    def _present(self, x: Value, context: Value, channels: int, dilation: int) -> Value:
        """The frames that a layer computes: `x`, or with look-ahead the middle of `context`.

        A slice would take the sums that follow out of ONNX Runtime's own layout.
        """
        if self._hparams.causal:
            return x
        taps = np.zeros((3, 1, 1, channels), np.float32)
        taps[1] = 1
        return self._convolve(context, taps, dilations=(dilation, 1), groups=channels)

    def _delayed(self, x: Value, size: _Size, later: Value) -> Value:
        """`x` at the frames that a `later` layer has reached. The others wait in a state."""
        if self._hparams.causal:
            return x
        state = self._state(size, 0)
        waiting = self._op("Concat", state, x, axis=_TIME)
        count = self._op("Shape", later, start=_TIME, end=_TIME + 1)
        self._graph.update(state, self._op("Slice", waiting, count, [_END], [_TIME]))
        return self._op("Slice", waiting, [0], count, [_TIME])

    def _state(self, size: _Size, frames: int) -> Value:
        return self._graph.state(np.zeros((1, size[0], frames, size[1])), _TIME)

    def _residual(self, x: Value, name: str, size: _Size, dilation: int) -> Value:
        channels = size[0]
        context = self._with_context(x, size, dilation, self._steps_ahead)
        change = self._op("Relu", self._dense(context, name, 3 * channels, channels, dilation))
        return self._sum([change, self._present(x, context, channels, dilation)], size)

    def _dense(self, x: Value, name: str, inputs: int, units: int, dilation: int = 0) -> Value:
        weights = self._weights(name, inputs, units)
        return self._across_time(x, weights, self._biases(name, units), dilation)

    def _across_time(
        self, x: Value, weights: Array, biases: Array | None = None, dilation: int = 0
    ) -> Value:
        """With a `dilation`, `x` has context, and `weights` are for three frames that far apart."""
        taps = weights.reshape(3 if dilation else 1, 1, -1, weights.shape[1])
        return self._convolve(x, taps, biases, dilations=(max(dilation, 1), 1))

    def _across_keys(
        self, x: Value, pitches: int, semitones: Sequence[int], weights: Array
    ) -> list[Value]:
        """Terms whose sum is, at each key, what `x` holds `semitones` away times their matrices."""
        matrices = dict(zip(semitones, np.split(weights, len(semitones)), strict=True))
        unused = np.zeros_like(matrices[semitones[0]])
        terms = []
        for run in _even_runs(tuple(semitones), pitches):
            taps = np.stack([matrices.get(semitone, unused) for semitone in run])
            pads = -run[0], run[-1] + NUM_KEYS - pitches
            terms.append(self._convolve(x, taps[np.newaxis], dilations=(1, run.step), pads=pads))
        return terms

    def _convolve(
        self,
        x: Value,
        taps: Array,
        biases: Array | None = None,
        *,
        dilations: tuple[int, int] = (1, 1),
        pads: tuple[int, int] = (0, 0),
        groups: int = 1,
    ) -> Value:
        """`taps` are [frames, pitches, inputs, outputs]. `pads` lie below and above the pitches."""
        return self._op(
            "Conv",
            x,
            taps.transpose(3, 2, 0, 1),
            *([] if biases is None else [biases]),
            dilations=dilations,
            pads=[0, pads[0], 0, pads[1]],
            group=groups,
        )

    def _sum(self, terms: list[Value], size: _Size | None = None) -> Value:
        """Only terms of a known shape are added in place."""
        channels, pitches = size or (self._channels, NUM_KEYS)
        shape: list[int | str] = [1, channels, f"{FRAMES} of layer {self._layers}", pitches]
        total, *rest = (self._graph.declare(term, shape) for term in terms)
        for term in rest:
            total = self._graph.declare(self._op("Add", term, total), shape)
        return total

    def _weights(self, layer: str, inputs: int, outputs: int) -> Array:
        return self._variable(f"harmonic/{layer}/weights", inputs, outputs)

    def _biases(self, layer: str, size: int) -> Array:
        return self._variable(f"harmonic/{layer}/biases", size)


@functools.cache
def _even_runs(semitones: tuple[int, ...], height: int) -> list[range]:
    """`semitones` as a few evenly spaced runs, each of which one dilated convolution can read.

    Padding can't be negative, so a run must start at or below its key and end at or above it. An
    interval that fits none gets a partner so far away that it only ever reads padding.
    """
    left, runs = set(semitones), []
    gap = {0} - left  # A run may pass over the key itself, with weights of zero.
    while left:
        candidates = [
            range(low, high + 1, step)
            for low, high in itertools.combinations(sorted(left), 2)
            if low <= 0 and high >= height - NUM_KEYS
            for step in range(1, high - low + 1)
            if (high - low) % step == 0 and (left | gap).issuperset(range(low, high + 1, step))
        ]
        alone = min(left)
        low, high = (alone, height) if alone <= 0 else (-NUM_KEYS, alone)
        candidates.sort(key=lambda run: (-len(left.intersection(run)), len(run)))
        runs.append(candidates[0] if candidates else range(low, high + 1, high - low))
        left -= set(runs[-1])
    return runs
