"""Spectrograms in TensorFlow ops that TFLite has too, for models that take audio.

Samples are [..., time]. Windows are periodic Hann, and frames are not centred.
"""

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ["stft_magnitudes"]


def stft_magnitudes(
    samples: tf.Tensor, window_samples: int, hop_samples: int, fft_samples: int
) -> tf.Tensor:
    """[..., frames, fft_samples // 2 + 1].

    Args:
        samples: The signal.
        window_samples: The length of a frame.
        hop_samples: From one frame to the next.
        fft_samples: The length to which a frame is padded for its transform.
    """
    window = np.hanning(window_samples + 1)[:-1].astype(np.float32)
    frames = tf.signal.frame(samples, window_samples, hop_samples)
    return tf.abs(tf.signal.rfft(frames * window, [fft_samples]))
