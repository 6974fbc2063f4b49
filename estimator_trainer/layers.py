"""The layers that TensorFlow dropped, with their old variable names.

Each computes in the type of its input. Variables are float32, except that those of `dense` have
the input's type outside `mixed_precision`.
"""

import abc
import functools
import secrets
import zlib
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.optimizers.precision import mixed_precision

__all__ = [
    "Cell",
    "GRUCell",
    "LSTMCell",
    "State",
    "batch_norm",
    "bidirectional_lstm",
    "bidirectional_rnn",
    "dense",
    "dropout",
    "lstm",
    "lstm_recurrence",
    "masked",
    "matmul_last_axis",
    "rnn",
    "step_seed",
]

State = tuple[tf.Tensor, ...]

_loop = functools.partial(tf.scan, parallel_iterations=1)  # Each step needs the one before.


def dense(
    inputs: tf.Tensor,
    units: int,
    *,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    scope: str = "dense",
) -> tf.Tensor:
    """Maps the last axis to `units`. Its variables are those of `tf.layers.dense`."""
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


def batch_norm(
    inputs: tf.Tensor,
    *,
    training: bool,
    decay: float | None = 0.999,
    epsilon: float = 0.001,
    scale: bool = False,
    scope: str = "BatchNorm",
) -> tf.Tensor:
    """Normalises over every axis but the last, as tf-slim's fused `batch_norm` did.

    The variables are `beta`, `moving_mean`, `moving_variance` and, with `scale`, `gamma`. In
    training, the updates of the moving statistics join the collection `UPDATE_OPS`. A `decay`
    of None rises from 0 to 0.99 with the global step, so that a short run's statistics are right.
    """
    channels = int(inputs.shape[-1])
    zeros, ones = tf.zeros_initializer(), tf.ones_initializer()
    with tf.variable_scope(scope):
        beta = tf.get_variable("beta", [channels], tf.float32, zeros)
        gamma = tf.get_variable("gamma", [channels], tf.float32, ones) if scale else None
        mean = tf.get_variable("moving_mean", [channels], tf.float32, zeros, trainable=False)
        variance = tf.get_variable("moving_variance", [channels], tf.float32, ones, trainable=False)
        is_image = inputs.shape.rank == 4
        outputs, batch_mean, batch_variance = tf.nn.fused_batch_norm(
            inputs if is_image else tf.reshape(inputs, [-1, 1, 1, channels]),
            tf.ones([channels]) if gamma is None else gamma,
            beta,
            mean=None if training else mean,
            variance=None if training else variance,
            epsilon=epsilon,
            is_training=training,
        )
        if training:
            if decay is None:
                step = tf.cast(tf.train.get_or_create_global_step(), tf.float32)
                decay = tf.minimum(0.99, step / (step + 10))
            for moving, batch in (mean, batch_mean), (variance, batch_variance):
                update = tf.assign_sub(moving, (moving - batch) * (1 - decay))
                tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update.op)
        if not is_image:
            outputs = tf.reshape(outputs, tf.shape(inputs))
            outputs.set_shape(inputs.shape)
        return outputs


def step_seed(place: str) -> tf.Tensor:
    """A seed for stateless random ops, from the graph's seed, the global step and `place`."""
    seed = tf.get_default_graph().seed
    key = zlib.crc32(f"{secrets.randbits(32) if seed is None else seed}/{place}".encode())
    return tf.stack([key, tf.cast(tf.train.get_or_create_global_step(), tf.int64)])


