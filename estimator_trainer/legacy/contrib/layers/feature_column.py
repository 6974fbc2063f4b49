"""The feature columns of `tf.contrib.layers`, as columns of `tf.feature_column`.

So they serve the canned estimators too. A categorical column also has the attribute
`combiner`, which `weighted_sum_from_feature_columns` reads. Every column has `is_from_contrib`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column_v2 as core

from .stored_layout import has_first_layout

__all__ = [
    "SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY",
    "bucketized_column",
    "create_feature_spec_for_parsing",
    "crossed_column",
    "embedding_column",
    "infer_real_valued_columns",
    "make_place_holder_tensors_for_base_features",
    "one_hot_column",
    "real_valued_column",
    "shared_embedding_columns",
    "sparse_column_with_hash_bucket",
    "sparse_column_with_integerized_feature",
    "sparse_column_with_keys",
    "sparse_column_with_vocabulary_file",
    "weighted_sparse_column",
]

SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_GOLDEN_RATIO = 0x9E3779B97F4A7800 - 2**64  # As a signed integer.


class IntegerizedColumn(core.IdentityCategoricalColumn):
    """Integers as their own ids, modulo the number of buckets."""

    def _transform_input_tensor(self, input_tensor: tf.SparseTensor) -> tf.SparseTensor:
        ids = tf.cast(input_tensor.values, tf.int64) % self.number_buckets
        return input_tensor.with_values(ids)


class OneHotColumn(core.IndicatorColumn):
    """Its old name decides its place among columns that are sorted by name."""

    @property
    def name(self) -> str:
        return super().name if has_first_layout() else f"{self.categorical_column.name}_one_hot"


class CrossedColumn(core.CrossedColumn):
    """A cross of the columns' raw values, with the older hash unless there is a `hash_key`."""

    @property
    def name(self) -> str:
        return "_X_".join(getattr(key, "name", key) for key in self.keys)

    def transform_feature(self, transformation_cache: Any, state_manager: Any) -> tf.SparseTensor:
        return self._crossed(lambda key: transformation_cache.get(key, state_manager))

    def _transform_feature(self, inputs: Any) -> tf.SparseTensor:
        return self._crossed(inputs.get)

    def _crossed(self, feature: Callable[[Any], Any]) -> tf.SparseTensor:
        parts = [_as_sparse(feature(key), key) for key in self.keys]
        if self.hash_key:
            return tf.sparse.cross_hashed(parts, self.hash_bucket_size, self.hash_key)
        return _cross_with_older_hash(parts, self.hash_bucket_size)


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: Any = None,
    dtype: tf.DType = tf.float32,
    normalizer: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> Any:
    """`dimension` numbers for each example. The name may be empty, for a model with one input."""
    column = tf.feature_column.numeric_column("_", (dimension,), default_value, dtype, normalizer)
    return _marked(column._replace(key=column_name))


def infer_real_valued_columns(features: Any) -> list[Any]:
    """A real-valued column for each tensor of a dict, or for the one tensor given."""
    named = features if isinstance(features, Mapping) else {"": features}
    return [
        real_valued_column(name, tensor.shape[1:].num_elements(), dtype=tensor.dtype)
        for name, tensor in named.items()
    ]


def bucketized_column(source_column: Any, boundaries: Sequence[float]) -> Any:
    """The interval in which each number of a real-valued column lies."""
    distinct = list(dict.fromkeys(boundaries))
    return _marked(tf.feature_column.bucketized_column(source_column, distinct))


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
    hash_keys: None = None,
) -> Any:
    """Ids that are hashes of the values."""
    if hash_keys is not None:
        raise ValueError("hash_keys is not supported. Leave it out, to hash each value once.")
    column = tf.feature_column.categorical_column_with_hash_bucket(
        column_name, hash_bucket_size, dtype
    )
    return _with_combiner(column, combiner)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: tf.DType = tf.int64
) -> Any:
    """Ids that are the values themselves, modulo `bucket_size`."""
    if not dtype.is_integer:
        raise ValueError(f"The column {column_name!r} needs an integer dtype, not {dtype!r}.")
    return _with_combiner(IntegerizedColumn(column_name, bucket_size, None), combiner)


def sparse_column_with_keys(
    column_name: str,
    keys: Sequence[Any],
    default_value: int = -1,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
) -> Any:
    """Ids that are positions in `keys`."""
    column = tf.feature_column.categorical_column_with_vocabulary_list(
        column_name, keys, dtype, default_value
    )
    return _with_combiner(column, combiner)


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: str,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
) -> Any:
    """Ids that are line numbers in a file."""
    column = tf.feature_column.categorical_column_with_vocabulary_file(
        column_name,
        vocabulary_file,
        vocab_size,
        num_oov_buckets,
        None if num_oov_buckets else default_value,
        dtype,
    )
    return _with_combiner(column, combiner)


