"""Writing a network as an ONNX graph with a checkpoint's weights, and running it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.errors import UserError
from transcription.models.chunks import Chunking
from transcription.models.family import MissingWeightsError

#: The name of the axis of frames in a graph's inputs and outputs.
FRAMES = "frames"
#: In a graph with states, the input that is 1 if the recording ends with this chunk, and else 0.
IS_LAST = "is_last"
#: A state's value for the next chunk is the output of its name with this prefix.
NEXT = "next_"

# ONNX Runtime refuses the newest ones, which are onnx's defaults.
_OPSET, _IR_VERSION = 21, 10
_ONLY_FATAL_MESSAGES = 4

Array = NDArray[np.float32]
Value = str
"""The name of a tensor in the graph."""


class Weights:
    """Called with a variable's name and shape, it gives that variable of `arrays`.

    Args:
        arrays: A checkpoint's.
        aliases: Maps a name to others that the variable may have there.
    """

    def __init__(
        self, arrays: Mapping[str, Array], aliases: Callable[[str], Iterable[str]] = lambda name: ()
    ) -> None:
        self._arrays = arrays
        self._aliases = aliases

    def __call__(self, name: str, *shape: int) -> Array:
        for stored in name, *self._aliases(name):
            if (found := self._arrays.get(stored)) is not None and found.shape == shape:
                return found
        raise MissingWeightsError(
            f"The checkpoint has no variable {name} of shape {shape}. Check --config and --hparams."
        )


class OnnxGraph:
    """A graph under construction. Its inputs and outputs are float32."""

    def __init__(self) -> None:
        self._model = onnx.helper.make_model(
            onnx.GraphProto(name="network"),
            opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="estimator-trainer",
        )
        self._graph = self._model.graph
        self._numbers = itertools.count()
        self._state_shapes: dict[Value, tuple[tuple[int, ...], int]] = {}

    def input(
        self, name: str, shape: Sequence[int | str], default: ArrayLike | None = None
    ) -> Value:
        self._graph.input.append(_described(name, shape))
        if default is not None:
            self._constant(np.asarray(default, np.float32), name)
        return name

    def state(self, initial: NDArray[np.floating], time_axis: int) -> Value:
        """An input that carries frames from chunk to chunk. `update` gives its next value."""
        name = self._new_name("state")
        self._state_shapes[name] = initial.shape, time_axis
        return self.input(name, self._state_shape(name), initial)

    def update(self, state: Value, value: Value) -> None:
        self.output(NEXT + state, value, self._state_shape(state, NEXT))

    def output(self, name: str, value: Value, shape: Sequence[int | str]) -> None:
        self._graph.node.append(onnx.helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_described(name, shape))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Adds an operator. An input that is no `Value` is a constant, of floats or of integers."""
        names = [x if isinstance(x, Value) else self._constant(x) for x in inputs]
        result = self._new_name(kind)
        self._graph.node.append(onnx.helper.make_node(kind, names, [result], **attributes))
        return result

    def split(self, value: Value, count: int) -> list[Value]:
        """`value` as `count` equal parts of its first axis."""
        parts = [self._new_name("part") for _ in range(count)]
        self._graph.node.append(onnx.helper.make_node("Split", [value], parts, num_outputs=count))
        return parts

    def declare(self, value: Value, shape: Sequence[int | str]) -> Value:
        """States a shape that can't be inferred. Some optimizations depend on knowing it."""
        self._graph.value_info.append(_described(value, shape))
        return value

    def map_chunks(
        self, fn: Callable[[Value], Value], rows: Value, chunking: Chunking, width: int
    ) -> Value:
        """A loop of `fn` over the `chunks.windows` of `rows`, joined again as [frames, width]."""
        op, size, context = self.op, chunking.frames, chunking.context
        index, goes_on = self._new_name("index"), self._new_name("goes_on")
        outer, body = self._graph, onnx.GraphProto(name=self._new_name("chunk"))
        self._graph = body
        try:
            start = op("Mul", index, [size])
            first = op("Max", op("Sub", start, context), 0)
            outputs = fn(op("Slice", rows, first, op("Add", start, size + context), [0]))
            # A loop's outputs must all have one shape, also that of the short chunk at the end.
            padded = op("Pad", outputs, [0, 0, size, 0])
            skipped = op("Sub", start, first)
            kept = op("Slice", padded, skipped, op("Add", skipped, size), [0])
            still_goes_on = op("Identity", goes_on)
        finally:
            self._graph = outer
        body.input.append(_described(index, [], onnx.TensorProto.INT64))
        body.input.append(_described(goes_on, [], onnx.TensorProto.BOOL))
        body.output.append(_described(still_goes_on, [], onnx.TensorProto.BOOL))
        body.output.append(_described(kept, [size, width]))

        length = op("Shape", rows, end=1)
        count = op("Squeeze", op("Div", op("Add", length, size - 1), size))
        chunks = op("Loop", count, "", body=body)
        return op("Slice", op("Reshape", chunks, [-1, width]), [0], length, [0])

    def serialized(self, metadata: Mapping[str, str]) -> bytes:
        """The contents of an `.onnx` file."""
        onnx.helper.set_model_props(self._model, dict(metadata))
        return self._model.SerializeToString()

    def _new_name(self, kind: str) -> Value:
        return f"{kind}_{next(self._numbers)}"

    def _state_shape(self, state: Value, prefix: str = "") -> list[int | str]:
        shape, axis = self._state_shapes[state]
        return [*shape[:axis], f"{FRAMES} of {prefix}{state}", *shape[axis + 1 :]]

    def _constant(self, values: Any, name: str = "") -> Value:
        array = np.asarray(values)
        array = array.astype("<f4" if array.dtype.kind == "f" else "<i8", copy=False)
        name = name or self._new_name("constant")
        # Made in its place: appending a tensor would copy its megabytes once more.
        data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        self._graph.initializer.add(
            name=name, dims=array.shape, data_type=data_type, raw_data=array.tobytes()
        )
        return name


