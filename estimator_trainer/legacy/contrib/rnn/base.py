"""What every cell is built on.

An `RNNCell` makes its variables in `call`, with `tf.get_variable`; a `LayerRNNCell` makes them in
`build`. Each cell here has the base that it had, because that decides its variables' scope.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import LayerRNNCell, LSTMStateTuple, RNNCell

from estimator_trainer.errors import UserError

__all__ = ["LSTMStateTuple", "LayerRNNCell", "RNNCell"]

Activation = Callable[[tf.Tensor], tf.Tensor]
Initializer = Callable[..., tf.Tensor]

# Keras would put each `call`, and all that it calls, through AutoGraph: slow, and to no purpose.
no_autograph = tf.autograph.experimental.do_not_convert


def last_size(shape: tf.TensorShape) -> int:
    """The size of the last axis, on which a layer's weights depend."""
    shape = tf.TensorShape(shape)
    size = tf.dimension_value(shape[-1])
    if size is None:
        raise UserError(
            f"A recurrent layer got a tensor of shape {shape}, but its last size must be known: "
            "state it with set_shape."
        )
    return size


def interpolate(share: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """`share` of `first`, and the rest of `second`."""
    return share * first + (1 - share) * second


class SingleStateSizes:
    """For a cell whose state and output are each one vector of `_num_units`."""

    _num_units: int

    @property
    def state_size(self) -> int:
        return self._num_units

    @property
    def output_size(self) -> int:
        return self._num_units


class LSTMSizes:
    """For a cell with a memory of `_num_units`, whose output may be projected to `_num_proj`."""

    _num_units: int
    _num_proj: int | None = None

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units


Inputs: TypeAlias = tf.Tensor | Sequence[tf.Tensor]


class _Linear:
    """Makes `kernel` and `bias` in the current scope. A call maps its joined arguments."""

    def __init__(
        self,
        args: Inputs,
        output_size: int,
        build_bias: bool,
        bias_initializer: Initializer | None = None,
        kernel_initializer: Initializer | None = None,
    ) -> None:
        parts = tf.nest.flatten(args)
        depth, dtype = sum(last_size(part.shape) for part in parts), parts[0].dtype
        self._weights = tf.get_variable("kernel", [depth, output_size], dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with tf.variable_scope(tf.get_variable_scope(), auxiliary_name_scope=False) as scope:
                scope.set_partitioner(None)
                initializer = bias_initializer or tf.zeros_initializer()
                self._biases = tf.get_variable("bias", [output_size], dtype, initializer)

    def __call__(self, args: Inputs) -> tf.Tensor:
        product = tf.matmul(tf.concat(tf.nest.flatten(args), 1), self._weights)
        return product if self._biases is None else tf.nn.bias_add(product, self._biases)


def _linear(
    args: Inputs,
    output_size: int,
    bias: bool,
    bias_initializer: Initializer | None = None,
    kernel_initializer: Initializer | None = None,
) -> tf.Tensor:
    """`_Linear`, made and applied at once."""
    return _Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)
