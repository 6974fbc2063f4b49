"""Monitors, which came before session hooks, and the hook that runs them."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

__all__ = [
    "BaseMonitor",
    "CaptureVariable",
    "EveryN",
    "NanLossDuringTrainingError",
    "PrintTensor",
    "RunHookAdapterForMonitors",
    "StopAtStep",
    "SummarySaver",
    "ValidationMonitor",
    "replace_monitors_with_hooks",
]

NanLossDuringTrainingError = et.NanLossDuringTrainingError


class BaseMonitor:
    """Callbacks round each training step. Steps count from 1."""

    run_on_all_workers = False
    _estimator: Any = None

    def set_estimator(self, estimator: Any) -> None:
        self._estimator = estimator

    def begin(self, max_steps: int | None = None) -> None:
        """Called while the graph can still be changed."""

    def end(self, session: tf.Session | None = None) -> None:
        """Called after the last step."""

    def epoch_begin(self, epoch: int) -> None:
        """No estimator calls this."""

    def epoch_end(self, epoch: int) -> None:
        """No estimator calls this."""

    def step_begin(self, step: int) -> list[Any]:
        """The tensors, or their names, to fetch in this step."""
        return []

    def step_end(self, step: int, output: Mapping[Any, Any]) -> bool | None:
        """Gets what `step_begin` asked for. True stops the training."""
        return False

    def post_step(self, step: int, session: tf.Session | None) -> None:
        """Called after `step_end`, with a session that may be run."""


class EveryN(BaseMonitor):
    """Calls its `every_n_` methods in the first steps, and then at intervals."""

    def __init__(self, every_n_steps: int = 100, first_n_steps: int = 1) -> None:
        self._every_n_steps = every_n_steps
        self._first_n_steps = first_n_steps
        self._last_step = 0
        self._last_active_step = 0

    def every_n_step_begin(self, step: int) -> list[Any]:
        return []

    def every_n_step_end(self, step: int, outputs: Mapping[Any, Any]) -> bool | None:
        return False

    def every_n_post_step(self, step: int, session: tf.Session | None) -> None:
        """Also called after the last step."""

    def step_begin(self, step: int) -> list[Any]:
        self._last_step = step
        if self._first_n_steps < step < self._last_active_step + self._every_n_steps:
            return []
        self._last_active_step = step
        return self.every_n_step_begin(step)

    def step_end(self, step: int, output: Mapping[Any, Any]) -> bool | None:
        return step == self._last_active_step and self.every_n_step_end(step, output)

    def post_step(self, step: int, session: tf.Session | None) -> None:
        if step == self._last_active_step:
            self.every_n_post_step(step, session)

    def end(self, session: tf.Session | None = None) -> None:
        if self._last_step != self._last_active_step:
            self.every_n_post_step(self._last_step, session)


class CaptureVariable(EveryN):
    """Keeps a tensor's values in `values`, by step."""

    def __init__(self, var_name: str, every_n: int = 100, first_n: int = 1) -> None:
        super().__init__(every_n, first_n)
        self._name = var_name
        self.values: dict[int, Any] = {}

    def every_n_step_begin(self, step: int) -> list[Any]:
        return [self._name]

    def every_n_step_end(self, step: int, outputs: Mapping[Any, Any]) -> None:
        self.values[step] = outputs[self._name]


class ValidationMonitor(EveryN):
    """Evaluates each new checkpoint during training, and can stop it.

    Training stops `early_stopping_rounds` steps after the best `early_stopping_metric`.
    """

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        eval_steps: int | None = None,
        every_n_steps: int = 100,
        metrics: Mapping[Any, Any] | None = None,
        hooks: Sequence[tf.train.SessionRunHook] | None = None,
        early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss",
        early_stopping_metric_minimize: bool = True,
        name: str | None = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        super().__init__(every_n_steps, first_n_steps=-1)
        if x is None and input_fn is None:
            raise et.UserError("A ValidationMonitor needs data. Give it x or input_fn.")
        self.x, self.y, self.input_fn, self.batch_size = x, y, input_fn, batch_size
        self.eval_steps, self.metrics, self.hooks, self.name = eval_steps, metrics, hooks, name
        self.early_stopping_rounds = early_stopping_rounds
        self.early_stopping_metric = early_stopping_metric
        self.early_stopping_metric_minimize = early_stopping_metric_minimize
        self.early_stopped = False
        self.best_step: Any = None
        self.best_value: Any = None
        self.best_metrics: Mapping[str, Any] | None = None
        self._interval_secs = check_interval_secs or 0
        self._next_check = -math.inf
        self._evaluated: str | None = None

    def every_n_step_end(self, step: int, outputs: Mapping[Any, Any]) -> bool:
        if time.monotonic() < self._next_check:
            return False
        self._next_check = time.monotonic() + self._interval_secs
        checkpoint = et.latest_checkpoint(self._estimator.model_dir)
        if checkpoint in (None, self._evaluated):
            return False
        self._evaluated = checkpoint
        result = self._evaluate_estimator()
        figures = ", ".join(f"{name} = {value}" for name, value in result.items())
        tf.logging.info("Validation at step %d: %s", step, figures)
        return self.early_stopping_rounds is not None and self._has_stalled(step, result)

    def _evaluate_estimator(self) -> dict[str, Any]:
        older = {"x": self.x, "y": self.y, "batch_size": self.batch_size, "metrics": self.metrics}
        return self._estimator.evaluate(
            input_fn=self.input_fn,
            steps=self.eval_steps,
            hooks=self.hooks,
            name=self.name,
            **{name: value for name, value in older.items() if value is not None},
        )

    def _has_stalled(self, step: int, result: Mapping[str, Any]) -> bool:
        metric = self.early_stopping_metric
        if metric not in result:
            raise et.UserError(f"early_stopping_metric is {metric!r}. Choose from {list(result)}.")
        sign = 1 if self.early_stopping_metric_minimize else -1
        if self.best_value is None or sign * result[metric] < sign * self.best_value:
            self.best_step, self.best_value, self.best_metrics = step, result[metric], result
        self.early_stopped = step - self.best_step >= self.early_stopping_rounds
        if self.early_stopped:
            tf.logging.info(
                "Stopping early: the best was %s = %s, at step %d.",
                metric,
                self.best_value,
                self.best_step,
            )
        return self.early_stopped


