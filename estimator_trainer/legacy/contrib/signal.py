"""`tf.contrib.signal`, which became `tf.signal`."""

import tensorflow.compat.v1 as tf

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    tf.signal,
    """
    frame hamming_window hann_window inverse_stft inverse_stft_window_fn
    linear_to_mel_weight_matrix mfccs_from_log_mel_spectrograms overlap_and_add stft
    """,
)
