"""`tf.contrib.legacy_seq2seq`: unrolled models, whose sequences are lists of [batch, ...] steps.

Each decoder, and each model, returns the decoder's outputs and its last state. `feed_previous` may
be a tensor, which chooses greedy decoding when the graph runs. Without an `output_projection`, the
outputs are logits over the decoder's symbols.
"""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .rnn.base import RNNCell, _linear, last_size
from .rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper

__all__ = [
    "attention_decoder",
    "basic_rnn_seq2seq",
    "embedding_attention_decoder",
    "embedding_attention_seq2seq",
    "embedding_rnn_decoder",
    "embedding_rnn_seq2seq",
    "embedding_tied_rnn_seq2seq",
    "model_with_buckets",
    "one2many_rnn_seq2seq",
    "rnn_decoder",
    "sequence_loss",
    "sequence_loss_by_example",
    "tied_rnn_seq2seq",
]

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


def basic_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    dtype: tf.DType = tf.float32,
    scope: Any = None,
) -> Decoded:
    """The encoder is a copy of the cell, with weights of its own."""
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    loop_function: LoopFunction | None = None,
    dtype: tf.DType = tf.float32,
    scope: Any = None,
) -> Decoded:
    """The encoder and the decoder share their weights."""
    scope = scope or "tied_rnn_seq2seq"
    with tf.variable_scope("combined_tied_rnn_seq2seq") as outer:
        _, state = tf.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        outer.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Any = None,
) -> Decoded:
    """`basic_rnn_seq2seq` for ids."""
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(copy.deepcopy(cell), encoder_inputs, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        decoder = functools.partial(
            embedding_rnn_decoder,
            decoder_inputs,
            state,
            cell,
            num_decoder_symbols,
            embedding_size,
            output_projection,
        )
        return _decode(decoder, feed_previous)


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Any = None,
) -> Decoded:
    """`tied_rnn_seq2seq` for ids, with one embedding for both sides."""
    with tf.variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as outer:
        embedding = tf.get_variable("embedding", [num_symbols, embedding_size])
        sources, targets = embedded(embedding, encoder_inputs), embedded(embedding, decoder_inputs)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols or num_symbols)

        def decoder(feed_previous: bool, update_embedding_for_previous: bool) -> Decoded:
            greedy = _extract_argmax_and_embed(
                embedding, output_projection, update_embedding_for_previous
            )
            loop_function = greedy if feed_previous else None
            return tied_rnn_seq2seq(sources, targets, cell, loop_function, outer.dtype)

        return _decode(decoder, feed_previous)


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`embedding_rnn_seq2seq` whose decoder attends to the encoder's outputs."""
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        encoder = copy.deepcopy(cell)
        outputs, state = _encode(encoder, encoder_inputs, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        decoder = functools.partial(
            embedding_attention_decoder,
            decoder_inputs,
            state,
            tf.stack(outputs, 1),
            cell,
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            initial_state_attention=initial_state_attention,
        )
        return _decode(decoder, feed_previous)


def one2many_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs_dict: Mapping[str, Steps],
    enc_cell: RNNCell,
    dec_cells_dict: Mapping[str, RNNCell],
    num_encoder_symbols: int,
    num_decoder_symbols_dict: Mapping[str, int],
    embedding_size: int,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Any = None,
) -> tuple[dict[str, list[tf.Tensor]], dict[str, Any]]:
    """One encoder and several decoders, whose outputs and states are returned by name."""
    outputs, states = {}, {}
    with tf.variable_scope(scope or "one2many_rnn_seq2seq", dtype=dtype):
        _, state = _encode(enc_cell, encoder_inputs, num_encoder_symbols, embedding_size)
        for name, inputs in decoder_inputs_dict.items():
            symbols = num_decoder_symbols_dict[name]
            with tf.variable_scope(f"one2many_decoder_{name}"):
                cell = OutputProjectionWrapper(dec_cells_dict[name], symbols)
                decoder = functools.partial(
                    embedding_rnn_decoder, inputs, state, cell, symbols, embedding_size
                )
                outputs[name], states[name] = _decode(decoder, feed_previous)
    return outputs, states


def _encode(cell: RNNCell, ids: Steps, symbols: int, embedding_size: int) -> Decoded:
    encoder = EmbeddingWrapper(cell, symbols, embedding_size)
    return tf.nn.static_rnn(encoder, ids, dtype=tf.get_variable_scope().dtype)


def _decode(decoder: Callable[..., Decoded], feed_previous: bool | tf.Tensor) -> Decoded:
    if not tf.is_tensor(feed_previous):
        return decoder(feed_previous=feed_previous, update_embedding_for_previous=True)

    def branch(greedy: bool) -> Decoded:
        # The greedy branch is built first, and makes the variables.
        with tf.variable_scope(tf.get_variable_scope(), reuse=None if greedy else True):
            return decoder(feed_previous=greedy, update_embedding_for_previous=False)

    return tf.cond(feed_previous, lambda: branch(True), lambda: branch(False), strict=True)


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Each sequence's weighted cross-entropy, over the sum of its weights if averaged."""
    if not len(logits) == len(targets) == len(weights):
        raise UserError(
            f"There are {len(logits)} steps of logits, {len(targets)} of targets and "
            f"{len(weights)} of weights, but they must agree."
        )
    loss_function = softmax_loss_function or _cross_entropy
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n(
            [loss_function(labels=ids, logits=scores) * weight for scores, ids, weight in steps]
        )
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    labels = tf.reshape(labels, [-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean or the sum of `sequence_loss_by_example` over the batch."""
    with tf.name_scope(name, "sequence_loss"):
        total = tf.reduce_sum(
            sequence_loss_by_example(
                logits, targets, weights, average_across_timesteps, softmax_loss_function
            )
        )
        if not average_across_batch:
            return total
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype)


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Decoded],
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[list[tf.Tensor]], list[tf.Tensor]]:
    """The outputs and the loss of one model, unrolled to each bucket's two lengths."""
    longest_source, longest_target = buckets[-1]
    if len(encoder_inputs) < longest_source or min(len(targets), len(weights)) < longest_target:
        raise UserError(f"The inputs have too few steps for the last bucket, {buckets[-1]}.")
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    all_outputs, losses = [], []
    with tf.name_scope(name, "model_with_buckets"):
        for index, (source_steps, steps) in enumerate(buckets):
            with tf.variable_scope(tf.get_variable_scope(), reuse=True if index else None):
                outputs, _ = seq2seq(encoder_inputs[:source_steps], decoder_inputs[:steps])
                all_outputs.append(outputs)
                arguments = outputs, targets[:steps], weights[:steps]
                losses.append(loss(*arguments, softmax_loss_function=softmax_loss_function))
    return all_outputs, losses
