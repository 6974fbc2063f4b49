"""The head for examples that belong to any number of classes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads import classification, tensors
from estimator_trainer.canned.heads.base import TaskHead
from estimator_trainer.canned.heads.losses import MEAN_OVER_BATCH
from estimator_trainer.canned.heads.metrics import Measure, Scored
from estimator_trainer.canned.keys import MetricKeys, PredictionKeys
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import ExportOutput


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
        self._label_vocabulary = classification.checked_vocabulary(label_vocabulary, n_classes)
        if label_vocabulary is not None and len(label_vocabulary) != n_classes:
            raise UserError(f"label_vocabulary needs a label for each of the {n_classes} classes.")
        self._chosen_measures = classification.threshold_measures(thresholds, _every_class)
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
        classes = classification.all_classes(logits, self.logits_dimension, self._label_vocabulary)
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
        return classification.classification_signatures(
            predictions, self.logits_dimension, self._label_vocabulary
        )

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
