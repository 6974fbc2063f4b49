"""The number of replicas changes neither what is evaluated nor which checkpoints fit."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_keras

import estimator_trainer as et
from estimator_trainer.canned import v1

CPUS = ["/cpu:0", "/cpu:1", "/cpu:2"]
NUMBER = tf.feature_column.numeric_column("x")
WORD = tf.feature_column.categorical_column_with_identity("word", 2)


@pytest.fixture(autouse=True)
def soft_placement():
    """Lets a strategy name CPUs that only our sessions have.

    It is eager mode's default, unless an earlier test first used TensorFlow inside a graph.
    """
    earlier = tf.config.get_soft_device_placement()
    tf.config.set_soft_device_placement(True)
    yield
    tf.config.set_soft_device_placement(earlier)


def mirrored(count):
    reduction = tf.distribute.ReductionToOneDevice()
    return tf.distribute.MirroredStrategy(CPUS[:count], reduction) if count > 1 else None


def central(count):
    return tf.compat.v2.distribute.experimental.CentralStorageStrategy(CPUS[:count], CPUS[0])


def config(folder, **strategies):
    session_config = tf.ConfigProto(device_count={"CPU": 3}, allow_soft_placement=True)
    return et.RunConfig(
        folder, session_config=session_config, checkpoint_save_graph_def=False, **strategies
    )


def examples(count):
    def add_words(x):
        return {"x": x, "word": tf.sparse.from_dense(tf.ones_like(x, tf.int64))}, x % 2

    return lambda: tf.data.Dataset.range(count).batch(2).map(add_words)


def counting_fn(features, labels, mode):
    """Each example is a bit of `bits`, so that one which is dropped or doubled shows."""
    bits = tf.reduce_sum(2.0 ** tf.cast(features["x"], tf.float32))
    total = tf_keras.metrics.Sum()
    total.update_state(bits)
    metrics = {"bits": total, "mean": tf.metrics.mean(features["x"])}
    return et.EstimatorSpec(mode, loss=bits, eval_metric_ops=metrics)


@pytest.mark.parametrize(
    ("strategy", "replicas", "count"),
    [(mirrored, 2, 1), (mirrored, 2, 6), (mirrored, 3, 9), (central, 3, 7)],
)
def test_each_example_is_evaluated_once(tmp_path, strategy, replicas, count):
    model = et.Estimator(counting_fn, config=config(tmp_path, eval_distribute=strategy(replicas)))
    results = model.evaluate(examples(count))
    assert results["bits"] == 2**count - 1
    assert results["mean"] == (count - 1) / 2
    assert results["loss"] == pytest.approx((2**count - 1) / -(-count // 2))


def test_an_idle_replica_adds_nothing_to_a_sum_across_replicas(tmp_path):
    def model_fn(features, labels, mode):
        own = tf.size(features["x"]) + tf.size(features["word"].values)
        size = tf.distribute.get_replica_context().all_reduce("SUM", own)
        return et.EstimatorSpec(mode, loss=tf.cast(size, tf.float32))

    model = et.Estimator(model_fn, config=config(tmp_path, eval_distribute=mirrored(2)))
    assert model.evaluate(examples(2))["loss"] == 4


def test_a_canned_estimator_scores_and_predicts_the_same_with_replicas(tmp_path):
    alone = et.LinearClassifier([NUMBER, WORD], config=config(tmp_path)).train(examples(6))
    both = config(tmp_path, train_distribute=mirrored(2), eval_distribute=mirrored(2))
    replicated = et.LinearClassifier([NUMBER, WORD], config=both)
    expected, found = alone.evaluate(examples(5)), replicated.evaluate(examples(5))
    assert found == pytest.approx(expected, rel=1e-5)
    assert len(list(replicated.predict(examples(5)))) == 5


def scoped_fn(features, labels, mode, params):
    """Two version 1 optimizers in a scope with a partitioner, and a Saver of its own."""
    x = tf.cast(features["x"], tf.float32)
    updates = []
    with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(1), use_resource=True):
        for name, step in ("a", None), ("b", tf.train.get_global_step()):
            loss = tf.reduce_mean((x * tf.get_variable(name, [1]) - 1) ** 2)
            beta = 0.9 if name == "a" else 0.5
            updates.append(tf.train.AdamOptimizer(beta1=beta).minimize(loss, step))
    scaffold = tf.train.Scaffold(saver=tf.train.Saver(save_relative_paths=True))
    return et.EstimatorSpec(mode, loss=loss, train_op=tf.group(updates), scaffold=scaffold)


MODELS = {
    "linear": lambda config: et.LinearClassifier([NUMBER, WORD], config=config),
    "dnn_v1": lambda config: v1.DNNClassifier([2], [NUMBER], optimizer="Adam", config=config),
    "scoped": lambda config: et.Estimator(scoped_fn, config=config),
}


def state(model):
    """The checkpoint's arrays without their names, and without the copies of later replicas."""
    names = [name for name in model.get_variable_names() if "/replica_" not in name]
    return sorted(np.ravel(model.get_variable_value(name)).tolist() for name in names)


class Restored(et.SessionRunHook):
    """Keeps, as `state` does, what the first and the last replica start from."""

    def begin(self):
        by_name = {variable.name: variable for variable in tf.global_variables()}
        copies = [getattr(variable, "values", [variable]) for variable in by_name.values()]
        self._copies = [[own[index] for own in copies] for index in (0, -1)]

    def after_create_session(self, session, coord):
        self.states = [sorted(np.ravel(a).tolist() for a in r) for r in session.run(self._copies)]


def check_resumes(name, folder, replicas):
    model = MODELS[name](config(folder, train_distribute=mirrored(replicas)))
    saved, restored, step = state(model), Restored(), model.get_variable_value("global_step")
    model.train(examples(6), [restored], steps=1)
    assert restored.states == [saved, saved]
    assert model.get_variable_value("global_step") == step + 1


@pytest.mark.parametrize("name", MODELS)
def test_one_checkpoint_serves_any_number_of_replicas(tmp_path, name):
    MODELS[name](config(tmp_path)).train(examples(4))
    for replicas in 2, 3, 1:
        check_resumes(name, tmp_path, replicas)


@pytest.mark.parametrize(("name", "replicas"), [("linear", 2), ("linear", 3), ("dnn_v1", 1)])
def test_a_checkpoint_of_two_replicas_from_an_earlier_release_resumes(tmp_path, name, replicas):
    """Release 5ae4005 trained `MODELS` on `examples(8)` under `mirrored(2)`, for the archive."""
    with zipfile.ZipFile(Path(__file__).with_name("released.zip")) as archive:
        archive.extractall(tmp_path)
    check_resumes(name, tmp_path / name, replicas)
