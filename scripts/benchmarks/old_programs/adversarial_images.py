"""Times a convolutional GAN on 32 x 32 images. A step updates each of its two networks."""

import json
import time

import numpy as np
import tensorflow as tf

WARM_UP_STEPS, TIMED_STEPS = 3, 10
BATCH_SIZE = 32


def generator(noise):
    with tf.variable_scope("generator"):
        net = tf.reshape(tf.layers.dense(noise, 4 * 4 * 128), [-1, 4, 4, 128])
        for channels in 64, 32, 3:
            net = tf.nn.relu(tf.layers.batch_normalization(net, training=True))
            net = tf.layers.conv2d_transpose(net, channels, 5, 2, "same")
        return tf.tanh(net)


def discriminator(net):
    with tf.variable_scope("discriminator", reuse=tf.AUTO_REUSE):
        net = tf.nn.leaky_relu(tf.layers.conv2d(net, 32, 5, 2, "same"))
        for channels in 64, 128:
            net = tf.layers.conv2d(net, channels, 5, 2, "same")
            net = tf.nn.leaky_relu(tf.layers.batch_normalization(net, training=True))
        return tf.layers.dense(tf.layers.flatten(net), 1)


images = tf.placeholder(tf.float32, [BATCH_SIZE, 32, 32, 3])
real, fake = discriminator(images), discriminator(generator(tf.random_normal([BATCH_SIZE, 100])))
losses = {
    "discriminator": tf.nn.softplus(-real) + tf.nn.softplus(fake),
    "generator": tf.nn.softplus(-fake),
}
train_ops = [
    tf.train.AdamOptimizer(2e-4, 0.5).minimize(
        tf.reduce_mean(loss), var_list=tf.trainable_variables(scope)
    )
    for scope, loss in losses.items()
]

batch, times = np.random.RandomState(0).uniform(-1, 1, images.shape).astype(np.float32), []
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(WARM_UP_STEPS + TIMED_STEPS):
        for train_op in train_ops:
            session.run(train_op, {images: batch})
        times.append(time.perf_counter())
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
