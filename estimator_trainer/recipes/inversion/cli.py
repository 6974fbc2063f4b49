"""`estimator_trainer_invert`: prepare, train, eval and listen."""

from __future__ import annotations

import functools
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import estimator_trainer as et
from estimator_trainer.cli.command import Action, run_actions
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.files import find_files
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.embeddings.files import record_paths
from estimator_trainer.recipes.inversion import settings
from estimator_trainer.recipes.inversion.settings import RECIPE, read_settings
from estimator_trainer.recipes.manifests import Recording, read_manifests
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    follow_or_score,
)
from estimator_trainer.writing import check_output_folder

__all__ = ["main"]

_log = logging.getLogger("estimator_trainer")

_RECORDS = "A folder of records, or a comma list of files and globs."


def main(argv: Sequence[str] | None = None) -> int:
    actions = {
        "prepare": Action("Writes records of patches and activations.", _prepare_flags, _prepare),
        "train": Action("Trains and exports a generator, or resumes.", _train_flags, _train),
        "eval": Action("Scores a run on held-out records, or follows it.", _eval_flags, _evaluate),
        "listen": Action("Turns records' activations into wav files.", _listen_flags, _listen),
    }
    description = "Rebuilds audio from the activations of a network that heard it."
    return run_actions("estimator_trainer_invert", description, actions, argv)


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
    settings.add_layer_flag(flags)
    flags.string("output_key", None, "The teacher's name for the layer; embedding for fc2.")
    flags.number("log_offset", 0.001, "The patches are ln(mel + this). VGGish has 0.01.", 1e-9)


def _run_flags(flags: Flags) -> None:
    flags.path("train_log_dir", None, "The run's folder.", required=True)
    flags.paths("tfrecord_path_val", f"The held-out tracks. {_RECORDS}", required=True)
    settings.add_settings_flags(flags)
    flags.integer("gpu", 0, "Which GPU to use, if there are any. Negative is none.")


def _train_flags(flags: Flags) -> None:
    flags.paths("tfrecord_path_train", f"The tracks to learn from. {_RECORDS}", required=True)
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
    flags.path("eval_dir", None, "Where the figures go. The default is TRAIN_LOG_DIR/eval.")
    add_follow_or_score_flags(flags)


def _listen_flags(flags: Flags) -> None:
    flags.path("saved_model_path", None, "An exported generator, or a folder above.", required=True)
    flags.paths("tfrecord_path", f"The tracks to rebuild. {_RECORDS}", required=True)
    flags.alias("tfrecord_path_val", "tfrecord_path")
    flags.path("output_dir", None, "Gets a .npy and a .wav for each track.", required=True)
    settings.add_layer_flag(flags)
    flags.integer("n_songs", -1, "How many tracks to take; negative is all.")
    flags.integer("griffin_lim_rounds", 60, "Iterations of the search for phases.", 0)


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


def _train(args: Args) -> None:
    run = _open_run(args)
    hp = read_settings(args, run.record())
    paths = record_paths(args.tfrecord_path_train, "--tfrecord_path_train")
    held_out = record_paths(args.tfrecord_path_val, "--tfrecord_path_val")
    exports = check_output_folder(args.saved_model_path, "--saved_model_path")
    export_dir = check_output_folder(settings.export_folder(exports, hp), "--saved_model_path")
    _choose_gpu(args)
    with run.claimed():
        start_tensorflow(args.log)
        from estimator_trainer.recipes.inversion import jobs

        if run.is_evaluator_task():
            eval_dir, following = run.subfolder("eval"), et.Following(stop_when_trained=True)
            make_plan = functools.partial(_scoring_plan, args, held_out)
            run.follow(make_plan, eval_dir, _best(eval_dir), following)
        else:
            jobs.train(args, run, hp, paths, held_out, export_dir)


def _evaluate(args: Args) -> None:
    run, paths = _open_run(args), record_paths(args.tfrecord_path_val, "--tfrecord_path_val")
    eval_dir = args.eval_dir or run.subfolder("eval")
    make_plan = functools.partial(_scoring_plan, args, paths)
    _choose_gpu(args)
    start_tensorflow(args.log)
    follow_or_score(args, run, make_plan, eval_dir, _best(eval_dir))


def _listen(args: Args) -> None:
    exported = settings.find_export(args)
    paths = record_paths(args.tfrecord_path, "--tfrecord_path")
    folder = check_output_folder(args.output_dir, "--output_dir")
    start_tensorflow(args.log)
    from estimator_trainer.recipes.inversion import jobs

    jobs.listen(exported, paths, folder, args.n_songs, args.griffin_lim_rounds)


def _open_run(args: Args) -> et.Run:
    return et.Run(RECIPE, args.train_log_dir, flat=True)


def _scoring_plan(args: Args, paths: Sequence[Path], trained: et.Trained) -> et.ScoringPlan:
    from estimator_trainer.recipes.inversion import jobs

    return jobs.scoring_plan(read_settings(args, trained.record), paths, trained.folder)


def _best(eval_dir: str) -> et.BestCheckpoint:
    return et.BestCheckpoint(os.path.join(eval_dir, "best"), "gen_l1_loss_validation")


def _choose_gpu(args: Args) -> None:
    if "gpu" in args.given:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(args.gpu)


if __name__ == "__main__":
    sys.exit(main())
