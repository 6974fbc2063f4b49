"""From feature columns to a parsing spec, a network's input or a linear model's sum."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column_v2 as protocol

from estimator_trainer.canned.heads.tensors import weight_key
from estimator_trainer.errors import UserError

# Given one value of each of its parents, such a column gives at most one id, and no weight.
_ID_FOR_EACH_VALUE = (
    protocol.CrossedColumn,
    protocol.HashedCategoricalColumn,
    protocol.IdentityCategoricalColumn,
    protocol.VocabularyFileCategoricalColumn,
    protocol.VocabularyListCategoricalColumn,
)


def checked_columns(columns: Any, argument: str = "feature_columns") -> list[Any]:
    """The columns, in the order of their names, which is their order in a network's input."""
    if isinstance(columns, Mapping):
        raise UserError(f"{argument} is a dict. Pass a list of the columns.")
    columns = [columns] if _is_column(columns) else list(columns or ())
    for column in columns:
        if not _is_column(column):
            raise UserError(f"{argument} holds {column!r}. Make columns with tf.feature_column.")
    names = [column.name for column in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{argument} has two columns named {twice[0]!r}. Remove one.")
    return sorted(columns, key=lambda column: column.name)


def is_categorical(column: Any) -> bool:
    """Whether a linear model looks `column` up. A bucketized column is dense as well."""
    return isinstance(column, protocol.CategoricalColumn)


class Features:
    """A batch of features. However many columns read one, it is hashed or looked up once."""

    def __init__(self, features: Any) -> None:
        if not isinstance(features, Mapping):
            raise UserError(
                f"The features are a {type(features).__name__}. Have input_fn give a dict of "
                "them, keyed by the names that the feature columns read."
            )
        self.raw = dict(features)  # A network may add to it, for its head.
        self._inputs = dict(features)
        self._cache = protocol.FeatureTransformationCache(features)
        self._state = _ColumnState()

    def batch_size(self) -> tf.Tensor:
        """How many examples there are."""
        if not self.raw:
            raise UserError("input_fn gave no features. Give at least one, to show the batch size.")
        return tf.shape(tf.nest.flatten(self.raw)[0])[0]

    def dense_input(self, columns: Sequence[Any], scope: str = "input_layer") -> tf.Tensor:
        """[batch, width]: the dense `columns` side by side."""
        if not protocol.is_feature_column_v2(columns):
            return tf.feature_column.input_layer(self.raw, columns)
        # The name of a column of tf.contrib can depend on the run that is being restored.
        columns = sorted(columns, key=lambda column: column.name)
        with tf.variable_scope(scope):
            return tf.concat([self.dense(column) for column in columns], 1)

    def sequence_input(self, columns: Sequence[Any], scope: str) -> tuple[tf.Tensor, tf.Tensor]:
        """[batch, time, width]: the sequence `columns` side by side; and the [batch] lengths."""
        parts, lengths = [], []
        with tf.variable_scope(scope):
            for column in columns:
                if not isinstance(column, protocol.SequenceDenseColumn):
                    raise UserError(
                        f"The column {column.name!r} gives no dense sequence. Use a "
                        "sequence_numeric_column, or an embedding_column or indicator_column of a "
                        "sequence_categorical_column."
                    )
                self._state.create(column)
                values, length = column.get_sequence_dense_tensor(self._cache, self._state)
                shape = [*tf.unstack(tf.shape(values)[:2]), column.variable_shape.num_elements()]
                parts.append(tf.reshape(values, shape))
                lengths.append(length)
        message = "The sequence features of one example must all have the same length."
        with tf.control_dependencies([tf.assert_equal(lengths[0], n, [message]) for n in lengths]):
            return tf.concat(parts, 2), tf.identity(lengths[0])

    def linear_sum(
        self, columns: Sequence[Any], units: int, combiner: str
    ) -> tuple[tf.Tensor, list[Any], Any]:
        """[batch, units]: the logits of a linear model; each column's weights; and its bias."""
        if not protocol.is_feature_column_v2(columns):
            made: dict[Any, list[Any]] = {}
            logits = tf.feature_column.linear_model(
                self.raw, columns, units, combiner, cols_to_vars=made
            )
            return logits, [made[column][-1] for column in columns], made["bias"][0]
        terms, weights = [], []
        zeros = tf.zeros_initializer()
        with tf.variable_scope("linear_model"):
            for column in columns:
                if is_categorical(column):
                    table = _variable(column, "weights", [column.num_buckets, units], None, zeros)
                    if self._is_single(column):
                        term = self._single_lookup(table, column)
                    else:
                        ids, strengths = self.categories(column)
                        term = tf.nn.safe_embedding_lookup_sparse(table, ids, strengths, combiner)
                else:
                    values = self.dense(column)
                    table = _variable(column, "weights", [values.shape[1], units], None, zeros)
                    term = tf.matmul(values, table)
                terms.append(term)
                weights.append(table)
            bias = tf.get_variable("bias_weights", [units], None, zeros)
        return tf.nn.bias_add(tf.add_n(terms), bias), weights, bias

    def dense(self, column: Any) -> tf.Tensor:
        """[batch, width]: one dense column."""
        if not isinstance(column, protocol.DenseColumn):
            raise UserError(
                f"The column {column.name!r} is categorical, and a network takes dense columns. "
                "Wrap it in an embedding_column or an indicator_column."
            )
        self._state.create(column)
        if (
            type(column) is protocol.EmbeddingColumn
            and (column.ckpt_to_load_from, column.max_norm) == (None, None)
            and self._is_single(column.categorical_column)
        ):
            table = self._state.get_variable(column, "embedding_weights")
            return self._single_lookup(table, column.categorical_column)
        values = column.get_dense_tensor(self._cache, self._state)
        return tf.reshape(values, [tf.shape(values)[0], column.variable_shape.num_elements()])

    def categories(self, column: Any) -> tuple[tf.SparseTensor, tf.SparseTensor | None]:
        """[batch, any]: the ids of one categorical column, and their weights if it has any."""
        ids, strengths = column.get_sparse_tensors(self._cache, self._state)
        return _as_matrix(ids), None if strengths is None else _as_matrix(strengths)

    def _is_single(self, source: Any) -> bool:
        """Whether a column, or a feature by its key, has at most one value for each example."""
        if isinstance(source, str):
            feature = self._inputs.get(source)
            shape = feature.shape if isinstance(feature, tf.Tensor) else tf.TensorShape(None)
            return shape.rank in (1, 2) and shape[1:].num_elements() == 1
        if type(source) is protocol.BucketizedColumn:
            numeric = source.source_column
            if tuple(numeric.shape) != (1,) or numeric.normalizer_fn:
                return False
            return self._is_single(numeric.key)
        return type(source) in _ID_FOR_EACH_VALUE and all(map(self._is_single, source.parents))

    def _single_lookup(self, table: Any, column: Any) -> tf.Tensor:
        """`safe_embedding_lookup_sparse` of a column that `_is_single`, in far fewer ops."""
        if type(column) is protocol.BucketizedColumn:
            ids = tf.reshape(self._cache.get(column, self._state), [-1])
            return _rows(table, ids)
        found, _ = self.categories(column)
        ids = tf.raw_ops.SparseToDense(
            sparse_indices=found.indices[:, 0],
            output_shape=found.dense_shape[:1],
            sparse_values=found.values,
            default_value=tf.constant(-1, found.dtype),
            validate_indices=False,
        )
        # As there, an example without an id reads row 0, which then gets a gradient of zero.
        rows = _rows(table, tf.maximum(ids, 0))
        return tf.where(ids >= 0, rows, tf.zeros_like(rows))


class _ColumnState:
    """Keeps what columns ask to have kept: variables, and lookup tables."""

    _trainable = True  # TensorFlow Hub's columns read this.

    def __init__(self) -> None:
        self._kept: dict[tuple[Any, str], Any] = {}

    def create(self, column: Any) -> None:
        """Has `column` make its variables, which a TensorFlow Hub module does without asking us."""
        with _scope(column):
            column.create_state(self)

    def create_variable(
        self,
        feature_column: Any,
        name: str,
        shape: Any,
        dtype: tf.DType | None = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
    ) -> Any:
        variable = tf.get_variable(name, shape, dtype, initializer, trainable=trainable)
        self._kept[feature_column, name] = variable
        return variable

    def add_variable(self, feature_column: Any, var: tf.Variable) -> None:
        self._kept[feature_column, var.name] = var

    def add_resource(self, feature_column: Any, name: str, resource: Any) -> None:
        self._kept[feature_column, name] = resource

    def has_resource(self, feature_column: Any, name: str) -> bool:
        return (feature_column, name) in self._kept

    def get_resource(self, feature_column: Any, name: str) -> Any:
        return self._kept[feature_column, name]

    get_variable = get_resource


def _is_column(value: Any) -> bool:
    return hasattr(value, "_is_v2_column") or hasattr(value, "_parse_example_spec")


def _scope(column: Any) -> Any:
    return tf.variable_scope(re.sub(r"[^A-Za-z0-9_.\-]", "_", column.name))


def _variable(column: Any, name: str, shape: Any, dtype: Any, initializer: Any) -> Any:
    with _scope(column):
        return tf.get_variable(name, shape, dtype, initializer)


def _rows(table: Any, ids: tf.Tensor) -> tf.Tensor:
    """Reads each row once. The gradient's norm, and so its clipping, would differ with repeats."""
    distinct, places = tf.unique(ids)

    # Not a sparse segment sum, for which Grappler would copy the whole table at every step.
    @tf.custom_gradient
    def spread(rows: tf.Tensor) -> tuple[tf.Tensor, Any]:
        count = tf.size(distinct)
        return tf.gather(rows, places), lambda dy: tf.unsorted_segment_sum(dy, places, count)

    return spread(tf.nn.embedding_lookup(table, distinct, "div"))


def _as_matrix(values: tf.SparseTensor) -> tf.SparseTensor:
    if values.shape.rank == 2:
        return values
    return tf.sparse.reshape(values, [values.dense_shape[0], -1])


def classifier_parse_example_spec(
    feature_columns: Iterable[Any],
    label_key: str,
    label_dtype: tf.DType = tf.int64,
    label_default: Any = None,
    weight_column: Any = None,
) -> dict[str, Any]:
    """The spec for a classifier. See `regressor_parse_example_spec` for the arguments."""
    return regressor_parse_example_spec(
        feature_columns, label_key, label_dtype, label_default, 1, weight_column
    )


def regressor_parse_example_spec(
    feature_columns: Iterable[Any],
    label_key: str,
    label_dtype: tf.DType = tf.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: Any = None,
) -> dict[str, Any]:
    """The spec for a regressor.

    Args:
        feature_columns: The estimator's columns.
        label_key: The feature that holds the label.
        label_dtype: The label's type.
        label_default: The label of an example that has none. Without it, that is an error.
        label_dimension: How many numbers the label has.
        weight_column: The name or `numeric_column` of the examples' weights.
    """
    spec: dict[str, Any] = {}
    for column in feature_columns:
        # Columns of the two kinds may be mixed, and each kind has its own function.
        kind = tf.compat.v2 if getattr(column, "_is_v2_column", False) else tf
        for key, feature in kind.feature_column.make_parse_example_spec([column]).items():
            if spec.setdefault(key, feature) != feature:
                raise UserError(f"Two columns read the feature {key!r} in different ways.")
    added = [(label_key, tf.io.FixedLenFeature((label_dimension,), label_dtype, label_default))]
    if weight_column is not None:
        key = weight_key(weight_column)
        column = tf.feature_column.numeric_column(key) if weight_column == key else weight_column
        added.append((key, column.parse_example_spec[key]))
    for key, feature in added:
        if key in spec:
            raise UserError(
                f"The feature {key!r} has two roles. The label, the weight and the columns must "
                "read different features."
            )
        spec[key] = feature
    return spec
