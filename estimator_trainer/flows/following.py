"""The continuous evaluator, which follows a run as it trains."""

import contextlib
import os
import time
from collections.abc import Container, Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.best import copy_checkpoint, keep_only
from estimator_trainer.checkpoints.errors import CheckpointMismatchError
from estimator_trainer.checkpoints.files import (
    checkpoint_step,
    is_whole,
    latest_checkpoint,
    list_checkpoints,
)
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.estimator import Estimator
from estimator_trainer.flows.evaluation import Evaluation, scalar_metrics
from estimator_trainer.graph.model import InputFn
from estimator_trainer.graph.tensorflow_errors import plain_errors
from estimator_trainer.logs import logger
from estimator_trainer.runs.claim import TrainerWatch
from estimator_trainer.runs.metrics_log import MetricsLog

__all__ = ["evaluate_repeatedly", "new_checkpoints", "wait_for_checkpoint"]

_POLL_SECS = 0.5


def evaluate_repeatedly(
    estimator: Estimator,
    input_fn: InputFn,
    *,
    eval_dir: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    interval_secs: float = 60,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
    best_dir: str | os.PathLike[str] | None = None,
    best_metric: str = "loss",
    higher_is_better: bool = False,
) -> dict[str, Any] | None:
    """Scores the newest checkpoint again and again, and none twice, even across restarts.

    Args:
        eval_dir: Gets the summaries and `metrics.jsonl`. The default is `estimator.eval_dir()`.
        interval_secs: The least time from one evaluation's start to the next, during training.
        timeout_secs: Returns after waiting this long for a new checkpoint.
        stop_when_trained: Returns once the trainer has ended and its last checkpoint is scored.
        best_dir: Gets a copy of the best checkpoint by `best_metric`, with its JSON side files.

    Returns:
        The last line of `metrics.jsonl`. None if nothing was ever scored.
    """
    folder = os.fspath(eval_dir or estimator.eval_dir())
    log = MetricsLog(folder)
    lines = log.read()
    scored = {line["global_step"] for line in lines}
    last = lines[-1] if lines else None
    sign = 1 if higher_is_better else -1
    values = [line.get(best_metric) for line in lines]
    best = max((sign * v for v in values if isinstance(v, int | float)), default=None)
    evaluation = None
    for checkpoint, step in new_checkpoints(
        estimator.model_dir, scored, interval_secs, timeout_secs, stop_when_trained
    ):
        with plain_errors(folder), _snapshot(checkpoint, folder) as copy:
            if copy is None:
                logger().warning("The checkpoint %s has gone, so it is skipped.", checkpoint)
                continue
            if evaluation is None:
                evaluation = Evaluation(estimator._definition, input_fn, steps, (), folder, copy)
            try:
                last = scalar_metrics(evaluation.run(copy, shown_as=checkpoint))
            except CheckpointMismatchError as error:
                raise type(error)(checkpoint, error.problem) from None
            if best_dir is not None:
                value = _metric(last, best_metric)
                if value is not None and (best is None or sign * value > best):
                    best = sign * value
                    keep_only(copy_checkpoint(copy, os.fspath(best_dir)))
                    logger().info("%s = %.6g is the best so far.", best_metric, value)
            # Last, so that a kill repeats this checkpoint and cannot lose it as the best.
            log.append(last)
            scored.add(step)
    return last


def wait_for_checkpoint(
    model_dir: str, timeout_secs: float | None = None, stop_when_trained: bool = False
) -> str:
    """The newest checkpoint, once there is one: only then can an evaluator learn the model."""
    started, trainer, has_trained = time.monotonic(), TrainerWatch(model_dir), False
    if not latest_checkpoint(model_dir):
        logger().info("Waiting for the first checkpoint in %s.", model_dir)
    while True:
        is_training = trainer.is_training()
        if checkpoint := latest_checkpoint(model_dir):
            return checkpoint
        if stop_when_trained and has_trained and not is_training:
            raise UserError(f"The trainer left no checkpoint in {model_dir}. See its log.")
        if timeout_secs is not None and time.monotonic() - started >= timeout_secs:
            raise UserError(
                f"No checkpoint appeared in {model_dir} within {timeout_secs:g} s. "
                "Start the trainer, or raise --timeout."
            )
        has_trained |= is_training
        time.sleep(_POLL_SECS)


def new_checkpoints(
    model_dir: str,
    scored_steps: Container[int],
    interval_secs: float,
    timeout_secs: float | None,
    stop_when_trained: bool,
) -> Iterator[tuple[str, int]]:
    """Yields the newest whole checkpoint and its step, when that is not among `scored_steps`."""
    trainer = TrainerWatch(model_dir)
    waiting_since, due, announced = time.monotonic(), 0.0, False
    while True:
        # Asked first: a trainer that had ended by now has saved its last checkpoint.
        training = trainer.is_training()
        checkpoint, step = _newest_whole(model_dir)
        now = time.monotonic()
        timed_out = timeout_secs is not None and now - waiting_since >= timeout_secs
        if checkpoint and step not in scored_steps:
            if now >= due or timed_out or (not training and stop_when_trained):
                due = now + interval_secs
                yield checkpoint, step
                waiting_since, announced = time.monotonic(), False
                continue
        elif checkpoint and not training and stop_when_trained:
            logger().info("Training has ended, and its last checkpoint is scored.")
            return
        elif timed_out:
            logger().info("No new checkpoint came in %g seconds.", timeout_secs)
            return
        if not announced:
            logger().info("Watching %s for the next checkpoint.", model_dir)
            announced = True
        time.sleep(_POLL_SECS)


def _newest_whole(model_dir: str) -> tuple[str | None, int]:
    for checkpoint in filter(is_whole, list_checkpoints(model_dir)):
        with contextlib.suppress(tf.errors.OpError):
            return checkpoint, checkpoint_step(checkpoint)
    return None, 0


@contextlib.contextmanager
def _snapshot(checkpoint: str, eval_dir: str) -> Iterator[str | None]:
    """A copy that the trainer cannot delete while it is being scored; None if we came too late."""
    scratch = os.path.join(eval_dir, ".scoring")
    try:
        copy: str | None = None
        with contextlib.suppress(tf.errors.NotFoundError):
            copy = copy_checkpoint(checkpoint, scratch)
        yield copy if copy and is_whole(copy, report=False) else None
    finally:
        tf.io.gfile.rmtree(scratch)


def _metric(metrics: dict[str, Any], name: str) -> float | None:
    if name not in metrics:
        raise UserError(f"The model has no metric {name!r}.{did_you_mean(name, metrics)}")
    return metrics[name]
