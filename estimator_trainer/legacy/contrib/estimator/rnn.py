"""The first canned estimators for sequences, on the cells of `tf.nn.rnn_cell`."""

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
from estimator_trainer.canned.heads.classification import classifier_head
from estimator_trainer.canned.heads.v1 import TaskHeadV1
from estimator_trainer.canned.keys import PredictionKeys
from estimator_trainer.canned.optimizers import train_optimizer
from estimator_trainer.canned.recurrent import SequentialHead
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.legacy.contrib.estimator.extenders import clip_gradients_by_norm

__all__ = ["RNNClassifier", "RNNEstimator"]

_CELLS = {
    "basic_rnn": legacy_cells.BasicRNNCell,
    "lstm": legacy_cells.BasicLSTMCell,
    "gru": legacy_cells.GRUCell,
}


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
        head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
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
