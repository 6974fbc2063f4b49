"""LSTMs whose gates are convolutions over a signal, an image or a volume (Shi et al., 2015)."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import LSTMStateTuple, RNNCell, last_size, no_autograph


class ConvLSTMCell(RNNCell):
    """`input_shape` has the `conv_ndims` spatial sizes and then the channels, with no batch."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        if len(input_shape) != conv_ndims + 1:
            raise UserError(
                f"input_shape is {input_shape}, but needs {conv_ndims} sizes and then the channels."
            )
        self._conv_ndims = conv_ndims
        self._input_shape = input_shape
        self._output_channels = output_channels
        self._kernel_shape = list(kernel_shape)
        self._use_bias = use_bias
        self._skip_connection = skip_connection
        self._forget_bias = forget_bias

    @property
    def state_size(self) -> LSTMStateTuple:
        shape = tf.TensorShape([*self._input_shape[:-1], self._output_channels])
        return LSTMStateTuple(shape, shape)

    @property
    def output_size(self) -> tf.TensorShape:
        skipped = self._input_shape[-1] if self._skip_connection else 0
        return tf.TensorShape([*self._input_shape[:-1], self._output_channels + skipped])

    @no_autograph
    def call(
        self, inputs: tf.Tensor, state: LSTMStateTuple, scope: Any = None
    ) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        joined, width = tf.concat([inputs, output], -1), 4 * self._output_channels
        shape = [*self._kernel_shape, last_size(joined.shape), width]
        gates = tf.nn.convolution(joined, tf.get_variable("kernel", shape, joined.dtype), "SAME")
        if self._use_bias:
            gates += tf.get_variable("biases", [width], joined.dtype, tf.zeros_initializer())
        enter, candidate, forget, leave = tf.split(gates, 4, self._conv_ndims + 1)
        memory *= tf.sigmoid(forget + self._forget_bias)
        memory += tf.sigmoid(enter) * tf.tanh(candidate)
        output = tf.tanh(memory) * tf.sigmoid(leave)
        if self._skip_connection:
            output = tf.concat([output, inputs], -1)
        return output, LSTMStateTuple(memory, output)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=3, name=name, **kwargs)
