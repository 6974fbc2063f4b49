"""`train_and_evaluate`: one program that does this task's job, alone or in a cluster."""

import collections
import os
import time
from collections.abc import Iterable
from typing import Any, Self

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import is_whole
from estimator_trainer.errors import UserError
from estimator_trainer.estimator import Estimator
from estimator_trainer.evaluator import new_checkpoints
from estimator_trainer.export.exporters import Exporter
from estimator_trainer.model import InputFn
from estimator_trainer.spec import checked_hooks, checked_listeners

__all__ = ["EvalSpec", "TrainSpec", "train_and_evaluate"]

_Hooks = Iterable[tf.train.SessionRunHook] | None
_Outcome = tuple[dict[str, Any] | None, list[bytes | None] | None]

_TASK_TYPES = ("chief", "evaluator", "master", "ps", "worker")
_DELAY_SECS_PER_WORKER = 5


class TrainSpec(collections.namedtuple("TrainSpec", "input_fn max_steps hooks saving_listeners")):
    """The arguments of training in `train_and_evaluate`."""

    __slots__ = ()

    def __new__(
        cls,
        input_fn: InputFn,
        max_steps: int | None = None,
        hooks: _Hooks = None,
        saving_listeners: Iterable[tf.train.CheckpointSaverListener] | None = None,
    ) -> Self:
        _check_input(input_fn, "max_steps", max_steps)
        listeners = checked_listeners(saving_listeners)
        return super().__new__(cls, input_fn, max_steps, checked_hooks(hooks), listeners)


class EvalSpec(
    collections.namedtuple(
        "EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs"
    )
):
    """The arguments of evaluation and export in `train_and_evaluate`.

    `throttle_secs` is the least time between evaluations. `start_delay_secs` holds back only a
    cluster's evaluator task.
    """

    __slots__ = ()

    def __new__(
        cls,
        input_fn: InputFn,
        steps: int | None = 100,
        name: str | None = None,
        hooks: _Hooks = None,
        exporters: Exporter | Iterable[Exporter] | None = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> Self:
        _check_input(input_fn, "steps", steps)
        if not isinstance(name, str | None):
            raise TypeError(f"`name` must be string, given: {name}")
        for key, secs in ("start_delay_secs", start_delay_secs), ("throttle_secs", throttle_secs):
            if secs < 0:
                raise ValueError(f"Must specify {key} >= 0, given: {secs}")
        hooks, exporters = checked_hooks(hooks), _checked_exporters(exporters)
        return super().__new__(
            cls, input_fn, steps, name, hooks, exporters, start_delay_secs, throttle_secs
        )


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> _Outcome | None:
    """Trains, and evaluates and exports new checkpoints. In a cluster, does this task's part.

    Returns:
        Outside a cluster, the last evaluation's metrics and each exporter's result.
    """
    for name, value, kind in (
        ("eval_spec", eval_spec, EvalSpec),
        ("estimator", estimator, Estimator),
        ("train_spec", train_spec, TrainSpec),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"`{name}` must have type `{kind.__name__}`. Got: {type(value)}")
    config = estimator.config
    if config.task_type not in _TASK_TYPES:
        raise UserError(
            f"Task type {config.task_type} is not supported. Supported task types are {_TASK_TYPES}"
        )
    judge = _Judge(estimator, eval_spec, train_spec.max_steps)
    if config.task_type == "evaluator":
        if config.task_id > 0:
            raise UserError("For distributed training, there can only be one `evaluator` task.")
        judge.follow()
        return None
    alone = not config.cluster_spec
    if not config.is_chief and config.task_type == "worker":
        limit = config.experimental_max_worker_delay_secs or 0
        time.sleep(min(limit, (config.task_id + 1) * _DELAY_SECS_PER_WORKER))
    evaluates = [judge] if alone or config.task_type == "master" else []
    estimator.train(
        input_fn=train_spec.input_fn,
        max_steps=train_spec.max_steps,
        hooks=list(train_spec.hooks),
        saving_listeners=(*train_spec.saving_listeners, *evaluates),
    )
    return judge.outcome if alone else None


class _Judge(tf.train.CheckpointSaverListener):
    """Evaluates and exports: after the trainer's saves, or following it as a task of its own."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.outcome: _Outcome = (None, None)
        self._estimator = estimator
        self._spec = spec
        self._max_steps = max_steps
        self._timer = tf.train.SecondOrStepTimer(every_secs=spec.throttle_secs)
        self._has_trained = False

    def after_save(self, session: tf.Session, global_step_value: int) -> None:
        # The first save comes before the first step.
        if self._has_trained and self._timer.should_trigger_for_step(global_step_value):
            self._judge_latest(global_step_value)
        self._has_trained = True

    def end(self, session: tf.Session, global_step_value: int) -> None:
        if self._timer.last_triggered_step() != global_step_value:
            self._judge_latest(global_step_value)

    def follow(self) -> None:
        """Goes on until a checkpoint has reached `max_steps`."""
        time.sleep(self._spec.start_delay_secs)
        scored: set[int] = set()
        folder, interval_secs = self._estimator.model_dir, self._spec.throttle_secs
        for checkpoint, step in new_checkpoints(folder, scored, interval_secs, None, False):
            try:
                self._judge(checkpoint)
            except (ValueError, tf.errors.OpError):
                if is_whole(checkpoint):
                    raise
                continue  # The trainer has deleted it.
            scored.add(step)
            if self._is_final(step):
                return

    def _judge_latest(self, step: int) -> None:
        self._timer.update_last_triggered_step(step)
        checkpoint = self._estimator.latest_checkpoint()
        if not checkpoint:
            raise RuntimeError("There was no new checkpoint after the training.")
        self._judge(checkpoint)

    def _judge(self, checkpoint: str) -> None:
        spec = self._spec
        metrics = self._estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            name=spec.name,
            checkpoint_path=checkpoint,
            hooks=spec.hooks,
        )
        exports = [
            exporter.export(
                estimator=self._estimator,
                export_path=os.path.join(self._estimator.model_dir, "export", exporter.name),
                checkpoint_path=checkpoint,
                eval_result=metrics,
                is_the_final_export=self._is_final(metrics["global_step"]),
            )
            for exporter in spec.exporters
        ]
        self.outcome = (metrics, exports)

    def _is_final(self, step: int) -> bool:
        return self._max_steps is not None and bool(step >= self._max_steps)


def _check_input(input_fn: InputFn, name: str, steps: int | None) -> None:
    if not callable(input_fn):
        raise TypeError(f"`input_fn` must be callable, given: {input_fn}")
    if steps is not None and steps <= 0:
        raise ValueError(f"Must specify {name} > 0, given: {steps}")


def _checked_exporters(given: Any) -> tuple[Exporter, ...]:
    exporters = tuple(given) if isinstance(given, Iterable) else (given,) if given else ()
    if not all(isinstance(exporter, Exporter) for exporter in exporters):
        raise TypeError(
            f"`exporters` must be an Exporter, an iterable of Exporter, or `None`, found {given}."
        )
    names = [exporter.name for exporter in exporters]
    if not all(names):
        raise ValueError(f"An Exporter cannot have a name that is `None` or empty: {names}")
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"An Exporter must have a string name. Given: {names}")
    if len(set(names)) < len(names):
        raise ValueError(f"`exporters` must have unique names. Given: {names}")
    return exporters
