"""The predictions, losses and metrics of the canned estimators of `tf.contrib.learn`.

They differ from those of `tf.estimator`: a loss is a mean, and the keys have other names.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from .. import lookup
from .model_fn import ModeKeys, ModelFnOps, ProblemType

__all__ = ["Classes", "Head", "Scores"]


@dataclasses.dataclass(frozen=True)
class Classes:
    """One of `count` classes, given by number or as an item of `keys`."""

    count: int
    keys: Sequence[str] | None = None

    @property
    def scope(self) -> str:
        return "binary_logistic_head" if self.count == 2 else "multi_class_head"

    @property
    def width(self) -> int:
        return 1 if self.count == 2 else self.count

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        each = self._logit_of_each_class(logits)
        classes = tf.argmax(each, 1)
        return {
            "logits": logits,
            "probabilities": tf.nn.softmax(each),
            "classes": tf.gather(self.keys, classes) if self.keys else classes,
            **({"logistic": tf.sigmoid(logits)} if self.count == 2 else {}),
        }

    def served(self, predictions: Mapping[str, tf.Tensor]) -> tuple[int, dict[str, tf.Tensor]]:
        scores = predictions["probabilities"]
        names = list(self.keys or map(str, range(self.count)))
        classes = tf.tile([names], [tf.shape(scores)[0], 1])
        return ProblemType.CLASSIFICATION, {"probabilities": scores, "classes": classes}

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        labels = tf.reshape(labels, [-1, 1])
        return lookup.string_to_index(labels, self.keys) if self.keys else labels

    def losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        if self.count == 2:
            targets = tf.cast(targets, tf.float32)
            return tf.nn.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=targets, logits=logits[:, None]
        )

    def metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: Any) -> dict[str, Any]:
        classes = tf.argmax(self._logit_of_each_class(logits), 1)[:, None]
        accuracy = tf.metrics.accuracy(targets, classes, weights)
        if self.count > 2:
            return {"accuracy": accuracy}
        chances, label_mean = tf.sigmoid(logits), tf.metrics.mean(targets, weights)
        return {
            "accuracy": accuracy,
            "accuracy/baseline_label_mean": label_mean,
            "accuracy/threshold_0.500000_mean": tf.metrics.accuracy(
                tf.cast(targets, tf.bool), chances >= 0.5, weights
            ),
            "auc": tf.metrics.auc(targets, chances, weights),
            "auc_precision_recall": tf.metrics.auc(targets, chances, weights, curve="PR"),
            "labels/actual_label_mean": label_mean,
            "labels/prediction_mean": tf.metrics.mean(chances, weights),
            "precision/positive_threshold_0.500000_mean": tf.metrics.precision(
                targets, chances > 0.5, weights
            ),
            "recall/positive_threshold_0.500000_mean": tf.metrics.recall(
                targets, chances > 0.5, weights
            ),
        }

    def _logit_of_each_class(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.pad(logits, [[0, 0], [1, 0]]) if self.count == 2 else logits


@dataclasses.dataclass(frozen=True)
class Scores:
    """`width` numbers, fitted by least squares."""

    width: int
    scope = "regression_head"

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"scores": logits[:, 0] if self.width == 1 else logits}

    def served(self, predictions: Mapping[str, tf.Tensor]) -> tuple[int, dict[str, tf.Tensor]]:
        return ProblemType.LINEAR_REGRESSION, dict(predictions)

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reshape(labels, [-1, self.width]), tf.float32)

    def losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.square(logits - targets)

    def metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: Any) -> dict[str, Any]:
        return {}


@dataclasses.dataclass(frozen=True)
class Head:
    """A kind of target, and the feature that weighs the examples."""

    kind: Classes | Scores
    weight_key: str | None

    def model_fn_ops(
        self,
        features: Mapping[str, Any],
        labels: Any,
        mode: str,
        logits: tf.Tensor,
        train_op_fn: Callable[[tf.Tensor], Any],
    ) -> ModelFnOps:
        with tf.variable_scope(self.kind.scope):
            predictions = self.kind.predictions(logits)
            if mode == ModeKeys.INFER:
                served = {None: self.kind.served(predictions)}
                return ModelFnOps(mode, predictions, output_alternatives=served)
            targets = self.kind.targets(labels)
            losses = self.kind.losses(targets, logits)
            weights = tf.ones_like(losses)
            if self.weight_key:
                weights *= tf.reshape(tf.cast(features[self.weight_key], tf.float32), [-1, 1])
            loss = tf.reduce_mean(losses * weights)
            if mode == ModeKeys.TRAIN:
                with tf.name_scope("train_op"):
                    return ModelFnOps(mode, predictions, loss, train_op_fn(loss))
            metrics = self.kind.metrics(targets, logits, weights)
            metrics["loss"] = tf.metrics.mean(loss / tf.reduce_mean(weights))
            return ModelFnOps(mode, predictions, loss, eval_metric_ops=metrics)
