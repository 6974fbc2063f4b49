"""Gated cells from single papers."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import (
    Activation,
    Initializer,
    LayerRNNCell,
    LSTMSizes,
    LSTMStateTuple,
    RNNCell,
    SingleStateSizes,
    _linear,
    interpolate,
    last_size,
    no_autograph,
)


class NASCell(LSTMSizes, LayerRNNCell):
    """The cell that architecture search found (Zoph and Le, 2016): a tree with eight leaves."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        self._num_units = num_units
        self._num_proj = num_proj
        self._use_bias = use_bias

    def build(self, inputs_shape: tf.TensorShape) -> None:
        width = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, width])
        self.kernel = self.add_weight("kernel", [last_size(inputs_shape), width])
        if self._use_bias:
            self.bias = self.add_weight("bias", [width], initializer=tf.zeros_initializer())
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            self.projection_weights = self.add_weight("projection_weights", shape)
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        recurrent = tf.matmul(output, self.recurrent_kernel)
        if self._use_bias:
            recurrent = tf.nn.bias_add(recurrent, self.bias)
        new, old = tf.split(tf.matmul(inputs, self.kernel), 8, 1), tf.split(recurrent, 8, 1)
        sigmoid, relu, tanh = tf.sigmoid, tf.nn.relu, tf.tanh
        first = tanh(sigmoid(new[0] + old[0]) * relu(new[1] + old[1]))
        second = tanh(sigmoid(new[2] + old[2]) + relu(new[3] * old[3]))
        third = tanh(tanh(new[4] + old[4]) * sigmoid(new[5] + old[5]))
        fourth = sigmoid(tanh(new[6] + old[6]) + sigmoid(new[7] + old[7]))
        memory = tanh(first + memory) * second
        output = tanh(memory * tanh(third + fourth))
        if self._num_proj:
            output = tf.matmul(output, self.projection_weights)
        return output, LSTMStateTuple(memory, output)


