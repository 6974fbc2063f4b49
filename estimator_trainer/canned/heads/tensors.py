"""Logits, labels and weights, checked and brought to the shapes that heads compute with.

What is known as the graph is built raises `UserError`. The rest fails the step that shows it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError


def checked_logits(logits: Any, expected_logits_dimension: int) -> tf.Tensor:
    """`logits` as float32, with a batch axis and a last axis of the expected size."""
    logits = tf.cast(logits, tf.float32)
    if logits.shape.rank is not None and logits.shape.rank < 2:
        raise UserError(
            f"The logits have shape {logits.shape}, and this head takes "
            f"[batch, ..., {expected_logits_dimension}]."
        )
    return with_shape_of(logits, logits, expected_logits_dimension, "The logits")


def dense_labels(labels: Any, logits: tf.Tensor, expected_labels_dimension: int) -> tf.Tensor:
    """`labels` with the leading axes of `logits`, and a last axis of the expected size."""
    if labels is None:
        raise UserError(
            "Training and evaluation need labels. Have input_fn give the pair (features, labels)."
        )
    if isinstance(labels, tf.SparseTensor):
        raise UserError(
            "The labels are a SparseTensor, and this head takes dense ones. Use "
            "tf.sparse.to_dense, or a multi-label head if an example can have several classes."
        )
    labels = _with_last_axis(tf.convert_to_tensor(labels), logits)
    cure = " Check n_classes or label_dimension."
    return with_shape_of(labels, logits, expected_labels_dimension, "The labels", cure)


def example_weights(
    features: Mapping[str, Any] | None,
    weight_column: Any,
    logits: tf.Tensor,
    allow_per_logit_weights: bool = False,
) -> Any:
    """The float weights, shaped as `logits` but for a last axis of 1. Without a column, 1.0."""
    if weight_column is None:
        return 1.0
    key = weight_key(weight_column)
    if not features or key not in features:
        raise UserError(f"The weight column {key!r} is not among the features that input_fn gave.")
    weights = tf.convert_to_tensor(features[key])
    if not (weights.dtype.is_floating or weights.dtype.is_integer):
        raise UserError(f"The weight column {key!r} holds {weights.dtype.name}. Give it numbers.")
    if weights.shape.rank == 1:  # Normalizers are written for the matrices of numeric columns.
        weights = weights[:, None]
    if normalizer := getattr(weight_column, "normalizer_fn", None):
        weights = normalizer(weights)
    weights = _with_last_axis(tf.cast(weights, tf.float32), logits)
    width: Any = 1
    if allow_per_logit_weights and _last_size(weights) != 1:
        width = _last_size(logits)
        if _last_size(weights) is None:
            width = tf.where(tf.equal(tf.shape(weights)[-1], 1), 1, tf.shape(logits)[-1])
    return with_shape_of(weights, logits, width, f"The weights in {key!r}")


def weight_key(weight_column: Any) -> str:
    """The name of the feature that `weight_column`, a name or a numeric column, reads."""
    if isinstance(weight_column, str):
        return weight_column
    if not hasattr(weight_column, "normalizer_fn"):
        raise TypeError(f"weight_column takes a name or a numeric_column, not {weight_column!r}.")
    return weight_column.key


def with_shape_of(
    values: tf.Tensor, logits: tf.Tensor, width: Any, subject: str, cure: str = ""
) -> tf.Tensor:
    """`values`, which must have the leading axes of `logits` and then one of size `width`."""
    known_width = None if tf.is_tensor(width) else width
    wanted = logits.shape[:-1].concatenate([known_width])
    if not values.shape.is_compatible_with(wanted):
        raise UserError(f"{subject} have shape {values.shape}, and this head takes {wanted}.{cure}")
    is_certain = values.shape.is_fully_defined() and wanted.is_fully_defined()
    if is_certain or (values is logits and _last_size(values) == known_width):
        return values
    actual, needed = tf.shape(values), tf.concat([tf.shape(logits)[:-1], [width]], 0)
    fits = tf.reduce_all(tf.equal(actual, needed, name="shapes_match"))
    values = required(values, fits, f"{subject} have shape", actual, "and this head takes", needed)
    values.set_shape(wanted)
    return values


def in_range(labels: tf.Tensor, n_classes: int, message: str | None = None) -> tf.Tensor:
    """`labels`, which must lie between 0 and `n_classes - 1`."""
    message = message or (
        f"Labels must lie between 0 and {n_classes - 1}. Check n_classes, or number the classes "
        "from 0."
    )
    return required(labels, tf.reduce_all((labels >= 0) & (labels <= n_classes - 1)), message)


def class_ids(labels: tf.Tensor, vocabulary: Sequence[str]) -> tf.Tensor:
    """Each label's place in `vocabulary`."""
    if labels.dtype != tf.string:
        raise UserError(
            f"The labels are {labels.dtype.name}, and a label_vocabulary is for strings. Leave it "
            "out, or give the labels as strings."
        )
    entries = tf.lookup.KeyValueTensorInitializer(
        list(vocabulary), list(range(len(vocabulary))), tf.string, tf.int64
    )
    ids = tf.lookup.StaticHashTable(entries, default_value=-1).lookup(labels)
    flat_ids = tf.reshape(ids, [-1])
    unknown = tf.gather(tf.reshape(labels, [-1]), tf.where_v2(flat_ids < 0)[:, 0])
    is_known = tf.equal(tf.size(unknown), 0)
    return required(ids, is_known, "These labels are not in label_vocabulary:", unknown)


def required(value: tf.Tensor, condition: tf.Tensor, *message: Any) -> tf.Tensor:
    """`value`, in a step that fails with `message` unless `condition` holds."""
    with tf.control_dependencies([tf.debugging.Assert(condition, list(message), summarize=8)]):
        return tf.identity(value)


def _with_last_axis(values: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    if values.shape.rank is not None and logits.shape.rank is not None:
        return values[..., None] if values.shape.rank == logits.shape.rank - 1 else values
    missing_axes = tf.clip_by_value(tf.rank(logits) - tf.rank(values), 0, 1)
    shape = tf.concat([tf.shape(values), tf.ones([missing_axes], tf.int32)], 0)
    return tf.reshape(values, shape)


def _last_size(values: tf.Tensor) -> int | None:
    return tf.compat.dimension_value(values.shape[-1]) if values.shape.rank else None