def dropout(inputs: tf.Tensor, keep_prob: float, *, training: bool) -> tf.Tensor:
    """Keeps each element with probability `keep_prob`, scaled so that the mean stays the same.

    The mask depends only on the graph's seed, the global step and the layer's place in the graph.
    """
    if not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be above 0 and at most 1, not {keep_prob}.")
    if not training or keep_prob == 1:
        return inputs
    # Random bits are the main cost, so each element gets no more than it needs.
    dtype = tf.uint8 if (keep_prob * 256).is_integer() else tf.uint16
    levels, per_word = dtype.max + 1, 4 // dtype.size
    threshold = min(max(round(keep_prob * levels), 1), dtype.max)
    with tf.name_scope("dropout") as place:
        size = tf.size(inputs)
        words = tf.random.stateless_uniform(
            [(size + per_word - 1) // per_word], step_seed(place), None, None, tf.int32
        )
        draws = tf.reshape(tf.bitcast(words, dtype), [-1])[:size]
        keep = tf.reshape(draws < threshold, tf.shape(inputs))
        outputs = inputs * (tf.cast(keep, inputs.dtype) * (levels / threshold))
        outputs.set_shape(inputs.shape)
        return outputs


class Cell(abc.ABC):
    """A recurrent cell. It makes its variables when constructed, so that a loop's body makes none.

    `kernel` is [inputs + units, gates * units], the input rows first. A state is a tuple of
    [batch, units] tensors, of which the last is the output.
    """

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
            self._input_kernel, self._kernel = tf.split(kernel, [int(depth), units])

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
        return _lstm_step(self._kernel, state, projected)[-2:]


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
    if type(cell) is LSTMCell:  # A subclass may advance in another way.
        outputs = lstm_recurrence(projected, cell._kernel)
    else:
        outputs = tf.scan(cell.advance, projected, cell.zero_state(tf.shape(inputs)[0]))[-1]
    return tf.transpose(outputs, [1, 0, 2])


def lstm_recurrence(projected: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The outputs [time, batch, units] of an LSTM whose inputs have been through `Cell.project`.

    Args:
        projected: [time, batch, 4 * units], with the gates in `LSTMCell`'s order.
        kernel: [units, 4 * units]. To run several small LSTMs in one loop, which is faster, stack
            their kernels, and their `projected` on axis 1.
    """

    @tf.custom_gradient
    def recur(projected: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        zeros = tf.zeros([*tf.unstack(tf.shape(projected))[1:-1], kernel.shape[-2]], kernel.dtype)
        steps = _loop(functools.partial(_lstm_step, kernel), projected, (zeros,) * 6)
        return steps[-1], functools.partial(_lstm_gradients, kernel, zeros, steps)

    return recur(projected, kernel)


def _lstm_step(kernel: tf.Tensor, state: State, projected: tf.Tensor) -> State:
    """The four gates, then the new cell and output. `state` ends with the old ones."""
    *_, cell, output = state
    enter, candidate, forget, leave = tf.split(projected + output @ kernel, 4, -1)
    enter, forget, leave = map(tf.sigmoid, (enter, forget, leave))
    candidate = tf.tanh(candidate)
    cell = cell * forget + enter * candidate
    return enter, candidate, forget, leave, cell, leave * tf.tanh(cell)


def _lstm_gradients(
    kernel: tf.Tensor, zeros: tf.Tensor, steps: State, upstream: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Backpropagation through time, to `projected` and `kernel`, from all steps of `_lstm_step`.

    The automatic gradient transposes the kernel and adds to its gradient at every step. Here all
    that does not depend on the later step is done once, outside the loop.
    """
    enter, candidate, forget, leave, cells, outputs = steps
    old_cells, old_outputs = (tf.concat([zeros[None], x], 0)[:-1] for x in (cells, outputs))
    squashed, transposed = tf.tanh(cells), tf.linalg.matrix_transpose(kernel)
    # The slopes of the output by the new cell, of that by three gates, and of the output by one.
    slopes = (
        tf.raw_ops.TanhGrad(y=squashed, dy=leave),
        tf.raw_ops.SigmoidGrad(y=enter, dy=candidate),
        tf.raw_ops.TanhGrad(y=candidate, dy=enter),
        tf.raw_ops.SigmoidGrad(y=forget, dy=old_cells),
        tf.raw_ops.SigmoidGrad(y=leave, dy=squashed),
    )

    def retreat(later: State, now: State) -> State:
        (later_gates, later_cell), (output, kept, by_cell, *by_gates, by_leave) = later, now
        output += later_gates @ transposed
        cell = later_cell + output * by_cell
        return tf.concat([*(cell * x for x in by_gates), output * by_leave], -1), cell * kept

    upstream = tf.convert_to_tensor(upstream)  # That of a gather is sparse.
    end = tf.concat([zeros] * 4, -1), zeros
    gates, _ = _loop(retreat, (upstream, forget, *slopes), end, reverse=True)
    if kernel.shape.rank == 2:
        return gates, _summed_products(old_outputs, gates)
    each = map(_summed_products, tf.unstack(old_outputs, axis=1), tf.unstack(gates, axis=1))
    return gates, tf.stack(list(each))


def _summed_products(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """The outer products of the last axes, summed over all others."""
    return tf.matmul(*(tf.reshape(x, [-1, x.shape[-1]]) for x in (left, right)), transpose_a=True)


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
