"""`estimator_trainer_distill`: the distillation task and its commands.

Modules that need TensorFlow are imported where they are used, after the flags have been checked.
"""

from __future__ import annotations

import itertools
import logging
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import estimator_trainer as et
from estimator_trainer.cli.command import Action
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.distillation import settings
from estimator_trainer.recipes.distillation.settings import read_settings
from estimator_trainer.recipes.embeddings.files import record_paths
from estimator_trainer.recipes.manifests import read_manifest
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    add_test_flags,
    refuse_empty,
)
from estimator_trainer.writing import check_output_folder

if TYPE_CHECKING:
    from estimator_trainer.recipes.distillation.input_fn import Clips

_log = logging.getLogger("estimator_trainer")

_MODES = ("live", "precomputed_targets", "precomputed_frontend_and_targets")
_TIMEOUT_SECS = 7200
_EVAL_BATCH_SIZE = 64
# FRILL's default run has 1,000 steps, and saves every 10.
_SAVE_STEPS, _CHECKPOINTS_PER_RUN = 10, 100


class Distillation(et.Task):
    def actions(self) -> dict[str, Action]:
        return {
            "prepare": Action("Writes the records of each input mode.", _prepare_flags, _prepare),
            "train": Action("Trains a student, or resumes its run.", _train_flags, self.train),
            "eval": Action("Follows a run, or scores it once.", _eval_flags, self.evaluate),
            "test": Action("Scores one checkpoint.", _test_flags, self.test),
            "export": Action("Writes a SavedModel and a TFLite model.", _export_flags, _export),
        }

    def fit(self, args: Args, run: et.Run) -> None:
        hp = read_settings(args, run.record())
        paths = record_paths(args.file_pattern, "--file_pattern")
        with run.claimed():
            start_tensorflow(args.log)
            from estimator_trainer.recipes.distillation.input_fn import Clips
            from estimator_trainer.recipes.distillation.model_fn import model_fn

            clips = Clips(paths, hp)
            epoch_steps = hp.num_epochs and math.ceil(
                hp.num_epochs * len(clips) / hp.train_batch_size
            )
            max_steps = min(filter(None, (hp.training_steps, epoch_steps)), default=None)
            config = run.run_config(
                seed=hp.seed,
                checkpoints_to_keep=hp.checkpoint_max_to_keep,
                save_steps=_save_steps(hp, max_steps),
                save_secs=60 * (hp.max_minutes or 1) / _CHECKPOINTS_PER_RUN,
                save_summary_steps=1,
                log_step_count_steps=None,
                deterministic=args.deterministic,
            )
            estimator = et.Estimator(model_fn, config=config, params=hp)
            if args.debug:
                _try_out(estimator, clips, hp)
                return
            run.train(
                estimator,
                clips.training_input_fn(),
                et.RunRecord(self.name, hp.values()),
                max_steps=max_steps,
                max_minutes=hp.max_minutes,
                facts={"data": args.file_pattern},
            )

    def held_out_data(self, args: Args) -> Sequence[Path]:
        return record_paths(args.file_pattern, "--file_pattern")

    def scoring_plan(self, args: Args, data: Sequence[Path], trained: et.Trained) -> et.ScoringPlan:
        from estimator_trainer.recipes.distillation.input_fn import Clips
        from estimator_trainer.recipes.distillation.model_fn import model_fn

        hp = read_settings(args, trained.record)
        # A cluster's evaluator has only the flags of `train`.
        return et.ScoringPlan(
            et.Estimator(model_fn, trained.folder, params=hp),
            Clips(data, hp).ordered_input_fn(getattr(args, "batch_size", _EVAL_BATCH_SIZE)),
            getattr(args, "take_fixed_data", None),
            hp.values(),
            data_id=[et.digest_of_files(data), hp.min_length, hp.pad_short_clips, hp.output_key],
        )


TASK = Distillation(
    "distillation",
    best_metric="mse",
    program="estimator_trainer_distill",
    description="Trains a small network to give a large one's audio embeddings.",
    eval_scores_once=True,
)
main = TASK.main


