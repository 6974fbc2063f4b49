"""`estimator_trainer_distill`: prepare, train, eval and export."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.cli.command import Action, run_actions
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.files import distinct_names
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.errors import UserError
from estimator_trainer.recipes import runs
from estimator_trainer.recipes.distillation import settings
from estimator_trainer.recipes.distillation.settings import RECIPE, read_settings
from estimator_trainer.recipes.embeddings.files import record_paths
from estimator_trainer.recipes.manifests import read_manifest

__all__ = ["main"]

_MODES = ("live", "precomputed_targets", "precomputed_frontend_and_targets")
_TIMEOUT_SECS = 7200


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
    flags.boolean("debug", False, "Try the data, the model and the restore, and train nothing.")


def _eval_flags(flags: Flags) -> None:
    _run_flags(flags)
    settings.add_input_flags(flags)
    flags.path("eval_dir", None, "Where the figures go. The default is LOGDIR/eval.")
    flags.integer("batch_size", 64, "Examples in a batch. The figures don't depend on it.", 1)
    flags.integer("take_fixed_data", None, "Score this many batches instead of all.", 1)
    runs.add_evaluation_flags(flags, _TIMEOUT_SECS)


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
    paths = expand_list(args.manifest, "--manifest")
    manifests = list(map(read_manifest, paths))
    start_tensorflow(args.log)
    from estimator_trainer.recipes.distillation.records import write_records
    from estimator_trainer.recipes.embeddings.teachers import load_teacher

    teacher = load_teacher(args.teacher_model_hub, args.output_key) if needs_teacher else None
    stems = distinct_names([path.resolve().stem for path in paths])
    for stem, recordings in zip(stems, manifests, strict=True):
        files = {mode: Path(args.output_dir, mode, f"{stem}.tfrecord") for mode in modes}
        write_records(
            recordings, files, teacher, args.min_length, args.pad_short_clips, args.varied_copies
        )


def _train(args: Args) -> None:
    hp = read_settings(args, runs.stored_record(Path(args.logdir), RECIPE))
    paths = record_paths(args.file_pattern, "--file_pattern")
    with runs.holding(Path(args.logdir), args.log):
        from estimator_trainer.recipes.distillation import jobs

        jobs.train(args, hp, paths)


def _evaluate(args: Args) -> None:
    paths = record_paths(args.file_pattern, "--file_pattern")
    trained = runs.trained_for_evaluation(args, Path(args.logdir), RECIPE)
    from estimator_trainer.recipes.distillation import jobs

    jobs.evaluate(args, read_settings(args, trained.record), paths, trained.checkpoint)


def _export(args: Args) -> None:
    start_tensorflow(args.log)
    from estimator_trainer.recipes.distillation import jobs

    trained = runs.find_trained(args.checkpoint_path or args.logdir, RECIPE)
    folder = Path(args.output_dir or Path(args.logdir, "export"))
    jobs.export(read_settings(args, trained.record), trained.checkpoint, folder, args.quantize)


if __name__ == "__main__":
    sys.exit(main())
