"""The linear map that old cells, and programs' own cells, are made of."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow.compat.v1 as tf

from .base import Initializer, last_size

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
