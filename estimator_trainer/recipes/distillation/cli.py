"""`estimator_trainer_distill`: prepare, train, eval and export."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import estimator_trainer as et
from estimator_trainer.cli.command import Action, run_actions
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.files import distinct_names
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.distillation import settings
from estimator_trainer.recipes.distillation.settings import RECIPE, read_settings
from estimator_trainer.recipes.embeddings.files import record_paths
from estimator_trainer.recipes.manifests import read_manifest
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    follow_or_score,
    refuse_empty,
)
from estimator_trainer.writing import check_output_folder

__all__ = ["main"]

_MODES = ("live", "precomputed_targets", "precomputed_frontend_and_targets")
_TIMEOUT_SECS = 7200
_EVAL_BATCH_SIZE = 64


def main(argv: Sequence[str] | None = None) -> int:
    actions = {
        "prepare": Action("Writes the records of each input mode.", _prepare_flags, _prepare),
        "train": Action("Trains a student, or resumes its run.", _train_flags, _train),
        "eval": Action("Follows a run, or scores it once.", _eval_flags, _evaluate),
        "export": Action("Writes a SavedModel and a TFLite model.", _export_flags, _export),
    }
    description = "Trains a small network to give a large one's audio embeddings."
    return run_actions("estimator_trainer_distill", description, actions, argv)


def _prepare_flags(flags: Flags) -> None:
    flags.paths("manifest", "CSV files, lists or folders of audio; a comma list.", required=True)
    flags.path("output_dir", None, "Gets MODE/<manifest's stem>.tfrecord.", required=True)
    flags.path("teacher_model_hub", None, "A SavedModel folder, or YAMNet's .tflite file.")
    flags.string("output_key", "embedding", "Which of its outputs is the target.")
    flags.string("modes", ",".join(_MODES), "Which records to write.")
    flags.integer("varied_copies", 0, "For a small training set: more records of each clip.", 0)
    flags.integer("min_length", 16000, "How many samples a target is computed from.", 1)
    flags.alias("ml", "min_length")
    flags.boolean("pad_short_clips", True, "Pad a shorter clip with zeros, instead of dropping it.")


def _run_flags(flags: Flags) -> None:
    flags.path("logdir", None, "The run's folder.", required=True)
    settings.add_student_flags(flags)
    settings.add_training_flags(flags)  # The original's evaluator takes them too.


def _train_flags(flags: Flags) -> None:
    _run_flags(flags)
    settings.add_input_flags(flags)
    add_deterministic_flag(flags)
    flags.boolean("debug", False, "Try the data, the model and the restore, and train nothing.")


def _eval_flags(flags: Flags) -> None:
    _run_flags(flags)
    settings.add_input_flags(flags)
    flags.path("eval_dir", None, "Where the figures go. The default is LOGDIR/eval.")
    flags.integer(
        "batch_size", _EVAL_BATCH_SIZE, "Examples in a batch. The figures don't depend on it.", 1
    )
    flags.integer("take_fixed_data", None, "Score this many batches instead of all.", 1)
    add_follow_or_score_flags(flags, timeout_secs=_TIMEOUT_SECS)


def _export_flags(flags: Flags) -> None:
    _run_flags(flags)
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")
    flags.path("output_dir", None, "Where the models go. The default is LOGDIR/export.")
    flags.boolean("quantize", False, "Store the TFLite weights in 8 bits, as --qat does anyway.")


def _prepare(args: Args) -> None:
    modes = [mode.strip().lower() for mode in args.modes.split(",")]
    if not set(modes) <= set(_MODES):
        raise UserError(f"--modes={args.modes} must be a comma list from {', '.join(_MODES)}.")
    needs_teacher = set(modes) != {"live"}
    if needs_teacher and not args.teacher_model_hub:
        raise UserError("Targets need --teacher_model_hub. Give it, or --modes=live.")
    folder = check_output_folder(args.output_dir, "--output_dir")
    paths = expand_list(args.manifest, "--manifest")
    manifests = list(map(read_manifest, paths))
    start_tensorflow(args.log)
    from estimator_trainer.recipes.distillation.records import write_records
    from estimator_trainer.recipes.embeddings.teachers import load_teacher

    teacher = load_teacher(args.teacher_model_hub, args.output_key) if needs_teacher else None
    stems = distinct_names([path.resolve().stem for path in paths])
    for stem, recordings in zip(stems, manifests, strict=True):
        files = {mode: folder / mode / f"{stem}.tfrecord" for mode in modes}
        write_records(
            recordings, files, teacher, args.min_length, args.pad_short_clips, args.varied_copies
        )


def _train(args: Args) -> None:
    run = _open_run(args)
    hp = read_settings(args, run.record())
    paths = record_paths(args.file_pattern, "--file_pattern")
    with run.claimed():
        start_tensorflow(args.log)
        from estimator_trainer.recipes.distillation import jobs

        if run.is_evaluator_task():
            eval_dir, following = run.subfolder("eval"), et.Following(stop_when_trained=True)
            make_plan = functools.partial(_scoring_plan, args, paths, _EVAL_BATCH_SIZE, None)
            run.follow(make_plan, eval_dir, _best(eval_dir), following)
        else:
            jobs.train(args, run, hp, paths)


def _evaluate(args: Args) -> None:
    run, paths = _open_run(args), record_paths(args.file_pattern, "--file_pattern")
    eval_dir = args.eval_dir or run.subfolder("eval")
    make_plan = functools.partial(_scoring_plan, args, paths, args.batch_size, args.take_fixed_data)
    start_tensorflow(args.log)
    follow_or_score(args, run, make_plan, eval_dir, _best(eval_dir))


def _export(args: Args) -> None:
    refuse_empty(args, "checkpoint_path", "output_dir")
    run = _open_run(args)
    trained = run.checkpoint(args.checkpoint_path)
    hp = read_settings(args, trained.record)
    folder = check_output_folder(args.output_dir or run.subfolder("export"), "--output_dir")
    start_tensorflow(args.log)
    from estimator_trainer.recipes.distillation import jobs

    jobs.export(hp, trained.checkpoint, folder, args.quantize)


def _open_run(args: Args) -> et.Run:
    return et.Run(RECIPE, args.logdir, flat=True)


def _scoring_plan(
    args: Args, paths: Sequence[Path], batch_size: int, steps: int | None, trained: et.Trained
) -> et.ScoringPlan:
    from estimator_trainer.recipes.distillation import jobs

    hp = read_settings(args, trained.record)
    return jobs.scoring_plan(hp, paths, trained.folder, batch_size, steps)


def _best(eval_dir: str) -> et.BestCheckpoint:
    return et.BestCheckpoint(os.path.join(eval_dir, "best"), "mse")


if __name__ == "__main__":
    sys.exit(main())
