"""The canned estimators of `tf.estimator` 2.

Their losses are means over the batch, and an optimizer's name means the one of Keras 2.

Arguments, where a class has them (`DNNLinearCombined` puts `dnn_` or `linear_` before some):
    feature_columns: Columns of `tf.feature_column`. Dense layers take only dense ones.
    hidden_units: The size of each hidden layer.
    head: Gives the predictions, loss and metrics.
    model_dir, config, warm_start_from: As for `Estimator`.
    n_classes: How many classes there are. Labels are integers from 0.
    label_vocabulary: The classes' names, if the labels are strings.
    label_dimension: How many numbers each example's label has.
    weight_column: The name or `numeric_column` of a feature that weighs each example.
    loss_reduction: How the examples' losses become one number.
    optimizer: "Adagrad", "Adam", "Ftrl", "RMSProp" or "SGD"; an optimizer; or a function that
        makes one.
    activation_fn: A function, a Keras activation's name, or None.
    dropout: The share of each hidden layer's outputs to drop in training.
    batch_norm: Whether batch normalisation follows each hidden layer.
    sparse_combiner: "sum", "mean" or "sqrtn": how an example's ids in one column are joined.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned import families
from estimator_trainer.canned.heads.losses import MEAN_OVER_BATCH
from estimator_trainer.config.run_config import RunConfig

__all__ = [
    "BaselineClassifier",
    "BaselineEstimator",
    "BaselineRegressor",
    "DNNClassifier",
    "DNNEstimator",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedEstimator",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
    "LinearClassifier",
    "LinearEstimator",
    "LinearRegressor",
]

Folder = str | os.PathLike[str]


class _Version2(families.CannedEstimator):
    _generation = 2


class BaselineClassifier(_Version2):
    """A bias alone, for classes."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = MEAN_OVER_BATCH,
    ) -> None:
        self._assemble(families.baseline, locals())


class BaselineRegressor(_Version2):
    """A bias alone, for numbers."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = MEAN_OVER_BATCH,
    ) -> None:
        self._assemble(families.baseline, locals())


class BaselineEstimator(_Version2):
    """A bias alone, under any head."""

    def __init__(
        self,
        head: Any,
        model_dir: Folder | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        self._assemble(families.baseline, locals())


class LinearClassifier(_Version2):
    """A linear model, for classes."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.linear, locals())


class LinearRegressor(_Version2):
    """A linear model, for numbers."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.linear, locals())


class LinearEstimator(_Version2):
    """A linear model, under any head."""

    def __init__(
        self,
        head: Any,
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        self._assemble(families.linear, locals())


class DNNClassifier(_Version2):
    """Dense layers, for classes."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNRegressor(_Version2):
    """Dense layers, for numbers."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNEstimator(_Version2):
    """Dense layers, under any head."""

    def __init__(
        self,
        head: Any,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNLinearCombinedClassifier(_Version2):
    """Wide and deep, for classes."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        linear_feature_columns: Iterable[Any] | None = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Iterable[Any] | None = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())


class DNNLinearCombinedRegressor(_Version2):
    """Wide and deep, for numbers."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        linear_feature_columns: Iterable[Any] | None = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Iterable[Any] | None = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = MEAN_OVER_BATCH,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())


class DNNLinearCombinedEstimator(_Version2):
    """Wide and deep, under any head."""

    def __init__(
        self,
        head: Any,
        model_dir: Folder | None = None,
        linear_feature_columns: Iterable[Any] | None = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Iterable[Any] | None = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())
