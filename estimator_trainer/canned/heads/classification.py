"""Heads for examples that belong to one class, or to any number of classes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads import tensors
from estimator_trainer.canned.heads.base import DEFAULT_SIGNATURE, TaskHead
from estimator_trainer.canned.heads.losses import MEAN_OVER_BATCH
from estimator_trainer.canned.heads.metrics import Measure, MetricKeys, PredictionKeys, Scored
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import (
    ClassificationOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
)


class BinaryClassHead(TaskHead):
    """Two classes, from one logit, with sigmoid cross entropy.

    Args:
        weight_column: The name or `numeric_column` of a feature that weighs each example.
        thresholds: Probabilities at which to report accuracy, precision and recall as well.
        label_vocabulary: The two labels, if they are strings. Otherwise they lie in [0, 1].
        loss_reduction: How the examples' losses become one number.
        loss_fn: Takes `labels`, `logits` and optionally `features`, and gives each example's loss.
        name: Ends the keys of the metrics.
    """

    def __init__(
        self,
        weight_column: Any = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        loss_fn: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._label_vocabulary = checked_vocabulary(label_vocabulary, 2)
        self._at_thresholds = threshold_measures(thresholds, _labels_and_logistic)

    def _processed_labels(self, logits: tf.Tensor, labels: Any) -> tf.Tensor:
        labels = tensors.dense_labels(labels, logits, 1)
        if self._label_vocabulary:
            return tf.cast(tensors.class_ids(labels, self._label_vocabulary), tf.float32)
        if labels.dtype == tf.string:
            raise UserError("The labels are strings. List the two of them in label_vocabulary.")
        return tensors.in_range(tf.cast(labels, tf.float32), 2)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def _predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        both = tf.concat([tf.zeros_like(logits), logits], -1)
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: tf.sigmoid(logits),
            **_class_predictions(both, 2, self._label_vocabulary),
        }

    def _measures(self) -> dict[str, Measure]:
        return {
            MetricKeys.ACCURACY: Measure("accuracy", _labels_and_ids),
            MetricKeys.PRECISION: Measure("precision", _labels_and_ids),
            MetricKeys.RECALL: Measure("recall", _labels_and_ids),
            MetricKeys.PREDICTION_MEAN: Measure(
                "mean", lambda batch: (batch.predictions[PredictionKeys.LOGISTIC],)
            ),
            MetricKeys.LABEL_MEAN: Measure("mean", lambda batch: (batch.labels,)),
            MetricKeys.ACCURACY_BASELINE: Measure(
                "accuracy_baseline", lambda batch: (batch.labels,)
            ),
            MetricKeys.AUC: Measure("auc", _labels_and_logistic),
            MetricKeys.AUC_PR: Measure("auc_pr", _labels_and_logistic),
            **self._at_thresholds,
        }

    def _signatures(self, predictions: dict[Any, tf.Tensor]) -> dict[str, ExportOutput]:
        signatures = classification_signatures(predictions, 2, self._label_vocabulary)
        return {**signatures, "regression": RegressionOutput(predictions[PredictionKeys.LOGISTIC])}


class MultiClassHead(TaskHead):
    """Three or more classes, from a logit for each, with softmax cross entropy.

    Args:
        n_classes: How many classes there are.
        label_vocabulary: The labels, if they are strings. Otherwise they are integers from 0.

    The other arguments are those of `BinaryClassHead`.
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        loss_fn: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise UserError(f"n_classes is {n_classes}, and a classifier needs at least 2.")
        super().__init__(int(n_classes), weight_column, loss_reduction, loss_fn, name)
        self._label_vocabulary = checked_vocabulary(label_vocabulary, n_classes)

    def _processed_labels(self, logits: tf.Tensor, labels: Any) -> tf.Tensor:
        labels = tensors.dense_labels(labels, logits, 1)
        if self._label_vocabulary:
            return tensors.class_ids(labels, self._label_vocabulary)
        if not labels.dtype.is_integer:
            raise UserError(
                f"The labels are {labels.dtype.name}. Give the classes as integers from 0, or as "
                "strings with a label_vocabulary."
            )
        if labels.dtype not in (tf.int32, tf.int64):
            labels = tf.cast(labels, tf.int64)
        return tensors.in_range(labels, self.logits_dimension)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        ids = tf.squeeze(labels, -1)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=logits)[..., None]

    def _predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        classes = _class_predictions(logits, self.logits_dimension, self._label_vocabulary)
        return {PredictionKeys.LOGITS: logits, **classes}

    def _measures(self) -> dict[str, Measure]:
        return {MetricKeys.ACCURACY: Measure("accuracy", _labels_and_ids)}

    def _signatures(self, predictions: dict[Any, tf.Tensor]) -> dict[str, ExportOutput]:
        return classification_signatures(predictions, self.logits_dimension, self._label_vocabulary)


