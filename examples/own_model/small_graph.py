"""The half of the model in `small_model.py` that needs TensorFlow."""

import tensorflow.compat.v1 as tf
from small_model import HOP_SAMPLES, NUM_BINS, WINDOW_SAMPLES

from estimator_trainer.audio.spectrogram_graph import stft_magnitudes
from transcription.models.graph import FamilyGraph
from transcription.notes import NUM_KEYS


class SmallGraph(FamilyGraph):
    def network(self, spec, lengths, training):
        """[batch, frames, bins] -> logits and probabilities, each [batch, frames, 88]."""
        width = 2 * self.hparams.reach + 1
        hidden = tf.nn.relu(convolution(spec, width, self.hparams.units, "hidden", bias=0))
        outputs = {}
        for head in "onset", "frame":
            logits = convolution(hidden, 1, NUM_KEYS, head, bias=-4)  # Most keys are silent.
            outputs |= {f"{head}_logits": logits, f"{head}_probs": tf.sigmoid(logits)}
        return outputs

    def losses(self, outputs, labels, lengths):
        is_real = tf.sequence_mask(lengths, tf.shape(labels["frames"])[1])[..., tf.newaxis]
        return {
            head: tf.losses.sigmoid_cross_entropy(
                labels[f"{head}s"], outputs[f"{head}_logits"], weights=is_real
            )
            for head in ("onset", "frame")
        }

    def spectrogram_graph(self, samples):
        """Needed only to export."""
        centred = tf.pad(samples, [[WINDOW_SAMPLES // 2] * 2], "REFLECT")
        magnitudes = stft_magnitudes(centred, WINDOW_SAMPLES, HOP_SAMPLES, WINDOW_SAMPLES)
        return tf.log(1 + magnitudes[:, :NUM_BINS])


def convolution(x, width, units, name, bias):
    kernel = tf.get_variable(f"{name}/kernel", [width, x.shape[2], units])
    biases = tf.get_variable(f"{name}/biases", [units], initializer=tf.constant_initializer(bias))
    return tf.nn.conv1d(x, kernel, 1, "SAME") + biases
