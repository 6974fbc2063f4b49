"""`Experiment`, which came before `train_and_evaluate`."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.distributed.server import start_server
from estimator_trainer.graph.model import argument_names

from . import monitors
from .exporting import ExportStrategy

__all__ = ["Experiment"]

_Metrics = dict[str, Any]
_DELAY_SECS_PER_WORKER = 5
_DELAY_STEPS_PER_WORKER = 8000


class Experiment:
    """An estimator of either kind with its inputs. Each public method is a schedule.

    Args:
        eval_metrics: More metrics, for an estimator of `tf.contrib.learn`.
        train_steps: The global step at which training ends.
        min_eval_frequency: `train_and_evaluate` looks for a new checkpoint every so many steps,
            and at most every `check_interval_secs`. With 0 it evaluates only at the end.
        local_eval_frequency: The same for `local_run`.
        eval_delay_secs: How long `evaluate` and `continuous_eval` wait before they start.
        continuous_eval_throttle_secs: The least time between two continuous evaluations.
        delay_workers_by_global_step: Staggers the workers' starts by steps, not seconds.
        train_steps_per_iteration: The steps between evaluations in `continuous_train_and_eval`.
        checkpoint_and_export: Makes `train_and_evaluate` evaluate and export at every save.
    """

    def __init__(
        self,
        estimator: Any,
        train_input_fn: Callable[..., Any],
        eval_input_fn: Callable[..., Any],
        eval_metrics: Mapping[Any, Any] | None = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Iterable[Any] | None = None,
        eval_hooks: Sequence[tf.train.SessionRunHook] | None = None,
        local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120,
        continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None,
        delay_workers_by_global_step: bool = False,
        export_strategies: Any = None,
        train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False,
        saving_listeners: Iterable[tf.train.CheckpointSaverListener] | None = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        if eval_metrics and isinstance(estimator, et.Estimator):
            raise et.UserError(
                "A tf.estimator.Estimator takes no eval_metrics. Put them in its eval_metric_ops."
            )
        self._estimator = estimator
        self._train_input_fn = train_input_fn
        self._eval_input_fn = eval_input_fn
        self._eval_metrics = eval_metrics
        self._train_steps = train_steps
        self._eval_steps = eval_steps
        self._train_monitors = list(train_monitors or ())
        self._eval_hooks = eval_hooks
        self._local_eval_frequency = local_eval_frequency
        self._eval_delay_secs = eval_delay_secs
        self._continuous_eval_throttle_secs = continuous_eval_throttle_secs
        self._min_eval_frequency = 1 if min_eval_frequency is None else min_eval_frequency
        self._delay_workers_by_global_step = delay_workers_by_global_step
        self._train_steps_per_iteration = train_steps_per_iteration
        self._checkpoint_and_export = checkpoint_and_export
        self._saving_listeners = list(saving_listeners or ())
        self._check_interval_secs = check_interval_secs
        self._export_strategies: list[ExportStrategy] = []
        self.reset_export_strategies(export_strategies)

    @property
    def estimator(self) -> Any:
        return self._estimator

    @property
    def eval_metrics(self) -> Mapping[Any, Any] | None:
        return self._eval_metrics

    @property
    def train_steps(self) -> int | None:
        return self._train_steps

    @property
    def eval_steps(self) -> int | None:
        return self._eval_steps

    def extend_train_hooks(self, additional_hooks: Iterable[Any]) -> None:
        self._train_monitors.extend(additional_hooks)

    def reset_export_strategies(self, new_export_strategies: Any = None) -> list[ExportStrategy]:
        """Replaces the export strategies, and returns the old ones."""
        old, new = self._export_strategies, new_export_strategies or ()
        self._export_strategies = [new] if isinstance(new, ExportStrategy) else list(new)
        return old

    def train(self, delay_secs: float | None = None) -> Any:
        """Trains. In a cluster, workers start one after another."""
        index, waiters = self._estimator.config.task_id, []
        if delay_secs is None and self._delay_workers_by_global_step:
            waiters = [et.GlobalStepWaiterHook(int(_DELAY_STEPS_PER_WORKER * math.log(index + 1)))]
        else:
            time.sleep(
                min(60, index * _DELAY_SECS_PER_WORKER) if delay_secs is None else delay_secs
            )
        return self._train(waiters, max_steps=self._train_steps)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> _Metrics:
        """Evaluates the latest checkpoint."""
        time.sleep(self._eval_delay_secs if delay_secs is None else delay_secs)
        return self._evaluate(self._eval_input_fn, self._eval_steps, name or "one_pass")

    def train_and_evaluate(self) -> tuple[_Metrics, list[Any]]:
        """Trains with evaluations on the way. Returns the last one, and the exports."""
        return self._train_and_evaluate(self._min_eval_frequency)

    def local_run(self) -> tuple[_Metrics, list[Any]]:
        """`train_and_evaluate`, at the `local_eval_frequency`."""
        return self._train_and_evaluate(self._local_eval_frequency)

    def continuous_train_and_eval(
        self, continuous_eval_predicate_fn: Callable[..., bool] | None = None
    ) -> tuple[_Metrics | None, list[Any] | None]:
        """Trains and evaluates by turns, until `train_steps` or a predicate that says False."""
        steps = self._train_steps_per_iteration
        steps = steps or (max(self._train_steps // 10, 1) if self._train_steps else 1000)
        result, exports, checkpoint = None, None, None
        while _goes_on(continuous_eval_predicate_fn, result, checkpoint) and not self._done(result):
            self._train(steps=steps)
            checkpoint = et.latest_checkpoint(self._estimator.model_dir)
            result, exports = self._evaluate_and_export("one_pass", checkpoint)
        return result, exports

    def continuous_eval(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: Callable[..., bool] | None = None,
        name: str = "continuous",
    ) -> None:
        """Evaluates and exports each new checkpoint, until one has reached `train_steps`."""
        self._follow(
            lambda checkpoint: self._evaluate_and_export(name, checkpoint)[0],
            delay_secs,
            throttle_delay_secs,
            continuous_eval_predicate_fn,
            evaluate_checkpoint_only_once,
        )

    def continuous_eval_on_train_data(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        continuous_eval_predicate_fn: Callable[..., bool] | None = None,
        name: str = "continuous_on_train_data",
    ) -> None:
        """`continuous_eval` on the training input, with no exports."""
        self._follow(
            lambda path: self._evaluate(self._train_input_fn, self._eval_steps, name, path),
            delay_secs,
            throttle_delay_secs,
            continuous_eval_predicate_fn,
        )

    def run_std_server(self) -> None:
        """Serves parameters until the process is stopped."""
        server = start_server(self._estimator.config)
        if server is None:
            raise et.UserError("There is no cluster to serve. Describe it in TF_CONFIG.")
        server.join()

    def test(self) -> _Metrics:
        """Trains and evaluates for one step each, and exports."""
        self._train(steps=1)
        result = self._evaluate(self._eval_input_fn, 1, "one_pass")
        self._export(result, None)
        return result

    def _train(self, more: Iterable[Any] = (), listeners: Iterable[Any] = (), **limit: Any) -> Any:
        estimator = self._estimator
        hooks = monitors.replace_monitors_with_hooks([*self._train_monitors, *more], estimator)
        trainer = estimator if isinstance(estimator, et.Estimator) else estimator.as_estimator()
        listeners = [*self._saving_listeners, *listeners]
        trainer.train(self._train_input_fn, hooks=hooks, saving_listeners=listeners, **limit)
        return estimator

    def _evaluate(
        self, input_fn: Any, steps: int | None, name: str | None, checkpoint: str | None = None
    ) -> _Metrics:
        return self._estimator.evaluate(
            input_fn=input_fn,
            steps=steps,
            name=name,
            checkpoint_path=checkpoint,
            hooks=self._eval_hooks,
            **({"metrics": self._eval_metrics} if self._eval_metrics else {}),
        )

    def _export(self, result: _Metrics, checkpoint: str | None) -> list[Any]:
        base = os.path.join(self._estimator.model_dir, "export")
        return [
            strategy.export(self._estimator, os.path.join(base, strategy.name), checkpoint, result)
            for strategy in self._export_strategies
        ]

    def _evaluate_and_export(
        self, name: str | None = None, checkpoint: str | None = None
    ) -> tuple[_Metrics, list[Any]]:
        result = self._evaluate(self._eval_input_fn, self._eval_steps, name, checkpoint)
        return result, self._export(result, checkpoint)

    def _train_and_evaluate(self, frequency: int | None) -> tuple[_Metrics, list[Any]]:
        validators, listeners = [], []
        if self._checkpoint_and_export:
            listeners.append(_AfterSave(self._evaluate_and_export))
        elif frequency:
            validators.append(
                monitors.ValidationMonitor(
                    input_fn=self._eval_input_fn,
                    eval_steps=self._eval_steps,
                    every_n_steps=frequency,
                    metrics=self._eval_metrics,
                    hooks=self._eval_hooks,
                    check_interval_secs=self._check_interval_secs,
                )
            )
        self._train(validators, listeners, max_steps=self._train_steps)
        if listeners and listeners[0].outcome:
            return listeners[0].outcome
        return self._evaluate_and_export()

    def _follow(
        self,
        evaluate: Callable[[str], _Metrics],
        delay_secs: float | None,
        throttle_secs: float | None,
        predicate: Callable[..., bool] | None,
        each_once: bool = True,
    ) -> None:
        time.sleep(self._eval_delay_secs if delay_secs is None else delay_secs)
        if throttle_secs is None:
            throttle_secs = self._continuous_eval_throttle_secs
        result, evaluated, due = None, None, 0.0
        while _goes_on(predicate, result, evaluated) and not self._done(result):
            time.sleep(max(0, due - time.monotonic()))
            due = time.monotonic() + throttle_secs
            checkpoint = et.latest_checkpoint(self._estimator.model_dir)
            if checkpoint is None or (each_once and checkpoint == evaluated):
                result = {}
            else:
                result, evaluated = evaluate(checkpoint), checkpoint

    def _done(self, result: _Metrics | None) -> bool:
        return bool(result and self._train_steps and result["global_step"] >= self._train_steps)


class _AfterSave(tf.train.CheckpointSaverListener):
    def __init__(self, action: Callable[[], Any]) -> None:
        self._action = action
        self.outcome: Any = None

    def after_save(self, session: tf.Session, global_step_value: int) -> None:
        self.outcome = self._action()


def _goes_on(predicate: Callable[..., bool] | None, result: Any, checkpoint: str | None) -> bool:
    if predicate is None:
        return True
    if "checkpoint_path" in argument_names(predicate):
        return predicate(result, checkpoint_path=checkpoint)
    return predicate(result)
