"""The log-mel front end of VGGish, YAMNet and TRILL, in ops that TFLite has too."""

import functools

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from estimator_trainer.audio.spectrogram_graph import stft_magnitudes
from estimator_trainer.layers import matmul_last_axis

SAMPLE_RATE = 16_000
WINDOW_SAMPLES, HOP_SAMPLES, FFT_SAMPLES = 400, 160, 512
PATCH_FRAMES, BANDS = 96, 64
PATCH_SAMPLES = WINDOW_SAMPLES + (PATCH_FRAMES - 1) * HOP_SAMPLES
LOG_OFFSET = 0.001
_PATCH_HOP_FRAMES = 17
_LOWEST_HZ, _HIGHEST_HZ = 125.0, 7500.0


def log_mel_patches(samples: tf.Tensor, log_offset: float | tf.Tensor = LOG_OFFSET) -> tf.Tensor:
    """[batch, samples] to [batch, patches, 96, 64]. Up to a second gives one patch."""
    length = samples.shape[1] or tf.shape(samples)[1]
    samples = tf.pad(samples, [[0, 0], [0, tf.maximum(SAMPLE_RATE - length, 0)]])
    if isinstance(length, int):
        samples.set_shape([None, max(length, SAMPLE_RATE)])
    magnitudes = stft_magnitudes(samples, WINDOW_SAMPLES, HOP_SAMPLES, FFT_SAMPLES)
    log_mel = tf.log(matmul_last_axis(magnitudes, mel_matrix()) + log_offset)
    return tf.signal.frame(log_mel, PATCH_FRAMES, _PATCH_HOP_FRAMES, axis=1)


def patches_of(samples: NDArray[np.float32], log_offset: float = LOG_OFFSET) -> NDArray[np.float32]:
    """`log_mel_patches` of an array, at once."""
    return _compiled(samples, log_offset).numpy()


@functools.cache
def mel_matrix() -> NDArray[np.float32]:
    """[257, 64] triangles on the HTK scale, each with a peak of 1."""
    with tf.Graph().as_default(), tf.Session() as session:
        bins = FFT_SAMPLES // 2 + 1
        return session.run(
            tf.signal.linear_to_mel_weight_matrix(BANDS, bins, SAMPLE_RATE, _LOWEST_HZ, _HIGHEST_HZ)
        )


_compiled = tf.function(
    log_mel_patches, [tf.TensorSpec([None, None]), tf.TensorSpec([])], autograph=False
)
