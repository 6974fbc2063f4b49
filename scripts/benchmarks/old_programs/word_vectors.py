"""Times skip-gram word vectors with noise-contrastive estimation: very many short steps."""

import json
import time

import numpy as np
import tensorflow as tf

WARM_UP_STEPS, TIMED_STEPS = 5, 2000
BATCH_SIZE, VOCABULARY, UNITS, NEGATIVES = 128, 50000, 128, 64

words, contexts = tf.placeholder(tf.int32, [BATCH_SIZE]), tf.placeholder(tf.int32, [BATCH_SIZE, 1])
vectors = tf.Variable(tf.random_uniform([VOCABULARY, UNITS], -1, 1))
weights = tf.Variable(tf.truncated_normal([VOCABULARY, UNITS], stddev=UNITS**-0.5))
biases = tf.Variable(tf.zeros([VOCABULARY]))
inputs = tf.nn.embedding_lookup(vectors, words)
loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, contexts, inputs, NEGATIVES, VOCABULARY))
train_op = tf.train.GradientDescentOptimizer(1.0).minimize(loss)

text = np.random.RandomState(0).zipf(1.2, (WARM_UP_STEPS + TIMED_STEPS, BATCH_SIZE + 1))
times = []
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for line in (text % VOCABULARY).astype(np.int32):
        session.run([train_op, loss], {words: line[:-1], contexts: line[1:, None]})
        times.append(time.perf_counter())
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
