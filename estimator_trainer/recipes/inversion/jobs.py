"""Training, validating and listening to a generator, once its settings are known."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio.decode import wav_bytes
from estimator_trainer.cli.flags import Args
from estimator_trainer.data.files import distinct_names, safe_name
from estimator_trainer.errors import UserError
from estimator_trainer.recipes import runs
from estimator_trainer.recipes.embeddings.files import describe_files
from estimator_trainer.recipes.embeddings.frontend import SAMPLE_RATE
from estimator_trainer.recipes.embeddings.teachers import load_saved_model
from estimator_trainer.recipes.inversion.input_fn import SPECTROGRAM_SCALE, Tracks
from estimator_trainer.recipes.inversion.layers import layer_of
from estimator_trainer.recipes.inversion.model_fn import model_fn
from estimator_trainer.recipes.inversion.settings import FIXED_SETTINGS, RECIPE, export_folder
from estimator_trainer.recipes.inversion.sound import samples_of
from estimator_trainer.writing import atomic_write

__all__ = ["evaluate", "listen", "train"]

_log = logging.getLogger(__name__)

_SUMMARY_STEPS = 10
_LOG_STEPS = 50
_PATCHES_AT_ONCE = 64


def train(args: Args, hp: et.HParams, paths: Sequence[Path], held_out: Sequence[Path]) -> None:
    """Trains, validates, and exports the generator as it ends up."""
    folder, tracks = Path(args.train_log_dir), Tracks(paths, hp.layer_name)
    hp.shape, hp.log_offset = hp.shape or tracks.shape, hp.log_offset or tracks.log_offset
    _check_fit(tracks, hp, "--tfrecord_path_train")
    validation = _check_fit(Tracks(held_out, hp.layer_name), hp, "--tfrecord_path_val")
    if len(hp.shape) == 1 and min(hp.batch_size, len(tracks)) == 1:
        _log.warning("Batches of one patch teach a vector's generator nothing. Use larger ones.")
    config = runs.run_config(
        folder,
        hp.seed,
        hp.save_checkpoint_steps,
        save_summary_steps=_SUMMARY_STEPS,
        log_step_count_steps=_LOG_STEPS,
    )
    estimator = et.Estimator(model_fn, config=config, params=hp)
    per_epoch = tracks.steps_per_epoch(hp.batch_size)
    validation_fn = validation.validation_input_fn(hp.batch_size)
    hook = et.EvaluateEvery(hp.validation_epochs * per_epoch, estimator, validation_fn)
    runs.begin_run(
        config, et.RunRecord(RECIPE, hp.values()), FIXED_SETTINGS, args.tfrecord_path_train
    )
    estimator.train(
        tracks.training_input_fn(hp.batch_size, hp.buffer_size, None),
        [hook] if config.is_chief else [],
        max_steps=hp.epochs and hp.epochs * per_epoch,
        max_minutes=hp.max_minutes,
    )
    if config.is_chief:
        exported = export_folder(args.saved_model_path, hp)
        with et.Predictor(
            model_fn, tf.TensorSpec([None, *hp.shape]), folder, params=hp
        ) as generator:
            generator.export_saved_model(exported, replace=True)
        _log.info("Exported the generator to %s.", exported)
        runs.evaluate_once(estimator, validation_fn, folder / "eval")


def evaluate(args: Args, hp: et.HParams, paths: Sequence[Path], checkpoint: str) -> None:
    eval_dir = Path(args.eval_dir or Path(args.train_log_dir, "eval"))
    tracks = _check_fit(Tracks(paths, hp.layer_name), hp, "--tfrecord_path_val")
    runs.evaluate(
        args,
        et.Estimator(model_fn, args.train_log_dir, params=hp),
        tracks.validation_input_fn(hp.batch_size),
        checkpoint,
        eval_dir=eval_dir,
        best_dir=eval_dir / "best",
        best_metric="gen_l1_loss_validation",
        data=describe_files(paths),
    )


def listen(exported: Path, paths: Sequence[Path], folder: Path, count: int, rounds: int) -> None:
    """Writes `<track_id>.npy` and `.wav` for the first `count` tracks, or all if it is negative."""
    model = load_saved_model(exported)
    generator = model.signatures.get(tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY)
    if generator is None or set(generator.structured_outputs) != {"spectrogram", "log_offset"}:
        raise UserError(f"{exported} is not a generator that `train` has exported.")
    shape = generator.inputs[0].shape[1:].as_list()
    tracks = Tracks(paths, layer_of(shape))
    if tracks.shape != shape:
        raise UserError(
            f"The records' activations are {tracks.shape}, and the generator takes {shape}."
        )
    indices = range(len(tracks))[: None if count < 0 else count]
    names = distinct_names(
        [safe_name(tracks[index].id).lstrip(".") or "track" for index in indices]
    )
    for name in names:
        # A wav file with no patches beside it is not ours, and may be the recording itself.
        if (folder / f"{name}.wav").exists() and not (folder / f"{name}.npy").exists():
            raise UserError(f"{folder / name}.wav would be overwritten. Name another --output_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    for index, name in zip(indices, names, strict=True):
        activations = tracks[index].activations
        parts = np.split(activations, range(_PATCHES_AT_ONCE, len(activations), _PATCHES_AT_ONCE))
        outputs = [generator(tf.constant(part)) for part in parts]
        patches = np.concatenate([output["spectrogram"] for output in outputs])
        with atomic_write(folder / f"{name}.npy") as file:
            np.save(file, patches)
        samples = samples_of(
            patches * SPECTROGRAM_SCALE, float(outputs[0]["log_offset"][0]), rounds
        )
        levels = np.round(samples * (32767 / np.abs(samples).max(initial=1))).astype(np.int16)
        with atomic_write(folder / f"{name}.wav") as file:
            file.write(wav_bytes(levels, SAMPLE_RATE))
    _log.info("Wrote %d of %d tracks to %s.", len(indices), len(tracks), folder)


def _check_fit(tracks: Tracks, hp: et.HParams, flag: str) -> Tracks:
    if (tracks.shape, tracks.log_offset) != (hp.shape, hp.log_offset):
        raise UserError(
            f"The records of {flag} have the shape {tracks.shape} and the log offset "
            f"{tracks.log_offset}, but the run has {hp.shape} and {hp.log_offset}."
        )
    return tracks
