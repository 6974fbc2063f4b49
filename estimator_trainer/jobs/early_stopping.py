"""Hooks that end training early, by a condition or by the evaluator's summaries."""

import itertools
import time
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_step
from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import logger
from estimator_trainer.summaries import read_metrics


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops when `should_stop_fn` says so. In a cluster the chief asks, and the workers follow."""
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator takes an object of class Estimator, not {estimator!r}.")
    if not callable(should_stop_fn):
        raise TypeError(f"should_stop_fn is {should_stop_fn!r}. Pass a function of no arguments.")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ValueError(
            f"run_every_secs={run_every_secs} and run_every_steps={run_every_steps}: give one a "
            "number and the other None."
        )
    timer = tf.train.SecondOrStepTimer(run_every_secs, run_every_steps)

    def should_stop_at(step: int) -> bool:
        if not (estimator.config.is_chief and timer.should_trigger_for_step(step)):
            return False
        timer.update_last_triggered_step(step)
        return should_stop_fn()

    return _StopTogether(should_stop_at, estimator.config.is_chief)


def stop_if_higher_hook(
    estimator: Estimator,
    metric_name: str,
    threshold: float,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops once an evaluation from `min_steps` on has the metric above `threshold`."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return any(value > threshold for value in history.values())

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def stop_if_lower_hook(
    estimator: Estimator,
    metric_name: str,
    threshold: float,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops once an evaluation from `min_steps` on has the metric below `threshold`."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return any(value < threshold for value in history.values())

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def stop_if_no_increase_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops once the metric has set no new high for that many steps."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return _has_stalled(history, 1, max_steps_without_increase)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops once the metric has set no new low for that many steps."""

    def should_stop() -> bool:
        history = _history(estimator, eval_dir, metric_name, min_steps)
        return _has_stalled(history, -1, max_steps_without_decrease)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def make_stop_at_checkpoint_step_hook(
    estimator: Estimator, last_step: int, wait_after_file_check_secs: float = 30
) -> tf.train.SessionRunHook:
    """Stops the chief at `last_step`, and a worker once the chief has saved that step."""
    if estimator.config.is_chief:
        return tf.train.StopAtStepHook(last_step=last_step)

    def should_stop_at(step: int) -> bool:
        if step < last_step:
            return False
        checkpoint = estimator.latest_checkpoint()
        if checkpoint and checkpoint_step(checkpoint) >= last_step:
            return True
        time.sleep(wait_after_file_check_secs)
        return False

    return _StopWhen(should_stop_at)


def _history(
    estimator: Estimator, eval_dir: str | None, name: str, min_steps: int
) -> dict[int, float]:
    by_step = read_metrics(str(eval_dir or estimator.eval_dir()))
    known = {tag for metrics in by_step.values() for tag in metrics}
    if known and name not in known:
        raise UserError(f"The evaluations have no metric {name!r}.{did_you_mean(name, known)}")
    return {step: m[name] for step, m in by_step.items() if step >= min_steps and name in m}


def _has_stalled(history: dict[int, float], sign: int, patience: int) -> bool:
    """Whether any evaluation came `patience` steps or more after the best up to then."""
    leaders = itertools.accumulate(
        history, lambda *pair: max(pair, key=lambda s: sign * history[s])
    )
    return any(step - leader >= patience for step, leader in zip(history, leaders, strict=True))


class _StopWhen(tf.train.SessionRunHook):
    """Stops this task when `should_stop_at`, given the global step, says so."""

    def __init__(self, should_stop_at: Callable[[int], bool]) -> None:
        self._should_stop_at = should_stop_at

    def begin(self) -> None:
        self._fetches = {"step": tf.train.get_global_step()}

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self._fetches)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if self._stops(run_context.session, **run_values.results):
            logger().info("Stopping early, at step %d.", run_values.results["step"])
            run_context.request_stop()

    def _stops(self, session: tf.Session, step: int, flag: bool = False) -> bool:
        return flag or self._should_stop_at(step)


class _StopTogether(_StopWhen):
    """Also stops the rest of a cluster, through a flag that every task reads."""

    def __init__(self, should_stop_at: Callable[[int], bool], is_chief: bool) -> None:
        super().__init__(should_stop_at)
        self._is_chief = is_chief

    def begin(self) -> None:
        super().begin()
        # The name is the one in tf.estimator's checkpoints.
        with tf.variable_scope("signal_early_stopping", reuse=tf.AUTO_REUSE):
            kept_in = [tf.GraphKeys.GLOBAL_VARIABLES, OPTIONAL_VARIABLES]
            flag = tf.get_variable(
                "STOP", None, tf.bool, False, trainable=False, collections=kept_in
            )
        self._fetches["flag"] = flag
        self._set = {value: tf.assign(flag, value) for value in (False, True)}

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        if self._is_chief:
            session.run(self._set[False])  # An earlier stop is in the checkpoint.

    def _stops(self, session: tf.Session, step: int, flag: bool = False) -> bool:
        if stops := super()._stops(session, step, flag):
            session.run(self._set[True])
        return stops
