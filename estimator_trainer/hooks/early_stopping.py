"""Hooks that end training early, by a condition or by the evaluator's summaries."""

import time
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_step
from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.estimator import Estimator
from estimator_trainer.logs import logger
from estimator_trainer.summaries import read_metrics

__all__ = [
    "make_early_stopping_hook",
    "make_stop_at_checkpoint_step_hook",
    "stop_if_higher_hook",
    "stop_if_lower_hook",
    "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
]


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> tf.train.SessionRunHook:
    """Stops when `should_stop_fn` says so. In a cluster the chief asks, and the workers follow."""
    if not isinstance(estimator, Estimator):
        raise TypeError(f"`estimator` must have type `Estimator`. Got: {type(estimator)}")
    if run_every_secs is not None and run_every_steps is not None:
        raise ValueError("Only one of `run_every_secs` and `run_every_steps` must be set.")
    if not callable(should_stop_fn):
        raise TypeError("`should_stop_fn` must be callable.")
    if not estimator.config.is_chief:
        return _FollowChief()
    return _StopWhen(should_stop_fn, tf.train.SecondOrStepTimer(run_every_secs, run_every_steps))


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

    def is_saved() -> bool:
        checkpoint = estimator.latest_checkpoint()
        if checkpoint and checkpoint_step(checkpoint) >= last_step:
            return True
        time.sleep(wait_after_file_check_secs)
        return False

    return _StopWhen(is_saved, tf.train.SecondOrStepTimer(every_secs=0), last_step, signals=False)


def _history(
    estimator: Estimator, eval_dir: str | None, name: str, min_steps: int
) -> dict[int, float]:
    by_step = read_metrics(str(eval_dir or estimator.eval_dir()))
    known = {tag for metrics in by_step.values() for tag in metrics}
    if known and name not in known:
        raise UserError(f"The evaluations have no metric {name!r}.{did_you_mean(name, known)}")
    return {step: m[name] for step, m in by_step.items() if step >= min_steps and name in m}


def _has_stalled(history: dict[int, float], sign: int, patience: int) -> bool:
    best_step = None
    for step, value in history.items():
        if best_step is None or sign * value > sign * history[best_step]:
            best_step = step
        if step - best_step >= patience:
            return True
    return False


def _stop_signal() -> tf.Variable:
    with tf.variable_scope("signal_early_stopping", reuse=tf.AUTO_REUSE):
        return tf.get_variable(
            "STOP",
            initializer=False,
            dtype=tf.bool,
            trainable=False,
            collections=[tf.GraphKeys.GLOBAL_VARIABLES, OPTIONAL_VARIABLES],
        )


class _StopWhen(tf.train.SessionRunHook):
    def __init__(
        self,
        condition: Callable[[], bool],
        timer: tf.train.SecondOrStepTimer,
        first_step: int = 0,
        *,
        signals: bool = True,
    ) -> None:
        self._condition = condition
        self._timer = timer
        self._first_step = first_step
        self._signals = signals

    def begin(self) -> None:
        self._request = tf.train.SessionRunArgs(tf.train.get_global_step())
        signals = [_stop_signal()] if self._signals else []
        self._raise = [tf.assign(signal, True) for signal in signals]
        self._lower = [tf.assign(signal, False) for signal in signals]

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._lower)  # An earlier stop is in the checkpoint.

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return self._request

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        step = run_values.results
        if step >= self._first_step and self._timer.should_trigger_for_step(step):
            self._timer.update_last_triggered_step(step)
            if self._condition():
                logger().info("Stopping early, at step %d.", step)
                run_context.session.run(self._raise)
                run_context.request_stop()


class _FollowChief(tf.train.SessionRunHook):
    def begin(self) -> None:
        self._request = tf.train.SessionRunArgs(_stop_signal())

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return self._request

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if run_values.results:
            run_context.request_stop()
