"""Stacks of bidirectional layers, in which each layer sees both directions of the one below."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .base import RNNCell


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
