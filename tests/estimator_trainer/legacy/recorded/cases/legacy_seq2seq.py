"""`tf.contrib.legacy_seq2seq`."""

import functools

import tensorflow as tf
from tensorflow.contrib import legacy_seq2seq as seq2seq
from tensorflow.contrib import rnn

SYMBOLS = 4


def vectors(given):
    return tf.unstack(given.floats(3, 2, 2))


def ids(given):
    return tf.unstack(given.ints(3, 2, below=SYMBOLS))


def case_rnn_decoder(given):
    return seq2seq.rnn_decoder(
        vectors(given), given.floats(2, 2), rnn.GRUCell(2), lambda output, step: output * step
    )


def case_basic(given):
    return seq2seq.basic_rnn_seq2seq(vectors(given), vectors(given), rnn.BasicRNNCell(2))


def case_tied(given):
    return seq2seq.tied_rnn_seq2seq(vectors(given), vectors(given), rnn.BasicRNNCell(2))


def case_embedding_decoder(given):
    projection = given.floats(2, SYMBOLS), given.floats(SYMBOLS)
    return seq2seq.embedding_rnn_decoder(
        ids(given), given.floats(2, 2), rnn.BasicRNNCell(2), SYMBOLS, 2, projection, True, False
    )


def case_attention_decoder(given):
    state = rnn.LSTMStateTuple(given.floats(2, 2), given.floats(2, 2))
    return seq2seq.attention_decoder(
        vectors(given),
        state,
        given.floats(2, 3, 2),
        rnn.BasicLSTMCell(2),
        output_size=3,
        num_heads=2,
        initial_state_attention=True,
    )


def embedding_model(given, model, feed_previous, projected):
    options = {"embedding_size": 2, "feed_previous": feed_previous}
    if feed_previous == "tensor":
        options["feed_previous"] = tf.constant(True)
    if projected:
        options["output_projection"] = given.floats(2, SYMBOLS), given.floats(SYMBOLS)
    symbols = [SYMBOLS] if model == "embedding_tied_rnn_seq2seq" else [SYMBOLS, SYMBOLS]
    cell = rnn.BasicRNNCell(2)
    return getattr(seq2seq, model)(ids(given), ids(given), cell, *symbols, **options)


CASES = {
    f"{model}_{feed}": functools.partial(
        embedding_model, model=model, feed_previous=feed, projected=feed is True
    )
    for model in (
        "embedding_rnn_seq2seq",
        "embedding_tied_rnn_seq2seq",
        "embedding_attention_seq2seq",
    )
    for feed in (False, True, "tensor")
}


def case_one_to_many(given):
    names = "first", "second"
    return seq2seq.one2many_rnn_seq2seq(
        ids(given),
        {name: ids(given) for name in names},
        rnn.BasicRNNCell(2),
        {name: rnn.BasicRNNCell(2) for name in names},
        SYMBOLS,
        dict.fromkeys(names, SYMBOLS),
        embedding_size=2,
    )


def case_losses(given):
    arguments = tf.unstack(given.floats(3, 2, 4)), ids(given), tf.unstack(given.floats(3, 2, low=0))
    return (
        seq2seq.sequence_loss_by_example(*arguments),
        seq2seq.sequence_loss_by_example(*arguments, average_across_timesteps=False),
        seq2seq.sequence_loss(*arguments),
        seq2seq.sequence_loss(
            *arguments,
            average_across_batch=False,
            softmax_loss_function=lambda labels, logits: logits[:, 0] * tf.to_float(labels),
        ),
    )


def case_buckets(given):
    def model(sources, targets):
        cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(1) for _ in range(2)])
        return seq2seq.embedding_attention_seq2seq(sources, targets, cell, SYMBOLS, SYMBOLS, 2)

    weights = tf.unstack(given.floats(3, 2, low=0))
    return seq2seq.model_with_buckets(
        ids(given), ids(given), ids(given), weights, [(1, 2), (3, 3)], model
    )
