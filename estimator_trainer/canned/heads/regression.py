"""Heads that predict numbers."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads import tensors
from estimator_trainer.canned.heads.base import DEFAULT_SIGNATURE, TaskHead
from estimator_trainer.canned.heads.losses import MEAN_OVER_BATCH
from estimator_trainer.canned.heads.metrics import Measure, MetricKeys, PredictionKeys
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import ExportOutput, PredictOutput, RegressionOutput


class RegressionHead(TaskHead):
    """Numbers, with squared error.

    Args:
        label_dimension: How many numbers each example has.
        weight_column: The name or `numeric_column` of a feature that weighs each example, or each
            of its numbers.
        loss_reduction: How the losses become one number.
        loss_fn: Takes `labels`, `logits` and optionally `features`, and gives each number's loss.
        inverse_link_fn: Turns logits into predictions. The loss still takes the logits.
        name: Ends the keys of the metrics.
    """

    _loss_per_logit = True

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        loss_fn: Callable[..., Any] | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        if label_dimension < 1:
            raise UserError(f"label_dimension is {label_dimension}, and must be at least 1.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def _processed_labels(self, logits: tf.Tensor, labels: Any) -> tf.Tensor:
        labels = tensors.dense_labels(labels, logits, self.logits_dimension)
        if labels.dtype == tf.string:
            raise UserError("The labels are strings, and regression needs numbers.")
        return tf.cast(labels, tf.float32)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.math.squared_difference(logits, labels)

    def _predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        if self._inverse_link_fn is None:
            return {PredictionKeys.PREDICTIONS: logits}
        values = self._inverse_link_fn(logits)
        return {PredictionKeys.PREDICTIONS: values, PredictionKeys.LOGITS: logits}

    def _measures(self) -> dict[str, Measure]:
        return {
            MetricKeys.PREDICTION_MEAN: Measure(
                "mean", lambda batch: (batch.predictions[PredictionKeys.PREDICTIONS],)
            ),
            MetricKeys.LABEL_MEAN: Measure("mean", lambda batch: (batch.labels,)),
        }

    def _signatures(self, predictions: dict[Any, tf.Tensor]) -> dict[str, ExportOutput]:
        output = RegressionOutput(predictions[PredictionKeys.PREDICTIONS])
        return {
            DEFAULT_SIGNATURE: output,
            "regression": output,
            "predict": PredictOutput(predictions),
        }


class LogisticRegressionHead(RegressionHead):
    """A number from 0 to 1, with sigmoid cross entropy. See `RegressionHead` for the arguments."""

    def __init__(
        self,
        weight_column: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, tf.sigmoid, name)

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = tensors.in_range(labels, 2, "Logistic regression needs labels from 0 to 1.")
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)


class PoissonRegressionHead(RegressionHead):
    """Counts, whose logarithms the logits are, with the Poisson negative log likelihood.

    Args:
        compute_full_loss: Whether the loss includes Stirling's term for the label's factorial,
            which has no effect on training.

    The other arguments are those of `RegressionHead`.
    """

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, tf.exp, name)
        self._compute_full_loss = compute_full_loss

    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        is_count = tf.reduce_all(labels >= 0)
        labels = tensors.required(labels, is_count, "Poisson regression takes no negative labels.")
        return tf.nn.log_poisson_loss(labels, logits, self._compute_full_loss)
