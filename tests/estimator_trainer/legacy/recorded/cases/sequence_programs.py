"""Whole estimator programs in the style of 2018: they train, evaluate, predict and export.

Their weights start from seeded values, so every figure can be compared with the original's.
"""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import crf, rnn, seq2seq

START, END, WORDS, TAGS, UNITS = 0, 1, 6, 3, 4
SENTENCES = [[2, 3, 4], [5, 2], [3, 3, 5, 4], [4]]
Modes = tf.estimator.ModeKeys


def seeded(shape, dtype=None, partition_info=None):
    return np.random.RandomState(sum(shape)).normal(0, 0.5, shape).astype(np.float32)


def padded(rows):
    return np.int32([row + [END] * (5 - len(row)) for row in rows])


def run(model_fn, labels, folder):
    features = {"words": padded(SENTENCES), "length": np.int32([len(s) for s in SENTENCES])}

    def input_fn():
        return tf.data.Dataset.from_tensor_slices((features, padded(labels))).batch(2)

    def seeded_model_fn(features, labels, mode):
        with tf.variable_scope("model", initializer=seeded):
            return model_fn(features, labels, mode)

    def serving_input_fn():
        inputs = {
            "words": tf.placeholder(tf.int32, [None, None]),
            "length": tf.placeholder(tf.int32, [None]),
        }
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    session_config = tf.ConfigProto()
    session_config.graph_options.rewrite_options.disable_meta_optimizer = True  # Quicker to start.
    config = tf.estimator.RunConfig(folder, session_config=session_config)
    estimator = tf.estimator.Estimator(seeded_model_fn, config=config)
    estimator.train(lambda: input_fn().repeat(), steps=10)
    export = estimator.export_savedmodel(folder, serving_input_fn)
    return {
        "evaluation": estimator.evaluate(input_fn),
        "predictions": next(estimator.predict(input_fn)),
        "served": tf.contrib.predictor.from_saved_model(export, config=session_config)(features),
        "variables": " ".join(sorted(estimator.get_variable_names())),
    }


def training_spec(mode, loss, metrics):
    train_op = None
    if mode == Modes.TRAIN:
        train_op = tf.train.AdamOptimizer(0.05).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def translator(features, labels, mode):
    embedding = tf.get_variable("embedding", [WORDS, UNITS])
    lengths, batch_size = features["length"], tf.size(features["length"])
    inputs = tf.nn.embedding_lookup(embedding, features["words"])
    memory, state = tf.nn.dynamic_rnn(rnn.BasicLSTMCell(UNITS), inputs, lengths, dtype=tf.float32)
    beams = 2 if mode == Modes.PREDICT else 1
    memory, state, memory_lengths = seq2seq.tile_batch((memory, state, lengths), beams)
    attention = seq2seq.BahdanauAttention(UNITS, memory, memory_lengths)
    cell = seq2seq.AttentionWrapper(rnn.BasicLSTMCell(UNITS), attention, UNITS)
    state = cell.zero_state(batch_size * beams, tf.float32).clone(cell_state=state)
    starts, output_layer = tf.fill([batch_size], START), tf.layers.Dense(WORDS)

    if mode == Modes.PREDICT:
        decoder = seq2seq.BeamSearchDecoder(
            cell, embedding, starts, END, state, beams, output_layer
        )
        outputs, state, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=6)
        predictions = {"words": outputs.predicted_ids[:, :, 0], "scores": state.log_probs}
        return tf.estimator.EstimatorSpec(mode, predictions)

    previous = tf.nn.embedding_lookup(embedding, tf.concat([starts[:, None], labels], 1))
    helper = seq2seq.TrainingHelper(previous, lengths + 1)
    outputs, _, _ = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, state, output_layer))
    weights = tf.sequence_mask(lengths + 1, dtype=tf.float32)
    labels = labels[:, : tf.shape(weights)[1]]
    loss = seq2seq.sequence_loss(outputs.rnn_output, labels, weights)
    accuracy = tf.metrics.accuracy(labels, outputs.sample_id, weights)
    return training_spec(mode, loss, {"accuracy": accuracy})


def tagger(features, labels, mode):
    lengths = features["length"]
    inputs = tf.contrib.layers.embed_sequence(features["words"], WORDS, UNITS, initializer=seeded)
    steps = tf.transpose(inputs, [1, 0, 2])
    cells = rnn.LSTMBlockFusedCell(UNITS), rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(UNITS))
    outputs = [cell(steps, dtype=tf.float32, sequence_length=lengths)[0] for cell in cells]
    logits = tf.layers.dense(tf.transpose(tf.concat(outputs, -1), [1, 0, 2]), TAGS)
    transitions = tf.get_variable("crf", [TAGS, TAGS])
    tags, scores = crf.crf_decode(logits, transitions, lengths)
    if mode == Modes.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"tags": tags, "scores": scores})

    log_likelihood, _ = crf.crf_log_likelihood(logits, labels, lengths, transitions)
    accuracy = tf.metrics.accuracy(labels, tags, tf.sequence_mask(lengths, tf.shape(tags)[1]))
    return training_spec(mode, -tf.reduce_mean(log_likelihood), {"accuracy": accuracy})


def case_lstm_with_attention(given):
    return run(translator, [sentence[::-1] for sentence in SENTENCES], given.folder)


def case_bilstm_crf(given):
    return run(tagger, [[word % TAGS for word in sentence] for sentence in SENTENCES], given.folder)
