"""The functions that made heads before the classes did. The arguments are those of the classes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned import heads
from estimator_trainer.canned.heads.v1 import HeadV1, MultiHeadV1, TaskHeadV1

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
) -> HeadV1:
    """See `BinaryClassHead`."""
    return TaskHeadV1(heads.BinaryClassHead(**locals()))


def multi_class_head(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `MultiClassHead`."""
    return TaskHeadV1(heads.MultiClassHead(**locals()))


def multi_label_head(
    n_classes: int,
    weight_column: Any = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `MultiLabelHead`."""
    return TaskHeadV1(heads.MultiLabelHead(**locals()))


def regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `RegressionHead`."""
    return TaskHeadV1(heads.RegressionHead(**locals()))


def logistic_regression_head(
    weight_column: Any = None, loss_reduction: str = _MEAN, name: str | None = None
) -> HeadV1:
    """See `LogisticRegressionHead`."""
    return TaskHeadV1(heads.LogisticRegressionHead(**locals()))


def poisson_regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> HeadV1:
    """See `PoissonRegressionHead`."""
    return TaskHeadV1(heads.PoissonRegressionHead(**locals()))


def multi_head(heads: Iterable[HeadV1], head_weights: Sequence[float] | None = None) -> HeadV1:
    """See `MultiHead`."""
    return MultiHeadV1(heads, head_weights)
