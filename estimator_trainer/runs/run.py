"""`Run`: the one way in which a task trains, finds, scores and follows what is in a folder."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import secrets
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from estimator_trainer import storage
from estimator_trainer.checkpoints import files
from estimator_trainer.checkpoints.claim import check_claim, claim_run, wait_for_checkpoint
from estimator_trainer.cli.runtime import log_device
from estimator_trainer.config.cluster_role import ClusterRole
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger
from estimator_trainer.runs.evaluator import Evaluator, Following, ScoringPlan
from estimator_trainer.runs.figures import BestCheckpoint, Figures, print_figures, write_figures
from estimator_trainer.runs.settings import RunRecord, Trained, changed_hparams
from estimator_trainer.storage import Place
from estimator_trainer.writing import check_output_folder

if TYPE_CHECKING:
    from estimator_trainer.config.run_config import RunConfig
    from estimator_trainer.core.estimator import Estimator

_RECIPES = ("speech", "distillation", "inversion")


class Run:
    """A task's run in a folder. Making one touches no file.

    Args:
        task: The task's name. The run stores it, and another task's run is refused.
        folder: A path or a URL.
        flat: Whether a new run keeps its checkpoints in `folder` itself, and not in `train` below
            it. A run that exists is found in either layout.
        train_dir: The checkpoints' folder, for a caller who names it.
        renamed: For each hparam that older runs may have stored, its name now; None if retired.
        adopts: Whether to accept checkpoints that have no record, such as another program's.
    """

    def __init__(
        self,
        task: str,
        folder: Place,
        *,
        flat: bool = False,
        train_dir: Place | None = None,
        renamed: Mapping[str, str | None] | None = None,
        adopts: bool = False,
    ) -> None:
        if not os.fspath(folder):
            raise UserError("The name of the run's folder is empty. Name a folder.")
        self.task = task
        self.folder = os.path.expanduser(folder)
        self.flat = flat
        self._named_train_dir = None if train_dir is None else os.path.expanduser(train_dir)
        self._renamed = renamed or {}
        self._adopts = adopts

    @property
    def train_dir(self) -> str:
        """The folder of the checkpoints, which is the Estimator's `model_dir`."""
        return self._named_train_dir or _checkpoints_in(self.folder, self.flat)

    def subfolder(self, kind: str, name: str | None = None) -> str:
        """The place of `kind`, such as `eval`, in the run; for a second data set, `kind_name`."""
        return os.path.join(self.folder, f"{kind}_{name}" if name else kind)

    def record(self) -> RunRecord | None:
        """What the run was trained with. None until it has a checkpoint."""
        return self.record_in(self.train_dir)

    def record_in(self, folder: str) -> RunRecord | None:
        """The record of the checkpoints in any `folder`, which must be of this task."""
        if not files.holds_checkpoint(folder or "."):
            return None
        record = RunRecord.load(folder or ".")
        if record is None and self._adopts:
            return None
        if record is None or _task_of(record) != self.task:
            owner = f"the task {_task_of(record)}" if record else "another program"
            raise UserError(
                f"The checkpoints in {folder} are not of {self.task}, but of {owner}. Name "
                "another folder."
            )
        names = {old: self._renamed.get(old, old) for old in record.hparams}
        hparams = {new: record.hparams[old] for old, new in names.items() if new}
        return dataclasses.replace(record, hparams=hparams)

    def checkpoint(self, path: Place | None = None) -> Trained:
        """The run's newest whole checkpoint, or that at `path`.

        Args:
            path: As for `checkpoint_at`. A bare name that is not in the working directory is
                looked for among the run's checkpoints.
        """
        if not path:
            return self._with_record(files.find_checkpoint(self.train_dir))
        place = os.path.expanduser(path)
        is_found = os.path.dirname(place) or storage.exists(place) or files.checkpoint_files(place)
        return self.checkpoint_at(place if is_found else os.path.join(self.train_dir, place))

    def checkpoint_at(self, path: Place) -> Trained:
        """The checkpoint of this task at `path`: any of its files, its prefix, folder or run."""
        place = os.path.expanduser(path)
        if storage.is_folder(place):
            place = _checkpoints_in(place, flat=True)
        return self._with_record(files.find_checkpoint(place))

    @staticmethod
    def is_evaluator_task() -> bool:
        """Whether TF_CONFIG makes this process its cluster's evaluator, which should `follow`."""
        return ClusterRole.from_environment().task_type == "evaluator"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the run for this trainer, if it is its cluster's chief.

        `train` does so itself. Claim the run before any slow preparation, so that a second trainer
        is refused at once and an evaluator knows that one is coming.
        """
        is_chief = ClusterRole.from_environment().is_chief
        train_dir = self.train_dir
        with claim_run(train_dir) if is_chief else contextlib.nullcontext():
            files.latest_checkpoint(train_dir)  # One that cannot be read is refused at once.
            yield

    def run_config(
        self,
        *,
        seed: int | None = None,
        checkpoints_to_keep: int | None = None,
        default_to_keep: int = 5,
        save_steps: int | None = None,
        save_secs: float = 120,
        **settings: Any,
    ) -> RunConfig:
        """The `RunConfig` to train with.

        Args:
            seed: None is the run's own. A new run draws one; a `deterministic` one takes 0.
            checkpoints_to_keep: 0 keeps all. None is the run's own number.
            default_to_keep: That number, for a run that has stored none.
            save_steps: Saves at this interval.
            save_secs: Or else at this.
            settings: Further arguments of `RunConfig`.
        """
        from estimator_trainer.config.run_config import RunConfig

        stored = self.record() or RunRecord("", {})
        if seed is None:
            seed = stored.seed
        if seed is None:
            seed = 0 if settings.get("deterministic") else secrets.randbits(31)
        if checkpoints_to_keep is None:
            checkpoints_to_keep = stored.checkpoints_to_keep
        if checkpoints_to_keep is None:
            # Whoever trained this run without storing a number may have chosen a higher one.
            _, listed = files.read_state(self.train_dir)
            checkpoints_to_keep = default_to_keep and max(default_to_keep, len(listed))
        return RunConfig(
            model_dir=self.train_dir,
            tf_random_seed=seed,
            keep_checkpoint_max=checkpoints_to_keep,
            save_checkpoints_steps=save_steps or None,
            save_checkpoints_secs=None if save_steps else save_secs,
            **{"checkpoint_save_graph_def": False, "progress_bar": True, **settings},
        )

    def train(
        self,
        estimator: Estimator,
        input_fn: Callable[..., Any],
        record: RunRecord,
        *,
        steps: int | None = None,
        max_steps: int | None = None,
        max_minutes: float | None = None,
        hooks: Iterable[Any] = (),
        facts: Mapping[str, object] | None = None,
        tag_suffix: str = "",
    ) -> None:
        """Trains or resumes, until the first of the limits that are given.

        Args:
            estimator: One that was made with this run's `run_config`.
            input_fn: The training data.
            record: The config and hparams of `estimator`. They are stored, with its seed, along
                with the first checkpoint that used them.
            steps: How many more steps to take.
            max_steps: The global step at which training ends.
            max_minutes: How long to train in this call.
            hooks: More `SessionRunHook`s.
            facts: Texts for TensorBoard, by tag, such as where the data is.
            tag_suffix: Is added to the tag of each text.
        """
        from estimator_trainer import summaries
        from estimator_trainer.core.hooks import AfterFirstSave

        config, folder = estimator.config, estimator.model_dir
        with self.claimed():
            resumed = files.latest_checkpoint(folder)
            start_step = files.checkpoint_step(resumed) if resumed else 0
            if steps is not None and max_steps is not None:
                max_steps = min(start_step + steps, max_steps)
                steps = None
            listeners = []
            if config.is_chief and (max_steps is None or start_step < max_steps or not resumed):
                record = self._begin(config, record, resumed)
                listeners.append(AfterFirstSave(start_step, lambda: self._store(record, folder)))
                texts = {"config": record.config, **(facts or {})}
                summaries.describe_job(folder, record.hparams, texts, suffix=tag_suffix)
                log_device()
            elif config.is_chief and (earlier := self.record()):
                _check_same_config(record, earlier, folder)
            estimator.train(input_fn, hooks, steps, max_steps, listeners, max_minutes=max_minutes)
            check_claim(folder)  # The caller may go on to read the run, and to write into it.

    def amend(self, record: RunRecord, tuned: Mapping[str, Any]) -> None:
        """Stores hparams that were chosen after training, such as thresholds, with the run.

        The copies of its best checkpoints get them too, and an evaluator then scores again.

        Args:
            record: The run's record, in case it has none stored.
            tuned: The hparams to change.
        """
        check_claim(self.train_dir)
        record = self.record() or dataclasses.replace(record, task=self.task)
        record = dataclasses.replace(record, hparams={**record.hparams, **tuned})
        for name in storage.list_folder(self.folder):
            best = RunRecord.load(self.subfolder(name)) if name.startswith("best") else None
            if best and (best.config, best.run_id) == (record.config, record.run_id):
                record.write(self.subfolder(name))
        record.write(self.train_dir)

    def score(self, plan: ScoringPlan, checkpoint: str, output_dir: str) -> Figures:
        """The one-shot test. Prints the metrics, writes them to `metrics.json` and returns them.

        Args:
            plan: The model and the data.
            checkpoint: The weights, as `checkpoint` finds them.
            output_dir: Gets the metrics and the summaries. Replacing earlier metrics is announced.
        """
        from estimator_trainer.core.evaluation import scalar_metrics

        if storage.local_path(output_dir):
            check_output_folder(output_dir, "the folder for the metrics")
        log_device()
        results = plan.estimator.evaluate(
            plan.input_fn, plan.steps, checkpoint_path=checkpoint, output_dir=output_dir
        )
        figures = scalar_metrics(results)
        write_figures(output_dir, figures)
        print_figures(figures)
        for write in filter(None, (plan.describe, plan.report)):
            write(output_dir)
        return figures

    def follow(
        self,
        make_plan: Callable[[Trained], ScoringPlan],
        eval_dir: str,
        best: BestCheckpoint | None,
        following: Following,
    ) -> Figures | None:
        """The evaluator. It waits for the first checkpoint, and scores each that is the newest.

        At its end it prints the last metrics, writes them to `metrics.json` and returns them.

        Args:
            make_plan: Given a checkpoint and its record, the model and the data. It is asked again
                when the record changes.
            eval_dir: Gets the summaries and `metrics.jsonl`. A second evaluator there is refused.
            best: Where to keep the best checkpoint.
            following: How often to score, and when to stop.
        """
        with Evaluator(eval_dir, best, make_plan, self.record_in).claimed() as evaluator:
            if best:
                _migrate_best(eval_dir, best.folder)
            train_dir = self.train_dir
            wait_for_checkpoint(train_dir, following.timeout_secs, following.stop_when_trained)
            log_device()
            figures = evaluator.follow(train_dir, following)
            if figures:
                write_figures(eval_dir, figures)
                print_figures(figures)
        return figures

    def _store(self, record: RunRecord, folder: str) -> None:
        check_claim(folder)
        record.write(folder)

    def _with_record(self, checkpoint: str) -> Trained:
        return Trained(checkpoint, self.record_in(os.path.dirname(checkpoint)))

    def _begin(self, config: RunConfig, record: RunRecord, resumed: str | None) -> RunRecord:
        """Makes the folder ready for training, and completes `record`."""
        earlier, keep = self.record(), config.keep_checkpoint_max or 0
        record = dataclasses.replace(
            record,
            task=self.task,
            run_id=earlier.run_id if earlier else "" if resumed else uuid.uuid4().hex,
            seed=config.tf_random_seed,
            checkpoints_to_keep=keep,
        )
        if earlier:
            _check_same_config(record, earlier, config.model_dir)
            if changes := changed_hparams(earlier.hparams, record.hparams):
                logger().warning("Resuming with other hparams: %s.", "; ".join(changes.values()))
        if not resumed:
            self._store(record, config.model_dir)  # An evaluator needs it from the start.
        elif keep:
            kept_all = earlier is not None and earlier.checkpoints_to_keep == 0
            hours = config.keep_checkpoint_every_n_hours or float("inf")
            _remove_surplus(resumed, keep, hours, kept_all=kept_all)
        return record


def _checkpoints_in(folder: str, flat: bool) -> str:
    """Whichever layout's folder has checkpoints. With both or neither, `flat` decides."""
    below = os.path.join(folder, "train")
    usual, other = (folder, below) if flat else (below, folder)
    return other if files.holds_checkpoint(other) and not files.holds_checkpoint(usual) else usual


