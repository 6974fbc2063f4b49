"""Version 1's heads: the same tasks, behind the interface that came before `Head`."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.canned.heads import losses
from estimator_trainer.canned.heads.base import TaskHead, grouped, summarize_loss, training_op
from estimator_trainer.canned.heads.classification import MultiLabelHead
from estimator_trainer.canned.heads.metrics import (
    MetricKeys,
    PredictionKeys,
    key_for_head,
    metric_pair,
)
from estimator_trainer.canned.heads.multi import HeadGroup
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys


class LossSpec(NamedTuple):
    """A head's scalar loss, and the losses, weights and labels that it was made of."""

    training_loss: tf.Tensor
    unreduced_loss: Any
    weights: Any
    processed_labels: Any


class HeadV1(abc.ABC):
    """The base class of version 1's heads. Its methods' arguments are those of `Head`."""

    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """Ends the keys of the metrics."""

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """The size of the logits' last axis."""

    @abc.abstractmethod
    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        """The loss, with no regularization."""

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[tf.Tensor], Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns. A subclass replaces this or `_create_tpu_estimator_spec`."""
        spec = self._create_tpu_estimator_spec(
            features, mode, logits, labels, optimizer, train_op_fn, regularization_losses
        )
        return spec if isinstance(spec, EstimatorSpec) else spec.as_estimator_spec()

    def _create_tpu_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[tf.Tensor], Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")


class TaskHeadV1(HeadV1):
    """A task's head with version 1's metrics, which also runs the graph's `UPDATE_OPS`."""

    def __init__(self, task: TaskHead) -> None:
        self.task = task

    @property
    def name(self) -> str | None:
        return self.task.name

    @property
    def logits_dimension(self) -> int:
        return self.task.logits_dimension

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        batch = self.task._scored(features, logits, labels)
        loss = losses.reduced(batch.losses, batch.weights, self.task.loss_reduction)
        return LossSpec(loss, batch.losses, batch.weights, batch.labels)

    def _create_tpu_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[tf.Tensor], Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> EstimatorSpec:
        task = self.task
        # An optimizer's variables, other than its slots, are named after this scope.
        with tf.name_scope(self.name or "head"):
            predictions = task.predictions(logits)
            if isinstance(task, MultiLabelHead):
                del predictions[PredictionKeys.CLASSES]  # It came with version 2.
            if mode == ModeKeys.PREDICT:
                return EstimatorSpec(
                    mode, predictions, export_outputs=task._signatures(predictions)
                )
            batch = task._scored(features, logits, labels)
            loss = losses.reduced(batch.losses, batch.weights, task.loss_reduction)
            total = losses.regularized(loss, regularization_losses)
            if mode == ModeKeys.EVAL:
                measures = task._all_measures(regularization_losses)
                metrics = {key: metric_pair(measure, batch) for key, measure in measures.items()}
                return EstimatorSpec(mode, predictions, total, eval_metric_ops=metrics)
            summarize_loss(self.name, total, regularization_losses)
            if losses.is_sum(task.loss_reduction):
                mean = losses.reduced(batch.losses, batch.weights, tf.losses.Reduction.MEAN)
                summaries.scalar(key_for_head(self.name, MetricKeys.LOSS_MEAN), mean)
            train_op = with_update_ops(training_op(total, optimizer, None, train_op_fn))
            return EstimatorSpec(mode, predictions, total, train_op)


class MultiHeadV1(HeadV1):
    """Version 1's `MultiHead`."""

    def __init__(
        self, heads: Iterable[HeadV1], head_weights: Sequence[float] | None = None
    ) -> None:
        self._group = HeadGroup(heads, head_weights)

    @property
    def name(self) -> str:
        return self._group.name

    @property
    def logits_dimension(self) -> int:
        return self._group.logits_dimension

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        """The total, and the other fields as dicts by head name."""
        parts = {
            head.name: head.create_loss(features, mode, own_logits, own_labels)
            for head, own_logits, own_labels in self._group.shares(logits, labels)
        }
        factors = dict(zip(parts, self._group.weights, strict=True))
        return LossSpec(
            self._group.total([part.training_loss for part in parts.values()]),
            {name: part.unreduced_loss for name, part in parts.items()},
            {name: part.weights * factors[name] for name, part in parts.items()},
            {name: part.processed_labels for name, part in parts.items()},
        )

    def _create_tpu_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[tf.Tensor], Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> EstimatorSpec:
        def step(loss: tf.Tensor) -> tf.Operation:
            return with_update_ops(training_op(loss, optimizer, None, train_op_fn))

        return self._group.spec(features, mode, logits, labels, regularization_losses, step)


def with_update_ops(train_op: Any) -> tf.Operation:
    """`train_op` and the collection `UPDATE_OPS`, as one op."""
    return grouped(train_op, tf.get_collection(tf.GraphKeys.UPDATE_OPS))
