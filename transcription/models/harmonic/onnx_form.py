"""`network` as ONNX convolutions. A test holds the two forms equal.

Images are [1, channels, pitches, frames]. With pitch as the height, ONNX Runtime skips the taps
that fall off the keyboard. It also adds each convolution straight into a sum, bias and ReLU
included, so a sum of narrow convolutions costs hardly more than its products.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from estimator_trainer import CheckpointArrays, HParams
from transcription.models.harmonic import layout
from transcription.models.harmonic.checkpoints import migrate_variables
from transcription.models.harmonic.defaults import PEDAL_DILATIONS, part_names
from transcription.models.harmonic.family import Harmonic
from transcription.models.harmonic.layout import SPECTRUM_SIZES
from transcription.models.onnx_graph import FRAMES, Array, OnnxGraph, Value, Weights
from transcription.notes import NUM_KEYS

__all__ = ["onnx_form"]

# A matrix for each group of bands skips most of the zeros.
_BAND_EDGES = (0, 120, 180, 216, 252, 276, layout.NUM_BANDS)
# ONNX Runtime rounds a larger number of channels up to a multiple of this.
_CHANNEL_BLOCK = 8
_END = np.iinfo(np.int64).max


def onnx_form(family: Harmonic, arrays: CheckpointArrays) -> OnnxGraph:
    """From `family.onnx_inputs` to its `output_names`, with the weights in `arrays`."""
    graph = OnnxGraph()
    hparams = family.hparams
    network = _Network(graph, Weights(migrate_variables(arrays)), hparams)
    features = _features(graph)
    x = network.harmonics(features)
    summaries = []
    for index, dilation in enumerate(hparams.dilations):
        x, summary = network.block(
            x, f"block{index}", dilation, layout.relatives(dilation, hparams.hand_dilation)
        )
        summaries.append(summary)
    network.outputs(x, summaries)
    return graph


def _features(graph: OnnxGraph) -> list[Value]:
    """Those of `network.semitone_features`, each [1, bands of a semitone, semitones, frames]."""
    ratio = graph.op("Pow", 2.0, graph.op("Div", graph.input("cents", []), 1200.0))
    sizes = SPECTRUM_SIZES
    filters = {size: _filters(graph, size, ratio) for size in dict.fromkeys(sizes.values())}
    features = []
    for name, size in sizes.items():
        spectra = graph.input(name, [f"1 + {FRAMES}", size // 2 + 1])
        levels = _levels(graph, spectra, filters[size])
        now = graph.op("Slice", levels, [1], [_END], [3])
        features.append(graph.op("Sub", graph.op("Mul", now, 0.5), 0.5))
        if size in layout.WINDOW_SAMPLES:
            before = graph.op("Slice", levels, [0], [-1], [3])
            features.append(graph.op("Relu", graph.op("Sub", now, before)))
    return features


def _filters(graph: OnnxGraph, size: int, ratio: Value) -> list[tuple[range, Value]]:
    """For each group of bands, its FFT bins and a matrix of [bands, bins]."""
    groups = []
    for edges in itertools.pairwise(_BAND_EDGES):
        bins, in_tune = layout.band_bins(size, slice(*edges))
        centres = graph.op("Mul", in_tune[:, np.newaxis], ratio)
        widths = graph.op("Max", graph.op("Mul", centres, layout.BAND_SPACING), 1.0)
        distances = graph.op("Abs", graph.op("Sub", centres, np.array(bins, np.float32)))
        triangles = graph.op("Relu", graph.op("Sub", 1.0, graph.op("Div", distances, widths)))
        sums = graph.op("Add", graph.op("ReduceSum", triangles, [1]), 1e-12)
        groups.append((bins, graph.op("Div", triangles, graph.op("Sqrt", sums))))
    return groups


def _levels(graph: OnnxGraph, spectra: Value, filters: list[tuple[range, Value]]) -> Value:
    groups = []
    for bins, matrix in filters:
        part = graph.op("Slice", spectra, [bins.start], [bins.stop], [1])
        groups.append(
            graph.op("Gemm", matrix, part, 1.0, transB=1, alpha=1 / layout.MAGNITUDE_FLOOR)
        )
    levels = graph.op("Log", graph.op("Concat", *groups, axis=0))
    levels = graph.op("Reshape", levels, [1, layout.NUM_SEMITONES, layout.BANDS_PER_SEMITONE, -1])
    return graph.op("Transpose", levels, perm=[0, 2, 1, 3])


class _Network:
    """The layers of `network`, under the same names."""

    def __init__(self, graph: OnnxGraph, weights: Weights, hparams: HParams) -> None:
        self._graph = graph
        self._op = graph.op
        self._variable = weights
        self._hparams = hparams
        self._channels = hparams.channels

    def harmonics(self, features: list[Value]) -> Value:
        stem_channels = self._hparams.stem_channels
        stem = self._stem(features, stem_channels)
        weights = self._weights("harmonics", len(layout.HARMONICS) * stem_channels, self._channels)
        terms = self._across_keys(stem, layout.NUM_SEMITONES, layout.HARMONICS, weights)
        return self._sum([self._key_vectors(features[0]), *terms])

    def _stem(self, features: list[Value], channels: int) -> Value:
        depth = len(features) * layout.BANDS_PER_SEMITONE
        taps = self._weights("stem", 9 * depth, channels).reshape(3, 3, depth, channels)
        x, kernel = self._op("Concat", *features, axis=1), taps.transpose(3, 2, 1, 0)
        cut = depth - depth % _CHANNEL_BLOCK
        blocks, rest = (self._op("Slice", x, [a], [b], [1]) for a, b in ((0, cut), (cut, depth)))
        terms = [
            self._op("Conv", rest, kernel[:, cut:], self._biases("stem", channels), pads=[1] * 4),
            self._op("Conv", blocks, kernel[:, :cut], pads=[1] * 4),
        ]
        size = channels, layout.NUM_SEMITONES
        x = self._op("Relu", self._sum(terms, size))
        for index, dilation in enumerate(layout.stem_dilations(self._hparams.stem_layers)):
            change = self._dense(x, f"stem{index}", 3 * channels, channels, dilation)
            x = self._sum([x, self._op("Relu", change)], size)
        return x

    def _key_vectors(self, image: Value) -> Value:
        """Each key's biases at each frame of `image`, as the response to one row of ones.

        Adding them as a constant would take all later sums out of ONNX Runtime's own layout.
        """
        row = self._op("Slice", image, [0, 0], [1, 1], [1, 2])
        ones = self._op("Expand", 1.0, self._op("Shape", row))
        vectors = self._biases("keys", NUM_KEYS * self._channels).reshape(NUM_KEYS, -1)
        kernel = vectors[::-1].T[:, np.newaxis, :, np.newaxis]
        ones = self._graph.declare(ones, [1, 1, 1, FRAMES])
        return self._op("Conv", ones, kernel, pads=[NUM_KEYS - 1, 0] * 2)

    def block(
        self, x: Value, name: str, dilation: int, relatives: Sequence[int]
    ) -> tuple[Value, Value]:
        channels, width = self._channels, layout.SHARED_CHANNELS
        shared = self._across_time(x, self._weights(f"{name}/shared", channels, width))
        summary = self._op("MaxPool", shared, kernel_shape=[NUM_KEYS, 1])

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
                [1.0, 1.0, NUM_KEYS, 1.0],
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            ),
            *self._across_keys(shared, NUM_KEYS, relatives, others),
            self._across_time(x, own, dilation=dilation),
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
        heads, pedal_heads = list(layout.HEADS), list(layout.PEDAL_HEADS)
        self._declare(heads, self._dense(x, "heads", self._channels, len(heads)), NUM_KEYS)
        if parts := list(layout.part_heads(len(part_names(self._hparams)))):
            self._declare(parts, self._dense(x, "parts", self._channels, len(parts)), NUM_KEYS)

        inputs = len(summaries) * layout.SHARED_CHANNELS + self._channels
        channels = layout.PEDAL_CHANNELS
        summaries = [*summaries, self._op("AveragePool", x, kernel_shape=[NUM_KEYS, 1])]
        x = self._dense(self._op("Concat", *summaries, axis=1), "pedal/input", inputs, channels)
        for index, dilation in enumerate(PEDAL_DILATIONS):
            seen = self._dense(x, f"pedal/hidden{index}", 3 * channels, channels, dilation)
            x = self._op("Add", x, self._op("Relu", seen))
        self._declare(pedal_heads, self._dense(x, "pedal/head", channels, len(pedal_heads)), 1)

    def _declare(self, heads: list[str], image: Value, width: int) -> None:
        """Makes each channel of `image` an output of [frames, width]."""
        planes = self._op("Reshape", image, [len(heads), width, -1])
        for index, head in enumerate(heads):
            values = self._op("Transpose", self._op("Gather", planes, index))
            if head == "velocity":
                self._graph.output("velocity_values", values, [FRAMES, width])
            else:
                self._graph.output(f"{head}_probs", self._op("Sigmoid", values), [FRAMES, width])

    def _dense(self, x: Value, name: str, inputs: int, units: int, dilation: int = 0) -> Value:
        weights = self._weights(name, inputs, units)
        return self._across_time(x, weights, self._biases(name, units), dilation)

    def _across_time(
        self, x: Value, weights: Array, biases: Array | None = None, dilation: int = 0
    ) -> Value:
        """With a `dilation`, `weights` are three matrices, for frames that far apart."""
        taps = weights.reshape(3 if dilation else 1, 1, -1, weights.shape[1])
        constants = [taps.transpose(3, 2, 1, 0), *([] if biases is None else [biases])]
        pads = [0, 2 * dilation, 0, 0] if self._hparams.causal else [0, dilation, 0, dilation]
        return self._op("Conv", x, *constants, dilations=[1, max(dilation, 1)], pads=pads)

    def _across_keys(
        self, x: Value, height: int, semitones: Sequence[int], weights: Array
    ) -> list[Value]:
        """Terms whose sum is, at each key, what `x` holds `semitones` away times their matrices."""
        matrices = dict(zip(semitones, np.split(weights, len(semitones)), strict=True))
        unused = np.zeros_like(matrices[semitones[0]])
        terms = []
        for run in _even_runs(semitones, height):
            taps = np.stack([matrices.get(semitone, unused) for semitone in run])
            kernel = taps.transpose(2, 1, 0)[..., np.newaxis]
            pads = [-run[0], 0, run[-1] + NUM_KEYS - height, 0]
            terms.append(self._op("Conv", x, kernel, dilations=[run.step, 1], pads=pads))
        return terms

    def _sum(self, terms: list[Value], size: tuple[int, int] | None = None) -> Value:
        """Their `size` is (channels, pitches). Only terms of a known shape are added in place."""
        shape: list[int | str] = [1, *(size or (self._channels, NUM_KEYS)), FRAMES]
        total, *rest = (self._graph.declare(term, shape) for term in terms)
        for term in rest:
            total = self._graph.declare(self._op("Add", term, total), shape)
        return total

    def _weights(self, layer: str, inputs: int, outputs: int) -> Array:
        return self._variable(f"harmonic/{layer}/weights", inputs, outputs)

    def _biases(self, layer: str, size: int) -> Array:
        return self._variable(f"harmonic/{layer}/biases", size)


def _even_runs(semitones: Sequence[int], height: int) -> list[range]:
    """`semitones` as a few evenly spaced runs, each of which one dilated convolution can read.

    Padding can't be negative, so a run must start at or below its key and end at or above it. An
    interval that fits none gets a partner so far away that it only ever reads padding.
    """
    left, runs = set(semitones), []
    while left:
        candidates = [
            range(low, high + 1, step)
            for low, high in itertools.combinations(sorted(left), 2)
            if low <= 0 and high >= height - NUM_KEYS
            for step in range(1, high - low + 1)
            if (high - low) % step == 0 and left.issuperset(range(low, high + 1, step))
        ]
        alone = min(left)
        low, high = (alone, height) if alone <= 0 else (-NUM_KEYS, alone)
        runs.append(max(candidates, key=len, default=range(low, high + 1, high - low)))
        left -= set(runs[-1])
    return runs
