"""Batches of (activations, spectrogram / 10), in which row i of both is the same patch."""

import functools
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
from estimator_trainer.recipes.embeddings.files import check_records
from estimator_trainer.recipes.embeddings.frontend import BANDS, PATCH_FRAMES
from estimator_trainer.recipes.inversion.records import Track, read_track

#: Log-mel values are divided by this, to fit the generator's tanh.
SPECTROGRAM_SCALE = 10
_MAX_PREVIEW_PATCHES = 320  # Five minutes, and about as wide as a browser draws a picture.


class Tracks:
    """Checked records of one layer, with one `shape` of activations and one `log_offset`."""

    def __init__(self, paths: Sequence[Path], layer_name: str) -> None:
        self._records, self._layer_name = ExampleFiles(paths), layer_name
        first = self[0]
        self.shape, self.log_offset = list(first.activations.shape[1:]), first.log_offset
        self._counts = np.fromiter(check_records(self._count_patches, self._records), np.int64)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Track:
        return read_track(self._records[index], self._layer_name)

    def steps_per_epoch(self, batch_size: int) -> int:
        """A lone last vector joins the batch before: a dense layer's batch norm needs two."""
        is_lone = len(self.shape) == 1 and len(self) % batch_size == 1 and len(self) > 1
        batches = math.ceil(len(self) / batch_size)
        return batches - 1 if is_lone else batches

    def training_input_fn(
        self, batch_size: int, buffer_size: int, epochs: int | None = 1
    ) -> Callable[[et.InputContext], tf.data.Dataset]:
        """An epoch has one random patch of each track, and may end in a short batch.

        A `buffer_size` of 1 keeps the tracks' order. Any other shuffles the whole epoch.
        """
        per_epoch = self.steps_per_epoch(batch_size)

        def input_fn(input_context: et.InputContext) -> tf.data.Dataset:
            seed, worker = input_context.seed, input_context.input_pipeline_id
            order = Order(len(self), seed=seed, worker=worker, shuffle=buffer_size != 1)

            def batch(step: int) -> Any:
                epoch, number = divmod(step, per_epoch)
                start = number * batch_size
                end = start + batch_size if number + 1 < per_epoch else len(self)
                indices = [order[epoch * len(self) + place] for place in range(start, end)]
                patches = order.rng(step).integers(self._counts[indices])
                return _pairs(self.__getitem__, indices, patches)

            stop = epochs * per_epoch if epochs else None
            return numpy_batches(
                batch, self._signature(), start=input_context.start_step, stop=stop
            )

        return input_fn

    def validation_input_fn(self, batch_size: int) -> Callable[[], tf.data.Dataset]:
        """Every patch once, in order. The last track is a batch of its own, for the picture."""
        tracks = np.repeat(np.arange(len(self)), self._counts)
        patches = np.arange(len(tracks)) - (np.cumsum(self._counts) - self._counts)[tracks]
        preview = len(tracks) - min(self._counts[-1], _MAX_PREVIEW_PATCHES)
        edges = [*range(0, preview, batch_size), preview, len(tracks)]
        read = functools.lru_cache(maxsize=1)(self.__getitem__)

        def batch(number: int) -> Any:
            span = slice(edges[number], edges[number + 1])
            return _pairs(read, tracks[span], patches[span])

        return lambda: numpy_batches(batch, self._signature(), stop=len(edges) - 1)

    def _signature(self) -> tuple[tf.TensorSpec, tf.TensorSpec]:
        return tf.TensorSpec([None, *self.shape]), tf.TensorSpec([None, PATCH_FRAMES, BANDS, 1])

    def _count_patches(self, example: Example) -> int:
        track = read_track(example, self._layer_name)
        found = list(track.activations.shape[1:]), track.log_offset
        if found != (self.shape, self.log_offset):
            raise UserError(
                f"{example.name} has the shape {found[0]} and the log offset {found[1]}, but the "
                f"first record has {self.shape} and {self.log_offset}. Use one teacher's records."
            )
        return len(track.spectrogram)


def _pairs(read: Callable[[int], Track], indices: Any, patches: Any) -> Any:
    activations, spectrograms = [], []
    for index, patch in zip(indices, patches, strict=True):
        track = read(index)
        # Copies, since a view would keep its whole track in memory.
        activations.append(track.activations[patch].copy())
        spectrograms.append(track.spectrogram[patch, :, :, None] / SPECTROGRAM_SCALE)
    return np.stack(activations), np.stack(spectrograms)
