"""The block cells, which were each one op, and the fused cells, which take a whole sequence.

A sequence is a [time, batch, depth] tensor, or a list of its steps.
"""

import abc
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.layers import matmul_last_axis

from .base import (
    LayerRNNCell,
    LSTMSizes,
    LSTMStateTuple,
    RNNCell,
    SingleStateSizes,
    interpolate,
    last_size,
    no_autograph,
)
from .sequences import (
    State,
    reverse_in_time,
    run_to_lengths,
    scan_sequences,
)

Steps: TypeAlias = tf.Tensor | list[tf.Tensor]

# TensorFlow's BlockLSTM op trains faster than a loop up to about this size of kernel.
MOST_WEIGHTS_FOR_ONE_OP = 200_000


class BlockLSTMWeights(tf.layers.Layer):
    """The variables and the arithmetic that the block and the fused LSTM share."""

    _num_units: int
    _forget_bias: float
    _cell_clip: float | None
    _use_peephole: bool

    def build(self, input_shape: tf.TensorShape) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [last_size(input_shape) + units, 4 * units])
        self._bias = self.add_weight("bias", [4 * units], initializer=tf.zeros_initializer())
        if self._use_peephole:
            self._w_i_diag = self.add_weight("w_i_diag", [units])
            self._w_f_diag = self.add_weight("w_f_diag", [units])
            self._w_o_diag = self.add_weight("w_o_diag", [units])
        self.built = True

    def _advance(self, memory: tf.Tensor, gates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The next memory and output, from the gates before their activations."""
        enter, candidate, forget, leave = tf.split(gates, 4, 1)
        if self._forget_bias:
            forget += self._forget_bias
        if self._use_peephole:
            enter += memory * self._w_i_diag
            forget += memory * self._w_f_diag
        memory = memory * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(candidate)
        if self._cell_clip is not None and self._cell_clip > 0:
            # The op's gradient took no notice of clipping.
            clipped = tf.clip_by_value(memory, -self._cell_clip, self._cell_clip)
            memory += tf.stop_gradient(clipped - memory)
        if self._use_peephole:
            leave += memory * self._w_o_diag
        return memory, tf.sigmoid(leave) * tf.tanh(memory)


class LSTMBlockCell(LSTMSizes, BlockLSTMWeights, LayerRNNCell):
    """An LSTM whose checkpoints are those of `LSTMCell`."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: tf.DType | None = None,
        reuse: bool | None = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(_reuse=reuse, dtype=dtype, name=name)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._cell_clip = cell_clip
        self._use_peephole = use_peephole

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        gates = tf.nn.bias_add(tf.matmul(tf.concat([inputs, output], 1), self._kernel), self._bias)
        memory, output = self._advance(memory, gates)
        return output, LSTMStateTuple(memory, output)


class GRUBlockCell(SingleStateSizes, LayerRNNCell):
    """`GRUCell` with variables named `w_ru`, `b_ru`, `w_c` and `b_c`."""

    _variable_names = ("w_ru", "b_ru", "w_c", "b_c")

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: bool | None = None,
        name: str = "gru_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name)
        units = num_units or cell_size
        if not units or (num_units and cell_size):
            raise UserError("Give GRUBlockCell either num_units or its older name, cell_size.")
        self._num_units = self._cell_size = units

    def build(self, input_shape: tf.TensorShape) -> None:
        units = self._num_units
        depth = last_size(input_shape) + units
        gate_kernel, gate_bias, kernel, bias = self._variable_names
        ones, zeros = tf.ones_initializer(), tf.zeros_initializer()
        self._gate_kernel = self.add_weight(gate_kernel, [depth, 2 * units])
        self._gate_bias = self.add_weight(gate_bias, [2 * units], initializer=ones)
        self._candidate_kernel = self.add_weight(kernel, [depth, units])
        self._candidate_bias = self.add_weight(bias, [units], initializer=zeros)
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, h_prev: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gates = tf.matmul(tf.concat([inputs, h_prev], 1), self._gate_kernel)
        reset, update = tf.split(tf.sigmoid(tf.nn.bias_add(gates, self._gate_bias)), 2, 1)
        candidate = tf.matmul(tf.concat([inputs, reset * h_prev], 1), self._candidate_kernel)
        candidate = tf.tanh(tf.nn.bias_add(candidate, self._candidate_bias))
        output = interpolate(update, h_prev, candidate)
        return output, output


class GRUBlockCellV2(GRUBlockCell):
    """A GRU whose checkpoints are those of `GRUCell`."""

    _variable_names = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")


class FusedRNNCell(abc.ABC):
    """The interface: a call returns the outputs at all steps, and the final state."""

    @abc.abstractmethod
    def __call__(
        self,
        inputs: Steps,
        initial_state: Any = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: str | None = None,
    ) -> tuple[Steps, Any]: ...


class FusedRNNCellAdaptor(FusedRNNCell):
    """Gives an ordinary cell the fused interface."""

    def __init__(self, cell: RNNCell, use_dynamic_rnn: bool = False) -> None:
        self._cell = cell
        self._use_dynamic_rnn = use_dynamic_rnn

    def __call__(
        self,
        inputs: Steps,
        initial_state: Any = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: str | None = None,
    ) -> tuple[Steps, Any]:
        whole = _stacked(inputs)
        if self._use_dynamic_rnn:
            outputs, state = tf.nn.dynamic_rnn(
                self._cell,
                whole,
                sequence_length,
                initial_state,
                dtype,
                time_major=True,
                scope=scope,
            )
        else:
            steps, state = tf.nn.static_rnn(
                self._cell, tf.unstack(whole), initial_state, dtype, sequence_length, scope
            )
            outputs = tf.stack(steps)
        return _in_form_of(inputs, outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused cell from each sequence's end to its start."""

    def __init__(self, cell: FusedRNNCell) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Steps,
        initial_state: Any = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: str | None = None,
    ) -> tuple[Steps, Any]:
        outputs, state = self._cell(
            reverse_in_time(_stacked(inputs), sequence_length),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return _in_form_of(inputs, reverse_in_time(outputs, sequence_length)), state


class LSTMBlockFusedCell(BlockLSTMWeights):
    """An LSTM over whole sequences."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: bool | None = None,
        dtype: tf.DType | None = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._cell_clip = cell_clip
        self._use_peephole = use_peephole

    @property
    def num_units(self) -> int:
        return self._num_units

    @no_autograph
    def call(
        self,
        inputs: tf.Tensor,
        initial_state: State | None = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, LSTMStateTuple]:
        if initial_state is None:
            zeros = tf.zeros([tf.shape(inputs)[1], self._num_units], dtype or inputs.dtype)
            initial_state = zeros, zeros
        start = tuple(map(tf.convert_to_tensor, initial_state))
        is_small = self._kernel.shape.num_elements() < MOST_WEIGHTS_FOR_ONE_OP
        has_op = inputs.dtype.base_dtype == tf.float32
        run = self._run_as_one_op if is_small and has_op else self._run_as_loop
        outputs, state = run(inputs, start, sequence_length)
        return outputs, LSTMStateTuple(*state)

    def _run_as_one_op(
        self, inputs: tf.Tensor, start: State, lengths: tf.Tensor | None
    ) -> tuple[tf.Tensor, State]:
        if self._use_peephole:
            enter, forget, leave = self._w_i_diag, self._w_f_diag, self._w_o_diag
        else:
            enter = forget = leave = tf.zeros([self._num_units])

        def run(steps: tf.Tensor) -> State:
            results = tf.raw_ops.BlockLSTM(
                seq_len_max=tf.shape(steps, out_type=tf.int64)[0],
                x=steps,
                cs_prev=start[0],
                h_prev=start[1],
                w=self._kernel,
                b=self._bias,
                wci=enter,
                wcf=forget,
                wco=leave,
                forget_bias=self._forget_bias,
                cell_clip=self._cell_clip or -1,
                use_peephole=self._use_peephole,
            )
            return results.cs, results.h

        return run_to_lengths(run, inputs, start, lengths)

    def _run_as_loop(
        self, inputs: tf.Tensor, start: State, lengths: tf.Tensor | None
    ) -> tuple[tf.Tensor, State]:
        """The inputs' share of the gates is one product, before the loop."""
        sizes = [last_size(inputs.shape), self._num_units]
        input_kernel, recurrent_kernel = tf.split(self._kernel, sizes)

        def step(state: State, projected: tf.Tensor) -> State:
            memory, output = state
            return self._advance(memory, projected + tf.matmul(output, recurrent_kernel))

        projected = matmul_last_axis(inputs, input_kernel, self._bias)
        return scan_sequences(step, projected, start, lengths)


def _stacked(steps: Steps) -> tf.Tensor:
    return tf.stack(steps) if isinstance(steps, list) else steps


def _in_form_of(inputs: Steps, outputs: tf.Tensor) -> Steps:
    return tf.unstack(outputs, len(inputs)) if isinstance(inputs, list) else outputs
