"""Batches of `({"samples" or "patches": ...}, targets)` in each of the three input modes."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.data.batches import numpy_batches
from estimator_trainer.data.examples import Example, ExampleFiles
from estimator_trainer.data.order import Order
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.embeddings.files import check_records, finite_floats
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES
from estimator_trainer.recipes.embeddings.teachers import Floats, load_teacher

_log = logging.getLogger(__name__)

#: The `format_version` of the records that `prepare` writes. Version 1 has no `manifest`.
RECORD_VERSION = 2
_FULL_SCALE = 32767


def crop(samples: Floats, length: int, rng: np.random.Generator | None = None) -> Floats:
    """`length` samples from the start, or with `rng` from anywhere. Zeros fill up a short clip."""
    start = rng.integers(max(len(samples) - length, 0) + 1) if rng else 0
    part = samples[start : start + length]
    return np.pad(part, (0, length - len(part)))


class Clips:
    """The usable records of some files. A live teacher is loaded once, here."""

    def __init__(self, paths: Sequence[Path], hp: et.HParams) -> None:
        self._hp = hp
        self._records = ExampleFiles(paths)
        self._teacher, self._cuts_stored_audio = None, False
        if hp.teacher_model_hub:
            self._teacher = load_teacher(hp.teacher_model_hub, hp.output_key)
            size = self._teacher(np.zeros((1, hp.min_length), np.float32)).size
            self._check_width(size, f"The teacher's output {hp.output_key!r}")
        self._usable = np.flatnonzero(list(check_records(self._is_usable, self._records)))
        if self._cuts_stored_audio:
            _log.warning(
                "Some clips are cut to --min_length=%d. If their targets are of more, raise it.",
                hp.min_length,
            )
        if dropped := len(self._records) - len(self._usable):
            problem = (
                f"{dropped} of {len(self._records)} clips are shorter than --min_length="
                f"{hp.min_length}, and are dropped. Lower it, or give --pad_short_clips."
            )
            if not len(self._usable):
                raise UserError(problem)
            _log.warning("%s", problem)

    def __len__(self) -> int:
        return len(self._usable)

    def training_input_fn(self) -> Callable[[et.InputContext], tf.data.Dataset]:
        """Endless full batches, each a function of the seed, the worker and the step."""
        size, shuffle = self._hp.train_batch_size, self._hp.shuffle_buffer_size != 1

        def input_fn(input_context: et.InputContext) -> tf.data.Dataset:
            seed, worker = input_context.seed, input_context.input_pipeline_id
            order = Order(len(self), seed=seed, worker=worker, shuffle=shuffle)

            def batch(step: int) -> Any:
                indices = [order[position] for position in range(step * size, (step + 1) * size)]
                # A stored target belongs to the start of its clip.
                return self._batch(indices, order.rng(step) if self._teacher else None)

            return numpy_batches(batch, self._signature(size), start=input_context.start_step)

        return input_fn

    def ordered_input_fn(self, size: int) -> Callable[[], tf.data.Dataset]:
        """The start of every clip, once and in order. The last batch may be short."""

        def batch(number: int) -> Any:
            start = number * size
            return self._batch(range(start, min(start + size, len(self))), None)

        return lambda: numpy_batches(batch, self._signature(None), stop=math.ceil(len(self) / size))

    def _signature(self, size: int | None) -> Any:
        hp = self._hp
        if hp.precomputed_frontend_and_targets:
            features = {"patches": tf.TensorSpec([size, PATCH_FRAMES, BANDS])}
        else:
            features = {"samples": tf.TensorSpec([size, hp.min_length])}
        return features, tf.TensorSpec([size, hp.output_dimension])

    def _batch(self, indices: Sequence[int], rng: np.random.Generator | None) -> Any:
        hp, examples = self._hp, [self._records[self._usable[index]] for index in indices]
        features: dict[str, Any]
        if hp.precomputed_frontend_and_targets:
            patches = np.stack([example.floats(hp.frontend_key) for example in examples])
            features = {"patches": patches.reshape(-1, PATCH_FRAMES, BANDS)}
        else:
            audio = np.stack([crop(x.floats(hp.samples_key), hp.min_length, rng) for x in examples])
            features = {"samples": audio / _FULL_SCALE if hp.normalize_to_pm_one else audio}
        if self._teacher:
            return features, self._teacher(features["samples"]).reshape(len(examples), -1)
        return features, np.stack([example.floats(hp.target_key) for example in examples])

    def _is_usable(self, example: Example) -> bool:
        hp = self._hp
        if hp.target_key:
            size = len(finite_floats(example, hp.target_key))
            self._check_width(size, f"{example.name}: {hp.target_key!r}")
        is_prepared = "format_version" in example
        if is_prepared and example.integers("format_version") > [RECORD_VERSION]:
            raise UserError(
                f"{example.name} has a later format version. Upgrade estimator-trainer."
            )
        if not hp.precomputed_frontend_and_targets:
            size = len(finite_floats(example, hp.samples_key))
            if is_prepared and hp.normalize_to_pm_one:
                raise UserError(
                    f"{example.name} is from prepare, so its samples are already between -1 and 1. "
                    "Give --nonormalize_to_pm_one."
                )
            if is_prepared and hp.target_key and size != hp.min_length:
                raise UserError(
                    f"{example.name} has the target of {size} samples, not of {hp.min_length}. "
                    f"Give --min_length={size}, or prepare the records again."
                )
            if hp.target_key and size > hp.min_length:
                self._cuts_stored_audio = True
            return size >= hp.min_length or hp.pad_short_clips
        if (size := len(finite_floats(example, hp.frontend_key))) != PATCH_FRAMES * BANDS:
            raise UserError(
                f"{example.name}: {hp.frontend_key!r} has {size} values, not a patch's "
                f"{PATCH_FRAMES} x {BANDS}."
            )
        return True

    def _check_width(self, size: int, source: str) -> None:
        if size != (wanted := self._hp.output_dimension):
            raise UserError(f"{source} has {size} values, but --output_dimension is {wanted}.")
