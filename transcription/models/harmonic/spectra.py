"""The network's fixed front end: spectra on an axis of semitones, computed in the graph."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from transcription.models.harmonic import layout
from transcription.models.harmonic.waveform import HOP_SAMPLES, MARGIN_ROWS

__all__ = ["semitone_features"]

# Most bands lie in the lowest tenth of the FFT, so a matrix for each group skips most of the zeros.
_BAND_GROUPS = (slice(0, 180), slice(180, 252), slice(252, layout.NUM_BANDS))


def semitone_features(rows: tf.Tensor, cents: tf.Tensor, causal: bool) -> tf.Tensor:
    """[frames + 2 * MARGIN_ROWS, batch, HOP_SAMPLES] -> [frames * batch * NUM_SEMITONES, features].

    The features are each band's log magnitude and its rise since the frame before, per window.
    The bands lie `cents` above concert pitch.
    """
    batch = tf.shape(rows)[1]
    features = []
    for size in layout.WINDOW_SAMPLES:
        levels = _levels(_magnitudes(*_spectra(rows, size, 1, causal)), _filters(size, cents))
        now, before = levels[batch:], levels[:-batch]
        features += [0.5 * now - 0.5, tf.nn.relu(now - before)]
    features += _phase_features(rows, cents, causal)
    return tf.concat([tf.reshape(x, [-1, layout.BANDS_PER_SEMITONE]) for x in features], 1)


def _phase_features(rows: tf.Tensor, cents: tf.Tensor, causal: bool) -> list[tf.Tensor]:
    """Each band's log magnitude, and that of the error in predicting it from the last two frames.

    A ringing string turns its phase by the same angle in each frame. Another strike breaks that,
    even if it makes the string no louder.
    """
    batch, size = tf.shape(rows)[1], layout.PHASE_WINDOW_SAMPLES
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
    stop = MARGIN_ROWS - frames_before + layout.rows_ahead(size, causal)
    if causal:  # Its windows reach back further than the margin.
        rows = tf.pad(rows, [[layout.LOOK_BACK_ROWS, 0], [0, 0], [0, 0]])
        stop += layout.LOOK_BACK_ROWS
    windows = tf.concat([rows[i : i + count] for i in range(stop - size // HOP_SAMPLES, stop)], 2)
    spectrum = tf.signal.rfft(tf.reshape(windows, [-1, size]) * layout.taper(size, causal))
    return tf.real(spectrum), tf.imag(spectrum)


def _magnitudes(real: tf.Tensor, imag: tf.Tensor) -> tf.Tensor:
    # Several times faster than the absolute value of a complex tensor.
    return tf.sqrt(tf.square(real) + tf.square(imag))


def _levels(magnitudes: tf.Tensor, filters: list[tuple[int, tf.Tensor]]) -> tf.Tensor:
    groups = [
        tf.matmul(tf.slice(magnitudes, [0, first], [-1, matrix.shape[0]]), matrix)
        for first, matrix in filters
    ]
    return tf.log(1 + tf.concat(groups, 1) / layout.MAGNITUDE_FLOOR)


def _filters(size: int, cents: tf.Tensor) -> list[tuple[int, tf.Tensor]]:
    """For each group of bands, its first FFT bin and a matrix of [bins, bands].

    The bands are triangular means, which interpolate where they are finer than the bins.
    """
    groups = []
    for group in _BAND_GROUPS:
        bins, in_tune = layout.band_bins(size, group)
        centres = tf.pow(2.0, cents / 1200) * in_tune
        distances = tf.abs(centres - np.array(bins, np.float32)[:, np.newaxis])
        triangles = tf.nn.relu(1 - distances / tf.maximum(centres * layout.BAND_SPACING, 1))
        # Between a sum and a mean, so that neither a partial nor noise grows much with the band.
        groups.append((bins.start, triangles * tf.rsqrt(tf.reduce_sum(triangles, 0) + 1e-12)))
    return groups
