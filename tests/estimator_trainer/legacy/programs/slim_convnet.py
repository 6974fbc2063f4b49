"""A tf-slim network with batch normalisation, in the style of 2017.

    slim_convnet.py FOLDER STEPS...

Trains up to each step in turn, evaluates, and prints the figures as JSON.
"""

import json
import sys

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

IMAGES = np.random.RandomState(0).rand(16, 6, 6, 1).astype(np.float32)
LABELS = (IMAGES[:, :3].mean((1, 2, 3)) > 0.5).astype(np.int64)


def seeded(shape, dtype, partition_info=None):
    return np.random.RandomState(1).normal(0, 0.3, shape).astype(np.float32)


def network(is_training):
    with slim.arg_scope(
        [slim.conv2d, slim.fully_connected],
        weights_initializer=seeded,
        weights_regularizer=slim.l2_regularizer(0.01),
    ), slim.arg_scope([slim.batch_norm], is_training=is_training, decay=0.5):
        net = slim.repeat(IMAGES, 2, slim.conv2d, 4, 3, normalizer_fn=slim.batch_norm, scope="conv")
        net = slim.flatten(slim.max_pool2d(net, 2))
        return slim.fully_connected(net, 2, activation_fn=None, scope="logits")


def train(folder, steps):
    slim.losses.sparse_softmax_cross_entropy(network(is_training=True), tf.constant(LABELS))
    loss = slim.losses.get_total_loss()
    tf.summary.scalar("loss", loss)
    optimizer = tf.train.MomentumOptimizer(0.02, 0.9)
    train_op = slim.learning.create_train_op(loss, optimizer, clip_gradient_norm=1.0)
    # A summary's thread would run the network too, at any moment.
    return slim.learning.train(train_op, folder, number_of_steps=steps, save_summaries_secs=0)


def evaluate(folder):
    logits = network(is_training=False)
    values, updates = slim.metrics.aggregate_metric_map(
        {
            "accuracy": slim.metrics.streaming_accuracy(tf.argmax(logits, 1), LABELS),
            "loss": slim.metrics.streaming_mean(
                tf.losses.sparse_softmax_cross_entropy(LABELS, logits)
            ),
        }
    )
    tf.summary.scalar("accuracy", values["accuracy"])
    values["step"] = slim.get_or_create_global_step()
    return slim.evaluation.evaluation_loop(
        "",
        folder,
        folder + "/eval",
        num_evals=2,
        eval_op=list(updates.values()),
        final_op=values,
        max_number_of_evaluations=1,
    )


def main(argv):
    figures = []
    for steps in map(int, argv[2:]):
        if steps:
            with tf.Graph().as_default():
                train(argv[1], steps)
        with tf.Graph().as_default():
            figures.append({name: float(value) for name, value in evaluate(argv[1]).items()})
    print(json.dumps(figures, sort_keys=True))


if __name__ == "__main__":
    tf.app.run(main, sys.argv)
