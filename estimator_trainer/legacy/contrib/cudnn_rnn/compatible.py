"""Cells that compute one step of what the cuDNN layers do, from the same checkpoints."""

import tensorflow.compat.v1 as tf

from ..rnn.base import Initializer, interpolate, last_size, no_autograph
from ..rnn.block import LSTMBlockCell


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
