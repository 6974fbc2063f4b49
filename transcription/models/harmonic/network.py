"""The network: the same small weights at every key, looking at that key's harmonics and relatives.

Activations are matrices over cells, laid out as `shifts` describes.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from estimator_trainer import HParams
from transcription.models.harmonic.defaults import PEDAL_DILATIONS
from transcription.models.harmonic.shifts import convolve_in_time, pitch_shifts, time_shifts
from transcription.models.harmonic.spectra import NUM_SEMITONES, semitone_features
from transcription.notes import NUM_KEYS

__all__ = ["HEADS", "network"]

# Each key's outputs, with biases that start near the labels' own rates.
HEADS = {"onset": -4.5, "frame": -3.0, "offset": -4.5, "velocity": 0.5}

# In semitones from a key: the octave below, which could be the true note, and its own partials.
_HARMONICS = (-12, 0, 12, 19, 24, 28, 31, 34, 36, 38, 42)
# The keys that share partials with it, and its neighbours.
_RELATIVES = (-28, -24, -19, -12, -1, 1, 12, 19)
_SHARED_CHANNELS = 8
_PEDAL_CHANNELS = 32
_RELU_GAIN = 1.4


def network(rows: tf.Tensor, hparams: HParams) -> dict[str, tf.Tensor]:
    """[batch, frames + 2 * MARGIN_ROWS, hop] -> `HEADS` [batch, frames, 88] and `pedal` [.., 1].

    Velocities are as they stand; the rest are logits.
    """
    batch = tf.shape(rows)[0]
    features = semitone_features(tf.transpose(rows, [1, 0, 2]))
    x = _add_key_vectors(
        _harmonics(_stem(features, batch, hparams.stem_channels), hparams.channels)
    )
    summaries = []
    for index, dilation in enumerate(hparams.dilations):
        with tf.variable_scope(f"block{index}"):
            x, summary = _block(x, dilation * batch * NUM_KEYS)
        summaries.append(summary)
    heads = _dense(tf.nn.relu(x), len(HEADS), "heads", 0.1, bias=list(HEADS.values()))
    columns = dict(zip(HEADS, tf.unstack(tf.transpose(heads)), strict=True))
    columns["pedal"] = _pedal(tf.transpose(tf.concat(summaries, 0)), batch)
    return {
        name: tf.transpose(tf.reshape(x, [-1, batch, NUM_KEYS if name in HEADS else 1]), [1, 0, 2])
        for name, x in columns.items()
    }


def _stem(features: tf.Tensor, batch: tf.Tensor, channels: int) -> tf.Tensor:
    """A 3x3 convolution over time and semitones, to [channels, cells]."""
    depth = features.shape[1]
    padded = tf.pad(tf.reshape(features, [-1, NUM_SEMITONES * depth]), [[0, 0], [depth, depth]])
    sides = [tf.slice(padded, [0, i * depth], [-1, NUM_SEMITONES * depth]) for i in range(3)]
    nearby = tf.concat([tf.reshape(side, [-1, depth]) for side in sides], 1)
    nearby = tf.concat(time_shifts(nearby, batch * NUM_SEMITONES), 1)
    weights = _weights("stem", nearby.shape[1], channels, _RELU_GAIN)
    product = tf.matmul(weights, nearby, transpose_a=True, transpose_b=True)
    return tf.nn.relu(product + _biases("stem", channels)[:, tf.newaxis])


def _harmonics(stem: tf.Tensor, channels: int) -> tf.Tensor:
    partials = tf.concat(pitch_shifts(stem, _HARMONICS, NUM_SEMITONES), 0)
    return tf.matmul(partials, _weights("harmonics", partials.shape[0], channels), transpose_a=True)


def _add_key_vectors(x: tf.Tensor) -> tf.Tensor:
    size = NUM_KEYS * x.shape[1]
    return tf.reshape(
        tf.nn.bias_add(tf.reshape(x, [-1, size]), _biases("keys", size)), [-1, x.shape[1]]
    )


def _block(x: tf.Tensor, step_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Mixes a key with its past and future, its relatives, and a summary of the whole keyboard."""
    channels = x.shape[1]
    sharing = _weights("shared", channels, _SHARED_CHANNELS)
    shared = tf.matmul(sharing, x, transpose_a=True, transpose_b=True)
    summary = tf.reduce_max(tf.reshape(shared, [-1, NUM_KEYS]), 1, keepdims=True)
    everywhere = tf.reshape(tf.tile(summary, [1, NUM_KEYS]), [_SHARED_CHANNELS, -1])
    others = tf.concat([*pitch_shifts(shared, _RELATIVES, NUM_KEYS), everywhere], 0)

    sizes = [channels, channels, channels, others.shape[0]]
    *own, foreign = tf.split(_weights("hidden", sum(sizes), channels, _RELU_GAIN), sizes)
    hidden = convolve_in_time(x, own, step_rows) + tf.matmul(others, foreign, transpose_a=True)
    hidden = tf.nn.relu(tf.nn.bias_add(hidden, _biases("hidden", channels)))
    x += tf.matmul(hidden, _weights("output", channels, channels, 0.3))
    return x, tf.reshape(summary, [_SHARED_CHANNELS, -1])


def _pedal(summaries: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    """Without pedal labels nothing here is trained, and the answer stays "up"."""
    with tf.variable_scope("pedal"):
        x = _dense(summaries, _PEDAL_CHANNELS, "input", 1)
        for index, dilation in enumerate(PEDAL_DILATIONS):
            seen = tf.concat(time_shifts(x, dilation * batch), 1)
            x += tf.nn.relu(_dense(seen, _PEDAL_CHANNELS, f"hidden{index}", 0.5))
        return _dense(x, 1, "head", 0, bias=-1)


def _dense(
    x: tf.Tensor, units: int, name: str, gain: float, bias: float | list[float] = 0
) -> tf.Tensor:
    return tf.nn.bias_add(x @ _weights(name, x.shape[1], units, gain), _biases(name, units, bias))


def _weights(layer: str, inputs: int, outputs: int, gain: float = 1) -> tf.Variable:
    initializer = tf.random_normal_initializer(stddev=gain / inputs**0.5)
    return tf.get_variable(f"{layer}/weights", [inputs, outputs], initializer=initializer)


def _biases(layer: str, size: int, start: float | list[float] = 0) -> tf.Variable:
    return tf.get_variable(f"{layer}/biases", [size], initializer=tf.constant_initializer(start))
