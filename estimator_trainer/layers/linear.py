"""The fully connected layer, with the variables of `tf.layers.dense`."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["dense", "matmul_last_axis"]


def dense(
    inputs: tf.Tensor,
    units: int,
    *,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    scope: str = "dense",
) -> tf.Tensor:
    """Maps the last axis to `units`. `kernel` starts Glorot-uniform by default, and `bias` at 0."""
    with tf.variable_scope(scope):
        initializer = kernel_initializer or tf.glorot_uniform_initializer()
        kernel = tf.get_variable("kernel", [inputs.shape[-1], units], inputs.dtype, initializer)
        bias = None
        if use_bias:
            bias = tf.get_variable("bias", [units], inputs.dtype, tf.zeros_initializer())
        return matmul_last_axis(inputs, kernel, bias)


def matmul_last_axis(inputs: tf.Tensor, kernel: Any, bias: Any = None) -> tf.Tensor:
    """`inputs @ kernel + bias` as one product of matrices, which is faster than a batch of them."""
    depth, units = kernel.shape
    is_matrix = inputs.shape.rank == 2
    rows = tf.matmul(inputs if is_matrix else tf.reshape(inputs, [-1, depth]), kernel)
    rows = rows if bias is None else tf.nn.bias_add(rows, bias)
    if is_matrix:
        return rows
    outputs = tf.reshape(rows, tf.concat([tf.shape(inputs)[:-1], [units]], 0))
    outputs.set_shape([*inputs.shape[:-1], units])
    return outputs
