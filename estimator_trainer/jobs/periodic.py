"""Hooks that act whenever the global step reaches a multiple of some number."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.core.estimator import Estimator
from estimator_trainer.core.evaluation import Evaluation, scalar_metrics
from estimator_trainer.errors import UserError
from estimator_trainer.graph.budget import check_limits
from estimator_trainer.graph.model import InputFn
from estimator_trainer.graph.spec import checked_hooks
from estimator_trainer.logs import logger


class _Periodic(tf.train.SessionRunHook):
    """Counts this trainer's steps from the restored one, so a resumed run keeps the interval."""

    def __init__(self, every_steps: int) -> None:
        check_limits(every_steps=every_steps)
        self._every = every_steps
        self._step = 0

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._step = int(session.run(tf.train.get_global_step(session.graph)))

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs | None:
        self._step += 1
        return None

    def _is_due(self) -> bool:
        return self._step % self._every == 0


class ReportEvery(_Periodic):
    """Calls `report(step, values)` with the values that `fetches` had in that training step."""

    def __init__(self, every_steps: int, fetches: Any, report: Callable[[int, Any], None]) -> None:
        super().__init__(every_steps)
        self._request = tf.train.SessionRunArgs(fetches)
        self._report = report

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs | None:
        super().before_run(run_context)
        return self._request if self._is_due() else None

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if self._is_due():
            self._report(self._step, run_values.results)


class EvaluateEvery(_Periodic):
    """Evaluates the weights as they are between two steps, whether or not they get saved.

    The summaries go to `output_dir`, by default `estimator.eval_dir()`.
    """

    def __init__(
        self,
        every_steps: int,
        estimator: Estimator,
        input_fn: InputFn,
        *,
        steps: float | None = None,
        hooks: Iterable[tf.train.SessionRunHook] | None = None,
        output_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(every_steps)
        folder = os.fspath(output_dir or estimator.eval_dir())
        # The weights always come from the trainer.
        model = dataclasses.replace(estimator._definition, warm_start=None)
        self._arguments = (model, input_fn, steps, checked_hooks(hooks), folder, None)
        self._evaluation: Evaluation | None = None

    def begin(self) -> None:
        self._saver = tf.train.Saver(max_to_keep=None)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if self._is_due():
            self._evaluate(run_context.session)

    def _evaluate(self, session: tf.Session) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            path = os.path.join(scratch, "model.ckpt")
            self._saver.save(session, path, write_meta_graph=False, write_state=False)
            self._evaluation = self._evaluation or Evaluation(*self._arguments)
            results = self._evaluation.run(path, shown_as="(between two training steps)")
        metrics = scalar_metrics(results).items()
        shown = [f"{k} = {v:.6g}" for k, v in metrics if v is not None and k != "global_step"]
        logger().info("Validation: %s", ", ".join(shown))


class InMemoryEvaluatorHook(EvaluateEvery):
    """tf.estimator's form of `EvaluateEvery`, which also evaluates at the start and the end."""

    def __init__(
        self,
        estimator: Estimator,
        input_fn: InputFn,
        steps: float | None = None,
        hooks: Iterable[tf.train.SessionRunHook] | None = None,
        name: str | None = None,
        every_n_iter: int = 100,
    ) -> None:
        config = estimator.config
        if config.num_ps_replicas > 0 or config.num_worker_replicas > 1:
            raise UserError(
                "InMemoryEvaluatorHook works on one machine only. In a cluster, run an evaluator "
                "task with train_and_evaluate."
            )
        if every_n_iter is None:
            raise UserError("every_n_iter is None. Give the number of steps between evaluations.")
        folder = estimator.eval_dir(name)
        super().__init__(
            every_n_iter, estimator, input_fn, steps=steps, hooks=hooks, output_dir=folder
        )

    def begin(self) -> None:
        super().begin()
        self._evaluation = Evaluation(*self._arguments)
        scaffold = self._evaluation.scaffold
        if scaffold.saver or scaffold.init_fn:
            raise UserError(
                "InMemoryEvaluatorHook copies the weights itself, so the Scaffold of the EVAL "
                "graph can have no saver and no init_fn. Use train_and_evaluate."
            )

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._step = 0  # The original counts from the start of each call to train.
        self._evaluate(session)

    def end(self, session: tf.Session) -> None:
        self._evaluate(session)
