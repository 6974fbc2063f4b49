"""`onsets_frames_transcription_train`: training, the continuous evaluator and the test."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import estimator_trainer as et
from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from estimator_trainer.runs.flags import add_following_flags, add_training_flags, refuse_empty
from transcription.cli.run_flags import (
    add_model_flags,
    checked_config,
    named_run,
    refuse_remote_master,
)
from transcription.data.sources import list_pieces
from transcription.models.runs import default_config_of, find_trained, open_run

__all__ = ["main"]

_DEFAULT_RUN = "~/tmp/onsets_frames"
_TO_KEEP = 100
_MAGENTA_2_FLAGS = {"keep_checkpoint_max", "preprocess_examples", "eval_name", "eval_num_steps"}


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_train",
        "Trains a transcription model, follows a run with an evaluator, or tests a checkpoint.",
    )
    flags.choice("mode", "train", ("train", "eval", "test"), "What to do.")
    flags.path(
        "examples_path",
        None,
        "A folder of audio and MIDI pairs, a CSV, or TFRecords (a file, glob or name@N).",
        required=True,
    )
    flags.path("run_dir", None, f"The run's folder. With no --model_dir either: {_DEFAULT_RUN}.")
    add_model_flags(flags)

    flags.integer("num_steps", None, "More steps with --run_dir; the last with --model_dir.", 1)
    add_training_flags(flags, to_keep=_TO_KEEP, save_secs=300)
    flags.path("warm_start_from", None, "A checkpoint, a run or a bundled model to start from.")
    flags.path("eval_examples_path", None, "Data on which to choose thresholds after training.")
    flags.integer("keep_checkpoint_max", None, "Magenta 2's name for --checkpoints_to_keep.", 0)

    flags.string("eval_dir", None, "Evaluate into RUN/eval/<this>.")
    flags.string("eval_name", None, "Evaluate into RUN/eval_<this>.")
    flags.integer("eval_num_batches", None, "Score this many batches instead of all.", 0)
    flags.integer("eval_num_steps", None, "Magenta 2's name for --eval_num_batches.", 0)
    add_following_flags(flags)
    flags.string("test_name", None, "Test into RUN/test_<this>, beside other results.")

    flags.boolean("preprocess_examples", True, "Not needed: a record's schema is recognised.")
    flags.string("master", "", "Only empty or 'local'. Clusters are described in TF_CONFIG.")
    flags.integer("ps_task", 0, "Only 0. Clusters are described in TF_CONFIG.")
    flags.integer("num_ps_tasks", 0, "Only 0. Clusters are described in TF_CONFIG.")
    flags.boolean("use_tpu", False, "Only false.")
    flags.string("tpu_cluster", None, "Only empty.")
    return run_command(flags, _run, argv)


def _run(args: Args) -> None:
    _refuse_unsupported(args)
    refuse_empty(args, "run_dir", "model_dir", "checkpoint_path", "warm_start_from")
    run = named_run(args.run_dir, args.model_dir) or _default_run(args)
    config = checked_config(args, run, _expected_record(args, run))
    if et.ClusterRole.from_environment().task_type != "ps":
        list_pieces(args.examples_path)  # Refuses a wrong path before the slow start.
    if args.mode == "train" and not run.is_evaluator_task():
        with run.claimed():
            start_tensorflow(args.log, config.onednn)
            _train(args, run)
        return
    start_tensorflow(args.log, config.onednn)
    if args.mode == "test":
        _test(args, run)
    elif args.mode == "eval":
        _evaluate(args, run, args.examples_path, args.stop_when_trained)
    else:
        _evaluate(args, run, args.eval_examples_path or args.examples_path, stop_when_trained=True)


def _expected_record(args: Args, run: et.Run) -> et.RunRecord | None:
    if args.checkpoint_path:
        return find_trained(run, args.checkpoint_path).record
    if args.warm_start_from and not et.holds_checkpoint(run.train_dir):
        return find_trained(None, args.warm_start_from).record
    return run.record()


def _refuse_unsupported(args: Args) -> None:
    for name in ("use_tpu", "tpu_cluster"):
        if getattr(args, name):
            raise UserError(f"--{name}: TPUs are not supported. Leave the flag out.")
    for name in ("ps_task", "num_ps_tasks"):
        if getattr(args, name):
            raise UserError(f"--{name} is not supported. Describe a cluster in TF_CONFIG instead.")
    refuse_remote_master(args.master)
    if args.checkpoint_path and args.mode != "test":
        raise UserError(
            "--checkpoint_path is for --mode=test. To fine-tune, use --warm_start_from."
        )


def _default_run(args: Args) -> et.Run:
    return open_run(_DEFAULT_RUN, flat=bool(args.given & _MAGENTA_2_FLAGS))


def _train(args: Args, run: et.Run) -> None:
    from transcription import train_util

    num_steps, max_steps = args.num_steps, args.max_steps
    if run.flat and num_steps is not None:
        max_steps = min(num_steps, max_steps or num_steps)
        num_steps = None
    keep = (
        args.checkpoints_to_keep if args.keep_checkpoint_max is None else args.keep_checkpoint_max
    )
    given_keep: dict[str, Any] = {} if keep is None else {"checkpoints_to_keep": keep}
    train_util.train(
        run.train_dir,
        args.examples_path,
        args.hparams,
        **given_keep,
        default_to_keep=_TO_KEEP,
        num_steps=num_steps,
        config=args.config,
        default_config=default_config_of(run),
        max_steps=max_steps,
        max_minutes=args.max_minutes,
        warm_start_from=args.warm_start_from,
        eval_examples_path=args.eval_examples_path,
        seed=args.seed,
        deterministic=args.deterministic,
        save_checkpoint_steps=args.save_checkpoint_steps,
    )


def _evaluate(args: Args, run: et.Run, examples_path: str, stop_when_trained: bool) -> None:
    from transcription import train_util

    eval_dir = run.subfolder("eval", args.eval_name)
    # Evaluators of different data each keep their own best checkpoint.
    names = [args.eval_name] if args.eval_name else []
    if args.eval_dir:
        eval_dir = os.path.join(eval_dir, args.eval_dir)
        names += [part for part in PurePath(args.eval_dir).parts if part != os.sep]
    train_util.evaluate(
        run.train_dir,
        eval_dir,
        examples_path,
        args.hparams,
        args.eval_num_batches or args.eval_num_steps,
        config=args.config,
        default_config=default_config_of(run),
        best_dir=run.subfolder("best", "_".join(names)),
        interval_secs=args.eval_interval_secs,
        timeout_secs=args.timeout,
        stop_when_trained=stop_when_trained,
    )


def _test(args: Args, run: et.Run) -> None:
    from transcription import train_util

    train_util.test(
        find_trained(run, args.checkpoint_path).checkpoint,
        run.subfolder("test", args.test_name),
        args.examples_path,
        args.hparams,
        args.eval_num_batches or args.eval_num_steps,
        config=args.config,
        default_config=default_config_of(run),
    )


if __name__ == "__main__":
    sys.exit(main())
