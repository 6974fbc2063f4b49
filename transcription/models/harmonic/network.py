"""The network: the same small weights at every key, looking at that key's harmonics and relatives.

Activations are matrices over cells. A cell is one (frame, example, pitch), in that order. In
[cells, channels] a shift in time is a slice of rows, which copies nothing. In [channels, cells] a
shift in pitch is a slice of a 2-D view. Convolutions would do the same sums far more slowly.

`onnx_form` has the same arithmetic for inference: change both together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer import HParams
from transcription.models.harmonic.defaults import PEDAL_DILATIONS, part_names
from transcription.models.harmonic.layout import (
    BAND_SPACING,
    BANDS_PER_SEMITONE,
    HARMONICS,
    HEADS,
    LOOK_BACK_ROWS,
    MAGNITUDE_FLOOR,
    NUM_BANDS,
    NUM_SEMITONES,
    PEDAL_CHANNELS,
    PEDAL_HEADS,
    PHASE_WINDOW_SAMPLES,
    SHARED_CHANNELS,
    WINDOW_SAMPLES,
    band_bins,
    part_heads,
    relatives,
    rows_ahead,
    stem_dilations,
    taper,
)
from transcription.models.harmonic.waveform import HOP_SAMPLES, MARGIN_ROWS
from transcription.notes import NUM_KEYS

# The scope of the early exit's variables, and the prefix of its outputs.
EARLY = "early"
_RELU_GAIN = 1.4

# Most bands lie in the lowest tenth of the FFT, so a matrix for each group skips most of the zeros.
_BAND_GROUPS = (slice(0, 180), slice(180, 252), slice(252, NUM_BANDS))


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
    partials = _as_channels(pitch_shifts(stem, HARMONICS, NUM_SEMITONES), stem.shape[0])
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
    everywhere = tf.tile(summary, [1, NUM_KEYS])
    intervals = relatives(dilation, hparams.hand_dilation)
    others = _as_channels([*pitch_shifts(shared, intervals, NUM_KEYS), everywhere], SHARED_CHANNELS)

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


def semitone_features(rows: tf.Tensor, cents: tf.Tensor, causal: bool) -> tf.Tensor:
    """[frames + 2 * MARGIN_ROWS, batch, HOP_SAMPLES] -> [frames * batch * NUM_SEMITONES, features].

    The features are each band's log magnitude and its rise since the frame before, per window.
    The bands lie `cents` above concert pitch.
    """
    batch = tf.shape(rows)[1]
    features = []
    for size in WINDOW_SAMPLES:
        levels = _levels(_magnitudes(*_spectra(rows, size, 1, causal)), _filters(size, cents))
        now, before = levels[batch:], levels[:-batch]
        features += [0.5 * now - 0.5, tf.nn.relu(now - before)]
    features += _phase_features(rows, cents, causal)
    return tf.concat([tf.reshape(x, [-1, BANDS_PER_SEMITONE]) for x in features], 1)


def _phase_features(rows: tf.Tensor, cents: tf.Tensor, causal: bool) -> list[tf.Tensor]:
    """Each band's log magnitude, and that of the error in predicting it from the last two frames.

    A ringing string turns its phase by the same angle in each frame. Another strike breaks that,
    even if it makes the string no louder.
    """
    batch, size = tf.shape(rows)[1], PHASE_WINDOW_SAMPLES
    real, imag = _spectra(rows, size, 2, causal)
    magnitudes = _magnitudes(real, imag)
    (x0, y0, m0), (x1, y1, m1), (x2, y2, m2) = (
        [values[frames] for values in (real, imag, magnitudes)]
        for frames in (slice(None, -2 * batch), slice(batch, -batch), slice(2 * batch, None))
    )
    scale = 1 / (m0 * m1 + 1e-12)
    cos, sin = (x1 * x0 + y1 * y0) * scale, (y1 * x0 - x1 * y0) * scale
    surprise = _magnitudes(x2 - (x1 * cos - y1 * sin), y2 - (x1 * sin + y1 * cos))
    filters = _filters(size, cents)
    return [0.5 * _levels(x, filters) - 0.5 for x in (m2, surprise)]


def _spectra(
    rows: tf.Tensor, size: int, frames_before: int, causal: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The real and imaginary parts, each [(frames_before + frames) * batch, bins]."""
    count = tf.shape(rows)[0] - 2 * MARGIN_ROWS + frames_before
    stop = MARGIN_ROWS - frames_before + rows_ahead(size, causal)
    if causal:  # Its windows reach back further than the margin.
        rows = tf.pad(rows, [[LOOK_BACK_ROWS, 0], [0, 0], [0, 0]])
        stop += LOOK_BACK_ROWS
    windows = tf.concat([rows[i : i + count] for i in range(stop - size // HOP_SAMPLES, stop)], 2)
    spectrum = tf.signal.rfft(tf.reshape(windows, [-1, size]) * taper(size, causal))
    return tf.real(spectrum), tf.imag(spectrum)


def _magnitudes(real: tf.Tensor, imag: tf.Tensor) -> tf.Tensor:
    # Several times faster than the absolute value of a complex tensor.
    return tf.sqrt(tf.square(real) + tf.square(imag))


def _levels(magnitudes: tf.Tensor, filters: list[tuple[int, tf.Tensor]]) -> tf.Tensor:
    groups = [
        tf.matmul(tf.slice(magnitudes, [0, first], [-1, matrix.shape[0]]), matrix)
        for first, matrix in filters
    ]
    return tf.log(1 + tf.concat(groups, 1) / MAGNITUDE_FLOOR)


def _filters(size: int, cents: tf.Tensor) -> list[tuple[int, tf.Tensor]]:
    """For each group of bands, its first FFT bin and a matrix of [bins, bands].

    The bands are triangular means, which interpolate where they are finer than the bins.
    """
    groups = []
    for group in _BAND_GROUPS:
        bins, in_tune = band_bins(size, group)
        centres = tf.pow(2.0, cents / 1200) * in_tune
        distances = tf.abs(centres - np.array(bins, np.float32)[:, np.newaxis])
        triangles = tf.nn.relu(1 - distances / tf.maximum(centres * BAND_SPACING, 1))
        # Between a sum and a mean, so that neither a partial nor noise grows much with the band.
        groups.append((bins.start, triangles * tf.rsqrt(tf.reduce_sum(triangles, 0) + 1e-12)))
    return groups


def time_shifts(x: tf.Tensor, step_rows: tf.Tensor, ahead: int = 1) -> list[tf.Tensor]:
    """[cells, channels] at three steps in a row, the last `ahead` steps from now, zero-padded."""
    padded = tf.pad(x, [[(2 - ahead) * step_rows, ahead * step_rows], [0, 0]])
    size = [tf.shape(x)[0], x.shape[1]]
    return [x if i == 2 - ahead else tf.slice(padded, [i * step_rows, 0], size) for i in range(3)]


def convolve_in_time(
    x: tf.Tensor, weights: Sequence[tf.Tensor], step_rows: tf.Tensor, ahead: int = 1
) -> tf.Tensor:
    """The sum of each of the `time_shifts` times its matrix."""

    # The gradient is the same convolution backwards. The automatic one pads each term separately.
    @tf.custom_gradient
    def convolve(x: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list]]:
        shifts = time_shifts(x, step_rows, ahead)

        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            pairs = zip(reversed(time_shifts(dy, step_rows, 2 - ahead)), weights, strict=True)
            dx = tf.add_n([tf.matmul(shift, w, transpose_b=True) for shift, w in pairs])
            return [dx, *(tf.matmul(shift, dy, transpose_a=True) for shift in shifts)]

        return tf.add_n([shift @ w for shift, w in zip(shifts, weights, strict=True)]), gradient

    return convolve(x, *weights)


def pitch_shifts(x: tf.Tensor, semitones: Sequence[int], num_pitches: int) -> list[tf.Tensor]:
    """For each interval, what [channels, cells] holds that far from each key, in rows of 88."""
    below, above = -min(semitones), max(semitones) + NUM_KEYS - num_pitches
    starts, spare = [below + shift for shift in semitones], below + num_pitches + above - NUM_KEYS

    # The automatic gradient works out each padding with a dozen ops, which slows every start.
    @tf.custom_gradient
    def cut(padded: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., tf.Tensor]]:
        def gradient(*dys: tf.Tensor) -> tf.Tensor:
            pairs = zip(dys, starts, strict=True)
            return tf.add_n([tf.pad(dy, [[0, 0], [start, spare - start]]) for dy, start in pairs])

        size = tf.constant([-1, NUM_KEYS])
        return [tf.slice(padded, [0, start], size) for start in starts], gradient

    return cut(tf.pad(tf.reshape(x, [-1, num_pitches]), [[0, 0], [below, above]]))


def _as_channels(groups: Sequence[tf.Tensor], channels: int) -> tf.Tensor:
    """Joins groups of so many `channels`, in rows of 88, to [all channels, cells]."""
    return tf.reshape(tf.stack(groups), [len(groups) * channels, -1])
