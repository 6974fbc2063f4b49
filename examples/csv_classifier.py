"""Learns to tell one column of a CSV file from the others: columns, train, evaluate, export, serve.

python examples/csv_classifier.py people.csv --label=income --model_dir=/tmp/income
"""

import argparse
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

import estimator_trainer as estimator

fc = tf.feature_column
BATCH_SIZE = 128


def read_table(path: str, label: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each feature as floats or as text, and the labels as text. Gaps get the median or ""."""
    table = pd.read_csv(path, dtype={label: str}, skipinitialspace=True)
    if label not in table:
        raise SystemExit(f"{path} has no column {label!r}. It has: {', '.join(table)}.")
    table = table.dropna(subset=label).dropna(axis="columns", how="all")
    labels = table.pop(label).to_numpy(object)
    # A feature's name becomes part of its variables' names, which take few characters.
    table.columns = table.columns.str.replace(r"[^A-Za-z0-9]+", "_", regex=True).str.strip("_")
    features = {}
    for name, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            features[name] = values.fillna(values.median()).to_numpy(np.float32)
        else:
            features[name] = values.fillna("").astype(str).to_numpy(object)
    return features, labels


def make_columns(features: dict[str, np.ndarray]) -> tuple[list[Any], list[Any]]:
    """The columns of the linear model, and those of the dense layers."""
    wide, deep = [], []
    for name, values in features.items():
        if values.dtype == object:
            common = pd.Series(values).value_counts().index[:1000].tolist()
            words = fc.categorical_column_with_vocabulary_list(name, common, num_oov_buckets=1)
            wide.append(words)
            deep.append(fc.embedding_column(words, 8))
        else:
            deciles = np.unique(np.quantile(values, np.arange(1, 10) / 10)).tolist()
            wide.append(fc.bucketized_column(fc.numeric_column(name), deciles))
            deep.append(standardized_column(name, float(values.mean()), float(values.std()) or 1))
    return wide, deep


def standardized_column(name: str, mean: float, deviation: float) -> Any:
    return fc.numeric_column(name, normalizer_fn=lambda values: (values - mean) / deviation)


def rows_of(features: dict[str, np.ndarray], chosen: Any) -> dict[str, np.ndarray]:
    return {name: values[chosen] for name, values in features.items()}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Trains a wide-and-deep classifier on a table.")
    parser.add_argument("csv", help="a table whose first line names its columns")
    parser.add_argument("--label", required=True, help="the column to predict")
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--max_steps", type=int, default=2000)
    args = parser.parse_args(argv)

    features, labels = read_table(args.csv, args.label)
    held_out = np.random.RandomState(0).permutation(len(labels)) % 5 == 0
    training, testing = rows_of(features, ~held_out), rows_of(features, held_out)
    wide, deep = make_columns(training)
    classes = sorted(set(labels))
    model = estimator.DNNLinearCombinedClassifier(
        args.model_dir,
        linear_feature_columns=wide,
        linear_optimizer=tf.compat.v1.train.FtrlOptimizer(0.1),
        dnn_feature_columns=deep,
        dnn_optimizer=tf.compat.v1.train.AdagradOptimizer(0.05),
        dnn_hidden_units=[32, 16],
        n_classes=len(classes),
        label_vocabulary=classes,
    )

    batches = estimator.inputs.numpy_input_fn
    endless = batches(training, labels[~held_out], BATCH_SIZE, num_epochs=None, shuffle=True)
    model.train(endless, max_steps=args.max_steps)
    figures = model.evaluate(batches(testing, labels[held_out], BATCH_SIZE, shuffle=False))
    print(f"accuracy on {held_out.sum()} held-out rows: {figures['accuracy']:.3f}")

    def receiver_fn() -> estimator.export.ServingInputReceiver:
        inputs = {
            name: tf.compat.v1.placeholder(tf.as_dtype(values.dtype), [None])
            for name, values in features.items()
        }
        return estimator.export.ServingInputReceiver(inputs, inputs)

    export = model.export_saved_model(os.path.join(args.model_dir, "export"), receiver_fn).decode()
    print(f"exported to {export}")

    # Serving needs only TensorFlow.
    served = tf.saved_model.load(export)
    request = {name: tf.constant(values[:3]) for name, values in testing.items()}
    answers = served.signatures["predict"](**request)["classes"].numpy()[:, 0]
    for answer, truth in zip(answers, labels[held_out][:3], strict=True):
        print(f"served {answer.decode()!r} for a row that is {truth!r}")


if __name__ == "__main__":
    main()
