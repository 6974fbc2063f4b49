"""Recurrent layers over whole sequences, with the variable names of TensorFlow 1's."""

import tensorflow.compat.v1 as tf

from estimator_trainer.layers.cells import Cell, LSTMCell

__all__ = ["bidirectional_lstm", "bidirectional_rnn", "lstm", "masked", "rnn"]


def rnn(cell: Cell, inputs: tf.Tensor, lengths: tf.Tensor | None = None) -> tf.Tensor:
    """[batch, time, depth] to [batch, time, units]. Outputs past `lengths` are zero."""
    return masked(_scan(cell, inputs), lengths)


def bidirectional_rnn(
    forward: Cell, backward: Cell, inputs: tf.Tensor, lengths: tf.Tensor | None = None
) -> tf.Tensor:
    """[batch, time, depth] to [batch, time, 2 * units], the forward outputs first."""
    ahead = _scan(forward, inputs)
    behind = _reversed(_scan(backward, _reversed(inputs, lengths)), lengths)
    return masked(tf.concat([ahead, behind], 2), lengths)


def lstm(
    inputs: tf.Tensor,
    units: int,
    *,
    lengths: tf.Tensor | None = None,
    forget_bias: float = 1.0,
    scope: str = "rnn/lstm_cell",
) -> tf.Tensor:
    """`rnn` with a new `LSTMCell`."""
    return rnn(LSTMCell(inputs.shape[-1], units, inputs.dtype, scope, forget_bias), inputs, lengths)


def bidirectional_lstm(
    inputs: tf.Tensor,
    units: int,
    *,
    lengths: tf.Tensor | None = None,
    forget_bias: float = 1.0,
    scope: str = "bidirectional_rnn",
    cell_name: str = "lstm_cell",
) -> tf.Tensor:
    """`bidirectional_rnn` with two new `LSTMCell`s."""
    forward, backward = (
        LSTMCell(inputs.shape[-1], units, inputs.dtype, f"{scope}/{way}/{cell_name}", forget_bias)
        for way in ("fw", "bw")
    )
    return bidirectional_rnn(forward, backward, inputs, lengths)


def _scan(cell: Cell, inputs: tf.Tensor) -> tf.Tensor:
    projected = cell.project(tf.transpose(inputs, [1, 0, 2]))
    states = tf.scan(cell.advance, projected, cell.zero_state(tf.shape(inputs)[0]))
    return tf.transpose(states[-1], [1, 0, 2])


def _reversed(sequences: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return tf.reverse(sequences, [1])
    return tf.reverse_sequence(sequences, lengths, seq_axis=1, batch_axis=0)


def masked(values: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    """[batch, time, ...] with zeros past each length."""
    if lengths is None:
        return values
    mask = tf.sequence_mask(lengths, tf.shape(values)[1], values.dtype)
    return values * mask[(..., *[None] * (values.shape.rank - 2))]
