"""The flags that the tasks' commands share, and what they stand for."""

from collections.abc import Callable

from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.runs.evaluator import Following, ScoringPlan
from estimator_trainer.runs.figures import BestCheckpoint
from estimator_trainer.runs.run import Run
from estimator_trainer.runs.settings import Trained

__all__ = [
    "add_deterministic_flag",
    "add_follow_or_score_flags",
    "add_following_flags",
    "add_test_flags",
    "add_training_flags",
    "follow_or_score",
    "following_of",
    "refuse_empty",
]


def add_training_flags(flags: Flags, *, to_keep: int, save_secs: float) -> None:
    """The limits, the seed and the saving of `Run.train` and `Run.run_config`.

    The help names `to_keep` and `save_secs` as the defaults.
    """
    flags.integer("max_steps", None, "The step at which training ends.", 1)
    flags.number("max_minutes", None, "How long to train.", 0)
    flags.integer("seed", None, "Seeds initial weights, shuffling and dropout. A run keeps it.", 0)
    add_deterministic_flag(flags)
    flags.integer(
        "save_checkpoint_steps", None, f"Save at this interval, not every {save_secs:g} s.", 1
    )
    flags.integer(
        "checkpoints_to_keep",
        None,
        f"How many checkpoints to keep; 0 keeps all. The run's own number, or else {to_keep}.",
        0,
    )


def add_deterministic_flag(flags: Flags) -> None:
    flags.boolean("deterministic", False, "Give the same weights on every run, resumed or not.")


def add_following_flags(flags: Flags, *, interval_secs: float = 60) -> None:
    """The flags of an evaluator that goes on until it is told otherwise. See `following_of`."""
    flags.number("timeout", None, "Stop evaluating after these seconds with no new checkpoint.", 0)
    _add_interval_and_stop_flags(flags, interval_secs)


def following_of(args: Args) -> Following:
    """What the flags of `add_following_flags` say."""
    return Following(args.eval_interval_secs, args.timeout, args.stop_when_trained)


def add_test_flags(flags: Flags) -> None:
    """The flags that `Task.test` reads."""
    flags.string("test_name", None, "Write into RUN/test_<this>, beside other results.")
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")


def add_follow_or_score_flags(flags: Flags, *, timeout_secs: float = 0) -> None:
    """The flags of a command that is both the evaluator and the test. See `follow_or_score`."""
    flags.path("checkpoint_path", None, "Score this checkpoint, once, instead of the run's newest.")
    flags.number(
        "timeout",
        timeout_secs,
        "Follow the run until these seconds pass with no new checkpoint. 0 scores once.",
        0,
    )
    _add_interval_and_stop_flags(flags, 0)


def follow_or_score(
    args: Args,
    run: Run,
    make_plan: Callable[[Trained], ScoringPlan],
    eval_dir: str,
    best: BestCheckpoint,
) -> None:
    """`Run.follow` or `Run.score`, as the flags of `add_follow_or_score_flags` say."""
    refuse_empty(args, "checkpoint_path")
    if args.checkpoint_path or not (args.timeout or args.stop_when_trained):
        trained = run.checkpoint(args.checkpoint_path)
        run.score(make_plan(trained), trained.checkpoint, eval_dir)
    else:
        following = following_of(args)._replace(timeout_secs=args.timeout or None)
        run.follow(make_plan, eval_dir, best, following)


def refuse_empty(args: Args, *names: str) -> None:
    """Refuses `--name=`, which an unset shell variable gives, where a default would take over."""
    for name in names:
        if getattr(args, name, None) == "":
            raise UserError(f"--{name} is empty. Give it a value, or leave the flag out.")


def _add_interval_and_stop_flags(flags: Flags, interval_secs: float) -> None:
    flags.boolean("stop_when_trained", False, "Follow the run until its trainer has ended.")
    flags.number(
        "eval_interval_secs", interval_secs, "The least time from one evaluation to the next.", 0
    )
