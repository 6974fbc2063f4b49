"""The keys of a head's predictions and metrics, and its metrics in either generation's form.

Version 1 used `tf.compat.v1.metrics` and version 2 Keras's. They agree but for the areas under
curves: version 1 adds an epsilon to each rate, and joins precisions by straight lines.
"""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
import tf_keras


class PredictionKeys:
    """The keys of a head's predictions."""

    ALL_CLASSES = "all_classes"
    ALL_CLASS_IDS = "all_class_ids"
    CLASSES = "classes"
    CLASS_IDS = "class_ids"
    LOGISTIC = "logistic"
    LOGITS = "logits"
    PREDICTIONS = "predictions"
    PROBABILITIES = "probabilities"
    SEQUENCE_MASK = "sequence_mask"
    TOP_K = "top_k"


class MetricKeys:
    """The keys of a head's metrics. Those with a `%` take a threshold or a class."""

    ACCURACY = "accuracy"
    ACCURACY_AT_THRESHOLD = "accuracy/positive_threshold_%g"
    ACCURACY_BASELINE = "accuracy_baseline"
    AUC = "auc"
    AUC_AT_CLASS = "auc/class%d"
    AUC_AT_NAME = "auc/%s"
    AUC_PR = "auc_precision_recall"
    AUC_PR_AT_CLASS = "auc_precision_recall/class%d"
    AUC_PR_AT_NAME = "auc_precision_recall/%s"
    LABEL_MEAN = "label/mean"
    LOSS = "loss"
    LOSS_MEAN = "average_loss"
    LOSS_REGULARIZATION = "regularization_loss"
    PRECISION = "precision"
    PRECISION_AT_THRESHOLD = "precision/positive_threshold_%g"
    PREDICTION_MEAN = "prediction/mean"
    PROBABILITY_MEAN_AT_CLASS = "probability_mean/class%d"
    PROBABILITY_MEAN_AT_NAME = "probability_mean/%s"
    RECALL = "recall"
    RECALL_AT_THRESHOLD = "recall/positive_threshold_%g"


def key_for_head(head_name: str | None, val: str) -> str:
    """The key `val` of a metric or summary, as the head called `head_name` reports it."""
    return f"{val}/{head_name}" if head_name else val


class Scored(NamedTuple):
    """A batch as a head sees it. `losses` has one for each example, before any weighting."""

    labels: tf.Tensor
    predictions: Mapping[str, tf.Tensor]
    losses: tf.Tensor
    weights: Any


class Measure(NamedTuple):
    """A kind of metric, and how to pick its values, or its labels and predictions, from a batch."""

    kind: str
    pick: Callable[[Scored], tuple[tf.Tensor, ...]]
    threshold: float | None = None
    is_weighted: bool = True


class _AccuracyBaseline(tf_keras.metrics.Mean):
    """The accuracy of always answering with the more common of two labels."""

    def result(self) -> tf.Tensor:
        mean = super().result()
        return tf.maximum(mean, 1 - mean)


def _accuracy_baseline(labels: tf.Tensor, weights: Any) -> tuple[tf.Tensor, tf.Tensor]:
    mean, update = tf.metrics.mean(labels, weights)
    return tf.maximum(mean, 1 - mean), tf.maximum(update, 1 - update)


_KINDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "mean": (tf.metrics.mean, tf_keras.metrics.Mean),
    "accuracy_baseline": (_accuracy_baseline, _AccuracyBaseline),
    "accuracy": (tf.metrics.accuracy, tf_keras.metrics.Accuracy),
    "precision": (tf.metrics.precision, tf_keras.metrics.Precision),
    "recall": (tf.metrics.recall, tf_keras.metrics.Recall),
    "auc": (tf.metrics.auc, tf_keras.metrics.AUC),
    "auc_pr": (
        functools.partial(tf.metrics.auc, curve="PR"),
        functools.partial(tf_keras.metrics.AUC, curve="PR"),
    ),
}


def metric_pair(measure: Measure, batch: Scored) -> tuple[tf.Tensor, tf.Tensor]:
    """Version 1's value and update."""
    inputs, weights = _inputs(measure, batch)
    return _KINDS[measure.kind][0](*inputs, weights=weights)


def keras_metric(measure: Measure, name: str) -> Any:
    """Version 2's metric, which has seen no data."""
    # The name becomes a name scope, which takes few characters.
    return _KINDS[measure.kind][1](
        name=name if re.fullmatch(r"[A-Za-z0-9][\w./-]*", name, re.ASCII) else None
    )


def update_keras_metric(metric: Any, measure: Measure, batch: Scored) -> None:
    """Updates a metric from `keras_metric` with `batch`."""
    inputs, weights = _inputs(measure, batch)
    metric.update_state(*inputs, sample_weight=weights)


def _inputs(measure: Measure, batch: Scored) -> tuple[tuple[tf.Tensor, ...], tf.Tensor | None]:
    inputs = measure.pick(batch)
    if measure.threshold is not None:
        labels, scores = inputs
        inputs = tf.cast(labels, tf.float32), tf.cast(scores > measure.threshold, tf.float32)
    if not (measure.is_weighted and tf.is_tensor(batch.weights)):
        return inputs, None
    return inputs, batch.weights * tf.ones_like(inputs[0], tf.float32)
