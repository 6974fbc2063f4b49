"""The student's loss, metrics and training step."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.distillation.student import Student, student

_log = logging.getLogger(__name__)

_LOG_STEPS = 10
_SMOOTHED_STEPS = 50
_WARM_UP_STEPS = 50


def model_fn(
    features: Mapping[str, tf.Tensor], labels: tf.Tensor | None, mode: str, params: et.HParams
) -> et.EstimatorSpec:
    """It predicts `embedding` and `embedding_to_target`, and evaluates `mse` and `mae`."""
    outputs = student(features, params, mode == et.ModeKeys.TRAIN)
    if mode == et.ModeKeys.PREDICT:
        # The two may be one tensor, and an export needs a name for each.
        predictions = {
            "embedding": tf.identity(outputs.embedding),
            "embedding_to_target": tf.identity(outputs.embedding_to_target),
        }
        return et.EstimatorSpec(mode, predictions)
    errors = outputs.embedding_to_target - labels
    mse, mae = tf.reduce_mean(tf.square(errors), 1), tf.reduce_mean(tf.abs(errors), 1)
    loss = tf.reduce_mean(mse)
    if mode == et.ModeKeys.EVAL:
        metrics = {"mse": tf.metrics.mean(mse), "mae": tf.metrics.mean(mae)}
        metrics[et.LOSS_OVERRIDE] = metrics["mse"]
        hooks = [_LogScoringTime(tf.size(mse))]
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics, evaluation_hooks=hooks)
    _log_layout(outputs)
    smoothed_mae = _smoothed(tf.reduce_mean(mae), "mae")
    et.summaries.scalar("mse_loss", loss)
    et.summaries.scalar("mse_loss_smoothed", _smoothed(loss, "mse"))
    et.summaries.scalar("mae", smoothed_mae)
    rate = (
        et.budget_decay(params.lr, _WARM_UP_STEPS) if params.lr_schedule == "budget" else params.lr
    )
    optimizer = tf.train.AdamOptimizer(rate, 0.9, 0.999, 1e-8)
    train_op = et.create_train_op(loss, optimizer, after_update=outputs.after_update)
    report = et.ReportEvery(_LOG_STEPS, (loss, smoothed_mae), _log_step)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[report])


def _smoothed(value: tf.Tensor, name: str) -> tf.Tensor:
    """A running mean that forgets, so that it doesn't lag more and more."""
    mean = tf.get_variable(f"smoothed/{name}", initializer=0.0, trainable=False, use_resource=True)
    step = tf.cast(tf.train.get_or_create_global_step(), tf.float32)
    updated = mean.assign_add((value - mean) / tf.minimum(step + 1, _SMOOTHED_STEPS))
    updated = tf.identity(updated)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updated)
    return updated


def _log_layout(outputs: Student) -> None:
    sizes: Counter[str] = Counter()
    for variable in tf.trainable_variables():
        sizes[variable.op.name.split("/")[1]] += variable.shape.num_elements()
    if not sizes:
        raise UserError("This student has no weights to train. Choose another --model_type.")
    for part, size in sizes.items():
        _log.info("%-12s%12s weights", part, f"{size:,}")
    widths = outputs.embedding.shape[1], outputs.embedding_to_target.shape[1]
    _log.info("embedding is %d wide, and embedding_to_target %d.", *widths)


def _log_step(step: int, values: Sequence[float]) -> None:
    _log.info("step = %d, loss = %.6g, mae = %.6g", step, *values)


class _LogScoringTime(et.SessionRunHook):
    def __init__(self, batch_size: tf.Tensor) -> None:
        self._request = et.SessionRunArgs(batch_size)

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._examples, self._started = 0, time.monotonic()

    def before_run(self, run_context: et.SessionRunContext) -> et.SessionRunArgs:
        return self._request

    def after_run(self, run_context: et.SessionRunContext, run_values: et.SessionRunValues) -> None:
        self._examples += int(run_values.results)

    def end(self, session: tf.Session) -> None:
        _log.info("Scored %d examples in %.1f s.", self._examples, time.monotonic() - self._started)
