"""The one `input_fn`: a corpus as padded batches, made on a thread beside the training step."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from transcription.data.corpus import Corpus
from transcription.data.featurizer import Example, Shapes
from transcription.data.stored import Stored, encode_notes

if TYPE_CHECKING:
    from estimator_trainer import InputContext

__all__ = ["Features", "make_input_fn"]

_PREFETCHED_BATCHES = 2


class Features(NamedTuple):
    """A batch's inputs. Frames past an example's `length` are zeros."""

    spec: tf.Tensor
    length: tf.Tensor
    id: tf.Tensor
    #: The true notes, for `decode_notes`; empty in training.
    notes: tf.Tensor
    #: What the network would be given when transcribing, or None if that is `spec`.
    transcribe_spec: tf.Tensor | None


def make_input_fn(
    corpus: Corpus, *, batch_size: int, training: bool, in_order: bool = False
) -> Callable[..., tf.data.Dataset]:
    """An `input_fn` of `(Features, labels)`.

    In training, a batch depends only on the seed, the step and the worker, so a resumed run goes on
    with the batches that it would have had. Otherwise each piece comes once, in order.
    """
    shapes = corpus.featurizer.shapes
    shapes = shapes._replace(transcribe_spec=shapes.transcribe_spec and not training)

    def input_fn(input_context: InputContext | None = None) -> tf.data.Dataset:
        start, seed, worker = 0, 0, 0
        if input_context is not None:
            start, seed = input_context.start_step, input_context.seed
            worker = input_context.input_pipeline_id

        def batch(step: np.int64) -> list[NDArray[Any]]:
            positions = range(int(step) * batch_size, (int(step) + 1) * batch_size)
            if training:
                pairs = [
                    corpus.excerpt(at, seed=seed, worker=worker, in_order=in_order)
                    for at in positions
                ]
            else:
                pairs = [(corpus[at], corpus.whole(at)) for at in positions if at < len(corpus)]
            return _arrays(pairs, shapes)

        steps = (start, 2**62) if training else (0, math.ceil(len(corpus) / batch_size))
        options = tf.data.Options()
        # A thread of its own, or making a batch would take one of those that run the network.
        options.threading.private_threadpool_size = 1
        options.autotune.enabled = False
        dataset = tf.data.Dataset.range(*steps).map(
            lambda step: _tensors(batch, step, shapes, batch_size if training else None)
        )
        return dataset.prefetch(_PREFETCHED_BATCHES if training else 1).with_options(options)

    return input_fn


def _arrays(pairs: Sequence[tuple[Stored, Example]], shapes: Shapes) -> list[NDArray[Any]]:
    examples = [example for _, example in pairs]
    notes = [b"" if e.notes is None else encode_notes(e.notes) for e in examples]
    return [
        np.array([len(e.spec) if e.length is None else e.length for e in examples], np.int32),
        np.array([stored.id.encode(errors="replace") for stored, _ in pairs], object),
        np.array(notes, object),
        *(_padded([e.labels[name] for e in examples]) for name in shapes.labels),
        _padded([e.spec for e in examples]),
        *([_padded([e.transcribe_spec for e in examples])] if shapes.transcribe_spec else []),
    ]


def _tensors(
    batch: Callable[[np.int64], list[NDArray[Any]]],
    step: tf.Tensor,
    shapes: Shapes,
    batch_size: int | None,
) -> tuple[Features, dict[str, tf.Tensor]]:
    frames = [*shapes.labels.values(), *[shapes.spec] * (1 + shapes.transcribe_spec)]
    types = [tf.int32, tf.string, tf.string, *[tf.float32] * len(frames)]
    tensors = tf.numpy_function(batch, [step], types)
    for tensor, shape in zip(tensors, [(), (), (), *((None, *f) for f in frames)], strict=True):
        tensor.set_shape([batch_size, *shape])
    length, id, notes, *rest = tensors
    labels = {name: rest.pop(0) for name in shapes.labels}
    return Features(rest[0], length, id, notes, rest[1] if shapes.transcribe_spec else None), labels


def _padded(arrays: Sequence[Any]) -> NDArray[np.float32]:
    batch = np.empty((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.float32)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)], row[len(array) :] = array, 0
    return batch
