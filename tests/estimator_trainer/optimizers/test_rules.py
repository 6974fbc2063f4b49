import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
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


def test_muon_updates_a_matrix_wholly_on_the_device_that_holds_it():
    setter = tf.train.replica_device_setter(1, ps_device="/cpu:1", worker_device="/cpu:0")
    with tf.Graph().as_default(), tf.device(setter):
        weights = tf.Variable(tf.zeros([16, 16]), use_resource=True)
        step = Muon(1.0).apply_gradients([(tf.eye(16), weights)])
        with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(tf.global_variables_initializer())
            options, trace = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
            session.run(step, options=options, run_metadata=trace)
    ran = [(x.device, op) for x in trace.step_stats.dev_stats for op in x.node_stats]
    assert {device[-5:] for device, op in ran if "MatMul(" in op.timeline_label} == {"CPU:1"}


def steps_of(optimizer, start, gradients, *, sparse=False, use_resource=True):
    weights = tf.Variable(start, use_resource=use_resource)
    gradient = tf.placeholder(tf.float32, start.shape)
    given = tf.IndexedSlices(gradient, tf.range(len(start))) if sparse else gradient
    step = optimizer.apply_gradients([(given, weights)])
    session = tf.get_default_session()
    session.run(tf.global_variables_initializer())
    for value in gradients:
        session.run(step, {gradient: value})
    return session.run(weights)


@pytest.mark.parametrize("settings", [{}, {"sparse": True}, {"use_resource": False}])
def test_adamax_follows_the_papers_rule(session, settings):
    start, *gradients = np.random.default_rng(0).normal(size=(5, 3, 2)).astype(np.float32)
    expected, mean, largest = start.copy(), 0, 0
    for number, gradient in enumerate(gradients, 1):
        mean, largest = 0.9 * mean + 0.1 * gradient, np.maximum(0.98 * largest, abs(gradient))
        expected -= 0.01 / (1 - 0.9**number) * mean / (largest + 1e-6)
    found = steps_of(et.optimizers.Adamax(0.01, 0.9, 0.98, 1e-6), start, gradients, **settings)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("weight", "gradient", "factor"), [(5.0, 100.0, 0.005), (5.0, 0.1, 1.0), (0.0, 1.0, 1e-7)]
)
def test_larc_only_ever_shrinks_a_gradient(session, weight, gradient, factor):
    direction = np.float32([0.6, 0.8])
    variable = tf.Variable(weight * direction)
    ((scaled, _),) = et.optimizers.larc([(tf.constant(gradient * direction), variable)], 0.01)
    session.run(variable.initializer)
    np.testing.assert_allclose(session.run(scaled), factor * gradient * direction, rtol=1e-5)


def test_two_networks_are_updated_from_one_pass_in_one_step(session):
    a, b = (tf.get_variable(f"{scope}/w", initializer=2.0) for scope in "ab")
    sgd = tf.train.GradientDescentOptimizer
    pairs = [(tf.gradients(a * b, a)[0], a), (tf.gradients(-a * b, b)[0], b)]
    optimizer = et.optimizers.ByScope({"a": sgd(1.0), "b": sgd(0.5)})
    step = et.create_train_op(a * b, optimizer, gradients=pairs)
    session.run(tf.global_variables_initializer())
    session.run(step)
    assert session.run([a, b, tf.train.get_global_step()]) == [0.0, 3.0, 1]
