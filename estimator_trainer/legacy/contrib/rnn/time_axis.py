"""Moving along the time axis of a batch of padded sequences."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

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
