"""A bidirectional LSTM with its own gradient, for long sequences in small batches on a CPU.

There, most of the time of `et.layers.bidirectional_lstm` goes to its loops' bookkeeping. Here both
directions share one loop, and the backward loop does only what depends on the step before. The
variables have ONNX's layout, with the gates in the order input, output, forget, candidate.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et

_Pair = tuple[tf.Tensor, tf.Tensor]
_scan = functools.partial(tf.scan, parallel_iterations=1)


def bidirectional_lstm(inputs: tf.Tensor, units: int, scope: str) -> tf.Tensor:
    """[time, batch, depth] to [time, batch, 2 * units], the forward outputs first."""
    projected, kernels = [], []
    for way, sequence in ("forward", inputs), ("backward", tf.reverse(inputs, [0])):
        with tf.variable_scope(f"{scope}/{way}"):
            remembers = tf.constant_initializer(np.repeat([0, 0, 1, 0], units))
            kernel = tf.get_variable("input/kernel", [inputs.shape[-1], 4 * units])
            bias = tf.get_variable("input/bias", [4 * units], initializer=remembers)
            projected.append(et.layers.matmul_last_axis(sequence, kernel, bias))
            kernels.append(tf.get_variable("recurrent/kernel", [units, 4 * units]))
    forward, backward = tf.unstack(_recur(tf.stack(projected, 1), tf.stack(kernels)), axis=1)
    return tf.concat([forward, tf.reverse(backward, [0])], 2)


@tf.custom_gradient
def _recur(projected: tf.Tensor, kernels: tf.Tensor) -> tuple[tf.Tensor, Callable[..., _Pair]]:
    """The outputs for `projected`, which is [time, direction, batch, 4 * units]."""
    units = kernels.shape[1]
    zeros = tf.zeros_like(projected[0, ..., :units])

    def advance(state: tuple[tf.Tensor, ...], inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        *_, cell, output = state
        enter, leave, keep, candidate = tf.split(inputs + output @ kernels, 4, 2)
        enter, leave, keep = map(tf.sigmoid, (enter, leave, keep))
        candidate = tf.tanh(candidate)
        cell = keep * cell + enter * candidate
        return enter, leave, keep, candidate, cell, leave * tf.tanh(cell)

    enter, leave, keep, candidate, cells, outputs = _scan(advance, projected, (zeros,) * 6)

    def gradient(of_outputs: tf.Tensor) -> _Pair:
        sigmoid_slope, tanh_slope = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
        squashed, transposed = tf.tanh(cells), tf.transpose(kernels, [0, 2, 1])
        earlier_cells, earlier_outputs = (
            tf.concat([zeros[None], states[:-1]], 0) for states in (cells, outputs)
        )
        slopes = (
            tanh_slope(y=squashed, dy=leave),
            sigmoid_slope(y=enter, dy=candidate),
            sigmoid_slope(y=leave, dy=squashed),
            sigmoid_slope(y=keep, dy=earlier_cells),
            tanh_slope(y=candidate, dy=enter),
        )

        def retreat(state: _Pair, inputs: tuple[tf.Tensor, ...]) -> _Pair:
            of_gates, of_cell = state
            of_output, keep, by_cell, by_enter, by_leave, by_keep, by_candidate = inputs
            of_output += of_gates @ transposed
            of_cell += of_output * by_cell
            gates = of_cell * by_enter, of_output * by_leave, of_cell * by_keep
            return tf.concat([*gates, of_cell * by_candidate], 2), of_cell * keep

        last = tf.zeros_like(projected[0]), zeros
        of_gates, _ = _scan(retreat, (of_outputs, keep, *slopes), last, reverse=True)
        of_kernels = [
            tf.matmul(tf.reshape(x, [-1, units]), tf.reshape(y, [-1, 4 * units]), transpose_a=True)
            for x, y in zip(
                *(tf.unstack(z, axis=1) for z in (earlier_outputs, of_gates)), strict=True
            )
        ]
        return of_gates, tf.stack(of_kernels)

    return outputs, gradient
