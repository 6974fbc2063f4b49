"""From feature columns to tensors, with the variable names and column order of `contrib`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column as core_v1
from tensorflow.python.feature_column import feature_column_v2 as core

from .._tf_slim import tf_slim
from .feature_column import create_feature_spec_for_parsing
from .stored_layout import has_first_layout

__all__ = [
    "check_feature_columns",
    "input_from_feature_columns",
    "parse_feature_columns_from_examples",
    "transform_features",
    "weighted_sum_from_feature_columns",
]

_EMBEDDINGS = (core.EmbeddingColumn, core_v1._SharedEmbeddingColumn)
# The order of the kinds in a layer's output, on which the next layer's weights depend.
_KINDS = (
    core.BucketizedColumn,
    core.CrossedColumn,
    _EMBEDDINGS,
    core.IndicatorColumn,
    core.NumericColumn,
    core.HashedCategoricalColumn,
    core.IdentityCategoricalColumn,
    core.VocabularyListCategoricalColumn,
    core.VocabularyFileCategoricalColumn,
    core.WeightedCategoricalColumn,
    object,
)


def check_feature_columns(feature_columns: Iterable[Any]) -> None:
    """Refuses a dict, and a column that is given twice."""
    if isinstance(feature_columns, Mapping):
        raise ValueError("feature_columns is a dict. Pass a list of its values.")
    seen = []
    for column in feature_columns:
        if column in seen:
            raise ValueError(f"The feature column {column.name!r} is given twice. Keep one.")
        seen.append(column)


def input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Iterable[Any],
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    scope: Any = None,
    cols_to_outs: dict[Any, tf.Tensor] | None = None,
) -> tf.Tensor:
    """The columns' dense values side by side: [batch, total width]."""
    features = core_v1._LazyBuilder(columns_to_tensors)
    outputs = {}
    with tf.variable_scope(scope, "input_from_feature_columns"):
        for column in _in_order(feature_columns):
            with tf.variable_scope(None, column.name):
                if isinstance(column, _EMBEDDINGS):
                    outputs[column] = _embedded(column, features, weight_collections, trainable)
                else:
                    outputs[column] = _dense(column, features)
        if cols_to_outs is not None:
            cols_to_outs.update(outputs)
        return tf.concat(list(outputs.values()), axis=1)


def weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Iterable[Any],
    num_outputs: int,
    weight_collections: Sequence[str] | None = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[tf.Tensor, dict[Any, list[tf.Variable]], tf.Variable]:
    """A linear model's [batch, num_outputs] result, each column's weights, and the bias."""
    features = core_v1._LazyBuilder(columns_to_tensors)

    def zeros(name: str, *rows: int) -> tf.Variable:
        return tf_slim.model_variable(
            name,
            [*rows, num_outputs],
            initializer=tf.zeros_initializer(),
            trainable=trainable,
            collections=weight_collections,
        )

    terms, weights_of = [], {}
    with tf.variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in _in_order(feature_columns):
            with tf.variable_scope(None, column.name):
                if isinstance(column, core_v1._CategoricalColumn):
                    ids, id_weights = column._get_sparse_tensors(features)
                    weights = zeros("weights", column.num_buckets)
                    combiner = getattr(column, "combiner", "sum")
                    combiner = combiner or ("sum" if has_first_layout() else "mean")
                    terms.append(
                        tf.nn.safe_embedding_lookup_sparse(weights, ids, id_weights, combiner)
                    )
                else:
                    values = _dense(column, features)
                    weights = zeros("weight", int(values.shape[1]))
                    terms.append(tf.matmul(values, weights))
                is_split = not isinstance(weights, tf.compat.v2.Variable)
                weights_of[column] = list(weights) if is_split else [weights]
        bias = zeros("bias_weight")
        return tf.nn.bias_add(tf.add_n(terms), bias), weights_of, bias


def transform_features(
    features: Mapping[Any, Any], feature_columns: Iterable[Any]
) -> dict[Any, Any]:
    """What each column makes of the features, before any weights: ids, buckets or numbers."""
    builder = core_v1._LazyBuilder(features)
    return {column: builder.get(column) for column in _in_order(feature_columns)}


def parse_feature_columns_from_examples(
    serialized: Any,
    feature_columns: Iterable[Any],
    name: str | None = None,
    example_names: Any = None,
) -> dict[Any, Any]:
    """The features of serialised `Example` records, by name and, transformed, by column."""
    columns = list(feature_columns)
    spec = create_feature_spec_for_parsing(columns)
    features = tf.parse_example(serialized, spec, name, example_names)
    return features | transform_features(features, columns)


def is_order_by_name(columns: Iterable[Any]) -> bool:
    """Whether `tf.feature_column` puts these columns in the same order as contrib."""
    names = [column.name for column in _in_order(columns)]
    return names == sorted(names)


def _in_order(columns: Iterable[Any]) -> list[Any]:
    columns = columns if isinstance(columns, Mapping) else list(columns)
    check_feature_columns(columns)
    return sorted(columns, key=_place)


def _place(column: Any) -> tuple[Any, ...]:
    """By kind, then by the column that this one is made from, then by name."""
    kind = next(rank for rank, kinds in enumerate(_KINDS) if isinstance(column, kinds))
    source = getattr(column, "categorical_column", getattr(column, "source_column", None))
    return kind, () if source is None else _place(source), column.name


def _dense(column: Any, features: Any) -> tf.Tensor:
    if not isinstance(column, core_v1._DenseColumn):
        raise ValueError(
            f"The column {column.name!r} holds ids. Wrap it in embedding_column or one_hot_column."
        )
    values = tf.cast(column._get_dense_tensor(features), tf.float32)
    # A real-valued column's `dimension` only ever governed parsing: the tensor's own width counts.
    width = values.shape[1:].num_elements() or column._variable_shape.num_elements()
    return tf.reshape(values, [tf.shape(values)[0], width])


def _embedded(
    column: Any, features: Any, collections: Sequence[str] | None, trainable: bool
) -> tf.Tensor:
    shared_name = getattr(column, "shared_embedding_collection_name", None)
    shared = tf.get_collection_ref(f"shared_embedding/{shared_name}") if shared_name else []
    if not shared:
        table = tf_slim.model_variable(
            shared_name or "weights",
            [column.categorical_column.num_buckets, column.dimension],
            initializer=column.initializer,
            trainable=trainable and column.trainable,
            collections=collections,
        )
        if column.ckpt_to_load_from:
            tf.train.init_from_checkpoint(
                column.ckpt_to_load_from, {column.tensor_name_in_ckpt: table}
            )
        shared.append(table)
    ids, weights = column.categorical_column._get_sparse_tensors(features)
    return tf.nn.safe_embedding_lookup_sparse(
        shared[0], ids, weights, column.combiner, max_norm=column.max_norm
    )