def _task_of(record: RunRecord) -> str:
    """A record may name no task. A recipe's config then begins with the recipe's name."""
    start = record.config.partition("/")[0]
    return record.task or (start if start in _RECIPES else "transcription")


def _migrate_best(eval_dir: str, best_dir: str) -> None:
    """Moves a best checkpoint that is stored inside the evaluator's folder to `best_dir`."""
    inside = os.path.join(eval_dir, "best")
    if files.holds_checkpoint(inside) and not storage.exists(best_dir):
        storage.rename(inside, best_dir)
        logger().warning("The best checkpoint has moved from %s to %s.", inside, best_dir)


def _check_same_config(record: RunRecord, earlier: RunRecord, folder: str) -> None:
    if earlier.config != record.config:
        raise UserError(
            f"The run in {folder} has config {earlier.config!r}, not {record.config!r}. Use that "
            "config, or train in a new folder."
        )


def _remove_surplus(newest: str, keep: int, every_n_hours: float, *, kept_all: bool) -> None:
    """Deletes all but `keep` of the checkpoints up to `newest`: the Saver deletes one a save.

    Args:
        newest: The checkpoint that training resumes from.
        keep: How many stay, beside the permanent ones.
        every_n_hours: Of the others, one in so many hours is kept permanently.
        kept_all: Whether the run has kept every checkpoint, and so has listed none but its last.
    """
    folder = os.path.dirname(newest)
    if kept_all:
        oldest_first = sorted(files.list_checkpoints(folder), key=files.number_of)
        rotating = [p for p in oldest_first if files.number_of(p) <= files.number_of(newest)]
        rotating = [prefix for prefix in rotating if os.path.dirname(prefix) == folder]
    else:
        rotating = files.rotating_checkpoints(newest)
    surplus = rotating[:-keep]
    if surplus:
        logger().warning(
            "Keeping %d of the run's %d checkpoints, as asked: the older ones are deleted.",
            keep,
            len(rotating),
        )
    last_kept = files.last_kept_time(folder, rotating, time.time())
    for prefix in surplus:
        if files.saved_time(prefix) > last_kept + every_n_hours * 3600:
            last_kept = files.saved_time(prefix)
        else:
            files.remove_checkpoint(prefix)
    if surplus or kept_all:
        files.write_state(rotating[-keep:])
