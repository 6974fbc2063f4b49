"""The names that `tf.compat.v1.estimator` has in place of version 2's, or beside them.

Losses are sums over the batch, and an optimizer's name means the one of `tf.compat.v1.train`.
The arguments are those that `v2` describes, and these:
    partitioner, input_layer_partitioner: Splits the tables between parameter servers. By
        default, into parts of at least 64 MiB.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned import families
from estimator_trainer.canned import v1_experimental as experimental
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
    "experimental",
]

Folder = str | os.PathLike[str]


class _Version1(families.CannedEstimator):
    _generation = 1


class BaselineClassifier(_Version1):
    """A bias alone, for classes."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
    ) -> None:
        self._assemble(families.baseline, locals())


class BaselineRegressor(_Version1):
    """A bias alone, for numbers."""

    def __init__(
        self,
        model_dir: Folder | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
    ) -> None:
        self._assemble(families.baseline, locals())


class BaselineEstimator(_Version1):
    """A bias alone, under any head."""

    def __init__(
        self,
        head: Any,
        model_dir: Folder | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        self._assemble(families.baseline, locals())


class LinearClassifier(_Version1):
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
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.linear, locals())


class LinearRegressor(_Version1):
    """A linear model, for numbers."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.linear, locals())


class LinearEstimator(_Version1):
    """A linear model, under any head."""

    def __init__(
        self,
        head: Any,
        feature_columns: Iterable[Any],
        model_dir: Folder | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Any = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        self._assemble(families.linear, locals())


class DNNClassifier(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNRegressor(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNEstimator(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        self._assemble(families.dnn, locals())


class DNNLinearCombinedClassifier(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())


class DNNLinearCombinedRegressor(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = tf.losses.Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())


class DNNLinearCombinedEstimator(_Version1):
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
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        self._assemble(families.combined, locals())
