"""The canned estimators for sequences, on the recurrent layers of Keras 2."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras

from estimator_trainer import layers, summaries
from estimator_trainer.canned.builder import Part, build_model_fn
from estimator_trainer.canned.columns import Features, checked_columns
from estimator_trainer.canned.heads.classification import classifier_head
from estimator_trainer.canned.heads.losses import MEAN_OVER_BATCH
from estimator_trainer.canned.heads.metrics import PredictionKeys
from estimator_trainer.canned.heads.tensors import weight_key
from estimator_trainer.canned.optimizers import check_optimizer, keras_optimizer
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys

# For an optimizer that is given by name.
LEARNING_RATE = 0.05
CLIP_NORM = 5.0

_CELLS = {
    "simple_rnn": tf_keras.layers.SimpleRNNCell,
    "lstm": tf_keras.layers.LSTMCell,
    "gru": tf_keras.layers.GRUCell,
}


class RNNEstimator(Estimator):
    """A recurrent network under any head.

    Args:
        head: Gives the predictions, loss and metrics.
        sequence_feature_columns: Dense sequence columns, all of one length in each example.
        context_feature_columns: Dense columns that are repeated at every step.
        units: The size of each recurrent layer.
        cell_type: "simple_rnn" (the default), "lstm", "gru", or a cell class of tf-keras.
        rnn_cell_fn: Makes a cell of tf-keras, in place of `units` and `cell_type`.
        return_sequences: Whether every step has logits and a label, or only the last.
        model_dir: As for `Estimator`.
        optimizer: As for `DNNEstimator`. With a name, gradients are clipped to a norm of 5.
        config: As for `Estimator`.
    """

    _mask_key = PredictionKeys.SEQUENCE_MASK

    def __init__(
        self,
        head: Any,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        units: Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[[], Any] | None = None,
        return_sequences: bool = False,
        model_dir: str | os.PathLike[str] | None = None,
        optimizer: Any = "Adagrad",
        config: RunConfig | None = None,
    ) -> None:
        sequential = sequence_columns(sequence_feature_columns)
        context = checked_columns(context_feature_columns, "context_feature_columns")
        kind = cell_kind(_CELLS, cell_type, units, rnn_cell_fn)
        sizes = list(units or ())
        head = SequentialHead(head, self._mask_key) if return_sequences else head

        def network(features: Features, size: int, mode: str, tag: str) -> tf.Tensor:
            inputs, lengths = features.sequence_input(sequential, "sequence_features")
            summaries.histogram("rnn_model/sequence_input_layer/sequence_length", lengths)
            if context:
                inputs = with_context(inputs, features.dense_input(context, "dense_features"))
            mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
            features.raw[self._mask_key] = mask
            with tf.variable_scope("rnn_model"):
                cell = rnn_cell_fn() if rnn_cell_fn else _stacked([kind(n) for n in sizes])
                if not isinstance(cell, tf_keras.layers.Layer):
                    raise UserError(
                        f"The cell {type(cell).__module__}.{type(cell).__name__} cannot run in an "
                        "estimator's graph. Use a cell of tf_keras.layers."
                    )
                layer = tf_keras.layers.RNN(cell, return_sequences=return_sequences, name="rnn")
                outputs = layer(inputs, mask=mask, training=mode == ModeKeys.TRAIN)
                return layers.dense(outputs, size, scope="logits")

        check_optimizer(optimizer)
        if isinstance(optimizer, str):
            optimizer = keras_optimizer(optimizer, LEARNING_RATE)
            optimizer.clipnorm = CLIP_NORM
        part = Part("", network, optimizer, None)
        super().__init__(build_model_fn(2, head, [part], alone=True), model_dir, config)


class RNNClassifier(RNNEstimator):
    """A recurrent network for classes.

    Args:
        sequence_mask: The key of the prediction that says which steps are no padding.

    The other arguments are those of `RNNEstimator` and `DNNClassifier`.
    """

    def __init__(
        self,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        units: Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[[], Any] | None = None,
        return_sequences: bool = False,
        model_dir: str | os.PathLike[str] | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        loss_reduction: str = MEAN_OVER_BATCH,
        sequence_mask: str = PredictionKeys.SEQUENCE_MASK,
        config: RunConfig | None = None,
    ) -> None:
        self._mask_key = sequence_mask
        super().__init__(
            classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction),
            sequence_feature_columns,
            context_feature_columns,
            units,
            cell_type,
            rnn_cell_fn,
            return_sequences,
            model_dir,
            optimizer,
            config,
        )


def sequence_columns(given: Iterable[Any]) -> list[Any]:
    """`sequence_feature_columns`, checked."""
    if columns := checked_columns(given, "sequence_feature_columns"):
        return columns
    raise UserError("sequence_feature_columns is empty. Give at least one sequence column.")


def cell_kind(named: dict[str, Any], cell_type: Any, units: Any, rnn_cell_fn: Any) -> Any:
    """The class that `cell_type` means, by default the first of `named`."""
    if rnn_cell_fn is not None and (units or cell_type):
        raise UserError("rnn_cell_fn makes the whole cell. Leave out the units and cell_type.")
    if rnn_cell_fn is None and not units:
        raise UserError("Give the units of each recurrent layer, or an rnn_cell_fn.")
    if isinstance(cell_type, str) and cell_type not in named:
        raise UserError(f"cell_type is {cell_type!r}. Choose one of {', '.join(named)}.")
    return named.get(cell_type, cell_type) if cell_type else next(iter(named.values()))


def with_context(sequences: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
    """[batch, time, width] `sequences`, with [batch, width] `context` after each step's values."""
    repeated = tf.tile(context[:, None], [1, tf.shape(sequences)[1], 1])
    return tf.concat([sequences, repeated], 2)


def _stacked(cells: list[Any]) -> Any:
    is_keras_2 = isinstance(cells[0], tf_keras.layers.Layer)
    return tf_keras.layers.StackedRNNCells(cells) if len(cells) > 1 and is_keras_2 else cells[0]


class SequentialHead:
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
