"""Specs for `tf.io.parse_example` that cover a canned estimator's columns, label and weight."""

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads.tensors import weight_key
from estimator_trainer.errors import UserError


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
