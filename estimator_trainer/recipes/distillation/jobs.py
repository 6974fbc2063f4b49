"""Training, evaluating and exporting a student, once its settings are known."""

from __future__ import annotations

import logging
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.cli.flags import Args
from estimator_trainer.recipes.distillation.bottleneck import FULL_SHARE
from estimator_trainer.recipes.distillation.input_fn import Clips
from estimator_trainer.recipes.distillation.model_fn import model_fn
from estimator_trainer.recipes.distillation.settings import RECIPE

__all__ = ["export", "scoring_plan", "train"]

_log = logging.getLogger(__name__)


def train(args: Args, run: et.Run, hp: et.HParams, paths: Sequence[Path]) -> None:
    config = run.run_config(
        seed=hp.seed,
        checkpoints_to_keep=hp.checkpoint_max_to_keep,
        save_steps=hp.measurement_store_interval,
        save_summary_steps=1,
        log_step_count_steps=None,
        deterministic=args.deterministic,
    )
    estimator, clips = et.Estimator(model_fn, config=config, params=hp), Clips(paths, hp)
    if args.debug:
        _try_out(estimator, clips, hp)
        return
    last_steps = [hp.training_steps] if hp.training_steps else []
    if hp.num_epochs:
        last_steps.append(math.ceil(hp.num_epochs * len(clips) / hp.train_batch_size))
    run.train(
        estimator,
        clips.training_input_fn(),
        et.RunRecord(RECIPE, hp.values()),
        max_steps=min(last_steps, default=None),
        max_minutes=hp.max_minutes,
        facts={"data": args.file_pattern},
    )


def scoring_plan(
    hp: et.HParams, paths: Sequence[Path], model_dir: str, batch_size: int, steps: int | None
) -> et.ScoringPlan:
    return et.ScoringPlan(
        et.Estimator(model_fn, model_dir, params=hp),
        Clips(paths, hp).ordered_input_fn(batch_size),
        steps,
        hp.values(),
        data_id=[et.digest_of_files(paths), hp.min_length, hp.pad_short_clips, hp.output_key],
    )


def export(hp: et.HParams, checkpoint: str, folder: Path, quantize: bool) -> None:
    """Writes `saved_model`, for any batch and length, and `student.tflite`, for one clip."""
    if hp.compression_op and (share := tf.train.load_variable(checkpoint, FULL_SHARE)) > 0:
        _log.warning(
            "Compression is only %.0f%% phased in, and the export has just the thin matrices. "
            "Train for longer.",
            100 * (1 - share),
        )

    def predictor(shape: list[int | None], keys: list[str] | None = None) -> et.Predictor:
        signature = {"samples": tf.TensorSpec(shape)}
        return et.Predictor(model_fn, signature, checkpoint, params=hp, predict_keys=keys)

    with predictor([None, None]) as student:
        student.export_saved_model(folder / "saved_model", replace=True)
    if hp.quantize_aware_training:
        quantize = True
        # Given the simulated rounding, the converter would leave the whole trunk in floats.
        hp.quantize_aware_training = False
    with predictor([1, hp.min_length], ["embedding"]) as student:
        student.export_tflite(folder / "student.tflite", quantize=quantize)
    _log.info("Exported %s to %s.", checkpoint, folder)


def _try_out(estimator: et.Estimator, clips: Clips, hp: et.HParams) -> None:
    """Builds the training graph, and restores and scores one batch. The run is left as it is."""
    with tf.Graph().as_default():
        features, labels = tf.data.make_one_shot_iterator(clips.ordered_input_fn(1)()).get_next()
        model_fn(features, labels, et.ModeKeys.TRAIN, hp)
    with tempfile.TemporaryDirectory() as scratch:
        estimator.evaluate(clips.training_input_fn(), steps=1, output_dir=scratch)
    _log.info("The data and the model are in order. Nothing was trained.")
