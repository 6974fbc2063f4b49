"""A head applied to every step of padded sequences."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads.tensors import weight_key
from estimator_trainer.spec import EstimatorSpec, ModeKeys

__all__ = ["EachStep"]


class EachStep:
    """Has `head`, of either generation, score each step that is no padding as one example.

    The feature `mask_key` is the [batch, time] mask of those steps. Labels and weights are padded
    tensors or `SparseTensor`s.
    """

    def __init__(self, head: Any, mask_key: str) -> None:
        self._head = head
        self._mask_key = mask_key
        self.logits_dimension = head.logits_dimension

    def create_estimator_spec(
        self, features: Any, mode: str, logits: tf.Tensor, labels: Any = None, optimizer: Any = None
    ) -> EstimatorSpec:
        """What a `model_fn` returns. Its predictions are padded, and include the mask."""
        mask = features[self._mask_key]
        if mode == ModeKeys.PREDICT:
            spec = self._head.create_estimator_spec(features, mode, logits)
            predictions = {**spec.predictions, self._mask_key: mask}
            return spec._replace(predictions=predictions)
        weights = {key: _steps(features[key], mask) for key in _weight_keys(self._head)}
        labels = tf.nest.map_structure(lambda values: _steps(values, mask), labels)
        return self._head.create_estimator_spec(
            {**features, **weights}, mode, _steps(logits, mask), labels, optimizer
        )


def _weight_keys(head: Any) -> list[str]:
    if group := getattr(head, "_group", None):
        return [key for member in group.heads for key in _weight_keys(member)]
    column = getattr(getattr(head, "task", head), "_weight_column", None)
    return [] if column is None else [weight_key(column)]


def _steps(values: Any, mask: tf.Tensor) -> tf.Tensor:
    if not isinstance(values, tf.SparseTensor):
        return tf.boolean_mask(values, mask)
    steps = tf.reduce_sum(tf.cast(mask, tf.int32))
    return tf.reshape(tf.sparse.reorder(values).values, [steps, -1])
