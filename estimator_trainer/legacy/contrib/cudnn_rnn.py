"""`tf.contrib.cudnn_rnn`, in ordinary ops that need no GPU.

The layers are stacks of recurrent layers over whole [time, batch, depth] sequences. The compatible
cells compute one step of them, from the same checkpoints.

cuDNN's form of the weights has a [units, depth] matrix and a bias for each gate: first all the
gates' for the inputs, then all those for the state. A checkpoint's "canonical" form is that of the
compatible cell, and our variables are those tensors, not the original's one `opaque_kernel`.
Programs override the private methods of the converters and saveables to read older checkpoints, so
these keep their old names.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.layers import matmul_last_axis
from estimator_trainer.legacy import differences

from .rnn.base import (
    Initializer,
    interpolate,
    last_size,
    no_autograph,
)
from .rnn.block import LSTMBlockCell
from .rnn.sequences import (
    State,
    reverse_in_time,
    scan_sequences,
    transpose_batch_time,
)

__all__ = [
    "CudnnCompatibleGRUCell",
    "CudnnCompatibleLSTMCell",
    "CudnnGRU",
    "CudnnGRUSaveable",
    "CudnnLSTM",
    "CudnnLSTMSaveable",
    "CudnnParamsFormatConverterGRU",
    "CudnnParamsFormatConverterLSTM",
    "CudnnParamsFormatConverterRelu",
    "CudnnParamsFormatConverterTanh",
    "CudnnRNNRelu",
    "CudnnRNNReluSaveable",
    "CudnnRNNTanh",
    "CudnnRNNTanhSaveable",
]

CUDNN_RNN_UNIDIRECTION = "unidirectional"
CUDNN_RNN_BIDIRECTION = "bidirectional"

Tensors = tuple[tf.Tensor, ...]

CUDNN_LSTM, CUDNN_GRU, CUDNN_RNN_RELU, CUDNN_RNN_TANH = "lstm", "gru", "rnn_relu", "rnn_tanh"
CUDNN_INPUT_LINEAR_MODE = "linear_input"
CUDNN_INPUT_SKIP_MODE = "skip_input"
CUDNN_INPUT_AUTO_MODE = "auto_select"


def _check_input_mode(mode: str, input_size: int, num_units: int) -> None:
    if mode != CUDNN_INPUT_LINEAR_MODE and (
        mode != CUDNN_INPUT_AUTO_MODE or input_size == num_units
    ):
        raise UserError(f"input_mode={mode!r} is not supported: use linear_input.")


class _Converter:
    """Between the two forms, for a cell with one kernel and one bias."""

    _gate_order: ClassVar[tuple[int, ...]]  # For each of the cell's gates, its place in cuDNN.

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_size: int,
        num_proj: int | None = None,
        input_mode: str = "linear_input",
        direction: str = CUDNN_RNN_UNIDIRECTION,
    ) -> None:
        if num_proj:
            raise UserError("num_proj is not supported. Use tf.nn.rnn_cell.LSTMCell, which has it.")
        _check_input_mode(input_mode, input_size, num_units)
        self._num_layers = num_layers
        self._num_units = num_units
        self._input_size = input_size
        self._direction = direction

    def _cudnn_to_tf_weights(self, *cu_weights: tf.Tensor) -> Tensors:
        gates = len(cu_weights) // 2
        rows = [tf.concat(cu_weights[gate::gates], 1) for gate in self._gate_order]
        return (tf.transpose(tf.concat(rows, 0)),)

    def _tf_to_cudnn_weights(self, layer: int, *tf_weights: tf.Tensor) -> Tensors:
        sides = tf.split(tf.transpose(tf_weights[0]), [-1, self._num_units], 1)
        return (*self._by_gate(sides[0]), *self._by_gate(sides[1]))

    def _cudnn_to_tf_biases(self, *cu_biases: tf.Tensor) -> Tensors:
        gates = len(cu_biases) // 2
        return (tf.concat([tf.add(*cu_biases[gate::gates]) for gate in self._gate_order], 0),)

    def _tf_to_cudnn_biases(self, *tf_biases: tf.Tensor) -> Tensors:
        return self._by_gate(tf_biases[0] / 2) * 2

    def _by_gate(self, joined: tf.Tensor) -> Tensors:
        parts = tf.split(joined, len(self._gate_order))
        return tuple(parts[self._gate_order.index(gate)] for gate in range(len(parts)))


class CudnnParamsFormatConverterLSTM(_Converter):
    _gate_order = (0, 2, 1, 3)  # cuDNN has the forget gate before the candidate.


class CudnnParamsFormatConverterTanh(_Converter):
    _gate_order = (0,)


class CudnnParamsFormatConverterRelu(_Converter):
    _gate_order = (0,)


class CudnnParamsFormatConverterGRU(_Converter):
    """The reset and update gates are joined as above. The candidate's two sides stay apart."""

    _gate_order = (0, 1)

    def _cudnn_to_tf_weights(self, *cu_weights: tf.Tensor) -> Tensors:
        (gates,) = super()._cudnn_to_tf_weights(*cu_weights[:2], *cu_weights[3:5])
        return gates, tf.transpose(cu_weights[2]), tf.transpose(cu_weights[5])

    def _tf_to_cudnn_weights(self, layer: int, *tf_weights: tf.Tensor) -> Tensors:
        gates = super()._tf_to_cudnn_weights(layer, tf_weights[0])
        return (*gates[:2], tf.transpose(tf_weights[1]), *gates[2:], tf.transpose(tf_weights[2]))

    def _cudnn_to_tf_biases(self, *cu_biases: tf.Tensor) -> Tensors:
        (gates,) = super()._cudnn_to_tf_biases(*cu_biases[:2], *cu_biases[3:5])
        return gates, cu_biases[2], cu_biases[5]

    def _tf_to_cudnn_biases(self, *tf_biases: tf.Tensor) -> Tensors:
        gates = super()._tf_to_cudnn_biases(tf_biases[0])
        return (*gates[:2], tf_biases[1], *gates[2:], tf_biases[2])


