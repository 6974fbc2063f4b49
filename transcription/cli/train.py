"""`onsets_frames_transcription_train`: training, the continuous evaluator and the test."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import estimator_trainer as et
from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from transcription.cli.run_flags import (
    add_model_flags,
    checked_config,
    named_run,
    refuse_remote_master,
)
from transcription.data.sources import list_pieces
from transcription.models.runs import RunFolders

__all__ = ["main"]

_DEFAULT_RUN = "~/tmp/onsets_frames"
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
    flags.integer("max_steps", None, "The step at which training ends.", 1)
    flags.number("max_minutes", None, "How long to train.", 0)
    flags.path("warm_start_from", None, "A checkpoint, a run or 'bundled' to start a new run from.")
    flags.path("eval_examples_path", None, "Data on which to choose thresholds after training.")
    flags.integer("seed", None, "Seeds the weights, the data order, augmentation and dropout.", 0)
    flags.boolean("deterministic", False, "Give the same weights on every run, resumed or not.")
    flags.integer("save_checkpoint_steps", None, "Save at this interval, not every 300 s.", 1)
    flags.integer("checkpoints_to_keep", 100, "How many checkpoints to keep; 0 keeps all.", 0)
    flags.integer("keep_checkpoint_max", None, "Magenta 2's name for --checkpoints_to_keep.", 0)

    flags.string("eval_dir", None, "Evaluate into RUN/eval/<this>.")
    flags.string("eval_name", None, "Evaluate into RUN/eval_<this>.")
    flags.integer("eval_num_batches", None, "Score this many batches instead of all.", 0)
    flags.integer("eval_num_steps", None, "Magenta 2's name for --eval_num_batches.", 0)
    flags.number("eval_interval_secs", 60, "The least time from one evaluation to the next.", 0)
    flags.number("timeout", None, "Stop evaluating after these seconds with no new checkpoint.", 0)
    flags.boolean("stop_when_trained", False, "Stop evaluating once the trainer has ended.")

    flags.boolean("preprocess_examples", True, "Not needed: a record's schema is recognised.")
    flags.string("master", "", "Only empty or 'local'. Clusters are described in TF_CONFIG.")
    flags.integer("ps_task", 0, "Only 0. Clusters are described in TF_CONFIG.")
    flags.integer("num_ps_tasks", 0, "Only 0. Clusters are described in TF_CONFIG.")
    flags.boolean("use_tpu", False, "Only false.")
    flags.string("tpu_cluster", None, "Only empty.")
    return run_command(flags, _run, argv)


def _run(args: Args) -> None:
    _refuse_unsupported(args)
    run = named_run(args.run_dir, args.model_dir) or _default_run(args)
    is_new = not et.holds_checkpoint(run.checkpoints())
    config = checked_config(
        args, run, args.checkpoint_path or (args.warm_start_from if is_new else None)
    )
    role = et.ClusterRole.from_environment()
    if role.task_type != "ps":
        list_pieces(args.examples_path)  # Refuses a wrong path before the slow start.
    # Claimed before the slow start, so that an evaluator started with us knows we are coming.
    claims = args.mode == "train" and role.is_chief
    with et.claim_run(run.checkpoints()) if claims else contextlib.nullcontext():
        start_tensorflow(args.log, config.onednn)
        if args.mode == "test":
            _test(args, run)
        elif args.mode == "eval":
            _evaluate(args, run, args.examples_path, args.stop_when_trained)
        elif role.task_type == "evaluator":
            _evaluate(args, run, args.eval_examples_path or args.examples_path, True)
        else:
            _train(args, run)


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


def _default_run(args: Args) -> RunFolders:
    layout = RunFolders.of_model_dir if args.given & _MAGENTA_2_FLAGS else RunFolders.of_run_dir
    return layout(os.path.expanduser(_DEFAULT_RUN))


def _train(args: Args, run: RunFolders) -> None:
    from transcription import train_util

    num_steps, max_steps = args.num_steps, args.max_steps
    if run.train == run.root and num_steps is not None:
        max_steps = min(num_steps, max_steps or num_steps)
        num_steps = None
    keep = args.keep_checkpoint_max
    train_util.train(
        run.checkpoints(),
        args.examples_path,
        args.hparams,
        checkpoints_to_keep=args.checkpoints_to_keep if keep is None else keep,
        num_steps=num_steps,
        config=args.config,
        default_config=run.default_config,
        max_steps=max_steps,
        max_minutes=args.max_minutes,
        warm_start_from=args.warm_start_from,
        eval_examples_path=args.eval_examples_path,
        seed=args.seed,
        deterministic=args.deterministic,
        save_checkpoint_steps=args.save_checkpoint_steps,
    )


def _evaluate(args: Args, run: RunFolders, examples_path: str, stop_when_trained: bool) -> None:
    from transcription import train_util

    eval_dir = run.root / "_".join(filter(None, ["eval", args.eval_name])) / (args.eval_dir or "")
    # Evaluators of different data each keep their own best checkpoint.
    best_name = "_".join(filter(None, ["best", args.eval_name, Path(args.eval_dir or "").name]))
    train_util.evaluate(
        run.checkpoints(),
        eval_dir,
        examples_path,
        args.hparams,
        args.eval_num_batches or args.eval_num_steps,
        config=args.config,
        default_config=run.default_config,
        best_dir=run.root / best_name,
        interval_secs=args.eval_interval_secs,
        timeout_secs=args.timeout,
        stop_when_trained=stop_when_trained,
    )


def _test(args: Args, run: RunFolders) -> None:
    from transcription import train_util

    train_util.test(
        run.find_checkpoint(args.checkpoint_path),
        run.root / "test",
        args.examples_path,
        args.hparams,
        args.eval_num_batches or args.eval_num_steps,
        config=args.config,
        default_config=run.default_config,
    )


if __name__ == "__main__":
    sys.exit(main())