def _save_steps(hp: et.HParams, max_steps: int | None) -> int | None:
    """Where all checkpoints are kept, a long run saves less often. None is by the clock."""
    if hp.measurement_store_interval or hp.checkpoint_max_to_keep:
        return hp.measurement_store_interval or _SAVE_STEPS
    return max(_SAVE_STEPS, max_steps // _CHECKPOINTS_PER_RUN) if max_steps else None


def _prepare_flags(flags: Flags) -> None:
    flags.paths("manifest", "CSV files, lists or folders of audio; a comma list.", required=True)
    flags.path("output_dir", None, "Gets MODE/<manifest's stem>.tfrecord.", required=True)
    flags.path("teacher_model_hub", None, "A SavedModel folder, or YAMNet's .tflite file.")
    flags.string("output_key", "embedding", "Which of its outputs is the target.")
    flags.string("modes", ",".join(_MODES), "Which records to write.")
    flags.integer("varied_copies", 0, "Augmented copies of each clip, for a small training set.", 0)
    flags.integer("min_length", 16000, "How many samples a target is computed from.", 1)
    flags.alias("ml", "min_length")
    flags.boolean("pad_short_clips", True, "Pad a shorter clip with zeros, instead of dropping it.")


def _run_flags(flags: Flags) -> None:
    flags.path("run_dir", None, "The run's folder.", required=True)
    flags.alias("logdir", "run_dir")
    settings.add_student_flags(flags)
    settings.add_training_flags(flags)  # The original's evaluator takes them too.


def _train_flags(flags: Flags) -> None:
    _run_flags(flags)
    settings.add_input_flags(flags)
    add_deterministic_flag(flags)
    flags.boolean("debug", False, "Try the data, the model and the restore, and train nothing.")


def _scoring_flags(flags: Flags) -> None:
    _run_flags(flags)
    settings.add_input_flags(flags)
    flags.integer(
        "batch_size", _EVAL_BATCH_SIZE, "Examples in a batch. The metrics don't depend on it.", 1
    )
    flags.integer("take_fixed_data", None, "Score this many batches instead of all.", 1)


def _eval_flags(flags: Flags) -> None:
    _scoring_flags(flags)
    flags.string("eval_name", None, "Use RUN/eval_<this> and RUN/best_<this>, for other data.")
    flags.path("eval_dir", None, "Where the metrics go. The default is RUN/eval.")
    add_follow_or_score_flags(flags, timeout_secs=_TIMEOUT_SECS)


def _test_flags(flags: Flags) -> None:
    _scoring_flags(flags)
    add_test_flags(flags)


def _export_flags(flags: Flags) -> None:
    _run_flags(flags)
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")
    flags.path("output_dir", None, "Where the models go. The default is RUN/export.")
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
    from estimator_trainer.recipes.distillation.records import is_of_other_manifest, write_records
    from estimator_trainer.recipes.embeddings.teachers import load_teacher

    teacher = load_teacher(args.teacher_model_hub, args.output_key) if needs_teacher else None
    for path, recordings in zip(map(Path.resolve, paths), manifests, strict=True):
        # Relative, so that the manifest and its records can move together.
        manifest = os.fsencode(os.path.relpath(path, folder.resolve()))
        for number in itertools.count(1):
            name = f"{path.stem}_{number}.tfrecord" if number > 1 else f"{path.stem}.tfrecord"
            if not any(
                is_of_other_manifest(folder / m / name, manifest, recordings) for m in _MODES
            ):
                break
        if number > 1:
            _log.warning("%s.tfrecord is another manifest's, so %s gets %s.", path.stem, path, name)
        files = {mode: folder / mode / name for mode in modes}
        write_records(
            manifest,
            recordings,
            files,
            teacher,
            args.min_length,
            args.pad_short_clips,
            args.varied_copies,
        )


def _export(args: Args) -> None:
    """Writes `saved_model`, for any batch and length, and `student.tflite`, for one clip."""
    refuse_empty(args, "checkpoint_path", "output_dir")
    run = TASK.open_run(args)
    checkpoint, record = run.checkpoint(args.checkpoint_path)
    hp = read_settings(args, record)
    folder = check_output_folder(args.output_dir or run.subfolder("export"), "--output_dir")
    start_tensorflow(args.log)
    import tensorflow.compat.v1 as tf

    from estimator_trainer.recipes.distillation.model_fn import model_fn
    from estimator_trainer.recipes.distillation.student import FULL_SHARE

    if hp.compression_op and (share := tf.train.load_variable(checkpoint, FULL_SHARE)) > 0:
        _log.warning(
            "Compression is only %.0f%% phased in, and the export has only the low-rank factors. "
            "Train for longer.",
            100 * (1 - share),
        )

    def predictor(shape: list[int | None], keys: list[str] | None = None) -> et.Predictor:
        signature = {"samples": tf.TensorSpec(shape)}
        return et.Predictor(model_fn, signature, checkpoint, params=hp, predict_keys=keys)

    with predictor([None, None]) as student:
        student.export_saved_model(folder / "saved_model", replace=True)
    quantize = args.quantize or hp.quantize_aware_training
    # Given the simulated rounding, the converter would leave the whole trunk in floats.
    hp.quantize_aware_training = False
    with predictor([1, hp.min_length], ["embedding"]) as student:
        student.export_tflite(folder / "student.tflite", quantize=quantize)
    _log.info("Exported %s to %s.", checkpoint, folder)


def _try_out(estimator: et.Estimator, clips: Clips, hp: et.HParams) -> None:
    """Builds the training graph, and restores and scores one batch. The run is left as it is."""
    import tensorflow.compat.v1 as tf

    from estimator_trainer.recipes.distillation.model_fn import model_fn

    with tf.Graph().as_default():
        features, labels = tf.data.make_one_shot_iterator(clips.ordered_input_fn(1)()).get_next()
        model_fn(features, labels, et.ModeKeys.TRAIN, hp)
    with tempfile.TemporaryDirectory() as scratch:
        estimator.evaluate(clips.training_input_fn(), steps=1, output_dir=scratch)
    _log.info("The data and the model are in order. Nothing was trained.")


if __name__ == "__main__":
    sys.exit(main())