class PrintTensor(EveryN):
    """Logs tensors, which are given as names, or as a dict from labels to names."""

    def __init__(self, tensor_names: Any, every_n: int = 100, first_n: int = 1) -> None:
        super().__init__(every_n, first_n)
        is_labelled = isinstance(tensor_names, Mapping)
        self._names = tensor_names if is_labelled else {name: name for name in tensor_names}

    def every_n_step_begin(self, step: int) -> list[Any]:
        return list(self._names.values())

    def every_n_step_end(self, step: int, outputs: Mapping[Any, Any]) -> None:
        values = (f"{label} = {outputs[name]}" for label, name in self._names.items())
        tf.logging.info("Step %d: %s", step, ", ".join(values))


def StopAtStep(
    num_steps: int | None = None, last_step: int | None = None
) -> tf.train.SessionRunHook:
    """A hook that ends the training."""
    return et.StopAtStepHook(num_steps, last_step)


def SummarySaver(
    summary_op: Any,
    save_steps: int = 100,
    output_dir: str | None = None,
    summary_writer: Any = None,
    scaffold: tf.train.Scaffold | None = None,
) -> tf.train.SessionRunHook:
    """A hook that writes summaries."""
    return et.SummarySaverHook(save_steps, None, output_dir, summary_writer, scaffold, summary_op)


class RunHookAdapterForMonitors(tf.train.SessionRunHook):
    """Runs monitors."""

    def __init__(self, monitors: Sequence[BaseMonitor]) -> None:
        self._monitors = monitors

    def begin(self) -> None:
        self._global_step = tf.train.get_global_step()
        for monitor in self._monitors:
            monitor.begin(max_steps=None)

    def after_create_session(self, session: tf.Session, coord: Any) -> None:
        self._step = int(session.run(self._global_step)) + 1

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        graph = run_context.session.graph
        requests = [monitor.step_begin(self._step) or () for monitor in self._monitors]
        return tf.train.SessionRunArgs(
            [{wanted: _tensor(graph, wanted) for wanted in request} for request in requests]
        )

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: Any) -> None:
        for monitor, outputs in zip(self._monitors, run_values.results, strict=True):
            if monitor.step_end(self._step, outputs):
                run_context.request_stop()
        for monitor in self._monitors:
            monitor.post_step(self._step, run_context.session)
        self.after_create_session(run_context.session, None)

    def end(self, session: tf.Session) -> None:
        for monitor in self._monitors:
            monitor.end(session)


def replace_monitors_with_hooks(
    monitors_or_hooks: Iterable[Any] | None, estimator: Any
) -> list[tf.train.SessionRunHook]:
    """The hooks among these, and one more that runs the monitors."""
    given = list(monitors_or_hooks or ())
    hooks = [item for item in given if isinstance(item, tf.train.SessionRunHook)]
    monitors = [
        item
        for item in given
        if item not in hooks and (estimator.config.is_chief or item.run_on_all_workers)
    ]
    for monitor in monitors:
        monitor.set_estimator(estimator)
    return [*hooks, RunHookAdapterForMonitors(monitors)] if monitors else hooks


def _tensor(graph: tf.Graph, wanted: Any) -> Any:
    is_op_name = isinstance(wanted, str) and ":" not in wanted
    return graph.as_graph_element(f"{wanted}:0" if is_op_name else wanted)
