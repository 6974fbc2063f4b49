"""The functions that made heads before the classes did. The arguments are those of the classes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned import heads
from estimator_trainer.canned.heads.older import OlderHead, OlderMultiHead, OlderTaskHead

__all__ = [
    "binary_classification_head",
    "logistic_regression_head",
    "multi_class_head",
    "multi_head",
    "multi_label_head",
    "poisson_regression_head",
    "regression_head",
]

_MEAN = tf.losses.Reduction.SUM_OVER_BATCH_SIZE


def binary_classification_head(
    weight_column: Any = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> OlderHead:
    """See `BinaryClassHead`."""
    return OlderTaskHead(heads.BinaryClassHead(**locals()))


def multi_class_head(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> OlderHead:
    """See `MultiClassHead`."""
    return OlderTaskHead(heads.MultiClassHead(**locals()))


def multi_label_head(
    n_classes: int,
    weight_column: Any = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> OlderHead:
    """See `MultiLabelHead`."""
    return OlderTaskHead(heads.MultiLabelHead(**locals()))


def regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> OlderHead:
    """See `RegressionHead`."""
    return OlderTaskHead(heads.RegressionHead(**locals()))


def logistic_regression_head(
    weight_column: Any = None, loss_reduction: str = _MEAN, name: str | None = None
) -> OlderHead:
    """See `LogisticRegressionHead`."""
    return OlderTaskHead(heads.LogisticRegressionHead(**locals()))


def poisson_regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> OlderHead:
    """See `PoissonRegressionHead`."""
    return OlderTaskHead(heads.PoissonRegressionHead(**locals()))


def multi_head(
    heads: Iterable[OlderHead], head_weights: Sequence[float] | None = None
) -> OlderHead:
    """See `MultiHead`."""
    return OlderMultiHead(heads, head_weights)
