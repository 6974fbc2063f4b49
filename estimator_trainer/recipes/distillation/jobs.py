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
from estimator_trainer.recipes import runs
from estimator_trainer.recipes.distillation.bottleneck import FULL_SHARE
from estimator_trainer.recipes.distillation.input_fn import Clips
from estimator_trainer.recipes.distillation.model_fn import model_fn
from estimator_trainer.recipes.distillation.settings import RECIPE, STUDENT_SETTINGS
from estimator_trainer.recipes.embeddings.files import describe_files

__all__ = ["evaluate", "export", "train"]

_log = logging.getLogger(__name__)


def train(args: Args, hp: et.HParams, paths: Sequence[Path]) -> None:
    clips = Clips(paths, hp)
    config = runs.run_config(
        Path(args.logdir),
        hp.seed,
        hp.measurement_store_interval,
        keep_checkpoint_max=hp.checkpoint_max_to_keep,
        save_summary_steps=1,
        log_step_count_steps=None,
    )
    estimator = et.Estimator(model_fn, config=config, params=hp)
    if args.debug:
        with tf.Graph().as_default():
            batch = tf.data.make_one_shot_iterator(clips.ordered_input_fn(1)()).get_next()
            model_fn(batch[0], batch[1], et.ModeKeys.TRAIN, hp)
        with tempfile.TemporaryDirectory() as scratch:
            estimator.evaluate(clips.training_input_fn(), steps=1, output_dir=scratch)
        _log.info("The data and the model are in order. Nothing was trained.")
        return
    by_epochs = hp.num_epochs and math.ceil(hp.num_epochs * len(clips) / hp.train_batch_size)
    max_steps = min(filter(None, (hp.training_steps, by_epochs)), default=None)
    runs.begin_run(config, et.RunRecord(RECIPE, hp.values()), STUDENT_SETTINGS, args.file_pattern)
    estimator.train(clips.training_input_fn(), max_steps=max_steps, max_minutes=hp.max_minutes)


def evaluate(args: Args, hp: et.HParams, paths: Sequence[Path], checkpoint: str) -> None:
    eval_dir = Path(args.eval_dir or Path(args.logdir, "eval"))
    runs.evaluate(
        args,
        et.Estimator(model_fn, args.logdir, params=hp),
        Clips(paths, hp).ordered_input_fn(args.batch_size),
        checkpoint,
        eval_dir=eval_dir,
        best_dir=eval_dir / "best",
        best_metric="mse",
        data=[describe_files(paths), hp.min_length, hp.pad_short_clips, hp.output_key],
        steps=args.take_fixed_data,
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
    # Given the simulated rounding, the converter would leave the whole trunk in floats.
    quantize, hp.quantize_aware_training = quantize or hp.quantize_aware_training, False
    with predictor([1, hp.min_length], ["embedding"]) as student:
        student.export_tflite(folder / "student.tflite", quantize=quantize)
    _log.info("Exported %s to %s.", checkpoint, folder)
