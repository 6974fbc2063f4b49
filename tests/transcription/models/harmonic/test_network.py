import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from transcription.models.harmonic.network import convolve_in_time, pitch_shifts


@pytest.mark.parametrize("ahead", [0, 1])
def test_the_time_convolution_and_its_gradients_equal_a_dilated_convolution(ahead):
    rng = np.random.default_rng(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x, kernel = (tf.constant(rng.normal(size=s), tf.float32) for s in [(9, 5, 4), (3, 4, 4)])
        ours = convolve_in_time(tf.reshape(x, [-1, 4]), tf.unstack(kernel), 2 * 5, ahead)
        padded = tf.pad(tf.transpose(x, [1, 0, 2]), [[0, 0], [4 - 2 * ahead, 2 * ahead], [0, 0]])
        theirs = tf.nn.convolution(padded, kernel, "VALID", dilation_rate=[2])
        theirs = tf.reshape(tf.transpose(theirs, [1, 0, 2]), [-1, 4])
        results = session.run([[y, *tf.gradients(tf.sin(y), [x, kernel])] for y in (ours, theirs)])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_pitch_shifts_stay_inside_their_own_frame():
    x = np.arange(1, 2 * 3 * 99 + 1, dtype=np.float32).reshape(2, 3, 99)
    with tf.Graph().as_default(), tf.Session() as session:
        below, above = session.run(pitch_shifts(tf.constant(x.reshape(2, -1)), (-12, 19), 99))
    padded = np.pad(x, ((0, 0), (0, 0), (12, 19)))
    np.testing.assert_array_equal(below.reshape(2, 3, 88), padded[..., :88])
    np.testing.assert_array_equal(above.reshape(2, 3, 88), padded[..., 31 : 31 + 88])