class _Saveable:
    """Names a network's variables and chooses their converter. It has nothing to save itself."""

    _format_converter_cls: ClassVar[type[_Converter]]
    _rnn_cell_name: ClassVar[str]
    _part_prefixes: ClassVar[tuple[str, ...]] = ("",)  # Each part has a kernel and a bias.

    def __init__(self, *, num_layers: int, num_units: int, input_size: int, direction: str) -> None:
        self._direction = direction
        self.format_converter = self._format_converter_cls(
            num_layers, num_units, input_size, direction=direction
        )

    def _tf_canonical_name_prefix(self, layer: int, is_fwd: bool = True) -> str:
        if self._direction == CUDNN_RNN_UNIDIRECTION:
            return f"rnn/multi_rnn_cell/cell_{layer}/{self._rnn_cell_name}"
        way = "fw" if is_fwd else "bw"
        return f"stack_bidirectional_rnn/cell_{layer}/bidirectional_rnn/{way}/{self._rnn_cell_name}"


class CudnnLSTMSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterLSTM
    _rnn_cell_name = "cudnn_compatible_lstm_cell"


class CudnnGRUSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterGRU
    _rnn_cell_name = "cudnn_compatible_gru_cell"
    _part_prefixes = ("gates/", "candidate/input_projection/", "candidate/hidden_projection/")


class CudnnRNNTanhSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterTanh
    _rnn_cell_name = "basic_rnn_cell"


class CudnnRNNReluSaveable(_Saveable):
    _format_converter_cls = CudnnParamsFormatConverterRelu
    _rnn_cell_name = "basic_rnn_cell"


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """An LSTM that adds nothing to its forget gate's bias."""

    def __init__(self, num_units: int, reuse: bool | None = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(tf.nn.rnn_cell.GRUCell):
    """A GRU that resets its state after the product with the candidate's weights, not before."""

    def __init__(
        self,
        num_units: int,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
    ) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: tf.TensorShape) -> None:
        depth, units = last_size(inputs_shape), self._num_units
        self._gates = self._add_dense("gates", [depth + units, 2 * units], 1)
        self._from_inputs = self._add_dense("candidate/input_projection", [depth, units], 0)
        self._from_state = self._add_dense("candidate/hidden_projection", [units, units], 0)
        self.built = True

    def _add_dense(self, name: str, shape: list[int], bias: float) -> list[tf.Variable]:
        return [
            self.add_weight(f"{name}/kernel", shape, initializer=self._kernel_initializer),
            self.add_weight(f"{name}/bias", shape[1:], initializer=tf.constant_initializer(bias)),
        ]

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gates = tf.nn.xw_plus_b(tf.concat([inputs, state], 1), *self._gates)
        reset, update = tf.split(tf.sigmoid(gates), 2, 1)
        candidate = tf.nn.xw_plus_b(inputs, *self._from_inputs)
        candidate += reset * tf.nn.xw_plus_b(state, *self._from_state)
        output = interpolate(update, state, tf.tanh(candidate))
        return output, output


