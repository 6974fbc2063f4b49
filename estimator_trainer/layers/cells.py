"""Recurrent cells: one step at a time, for `recurrent` and for decoders with loops of their own.

`kernel` is [inputs + units, gates * units], the input rows first. A state is a tuple of
[batch, units] tensors, of which the last is the output.
"""

import abc

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.layers.linear import matmul_last_axis
from estimator_trainer.optimizers.precision import mixed_precision

__all__ = ["Cell", "GRUCell", "LSTMCell", "State"]

State = tuple[tf.Tensor, ...]


class Cell(abc.ABC):
    """Makes its variables when it is constructed, so that a loop's body makes none."""

    _gates: int
    _state_size: int

    def __init__(self, depth: int, units: int, dtype: tf.DType, scope: str) -> None:
        self.units, self._dtype = units, dtype
        width = self._gates * units
        with tf.variable_scope(scope), mixed_precision():
            shape = [depth + units, width]
            kernel = tf.get_variable("kernel", shape, dtype, tf.glorot_uniform_initializer())
            self._bias = tf.identity(
                tf.get_variable("bias", [width], dtype, tf.zeros_initializer())
            )
            self._input_kernel, self._kernel = tf.split(kernel, [depth, units])

    def __call__(self, state: State, inputs: tf.Tensor) -> State:
        return self.advance(state, self.project(inputs))

    def zero_state(self, batch: tf.Tensor) -> State:
        return (tf.zeros([batch, self.units], self._dtype),) * self._state_size

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        """The inputs' share of the gates. Doing all steps at once is several times faster."""
        return matmul_last_axis(inputs, self._input_kernel, self._bias)

    @abc.abstractmethod
    def advance(self, state: State, projected: tf.Tensor) -> State:
        """The state after one step, whose inputs have been through `project`."""


class LSTMCell(Cell):
    """TensorFlow 1's: the gates are in the order input, candidate, forget, output."""

    _gates, _state_size = 4, 2

    def __init__(
        self, depth: int, units: int, dtype: tf.DType, scope: str, forget_bias: float = 1.0
    ) -> None:
        super().__init__(depth, units, dtype, scope)
        self._bias += tf.cast(np.repeat([0, 0, forget_bias, 0], units), dtype)

    def advance(self, state: State, projected: tf.Tensor) -> State:
        cell, output = state
        gates = projected + tf.matmul(output, self._kernel)
        enter, candidate, forget, leave = tf.split(gates, 4, 1)
        cell = cell * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(candidate)
        return cell, tf.sigmoid(leave) * tf.tanh(cell)


class GRUCell(Cell):
    """The gates are reset, update and candidate. As in cuDNN, the reset follows the product."""

    _gates, _state_size = 3, 1

    def advance(self, state: State, projected: tf.Tensor) -> State:
        (output,) = state
        sizes = [2 * self.units, self.units]
        new_gates, new_candidate = tf.split(projected, sizes, 1)
        old_gates, old_candidate = tf.split(tf.matmul(output, self._kernel), sizes, 1)
        reset, update = tf.split(tf.sigmoid(new_gates + old_gates), 2, 1)
        candidate = tf.tanh(new_candidate + reset * old_candidate)
        return (candidate + update * (output - candidate),)
