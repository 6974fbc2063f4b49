"""Strategies in a cluster. Those on one machine are compared with the originals in `originals/`."""

import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.distributed.local_cluster import LocalCluster

# A label is its word's parity. The chief sees words 0 to 3, and the worker 4 to 7.
WIDE_AND_DEEP = """
import os, sys, time
import tensorflow.compat.v1 as tf
import estimator_trainer as et
from estimator_trainer.canned import v1

def input_fn(input_context):
    words = tf.range(4) + 4 * input_context.input_pipeline_id
    return tf.data.Dataset.from_tensors(({"word": words}, words % 2)).repeat()

class WaitForWorker(et.SessionRunHook):
    def after_run(self, run_context, run_values):
        if not config.is_chief:
            os.makedirs(sys.argv[1] + "/joined", exist_ok=True)
        while not os.path.exists(sys.argv[1] + "/joined"):
            time.sleep(0.1)

word = tf.feature_column.categorical_column_with_identity("word", 8)
strategy = tf.distribute.experimental.ParameterServerStrategy()
config = et.RunConfig(sys.argv[1], train_distribute=strategy)
model = v1.DNNLinearCombinedClassifier(
    linear_feature_columns=[word],
    linear_optimizer=tf.train.FtrlOptimizer(0.5),
    dnn_feature_columns=[tf.feature_column.embedding_column(word, 2)],
    dnn_hidden_units=[2],
    input_layer_partitioner=tf.fixed_size_partitioner(2),
    config=config,
)
et.train_and_evaluate(model, et.TrainSpec(input_fn, 40, [WaitForWorker()]), et.EvalSpec(input_fn))
"""


@pytest.mark.slow
def test_two_workers_train_wide_and_deep_with_a_partitioned_embedding(tmp_path):
    command = [sys.executable, "-c", WIDE_AND_DEEP, str(tmp_path)]
    with LocalCluster(command, evaluator=False) as cluster:
        assert cluster.wait() == 0
    checkpoint = tf.train.load_checkpoint(et.latest_checkpoint(str(tmp_path)))
    weights = checkpoint.get_tensor("linear/linear_model/word/weights")[:, 0]
    assert np.sign(weights).tolist() == [-1, 1] * 4
    assert "word_embedding/embedding_weights/part_1" in (tmp_path / "graph.pbtxt").read_text()


# One worker's gradient is 1 and the other's 3.
MIRRORED_WORKERS = """
import sys
import tensorflow.compat.v1 as tf
import estimator_trainer as et

def input_fn(input_context):
    return tf.data.Dataset.from_tensors(1.0 + 2 * input_context.input_pipeline_id).repeat()

def model_fn(features, mode):
    weight = tf.get_variable("weight", initializer=0.0)
    loss = tf.losses.compute_weighted_loss(weight * features)
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss, tf.train.get_global_step())
    return et.EstimatorSpec(mode, loss=loss, train_op=step)

strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
model = et.Estimator(model_fn, config=et.RunConfig(sys.argv[1], train_distribute=strategy))
et.train_and_evaluate(model, et.TrainSpec(input_fn, 5), et.EvalSpec(input_fn))
"""


def test_mirrored_workers_apply_their_mean_gradient_once_a_step(tmp_path):
    command = [sys.executable, "-c", MIRRORED_WORKERS, str(tmp_path)]
    with LocalCluster(command, ps=0, evaluator=False) as cluster:
        assert cluster.wait() == 0
    checkpoint = tf.train.load_checkpoint(et.latest_checkpoint(str(tmp_path)))
    assert checkpoint.get_tensor("global_step") == 5
    assert checkpoint.get_tensor("weight") == -5 * 0.5 * 2
