"""Tells three spirals apart: a tf.estimator program in which only the import has changed.

python examples/spirals.py /tmp/spirals
estimator_trainer_cluster python examples/spirals.py /tmp/spirals-on-a-cluster
"""

import argparse
from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as estimator  # Was: from tensorflow.compat.v1 import estimator

CLASSES = 3


def spirals(count: int, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    random = np.random.RandomState(seed)
    labels, radius = random.randint(CLASSES, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + random.normal(0, 0.2, count)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return {"point": points.astype(np.float32)}, labels


def dense(inputs: tf.Tensor, units: int, name: str) -> tf.Tensor:
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [inputs.shape[-1], units])
        return inputs @ kernel + tf.get_variable("bias", [units], initializer=tf.zeros_initializer)


def model_fn(features: dict, labels: tf.Tensor, mode: str, params: dict) -> estimator.EstimatorSpec:
    hidden = tf.nn.relu(dense(features["point"], params["units"], "hidden"))
    logits = dense(hidden, CLASSES, "logits")
    classes = tf.argmax(logits, axis=1)
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"class": classes, "chances": tf.nn.softmax(logits)})
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == estimator.ModeKeys.EVAL:
        metrics = {"accuracy": tf.metrics.accuracy(labels, classes)}
        return estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    train_op = tf.train.AdamOptimizer(0.02).minimize(loss, tf.train.get_global_step())
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def train_input_fn() -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(spirals(2000, seed=0)).repeat().batch(100)


def serving_input_fn() -> estimator.export.ServingInputReceiver:
    inputs = {"point": tf.placeholder(tf.float32, [None, 2])}
    return estimator.export.ServingInputReceiver(inputs, inputs)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Trains, evaluates and exports a classifier.")
    parser.add_argument("model_dir")
    parser.add_argument("--max_steps", type=int, default=600)
    args = parser.parse_args(argv)
    config = estimator.RunConfig(args.model_dir, tf_random_seed=1, save_checkpoints_steps=200)
    outcome = estimator.train_and_evaluate(
        estimator.Estimator(model_fn, config=config, params={"units": 64}),
        estimator.TrainSpec(train_input_fn, args.max_steps),
        estimator.EvalSpec(
            estimator.inputs.numpy_input_fn(*spirals(500, seed=1), shuffle=False),
            steps=None,
            exporters=estimator.FinalExporter("final", serving_input_fn),
            start_delay_secs=0,
            throttle_secs=0,
        ),
    )
    if outcome:
        print(*outcome, sep="\n")


if __name__ == "__main__":
    main()
