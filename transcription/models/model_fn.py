"""The one `model_fn`, for every family and mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription.data.input_fn import Features
from transcription.data.stored import decode_notes
from transcription.metrics import SCORE_NAMES, piece_scores, streaming
from transcription.models.family import Family
from transcription.models.graph import FamilyGraph, Tensors, map_chunks
from transcription.notes import Notes

# Called with each evaluated piece's id, true notes and transcription.
PieceListener = Callable[[str, Notes, Notes], None]

# TensorBoard gets a few seconds of each roll: a whole piece's would be a line on the screen.
_IMAGE_FRAMES = 1500


def make_model_fn(graph: FamilyGraph, on_piece: PieceListener | None = None) -> Callable[..., Any]:
    """Evaluation takes one piece at a time. Prediction takes `{"spec": [1, frames, ...]}`, or
    `{"audio": [samples]}`, for which the outputs have no batch axis."""

    def model_fn(features: Any, labels: Tensors, mode: str) -> Any:
        if mode == et.ModeKeys.TRAIN:
            return _training(graph, features, labels)
        if mode == et.ModeKeys.EVAL:
            return _evaluation(graph, features, labels, on_piece)
        if "audio" in features:
            outputs = _infer(graph, graph.spectrogram_graph(features["audio"])[tf.newaxis])
            outputs = {name: x[0] for name, x in outputs.items()}
        else:
            outputs = _infer(graph, features["spec"])
        return et.EstimatorSpec(mode, {name: outputs[name] for name in graph.family.output_names})

    return model_fn


def _infer(graph: FamilyGraph, spec: tf.Tensor) -> Tensors:
    size = tf.shape(spec)
    return graph.network(spec, tf.fill(size[:1], size[1]), training=False)


def _training(graph: FamilyGraph, features: Features, labels: Tensors) -> et.EstimatorSpec:
    def loss_fn(batch: tuple[tf.Tensor, tf.Tensor, Tensors]) -> tf.Tensor:
        spec, lengths, labels = batch
        outputs = graph.network(spec, lengths, training=True)
        losses = graph.losses(outputs, labels, lengths)
        for name, value in losses.items():
            et.summaries.scalar(f"losses/{name}", value)
        for name, image in _images(graph, outputs, labels).items():
            et.summaries.image(name, image)
        return tf.add_n(list(losses.values()))

    et.name_batch(features.id)
    loss, train_op = graph.training_step(loss_fn, (features.spec, features.length, labels))
    return et.EstimatorSpec(et.ModeKeys.TRAIN, loss=loss, train_op=train_op)


def _evaluation(
    graph: FamilyGraph, features: Features, labels: Tensors, on_piece: PieceListener | None
) -> et.EstimatorSpec:
    def run(spec: tf.Tensor) -> Tensors:
        with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
            return map_chunks(lambda chunk: _infer(graph, chunk), spec, graph.family.chunking())

    outputs = transcribed = run(features.spec)
    # Some generations' evaluation cuts a piece, or leaves the level that transcription changes.
    # The scores are those of transcription, so they then take a second pass.
    if (spec := features.transcribe_spec) is not None:
        transcribed = tf.cond(tf.size(spec) > 0, lambda: run(spec), lambda: outputs)
    losses = graph.losses(outputs, labels, features.length)
    loss = tf.add_n(list(losses.values()))
    weight = features.length[0] if graph.pools_losses else 1
    metric_ops = {
        et.LOSS_OVERRIDE: tf.metrics.mean(loss, weight),
        **{f"losses/{name}": tf.metrics.mean(value, weight) for name, value in losses.items()},
        **{
            f"{name}_1/image": et.summaries.last_batch_images(image)
            for name, image in _images(graph, outputs, labels).items()
        },
        **graph.metrics(outputs, features, labels),
        **_score_ops(graph.family, transcribed, features, on_piece),
    }
    return et.EstimatorSpec(et.ModeKeys.EVAL, loss=loss, eval_metric_ops=metric_ops)


def _score_ops(
    family: Family, outputs: Tensors, features: Features, on_piece: PieceListener | None
) -> dict[str, Any]:
    def score(piece_id: bytes, notes: bytes, *arrays: Any) -> dict[str, float]:
        reference = decode_notes(notes)
        estimate = family.notes([dict(zip(family.output_names, arrays, strict=True))])
        if on_piece:
            on_piece(piece_id.decode(errors="replace"), reference, estimate)
        return piece_scores(reference, estimate)

    tensors = [features.id, features.transcribe_notes, *map(outputs.get, family.output_names)]
    return streaming.mean_ops(score, tensors, SCORE_NAMES, omit_undefined=True)


def _images(graph: FamilyGraph, outputs: Tensors, labels: Tensors) -> Tensors:
    return {
        name: streaming.pianoroll_image(truth[:, :_IMAGE_FRAMES], probs[:, :_IMAGE_FRAMES])
        for name, (truth, probs) in graph.images(outputs, labels).items()
    }
