"""`train_and_evaluate`: one program that does this task's job, alone or in a cluster."""

import collections
import math
import os
import time
from collections.abc import Iterable
from typing import Any, Self

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.claim import new_checkpoints
from estimator_trainer.checkpoints.files import checkpoint_step, is_whole
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError
from estimator_trainer.graph.budget import check_limits
from estimator_trainer.graph.model import InputFn
from estimator_trainer.graph.spec import checked_hooks, checked_items, checked_listeners
from estimator_trainer.jobs.exporters import Exporter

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
        _check_input(input_fn)
        check_limits(max_steps=max_steps)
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
        _check_input(input_fn)
        check_limits(steps=steps)
        if not isinstance(name, str | None):
            raise TypeError(f"The name of an EvalSpec takes a string, not {name!r}.")
        for key, secs in ("start_delay_secs", start_delay_secs), ("throttle_secs", throttle_secs):
            if secs < 0:
                raise ValueError(f"{key} takes 0 or more seconds, not {secs}.")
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
            raise TypeError(f"{name} takes an object of class {kind.__name__}, not {value!r}.")
    config = estimator.config
    if config.task_type not in _TASK_TYPES:
        raise UserError(
            f"train_and_evaluate has no work for the task type {config.task_type!r}. In "
            f"TF_CONFIG, use one of {_TASK_TYPES}."
        )
    evaluator = _EvaluateAndExport(estimator, eval_spec, train_spec.max_steps)
    if config.task_type == "evaluator":
        if config.task_id > 0:
            raise UserError(
                f"TF_CONFIG makes this evaluator {config.task_id}, and a run has a single "
                "evaluator. Give it index 0."
            )
        evaluator.follow()
        return None
    alone = not config.cluster_spec
    if not config.is_chief and config.task_type == "worker":
        limit = config.experimental_max_worker_delay_secs or 0
        time.sleep(min(limit, (config.task_id + 1) * _DELAY_SECS_PER_WORKER))
    evaluates = [evaluator] if alone or config.task_type == "master" else []
    estimator.train(
        input_fn=train_spec.input_fn,
        max_steps=train_spec.max_steps,
        hooks=list(train_spec.hooks),
        saving_listeners=(*train_spec.saving_listeners, *evaluates),
    )
    return evaluator.outcome if alone else None


class _EvaluateAndExport(tf.train.CheckpointSaverListener):
    """Evaluates and exports: after the trainer's saves, or following it as a task of its own."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.outcome: _Outcome = (None, None)
        self._estimator = estimator
        self._spec = spec
        self._max_steps = max_steps
        self._start_step: int | None = None
        self._evaluated_steps: set[int] = set()
        self._due = -math.inf

    def after_save(self, session: tf.Session, global_step_value: int) -> None:
        if self._start_step is None:
            self._start_step = global_step_value  # Saved before any training.
        if global_step_value != self._start_step and time.monotonic() >= self._due:
            self.end(session, global_step_value)

    def end(self, session: tf.Session, global_step_value: int) -> None:
        if global_step_value in self._evaluated_steps:
            return
        checkpoint = self._estimator.latest_checkpoint()
        if not checkpoint:
            raise RuntimeError(
                f"Training left no checkpoint to evaluate in {self._estimator.model_dir}. Have "
                "your CheckpointSaverHook save there."
            )
        self._due = time.monotonic() + self._spec.throttle_secs
        self._evaluate(checkpoint, global_step_value)

    def follow(self) -> None:
        """Goes on until a checkpoint has reached `max_steps`."""
        time.sleep(self._spec.start_delay_secs)
        folder, interval_secs = self._estimator.model_dir, self._spec.throttle_secs
        evaluated: set[str] = set()
        for checkpoint in new_checkpoints(folder, evaluated.__contains__, interval_secs):
            evaluated.add(checkpoint)
            try:
                step = checkpoint_step(checkpoint)
                self._evaluate(checkpoint, step)
            except (ValueError, tf.errors.OpError):
                if is_whole(checkpoint):
                    raise
                continue  # The trainer has deleted it.
            if self._is_final(step):
                return

    def _evaluate(self, checkpoint: str, step: int) -> None:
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
        self._evaluated_steps.add(step)

    def _is_final(self, step: int) -> bool:
        return self._max_steps is not None and bool(step >= self._max_steps)


def _check_input(input_fn: InputFn) -> None:
    if not callable(input_fn):
        raise TypeError(f"input_fn is {input_fn!r}. Pass the function that builds the input.")


def _checked_exporters(given: Any) -> tuple[Exporter, ...]:
    listed = given if isinstance(given, Iterable | None) else [given]
    exporters = checked_items("exporters", listed, Exporter)
    names = [exporter.name for exporter in exporters]
    folders = {name for name in names if isinstance(name, str) and name}
    if len(folders) < len(names):
        raise ValueError(
            f"The exporters have the names {names}. Each name becomes a folder, so give each "
            "Exporter a string of its own."
        )
    return exporters
