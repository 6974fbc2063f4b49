"""The continuous evaluator, which follows a run as it trains."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from estimator_trainer import storage
from estimator_trainer.checkpoints.claim import is_still_at, new_checkpoints
from estimator_trainer.checkpoints.files import (
    check_readable_name,
    copy_checkpoint,
    is_whole,
    weights_digest,
)
from estimator_trainer.errors import UserError, plain_errors
from estimator_trainer.interrupts import termination_as_exit
from estimator_trainer.logs import logger
from estimator_trainer.runs.figures import (
    BestCheckpoint,
    Figures,
    MetricsLog,
    Provenance,
    digest_of,
)
from estimator_trainer.runs.settings import RunRecord, Trained
from estimator_trainer.storage import Place, locked

if TYPE_CHECKING:
    from estimator_trainer.core.estimator import Estimator
    from estimator_trainer.core.evaluation import Evaluation


@dataclasses.dataclass(frozen=True)
class ScoringPlan:
    """A model set against a data set.

    Attributes:
        estimator: Builds the model.
        input_fn: Gives the data, once through.
        steps: How many batches to score. None is all.
        hparams: Those that the model was built with. If they change, so may a checkpoint's score.
        data_id: Any JSON that identifies the data set, such as its `digest_of_files`.
            An evaluator's folders hold the scores of one only.
        describe: Is given the evaluator's or the test's folder, to write text summaries there.
        report: Is given the test's folder after the scoring, to write more files there.
    """

    estimator: Estimator
    input_fn: Callable[..., Any]
    steps: int | None = None
    hparams: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    data_id: object = None
    describe: Callable[[str], None] | None = None
    report: Callable[[str], None] | None = None


class Following(NamedTuple):
    """How often an evaluator scores, and when it stops. By default it never stops.

    Attributes:
        interval_secs: The least time from one evaluation's start to the next, during training.
        timeout_secs: It stops after waiting this long for a new checkpoint.
        stop_when_trained: It stops once the trainer has ended and the last checkpoint is scored.
    """

    interval_secs: float = 60
    timeout_secs: float | None = None
    stop_when_trained: bool = False


def evaluate_repeatedly(
    estimator: Estimator,
    input_fn: Callable[..., Any],
    *,
    eval_dir: Place | None = None,
    steps: int | None = None,
    interval_secs: float = 60,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
    best_dir: Place | None = None,
    best_metric: str = "loss",
    higher_is_better: bool = False,
    data_id: object = None,
) -> dict[str, Any] | None:
    """Scores the newest checkpoint again and again, and none twice, even across restarts.

    Args:
        estimator: The model. Its `model_dir` is followed.
        input_fn: Gives the data, once through.
        eval_dir: Gets the summaries and `metrics.jsonl`. The default is `estimator.eval_dir()`.
        steps: How many batches to score. None is all.
        interval_secs: The least time from one evaluation's start to the next, during training.
        timeout_secs: Returns after waiting this long for a new checkpoint.
        stop_when_trained: Returns once the trainer has ended and its last checkpoint is scored.
        best_dir: Gets a copy of the best checkpoint, with its JSON side files.
        best_metric: The metric that decides which is the best.
        higher_is_better: Whether the highest wins, and not the lowest.
        data_id: Any JSON that identifies the data set. If the folders hold the scores
            of another, that is a `UserError`.

    Returns:
        The metrics of the newest checkpoint. None if there never was one.
    """
    plan = ScoringPlan(estimator, input_fn, steps, data_id=data_id)
    best = BestCheckpoint(os.fspath(best_dir), best_metric, higher_is_better) if best_dir else None
    folder = os.fspath(eval_dir or estimator.eval_dir())
    with Evaluator(folder, best, lambda trained: plan, lambda folder: None).claimed() as evaluator:
        following = Following(interval_secs, timeout_secs, stop_when_trained)
        return evaluator.follow(estimator.model_dir, following)


class Evaluator:
    """Scores a run's checkpoints. It makes a new plan when their folder's record changes."""

    def __init__(
        self,
        folder: str,
        best: BestCheckpoint | None,
        make_plan: Callable[[Trained], ScoringPlan],
        read_record: Callable[[str], RunRecord | None],
    ) -> None:
        self._folder = folder
        self._best = best
        self._make_plan = make_plan
        self._read_record = read_record
        # The evaluator locks this folder, and keeps its snapshot in it.
        self._scratch = os.path.join(folder, ".scoring")
        self._local_scratch = storage.local_path(self._scratch)
        self._graph: _PlanGraph | None = None
        self._newest_figures: dict[str, Any] | None = None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[Self]:
        """Holds the evaluation folder for the block, in which to call `follow`."""
        folder = self._folder
        check_readable_name(folder)
        with termination_as_exit(), contextlib.ExitStack() as stack:
            try:
                storage.make_folder(self._scratch)
                if self._local_scratch:
                    stack.enter_context(locked(self._local_scratch))
            except BlockingIOError:
                raise UserError(
                    f"Another evaluator is already running in {folder}. Stop it, or evaluate into "
                    "another folder."
                ) from None
            except OSError as error:
                raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
            self._claimed = self._local_scratch.stat() if self._local_scratch else None
            self._log = MetricsLog(folder)
            stack.callback(self._remove_scratch)
            yield self

    def follow(self, model_dir: str, following: Following) -> dict[str, Any] | None:
        """Scores until `following` says to stop, and returns the newest checkpoint's metrics."""
        for checkpoint in new_checkpoints(model_dir, self._is_scored, *following):
            with self._snapshot(checkpoint) as copy:
                if copy:
                    self._score(copy, checkpoint)
                else:
                    logger().warning("The checkpoint %s has gone, so it is skipped.", checkpoint)
        return self._newest_figures

    def _is_scored(self, checkpoint: str) -> bool:
        self._check_claim()
        self._update_plan(checkpoint)
        assert self._graph
        line = self._log.line_of(self._graph.provenance(checkpoint))
        self._newest_figures = line or self._newest_figures
        return line is not None

    def _update_plan(self, checkpoint: str) -> None:
        record = self._read_record(os.path.dirname(checkpoint))
        if self._graph and self._graph.serves(record):
            return
        graph = _PlanGraph(self._make_plan(Trained(checkpoint, record)), record, self._folder)
        of_best = self._best.provenance() if self._best else None
        if self._log.is_of_other_data(graph.data):
            raise _other_data(self._folder)
        if self._best and of_best and of_best.data != graph.data:
            raise _other_data(self._best.folder)
        if graph.plan.describe:
            graph.plan.describe(self._folder)
        self._graph = graph

    def _score(self, copy: str, checkpoint: str) -> None:
        graph = self._graph
        assert graph
        figures, provenance = graph.score(copy, checkpoint), graph.provenance(copy)
        self._check_claim()
        if self._best:
            self._make_best_comparable(self._best, graph)
            if self._best.is_beaten_by(figures):
                self._best.replace(copy, graph.record, figures, provenance)
        # Last, so that a kill repeats this checkpoint and cannot lose it as the best.
        self._log.add(figures, provenance)
        self._newest_figures = dict(figures)

    def _make_best_comparable(self, best: BestCheckpoint, graph: _PlanGraph) -> None:
        """Scores the best again if its score is unknown, or its run's hparams have changed."""
        checkpoint = best.checkpoint()
        if checkpoint is None:
            return
        noted, record = best.provenance(), self._read_record(best.folder)
        # The best of an earlier training in this folder keeps its own hparams.
        is_ours = _training_of(record) == _training_of(graph.record)
        if noted and (not is_ours or noted == graph.provenance(checkpoint)):
            return
        if is_ours and graph.record:
            record = graph.record
            record.write(best.folder)
        logger().info("Scoring the best checkpoint, %s, again.", checkpoint)
        # Its summaries would make the curves of the evaluation folder run backwards.
        with tempfile.TemporaryDirectory() as elsewhere:
            try:
                plan = graph.plan if is_ours else self._make_plan(Trained(checkpoint, record))
                again = _PlanGraph(plan, record, elsewhere)
                figures = again.score(checkpoint, checkpoint)
            except UserError as error:
                raise UserError(f"{error} Move {best.folder} away, to start a new best.") from None
        best.remember(checkpoint, figures, again.provenance(checkpoint)._replace(data=graph.data))

    @contextlib.contextmanager
    def _snapshot(self, checkpoint: str) -> Iterator[str | None]:
        """A copy that the trainer cannot delete while it is scored; None if we came too late."""
        folder = os.path.join(self._scratch, "snapshot")
        storage.remove(folder)
        with plain_errors(self._folder):
            copy = None
            with contextlib.suppress(FileNotFoundError):
                copy = copy_checkpoint(checkpoint, folder)
            yield copy if copy and is_whole(copy, report=False) else None
        storage.remove(folder)

    def _check_claim(self) -> None:
        if not is_still_at(self._claimed, self._local_scratch):
            raise UserError(f"{self._folder} was moved or deleted, so this evaluator stops.")

    def _remove_scratch(self) -> None:
        if is_still_at(self._claimed, self._local_scratch):
            storage.remove(self._scratch)


