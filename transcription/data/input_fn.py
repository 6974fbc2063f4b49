"""The one `input_fn`: a corpus as padded batches, made on a thread beside the training step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_trainer.data.batches import numpy_batches, padded
from transcription.data.corpus import CachedCorpus
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.data.stored import Stored, encode_notes
from transcription.notes import Notes

if TYPE_CHECKING:
    from estimator_trainer import InputContext


class Features(NamedTuple):
    """A batch's inputs. Frames past an example's `length` are zeros."""

    spec: tf.Tensor
    length: tf.Tensor
    id: tf.Tensor
    #: The true notes, for `decode_notes`; empty in training.
    notes: tf.Tensor
    #: What the network would be given when transcribing. None, or no frames, if that is `spec`.
    transcribe_spec: tf.Tensor | None
    #: The true notes of the whole piece, of which `spec` and `notes` may be only the start.
    transcribe_notes: tf.Tensor


def make_input_fn(
    corpus: CachedCorpus, *, batch_size: int, training: bool, in_order: bool = False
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

        def batch(step: int) -> dict[str, Any]:
            positions = range(step * batch_size, (step + 1) * batch_size)
            if training:
                pairs = [
                    corpus.excerpt(at, seed=seed, worker=worker, in_order=in_order)
                    for at in positions
                ]
            else:
                pairs = [(corpus[at], corpus.whole(at)) for at in positions if at < len(corpus)]
            return _arrays(pairs, shapes)

        return numpy_batches(
            batch,
            _signature(shapes, batch_size if training else None),
            start=start if training else 0,
            stop=None if training else math.ceil(len(corpus) / batch_size),
            then=_features_and_labels,
            prefetch=2 if training else 1,
        )

    return input_fn


def _arrays(pairs: Sequence[tuple[Stored, LabelledFrames]], shapes: Shapes) -> dict[str, Any]:
    examples = [example for _, example in pairs]
    arrays = {
        "spec": padded([e.spec for e in examples]),
        "length": np.array([len(e.spec) if e.length is None else e.length for e in examples]),
        "id": np.array([stored.id.encode(errors="replace") for stored, _ in pairs], object),
        "notes": _encoded(e.notes for e in examples),
        "transcribe_notes": _encoded(e.for_scores()[1] for e in examples),
        "labels": {name: padded([e.labels[name] for e in examples]) for name in shapes.labels},
    }
    if shapes.transcribe_spec:
        specs = [e.spec[:0] if e.transcribe_spec is None else e.transcribe_spec for e in examples]
        arrays["transcribe_spec"] = padded(specs)
    return arrays


def _encoded(notes: Iterable[Notes | None]) -> NDArray[np.object_]:
    return np.array([b"" if each is None else encode_notes(each) for each in notes], object)


def _signature(shapes: Shapes, batch_size: int | None) -> dict[str, Any]:
    specs = ["spec", "transcribe_spec"] if shapes.transcribe_spec else ["spec"]
    return {
        "length": tf.TensorSpec([batch_size], tf.int32),
        **dict.fromkeys(
            ("id", "notes", "transcribe_notes"), tf.TensorSpec([batch_size], tf.string)
        ),
        "labels": {k: tf.TensorSpec([batch_size, None, *v]) for k, v in shapes.labels.items()},
        **{name: tf.TensorSpec([batch_size, None, *shapes.spec]) for name in specs},
    }


def _features_and_labels(batch: dict[str, Any]) -> tuple[Features, dict[str, tf.Tensor]]:
    return Features(*map(batch.get, Features._fields)), batch["labels"]
