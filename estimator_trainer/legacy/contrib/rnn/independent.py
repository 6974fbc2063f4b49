"""Cells in which each unit sees only its own past (Li et al., 2018; Lei et al., 2017)."""

from typing import Any

import tensorflow.compat.v1 as tf

from .base import (
    Activation,
    Initializer,
    LayerRNNCell,
    LSTMSizes,
    LSTMStateTuple,
    SingleStateSizes,
    interpolate,
    last_size,
    no_autograph,
)


class _IndependentCell(LayerRNNCell):
    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units = num_units
        self._activation = activation or tf.tanh
        self._kernel_initializer = kernel_initializer
        self._bias_initializer = bias_initializer

    def _add_gates(
        self,
        input_shape: tf.TensorShape,
        gates: int,
        prefix: str = "",
        kernel_name: str = "kernel_w",
        bias: float = 0.0,
    ) -> list[tf.Variable]:
        """A matrix for the inputs, one row of factors for the state, and a bias."""
        depth, width = last_size(input_shape), gates * self._num_units
        bias_initializer = self._bias_initializer or tf.constant_initializer(bias)
        factor_initializer = tf.random_uniform_initializer(-1, 1)
        return [
            self.add_weight(
                prefix + kernel_name, [depth, width], initializer=self._kernel_initializer
            ),
            self.add_weight(prefix + "kernel_u", [1, width], initializer=factor_initializer),
            self.add_weight(prefix + "bias", [width], initializer=bias_initializer),
        ]

    def _gates(self, weights: list[tf.Variable], inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        kernel, factors, bias = weights
        repeated = tf.tile(state, [1, last_size(bias.shape) // self._num_units])
        return tf.nn.bias_add(tf.matmul(inputs, kernel) + repeated * factors, bias)


class IndRNNCell(SingleStateSizes, _IndependentCell):
    """`BasicRNNCell` with a diagonal recurrent matrix."""

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name=name, dtype=dtype)

    def build(self, inputs_shape: tf.TensorShape) -> None:
        self._gate_weights = self._add_gates(inputs_shape, 1)
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        output = self._activation(self._gates(self._gate_weights, inputs, state))
        return output, output


class IndyGRUCell(SingleStateSizes, _IndependentCell):
    """`GRUCell` with diagonal recurrent matrices."""

    def build(self, inputs_shape: tf.TensorShape) -> None:
        self._gate_weights = self._add_gates(inputs_shape, 2, "gates/", bias=1.0)
        self._candidate_weights = self._add_gates(inputs_shape, 1, "candidate/", "kernel")
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        reset, update = tf.split(tf.sigmoid(self._gates(self._gate_weights, inputs, state)), 2, 1)
        candidate = self._activation(self._gates(self._candidate_weights, inputs, reset * state))
        output = interpolate(update, state, candidate)
        return output, output


class IndyLSTMCell(LSTMSizes, _IndependentCell):
    """`BasicLSTMCell` with diagonal recurrent matrices."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        activation: Activation | None = None,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(
            num_units, activation, reuse, kernel_initializer, bias_initializer, name, dtype
        )
        self._forget_bias = forget_bias

    def build(self, inputs_shape: tf.TensorShape) -> None:
        self._gate_weights = self._add_gates(inputs_shape, 4)
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, state: LSTMStateTuple) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, output = state
        gates = self._gates(self._gate_weights, inputs, output)
        enter, candidate, forget, leave = tf.split(gates, 4, 1)
        memory *= tf.sigmoid(forget + self._forget_bias)
        memory += tf.sigmoid(enter) * self._activation(candidate)
        output = self._activation(memory) * tf.sigmoid(leave)
        return output, LSTMStateTuple(memory, output)


class SRUCell(SingleStateSizes, LayerRNNCell):
    """The simple recurrent unit, whose gates depend on the inputs alone."""

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, **kwargs)
        self._num_units = num_units
        self._activation = activation or tf.tanh

    def build(self, inputs_shape: tf.TensorShape) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [last_size(inputs_shape), 4 * units])
        self._bias = self.add_weight("bias", [2 * units], initializer=tf.zeros_initializer())
        self.built = True

    @no_autograph
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        units = self._num_units
        projected = tf.matmul(inputs, self._kernel)
        candidate, gates, bypass = tf.split(projected, [units, 2 * units, units], 1)
        forget, reset = tf.split(tf.sigmoid(tf.nn.bias_add(gates, self._bias)), 2, 1)
        memory = interpolate(forget, state, candidate)
        return interpolate(reset, self._activation(memory), bypass), memory
