import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer.recipes.inversion.model_fn import discriminator, generator, upsampled_conv


@pytest.mark.parametrize(
    ("layer", "shape", "weights"),
    [
        ("pool1", (48, 32, 64), [16, 1]),
        ("pool2", (24, 16, 128), [32, 16, 1]),
        ("pool3", (12, 8, 256), [64, 64, 32, 16, 1]),
        ("pool4", (6, 4, 512), [128, 128, 64, 64, 32, 16, 1]),
        ("fc1_1", (4096,), [4096, 3072, 128, 128, 64, 64, 32, 16, 1]),
        ("fc1_2", (4096,), [4096, 4096, 3072, 128, 128, 64, 64, 32, 16, 1]),
        ("fc2", (128,), [128, 4096, 4096, 3072, 128, 128, 64, 64, 32, 16, 1]),
        ("fc2", (1024,), [128, 4096, 4096, 3072, 128, 128, 64, 64, 32, 16, 1]),
        ("features", (96, 64), [16, 1]),
    ],
)
def test_every_layers_generator_gives_a_patch(session, layer, shape, weights):
    rebuilt = generator(tf.placeholder(tf.float32, [None, *shape]), layer, 4096, False)
    assert rebuilt.shape.as_list() == [None, 96, 64, 1]
    assert [v.shape[-1] for v in tf.trainable_variables() if "kernel" in v.name] == weights
    assert discriminator(rebuilt, False).shape.as_list() == [None, 6, 4, 1]


def test_the_fast_convolutions_equal_plain_ones(session):
    x = tf.constant(np.random.default_rng(0).normal(size=(2, 48, 32, 64)), tf.float32)
    ours = generator(x, "pool1", 1, False)
    first, last = tf.trainable_variables()
    repeated = tf.nn.conv2d(tf.repeat(tf.repeat(x, 2, 1), 2, 2), first, 1, "SAME")
    plain = tf.tanh(tf.nn.conv2d(tf.nn.relu(repeated), last, 1, "SAME"))
    session.run(tf.global_variables_initializer())
    np.testing.assert_allclose(*session.run([upsampled_conv(x, first), repeated]), atol=1e-5)
    np.testing.assert_allclose(*session.run([ours, plain]), atol=1e-6)