class UGRNNCell(SingleStateSizes, RNNCell):
    """A plain RNN with one update gate (Collins et al., 2016)."""

    def __init__(
        self,
        num_units: int,
        initializer: Initializer | None = None,
        forget_bias: float = 1.0,
        activation: Activation = tf.tanh,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._initializer = initializer
        self._forget_bias = forget_bias
        self._activation = activation

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gates = _linear([inputs, state], 2 * self._num_units, True, None, self._initializer)
        keep, candidate = tf.split(gates, 2, 1)
        kept = tf.sigmoid(keep + self._forget_bias)
        output = interpolate(kept, state, self._activation(candidate))
        return output, output


class IntersectionRNNCell(SingleStateSizes, RNNCell):
    """With one gate along time and one along depth (Collins et al., 2016)."""

    def __init__(
        self,
        num_units: int,
        num_in_proj: int | None = None,
        initializer: Initializer | None = None,
        forget_bias: float = 1.0,
        y_activation: Activation = tf.nn.relu,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._num_input_proj = num_in_proj
        self._initializer = initializer
        self._forget_bias = forget_bias
        self._y_activation = y_activation

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        units = self._num_units
        if last_size(inputs.shape) != units:
            if not self._num_input_proj:
                raise UserError(f"Inputs of shape {inputs.shape} need num_in_proj={units}.")
            with tf.variable_scope("in_projection"):
                inputs = _linear(inputs, units, True, None, self._initializer)
        gates = _linear([inputs, state], 4 * units, True, None, self._initializer)
        keep_state, new_state, keep_input, new_output = tf.split(gates, 4, 1)
        keep_state = tf.sigmoid(keep_state + self._forget_bias)
        keep_input = tf.sigmoid(keep_input + self._forget_bias)
        output = interpolate(keep_input, inputs, self._y_activation(new_output))
        return output, interpolate(keep_state, state, tf.tanh(new_state))


class GLSTMCell(LSTMSizes, RNNCell):
    """An LSTM in independent groups of units (Kuchaiev and Ginsburg, 2017)."""

    def __init__(
        self,
        num_units: int,
        initializer: Initializer | None = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Activation = tf.tanh,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        if num_units % number_of_groups or (num_proj or 0) % number_of_groups:
            raise UserError(f"{number_of_groups} groups must divide num_units and num_proj.")
        self._num_units = num_units
        self._initializer = initializer
        self._num_proj = num_proj
        self._number_of_groups = number_of_groups
        self._forget_bias = forget_bias
        self._activation = activation

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        units, count = self._num_units, self._number_of_groups
        shares = zip(tf.split(inputs, count, 1), tf.split(output, count, 1), strict=True)
        groups = []
        for group, share in enumerate(shares):
            with tf.variable_scope(f"group{group}"):
                gates = _linear(share, 4 * units // count, False, None, self._initializer)
            groups.append(tf.split(gates, 4, 1))
        enter, candidate, forget, leave = (
            tf.concat([group[gate] for group in groups], 1)
            + tf.get_variable(f"bias_{letter}", [units], inputs.dtype, tf.zeros_initializer())
            for gate, letter in enumerate("ijfo")
        )
        memory *= tf.sigmoid(forget + self._forget_bias)
        memory += tf.sigmoid(enter) * tf.tanh(candidate)
        output = tf.sigmoid(leave) * self._activation(memory)
        if self._num_proj:
            with tf.variable_scope("projection"):
                output = _linear(output, self._num_proj, bias=False)
        return output, LSTMStateTuple(memory, output)


class PhasedLSTMCell(LSTMSizes, RNNCell):
    """An LSTM whose units each open once a period (Neil et al., 2016).

    Its inputs are a pair: the times, [batch, 1], and the features.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        leak: float = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: bool | None = None,
    ) -> None:
        # The weights are float32 even where the times, which come first, are float64.
        super().__init__(_reuse=reuse, dtype=tf.float32)
        self._num_units = num_units
        self._use_peepholes = use_peepholes
        self._leak = leak
        self._ratio_on = ratio_on
        self._trainable_ratio_on = trainable_ratio_on
        self._period_init_min = period_init_min
        self._period_init_max = period_init_max

    @no_autograph
    def call(
        self, inputs: tuple[tf.Tensor, tf.Tensor], state: LSTMStateTuple
    ) -> tuple[tf.Tensor, LSTMStateTuple]:
        (time, features), (old_memory, old_output) = inputs, state

        def project(scope: str, gates: int, peephole: tf.Tensor | None) -> tf.Tensor:
            seen = [features, old_output]
            if self._use_peepholes and peephole is not None:
                seen.append(peephole)
            with tf.variable_scope(scope):
                return _linear(seen, gates * self._num_units, bias=True)

        enter, forget = tf.split(tf.sigmoid(project("mask_gates", 2, old_memory)), 2, 1)
        memory = old_memory * forget + enter * tf.tanh(project("new_input", 1, None))
        output = tf.tanh(memory) * tf.sigmoid(project("output_gate", 1, memory))
        openness = self._time_gate(time)
        output = interpolate(openness, output, old_output)
        return output, LSTMStateTuple(interpolate(openness, memory, old_memory), output)

    def _time_gate(self, time: tf.Tensor) -> tf.Tensor:
        def log_uniform(shape: list[int], **_: Any) -> tf.Tensor:
            limits = tf.log(tf.to_float([self._period_init_min, self._period_init_max]))
            return tf.exp(tf.random_uniform(shape, limits[0], limits[1]))

        def within_period(shape: list[int], **_: Any) -> tf.Tensor:
            return tf.random_uniform(shape) * period.initial_value

        shape = [self._num_units]
        period = tf.get_variable("period", shape, initializer=log_uniform)
        phase = tf.get_variable("phase", shape, initializer=within_period)
        ratio_on = tf.get_variable(
            "ratio_on",
            shape,
            initializer=tf.constant_initializer(self._ratio_on),
            trainable=self._trainable_ratio_on,
        )
        elapsed, length = time - tf.cast(phase, time.dtype), tf.cast(period, time.dtype)
        elapsed += tf.stop_gradient(elapsed % length - elapsed)
        cycle = tf.cast(elapsed / length, tf.float32)
        rising = 2 * cycle / ratio_on
        later = tf.where(cycle < ratio_on, 2 - rising, self._leak * cycle)
        return tf.where(cycle < ratio_on / 2, rising, later)


class ConvLSTMCell(RNNCell):
    """An LSTM whose gates are convolutions over a signal, an image or a volume (Shi et al., 2015).

    `input_shape` has the `conv_ndims` spatial sizes and then the channels, with no batch.
    """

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