def open_session(contents: bytes, threads: int, name: str) -> Any:
    """ONNX Runtime's session of a model, on the CPU. A message calls the model `name`."""
    # ONNX Runtime sends telemetry unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # By default it takes a thread for each core of the machine, whatever the process may use.
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    onnxruntime.disable_telemetry_events()  # In case the program imported it before we did.
    try:
        return onnxruntime.InferenceSession(
            contents, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its errors have no common class.
        raise UserError(f"{name} can't be loaded. Export it again. {error}") from None


def split_off(contents: bytes, setting: str) -> tuple[bytes, bytes]:
    """A model as two: what follows from its input `setting` alone, and the rest.

    The outputs of the first are further inputs of the second.
    """
    model = onnx.load_model_from_string(contents)
    graph, first = model.graph, onnx.GraphProto(name=setting)
    inputs = {value.name for value in graph.input}
    constants = {x.name: x for x in graph.initializer if x.name not in inputs}
    derived, moved = {setting}, []
    for index, node in enumerate(graph.node):
        if (variables := set(node.input) - constants.keys()) and variables <= derived:
            derived.update(node.output)
            first.node.append(node)
            first.initializer.extend(constants[name] for name in node.input if name in constants)
            moved.append(index)
    for index in reversed(moved):
        del graph.node[index]
    first.input.extend(value for value in graph.input if value.name == setting)
    for name in sorted(derived & {name for node in graph.node for name in node.input}):
        first.output.append(_described(name, None))
        graph.input.append(_described(name, None))
    prelude = onnx.helper.make_model(
        first, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return prelude.SerializeToString(), model.SerializeToString()


def _described(
    name: str, shape: Sequence[int | str] | None, dtype: int = onnx.TensorProto.FLOAT
) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, dtype, shape)
