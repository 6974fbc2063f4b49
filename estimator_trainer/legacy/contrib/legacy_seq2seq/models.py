"""Unrolled encoders and decoders, joined. Each returns the decoder's outputs and last state.

`feed_previous` may be a tensor, which chooses greedy decoding when the graph runs. Without an
`output_projection`, the outputs are logits over the decoder's symbols.
"""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from ..rnn.base import RNNCell
from ..rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper
from .decoders import (
    Decoded,
    LoopFunction,
    Projection,
    Steps,
    _extract_argmax_and_embed,
    embedded,
    embedding_attention_decoder,
    embedding_rnn_decoder,
    rnn_decoder,
)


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
