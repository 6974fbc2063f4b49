"""Unrolled decoders. Each returns its outputs, a list of steps, and its last state."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ..rnn.base import RNNCell, _linear, last_size

Steps = Sequence[tf.Tensor]
Decoded = tuple[list[tf.Tensor], Any]
LoopFunction = Callable[[tf.Tensor, int], tf.Tensor]  # The last output and the step, to an input.
Projection = tuple[tf.Tensor, tf.Tensor]  # The kernel and the bias from outputs to logits.


def rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: RNNCell,
    loop_function: LoopFunction | None = None,
    scope: Any = None,
) -> Decoded:
    """With a `loop_function`, only the first of the inputs is used."""
    with tf.variable_scope(scope or "rnn_decoder"):
        return _unroll(cell, decoder_inputs, initial_state, loop_function)


def _unroll(
    step: Callable[[tf.Tensor, Any], tuple[tf.Tensor, Any]],
    steps: Steps,
    state: Any,
    loop_function: LoopFunction | None,
) -> Decoded:
    outputs: list[tf.Tensor] = []
    for index, inputs in enumerate(steps):
        if index > 0:
            tf.get_variable_scope().reuse_variables()
            if loop_function is not None:
                with tf.variable_scope("loop_function"):
                    inputs = loop_function(outputs[-1], index)
        output, state = step(inputs, state)
        outputs.append(output)
    return outputs, state


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: RNNCell,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: LoopFunction | None = None,
    dtype: tf.DType | None = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Attends to [batch, time, depth] `attention_states` with the cell's state (Vinyals, 2014).

    With `initial_state_attention` the first step has a context too, as when decoding resumes.
    """
    depth = last_size(attention_states.shape)
    with tf.variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = []
        for head in range(num_heads):
            kernel = tf.get_variable(f"AttnW_{head}", [1, 1, depth, depth])
            keys = tf.tensordot(attention_states, tf.reshape(kernel, [depth, depth]), 1)
            heads.append((keys, tf.get_variable(f"AttnV_{head}", [depth])))

        def attend(cell_state: Any, reuse: bool | None = None) -> list[tf.Tensor]:
            contexts = []
            for head, (keys, vector) in enumerate(heads):
                with tf.variable_scope(f"Attention_{head}", reuse=reuse):
                    query = _linear(cell_state, depth, bias=True)
                scores = tf.reduce_sum(vector * tf.tanh(keys + query[:, None]), 2)
                weights = tf.nn.softmax(scores)[:, :, None]
                contexts.append(tf.reduce_sum(weights * attention_states, 1))
            return contexts

        def step(inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
            cell_state, contexts = state
            inputs = _linear([inputs, *contexts], last_size(inputs.shape), bias=True)
            output, cell_state = cell(inputs, cell_state)
            contexts = attend(cell_state, reuse=initial_state_attention or None)
            with tf.variable_scope("AttnOutputProjection"):
                output = _linear([output, *contexts], output_size or cell.output_size, bias=True)
            return output, (cell_state, contexts)

        if initial_state_attention:
            contexts = attend(initial_state)
        else:
            batch_size = tf.shape(decoder_inputs[0])[0]
            contexts = [tf.zeros([batch_size, depth], attention_states.dtype)] * num_heads
        outputs, state = _unroll(step, decoder_inputs, (initial_state, contexts), loop_function)
    return outputs, state[0]


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: RNNCell,
    num_symbols: int,
    embedding_size: int,
    output_projection: Projection | None = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    """`rnn_decoder` for ids. With `feed_previous` it decodes greedily from the first."""
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        greedy = _extract_argmax_and_embed(
            embedding, output_projection, update_embedding_for_previous
        )
        inputs = embedded(embedding, decoder_inputs)
        return rnn_decoder(inputs, initial_state, cell, greedy if feed_previous else None)


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: RNNCell,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Projection | None = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: tf.DType | None = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`attention_decoder` for ids. With `feed_previous` it decodes greedily from the first."""
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        greedy = _extract_argmax_and_embed(
            embedding, output_projection, update_embedding_for_previous
        )
        return attention_decoder(
            embedded(embedding, decoder_inputs),
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop_function=greedy if feed_previous else None,
            initial_state_attention=initial_state_attention,
        )


def embedded(embedding: tf.Tensor, steps: Steps) -> list[tf.Tensor]:
    return [tf.nn.embedding_lookup(embedding, ids) for ids in steps]


def _extract_argmax_and_embed(
    embedding: tf.Tensor, output_projection: Projection | None = None, update_embedding: bool = True
) -> LoopFunction:
    """The loop function of greedy decoding."""

    def greedy(output: tf.Tensor, _: int) -> tf.Tensor:
        if output_projection is not None:
            output = tf.nn.xw_plus_b(output, *output_projection)
        inputs = tf.nn.embedding_lookup(embedding, tf.argmax(output, 1))
        return inputs if update_embedding else tf.stop_gradient(inputs)

    return greedy
