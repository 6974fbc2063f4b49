"""What the recorded answers leave out: whole uses of the canned estimators, and mistakes."""

import gc
import re
import runpy
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.canned.columns import Features

fc = tf.feature_column
X = np.random.RandomState(0).randn(8, 2).astype(np.float32)
LABELS = (X.sum(axis=1) > 0).astype(np.int64)
POINT = fc.numeric_column("x", 2)


def input_fn():
    return {"x": tf.constant(X), "id": tf.constant(list("abcdefgh"))}, tf.constant(LABELS)


def test_the_csv_example_learns_a_table_with_gaps_and_serves_it(tmp_path, capsys):
    random = np.random.RandomState(0)
    hours, job = random.uniform(0, 60, 500), random.choice(["cook", "pilot", None], 500)
    income = np.where((hours > 40) | (job == "pilot"), "high", "low")
    hours[::50] = np.nan
    table = pd.DataFrame({"hours (a week)": hours, "job": job, "unused": None, "income": income})
    table.to_csv(tmp_path / "people.csv", index=False)
    example = runpy.run_path(Path(__file__).parents[3] / "examples/csv_classifier.py")
    flags = ["--label=income", f"--model_dir={tmp_path / 'run'}", "--max_steps=200"]
    example["main"]([str(tmp_path / "people.csv"), *flags])
    output = capsys.readouterr().out
    assert float(re.search(r"100 held-out rows: (\S+)", output)[1]) > 0.9
    assert len(re.findall(r"served '(high|low)' for a row", output)) == 3


def test_a_warm_start_predicts_as_its_source_and_dropout_acts_only_in_training(tmp_path):
    source = et.DNNClassifier([4], [POINT], tmp_path / "source").train(input_fn, steps=1)
    warm = et.DNNClassifier(
        [4],
        [POINT],
        tmp_path / "warm",
        optimizer=tf.train.GradientDescentOptimizer(0.0),
        dropout=0.5,
        warm_start_from=source.model_dir,
        config=et.RunConfig(save_summary_steps=1, tf_random_seed=1),
    ).train(input_fn, steps=4)
    assert warm.evaluate(input_fn, 1)["loss"] == source.evaluate(input_fn, 1)["loss"]
    by_step = et.summaries.read_metrics(warm.model_dir)
    assert len({figures["loss"] for figures in by_step.values() if "loss" in figures}) > 1


def test_each_graph_is_freed_after_its_use_and_can_be_differentiated_until_then(tmp_path):
    graphs, gradients = [], []

    def noting_input_fn():
        graphs.append(weakref.ref(tf.get_default_graph()))
        return input_fn()

    class Differentiates(tf.train.SessionRunHook):
        def begin(self):
            ops = tf.get_default_graph().get_operations()
            rows = [op.outputs[0] for op in ops if op.type == "IdentityN"]
            gradients.extend(x is not None for x in tf.gradients(rows, tf.trainable_variables()))

    model = et.LinearClassifier([fc.categorical_column_with_hash_bucket("id", 4)], str(tmp_path))
    model.train(noting_input_fn, steps=1)
    model.evaluate(noting_input_fn, steps=1, hooks=[Differentiates()])
    gc.collect()
    assert [graph() for graph in graphs] == [None, None] and any(gradients)


def test_sdca_closes_its_duality_gap(tmp_path):
    optimizer = et.experimental.LinearSDCA("id", symmetric_l1_regularization=0.1)
    config = et.RunConfig(tmp_path, save_summary_steps=1)
    et.LinearClassifier([POINT], optimizer=optimizer, config=config).train(input_fn, steps=30)
    last = et.summaries.read_metrics(str(tmp_path))[30]
    assert last["examples_seen"] == 8
    assert last["approximate_duality_gap"] == pytest.approx(0, abs=1e-3)


def test_a_parsing_spec_has_the_features_the_label_and_the_weight():
    spec = et.classifier_parse_example_spec([POINT], "label", tf.string, "no", weight_column="w")
    assert spec == {
        "x": tf.io.FixedLenFeature((2,), tf.float32),
        "label": tf.io.FixedLenFeature((1,), tf.string, "no"),
        "w": tf.io.FixedLenFeature((1,), tf.float32),
    }
    spec = et.regressor_parse_example_spec([POINT], "label", label_dimension=3)
    assert spec["label"] == tf.io.FixedLenFeature((3,), tf.float32)


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: et.LinearClassifier([]), "at least one column"),
        (lambda: et.LinearClassifier(["x"]), "Make columns with tf.feature_column"),
        (lambda: et.LinearClassifier([POINT], optimizer="adam"), "'Adam'"),
        (lambda: et.DNNRegressor([2], [POINT], dropout=1.0), "share to drop"),
        (lambda: et.DNNLinearCombinedRegressor(dnn_feature_columns=[POINT]), "dnn_hidden_units"),
    ],
)
def test_a_mistake_in_the_arguments_names_its_cure(make, advice):
    with pytest.raises(et.UserError, match=advice):
        make()


def test_columns_of_single_values_give_tensorflows_own_sums_and_gradients(session):
    features = {"word": tf.constant(["a", "", "unknown", "a"]), "x": tf.constant([-1.0, 0, 2, 3])}
    known = fc.categorical_column_with_vocabulary_list("word", ["b", "a"])
    buckets = fc.bucketized_column(fc.numeric_column("x"), [0, 1])
    hashed = fc.categorical_column_with_hash_bucket("word", 5)
    ours, theirs = [], []
    for column in known, hashed, buckets, fc.crossed_column([known, buckets], 7):
        start = tf.constant_initializer(np.arange(1, 1 + 2 * column.num_buckets))
        embedded = [fc.embedding_column(column, 2, initializer=start)]
        for results in ours, theirs:
            with tf.variable_scope(None, "side") as scope:
                if results is ours:
                    rows = Features(features).dense_input(embedded)
                else:
                    rows = fc.input_layer(features, embedded)
            [gradient] = tf.gradients(tf.square(rows), scope.trainable_variables())
            results += [rows, tf.convert_to_tensor(gradient)]
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    for found, expected in zip(*session.run([ours, theirs]), strict=True):
        np.testing.assert_array_equal(found, expected)