def weighted_sparse_column(
    sparse_id_column: Any, weight_column_name: str, dtype: tf.DType = tf.float32
) -> Any:
    """A categorical column whose ids are weighted by another feature."""
    column = tf.feature_column.weighted_categorical_column(
        sparse_id_column, weight_column_name, dtype
    )
    return _with_combiner(column, getattr(sparse_id_column, "combiner", "sum"))


def crossed_column(
    columns: Iterable[Any],
    hash_bucket_size: int,
    combiner: str = "sum",
    ckpt_to_load_from: None = None,
    tensor_name_in_ckpt: None = None,
    hash_key: int | None = None,
) -> Any:
    """Ids that are hashes of every combination of the columns' values."""
    if ckpt_to_load_from or tensor_name_in_ckpt:
        raise ValueError(
            "A crossed column cannot name a checkpoint. Use tf.train.init_from_checkpoint."
        )
    keys = []
    for column in sorted(columns, key=lambda column: column.name):
        if isinstance(column, core.CrossedColumn):
            keys += column.keys
        else:
            keys.append(column if isinstance(column, core.BucketizedColumn) else column.key)
    return _with_combiner(CrossedColumn(tuple(keys), hash_bucket_size, hash_key), combiner)


def one_hot_column(sparse_id_column: Any) -> Any:
    """How often each id of a categorical column occurs."""
    return _marked(OneHotColumn(*tf.feature_column.indicator_column(sparse_id_column)))


def embedding_column(
    sparse_id_column: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> Any:
    """The combined embeddings of a categorical column's ids."""
    column = tf.feature_column.embedding_column(
        sparse_id_column,
        dimension,
        combiner or "mean",
        initializer or _initializer_for(sparse_id_column),
        ckpt_to_load_from,
        tensor_name_in_ckpt,
        max_norm,
        trainable,
    )
    return _marked(column)


def shared_embedding_columns(
    sparse_id_columns: Iterable[Any],
    dimension: int,
    combiner: str = "mean",
    shared_embedding_name: str | None = None,
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> tuple[Any, ...]:
    """Embedding columns with one table between them."""
    columns = list(sparse_id_columns)
    return tuple(
        _marked(column)
        for column in tf.feature_column.shared_embedding_columns(
            columns,
            dimension,
            combiner or "mean",
            initializer or _initializer_for(columns[0]),
            shared_embedding_name,
            ckpt_to_load_from,
            tensor_name_in_ckpt,
            max_norm,
            trainable,
        )
    )


def create_feature_spec_for_parsing(feature_columns: Any) -> dict[str, Any]:
    """What `tf.parse_example` must read for these columns, which may be a dict's values."""
    if isinstance(feature_columns, Mapping):
        feature_columns = feature_columns.values()
    return tf.feature_column.make_parse_example_spec(feature_columns)


def make_place_holder_tensors_for_base_features(feature_columns: Any) -> dict[str, Any]:
    """A placeholder for each feature that these columns read."""
    return {
        key: tf.sparse_placeholder(spec.dtype, name=f"Placeholder_{key}")
        if isinstance(spec, tf.VarLenFeature)
        else tf.placeholder(spec.dtype, (None, *spec.shape), name=f"Placeholder_{key}")
        for key, spec in create_feature_spec_for_parsing(feature_columns).items()
    }


def _with_combiner(column: Any, combiner: str | None) -> Any:
    column.combiner = combiner
    return _marked(column)


def _marked(column: Any) -> Any:
    column.is_from_contrib = True
    return column


def _initializer_for(column: Any) -> Any:
    return tf.truncated_normal_initializer(stddev=1 / math.sqrt(column.num_buckets))


def _as_sparse(feature: Any, key: Any) -> tf.SparseTensor:
    if isinstance(key, core.BucketizedColumn):
        return key._get_sparse_tensors_for_input_tensor(feature).id_tensor
    return core._to_sparse_input_and_drop_ignore_values(feature)


def _cross_with_older_hash(parts: Sequence[tf.SparseTensor], buckets: int) -> tf.SparseTensor:
    """No op has this hash any more, and a checkpoint's rows are in its order."""
    # The one op that lists the combinations joins them as text.
    joined = tf.sparse.cross(
        [part.with_values(_hash_as_text(part.values)) for part in parts], separator=" "
    )
    numbers = tf.strings.to_number(tf.strings.split(joined.values, " ").values, tf.int64)
    combined = tf.constant(SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY, tf.int64)
    for part_hash in tf.unstack(tf.reshape(numbers, [-1, len(parts)]), axis=1):
        shifted = combined * 1024 + combined // 16
        combined = tf.bitwise.bitwise_xor(combined, part_hash + _GOLDEN_RATIO + shifted)
    ids = tf.bitcast(combined, tf.uint64) % tf.constant(buckets, tf.uint64)
    return joined.with_values(tf.cast(ids, tf.int64))


def _hash_as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        values = tf.bitcast(tf.fingerprint(values), tf.int64)
    return tf.as_string(values)
