"""`tf.contrib.feature_column`: columns for sequences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column as core_v1
from tensorflow.python.feature_column import feature_column_v2 as core

from ._borrow import borrow

__all__ = ["sequence_input_layer"]
_BORROWED = {
    tf.feature_column: """sequence_categorical_column_with_hash_bucket
        sequence_categorical_column_with_identity sequence_categorical_column_with_vocabulary_file
        sequence_categorical_column_with_vocabulary_list sequence_numeric_column""",
}
__all__ += borrow(globals(), _BORROWED)


def sequence_input_layer(
    features: Mapping[str, Any],
    feature_columns: Iterable[Any],
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The columns side by side as [batch, time, width], and the [batch] lengths."""
    collections = [*(weight_collections or ()), tf.GraphKeys.GLOBAL_VARIABLES]
    builder, cache = core_v1._LazyBuilder(features), core.FeatureTransformationCache(features)
    outputs, lengths = [], []
    with tf.variable_scope(None, "sequence_input_layer"):
        for column in sorted(feature_columns, key=_name):
            if isinstance(column, core_v1._SequenceDenseColumn):
                with tf.variable_scope(None, column._var_scope_name):
                    values, length = column._get_sequence_dense_tensor(
                        builder, collections, trainable
                    )
                width = column._variable_shape.num_elements()
            else:
                values, length = column.get_sequence_dense_tensor(cache, None)
                width = column.variable_shape.num_elements()
            outputs.append(tf.reshape(values, [tf.shape(values)[0], tf.shape(values)[1], width]))
            lengths.append(length)
        with tf.control_dependencies([tf.assert_equal(lengths[0], n) for n in lengths[1:]]):
            return tf.concat(outputs, -1), tf.identity(lengths[0])


def _name(column: Any) -> str:
    return column.name
