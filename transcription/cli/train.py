"""`onsets_frames_transcription_train`: the transcription task, with the original's flags."""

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
from transcription.cli.model_flags import (
    add_model_flags,
    bundled_model,
    checked_config,
    named_run,
    refuse_remote_master,
)
from transcription.models.configs import choose_config
from transcription.models.runs import (
    BEST_METRIC,
    TASK_NAME,
    default_config_of,
    explaining_mismatch,
    find_trained,
    open_run,
    resolve_model,
)
from transcription.sources.listing import list_pieces

_DEFAULT_RUN = "~/tmp/onsets_frames"
_TO_KEEP = 100
_MAGENTA_2_FLAGS = {"keep_checkpoint_max", "preprocess_examples", "eval_name", "eval_num_steps"}


class TranscriptionTask(et.Task):
    """`--mode` names the action, as in the original."""

    def main(self, argv: Sequence[str] | None = None) -> int:
        return run_command(_flags(), self._run_mode, argv)

    def _run_mode(self, args: Args) -> None:
        _refuse_unsupported(args)
        refuse_empty(args, "run_dir", "model_dir", "warm_start_from")
        expected = choose_config(args.config or default_config_of(self.open_run(args)))
        with explaining_mismatch(expected.name):
            {"train": self.train, "eval": self.evaluate, "test": self.test}[args.mode](args)

    def open_run(self, args: Args) -> et.Run:
        is_flat = bool(args.given & _MAGENTA_2_FLAGS)
        return named_run(args.run_dir, args.model_dir) or open_run(_DEFAULT_RUN, flat=is_flat)

    def fit(self, args: Args, run: et.Run) -> None:
        warm_start = bundled_model(args, args.warm_start_from)
        if et.holds_checkpoint(run.train_dir):
            warm_start = None
        elif args.warm_start_from:
            warm_start = find_trained(None, args.warm_start_from)
        config = checked_config(args, run, warm_start.record if warm_start else run.record())
        if et.ClusterRole.from_environment().task_type != "ps":
            list_pieces(args.examples_path)  # Refuses a wrong path before the slow start.
        num_steps, max_steps = args.num_steps, args.max_steps
        if run.flat and num_steps is not None:
            max_steps, num_steps = min(num_steps, max_steps or num_steps), None
        keep: dict[str, Any] = {}
        for name in sorted(args.given & {"checkpoints_to_keep", "keep_checkpoint_max"}):
            keep["checkpoints_to_keep"] = getattr(args, name)
        with run.claimed():
            start_tensorflow(args.log, config.onednn)
            from transcription import train_util

            train_util.train(
                run,
                args.examples_path,
                args.hparams,
                **keep,
                default_to_keep=_TO_KEEP,
                num_steps=num_steps,
                config=args.config,
                default_config=default_config_of(run),
                max_steps=max_steps,
                max_minutes=args.max_minutes,
                warm_start_from=warm_start,
                eval_examples_path=args.eval_examples_path,
                seed=args.seed,
                deterministic=args.deterministic,
                save_checkpoint_steps=args.save_checkpoint_steps,
                allow_misaligned_labels=args.allow_misaligned_labels,
            )

    def held_out_data(self, args: Args) -> str:
        data = (args.mode == "train" and args.eval_examples_path) or args.examples_path
        list_pieces(data, _split(args))
        return data

    def scoring_plan(self, args: Args, data: str, trained: et.Trained) -> et.ScoringPlan:
        from transcription.scoring.plan import check_test_dir, scoring_plan

        run = self.open_run(args)
        if args.mode == "test":
            check_test_dir(run.subfolder("test", args.test_name), data)
        model = resolve_model(trained, args.config, args.hparams, default_config_of(run))
        return scoring_plan(model, data, _split(args), args.eval_num_batches or args.eval_num_steps)

    def eval_folders(self, args: Args, run: et.Run) -> tuple[str, str]:
        """Here `--eval_dir` is a folder below `R/eval`, and its parts name the best folder."""
        eval_dir, names = run.subfolder("eval", args.eval_name), [args.eval_name]
        if args.eval_dir:
            eval_dir = os.path.join(eval_dir, args.eval_dir)
            names += [part for part in PurePath(args.eval_dir).parts if part != os.sep]
        return eval_dir, run.subfolder("best", "_".join(filter(None, names)))

    def tested_checkpoint(self, args: Args, run: et.Run) -> et.Trained:
        """With `--model`, a folder that holds no run may be named to get the figures."""
        is_run = (args.run_dir or args.model_dir) and et.holds_checkpoint(run.train_dir)
        bundled = bundled_model(args, is_run or args.checkpoint_path)
        return bundled or find_trained(run, args.checkpoint_path)

    def start(self, args: Args, run: et.Run, tested: et.Trained | None) -> None:
        config = checked_config(args, run, tested.record if tested else run.record())
        start_tensorflow(args.log, config.onednn)


TASK = TranscriptionTask(TASK_NAME, best_metric=BEST_METRIC, higher_is_better=True)
main = TASK.main


def _flags() -> Flags:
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
    flags.boolean(
        "allow_misaligned_labels",
        False,
        "Train even on labels that are misaligned with their audio.",
    )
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
    return flags


def _split(args: Args) -> str:
    return "test" if args.mode == "test" else "validation"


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
    if args.model is not None and args.mode == "eval":
        raise UserError("The evaluator follows a run. To score --model, use --mode=test.")


if __name__ == "__main__":
    sys.exit(main())