class _CudnnRNN(tf.layers.Layer):
    rnn_mode: ClassVar[str]
    _gates: ClassVar[int]
    _state_parts: ClassVar[int] = 1
    _saveable_cls: type[_Saveable]
    built: bool

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: tf.DType = tf.float32,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype, name=name)
        if direction not in (CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION):
            raise UserError(f"direction is {direction!r}: use unidirectional or bidirectional.")
        self.num_layers = num_layers
        self.num_units = num_units
        self.input_mode = input_mode
        self.direction = direction
        self.num_dirs = 2 if direction == CUDNN_RNN_BIDIRECTION else 1
        self._dropout = dropout
        self._seed = seed
        self._kernel_initializer = kernel_initializer or tf.glorot_uniform_initializer(seed)
        self._bias_initializer = bias_initializer or tf.zeros_initializer()

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        """One step, from the two shares of the gates. The state's last part is the output."""
        raise NotImplementedError

    def state_shape(self, batch_size: int) -> tuple[list[int], ...]:
        return ([self.num_layers * self.num_dirs, batch_size, self.num_units],) * self._state_parts

    def build(self, input_shape: tf.TensorShape) -> None:
        if self.built:
            return
        self.input_size = last_size(input_shape)
        _check_input_mode(self.input_mode, self.input_size, self.num_units)
        differences.log("cudnn_kernels")
        saveable = self._saveable_cls(
            num_layers=self.num_layers,
            num_units=self.num_units,
            input_size=self.input_size,
            direction=self.direction,
        )
        self._converter = saveable.format_converter
        self._kernels, self._biases = [], []  # For each layer, forward and then backward.
        for layer in range(self.num_layers):
            depth = self.num_dirs * self.num_units if layer else self.input_size
            shapes = [(self.num_units, depth)] * self._gates
            shapes += [(self.num_units, self.num_units)] * self._gates
            for way in range(self.num_dirs):
                cell = saveable._tf_canonical_name_prefix(layer, is_fwd=way == 0)
                parts = [f"{cell}/{part}" for part in saveable._part_prefixes]
                kernels = self._add_canonical(
                    [f"{part}kernel" for part in parts],
                    shapes,
                    self._kernel_initializer,
                    self._converter._cudnn_to_tf_weights,
                )
                biases = self._add_canonical(
                    [f"{part}bias" for part in parts],
                    [(self.num_units,)] * len(shapes),
                    self._bias_initializer,
                    self._converter._cudnn_to_tf_biases,
                )
                self._kernels.append(kernels)
                self._biases.append(biases)
        self.built = True

    def _add_canonical(
        self,
        names: Sequence[str],
        cudnn_shapes: Sequence[tuple[int, ...]],
        initializer: Initializer,
        convert: Callable[..., Tensors],
    ) -> list[tf.Variable]:
        """Initializes in cuDNN's form, where each gate's matrix has a fan-in of its own."""
        dtype = tf.as_dtype(self.dtype)
        with tf.init_scope():
            values = convert(*(initializer(list(shape), dtype=dtype) for shape in cudnn_shapes))
        return [
            self.add_weight(name, value.shape, initializer=_returning(value))
            for name, value in zip(names, values, strict=True)
        ]

    @no_autograph
    def call(
        self,
        inputs: tf.Tensor,
        initial_state: Sequence[tf.Tensor] | None = None,
        sequence_lengths: tf.Tensor | None = None,
        time_major: bool = True,
        training: bool = True,
    ) -> tuple[tf.Tensor, State]:
        """Returns the top outputs and the state: `(h, c)` for an LSTM, and otherwise `(h,)`.

        Each part of a state is [layers * directions, batch, units]. Without `time_major`, the
        first two axes of every argument and result are swapped.
        """
        if initial_state is not None and not isinstance(initial_state, tuple | list):
            raise TypeError("initial_state must be a tuple: (h, c) for an LSTM, otherwise (h,).")
        if not time_major:
            inputs = transpose_batch_time(inputs)
            initial_state = initial_state and [*map(transpose_batch_time, initial_state)]
        if initial_state is None:
            shapes = self.state_shape(tf.shape(inputs)[1])
            initial_state = [tf.zeros(shape, inputs.dtype) for shape in shapes]

        ends = []
        for layer in range(self.num_layers):
            if layer and training and self._dropout:
                seed = None if self._seed is None else self._seed + layer
                inputs = tf.nn.dropout(inputs, rate=self._dropout, seed=seed)
            outputs = []
            for way in range(self.num_dirs):
                index = layer * self.num_dirs + way
                start = tuple(part[index] for part in reversed(initial_state))
                steps = reverse_in_time(inputs, sequence_lengths) if way else inputs
                steps, end = self._run_layer(index, steps, start, sequence_lengths)
                outputs.append(reverse_in_time(steps, sequence_lengths) if way else steps)
                ends.append(end[::-1])
            inputs = tf.concat(outputs, 2)
        state = tuple(tf.stack(part, 0 if time_major else 1) for part in zip(*ends, strict=True))
        return inputs if time_major else transpose_batch_time(inputs), state

    def _run_layer(
        self, index: int, inputs: tf.Tensor, start: State, lengths: tf.Tensor | None
    ) -> tuple[tf.Tensor, State]:
        layer = index // self.num_dirs
        matrices = self._converter._tf_to_cudnn_weights(layer, *self._kernels[index])
        biases = self._converter._tf_to_cudnn_biases(*self._biases[index])
        return self._run_gates(matrices, biases, inputs, start, lengths)

    def _run_gates(
        self, matrices: Tensors, biases: Tensors, inputs: tf.Tensor, start: State, lengths: Any
    ) -> tuple[tf.Tensor, State]:
        """One layer in one direction, from weights in cuDNN's form."""
        gates = self._gates
        input_kernel = tf.transpose(tf.concat(matrices[:gates], 0))
        state_kernel = tf.transpose(tf.concat(matrices[gates:], 0))
        input_bias, state_bias = tf.concat(biases[:gates], 0), tf.concat(biases[gates:], 0)

        def step(state: State, from_inputs: tf.Tensor) -> State:
            from_state = tf.nn.xw_plus_b(state[-1], state_kernel, state_bias)
            return self._advance(state, from_inputs, from_state)

        projected = matmul_last_axis(inputs, input_kernel, input_bias)
        return scan_sequences(step, projected, start, lengths)


