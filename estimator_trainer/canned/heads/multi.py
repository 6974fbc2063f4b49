"""Several heads on one network."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras

from estimator_trainer.canned.heads import tensors
from estimator_trainer.canned.heads.base import (
    DEFAULT_SIGNATURE,
    Head,
    grouped,
    summarize_loss,
    training_op,
)
from estimator_trainer.canned.heads.losses import regularized
from estimator_trainer.canned.heads.metrics import MetricKeys, key_for_head
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import EstimatorSpec, ExportOutput, ModeKeys, PredictOutput


class HeadGroup:
    """Named heads of either generation, and how their shares of a model are split and joined."""

    def __init__(self, heads: Iterable[Any], head_weights: Sequence[float] | None) -> None:
        self.heads = tuple(heads)
        names = [head.name for head in self.heads]
        if not names or not all(names) or len(set(names)) < len(names):
            raise UserError(f"A multi-head needs heads that each have their own name, not {names}.")
        if head_weights and len(head_weights) != len(names):
            raise UserError(f"head_weights has {len(head_weights)} for {len(names)} heads.")
        self.weights = tuple(head_weights or [1.0] * len(names))
        self.name = "_".join(names)
        self.logits_dimension = sum(head.logits_dimension for head in self.heads)

    def shares(self, logits: Any, labels: Any = None) -> list[tuple[Any, Any, Any]]:
        """Each head with its logits and labels."""
        if not isinstance(logits, Mapping):
            whole = tensors.checked_logits(logits, self.logits_dimension)
            parts = tf.split(whole, [head.logits_dimension for head in self.heads], -1)
            logits = {head.name: part for head, part in zip(self.heads, parts, strict=True)}
        if labels is None:
            labels = dict.fromkeys(logits)
        for subject, given in ("logits", logits), ("labels", labels):
            for head in self.heads:
                if not isinstance(given, Mapping) or head.name not in given:
                    raise UserError(
                        f"The head {head.name!r} has no {subject}. Give a multi-head its "
                        f"{subject} as a dict with an entry for each head's name."
                    )
        return [(head, logits[head.name], labels[head.name]) for head in self.heads]

    def total(self, losses: Sequence[tf.Tensor]) -> tf.Tensor:
        """The weighted sum of the heads' `losses`."""
        return tf.add_n([loss * weight for loss, weight in zip(losses, self.weights, strict=True)])

    def spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any,
        regularization_losses: Sequence[Any] | None,
        train_op_fn: Callable[[tf.Tensor], Any],
    ) -> EstimatorSpec:
        """The heads' specs as one, trained by `train_op_fn`."""
        specs = {
            head.name: head.create_estimator_spec(
                features=features,
                mode=mode,
                logits=own_logits,
                labels=own_labels,
                train_op_fn=lambda loss: loss if tf.executing_eagerly() else tf.no_op(),
            )
            for head, own_logits, own_labels in self.shares(logits, labels)
        }
        predictions = {
            (name, key): value
            for name, spec in specs.items()
            for key, value in spec.predictions.items()
        }
        if mode == ModeKeys.PREDICT:
            return EstimatorSpec(mode, predictions, export_outputs=_signatures(specs))
        loss = self.total([spec.loss for spec in specs.values()])
        loss = regularized(loss, regularization_losses)
        if mode == ModeKeys.TRAIN:
            summarize_loss(None, loss, regularization_losses)
            return EstimatorSpec(mode, predictions, loss, train_op_fn(loss))
        metrics = {}
        for name, spec in specs.items():
            metrics[key_for_head(name, MetricKeys.LOSS)] = tf.metrics.mean(spec.loss)
            metrics.update(spec.eval_metric_ops)
        if regularization_losses:
            key = key_for_head(self.name, MetricKeys.LOSS_REGULARIZATION)
            metrics[key] = tf.metrics.mean(tf.add_n(list(regularization_losses)))
        return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)


class MultiHead(Head):
    """Several heads, trained on the weighted sum of their losses.

    Labels are a dict by head name. So are the logits, unless they are one tensor that holds each
    head's in turn. A prediction's key is the pair (head name, key).

    Args:
        heads: Each needs a name. The first gives the default serving signature.
        head_weights: A factor for each head's loss. By default, 1.
    """

    def __init__(self, heads: Iterable[Head], head_weights: Sequence[float] | None = None) -> None:
        self._group = HeadGroup(heads, head_weights)
        if len({head.loss_reduction for head in self._group.heads}) > 1:
            raise UserError("The heads of a MultiHead must have the same loss_reduction.")

    @property
    def name(self) -> str:
        return self._group.name

    @property
    def logits_dimension(self) -> int:
        return self._group.logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._group.heads[0].loss_reduction

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Sequence[Any] | None = None,
    ) -> tf.Tensor:
        losses = [
            head.loss(labels=own_labels, logits=own_logits, features=features, mode=mode)
            for head, own_logits, own_labels in self._group.shares(logits, labels)
        ]
        return regularized(self._group.total(losses), regularization_losses)

    def predictions(self, logits: Any, keys: Iterable[Any] | None = None) -> dict[Any, tf.Tensor]:
        predictions = {
            (head.name, key): value
            for head, own_logits, _ in self._group.shares(logits)
            for key, value in head.predictions(own_logits).items()
        }
        return {key: predictions[key] for key in keys or predictions}

    def metrics(self, regularization_losses: Sequence[Any] | None = None) -> dict[str, Any]:
        metrics = {}
        for head in self._group.heads:
            metrics[key_for_head(head.name, MetricKeys.LOSS)] = tf_keras.metrics.Mean()
            metrics.update(head.metrics())
        if regularization_losses:
            key = key_for_head(self.name, MetricKeys.LOSS_REGULARIZATION)
            metrics[key] = tf_keras.metrics.Mean()
        return metrics

    def update_metrics(
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        for head, own_logits, own_labels in self._group.shares(logits, labels):
            loss = head.loss(labels=own_labels, logits=own_logits, features=features)
            eval_metrics[key_for_head(head.name, MetricKeys.LOSS)].update_state(loss)
            head.update_metrics(eval_metrics, features, own_logits, own_labels)
        if regularization_losses:
            key = key_for_head(self.name, MetricKeys.LOSS_REGULARIZATION)
            eval_metrics[key].update_state(tf.add_n(list(regularization_losses)))
        return eval_metrics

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
        def step(loss: tf.Tensor) -> tf.Operation:
            with tf.name_scope(""), tf.name_scope("training"):
                train_op = training_op(loss, optimizer, trainable_variables, train_op_fn)
            return grouped(train_op, update_ops)

        return self._group.spec(features, mode, logits, labels, regularization_losses, step)


def _signatures(specs: Mapping[str, EstimatorSpec]) -> dict[str, ExportOutput]:
    first = next(iter(specs.values()))
    signatures = {DEFAULT_SIGNATURE: first.export_outputs[DEFAULT_SIGNATURE]}
    everything = {}
    for name, spec in specs.items():
        for key, output in spec.export_outputs.items():
            signatures[name if key == DEFAULT_SIGNATURE else f"{name}/{key}"] = output
            if key == "predict" and isinstance(output, PredictOutput):
                everything.update({f"{name}/{k}": value for k, value in output.outputs.items()})
    return {**signatures, "predict": PredictOutput(everything)} if everything else signatures
