"""`network.py` for ONNX Runtime, built from a checkpoint, for one piece at a time."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

import estimator_trainer as et
from estimator_trainer.storage import Place
from transcription.models.chunks import Chunking, windows
from transcription.models.onnx_graph import OnnxGraph, Value, Weights, open_session
from transcription.notation.model.classes import CHORD_HEADS, LOG_PERIODS, METRES, NOTE_HEADS
from transcription.notation.model.features import (
    CHORD_WIDTH,
    NOTE_WIDTH,
    TEMPOGRAM_SHAPE,
    Array,
    Chords,
)
from transcription.notation.model.weights import find_weights

# Chords are read in chunks, which keeps an hour's work in the processor's cache.
_CHUNKING = Chunking(frames=1024, context=64)


class Network:
    """A checkpoint's network, which computes on the caller's thread."""

    def __init__(self, trained: et.Trained) -> None:
        weights = Weights(et.CheckpointArrays(trained.checkpoint))
        contents = _Builder(weights, trained.hparams).graph.serialized({})
        self._session = open_session(contents, 1, trained.checkpoint)

    def __call__(self, chords: Chords, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The logits of each head, as `network.network` gives them for one example."""
        rows = inputs.get("tempograms", np.zeros(0, np.float32)).reshape(-1, TEMPOGRAM_SHAPE[1])
        of_chords, of_notes, pulses = [], [], []
        first_notes = np.append(chords.lowest, len(chords.notes))
        for read, kept in windows(len(chords), _CHUNKING):
            first, last, _ = read.indices(len(chords))
            start, stop = first + kept.start, min(first + kept.stop, last)
            low, high = first_notes[[first, last]]
            feeds = {
                "chords": inputs["chords"][first:last],
                "notes": inputs["notes"][low:high],
                "lowest": (chords.lowest[first:last] - low).astype(np.float32),
                "highest": (chords.highest[first:last] - low).astype(np.float32),
                "of_note": (chords.of_note[low:high] - first).astype(np.float32),
                "tempograms": rows[:0] if start else rows,
            }
            chord_heads, note_heads, pulse = self._session.run(None, feeds)
            of_chords.append(chord_heads[kept])
            of_notes.append(note_heads[first_notes[start] - low : first_notes[stop] - low])
            pulses.append(pulse)
        logits = {"pulse": pulses[0].reshape(-1, len(LOG_PERIODS), 2, len(METRES)).max(axis=2).mT}
        for chunks, sizes in (of_chords, CHORD_HEADS), (of_notes, NOTE_HEADS):
            parts = np.split(np.concatenate(chunks), np.cumsum([*sizes.values()])[:-1], axis=1)
            logits.update(zip(sizes, parts, strict=True))
        return logits


def load_network(model: Place | None) -> Network:
    """The network of a run or a checkpoint. That of the bundled weights, `None`, is built once."""
    return _bundled_network() if model is None else Network(find_weights(model))


@functools.cache
def _bundled_network() -> Network:
    return Network(find_weights(None))


class _Builder:
    def __init__(self, weights: Weights, hparams: Mapping[str, Any]) -> None:
        self.graph = graph = OnnxGraph()
        self._weights, op, dense = weights, graph.op, self._dense
        small, width, units = hparams["note_units"], hparams["width"], hparams["units"]
        hidden = hparams["head_units"]

        def gathered(rows: Value, name: str, axis: str) -> Value:
            return op("Gather", rows, op("Cast", graph.input(name, [axis]), to=TensorProto.INT64))

        notes = graph.input("notes", ["notes", NOTE_WIDTH])
        notes = op("Relu", dense(notes, "notes/input", NOTE_WIDTH, small))
        read = self._lstm(notes, "notes/lstm", small, small)
        edges = [gathered(read, name, "chords") for name in ("lowest", "highest")]
        x = op("Concat", graph.input("chords", ["chords", CHORD_WIDTH]), *edges, axis=1)
        x = op("Relu", dense(x, "chords/input", CHORD_WIDTH + 4 * small, width))
        for layer in range(hparams["layers"]):
            scope = f"chords/layer{layer}"
            states = self._lstm(self._normalised(x), f"{scope}/lstm", width, units)
            x = op("Add", x, dense(states, f"{scope}/output", 2 * units, width))
        x = self._normalised(x)

        context = gathered(dense(x, "notes/context", width, hidden), "of_note", "notes")
        notes = dense(op("Concat", notes, read, axis=1), "notes/hidden", 3 * small, hidden)
        notes = op("Relu", op("Add", notes, context))
        x = op("Relu", dense(x, "chords/hidden", width, width))
        size = sum(CHORD_HEADS.values())
        graph.output("chord_heads", dense(x, "chords/heads", width, size), ["chords", size])
        size = sum(NOTE_HEADS.values())
        graph.output("note_heads", dense(notes, "notes/heads", hidden, size), ["notes", size])

        pulse = graph.input("tempograms", ["rows", TEMPOGRAM_SHAPE[1]])
        pulse = op("Relu", dense(pulse, "pulse/input", TEMPOGRAM_SHAPE[1], hidden))
        pulse = op("Relu", dense(pulse, "pulse/hidden", hidden, hidden))
        pulse = dense(pulse, "pulse/output", hidden, len(METRES))
        graph.output("pulse", pulse, ["rows", len(METRES)])

    def _dense(self, x: Value, scope: str, inputs: int, units: int) -> Value:
        kernel = self._weights(f"{scope}/kernel", inputs, units)
        return self.graph.op("Gemm", x, kernel, self._weights(f"{scope}/bias", units))

    def _normalised(self, x: Value) -> Value:
        op = self.graph.op
        return op("Div", x, op("Sqrt", op("Add", op("ReduceMean", op("Mul", x, x), [1]), 1e-6)))

    def _lstm(self, x: Value, scope: str, inputs: int, units: int) -> Value:
        def stacked(name: str, *shape: int) -> Array:
            ways = ("forward", "backward")
            return np.stack(
                [self._weights(f"{scope}/{x}/{name}", *shape, 4 * units).T for x in ways]
            )

        op, kernels = (
            self.graph.op,
            (stacked("input/kernel", inputs), stacked("recurrent/kernel", units)),
        )
        biases = np.pad(stacked("input/bias"), [(0, 0), (0, 4 * units)])
        rows = op("Unsqueeze", x, [1])
        states = op("LSTM", rows, *kernels, biases, hidden_size=units, direction="bidirectional")
        return op("Reshape", states, [-1, 2 * units])
