"""Shifts in time and pitch that leave a CPU free for matrix products.

A cell is one (frame, example, pitch), in that order. In a matrix of [cells, channels] a shift in
time is a slice of rows, which copies nothing. In one of [channels, cells] a shift in pitch is a
slice of a 2-D view. Convolutions and strided slices would do the same sums far more slowly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from transcription.notes import NUM_KEYS

__all__ = ["convolve_in_time", "pitch_shifts", "time_shifts"]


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
    """For each interval, what [channels, cells] holds that far from each of the 88 keys."""
    below, above = -min(semitones), max(semitones) + NUM_KEYS - num_pitches
    padded = tf.pad(tf.reshape(x, [-1, num_pitches]), [[0, 0], [below, above]])
    return [
        tf.reshape(tf.slice(padded, [0, below + shift], [-1, NUM_KEYS]), [x.shape[0], -1])
        for shift in semitones
    ]
