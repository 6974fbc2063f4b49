"""The network: the same small weights at every key, looking at that key's harmonics and relatives.

Activations are matrices over cells, laid out as `shifts` describes. `onnx_form` has the same
arithmetic for inference: change both together.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from estimator_trainer import HParams
from transcription.models.harmonic.defaults import PEDAL_DILATIONS, part_names
from transcription.models.harmonic.layout import (
    HARMONICS,
    HEADS,
    NUM_SEMITONES,
    PEDAL_CHANNELS,
    PEDAL_HEADS,
    SHARED_CHANNELS,
    part_heads,
    relatives,
    stem_dilations,
)
from transcription.models.harmonic.shifts import convolve_in_time, pitch_shifts, time_shifts
from transcription.models.harmonic.spectra import semitone_features
from transcription.models.harmonic.waveform import HOP_SAMPLES, MARGIN_ROWS
from transcription.notes import NUM_KEYS

__all__ = ["EARLY", "network"]

# The scope of the early exit's variables, and the prefix of its outputs.
EARLY = "early"
_RELU_GAIN = 1.4


def network(rows: tf.Tensor, hparams: HParams, training: bool) -> dict[str, tf.Tensor]:
    """[batch, frames + 2 * MARGIN_ROWS, ROW_SIZE] -> `HEADS` [batch, frames, 88], pedal [.., 1].

    Velocities are as they stand; the rest are logits. In training, the first `early_blocks` blocks
    have outputs of their own too, which trains a small network inside the large one.
    """
    batch = tf.shape(rows)[0]
    samples = tf.transpose(tf.slice(rows, [0, 0, 0], [-1, -1, HOP_SAMPLES]), [1, 0, 2])
    # Training examples are in tune, and a constant spares computing the filters at each step.
    cents = tf.constant(0.0) if training else rows[0, MARGIN_ROWS, HOP_SAMPLES]
    features = semitone_features(samples, cents, hparams.causal)
    x = _add_key_vectors(_harmonics(_stem(features, batch, hparams), hparams.channels))
    summaries: list[tf.Tensor] = []
    early = {}
    for index, dilation in enumerate(hparams.dilations):
        if training and 0 < index == hparams.early_blocks:
            with tf.variable_scope(EARLY):
                early = _outputs(x, summaries, batch, hparams)
        with tf.variable_scope(f"block{index}"):
            x, summary = _block(x, dilation, batch, hparams)
        summaries.append(summary)
    outputs = _outputs(x, summaries, batch, hparams)
    return outputs | {f"{EARLY}_{name}": value for name, value in early.items()}


def _outputs(
    x: tf.Tensor, summaries: list[tf.Tensor], batch: tf.Tensor, hparams: HParams
) -> dict[str, tf.Tensor]:
    x = tf.nn.relu(x)
    # The pedal's resonance is faint, but at every key.
    mean = tf.reduce_sum(tf.reshape(x, [-1, NUM_KEYS, x.shape[1]]), 1) / NUM_KEYS
    keyboard = tf.concat([tf.transpose(tf.concat(summaries, 0)), mean], 1)
    layers = [
        (HEADS, _dense(x, len(HEADS), "heads", 0.1, list(HEADS.values())), NUM_KEYS),
        (PEDAL_HEADS, _pedal(keyboard, batch, hparams), 1),
    ]
    if parts := part_heads(len(part_names(hparams))):
        layers.append((parts, _dense(x, len(parts), "parts", 0.1, list(parts.values())), NUM_KEYS))
    outputs = {}
    for names, values, width in layers:
        for name, column in zip(names, tf.unstack(tf.transpose(values)), strict=True):
            outputs[name] = tf.transpose(tf.reshape(column, [-1, batch, width]), [1, 0, 2])
    return outputs


def _stem(features: tf.Tensor, batch: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """A 3x3 convolution over time and semitones, and more over time, to [channels, cells]."""
    depth, channels, frame_rows = features.shape[1], hparams.stem_channels, batch * NUM_SEMITONES
    padded = tf.pad(tf.reshape(features, [-1, NUM_SEMITONES * depth]), [[0, 0], [depth, depth]])
    sides = [tf.slice(padded, [0, i * depth], [-1, NUM_SEMITONES * depth]) for i in range(3)]
    nearby = tf.concat([tf.reshape(side, [-1, depth]) for side in sides], 1)
    x = tf.nn.relu(
        _dense(tf.concat(time_shifts(nearby, frame_rows), 1), channels, "stem", _RELU_GAIN)
    )
    for index, dilation in enumerate(stem_dilations(hparams.stem_layers)):
        weights = tf.split(_weights(f"stem{index}", 3 * channels, channels, 0.7), 3)
        change = convolve_in_time(x, weights, dilation * frame_rows, _steps_ahead(hparams))
        x += tf.nn.relu(tf.nn.bias_add(change, _biases(f"stem{index}", channels)))
    return tf.transpose(x)


def _harmonics(stem: tf.Tensor, channels: int) -> tf.Tensor:
    partials = tf.concat(pitch_shifts(stem, HARMONICS, NUM_SEMITONES), 0)
    return tf.matmul(partials, _weights("harmonics", partials.shape[0], channels), transpose_a=True)


def _add_key_vectors(x: tf.Tensor) -> tf.Tensor:
    size = NUM_KEYS * x.shape[1]
    return tf.reshape(
        tf.nn.bias_add(tf.reshape(x, [-1, size]), _biases("keys", size)), [-1, x.shape[1]]
    )


def _block(
    x: tf.Tensor, dilation: int, batch: tf.Tensor, hparams: HParams
) -> tuple[tf.Tensor, tf.Tensor]:
    """Mixes a key with its past and future, its relatives, and a summary of the whole keyboard."""
    channels = x.shape[1]
    sharing = _weights("shared", channels, SHARED_CHANNELS)
    shared = tf.matmul(sharing, x, transpose_a=True, transpose_b=True)
    summary = tf.reduce_max(tf.reshape(shared, [-1, NUM_KEYS]), 1, keepdims=True)
    everywhere = tf.reshape(tf.tile(summary, [1, NUM_KEYS]), [SHARED_CHANNELS, -1])
    intervals = relatives(dilation, hparams.hand_dilation)
    others = tf.concat([*pitch_shifts(shared, intervals, NUM_KEYS), everywhere], 0)

    sizes = [channels, channels, channels, others.shape[0]]
    *own, foreign = tf.split(_weights("hidden", sum(sizes), channels, _RELU_GAIN), sizes)
    hidden = convolve_in_time(x, own, dilation * batch * NUM_KEYS, _steps_ahead(hparams))
    hidden += tf.matmul(others, foreign, transpose_a=True)
    hidden = tf.nn.bias_add(hidden, _biases("hidden", channels))
    if hparams.gated:  # The key's present state decides how much of its context it takes in.
        hidden *= tf.sigmoid(_dense(x, channels, "gate", 1))
    else:
        hidden = tf.nn.relu(hidden)
    x += tf.matmul(hidden, _weights("output", channels, channels, 0.3))
    return x, tf.reshape(summary, [SHARED_CHANNELS, -1])


def _pedal(summaries: tf.Tensor, batch: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Without pedal labels nothing here is trained, and the answer stays "up"."""
    with tf.variable_scope("pedal"):
        x = _dense(summaries, PEDAL_CHANNELS, "input", 1)
        for index, dilation in enumerate(PEDAL_DILATIONS):
            seen = tf.concat(time_shifts(x, dilation * batch, _steps_ahead(hparams)), 1)
            x += tf.nn.relu(_dense(seen, PEDAL_CHANNELS, f"hidden{index}", 0.5))
        heads = PEDAL_HEADS
        return _dense(x, len(heads), "head", 0, bias=list(heads.values()))


def _steps_ahead(hparams: HParams) -> int:
    return 0 if hparams.causal else 1


def _dense(
    x: tf.Tensor, units: int, name: str, gain: float, bias: float | list[float] = 0
) -> tf.Tensor:
    return tf.nn.bias_add(x @ _weights(name, x.shape[1], units, gain), _biases(name, units, bias))


def _weights(layer: str, inputs: int, outputs: int, gain: float = 1) -> tf.Variable:
    initializer = tf.random_normal_initializer(stddev=gain / inputs**0.5)
    return tf.get_variable(f"{layer}/weights", [inputs, outputs], initializer=initializer)


def _biases(layer: str, size: int, start: float | list[float] = 0) -> tf.Variable:
    return tf.get_variable(f"{layer}/biases", [size], initializer=tf.constant_initializer(start))
