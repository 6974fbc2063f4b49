"""The losses of Onsets and Frames. Each is a mean over the frames that aren't padding."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription.models.graph import Tensors
from transcription.models.onsets_frames.generations import Generation

_EPSILON = 1e-7


def losses(
    generation: Generation,
    hparams: et.HParams,
    outputs: Tensors,
    labels: Tensors,
    lengths: tf.Tensor,
) -> Tensors:
    """Outputs and labels are [batch, frames, 88]."""
    valid = tf.sequence_mask(lengths, tf.shape(labels["onsets"])[1], tf.float32)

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
        return mean(tf.reduce_mean(cells * weights, axis=2))

    onsets = labels["onsets"]
    result = {
        "onset": cross_entropy("onset", onsets, 1 + (hparams.onset_positive_weight - 1) * onsets)
    }

    errors = onsets * tf.square(labels["velocities"] - outputs["velocity_values"])
    velocity = mean(tf.reduce_sum(errors, axis=2))
    if generation.logit_losses:
        velocity = tf.math.divide_no_nan(velocity, mean(tf.reduce_sum(onsets, axis=2)))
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
