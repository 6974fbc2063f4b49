"""The transcribe path's spectrogram in TensorFlow ops, so that an export can take audio."""

from __future__ import annotations

import math

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.audio.spectrogram import mel_filters
from estimator_trainer.audio.spectrogram_graph import stft_magnitudes
from estimator_trainer.errors import UserError
from transcription.models.onsets_frames.spectra import (
    FFT_SAMPLES,
    FULL_SCALE,
    RANGE_DB,
    SpecSettings,
)


def spectrogram_graph(samples: tf.Tensor, settings: SpecSettings, normalize: bool) -> tf.Tensor:
    """[frames, bins] of more than a window of mono `samples`."""
    if settings.spec_type == "cqt":
        raise UserError("A model with spec_type=cqt can't be exported: TFLite has no such op.")
    if normalize:
        samples /= tf.maximum(tf.reduce_max(tf.abs(samples)), 1e-30)
    steps = tf.cast(tf.clip_by_value(samples * FULL_SCALE, -32768, 32767), tf.int32)
    samples = tf.cast(steps, tf.float32) / FULL_SCALE
    hop = settings.spec_hop_length
    count = tf.size(samples) // hop
    if settings.spec_type == "raw":
        spec = samples[: count * hop]
    elif settings.spec_type == "mel":
        spec = _mel(samples, settings)[:count]
    else:
        spec = _tflite_compat_mel(samples, settings)
        spec = tf.pad(spec, [[0, count - tf.shape(spec)[0]], [0, 0]])
    return tf.reshape(spec, [-1, settings.frame_size])


def _mel(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    centred = tf.pad(samples, [[FFT_SAMPLES // 2] * 2], "REFLECT")
    filters = mel_filters(
        settings.sample_rate,
        FFT_SAMPLES,
        settings.spec_n_bins,
        settings.spec_fmin,
        settings.spec_mel_htk,
    )
    power = tf.matmul(tf.square(_magnitudes(centred, settings)), filters.astype(np.float32))
    if not settings.spec_log_amplitude:
        return power
    decibels = tf.log(tf.maximum(power, 1e-10)) * (10 / math.log(10))
    return tf.maximum(decibels, tf.reduce_max(decibels) - RANGE_DB)


def _tflite_compat_mel(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    rate = settings.sample_rate
    filters = tf.signal.linear_to_mel_weight_matrix(
        settings.spec_n_bins, FFT_SAMPLES // 2 + 1, rate, settings.spec_fmin, rate / 2
    )
    return tf.log(tf.matmul(_magnitudes(samples * (FULL_SCALE / 32768), settings), filters) + 0.001)


def _magnitudes(samples: tf.Tensor, settings: SpecSettings) -> tf.Tensor:
    return stft_magnitudes(samples, FFT_SAMPLES, settings.spec_hop_length, FFT_SAMPLES)
