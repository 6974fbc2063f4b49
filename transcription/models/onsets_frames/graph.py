"""Every generation of Onsets and Frames in TensorFlow: its network, losses and optimizer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer import default_session_config
from estimator_trainer.cpu import usable_cores
from transcription.data.input_fn import Features
from transcription.models.graph import FamilyGraph, Tensors
from transcription.models.onsets_frames import checkpoints
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.models.onsets_frames.losses import losses
from transcription.models.onsets_frames.network import Network
from transcription.models.onsets_frames.spectrogram_graph import spectrogram_graph
from transcription.models.onsets_frames.stack import ConvStack

_STACKS = 4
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
        # Imported here to keep the metrics off the start-up of transcription.
        from transcription.models.onsets_frames.metric_ops import metric_ops

        return metric_ops(self.family, outputs, features, labels)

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
        return config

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
