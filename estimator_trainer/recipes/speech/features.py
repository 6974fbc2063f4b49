"""From samples to features, in the input pipeline or, with `use_mel_layer`, in the model.

An utterance's features do not depend on what else is in its batch.
"""

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio.spectrogram import mel_filters
from estimator_trainer.audio.spectrogram_graph import stft_magnitudes
from estimator_trainer.layers import masked
from estimator_trainer.recipes.speech.recognizer import Recognizer

_FLOOR = 1e-9  # Near the rounding noise of 16-bit audio, so that padding looks like silence.
_DELTA_REACH = 2


def compute_features(wavs: tf.Tensor, lengths: tf.Tensor, model: Recognizer) -> tf.Tensor:
    """[batch, samples] to [batch, frames, feature_size], with zeros past `lengths` frames."""
    hp, bands = model.hp, model.hp.num_audio_features
    if hp.preemphasis:
        wavs -= hp.preemphasis * tf.pad(wavs, [[0, 0], [1, 0]])[:, :-1]
    magnitudes = stft_magnitudes(wavs, model.window_samples, model.hop_samples, model.fft_samples)
    power = tf.square(magnitudes)
    if hp.input_type == "spectrogram":
        features = tf.log(power[:, :, :bands] + _FLOOR)
    elif hp.input_type == "logfbank":
        features = _log_mel(power, bands, model)
    else:
        features = tf.signal.dct(_log_mel(power, 2 * bands, model), norm="ortho")[:, :, :bands]
    parts = [features]
    if hp.delta or hp.delta_delta:
        slope = _delta(features, lengths)
        if hp.delta:
            parts.append(slope)
        if hp.delta_delta:
            parts.append(_delta(slope, lengths))
    if hp.normalize_feature:
        axes = [1] if hp.normalize_per_feature else [1, 2]
        parts = [_normalized(part, lengths, axes) for part in parts]
    features = masked(tf.concat(parts, 2), lengths)
    features.set_shape([None, None, model.feature_size])
    return features


def _log_mel(power: tf.Tensor, bands: int, model: Recognizer) -> tf.Tensor:
    triangles = mel_filters(model.hp.sample_rate, model.fft_samples, bands, htk=True)
    filters = (triangles / np.maximum(triangles.sum(axis=0), 1e-30)).astype(np.float32)
    if model.hp.trainable_kernel:
        filters = tf.abs(tf.get_variable("mel_filters", initializer=filters))
    return tf.log(et.layers.matmul_last_axis(power, filters) + _FLOOR)


def _delta(features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """The least-squares slope over five frames, each utterance's ends being repeated."""
    frames, last = tf.range(tf.shape(features)[1]), lengths[:, None] - 1
    reach = [shift for shift in range(-_DELTA_REACH, _DELTA_REACH + 1) if shift]
    terms = [
        shift * tf.gather(features, tf.minimum(tf.maximum(frames + shift, 0), last), batch_dims=1)
        for shift in reach
    ]
    return tf.add_n(terms) / sum(shift**2 for shift in reach)


def _normalized(features: tf.Tensor, lengths: tf.Tensor, axes: list[int]) -> tf.Tensor:
    count = tf.reduce_sum(masked(tf.ones_like(features), lengths), axes, keepdims=True)
    mean = tf.reduce_sum(masked(features, lengths), axes, keepdims=True) / count
    centred = masked(features - mean, lengths)
    return centred * tf.rsqrt(tf.reduce_sum(tf.square(centred), axes, keepdims=True) / count + 1e-6)
