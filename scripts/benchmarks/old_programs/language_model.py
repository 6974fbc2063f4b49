"""Times a two-layer LSTM language model, unrolled in the graph, whose state is fed back."""

import json
import time

import numpy as np
import tensorflow as tf

WARM_UP_STEPS, TIMED_STEPS = 5, 20
BATCH_SIZE, LENGTH, VOCABULARY, UNITS = 20, 20, 10000, 200

words = tf.placeholder(tf.int32, [BATCH_SIZE, LENGTH + 1])
cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(UNITS) for _ in range(2)])
start = cell.zero_state(BATCH_SIZE, tf.float32)
inputs = tf.nn.embedding_lookup(tf.get_variable("embedding", [VOCABULARY, UNITS]), words[:, :-1])
outputs, end = tf.nn.static_rnn(cell, tf.unstack(inputs, axis=1), start)
logits = tf.layers.dense(tf.reshape(tf.concat(outputs, 1), [-1, UNITS]), VOCABULARY)
loss = tf.losses.sparse_softmax_cross_entropy(tf.reshape(words[:, 1:], [-1]), logits) * LENGTH
variables = tf.trainable_variables()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5.0)
train_op = tf.train.GradientDescentOptimizer(1.0).apply_gradients(zip(gradients, variables))

text = np.random.RandomState(0).zipf(1.2, (WARM_UP_STEPS + TIMED_STEPS, BATCH_SIZE, LENGTH + 1))
times = []
with tf.train.MonitoredTrainingSession() as session:
    state = session.run(start)
    for batch in text % VOCABULARY:
        _, state, _ = session.run([loss, end, train_op], {words: batch, start: state})
        times.append(time.perf_counter())
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
