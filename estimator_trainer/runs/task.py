"""`Task`: the train, evaluate and test commands of a model, which every task shares."""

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
from estimator_trainer.config.hparams import HParams
from estimator_trainer.runs.evaluator import ScoringPlan
from estimator_trainer.runs.figures import BestCheckpoint, digest_of_files
from estimator_trainer.runs.flags import (
    add_following_flags,
    add_test_flags,
    add_training_flags,
    follow_or_score,
    following_of,
    refuse_empty,
)
from estimator_trainer.runs.run import Run
from estimator_trainer.runs.settings import RunRecord, Trained, merge_hparams

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

    from estimator_trainer.graph.spec import EstimatorSpec

_TO_KEEP = 5
_SAVE_SECS = 120
# What a cluster's evaluator takes for the flags that a train command may lack.
_EVALUATOR_DEFAULTS = {"eval_interval_secs": 60, "timeout": None, "checkpoint_path": None}


@dataclasses.dataclass(frozen=True)
class Task:
    """A model and its input, to which `main` gives the commands `train`, `evaluate` and `test`.

    For other flags or more commands, subclass it and override `actions`. For a model that needs
    more than `model_fn`, `input_fn` and `hparams`, leave those out and override `fit`,
    `held_out_data` and `scoring_plan`. The methods `train`, `evaluate` and `test` stay as they are.

    Attributes:
        name: Runs store it, so that another task's run is refused.
        model_fn: As for an `Estimator`. Its `params` are the hparams.
        input_fn: Takes `data`, the text of `--data`, and any of `mode`, `params`, `config` and
            `input_context`. It repeats its data for training, and gives it once for evaluation.
        hparams: Every hparam, with its default.
        fixed: The hparams that the weights depend on, which a trained run refuses to change.
        best_metric: The metric by which the evaluator picks the best checkpoint.
        higher_is_better: Whether the highest wins, and not the lowest.
        default_steps: The step at which training ends, when no flag sets an end.
        renamed: For each hparam that older runs may have stored, its name now; None if retired.
        program: The command's name in `--help`, if that is not `name`.
        description: What `--help` says above the actions.
        eval_scores_once: Whether `evaluate` scores one checkpoint unless it is told to follow the
            run. Its flags are then those of `add_follow_or_score_flags`.
    """

    name: str
    model_fn: Callable[..., EstimatorSpec] | None = None
    input_fn: Callable[..., Any] | None = None
    hparams: HParams = dataclasses.field(default_factory=HParams)
    fixed: Sequence[str] = ()
    best_metric: str = "loss"
    higher_is_better: bool = False
    default_steps: int = 1000
    renamed: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    program: str = ""
    description: str = ""
    eval_scores_once: bool = False

    def main(self, argv: Sequence[str] | None = None) -> int:
        """Runs the command that `argv` names, by default the process's, and returns its status."""
        description = self.description or f"Trains and scores {self.name}."
        return run_actions(self.program or self.name, description, self.actions(), argv)

    def train(self, args: Args) -> None:
        """Trains or resumes. If TF_CONFIG makes this process an evaluator, follows the run."""
        if Run.is_evaluator_task():
            self.evaluate(Args(**_EVALUATOR_DEFAULTS | vars(args) | {"stop_when_trained": True}))
        else:
            self.fit(args, self.open_run(args))

    def evaluate(self, args: Args) -> None:
        """The continuous evaluator: scores each new checkpoint, and keeps the best."""
        run, data = self.open_run(args), self.held_out_data(args)
        eval_dir, best_dir = self.eval_folders(args, run)
        best = BestCheckpoint(best_dir, self.best_metric, self.higher_is_better)
        make_plan = functools.partial(self.scoring_plan, args, data)
        self.start(args, run, None)
        if self.eval_scores_once:
            follow_or_score(args, run, make_plan, eval_dir, best)
        else:
            run.follow(make_plan, eval_dir, best, following_of(args))

    def test(self, args: Args) -> None:
        """The one-shot test of one checkpoint."""
        refuse_empty(args, "checkpoint_path")
        run, data = self.open_run(args), self.held_out_data(args)
        trained = self.tested_checkpoint(args, run)
        self.start(args, run, trained)
        plan = self.scoring_plan(args, data, trained)
        run.score(plan, trained.checkpoint, run.subfolder("test", args.test_name))

    # What a subclass may override.

    def actions(self) -> dict[str, Action]:
        """The commands by name, each with its flags and the method that does its work."""
        # A subclass's own `fit` would ignore --warm_start_from. One that reads it declares it.
        train_flags = functools.partial(_train_flags, warm_starts=type(self).fit is Task.fit)
        return {
            "train": Action("Trains a model, or resumes its run.", train_flags, self.train),
            "evaluate": Action("Scores each new checkpoint.", _evaluate_flags, self.evaluate),
            "test": Action("Scores one checkpoint.", _test_flags, self.test),
        }

    def fit(self, args: Args, run: Run) -> None:
        """Checks the flags, claims the run, starts TensorFlow and calls `run.train`."""
        refuse_empty(args, "warm_start_from")
        record, place = run.record(), getattr(args, "warm_start_from", None)
        start = self.initial_checkpoint(place, run) if place and not record else None
        hparams = self._merged(args, record.hparams if record else start.hparams if start else {})
        has_end = args.given & {"num_steps", "max_steps", "max_minutes"}
        assert self.model_fn and self.input_fn, "Give a model_fn and an input_fn, or override fit."
        with run.claimed():
            data = self.training_data(args, hparams)
            session_config = self.start_training(args)
            from estimator_trainer.checkpoints.restore import WarmStartSettings, model_state
            from estimator_trainer.core.estimator import Estimator

            config = run.run_config(
                seed=args.seed,
                checkpoints_to_keep=args.checkpoints_to_keep,
                default_to_keep=_TO_KEEP,
                save_steps=args.save_checkpoint_steps,
                save_secs=_SAVE_SECS,
                deterministic=args.deterministic,
                session_config=session_config,
            )
            warm_start = WarmStartSettings(start.checkpoint, model_state) if start else None
            run.train(
                Estimator(self.model_fn, None, config, hparams, warm_start),
                functools.partial(self.input_fn, data=data),
                RunRecord(self.name, hparams.values()),
                steps=args.num_steps,
                max_steps=args.max_steps if has_end else self.default_steps,
                max_minutes=args.max_minutes,
                facts={"data": args.data},
            )

    def initial_checkpoint(self, place: str, run: Run) -> Trained:
        """What `--warm_start_from` names. A new run starts with its weights and its hparams."""
        return run.checkpoint_at(place)

    def training_data(self, args: Args, hparams: HParams) -> Any:
        """`input_fn`'s `data` in training. TensorFlow hasn't started, so refuse mistakes here."""
        return args.data

    def start_training(self, args: Args) -> tf.ConfigProto | None:
        """Starts TensorFlow for `fit`. Returns the session's config, or None for the default."""
        start_tensorflow(args.log)
        return None

    def held_out_data(self, args: Args) -> Any:
        """What `scoring_plan` is given. It comes before any wait, so refuse mistakes here."""
        self._merged(args, {})
        return args.data

    def scoring_plan(self, args: Args, data: Any, trained: Trained) -> ScoringPlan:
        """The model of the `trained` checkpoint, set against `data`. TensorFlow has started."""
        from estimator_trainer.core.estimator import Estimator

        assert self.model_fn and self.input_fn, "Give both functions, or override scoring_plan."
        hparams = self._merged(args, trained.hparams)
        return ScoringPlan(
            Estimator(self.model_fn, trained.folder, params=hparams),
            functools.partial(self.input_fn, data=data),
            hparams=hparams.values(),
            data_id=_data_id(self.data_paths(args)) or args.data,
        )

    def data_paths(self, args: Args) -> list[Path]:
        """The files and folders whose contents identify `--data`, a comma list of globs."""
        parts = [args.data] if os.path.exists(args.data) else args.data.split(",")
        found = ([part] if os.path.exists(part) else sorted(glob.glob(part)) for part in parts)
        return [Path(name) for names in found for name in names]

    def open_run(self, args: Args) -> Run:
        """The run that the flags name."""
        return Run(self.name, args.run_dir, renamed=self.renamed)

    def eval_folders(self, args: Args, run: Run) -> tuple[str, str]:
        """The evaluator's folder and that of its best checkpoint: `R/eval` and `R/best`.

        `--eval_name=N` makes them `R/eval_N` and `R/best_N`. Any other folder that an `--eval_dir`
        flag names holds its own `best`.
        """
        name, named_dir = getattr(args, "eval_name", None), getattr(args, "eval_dir", None)
        eval_dir = run.subfolder("eval", name)
        if named_dir and os.path.realpath(named_dir) != os.path.realpath(eval_dir):
            return named_dir, os.path.join(named_dir, "best")
        return eval_dir, run.subfolder("best", name)

    def tested_checkpoint(self, args: Args, run: Run) -> Trained:
        """The checkpoint that `test` scores."""
        return run.checkpoint(args.checkpoint_path)

    def start(self, args: Args, run: Run, tested: Trained | None) -> None:
        """Starts TensorFlow for the evaluator, or for the `tested` checkpoint."""
        start_tensorflow(args.log)

    def _merged(self, args: Args, stored: Mapping[str, Any]) -> HParams:
        return merge_hparams(
            self.hparams, stored, args.hparams, fixed=self.fixed, renamed=self.renamed
        )


def _shared_flags(flags: Flags) -> None:
    flags.path("data", None, "What the task's input_fn reads.", required=True)
    flags.path("run_dir", None, "The run's folder.", required=True)
    flags.string("hparams", "", "Overrides, as name=value,... A run remembers its own.")


def _train_flags(flags: Flags, *, warm_starts: bool) -> None:
    _shared_flags(flags)
    flags.integer("num_steps", None, "How many more steps to take.", 1)
    if warm_starts:
        flags.path("warm_start_from", None, "A run or a checkpoint whose weights start the run.")
    add_training_flags(flags, to_keep=_TO_KEEP, save_secs=_SAVE_SECS)


def _evaluate_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.string("eval_name", None, "Use RUN/eval_<this> and RUN/best_<this>, for other data.")
    add_following_flags(flags)


def _test_flags(flags: Flags) -> None:
    _shared_flags(flags)
    add_test_flags(flags)


def _data_id(named: Sequence[Path]) -> str | None:
    """The digest of these files and of all in these folders. None if there is no file."""
    below = [file for path in named if path.is_dir() for file in sorted(path.rglob("[!.]*"))]
    files = [path for path in [*named, *below] if path.is_file()]
    return digest_of_files(files) if files else None
