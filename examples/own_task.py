"""A task of your own: a classifier for a CSV file of numbers, whose last column is the class.

python examples/own_task.py train    --data=train.csv --run_dir=R --max_steps=500
python examples/own_task.py evaluate --data=validation.csv --run_dir=R --stop_when_trained
python examples/own_task.py test     --data=test.csv --run_dir=R --checkpoint_path=R/best
"""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def input_fn(
    data: str, mode: str, params: et.HParams, input_context: et.InputContext
) -> tf.data.Dataset:
    try:
        table = np.loadtxt(data, np.float32, delimiter=",", ndmin=2)
    except ValueError as error:
        raise et.UserError(f"{data} is not a table of numbers: {error}") from None
    features, labels = table[:, :-1], table[:, -1].astype(np.int32)
    if mode != et.ModeKeys.TRAIN:
        return tf.data.Dataset.from_tensor_slices((features, labels)).batch(params.batch_size)

    # A batch depends only on the seed and the step, so a resumed run goes on with the same data.
    def batch(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        seed = tf.stack([input_context.seed + input_context.input_pipeline_id, step])
        rows = tf.random.stateless_uniform([params.batch_size], seed, 0, len(table), tf.int32)
        return tf.gather(features, rows), tf.gather(labels, rows)

    return tf.data.Dataset.counter(input_context.start_step).map(batch)


def model_fn(
    features: tf.Tensor, labels: tf.Tensor, mode: str, params: et.HParams
) -> et.EstimatorSpec:
    hidden = tf.nn.relu(et.layers.dense(features, params.units, scope="hidden"))
    logits = et.layers.dense(hidden, params.classes, scope="logits")
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == et.ModeKeys.EVAL:
        metrics = {"accuracy": tf.metrics.accuracy(labels, tf.argmax(logits, axis=1))}
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    train_op = et.create_train_op(loss, tf.train.AdamOptimizer(params.learning_rate))
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


TASK = et.Task(
    "table_classifier",
    model_fn,
    input_fn,
    et.HParams(classes=2, units=32, batch_size=64, learning_rate=0.01),
    fixed=["classes", "units"],
    best_metric="accuracy",
    higher_is_better=True,
)

if __name__ == "__main__":
    sys.exit(TASK.main())
