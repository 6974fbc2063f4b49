"""The functions that made heads before the classes did, and the first RNN estimators.

A head function's arguments are those of its class.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn import legacy_cells

from estimator_trainer import layers, summaries
from estimator_trainer.canned import recurrent
from estimator_trainer.canned.builder import (
    Part,
    build_model_fn,
    large_partitions,
    small_partitions,
)
from estimator_trainer.canned.columns import Features, checked_columns
from estimator_trainer.canned.heads import classification, regression
from estimator_trainer.canned.heads.metrics import PredictionKeys
from estimator_trainer.canned.heads.v1 import HeadV1, MultiHeadV1, TaskHeadV1
from estimator_trainer.canned.optimizers import train_optimizer
from estimator_trainer.canned.recurrent import SequentialHead
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator

from .extenders import clip_gradients_by_norm

__all__ = [
    "RNNClassifier",
    "RNNEstimator",
    "binary_classification_head",
    "logistic_regression_head",
    "multi_class_head",
    "multi_head",
    "multi_label_head",
    "poisson_regression_head",
    "regression_head",
]

_MEAN = tf.losses.Reduction.SUM_OVER_BATCH_SIZE

_CELLS = {
    "basic_rnn": legacy_cells.BasicRNNCell,
    "lstm": legacy_cells.BasicLSTMCell,
    "gru": legacy_cells.GRUCell,
}


def binary_classification_head(
    weight_column: Any = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `BinaryClassHead`."""
    return TaskHeadV1(classification.BinaryClassHead(**locals()))


def multi_class_head(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `MultiClassHead`."""
    return TaskHeadV1(classification.MultiClassHead(**locals()))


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
    return TaskHeadV1(classification.MultiLabelHead(**locals()))


def regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., Any] | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> HeadV1:
    """See `RegressionHead`."""
    return TaskHeadV1(regression.RegressionHead(**locals()))


def logistic_regression_head(
    weight_column: Any = None, loss_reduction: str = _MEAN, name: str | None = None
) -> HeadV1:
    """See `LogisticRegressionHead`."""
    return TaskHeadV1(regression.LogisticRegressionHead(**locals()))


def poisson_regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> HeadV1:
    """See `PoissonRegressionHead`."""
    return TaskHeadV1(regression.PoissonRegressionHead(**locals()))


def multi_head(heads: Iterable[HeadV1], head_weights: Sequence[float] | None = None) -> HeadV1:
    """See `MultiHead`."""
    return MultiHeadV1(heads, head_weights)


class RNNEstimator(Estimator):
    """As `experimental.RNNEstimator`, but `rnn_cell_fn` takes the mode."""

    def __init__(
        self,
        head: Any,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        num_units: Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[[str], Any] | None = None,
        return_sequences: bool = False,
        model_dir: str | os.PathLike[str] | None = None,
        optimizer: Any = "Adagrad",
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
    ) -> None:
        sequential = recurrent.sequence_columns(sequence_feature_columns)
        context = checked_columns(context_feature_columns, "context_feature_columns")
        kind = recurrent.cell_kind(_CELLS, cell_type, num_units, rnn_cell_fn)
        sizes = list(num_units or ())
        head = SequentialHead(head, PredictionKeys.SEQUENCE_MASK) if return_sequences else head

        def network(features: Features, size: int, mode: str, tag: str) -> tf.Tensor:
            partitioner = input_layer_partitioner or large_partitions
            with tf.variable_scope("sequence_input_layer", partitioner=partitioner):
                inputs, lengths = features.sequence_input(sequential, "sequence_input_layer")
                if context:
                    inputs = recurrent.with_context(inputs, features.dense_input(context))
            summaries.histogram(f"{tag}sequence_input_layer/sequence_length", lengths)
            cell = rnn_cell_fn(mode) if rnn_cell_fn else _stacked([kind(n) for n in sizes])
            outputs, _ = tf.nn.dynamic_rnn(cell, inputs, lengths, dtype=tf.float32)
            if return_sequences:
                mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
                features.raw[PredictionKeys.SEQUENCE_MASK] = mask
            else:
                outputs = tf.gather(outputs, tf.maximum(lengths - 1, 0), batch_dims=1)
            return layers.dense(outputs, size, scope="logits/dense")

        if isinstance(optimizer, str):
            named = train_optimizer(optimizer, recurrent.LEARNING_RATE)
            optimizer = clip_gradients_by_norm(named, recurrent.CLIP_NORM)
        part = Part("rnn", network, optimizer, None, small_partitions)
        super().__init__(build_model_fn(1, head, [part], alone=True), model_dir, config)


class RNNClassifier(RNNEstimator):
    """As `experimental.RNNClassifier`, but `rnn_cell_fn` takes the mode."""

    def __init__(
        self,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        num_units: Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[[str], Any] | None = None,
        model_dir: str | os.PathLike[str] | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        loss_reduction: str = tf.losses.Reduction.SUM_OVER_BATCH_SIZE,
        input_layer_partitioner: Any = None,
        config: RunConfig | None = None,
    ) -> None:
        head = classification.classifier_head(
            n_classes, weight_column, label_vocabulary, loss_reduction
        )
        super().__init__(
            TaskHeadV1(head),
            sequence_feature_columns,
            context_feature_columns,
            num_units,
            cell_type,
            rnn_cell_fn,
            False,
            model_dir,
            optimizer,
            input_layer_partitioner,
            config,
        )


def _stacked(cells: list[Any]) -> Any:
    return legacy_cells.MultiRNNCell(cells) if len(cells) > 1 else cells[0]
