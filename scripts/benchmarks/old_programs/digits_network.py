"""Times a convolutional network for 28 x 28 digits, written in plain ops and fed from Python."""

import json
import time

import numpy as np
import tensorflow as tf

WARM_UP_STEPS, TIMED_STEPS = 5, 30
BATCH_SIZE = 50


def layer(inputs, shape, multiply):
    weights = tf.Variable(tf.truncated_normal(shape, stddev=0.1))
    return multiply(inputs, weights) + tf.Variable(tf.fill(shape[-1:], 0.1))


def convolve(images, kernel):
    return tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME")


pixels, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int64, [None])
keep = tf.placeholder(tf.float32)
net = tf.reshape(pixels, [-1, 28, 28, 1])
for channels in (1, 32), (32, 64):
    net = tf.nn.relu(layer(net, [5, 5, *channels], convolve))
    net = tf.nn.max_pool(net, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
net = tf.nn.relu(layer(tf.reshape(net, [-1, 3136]), [3136, 1024], tf.matmul))
logits = layer(tf.nn.dropout(net, keep), [1024, 10], tf.matmul)
train_op = tf.train.AdamOptimizer(1e-4).minimize(
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
)

random, times = np.random.RandomState(0), []
all_pixels, all_labels = random.rand(1000, 784).astype(np.float32), random.randint(10, size=1000)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(WARM_UP_STEPS + TIMED_STEPS):
        rows = random.randint(1000, size=BATCH_SIZE)
        train_op.run({pixels: all_pixels[rows], labels: all_labels[rows], keep: 0.5})
        times.append(time.perf_counter())
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
