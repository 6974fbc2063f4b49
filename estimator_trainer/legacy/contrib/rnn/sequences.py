"""Running cells along the time axis of a batch of padded sequences, alone or in stacks."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import RNNCell

State = tuple[tf.Tensor, ...]


def transpose_batch_time(x: tf.Tensor) -> tf.Tensor:
    """Swaps the first two axes, if there are two."""
    x = tf.convert_to_tensor(x)
    rank = x.shape.rank
    if rank is None:
        return tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0))
    return x if rank < 2 else tf.transpose(x, [1, 0, *range(2, rank)])


def best_effort_input_batch_size(flat_input: Sequence[tf.Tensor]) -> int | tf.Tensor:
    """The batch size of time-major inputs: a number if any of them knows it."""
    for tensor in flat_input:
        size = tf.dimension_value(tensor.shape[1])
        if size is not None:
            return size
    return tf.shape(flat_input[0])[1]


def reverse_in_time(sequences: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    """Reverses time-major sequences, and leaves their padding at the end."""
    if lengths is None:
        return tf.reverse(sequences, [0])
    return tf.reverse_sequence(sequences, lengths, seq_axis=0, batch_axis=1)


def scan_sequences(
    step: Callable[[State, tf.Tensor], State],
    inputs: tf.Tensor,
    initial: State,
    lengths: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
    """`run_to_lengths` for a function from a state and one step's inputs to the next state."""

    def step_keeping_shapes(state: State, step_inputs: tf.Tensor) -> State:
        # A loop must not forget a batch size that only the first state knows.
        next_state = step(state, step_inputs)
        for new, old in zip(next_state, state, strict=True):
            new.set_shape(old.shape)
        return next_state

    def run(steps: tf.Tensor) -> State:
        return tf.scan(step_keeping_shapes, steps, initial)

    return run_to_lengths(run, inputs, initial, lengths)


def run_to_lengths(
    run: Callable[[tf.Tensor], State], inputs: tf.Tensor, initial: State, lengths: tf.Tensor | None
) -> tuple[tf.Tensor, State]:
    """Applies `run`, which maps [time, batch, depth] to the state's parts at every step.

    Returns the state's last part at each step, zero past `lengths`, and each sequence's final
    state. Lengths are applied after the loop, which keeps its body, and its gradient's, short.
    """
    if lengths is None:
        states = run(inputs)
        return states[-1], tuple(history[-1] for history in states)

    time = tf.shape(inputs)[0]
    lengths = tf.clip_by_value(tf.cast(lengths, tf.int32), 0, time)
    longest = tf.maximum(tf.reduce_max(lengths), 1)
    states = run(inputs[:longest])
    ends = tf.stack([tf.maximum(lengths - 1, 0), tf.range(tf.size(lengths))], 1)
    final = tuple(
        tf.where(lengths > 0, tf.gather_nd(history, ends), first)
        for first, history in zip(initial, states, strict=True)
    )
    mask = tf.transpose(tf.sequence_mask(lengths, longest, states[-1].dtype))
    outputs = tf.pad(states[-1] * mask[:, :, None], [[0, time - longest], [0, 0], [0, 0]])
    outputs.set_shape(inputs.shape[:2].concatenate(initial[-1].shape[1:]))
    return outputs, final


def stack_bidirectional_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: list[tf.Tensor],
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: tf.Tensor | None = None,
    scope: str | None = None,
) -> tuple[list[tf.Tensor], tuple[Any, ...], tuple[Any, ...]]:
    """For a list of steps. Returns the top outputs, and the layers' states in each direction."""

    def layer(*cells_and_inputs: Any, **states: Any) -> tuple[Any, Any, Any]:
        return tf.nn.static_bidirectional_rnn(
            *cells_and_inputs,
            **states,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=tf.get_variable_scope(),
        )

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: tf.Tensor,
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: tf.Tensor | None = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: str | None = None,
    swap_memory: bool = False,
) -> tuple[tf.Tensor, tuple[Any, ...], tuple[Any, ...]]:
    """`stack_bidirectional_rnn` for one tensor, with a loop in the graph."""

    def layer(*cells_and_inputs: Any, **states: Any) -> tuple[Any, Any, Any]:
        outputs, (state_fw, state_bw) = tf.nn.bidirectional_dynamic_rnn(
            *cells_and_inputs,
            **states,
            dtype=dtype,
            sequence_length=sequence_length,
            parallel_iterations=parallel_iterations,
            time_major=time_major,
            swap_memory=swap_memory,
        )
        return tf.concat(outputs, 2), state_fw, state_bw

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Callable[..., tuple[Any, Any, Any]],
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: Any,
    starts_fw: Sequence[Any] | None,
    starts_bw: Sequence[Any] | None,
    scope: str | None,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    depth = len(cells_fw)
    starts_fw, starts_bw = starts_fw or [None] * depth, starts_bw or [None] * depth
    if not 0 < depth == len(cells_bw) == len(starts_fw) == len(starts_bw):
        raise UserError("A stack needs one cell, and any initial state, per layer and direction.")
    ends_fw, ends_bw = [], []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for index in range(depth):
            with tf.variable_scope(f"cell_{index}"):
                inputs, end_fw, end_bw = layer(
                    cells_fw[index],
                    cells_bw[index],
                    inputs,
                    initial_state_fw=starts_fw[index],
                    initial_state_bw=starts_bw[index],
                )
            ends_fw.append(end_fw)
            ends_bw.append(end_bw)
    return inputs, tuple(ends_fw), tuple(ends_bw)
