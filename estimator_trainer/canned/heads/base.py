"""What every head offers, and the part that the heads for a single task share."""

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.canned.heads import losses, tensors
from estimator_trainer.canned.heads.metrics import (
    Measure,
    MetricKeys,
    Scored,
    keras_metric,
    key_for_head,
    update_keras_metric,
)
from estimator_trainer.canned.optimizers import for_graphs, minimize
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import EstimatorSpec, ExportOutput, ModeKeys, PredictOutput

DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


class Head(abc.ABC):
    """The base class of version 2's heads.

    A head of your own defines the three properties, `loss`, `predictions`, `metrics` and
    `update_metrics`. It may also replace `create_estimator_spec`.
    """

    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """Ends the keys of the metrics, and tells the parts of a `MultiHead` apart."""

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """The size of the logits' last axis."""

    @property
    @abc.abstractmethod
    def loss_reduction(self) -> str:
        """How per-example losses are reduced to a scalar."""

    @abc.abstractmethod
    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> tf.Tensor:
        """The scalar training loss, with `regularization_losses` added."""

    @abc.abstractmethod
    def predictions(self, logits: Any, keys: Iterable[Any] | None = None) -> dict[Any, tf.Tensor]:
        """The predictions called `keys`, or all of them."""

    @abc.abstractmethod
    def metrics(self, regularization_losses: Sequence[Any] | None = None) -> dict[str, Any]:
        """New Keras metrics, by key."""

    @abc.abstractmethod
    def update_metrics(
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        """Updates `eval_metrics`, which `metrics` gave, with a batch, and returns them."""

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: Callable[[tf.Tensor], Any] | None = None,
        update_ops: Sequence[Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns.

        Args:
            features: Read for the weight column, and handed to a `loss_fn` that asks.
            mode: One of `ModeKeys`.
            logits: The network's output.
            labels: Needed in training and evaluation.
            optimizer: Training needs this or `train_op_fn`. Set the `iterations` of a Keras
                optimizer to the global step.
            trainable_variables: What `optimizer` updates. By default, all that are trainable.
            train_op_fn: Makes the training op from the loss.
            update_ops: More ops for each training step, such as those of batch normalisation.
            regularization_losses: Scalars to add to the loss.
        """
        if own_spec := getattr(self, "_create_tpu_estimator_spec", None):
            arguments = optimizer, trainable_variables, train_op_fn, update_ops
            spec = own_spec(features, mode, logits, labels, *arguments, regularization_losses)
            return spec if isinstance(spec, EstimatorSpec) else spec.as_estimator_spec()
        predictions = self.predictions(logits)
        if mode == ModeKeys.PREDICT:
            return EstimatorSpec(mode, predictions, export_outputs=self._signatures(predictions))
        loss = self.loss(labels, logits, features, mode, regularization_losses)
        if mode == ModeKeys.EVAL:
            metrics = self.metrics(regularization_losses=regularization_losses)
            self.update_metrics(
                metrics, features, logits, labels, regularization_losses=regularization_losses
            )
            return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
        summarize_loss(self.name, loss, regularization_losses)
        # A Keras optimizer's variables are named after this scope.
        with tf.name_scope(""), tf.name_scope("training"):
            train_op = training_op(loss, optimizer, trainable_variables, train_op_fn)
        return EstimatorSpec(mode, predictions, loss, grouped(train_op, update_ops))

    def _signatures(self, predictions: dict[Any, tf.Tensor]) -> dict[str, ExportOutput]:
        return {DEFAULT_SIGNATURE: PredictOutput(predictions)}


class TaskHead(Head):
    """A head for one task. A subclass gives its labels, loss, predictions and measures."""

    _loss_per_logit = False

    def __init__(
        self,
        logits_dimension: int,
        weight_column: Any,
        loss_reduction: str,
        loss_fn: Callable[..., Any] | None,
        name: str | None,
    ) -> None:
        losses.check_reduction(loss_reduction)
        if loss_fn is not None:
            losses.check_loss_fn(loss_fn)
        if weight_column is not None:
            tensors.weight_key(weight_column)
        self._logits_dimension = logits_dimension
        self._weight_column = weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> tf.Tensor:
        batch = self._scored(features, logits, labels)
        loss = losses.reduced(batch.losses, batch.weights, self._loss_reduction)
        return losses.regularized(loss, regularization_losses)

    def predictions(self, logits: Any, keys: Iterable[Any] | None = None) -> dict[Any, tf.Tensor]:
        predictions = self._predictions(tensors.checked_logits(logits, self.logits_dimension))
        keys = list(keys or predictions)
        if unknown := [key for key in keys if key not in predictions]:
            raise UserError(f"This head predicts {', '.join(predictions)}, and no {unknown[0]!r}.")
        return {key: predictions[key] for key in keys}

    def metrics(self, regularization_losses: Sequence[Any] | None = None) -> dict[str, Any]:
        measures = self._all_measures(regularization_losses)
        suffix = key_for_head(self.name, "")  # Only a threshold's metric has the head's name.
        return {
            key: keras_metric(measure, key if measure.threshold else key.removesuffix(suffix))
            for key, measure in measures.items()
        }

    def update_metrics(
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        batch = self._scored(features, logits, labels)
        for key, measure in self._all_measures(regularization_losses).items():
            update_keras_metric(eval_metrics[key], measure, batch)
        return eval_metrics

    def _scored(self, features: Any, logits: Any, labels: Any) -> Scored:
        logits = tensors.checked_logits(logits, self.logits_dimension)
        labels = self._processed_labels(logits, labels)
        if self._loss_fn is None:
            each = self._losses(labels, logits)
        else:
            width = self.logits_dimension if self._loss_per_logit else 1
            each = losses.call_loss_fn(self._loss_fn, labels, logits, features, width)
        weights = tensors.example_weights(
            features, self._weight_column, logits, self._loss_per_logit
        )
        return Scored(labels, self._predictions(logits), each, weights)

    def _all_measures(self, regularization_losses: Sequence[Any] | None) -> dict[str, Measure]:
        measures = {MetricKeys.LOSS_MEAN: Measure("mean", lambda batch: (batch.losses,))}
        measures.update(self._measures())
        if regularization_losses:
            penalty = tf.add_n(list(regularization_losses))
            measures[MetricKeys.LOSS_REGULARIZATION] = Measure(
                "mean", lambda batch: (penalty,), is_weighted=False
            )
        return {key_for_head(self.name, key): measure for key, measure in measures.items()}

    @abc.abstractmethod
    def _processed_labels(self, logits: tf.Tensor, labels: Any) -> tf.Tensor:
        """The labels, checked, as the numbers that the loss takes."""

    @abc.abstractmethod
    def _losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Each example's loss, where no `loss_fn` was given."""

    @abc.abstractmethod
    def _predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Every prediction."""

    @abc.abstractmethod
    def _measures(self) -> Mapping[str, Measure]:
        """The metrics other than the losses."""


def training_op(
    loss: tf.Tensor,
    optimizer: Any,
    variables: Sequence[tf.Variable] | None,
    train_op_fn: Callable[[tf.Tensor], Any] | None,
) -> Any:
    """One step, from whichever of `optimizer` and `train_op_fn` a head was given."""
    if (optimizer is None) == (train_op_fn is None):
        raise UserError("In training, give a head exactly one of optimizer and train_op_fn.")
    if train_op_fn is not None:
        return train_op_fn(loss)
    usable = for_graphs(optimizer)
    # A Keras optimizer that is used as given counts its steps where its owner chose.
    counts_steps = isinstance(usable, tf.train.Optimizer) or usable is not optimizer
    return minimize(usable, loss, variables, counts_steps=counts_steps)


def grouped(train_op: Any, update_ops: Sequence[Any] | None) -> Any:
    """One op for both. In eager mode they have run already, and no op stands for them."""
    return train_op if tf.executing_eagerly() else tf.group(train_op, *(update_ops or ()))


def summarize_loss(
    head_name: str | None, loss: tf.Tensor, regularization_losses: Sequence[Any] | None
) -> None:
    """Adds the summaries of a head's loss, and of its regularization if it has any."""
    summaries.scalar(key_for_head(head_name, MetricKeys.LOSS), loss)
    if regularization_losses:
        key = key_for_head(head_name, MetricKeys.LOSS_REGULARIZATION)
        summaries.scalar(key, tf.add_n(list(regularization_losses)))
