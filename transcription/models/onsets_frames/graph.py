"""Every generation of Onsets and Frames in TensorFlow: its network, losses and optimizer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

import estimator_trainer as et
from estimator_trainer import default_session_config
from estimator_trainer.audio.spectrogram import mel_filters
from estimator_trainer.audio.spectrogram_graph import stft_magnitudes
from estimator_trainer.cpu import usable_cores
from estimator_trainer.errors import UserError
from transcription.data.input_fn import Features
from transcription.data.stored import decode_notes
from transcription.metrics import streaming
from transcription.models.graph import FamilyGraph, Tensors, quick_to_start
from transcription.models.onsets_frames import checkpoints
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.models.onsets_frames.generations import Generation
from transcription.models.onsets_frames.labels import UNLABELLED
from transcription.models.onsets_frames.network import Network
from transcription.models.onsets_frames.spectra import (
    FFT_SAMPLES,
    FULL_SCALE,
    RANGE_DB,
    SpecSettings,
)
from transcription.models.onsets_frames.stack import ConvStack
from transcription.notes import MIN_PITCH, NUM_KEYS

_STACKS = 4
_EPSILON = 1e-7
# The examples and frames with which precision=auto times a stack.
_TIMED_BATCH = (4, 125)


class OnsetsFramesGraph(FamilyGraph[OnsetsFrames]):
    # Batch norm's moving statistics too, which the original left at their initial values.
    warm_start_variables = ("(onsets|offsets|velocity|frame)/(?!.*/Adam)",)

    def __init__(self, family: OnsetsFrames, *, portable: bool = False) -> None:
        super().__init__(family, portable=portable)
        self.generation = family.generation
        self.pools_losses = not self.generation.logit_losses

    def network(self, spec: tf.Tensor, lengths: tf.Tensor, training: bool) -> Tensors:
        stack = ConvStack(self.generation, self.hparams, self._dtype(training), self.portable)
        return Network(self.family, stack, training)(spec, lengths)

    def losses(self, outputs: Tensors, labels: Tensors, lengths: tf.Tensor) -> Tensors:
        return losses(self.generation, self.hparams, outputs, labels, lengths)

    def train_op(self, loss: tf.Tensor) -> tf.Operation:
        hp = self.hparams
        rate = et.exponential_decay(hp.learning_rate, hp.decay_steps, hp.decay_rate)
        optimizer = tf.train.AdamOptimizer(rate)
        clip = hp.clip_norm or None
        if self.generation.trainer == "slim":
            et.summaries.scalar("learning_rate", rate)
            return et.create_train_op(loss, optimizer, clip_norm=clip, summarize_gradients=True)
        # Magenta 2 reads its rate from this variable. We only keep it up to date for its sake.
        stored_rate = tf.get_variable(
            checkpoints.STORED_RATE,
            initializer=hp.learning_rate,
            trainable=False,
            collections=[tf.GraphKeys.GLOBAL_VARIABLES, et.OPTIONAL_VARIABLES],
        )
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, stored_rate.assign(hp.learning_rate).op)
        et.summaries.scalar("training/learning_rate_1", rate)
        return et.create_train_op(loss, optimizer, clip_global_norm=clip, scope="training")

    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        featurizer = self.family.featurizer()
        return spectrogram_graph(samples, featurizer.spec, featurizer.normalizes_recordings)

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        titles = {"onset": "Onset", "offset": "Offset", "frame": "Activation"}
        return {
            f"{title}Pianorolls": (labels[f"{head}s"], outputs[f"{head}_probs"])
            for head, title in titles.items()
            if f"{head}_probs" in self.family.output_names
        }

    def metrics(self, outputs: Tensors, features: Features, labels: Tensors) -> dict[str, Any]:
        return _metric_ops(self.family, outputs, features, labels)

    def recognise(self, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        return checkpoints.recognise(self.family, checkpoint, preferred)

    def aliases(self, checkpoint: str) -> Callable[[str], Iterable[str]]:
        return checkpoints.aliases(et.checkpoint_shapes(checkpoint))

    def session_config(self, training: bool) -> tf.ConfigProto:
        # Stacks, parts and LSTM directions run side by side. Splitting each op as well only pays
        # in training, on more cores than there are stacks.
        config = default_session_config()
        if not training or usable_cores() <= _STACKS:
            config.intra_op_parallelism_threads = 1
        return quick_to_start(config)

    def _dtype(self, training: bool) -> tf.DType:
        if self.portable:
            return tf.float32
        if self.hparams.precision != "auto":
            return tf.as_dtype(self.hparams.precision)
        # Inference keeps to float32, so that old checkpoints give the original's numbers.
        return self._faster_dtype if training else tf.float32

    @functools.cached_property
    def _faster_dtype(self) -> tf.DType:
        def gradients_of_a_stack(dtype: tf.DType) -> tf.Tensor:
            spec = tf.random_normal([*_TIMED_BATCH, *self.family.featurizer().shapes.spec])
            x = ConvStack(self.generation, self.hparams, dtype, portable=False)(spec, training=True)
            weights = tf.get_variable_scope().trainable_variables()
            return tf.reduce_sum([tf.norm(g) for g in tf.gradients(tf.square(x), weights)])

        return et.faster_precision(gradients_of_a_stack)


def losses(
    generation: Generation,
    hparams: et.HParams,
    outputs: Tensors,
    labels: Tensors,
    lengths: tf.Tensor,
) -> Tensors:
    """Each is a mean over the unpadded frames. Outputs and labels are [batch, frames, 88]."""
    valid = tf.sequence_mask(lengths, tf.shape(labels["onsets"])[1], tf.float32)
    known = 1 - labels.get(UNLABELLED, 0.0)

    def mean(per_frame: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(tf.reduce_sum(per_frame * valid), tf.reduce_sum(valid))

    def cross_entropy(head: str, truth: tf.Tensor, weights: tf.Tensor | float = 1.0) -> tf.Tensor:
        if generation.logit_losses:
            cells = tf.nn.sigmoid_cross_entropy_with_logits(
                labels=truth, logits=outputs[f"{head}_logits"]
            )
        else:
            probs = outputs[f"{head}_probs"]
            # The maximum keeps the graph optimizer from turning `1 - p + eps` into
            # `(1 + eps) - p`, which rounds differently.
            misses = tf.maximum(1 - probs, 0) + _EPSILON
            cells = -truth * tf.log(probs + _EPSILON) - (1 - truth) * tf.log(misses)
        return mean(tf.reduce_mean(cells * weights * known, axis=2))

    onsets = labels["onsets"]
    result = {
        "onset": cross_entropy("onset", onsets, 1 + (hparams.onset_positive_weight - 1) * onsets)
    }

    errors = known * onsets * tf.square(labels["velocities"] - outputs["velocity_values"])
    velocity = mean(tf.reduce_sum(errors, axis=2))
    if generation.logit_losses:
        velocity = tf.math.divide_no_nan(velocity, mean(tf.reduce_sum(known * onsets, axis=2)))
    result["velocity"] = hparams.velocity_loss_weight * velocity

    if hparams.get("drums_only"):
        return result
    if "offset_probs" in outputs:
        result["offset"] = cross_entropy("offset", labels["offsets"])
    weights = labels["weights"] if hparams.weight_frame_and_activation_loss else 1.0
    result["frame"] = cross_entropy("frame", labels["frames"], weights)
    if hparams.activation_loss:
        result["activation"] = cross_entropy("activation", labels["frames"], weights)
    return result


def _metric_ops(
    family: OnsetsFrames, outputs: Tensors, features: Features, labels: Tensors
) -> streaming.MetricOps:
    """Those of the originals' `metrics/*` that the generation's evaluation reports."""
    if family.generation.trainer == "slim":
        # 2018 took column numbers for pitches, and then dropped the "pitches" below the keyboard.
        skipped_keys = 0 if family.generation.has_offsets else MIN_PITCH
        return streaming.roll_metric_ops(
            labels["frames"],
            outputs["frame_probs"],
            features.length,
            frames_per_sec=family.frames_per_second,
            lowest_pitch=MIN_PITCH + skipped_keys,
            min_duration_ms=family.hparams.min_duration_ms,
            onset_labels=labels["onsets"],
            onset_probs=outputs["onset_probs"],
        )

    def measure(notes: bytes, frame_labels: NDArray[np.float32], *arrays: Any) -> dict[str, float]:
        estimate = family.decode([dict(zip(family.output_names, arrays, strict=True))])
        return family.piece_metrics(decode_notes(notes), estimate, {"frames": frame_labels})

    nothing = family.decode([])
    silence = {"frames": np.zeros((1, NUM_KEYS), np.float32)}
    names = list(family.piece_metrics(nothing, nothing, silence))
    tensors = [features.notes, labels["frames"], *(outputs[name] for name in family.output_names)]
    return streaming.mean_ops(measure, tensors, names)


def spectrogram_graph(samples: tf.Tensor, settings: SpecSettings, normalize: bool) -> tf.Tensor:
    """The transcribe path's [frames, bins] of more than a window of mono `samples`, for export."""
    if settings.spec_type == "cqt":
        raise UserError("A model with spec_type=cqt can't be exported: TFLite has no such op.")
    if normalize:
        samples /= tf.maximum(tf.reduce_max(tf.abs(samples)), 1e-30)
    steps = tf.cast(tf.clip_by_value(samples * FULL_SCALE, -32768, 32767), tf.int32)
    samples = tf.cast(steps, tf.float32) / FULL_SCALE
    hop = settings.spec_hop_length
    count = tf.size(samples) // hop
    if settings.spec_type == "raw":
        spec = samples[: count * hop]
    elif settings.spec_type == "mel":
        spec = _mel(samples, settings)[:count]
    else:
        spec = _tflite_compat_mel(samples, settings)
        spec = tf.pad(spec, [[0, count - tf.shape(spec)[0]], [0, 0]])
    return tf.reshape(spec, [-1, settings.frame_size])


def _mel(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    centred = tf.pad(samples, [[FFT_SAMPLES // 2] * 2], "REFLECT")
    filters = mel_filters(
        settings.sample_rate,
        FFT_SAMPLES,
        settings.spec_n_bins,
        settings.spec_fmin,
        settings.spec_mel_htk,
    )
    power = tf.matmul(tf.square(_magnitudes(centred, settings)), filters.astype(np.float32))
    if not settings.spec_log_amplitude:
        return power
    decibels = tf.log(tf.maximum(power, 1e-10)) * (10 / math.log(10))
    return tf.maximum(decibels, tf.reduce_max(decibels) - RANGE_DB)


def _tflite_compat_mel(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    rate = settings.sample_rate
    filters = tf.signal.linear_to_mel_weight_matrix(
        settings.spec_n_bins, FFT_SAMPLES // 2 + 1, rate, settings.spec_fmin, rate / 2
    )
    return tf.log(tf.matmul(_magnitudes(samples * (FULL_SCALE / 32768), settings), filters) + 0.001)


def _magnitudes(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    return stft_magnitudes(samples, FFT_SAMPLES, settings.spec_hop_length, FFT_SAMPLES)
