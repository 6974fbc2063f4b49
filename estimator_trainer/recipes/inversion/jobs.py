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
from estimator_trainer.recipes.embeddings.frontend import SAMPLE_RATE
from estimator_trainer.recipes.embeddings.teachers import load_saved_model
from estimator_trainer.recipes.inversion.input_fn import SPECTROGRAM_SCALE, Tracks
from estimator_trainer.recipes.inversion.layers import layer_of
from estimator_trainer.recipes.inversion.model_fn import model_fn
from estimator_trainer.recipes.inversion.settings import RECIPE
from estimator_trainer.recipes.inversion.sound import samples_of
from estimator_trainer.writing import atomic_write

__all__ = ["listen", "scoring_plan", "train"]

_log = logging.getLogger(__name__)

_SUMMARY_STEPS = 10
_LOG_STEPS = 50
_PATCHES_AT_ONCE = 64


def train(
    args: Args,
    run: et.Run,
    hp: et.HParams,
    paths: Sequence[Path],
    held_out: Sequence[Path],
    export_dir: Path,
) -> None:
    """Trains, validates, and exports the generator as it ends up."""
    tracks, validation = Tracks(paths, hp.layer_name), Tracks(held_out, hp.layer_name)
    if hp.shape is None:  # A new run.
        hp.shape, hp.log_offset = tracks.shape, tracks.log_offset
    _check_fit(tracks, hp, "--tfrecord_path_train")
    _check_fit(validation, hp, "--tfrecord_path_val")
    if len(hp.shape) == 1 and min(hp.batch_size, len(tracks)) == 1:
        _log.warning("Batches of one patch teach a vector's generator nothing. Use larger ones.")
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
        et.RunRecord(RECIPE, hp.values()),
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


def scoring_plan(hp: et.HParams, paths: Sequence[Path], model_dir: str) -> et.ScoringPlan:
    tracks = Tracks(paths, hp.layer_name)
    _check_fit(tracks, hp, "--tfrecord_path_val")
    return et.ScoringPlan(
        et.Estimator(model_fn, model_dir, params=hp),
        tracks.validation_input_fn(hp.batch_size),
        hparams=hp.values(),
        data_id=et.digest_of_files(paths),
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
    indices = range(len(tracks) if count < 0 else min(count, len(tracks)))
    names = distinct_names(
        [safe_name(tracks[index].id).lstrip(".") or "track" for index in indices]
    )
    for name in names:
        # A wav file with no patches beside it is not ours, and may be the recording itself.
        if (folder / f"{name}.wav").exists() and not (folder / f"{name}.npy").exists():
            raise UserError(f"{folder / name}.wav would be overwritten. Name another --output_dir.")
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


def _check_fit(tracks: Tracks, hp: et.HParams, flag: str) -> None:
    if (tracks.shape, tracks.log_offset) != (hp.shape, hp.log_offset):
        raise UserError(
            f"The records of {flag} have the shape {tracks.shape} and the log offset "
            f"{tracks.log_offset}, but the run has {hp.shape} and {hp.log_offset}."
        )