def classifier_head(
    n_classes: int, weight_column: Any, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> TaskHead:
    """The head of a canned classifier."""
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)


def checked_vocabulary(vocabulary: Sequence[str] | None, n_classes: int) -> list[str] | None:
    """`vocabulary` as a list, with no more labels than there are classes."""
    if vocabulary is None:
        return None
    if not isinstance(vocabulary, list | tuple):
        raise UserError(f"label_vocabulary takes a list or a tuple, not {vocabulary!r}.")
    if len(vocabulary) > n_classes:
        raise UserError(
            f"label_vocabulary has {len(vocabulary)} labels and n_classes is {n_classes}. Set "
            f"n_classes={len(vocabulary)}."
        )
    return list(vocabulary)


def threshold_measures(
    thresholds: Iterable[float] | None, pick: Callable[[Scored], tuple[tf.Tensor, ...]]
) -> dict[str, Measure]:
    """Accuracy, precision and recall where a probability above each threshold means yes."""
    measures = {}
    for threshold in () if thresholds is None else thresholds:
        if not 0 < threshold < 1:
            raise UserError(f"Thresholds lie strictly between 0 and 1, and {threshold} does not.")
        for kind, key in (
            ("accuracy", MetricKeys.ACCURACY_AT_THRESHOLD),
            ("precision", MetricKeys.PRECISION_AT_THRESHOLD),
            ("recall", MetricKeys.RECALL_AT_THRESHOLD),
        ):
            measures[key % threshold] = Measure(kind, pick, threshold)
    return measures


def all_class_ids(logits: tf.Tensor, n_classes: int) -> tf.Tensor:
    """[batch, n_classes]: every class's number, for each example."""
    return tf.tile(tf.range(n_classes)[None], [tf.shape(logits)[0], 1])


def all_classes(
    logits: tf.Tensor, n_classes: int, label_vocabulary: Sequence[str] | None = None
) -> tf.Tensor:
    """[batch, n_classes]: every class's label, for each example."""
    names = tf.constant(label_vocabulary) if label_vocabulary else tf.as_string(tf.range(n_classes))
    return tf.tile(names[None], [tf.shape(logits)[0], 1])


def classification_output(
    scores: tf.Tensor, n_classes: int, label_vocabulary: Sequence[str] | None = None
) -> ClassificationOutput:
    """The signature that gives every class's label and score."""
    return ClassificationOutput(scores, all_classes(scores, n_classes, label_vocabulary))


def classification_signatures(
    predictions: dict[Any, tf.Tensor], n_classes: int, vocabulary: Sequence[str] | None
) -> dict[str, ExportOutput]:
    """What every classifier serves."""
    output = classification_output(predictions[PredictionKeys.PROBABILITIES], n_classes, vocabulary)
    return {
        DEFAULT_SIGNATURE: output,
        "classification": output,
        "predict": PredictOutput(predictions),
    }


def _class_predictions(
    logits: tf.Tensor, n_classes: int, vocabulary: Sequence[str] | None
) -> dict[str, tf.Tensor]:
    ids = tf.argmax(logits, -1)[..., None]
    if vocabulary:
        unnamed = ["UNK"] * (n_classes - len(vocabulary))
        classes = tf.gather([*vocabulary, *unnamed], ids)
    else:
        classes = tf.as_string(ids)
    return {
        PredictionKeys.PROBABILITIES: tf.nn.softmax(logits),
        PredictionKeys.CLASS_IDS: ids,
        PredictionKeys.CLASSES: classes,
        PredictionKeys.ALL_CLASS_IDS: all_class_ids(logits, n_classes),
        PredictionKeys.ALL_CLASSES: all_classes(logits, n_classes, vocabulary),
    }


def _labels_and_ids(batch: Scored) -> tuple[tf.Tensor, tf.Tensor]:
    return batch.labels, tf.cast(batch.predictions[PredictionKeys.CLASS_IDS], batch.labels.dtype)


