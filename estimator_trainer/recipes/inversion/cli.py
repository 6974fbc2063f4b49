"""`estimator_trainer_invert`: the inversion task and its commands.

Modules that need TensorFlow are imported where they are used, after the flags have been checked.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import estimator_trainer as et
from estimator_trainer.cli.command import Action
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.files import find_files, safe_name
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.embeddings.files import record_paths
from estimator_trainer.recipes.inversion.layers import LAYER_NAMES
from estimator_trainer.recipes.manifests import Recording, read_manifests
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    add_test_flags,
)
from estimator_trainer.runs.settings import hparams_from_flags
from estimator_trainer.writing import check_output_folder

if TYPE_CHECKING:
    from estimator_trainer.recipes.inversion.input_fn import Tracks

_log = logging.getLogger("estimator_trainer")

_RECORDS = "A folder of records, or a comma list of files and globs."
_SUMMARY_STEPS = 10
_LOG_STEPS = 50
#: The weights depend on these. The last two come from the records.
_FIXED = ("layer_name", "dense_units", "shape", "log_offset")
_FREE = (
    *("embedding_generator", "batch_size", "buffer_size", "seed"),
    *("generator_lr", "discriminator_lr", "lr_schedule", "adv_loss_weight", "l1_loss_weight"),
    *("validation_epochs", "save_checkpoint_steps"),
)
_LIMITS = ("epochs", "max_minutes")


class Inversion(et.Task):
    def actions(self) -> dict[str, Action]:
        return {
            "prepare": Action(
                "Writes records of patches and activations.", _prepare_flags, _prepare
            ),
            "train": Action(
                "Trains and exports a generator, or resumes.", _train_flags, self.train
            ),
            "eval": Action("Scores a run on records, or follows it.", _eval_flags, self.evaluate),
            "test": Action("Scores one checkpoint.", _test_flags, self.test),
            "listen": Action("Turns records' activations into wav files.", _listen_flags, _listen),
        }

    def fit(self, args: Args, run: et.Run) -> None:
        hp = _hparams(args, run.record())
        paths = record_paths(args.tfrecord_path_train, "--tfrecord_path_train")
        held_out = self.held_out_data(args)
        exports = check_output_folder(args.saved_model_path, "--saved_model_path")
        losses = "_".join(name for name in ("l1", "adv") if hp.get(f"{name}_loss_weight"))
        export_dir = exports / f"{safe_name(hp.embedding_generator)}_{hp.layer_name}" / losses
        check_output_folder(export_dir, "--saved_model_path")
        with run.claimed():
            self.start(args, run, None)
            _train(args, run, hp, paths, held_out, export_dir)

    def held_out_data(self, args: Args) -> Sequence[Path]:
        return record_paths(args.tfrecord_path_val, "--tfrecord_path_val")

    def scoring_plan(self, args: Args, data: Sequence[Path], trained: et.Trained) -> et.ScoringPlan:
        from estimator_trainer.recipes.inversion.input_fn import Tracks
        from estimator_trainer.recipes.inversion.model_fn import model_fn

        hp = _hparams(args, trained.record)
        tracks = Tracks(data, hp.layer_name)
        _check_fit(tracks, hp, "--tfrecord_path_val")
        return et.ScoringPlan(
            et.Estimator(model_fn, trained.folder, params=hp),
            tracks.validation_input_fn(hp.batch_size),
            hparams=hp.values(),
            data_id=et.digest_of_files(data),
        )

    def start(self, args: Args, run: et.Run, tested: et.Trained | None) -> None:
        if "gpu" in args.given:
            os.environ["CUDA_VISIBLE_DEVICES"] = str(args.gpu)
        start_tensorflow(args.log)


TASK = Inversion(
    "inversion",
    best_metric="gen_l1_loss_validation",
    program="estimator_trainer_invert",
    description="Reconstructs audio from a network's activations.",
    eval_scores_once=True,
)
main = TASK.main


def _layer_flag(flags: Flags) -> None:
    flags.choice("layer_name", "fc1_1", LAYER_NAMES, "The layer; embedding is any vector.")


def _prepare_flags(flags: Flags) -> None:
    flags.paths("manifest", "CSV files or lists of audio; a comma list. Or use --audio_dir.")
    flags.path("audio_dir", ".", "A folder of audio, searched at any depth.")
    flags.string("audio_format", "wav", "The extension of its files.")
    flags.integer("n_songs", 100, "How many to take; negative is all, as it is for a manifest.")
    flags.path("output_dir", None, "Where the records go.", required=True)
    flags.integer("group", 100, "Tracks in each file.", 1)
    flags.boolean("override", False, "Replace the records that are there.")
    flags.path("teacher_model_hub", None, "A SavedModel folder, or YAMNet's .tflite file.")
    flags.alias("teacher", "teacher_model_hub")
    _layer_flag(flags)
    flags.string("output_key", None, "The teacher's name for the layer; embedding for fc2.")
    flags.number("log_offset", 0.001, "The patches are ln(mel + this). VGGish has 0.01.", 1e-9)


def _run_flags(flags: Flags) -> None:
    flags.path("run_dir", None, "The run's folder.", required=True)
    flags.alias("train_log_dir", "run_dir")
    flags.paths("tfrecord_path_val", f"The held-out tracks. {_RECORDS}", required=True)
    _layer_flag(flags)
    flags.string("embedding_generator", "VGGish", "A name for the teacher, in the export's folder.")
    flags.integer("dense_units", 4096, "The width of a vector generator's dense layers.", 1)
    flags.integer("batch_size", 256, "Patches in a batch.", 1)
    flags.integer(
        "buffer_size", 500, "1 keeps the tracks' order; all else shuffles whole epochs.", 1
    )
    flags.number("generator_lr", 1e-4, "The generator's learning rate.", 0)
    flags.number("discriminator_lr", 1e-4, "The discriminator's learning rate.", 0)
    flags.choice("lr_schedule", "constant", ("constant", "budget"), "budget falls to 0 by the end.")
    flags.number("adv_loss_weight", 1, "The weight of the adversarial loss.", 0)
    flags.number("l1_loss_weight", 100, "The weight of the mean absolute error.", 0)
    flags.integer("seed", 0, "Seeds the weights, the order, the patches drawn and dropout.", 0)
    flags.integer("gpu", 0, "Which GPU to use, if there are any. Negative is none.")


def _train_flags(flags: Flags) -> None:
    flags.paths("tfrecord_path_train", f"The training tracks. {_RECORDS}", required=True)
    flags.path("saved_model_path", None, "The generator is exported below this.", required=True)
    _run_flags(flags)
    flags.integer("epochs", 300, "The epoch at which training ends.", 1)
    flags.number("max_minutes", None, "How long to train.", 0)
    flags.integer("validation_epochs", 10, "Epochs between validations.", 1)
    flags.integer("save_checkpoint_steps", None, "Save at this interval, not every 120 s.", 1)
    add_deterministic_flag(flags)
    for name in "examples_per_record", "audio_tracks_path", "ps_replicas":
        flags.string(name, None, "Has no effect, as in the original.")


def _eval_flags(flags: Flags) -> None:
    _run_flags(flags)
    flags.string("eval_name", None, "Use RUN/eval_<this> and RUN/best_<this>, for other data.")
    flags.path("eval_dir", None, "Where the metrics go. The default is RUN/eval.")
    add_follow_or_score_flags(flags)


def _test_flags(flags: Flags) -> None:
    _run_flags(flags)
    add_test_flags(flags)


def _listen_flags(flags: Flags) -> None:
    flags.path("saved_model_path", None, "An exported generator, or a folder above.", required=True)
    flags.paths("tfrecord_path", f"The tracks to rebuild. {_RECORDS}", required=True)
    flags.alias("tfrecord_path_val", "tfrecord_path")
    flags.path("output_dir", None, "Gets a .npy and a .wav for each track.", required=True)
    _layer_flag(flags)
    flags.integer("n_songs", -1, "How many tracks to take; negative is all.")
    flags.integer("griffin_lim_rounds", 60, "Iterations of Griffin-Lim phase reconstruction.", 0)


def _prepare(args: Args) -> None:
    folder = check_output_folder(args.output_dir, "--output_dir")
    recordings, layer = _recordings(args), args.layer_name
    if layer != "features" and not args.teacher_model_hub:
        raise UserError(f"--teacher_model_hub is required for --layer_name={layer}.")
    start_tensorflow(args.log)
    from estimator_trainer.recipes.embeddings.teachers import load_teacher
    from estimator_trainer.recipes.inversion import records

    if records.numbered_files(folder) and not args.override:
        raise UserError(f"{folder} holds records already. Name a new folder, or give --override.")
    key = args.output_key or ("embedding" if layer == "fc2" else layer)
    teacher = None if layer == "features" else load_teacher(args.teacher_model_hub, key)
    tracks = records.tracks_of(recordings, teacher, layer, args.log_offset)
    records.write_tracks(tracks, folder, args.group)


def _recordings(args: Args) -> list[Recording]:
    if args.manifest and "audio_dir" in args.given:
        raise UserError("Both --manifest and --audio_dir were given. Give one.")
    if args.manifest:
        found = read_manifests(args.manifest, "--manifest")
    else:
        files = find_files(args.audio_dir, {f".{args.audio_format.lstrip('.').lower()}"})
        found = [Recording(str(file), file, "", args.audio_dir) for file in files]
        if not found:
            raise UserError(f"--audio_dir={args.audio_dir} holds no {args.audio_format} files.")
    if args.n_songs == 0:
        raise UserError("--n_songs=0 leaves nothing to do. Give -1 for all.")
    if 0 < args.n_songs < len(found) and ("n_songs" in args.given or not args.manifest):
        _log.warning(
            "Taking %d of %d recordings. --n_songs=-1 takes all.", args.n_songs, len(found)
        )
        return found[: args.n_songs]
    return found


def _hparams(args: Args, record: et.RunRecord | None) -> et.HParams:
    stored = record.hparams if record else {}
    hp = hparams_from_flags(args, stored, fixed=_FIXED, free=_FREE, limits=_LIMITS)
    if not (hp.adv_loss_weight or hp.l1_loss_weight):
        raise UserError(
            "--adv_loss_weight and --l1_loss_weight are both 0: nothing would be learnt."
        )
    return hp


def _train(
    args: Args,
    run: et.Run,
    hp: et.HParams,
    paths: Sequence[Path],
    held_out: Sequence[Path],
    export_dir: Path,
) -> None:
    """Trains, validates, and exports the generator as it ends up."""
    import tensorflow.compat.v1 as tf

    from estimator_trainer.recipes.inversion.input_fn import Tracks
    from estimator_trainer.recipes.inversion.model_fn import model_fn

    tracks, validation = Tracks(paths, hp.layer_name), Tracks(held_out, hp.layer_name)
    if hp.shape is None:  # A new run.
        hp.shape, hp.log_offset = tracks.shape, tracks.log_offset
    _check_fit(tracks, hp, "--tfrecord_path_train")
    _check_fit(validation, hp, "--tfrecord_path_val")
    if len(hp.shape) == 1 and min(hp.batch_size, len(tracks)) == 1:
        _log.warning("The generator's batch norm needs 2 or more patches. Use larger batches.")
    config = run.run_config(
        seed=hp.seed,
        save_steps=hp.save_checkpoint_steps,
        save_summary_steps=_SUMMARY_STEPS,
        log_step_count_steps=_LOG_STEPS,
        deterministic=args.deterministic,
    )
    estimator = et.Estimator(model_fn, config=config, params=hp)
    per_epoch, eval_dir = tracks.steps_per_epoch(hp.batch_size), run.subfolder("eval")
    validation_fn = validation.validation_input_fn(hp.batch_size)
    every_steps = hp.validation_epochs * per_epoch
    hook = et.EvaluateEvery(every_steps, estimator, validation_fn, output_dir=eval_dir)
    run.train(
        estimator,
        tracks.training_input_fn(hp.batch_size, hp.buffer_size, None),
        et.RunRecord(TASK.name, hp.values()),
        max_steps=hp.epochs * per_epoch if hp.epochs else None,
        max_minutes=hp.max_minutes,
        hooks=[hook] if config.is_chief else [],
        facts={"data": args.tfrecord_path_train},
    )
    if config.is_chief:
        checkpoint, activations = run.checkpoint().checkpoint, tf.TensorSpec([None, *hp.shape])
        with et.Predictor(model_fn, activations, checkpoint, params=hp) as generator:
            generator.export_saved_model(export_dir, replace=True)
        _log.info("Exported the generator to %s.", export_dir)
        run.score(et.ScoringPlan(estimator, validation_fn), checkpoint, eval_dir)


def _check_fit(tracks: Tracks, hp: et.HParams, flag: str) -> None:
    if (tracks.shape, tracks.log_offset) != (hp.shape, hp.log_offset):
        raise UserError(
            f"The records of {flag} have the shape {tracks.shape} and the log offset "
            f"{tracks.log_offset}, but the run has {hp.shape} and {hp.log_offset}."
        )


def _listen(args: Args) -> None:
    exported = _find_export(args)
    paths = record_paths(args.tfrecord_path, "--tfrecord_path")
    folder = check_output_folder(args.output_dir, "--output_dir")
    start_tensorflow(args.log)
    from estimator_trainer.recipes.inversion.sound import write_rebuilt

    write_rebuilt(exported, paths, folder, args.n_songs, args.griffin_lim_rounds)


def _find_export(args: Args) -> Path:
    """`--saved_model_path` itself, or the one generator below it that the given flags leave."""
    base = Path(args.saved_model_path)
    found = [
        file.parent for depth in range(3) for file in base.glob(f"{'*/' * depth}saved_model.pb")
    ]
    if "layer_name" in args.given:
        found = [f for f in found if f == base or f.parent.name.endswith(f"_{args.layer_name}")]
    if len(found) != 1:
        listed = f"Name one of {', '.join(map(str, sorted(found)))}." if found else "Train first."
        raise UserError(f"--saved_model_path={base} holds {len(found)} such generators. {listed}")
    return found[0]


if __name__ == "__main__":
    sys.exit(main())
