"""LSTMs with the variables of TensorFlow 1's `LSTMCell`.

`kernel` is [inputs + units, 4 * units], the input rows first. The gates are in the order input,
candidate, forget, output.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.precision import mixed_precision

__all__ = ["bidirectional_lstm", "lstm"]


def lstm(
    inputs: tf.Tensor,
    units: int,
    *,
    lengths: tf.Tensor | None = None,
    forget_bias: float = 1.0,
    scope: str = "rnn/lstm_cell",
) -> tf.Tensor:
    """[batch, time, depth] to [batch, time, units]. Outputs past `lengths` are zero."""
    return _masked(_scan(*_projected(inputs, units, forget_bias, scope)), lengths)


def bidirectional_lstm(
    inputs: tf.Tensor,
    units: int,
    *,
    lengths: tf.Tensor | None = None,
    forget_bias: float = 1.0,
    scope: str = "bidirectional_rnn",
    cell_name: str = "lstm_cell",
) -> tf.Tensor:
    """[batch, time, depth] to [batch, time, 2 * units], the forward outputs first."""
    forward = _scan(*_projected(inputs, units, forget_bias, f"{scope}/fw/{cell_name}"))
    backward = _scan(
        *_projected(_reversed(inputs, lengths), units, forget_bias, f"{scope}/bw/{cell_name}")
    )
    return _masked(tf.concat([forward, _reversed(backward, lengths)], 2), lengths)


def _projected(
    inputs: tf.Tensor, units: int, forget_bias: float, scope: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """The inputs' share of the gates, [time, batch, 4 * units], and the recurrent kernel.

    One large product here is several times faster than a small one at every step.
    """
    depth = int(inputs.shape[-1])
    with tf.variable_scope(scope), mixed_precision():
        shape = [depth + units, 4 * units]
        kernel = tf.get_variable("kernel", shape, inputs.dtype, tf.glorot_uniform_initializer())
        bias = tf.get_variable("bias", [4 * units], inputs.dtype, tf.zeros_initializer())
        bias = bias + tf.cast(np.repeat([0, 0, forget_bias, 0], units), inputs.dtype)
        input_kernel, recurrent_kernel = tf.split(kernel, [depth, units])
        batch, time = tf.shape(inputs)[0], tf.shape(inputs)[1]
        rows = tf.reshape(tf.transpose(inputs, [1, 0, 2]), [-1, depth])
        gates = tf.nn.bias_add(tf.matmul(rows, input_kernel), bias)
        return tf.reshape(gates, [time, batch, 4 * units]), recurrent_kernel


def _scan(gates: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Runs the recurrence over time-major `gates`, and returns batch-major outputs."""

    def step(state: Sequence[tf.Tensor], from_input: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        cell, output = state
        enter, candidate, forget, leave = tf.split(from_input + tf.matmul(output, kernel), 4, 1)
        cell = cell * tf.sigmoid(forget) + tf.sigmoid(enter) * tf.tanh(candidate)
        return cell, tf.sigmoid(leave) * tf.tanh(cell)

    zeros = tf.zeros([tf.shape(gates)[1], int(kernel.shape[0])], gates.dtype)
    _, outputs = tf.scan(step, gates, (zeros, zeros))
    return tf.transpose(outputs, [1, 0, 2])


def _reversed(sequences: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return tf.reverse(sequences, [1])
    return tf.reverse_sequence(sequences, lengths, seq_axis=1, batch_axis=0)


def _masked(outputs: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return outputs
    return outputs * tf.sequence_mask(lengths, tf.shape(outputs)[1], outputs.dtype)[:, :, None]
