"""The block cells: an LSTM and a GRU that were each one op."""

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import (
    LayerRNNCell,
    LSTMSizes,
    LSTMStateTuple,
    SingleStateSizes,
    interpolate,
    last_size,
    no_autograph,
)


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
