"""Times the training steps of a tf-slim convolutional network with batch normalisation."""

import json
import time

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

WARM_UP_STEPS, TIMED_STEPS = 5, 30
BATCH_SIZE = 32
times = []


def network(images):
    with slim.arg_scope(
        [slim.conv2d], normalizer_fn=slim.batch_norm, weights_regularizer=slim.l2_regularizer(1e-4)
    ):
        net = images
        for block, channels in enumerate((16, 32, 64)):
            net = slim.repeat(net, 2, slim.conv2d, channels, [3, 3], scope=f"block{block}")
            net = slim.max_pool2d(net, [2, 2])
    net = slim.dropout(slim.fully_connected(slim.flatten(net), 128), 0.5)
    return slim.fully_connected(net, 10, activation_fn=None)


def timed_step(*arguments):
    result = slim.learning.train_step(*arguments)
    times.append(time.perf_counter())
    return result


random = np.random.RandomState(0)
examples = random.rand(256, 32, 32, 3).astype(np.float32), random.randint(10, size=256)
rows = tf.data.Dataset.from_tensor_slices(examples).repeat().batch(BATCH_SIZE, drop_remainder=True)
images, labels = rows.make_one_shot_iterator().get_next()
tf.losses.sparse_softmax_cross_entropy(labels, network(images))
optimizer = tf.train.MomentumOptimizer(0.01, 0.9)
train_op = slim.learning.create_train_op(tf.losses.get_total_loss(), optimizer)
slim.learning.train(train_op, None, timed_step, number_of_steps=WARM_UP_STEPS + TIMED_STEPS)
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
