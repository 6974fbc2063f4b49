import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_keras

from estimator_trainer.graph.tuning.session import TunedSession


def train(optimize, shape, is_resource):
    """Checks all variables against a plain session's, and returns the kinds of op that ran."""
    with tf.Graph().as_default():
        start = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        table = tf.Variable(start, use_resource=is_resource)
        count = tf.Variable(0, use_resource=is_resource)
        rows = tf.random_uniform([50], 0, 40, tf.int32, seed=1)
        (gradient,) = tf.gradients(tf.sin(tf.gather(table, rows)), [table])
        with tf.control_dependencies([count.assign_add(1)]):
            step = optimize(gradient, table)
        variables = tf.global_variables()
        results, metadata = [], tf.RunMetadata()
        for kind in tf.Session, TunedSession:
            with kind() as session:
                session.run(tf.variables_initializer(variables))
                for _ in range(4):
                    session.run(step, None, tf.RunOptions(output_partition_graphs=True), metadata)
                results.append(session.run(variables))
    for theirs, ours in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-6)
    assert np.abs(results[1][0] - start).max() > 0.01
    return {node.op for node in metadata.partition_graphs[0].node}


def adam(gradient, table):
    return tf.train.AdamOptimizer(0.1, 0.8, epsilon=1e-3).apply_gradients([(gradient, table)])


def keras_adam(gradient, table):
    return tf_keras.optimizers.legacy.Adam(0.1, 0.8).apply_gradients([(gradient, table)])


@pytest.mark.parametrize(
    ("optimize", "is_resource"), [(adam, False), (adam, True), (keras_adam, True)]
)
def test_adam_on_an_embedding_is_one_kernel_with_the_same_numbers(optimize, is_resource):
    kinds = train(optimize, (512, 32), is_resource)
    assert kinds & {"ApplyAdam", "ResourceApplyAdam"}
    assert not kinds & {"ScatterAdd", "ResourceScatterAdd"}


@pytest.mark.skipif(not tf.test.is_built_with_xla(), reason="XLA fuses them.")
def test_a_handwritten_update_of_a_large_variable_is_fused():
    def rms_prop(gradient, table):
        gradient = tf.convert_to_tensor(gradient)
        mean = tf.Variable(lambda: tf.zeros(table.shape))
        new_mean = 0.9 * mean + 0.1 * tf.square(gradient)
        new_table = table - 0.1 * gradient / (tf.sqrt(new_mean) + 1e-3)
        return tf.group(mean.assign(new_mean), table.assign(new_table))

    assert "_XlaRun" in train(rms_prop, (2**13, 2**7), is_resource=True)


@pytest.mark.parametrize("is_resource", [False, True])
def test_checks_that_are_added_after_the_first_step_do_not_repeat_adam(is_resource):
    results = []
    for kind in tf.Session, TunedSession:
        with tf.Graph().as_default(), kind() as session:
            table = tf.Variable(tf.ones([512, 32]), use_resource=is_resource)
            step = adam(tf.gradients(tf.sin(tf.gather(table, [1, 1, 2])), [table])[0], table)
            session.run(tf.global_variables_initializer())
            session.run([step, tf.add_check_numerics_ops()])
            results.append(session.run(tf.global_variables()))
    for theirs, ours in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
