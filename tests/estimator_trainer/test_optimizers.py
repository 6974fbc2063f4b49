import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.optimizers import Muon


def test_an_update_keeps_the_gradients_directions_and_evens_out_their_sizes():
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=(16, 25)), full_matrices=False)
    gradient = (left * np.geomspace(1, 0.02, 16)) @ right
    with tf.Graph().as_default(), tf.Session() as session:
        weights = tf.Variable(np.zeros((16, 25), np.float32), use_resource=True)
        step = Muon(1.0, 0).apply_gradients([(tf.constant(gradient, tf.float32), weights)])
        session.run(tf.global_variables_initializer())
        session.run(step)
        sizes = left.T @ -session.run(weights) @ right.T
    assert 0.6 < np.diag(sizes).min() <= np.diag(sizes).max() < 1.25
    np.testing.assert_allclose(sizes, np.diag(np.diag(sizes)), atol=1e-3)