class _PlanGraph:
    """A plan's evaluation graph, which is built once and serves every checkpoint."""

    def __init__(self, plan: ScoringPlan, record: RunRecord | None, summaries_dir: str) -> None:
        self.plan = plan
        self.record = record
        self.data = digest_of([plan.data_id, plan.steps])
        self._summaries_dir = summaries_dir
        self._evaluation: Evaluation | None = None

    def serves(self, record: RunRecord | None) -> bool:
        return record == self.record and _training_of(record) == _training_of(self.record)

    def provenance(self, checkpoint: str) -> Provenance:
        run_id = self.record.run_id if self.record else ""
        return Provenance(run_id, weights_digest(checkpoint), self._settings, self.data)

    def score(self, checkpoint: str, shown_as: str) -> Figures:
        from estimator_trainer.checkpoints.restore import CheckpointMismatchError
        from estimator_trainer.core.evaluation import Evaluation, scalar_metrics

        plan = self.plan
        if self._evaluation is None:
            self._evaluation = Evaluation(
                plan.estimator._definition,
                plan.input_fn,
                plan.steps,
                (),
                self._summaries_dir,
                checkpoint,
            )
        try:
            return scalar_metrics(self._evaluation.run(checkpoint, shown_as=shown_as))
        except CheckpointMismatchError as error:
            raise type(error)(shown_as, error.problem) from None

    @functools.cached_property
    def _settings(self) -> str:
        return digest_of(dict(self.plan.hparams))


def _training_of(record: RunRecord | None) -> tuple[str, str] | None:
    return (record.config, record.run_id) if record else None


def _other_data(folder: str) -> UserError:
    return UserError(
        f"{folder} holds the metrics of other data or settings. Evaluate into another folder "
        "(see --help), or move this one away."
    )
