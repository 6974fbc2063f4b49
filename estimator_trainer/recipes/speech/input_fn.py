"""Batches, from a corpus or from a queue.

A batch is a dict of `feature` [batch, frames, size] (not with `use_mel_layer`), `wavs`
[batch, samples], `input_length` in frames, and for each label key the tokens and `<key>_length`.
One from a corpus also has each clip's `id` and reference `text`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio.effects import Audio
from estimator_trainer.data.batches import numpy_batches, padded
from estimator_trainer.data.order import Order
from estimator_trainer.recipes.speech.augmentation import Augmenter
from estimator_trainer.recipes.speech.corpus import MAX_CLIP_SECS, SpeechCorpus
from estimator_trainer.recipes.speech.features import compute_features
from estimator_trainer.recipes.speech.recognizer import LABEL, Recognizer

Batch = dict[str, Any]

_MAX_BATCH_SECS = 2 * MAX_CLIP_SECS  # Padding included. It cuts batches in evaluation only.


def training_input_fn(corpus: SpeechCorpus) -> Callable[[et.InputContext], tf.data.Dataset]:
    """Endless, augmented batches, each a function of the seed, the worker and the step."""
    model, augmenter = corpus.model, Augmenter(corpus.model)
    size = model.batch_size // 2 if model.effects else model.batch_size
    pool = 1  # How many batches share their clips out by length.
    if model.hp.shuffle:
        pool = max(min(model.hp.sorted_batches, len(corpus) // size), 1)

    def input_fn(input_context: et.InputContext) -> tf.data.Dataset:
        seed, worker = input_context.seed, input_context.input_pipeline_id
        order = Order(len(corpus), seed=seed, worker=worker, shuffle=model.hp.shuffle)
        turns = Order(pool, seed=seed + 1, worker=worker)

        def batch(step: int) -> Batch:
            # Sharing out a few batches' clips by length saves most of the padding.
            first = (step - step % pool) * size
            indices = [order[position] for position in range(first, first + pool * size)]
            if pool > 1:
                indices.sort(key=lambda index: corpus.clips[index].secs)
            start, rng = turns[step] * size, order.rng(step)
            indices = indices[start : start + size]
            clips = [augmenter.perturb(corpus.samples(index), rng) for index in indices]
            if model.effects:
                clips += [augmenter.apply_effect(samples, rng) for samples in clips]
                indices *= 2
            return _batch(corpus, indices, clips)

        return _dataset(batch, model, start=input_context.start_step)

    return input_fn


def ordered_input_fn(corpus: SpeechCorpus) -> Callable[[], tf.data.Dataset]:
    """Every clip once, in order and unchanged, whether or not it can be read."""
    groups: list[list[int]] = [[]]
    longest = 0.0
    for index, clip in enumerate(corpus.clips):
        count, longest = len(groups[-1]) + 1, max(longest, clip.secs)
        if count > corpus.model.batch_size or count * longest > _MAX_BATCH_SECS:
            groups.append([])
            longest = clip.secs
        groups[-1].append(index)

    def batch(number: int) -> Batch:
        return _batch(corpus, groups[number], list(map(corpus.samples, groups[number])))

    return lambda: _dataset(batch, corpus.model, stop=len(groups))


def queue_input_fn(queue: et.RedisQueue, model: Recognizer) -> et.QueueInput:
    """Batches that a producer with the same hparams and vocabulary has made."""
    return et.QueueInput(queue, message_signature(model), lambda x: _check_message(x, model))


def message_signature(model: Recognizer) -> dict[str, tf.TensorSpec]:
    """The numbers of a batch, which are all that training needs."""
    signature = {
        "feature": tf.TensorSpec([None, None, model.feature_size]),
        "wavs": tf.TensorSpec([None, None]),
        "input_length": tf.TensorSpec([None], tf.int32),
    }
    if model.hp.use_mel_layer:
        del signature["feature"]
    for key in model.label_keys:
        signature[key] = tf.TensorSpec([None, None], tf.int32)
        signature[f"{key}_length"] = tf.TensorSpec([None], tf.int32)
    return signature


def _dataset(
    make: Callable[[int], Batch], model: Recognizer, *, start: int = 0, stop: int | None = None
) -> tf.data.Dataset:
    signature = message_signature(model) | dict.fromkeys(
        ("id", "text"), tf.TensorSpec([None], tf.string)
    )

    def with_features(batch: Batch) -> Batch:
        return batch | {"feature": compute_features(batch["wavs"], batch["input_length"], model)}

    signature.pop("feature", None)  # Python makes the samples, and the graph their features.
    then = None if model.hp.use_mel_layer else with_features
    return numpy_batches(make, signature, start=start, stop=stop, then=then)


def _batch(corpus: SpeechCorpus, indices: Sequence[int], clips: Sequence[Audio]) -> Batch:
    model = corpus.model
    lengths = [model.count_frames(len(samples)) for samples in clips]
    wavs = np.zeros((len(clips), model.count_samples(max(lengths))), np.float32)
    for row, samples, length in zip(wavs, clips, lengths, strict=True):
        kept = samples[: model.count_samples(length)]
        peak = np.abs(kept).max(initial=1e-9) if model.hp.normalize_signal else 1
        row[: len(kept)] = kept / peak
    recordings = [corpus.clips[index].recording for index in indices]
    written = model.vocabularies[LABEL].written
    batch = {
        "wavs": wavs,
        "input_length": np.array(lengths),
        "id": np.array([row.name.encode(errors="replace") for row in recordings], object),
        "text": np.array([written(row.transcript).encode() for row in recordings], object),
    }
    labels = [corpus.labels(index) for index in indices]
    for key in model.label_keys:
        batch[key] = padded([label[key] for label in labels], np.int32)
        batch[f"{key}_length"] = np.array([len(label[key]) for label in labels])
    return batch


def _check_message(batch: Batch, model: Recognizer) -> None:
    def require(is_true: Any, problem: str) -> None:
        if not is_true:
            raise et.MessageError(f"{problem}. Give the producer the run's hparams and vocabulary.")

    lengths = batch["input_length"]
    require(len(lengths), "The batch is empty")
    require(all(len(x) == len(lengths) for x in batch.values()), "The arrays' batch sizes differ")
    frames = batch["feature"].shape[1] if "feature" in batch else int(lengths.max())
    require(lengths.min() >= 1 and lengths.max() == frames, "input_length doesn't fit the frames")
    require(frames * model.hp.stride_ms <= 2000 * MAX_CLIP_SECS, "The clips are too long")
    spare = batch["wavs"].shape[1] - model.count_samples(frames)
    require(0 <= spare < model.hop_samples, "The samples in wavs don't fit the frames")
    for key, vocabulary in model.vocabularies.items():
        labels, counts = batch[key], batch[f"{key}_length"]
        require(counts.min() >= 0 and counts.max() <= labels.shape[1], f"{key}_length is wrong")
        used = labels[np.arange(labels.shape[1]) < counts[:, None]] - model.hp.blank_at_zero
        require(np.all((used >= 0) & (used < vocabulary.blank)), f"{key} has an unknown token")
