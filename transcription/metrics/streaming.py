"""The metrics as `(value, update_op)` pairs for `EstimatorSpec.eval_metric_ops`.

Each example of a batch is measured alone and added to running sums, so no figure depends on the
batch size.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike, NDArray

from transcription.metrics import rolls
from transcription.notes import MIN_PITCH

MetricOps = dict[str, tuple[tf.Tensor, tf.Operation]]


def mean_ops(
    piece_fn: Callable[..., Mapping[str, float]],
    tensors: Sequence[tf.Tensor],
    names: Sequence[str],
    *,
    omit_undefined: bool = False,
) -> MetricOps:
    """Means over pieces of the named figures of `piece_fn`, leaving out NaNs.

    Args:
        piece_fn: Gets one example's slice of each of `tensors` as NumPy values.
        tensors: Their first axis is the batch.
        names: The keys of what `piece_fn` returns.
        omit_undefined: Whether a figure that is NaN for every piece becomes an empty array, which
            an evaluation neither prints nor stores. Otherwise it is 0, as in Magenta.
    """

    def values_and_counts(*example: Any) -> ArrayLike:
        figures = piece_fn(*example)
        values = np.array([figures[name] for name in names], np.float64)
        return [np.nan_to_num(values), ~np.isnan(values)]

    sums, update = _running_sum(values_and_counts, tensors, (2, len(names)))
    ops = _by_name(names, tf.math.divide_no_nan(sums[0], sums[1]), update)
    if omit_undefined:
        for name, count in zip(names, tf.unstack(sums[1]), strict=True):
            ops[name] = tf.py_func(_mean_or_empty, [ops[name][0], count], tf.float64), update
    return ops


def roll_metric_ops(
    labels: tf.Tensor | Mapping[str, tf.Tensor],
    probs: tf.Tensor | Mapping[str, tf.Tensor],
    lengths: tf.Tensor,
    *,
    frames_per_sec: float,
    lowest_pitch: int = MIN_PITCH,
    min_duration_ms: float = 0,
    onset_labels: tf.Tensor | None = None,
    onset_probs: tf.Tensor | None = None,
) -> MetricOps:
    """The `metrics/*` of the 2018 and 2019 originals, from [batch, frames, 88] rolls.

    Args:
        labels: The true frames. A dict of them gives `metrics/<key>/*` for each key.
        probs: The predicted frames, in the same form.
        lengths: How many of each example's frames are real.
        frames_per_sec: The rolls' rate.
        lowest_pitch: Note figures ignore the keys below it.
        min_duration_ms: Note figures ignore shorter runs of frames.
        onset_labels: With `onset_probs`, adds `metrics/onset_note_*`.
        onset_probs: The predicted onsets.
    """

    def run_metrics(true: rolls.Roll, found: rolls.Roll, length: int) -> dict[str, float]:
        return rolls.run_metrics(
            true[:length],
            found[:length],
            frames_per_sec,
            lowest_pitch=lowest_pitch,
            min_duration_ms=min_duration_ms,
        )

    if isinstance(labels, Mapping):
        groups = {f"metrics/{key}/": (labels[key], probs[key], lengths) for key in labels}
    else:
        groups = {"metrics/": (labels, probs, lengths)}
    ops: MetricOps = {}
    for prefix, tensors in groups.items():
        group = _cell_ops(tensors) | mean_ops(run_metrics, tensors, rolls.RUN_NAMES)
        ops |= {prefix + name: pair for name, pair in group.items()}
    if onset_labels is not None:
        names = ("note_precision", "note_recall", "note_f1")
        group = mean_ops(run_metrics, (onset_labels, onset_probs, lengths), names)
        ops |= {f"metrics/onset_{name}": pair for name, pair in group.items()}
    return ops


def pianoroll_image(labels: tf.Tensor, probs: tf.Tensor) -> tf.Tensor:
    """[batch, 88, frames, 3] in 0..1, high keys on top: labels red, predictions green."""
    red, green = tf.cast(labels, tf.float32), tf.cast(probs, tf.float32)
    image = tf.stack([red, green, tf.zeros_like(red)], axis=-1)
    return tf.reverse(tf.transpose(image, [0, 2, 1, 3]), axis=[1])


def _mean_or_empty(mean: np.float64, count: np.float64) -> ArrayLike:
    return mean if count else np.zeros(0)


def _cell_ops(tensors: Sequence[tf.Tensor]) -> MetricOps:
    def count(true: rolls.Roll, found: rolls.Roll, length: int) -> ArrayLike:
        return rolls.count_cells(true[:length], found[:length])

    def figures(counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array(list(rolls.cell_metrics(rolls.CellCounts(*counts)).values()))

    counts, update = _running_sum(count, tensors, (len(rolls.CellCounts._fields),))
    return _by_name(rolls.CELL_NAMES, tf.py_func(figures, [counts], tf.float64), update)


def _running_sum(
    example_fn: Callable[..., ArrayLike], tensors: Sequence[tf.Tensor], shape: tuple[int, ...]
) -> tuple[tf.Tensor, tf.Operation]:
    """The sum of `example_fn` over every example so far, and the op that adds a batch."""

    def batch_sum(*arrays: NDArray[Any]) -> NDArray[np.float64]:
        total = np.zeros(shape)
        for example in zip(*arrays, strict=True):
            total += np.asarray(example_fn(*example))
        return total

    total = tf.Variable(
        np.zeros(shape),
        trainable=False,
        collections=[tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES],
        name="metric_sums",
    )
    update = total.assign_add(tf.py_func(batch_sum, list(tensors), tf.float64), read_value=False)
    return total.read_value(), update


def _by_name(names: Sequence[str], values: tf.Tensor, update: tf.Operation) -> MetricOps:
    scalars = tf.unstack(tf.reshape(values, [len(names)]))
    return {name: (value, update) for name, value in zip(names, scalars, strict=True)}
