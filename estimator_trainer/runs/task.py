"""`Task`: train, evaluate and test commands for an `input_fn`, a `model_fn` and hparams."""

from __future__ import annotations

import dataclasses
import functools
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from estimator_trainer.cli.command import Action, run_actions
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.hparams import HParams
from estimator_trainer.runs.best import BestCheckpoint
from estimator_trainer.runs.digests import digest_of_files
from estimator_trainer.runs.flags import (
    add_following_flags,
    add_training_flags,
    following_of,
    refuse_empty,
)
from estimator_trainer.runs.following import Following
from estimator_trainer.runs.record import RunRecord
from estimator_trainer.runs.run import Run
from estimator_trainer.runs.scoring import ScoringPlan, Trained
from estimator_trainer.runs.settings import merge_hparams

if TYPE_CHECKING:
    from estimator_trainer.spec import EstimatorSpec

__all__ = ["Task"]

_TO_KEEP = 5
_SAVE_SECS = 120


@dataclasses.dataclass(frozen=True)
class Task:
    """A model and its input, to which `main` gives the commands `train`, `evaluate` and `test`.

    Attributes:
        name: Runs store it, so that another task's run is refused.
        model_fn: As for an `Estimator`. Its `params` are the hparams.
        input_fn: Takes `data`, the text of `--data`, and any of `mode`, `params`, `config` and
            `input_context`. It repeats its data for training, and gives it once for evaluation.
        hparams: Every hparam, with its default.
        fixed: The hparams that the weights depend on, which a trained run refuses to change.
        best_metric: The figure by which the evaluator picks the best checkpoint.
        higher_is_better: Whether the highest wins, and not the lowest.
        default_steps: The step at which training ends, when no flag sets an end.
        renamed: For each hparam that older runs may have stored, its name now; None if retired.
    """

    name: str
    model_fn: Callable[..., EstimatorSpec]
    input_fn: Callable[..., Any]
    hparams: HParams
    fixed: Sequence[str] = ()
    best_metric: str = "loss"
    higher_is_better: bool = False
    default_steps: int = 1000
    renamed: Mapping[str, str | None] = dataclasses.field(default_factory=dict)

    def main(self, argv: Sequence[str] | None = None) -> int:
        """Runs the command that `argv` names, by default the process's, and returns its status."""
        actions = {
            "train": Action("Trains a model, or resumes its run.", _train_flags, self._train),
            "evaluate": Action("Scores each new checkpoint.", _evaluate_flags, self._evaluate),
            "test": Action("Scores one checkpoint.", _test_flags, self._test),
        }
        return run_actions(self.name, f"Trains and scores {self.name}.", actions, argv)

    def _train(self, args: Args) -> None:
        run = self._run(args)
        if run.is_evaluator_task():
            self._follow(args, run, None, Following(stop_when_trained=True))
            return
        record = run.record()
        hparams = self._hparams(args, record.hparams if record else {})
        has_end = args.given & {"num_steps", "max_steps", "max_minutes"}
        with run.claimed():
            start_tensorflow(args.log)
            from estimator_trainer.estimator import Estimator

            config = run.run_config(
                seed=args.seed,
                checkpoints_to_keep=args.checkpoints_to_keep,
                default_to_keep=_TO_KEEP,
                save_steps=args.save_checkpoint_steps,
                save_secs=_SAVE_SECS,
                deterministic=args.deterministic,
            )
            run.train(
                Estimator(self.model_fn, config=config, params=hparams),
                functools.partial(self.input_fn, data=args.data),
                RunRecord(self.name, hparams.values()),
                steps=args.num_steps,
                max_steps=args.max_steps if has_end else self.default_steps,
                max_minutes=args.max_minutes,
                facts={"data": args.data},
            )

    def _evaluate(self, args: Args) -> None:
        self._follow(args, self._run(args), args.eval_name, following_of(args))

    def _follow(self, args: Args, run: Run, name: str | None, following: Following) -> None:
        best = BestCheckpoint(run.subfolder("best", name), self.best_metric, self.higher_is_better)
        start_tensorflow(args.log)
        make_plan = functools.partial(self._plan, args)
        run.follow(make_plan, run.subfolder("eval", name), best, following)

    def _test(self, args: Args) -> None:
        run = self._run(args)
        trained = run.checkpoint(args.checkpoint_path)
        start_tensorflow(args.log)
        plan = self._plan(args, trained)
        run.score(plan, trained.checkpoint, run.subfolder("test", args.test_name))

    def _run(self, args: Args) -> Run:
        refuse_empty(args, "checkpoint_path")
        self._hparams(args, {})  # A misspelt one is refused before any wait.
        return Run(self.name, args.run_dir, renamed=self.renamed)

    def _hparams(self, args: Args, stored: Mapping[str, Any]) -> HParams:
        return merge_hparams(self.hparams, stored, args.hparams, fixed=self.fixed)

    def _plan(self, args: Args, trained: Trained) -> ScoringPlan:
        from estimator_trainer.estimator import Estimator

        hparams = self._hparams(args, trained.hparams)
        return ScoringPlan(
            Estimator(self.model_fn, trained.folder, params=hparams),
            functools.partial(self.input_fn, data=args.data),
            hparams=hparams.values(),
            data_id=_data_id(args.data),
        )


def _shared_flags(flags: Flags) -> None:
    flags.path("data", None, "What the task's input_fn reads.", required=True)
    flags.path("run_dir", None, "The run's folder.", required=True)
    flags.string("hparams", "", "Overrides, as name=value,... A run remembers its own.")


def _train_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.integer("num_steps", None, "How many more steps to take.", 1)
    add_training_flags(flags, to_keep=_TO_KEEP, save_secs=_SAVE_SECS)


def _evaluate_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.string("eval_name", None, "Use RUN/eval_<this> and RUN/best_<this>, for other data.")
    add_following_flags(flags)


def _test_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.string("test_name", None, "Write into RUN/test_<this>, beside other results.")
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")


def _data_id(data: str) -> str:
    """The contents of what `data` names: a comma list of files, folders and globs. Or its text."""
    named: list[Path] = []
    for pattern in [data] if os.path.exists(data) else data.split(","):
        named += map(Path, [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)))
    below = [file for path in named if path.is_dir() for file in sorted(path.rglob("[!.]*"))]
    files = [path for path in [*named, *below] if path.is_file()]
    return digest_of_files(files) if files else data
