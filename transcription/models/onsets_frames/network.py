"""The Onsets and Frames network (Hawthorne et al., ISMIR 2018 and ICLR 2019).

`onnx_form` has the same arithmetic for inference: change both together.
"""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription.models.graph import Tensors
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.models.onsets_frames.stack import ConvStack
from transcription.notes import NUM_KEYS

# The share of cells that are labelled in typical piano music. Starting the outputs there spares a
# new model the thousands of steps in which the original only learns to predict silence.
_EDGE_RATE = 0.007
_FRAME_RATE = 0.045
_MEAN_VELOCITY = 0.6


class Network:
    """Maps `spec` [batch, frames, bins] to outputs that are each [batch, frames, 88].

    They are `velocity_values`, and `<head>_logits` and `<head>_probs` for the heads `onset`,
    `activation`, `frame` and, where the generation has it, `offset`.
    """

    def __init__(self, family: OnsetsFrames, stack: ConvStack, training: bool) -> None:
        self._family = family
        self._stack = stack
        self._generation = family.generation
        self._hparams = family.hparams
        self._training = training

    def __call__(self, spec: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        hp = self._hparams
        # In 2018 the stacks' LSTMs always knew the lengths, and the last one never did.
        stack_lengths = lengths if hp.get("use_lengths", True) else None
        last_lengths = lengths if hp.get("use_lengths", False) else None
        two_way, frames_two_way = self._family.onsets_two_way, self._family.frames_two_way
        # The drum model keeps the variables of the heads that it has no loss for.
        all_learn = not hp.get("drums_only", False)

        def acoustic_model(units: int, two_way: bool, learns: bool = True) -> tf.Tensor:
            x = self._stack(spec, self._training and learns)
            return self._lstm(x, "acoustic", units, two_way, stack_lengths)

        logits = {}
        with tf.variable_scope("onsets"):
            onset_features = acoustic_model(hp.onset_lstm_units, two_way)
            logits["onset"] = self._head(onset_features, "onset", _EDGE_RATE)
        if self._family.has_offsets:
            with tf.variable_scope("offsets"):
                x = acoustic_model(hp.offset_lstm_units, two_way, all_learn)
                logits["offset"] = self._head(x, "offset", _EDGE_RATE)
        with tf.variable_scope("velocity"):
            x = acoustic_model(hp.velocity_lstm_units, two_way)
            velocities = _dense(x, "onset_velocities", _MEAN_VELOCITY)
        with tf.variable_scope("frame"):
            x = onset_features
            if not hp.share_conv_features:
                x = self._stack(spec, self._training and all_learn)
                # A scope of its own: in the original, the two LSTMs' names collide.
                with tf.variable_scope("activation"):
                    x = self._lstm(
                        x, "acoustic", hp.frame_lstm_units, frames_two_way, stack_lengths
                    )
            logits["activation"] = self._head(x, "activation", _FRAME_RATE)
            x = self._join(logits)
            x = self._lstm(x, "combined", hp.combined_lstm_units, frames_two_way, last_lengths)
            logits["frame"] = self._head(x, "frame", _FRAME_RATE)
        return {
            "velocity_values": velocities,
            **{f"{head}_logits": x for head, x in logits.items()},
            **{f"{head}_probs": tf.sigmoid(x) for head, x in logits.items()},
        }

    def _join(self, logits: Tensors) -> tf.Tensor:
        """What the frame head reads of the others."""
        parts = [
            tf.stop_gradient(logits[head])
            if self._hparams.get(f"stop_{head}_gradient")
            else logits[head]
            for head in ("onset", "activation", "offset")
            if head in logits
        ]
        joined = tf.concat(parts, axis=2)
        keeps_logits = self._generation.logit_losses and not self._hparams.combined_lstm_units
        return joined if keeps_logits else tf.sigmoid(joined)

    def _head(self, x: tf.Tensor, name: str, rate: float) -> tf.Tensor:
        return _dense(x, f"{name}_{self._generation.head_suffix}", math.log(rate / (1 - rate)))

    def _lstm(
        self, x: tf.Tensor, role: str, units: int, two_way: bool, lengths: tf.Tensor | None
    ) -> tf.Tensor:
        hp, row = self._hparams, self._generation
        common = {"lengths": lengths, "forget_bias": hp.lstm_forget_bias}
        for layer in range(hp.get(f"{role}_rnn_stack_size", 1) if units else 0):
            if layer:
                x = self._dropout(x, 1 - hp.get("rnn_dropout_drop_amt", 0))
            if two_way:
                scope = row.bidirectional_lstm_scope.format(layer=layer)
                x = et.layers.bidirectional_lstm(
                    x, units, scope=scope, cell_name=row.lstm_cell, **common
                )
            else:
                scope = f"{row.forward_lstm_scope.format(layer=layer)}/{row.lstm_cell}"
                x = et.layers.lstm(x, units, scope=scope, **common)
            x = self._dropout(x, hp.get(f"{role}_rnn_dropout_keep_prob", 1.0))
        return x

    def _dropout(self, x: tf.Tensor, keep_prob: float) -> tf.Tensor:
        return et.layers.dropout(x, keep_prob, training=self._training)


def _dense(x: tf.Tensor, scope: str, initial_bias: float) -> tf.Tensor:
    with tf.variable_scope(scope):
        weights = tf.get_variable(
            "weights", [x.shape[-1], NUM_KEYS], initializer=tf.glorot_uniform_initializer()
        )
        biases = tf.get_variable(
            "biases", [NUM_KEYS], initializer=tf.constant_initializer(initial_bias)
        )
    rows = tf.nn.bias_add(tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), weights), biases)
    return tf.reshape(rows, [tf.shape(x)[0], tf.shape(x)[1], NUM_KEYS])
