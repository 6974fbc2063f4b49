import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.distributed.towers import gradients_in_threads

DEVICES = ["/cpu:0", "/cpu:1"]


def input_fn():
    """Batches of 8, 8 and 1: the last leaves a tower idle."""
    random = np.random.default_rng(0)
    features = {"x": random.normal(size=(17, 3)).astype("float32"), "id": np.arange(17) % 5}
    return tf.data.Dataset.from_tensor_slices((features, np.arange(17, dtype="float32"))).batch(8)


def model_fn(features, labels, mode, params):
    table = tf.get_variable("table", initializer=np.eye(5, 3, dtype="float32"))
    weights = tf.get_variable("weights", initializer=np.float32([1, -2, 3]))
    guess = tf.reduce_sum(tf.tanh(features["x"] + tf.gather(table, features["id"])) * weights, 1)
    loss = tf.reduce_mean((guess - labels) ** 2)
    optimizer = tf.train.MomentumOptimizer(0.01, 0.5)
    et.summaries.scalar("loss", loss)
    if mode == "eval":
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops={"mean": tf.metrics.mean(labels)})
    return et.EstimatorSpec(mode, loss=loss, train_op=params["train"](loss, optimizer))


def trained(fn, folder, train):
    config = et.RunConfig(session_config=tf.ConfigProto(device_count={"CPU": 2}))
    return et.Estimator(fn, folder, config, {"train": train}).train(input_fn)


@pytest.mark.parametrize(
    "train",
    [
        lambda loss, optimizer: et.create_train_op(loss, optimizer, clip_global_norm=9),
        lambda loss, opt: et.TowerOptimizer(opt).minimize(loss, tf.train.get_global_step()),
    ],
)
def test_two_towers_at_batch_4_update_as_one_at_batch_8(tmp_path, train):
    one = trained(model_fn, tmp_path / "one", train)
    two = trained(et.replicate_model_fn(model_fn, DEVICES), tmp_path / "two", train)
    assert two.get_variable_names() == one.get_variable_names()
    for name in one.get_variable_names():
        expected = one.get_variable_value(name)
        np.testing.assert_allclose(two.get_variable_value(name), expected, rtol=1e-5, atol=1e-6)
    losses = [et.summaries.read_metrics(run.model_dir)[1]["loss"] for run in (one, two)]
    assert losses[0] == pytest.approx(losses[1])
    assert 'device: "/device:CPU:1"' in (tmp_path / "two/graph.pbtxt").read_text()
    assert two.evaluate(input_fn)["mean"] == 8  # Each of the labels 0 to 16 counts once.


@pytest.mark.parametrize("towers", [1, 2, 7])
def test_towers_in_threads_give_the_whole_batchs_loss_and_gradients(session, towers):
    rows = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")

    def loss_fn(part):
        tf.get_variable("unused", [2], use_resource=True)
        weights = tf.get_variable("weights", [3, 1], None, tf.ones_initializer(), use_resource=True)
        et.summaries.scalar("last", part[-1, 0])
        return tf.reduce_mean(tf.square(part @ weights))

    loss, [(gradient, variable)] = gradients_in_threads(loss_fn, tf.constant(rows), towers)
    session.run(tf.global_variables_initializer())
    sums = rows.sum(1, keepdims=True)
    assert variable.op.name == "weights"
    assert session.run(loss) == pytest.approx(np.mean(sums**2))
    np.testing.assert_allclose(session.run(gradient), 2 * rows.T @ sums / 5, rtol=1e-5)
    [summary] = tf.Summary.FromString(session.run(tf.summary.merge_all())).value
    assert (summary.tag, summary.simple_value) == ("last", rows[-1, 0])


def test_a_tower_that_would_update_alone_is_refused(tmp_path):
    with pytest.raises(ValueError, match="create_train_op or a TowerOptimizer"):
        replicated = et.replicate_model_fn(model_fn, DEVICES)
        trained(replicated, tmp_path, lambda loss, optimizer: optimizer.minimize(loss))
