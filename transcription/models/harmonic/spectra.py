"""The network's fixed front end: spectra on an axis of semitones, computed in the graph."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from transcription.models.harmonic.waveform import HOP_SAMPLES, MARGIN_ROWS, SAMPLE_RATE
from transcription.notes import MIN_PITCH

__all__ = ["NUM_SEMITONES", "semitone_features"]

NUM_SEMITONES = 99  # From the lowest key up to half the sample rate.

# The long window tells low keys apart; the short one tells when they were struck.
_WINDOW_SAMPLES = (4096, 1024)
_BANDS_PER_SEMITONE = 3
_NUM_BANDS = NUM_SEMITONES * _BANDS_PER_SEMITONE
# Most bands lie in the lowest tenth of the FFT, so a matrix for each group skips most of the zeros.
_BAND_GROUPS = (slice(0, 180), slice(180, 252), slice(252, _NUM_BANDS))
# Magnitudes well below this are flattened rather than spread out by the logarithm.
_FLOOR = 0.003


def semitone_features(rows: tf.Tensor) -> tf.Tensor:
    """[frames + 2 * MARGIN_ROWS, batch, HOP_SAMPLES] -> [frames * batch * NUM_SEMITONES, features].

    The features are each band's log magnitude and its rise since the frame before, per window.
    """
    num_frames = tf.shape(rows)[0] - 2 * MARGIN_ROWS
    batch = tf.shape(rows)[1]
    features = []
    for size in _WINDOW_SAMPLES:
        half = size // HOP_SAMPLES // 2
        firsts = range(MARGIN_ROWS - 1 - half, MARGIN_ROWS - 1 + half)
        windows = tf.concat([rows[first : first + num_frames + 1] for first in firsts], 2)
        levels = tf.log(1 + _bands(tf.reshape(windows, [-1, size]), size) / _FLOOR)
        now, before = levels[batch:], levels[:-batch]
        features += [0.5 * now - 0.5, tf.nn.relu(now - before)]
    return tf.concat([tf.reshape(x, [-1, _BANDS_PER_SEMITONE]) for x in features], 1)


def _bands(windows: tf.Tensor, size: int) -> tf.Tensor:
    taper = np.hanning(size + 1)[:-1] * 2 / np.sqrt(size * HOP_SAMPLES)
    spectrum = tf.signal.rfft(windows * taper.astype(np.float32))
    # Several times faster than the absolute value of a complex tensor.
    magnitudes = tf.sqrt(tf.square(tf.real(spectrum)) + tf.square(tf.imag(spectrum)))
    filters, groups = _filters(size), []
    for group in _BAND_GROUPS:
        low, *_, high = np.flatnonzero(filters[:, group].any(axis=1))
        used = tf.slice(magnitudes, [0, low], [-1, high + 1 - low])
        groups.append(tf.matmul(used, filters[low : high + 1, group]))
    return tf.concat(groups, 1)


def _filters(size: int) -> NDArray[np.float32]:
    """[FFT bins, bands]: triangular means, which interpolate where bands are finer than bins."""
    pitches = MIN_PITCH + (np.arange(_NUM_BANDS) - 1) / _BANDS_PER_SEMITONE
    centres = 440 * 2 ** ((pitches - 69) / 12) * size / SAMPLE_RATE
    reach = np.maximum(centres * (2 ** (1 / 12 / _BANDS_PER_SEMITONE) - 1), 1)
    filters = np.maximum(1 - abs(np.arange(size // 2 + 1)[:, np.newaxis] - centres) / reach, 0)
    # Between a sum and a mean, so that neither a partial nor noise grows much with the band.
    return (filters / np.sqrt(filters.sum(axis=0))).astype(np.float32)
