"""The network: the same small weights at every key, looking at that key's harmonics and relatives.

Activations are matrices of [frames * batch * keys, channels]. In that order a shift in time is a
slice of rows and a shift in pitch is a slice of a 2-D view, so that a CPU spends its time in matrix
products. Convolutions and strided slices would do the same sums far more slowly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer import HParams
from transcription.harmonic.spectra import NUM_SEMITONES, semitone_features
from transcription.harmonic.waveform import MARGIN_ROWS
from transcription.notes import NUM_KEYS

__all__ = ["HEADS", "context_frames", "network"]

# Each key's outputs, with biases that start near the labels' own rates.
HEADS = {"onset": -4.5, "frame": -3.0, "offset": -4.5, "velocity": 0.5}

# In semitones from a key: the octave below, which could be the true note, and its own partials.
_HARMONICS = (-12, 0, 12, 19, 24, 28, 31, 34, 36, 38)
# The keys that share partials with it, and its neighbours.
_RELATIVES = (-28, -24, -19, -12, -1, 1, 12, 19)
_SHARED_CHANNELS = 8
_PEDAL_CHANNELS = 32
_PEDAL_DILATIONS = (2, 5)
_RELU_GAIN = 1.4


def context_frames(hparams: HParams) -> int:
    """How many rows to either side can change a frame's outputs."""
    return MARGIN_ROWS + 1 + sum(hparams.dilations) + sum(_PEDAL_DILATIONS)


def network(rows: tf.Tensor, hparams: HParams) -> dict[str, tf.Tensor]:
    """[batch, frames + 2 * MARGIN_ROWS, hop] -> `HEADS` [batch, frames, 88] and `pedal` [.., 1].

    Velocities are as they stand; the rest are logits.
    """
    batch = tf.shape(rows)[0]
    x = semitone_features(tf.transpose(rows, [1, 0, 2]))
    x = tf.concat(_pitch_shifts(x, (-1, 0, 1), NUM_SEMITONES, NUM_SEMITONES), 1)
    x = tf.concat(_time_shifts(x, batch * NUM_SEMITONES), 1)
    x = tf.nn.relu(_dense(x, hparams.stem_channels, "stem", _RELU_GAIN, bias=0))
    x = tf.concat(_pitch_shifts(x, _HARMONICS, NUM_SEMITONES), 1)
    x = _add_key_vectors(_dense(x, hparams.channels, "harmonics"))
    summaries = []
    for index, dilation in enumerate(hparams.dilations):
        with tf.variable_scope(f"block{index}"):
            x, summary = _block(x, dilation * batch * NUM_KEYS)
        summaries.append(summary)
    heads = _dense(tf.nn.relu(x), len(HEADS), "heads", 0.1, bias=list(HEADS.values()))
    columns = [*tf.unstack(tf.transpose(heads)), _pedal(tf.concat(summaries, 1), batch)]
    return {
        name: tf.transpose(tf.reshape(column, [-1, batch, size]), [1, 0, 2])
        for name, column, size in zip(
            [*HEADS, "pedal"], columns, [*[NUM_KEYS] * len(HEADS), 1], strict=True
        )
    }


def _block(x: tf.Tensor, step_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Mixes a key with its past and future, its relatives, and a summary of the whole keyboard."""
    channels = x.shape[1]
    shared = _dense(x, _SHARED_CHANNELS, "shared")
    summary = tf.reduce_max(tf.reshape(shared, [-1, NUM_KEYS, _SHARED_CHANNELS]), 1)
    everywhere = tf.reshape(tf.tile(summary, [1, NUM_KEYS]), [-1, _SHARED_CHANNELS])
    seen = tf.concat(
        [*_time_shifts(x, step_rows), *_pitch_shifts(shared, _RELATIVES), everywhere], 1
    )
    hidden = tf.nn.relu(_dense(seen, channels, "hidden", _RELU_GAIN, bias=0))
    return x + _dense(hidden, channels, "output", 0.3), summary


def _pedal(summaries: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    """Without pedal labels nothing here is trained, and the answer stays "up"."""
    with tf.variable_scope("pedal"):
        x = _dense(summaries, _PEDAL_CHANNELS, "input", bias=0)
        for index, dilation in enumerate(_PEDAL_DILATIONS):
            seen = tf.concat(_time_shifts(x, dilation * batch), 1)
            x += tf.nn.relu(_dense(seen, _PEDAL_CHANNELS, f"hidden{index}", 0.5, bias=0))
        return _dense(x, 1, "head", 0, bias=-1)


def _add_key_vectors(x: tf.Tensor) -> tf.Tensor:
    size = NUM_KEYS * x.shape[1]
    vectors = tf.get_variable("keys", [size], initializer=tf.zeros_initializer())
    return tf.reshape(tf.nn.bias_add(tf.reshape(x, [-1, size]), vectors), [-1, x.shape[1]])


def _time_shifts(x: tf.Tensor, step_rows: tf.Tensor) -> list[tf.Tensor]:
    """`x` a step earlier, now and a step later, with zeros beyond its ends."""
    padded = tf.pad(x, [[step_rows, step_rows], [0, 0]])
    size = [tf.shape(x)[0], x.shape[1]]
    return [tf.slice(padded, [0, 0], size), x, tf.slice(padded, [2 * step_rows, 0], size)]


def _pitch_shifts(
    x: tf.Tensor, semitones: Sequence[int], pitches_in: int = NUM_KEYS, pitches_out: int = NUM_KEYS
) -> list[tf.Tensor]:
    """For each interval, the channels that lie that far from each pitch; zeros past the ends."""
    channels = x.shape[1]
    below, above = -min(semitones), max(semitones) + pitches_out - pitches_in
    flat = tf.reshape(x, [-1, pitches_in * channels])
    padded = tf.pad(flat, [[0, 0], [below * channels, above * channels]])
    return [
        tf.reshape(
            tf.slice(padded, [0, (below + shift) * channels], [-1, pitches_out * channels]),
            [-1, channels],
        )
        for shift in semitones
    ]


def _dense(
    x: tf.Tensor, units: int, name: str, gain: float = 1, bias: float | list[float] | None = None
) -> tf.Tensor:
    initializer = tf.random_normal_initializer(stddev=gain / np.sqrt(x.shape[1]))
    with tf.variable_scope(name):
        y = tf.matmul(x, tf.get_variable("weights", [x.shape[1], units], initializer=initializer))
        if bias is None:
            return y
        biases = tf.get_variable("biases", [units], initializer=tf.constant_initializer(bias))
        return tf.nn.bias_add(y, biases)