def _returning(value: tf.Tensor) -> Initializer:
    def initializer(shape: Sequence[int], dtype: Any = None, partition_info: Any = None) -> Any:
        if partition_info is None:
            return value
        return tf.slice(value, partition_info.var_offset, shape)

    return initializer


class CudnnLSTM(_CudnnRNN):
    """Computes what `CudnnCompatibleLSTMCell` does."""

    rnn_mode, _gates, _state_parts = CUDNN_LSTM, 4, 2
    _saveable_cls = CudnnLSTMSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        enter, forget, candidate, leave = tf.split(from_inputs + from_state, 4, 1)
        memory = state[0] * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(candidate)
        return memory, tf.sigmoid(leave) * tf.tanh(memory)


class CudnnGRU(_CudnnRNN):
    """Computes what `CudnnCompatibleGRUCell` does."""

    rnn_mode, _gates = CUDNN_GRU, 3
    _saveable_cls = CudnnGRUSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        sizes = [2 * self.num_units, self.num_units]
        new_gates, new_candidate = tf.split(from_inputs, sizes, 1)
        old_gates, old_candidate = tf.split(from_state, sizes, 1)
        reset, update = tf.split(tf.sigmoid(new_gates + old_gates), 2, 1)
        return (interpolate(update, state[0], tf.tanh(new_candidate + reset * old_candidate)),)


class CudnnRNNTanh(_CudnnRNN):
    """Computes what `BasicRNNCell` does."""

    rnn_mode, _gates = CUDNN_RNN_TANH, 1
    _saveable_cls = CudnnRNNTanhSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        return (tf.tanh(from_inputs + from_state),)


class CudnnRNNRelu(_CudnnRNN):
    """Computes what `BasicRNNCell` does with `tf.nn.relu`."""

    rnn_mode, _gates = CUDNN_RNN_RELU, 1
    _saveable_cls = CudnnRNNReluSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        return (tf.nn.relu(from_inputs + from_state),)


class _WithFlatWeights:
    """The classes of the module `cudnn_rnn_ops`, which standalone Keras calls. They have no
    variables: a call gets every matrix and then every bias, in one vector.
    """

    _layer_cls: ClassVar[type[_CudnnRNN]]

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_size: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
    ) -> None:
        if num_layers != 1:
            raise UserError("cudnn_rnn_ops takes num_layers=1. Use tf.contrib.cudnn_rnn's layers.")
        _check_input_mode(input_mode, input_size, num_units)
        self._layer = self._layer_cls(1, num_units, name="cudnn_rnn_ops")
        self._depths = [input_size] * self._layer._gates + [num_units] * self._layer._gates

    def _run(self, inputs: tf.Tensor, state: Tensors, params: tf.Tensor) -> Tensors:
        units, count = self._layer.num_units, len(self._depths)
        parts = tf.split(params, [units * depth for depth in self._depths] + [units] * count)
        matrices = tuple(tf.reshape(part, [units, -1]) for part in parts[:count])
        start = tuple(part[0] for part in reversed(state))
        outputs, end = self._layer._run_gates(matrices, tuple(parts[count:]), inputs, start, None)
        return outputs, *(part[None] for part in reversed(end))


class _FlatLSTM(_WithFlatWeights):
    _layer_cls = CudnnLSTM

    def __call__(
        self, input_data: Any, input_h: Any, input_c: Any, params: Any, is_training: bool = True
    ) -> Tensors:
        return self._run(input_data, (input_h, input_c), params)


class _FlatGRU(_WithFlatWeights):
    _layer_cls = CudnnGRU

    def __call__(
        self, input_data: Any, input_h: Any, params: Any, is_training: bool = True
    ) -> Tensors:
        return self._run(input_data, (input_h,), params)