def _labels_and_logistic(batch: Scored) -> tuple[tf.Tensor, tf.Tensor]:
    return batch.labels, batch.predictions[PredictionKeys.LOGISTIC]


class MultiLabelHead(TaskHead):
    """A yes or no for each class. An example's loss is the mean of their sigmoid cross entropies.

    Labels are a multi-hot integer tensor, or a `SparseTensor` of class numbers or strings.

    Args:
        n_classes: How many classes there are.
        label_vocabulary: The labels, if they are strings.
        classes_for_class_based_metrics: The classes, by number or label, that get a mean
            probability and areas under curves of their own.

    The other arguments are those of `BinaryClassHead`.
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        loss_fn: Callable[..., Any] | None = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise UserError(f"n_classes is {n_classes}, and a multi-label head needs at least 2.")
        super().__init__(int(n_classes), weight_column, loss_reduction, loss_fn, name)
        self._label_vocabulary = checked_vocabulary(label_vocabulary, n_classes)
        if label_vocabulary is not None and len(label_vocabulary) != n_classes:
            raise UserError(f"label_vocabulary needs a label for each of the {n_classes} classes.")
        self._chosen_measures = threshold_measures(thresholds, _every_class)
        for chosen in classes_for_class_based_metrics or ():
            self._chosen_measures.update(self._class_measures(chosen))

    def _processed_labels(self, logits: tf.Tensor, labels: Any) -> tf.Tensor:
        n_classes = self.logits_dimension
        if not isinstance(labels, tf.SparseTensor | tf.SparseTensorValue):
            labels = tensors.dense_labels(labels, logits, n_classes)
            if labels.dtype == tf.string:
                raise UserError("Give string labels as a SparseTensor, with a label_vocabulary.")
            return tensors.in_range(labels, 2, "Dense labels must be multi-hot: each is 0 or 1.")
        labels = tf.SparseTensor.from_value(labels)
        if labels.dtype != tf.string:
            ids = tensors.in_range(labels.values, n_classes)
        elif self._label_vocabulary:
            ids = tensors.class_ids(labels.values, self._label_vocabulary)
        else:
            raise UserError("The labels are strings. List them all in label_vocabulary.")
        places = tf.concat([labels.indices[:, :-1], tf.cast(ids, tf.int64)[:, None]], 1)
        shape = tf.concat([labels.dense_shape[:-1], [n_classes]], 0)
        counts = tf.scatter_nd(places, tf.ones_like(ids, tf.int64), shape)
        return tensors.dense_labels(tf.minimum(counts, 1), logits, n_classes)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(labels, tf.float32)
        each = tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        return tf.reduce_mean(each, -1, keepdims=True)

    def _predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        classes = all_classes(logits, self.logits_dimension, self._label_vocabulary)
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: tf.sigmoid(logits),
            PredictionKeys.CLASSES: classes,
        }

    def _measures(self) -> dict[str, Measure]:
        return {
            MetricKeys.AUC: Measure("auc", _every_class),
            MetricKeys.AUC_PR: Measure("auc_pr", _every_class),
            **self._chosen_measures,
        }

    def _signatures(self, predictions: dict[Any, tf.Tensor]) -> dict[str, ExportOutput]:
        return classification_signatures(predictions, self.logits_dimension, self._label_vocabulary)

    def _class_measures(self, chosen: int | str) -> dict[str, Measure]:
        vocabulary = self._label_vocabulary or []
        index = vocabulary.index(chosen) if chosen in vocabulary else chosen
        if isinstance(index, str) or not 0 <= index < self.logits_dimension:
            raise UserError(
                f"classes_for_class_based_metrics has {chosen!r}, which is neither in "
                f"label_vocabulary nor a number from 0 to {self.logits_dimension - 1}."
            )
        name = vocabulary[index] if vocabulary else f"class{index}"
        column = slice(index, index + 1)

        def one_class(batch: Scored) -> tuple[tf.Tensor, ...]:
            return tuple(values[..., column] for values in _every_class(batch))

        return {
            MetricKeys.PROBABILITY_MEAN_AT_NAME % name: Measure(
                "mean", lambda batch: one_class(batch)[1:]
            ),
            MetricKeys.AUC_AT_NAME % name: Measure("auc", one_class),
            MetricKeys.AUC_PR_AT_NAME % name: Measure("auc_pr", one_class),
        }


def _every_class(batch: Scored) -> tuple[tf.Tensor, tf.Tensor]:
    return batch.labels, batch.predictions[PredictionKeys.PROBABILITIES]
