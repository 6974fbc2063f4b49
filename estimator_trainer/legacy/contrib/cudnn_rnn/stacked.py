"""The cuDNN layers: stacks of recurrent layers over whole [time, batch, depth] sequences.

The variables are the canonical tensors that the original wrote to checkpoints, not its one
`opaque_kernel`.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.layers import matmul_last_axis

from ..rnn.base import Initializer, interpolate, last_size, no_autograph
from ..rnn.time_axis import State, reverse_in_time, scan_sequences, transpose_batch_time
from . import storage

CUDNN_LSTM, CUDNN_GRU, CUDNN_RNN_RELU, CUDNN_RNN_TANH = "lstm", "gru", "rnn_relu", "rnn_tanh"
CUDNN_INPUT_LINEAR_MODE = "linear_input"
CUDNN_INPUT_SKIP_MODE = "skip_input"
CUDNN_INPUT_AUTO_MODE = "auto_select"


class _CudnnRNN(tf.layers.Layer):
    rnn_mode: ClassVar[str]
    _gates: ClassVar[int]
    _state_parts: ClassVar[int] = 1
    _saveable_cls: type[storage._Saveable]
    built: bool

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = storage.CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: tf.DType = tf.float32,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype, name=name)
        if direction not in (storage.CUDNN_RNN_UNIDIRECTION, storage.CUDNN_RNN_BIDIRECTION):
            raise UserError(f"direction is {direction!r}: use unidirectional or bidirectional.")
        self.num_layers = num_layers
        self.num_units = num_units
        self.input_mode = input_mode
        self.direction = direction
        self.num_dirs = 2 if direction == storage.CUDNN_RNN_BIDIRECTION else 1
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
        is_square = self.input_size == self.num_units
        if self.input_mode != CUDNN_INPUT_LINEAR_MODE and (
            self.input_mode != CUDNN_INPUT_AUTO_MODE or is_square
        ):
            raise UserError(f"input_mode={self.input_mode!r} is not supported: use linear_input.")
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
        convert: Callable[..., storage.Tensors],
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
        gates, layer = self._gates, index // self.num_dirs
        matrices = self._converter._tf_to_cudnn_weights(layer, *self._kernels[index])
        biases = self._converter._tf_to_cudnn_biases(*self._biases[index])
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
    _saveable_cls = storage.CudnnLSTMSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        enter, forget, candidate, leave = tf.split(from_inputs + from_state, 4, 1)
        memory = state[0] * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(candidate)
        return memory, tf.sigmoid(leave) * tf.tanh(memory)


class CudnnGRU(_CudnnRNN):
    """Computes what `CudnnCompatibleGRUCell` does."""

    rnn_mode, _gates = CUDNN_GRU, 3
    _saveable_cls = storage.CudnnGRUSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        sizes = [2 * self.num_units, self.num_units]
        new_gates, new_candidate = tf.split(from_inputs, sizes, 1)
        old_gates, old_candidate = tf.split(from_state, sizes, 1)
        reset, update = tf.split(tf.sigmoid(new_gates + old_gates), 2, 1)
        return (interpolate(update, state[0], tf.tanh(new_candidate + reset * old_candidate)),)


class CudnnRNNTanh(_CudnnRNN):
    """Computes what `BasicRNNCell` does."""

    rnn_mode, _gates = CUDNN_RNN_TANH, 1
    _saveable_cls = storage.CudnnRNNTanhSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        return (tf.tanh(from_inputs + from_state),)


class CudnnRNNRelu(_CudnnRNN):
    """Computes what `BasicRNNCell` does with `tf.nn.relu`."""

    rnn_mode, _gates = CUDNN_RNN_RELU, 1
    _saveable_cls = storage.CudnnRNNReluSaveable

    def _advance(self, state: State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> State:
        return (tf.nn.relu(from_inputs + from_state),)
