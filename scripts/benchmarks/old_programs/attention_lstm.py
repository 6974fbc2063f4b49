"""Times the training steps of an LSTM encoder and an LSTM decoder with attention."""

import json
import tempfile
import time

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq

WARM_UP_STEPS, TIMED_STEPS = 5, 30
BATCH_SIZE, LENGTH, VOCABULARY, UNITS = 32, 24, 1000, 128


class Clock(tf.train.SessionRunHook):
    def __init__(self):
        self.times = []

    def after_run(self, run_context, run_values):
        self.times.append(time.perf_counter())


def input_fn():
    random = np.random.RandomState(0)
    words = random.randint(VOCABULARY, size=(256, LENGTH + 1)).astype(np.int32)
    lengths = random.randint(LENGTH // 2, LENGTH + 1, size=256).astype(np.int32)
    features = {"source": words[:, :0:-1], "previous": words[:, :-1], "length": lengths}
    return tf.data.Dataset.from_tensor_slices((features, words[:, 1:])).repeat().batch(BATCH_SIZE)


def model_fn(features, labels, mode):
    lengths = features["length"]
    embedding = tf.get_variable("embedding", [VOCABULARY, UNITS])
    memory, _, _ = rnn.stack_bidirectional_dynamic_rnn(
        [rnn.LSTMCell(UNITS)],
        [rnn.LSTMCell(UNITS)],
        tf.nn.embedding_lookup(embedding, features["source"]),
        dtype=tf.float32,
        sequence_length=lengths,
    )
    attention = seq2seq.BahdanauAttention(UNITS, memory, lengths)
    cell = seq2seq.AttentionWrapper(rnn.LSTMCell(UNITS), attention, UNITS)
    helper = seq2seq.TrainingHelper(
        tf.nn.embedding_lookup(embedding, features["previous"]), lengths
    )
    start = cell.zero_state(tf.size(lengths), tf.float32)
    decoder = seq2seq.BasicDecoder(cell, helper, start, tf.layers.Dense(VOCABULARY))
    logits = seq2seq.dynamic_decode(decoder)[0].rnn_output
    weights = tf.sequence_mask(lengths, dtype=tf.float32)
    loss = seq2seq.sequence_loss(logits, labels[:, : tf.reduce_max(lengths)], weights)
    train_op = tf.contrib.layers.optimize_loss(
        loss, tf.train.get_global_step(), 1e-3, "Adam", clip_gradients=5.0
    )
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


with tempfile.TemporaryDirectory() as folder:
    clock = Clock()
    estimator = tf.estimator.Estimator(model_fn, folder)
    estimator.train(input_fn, [clock], steps=WARM_UP_STEPS + TIMED_STEPS)
print(json.dumps({"secs_per_step": float(np.mean(np.diff(clock.times)[-TIMED_STEPS:]))}))
