"""Input functions over arrays and data frames, under the names of `tf.estimator.inputs`.

They return tensors, as the originals do. The data stays out of the graph, so it may be any size.
`queue_capacity` and `num_threads` are accepted and unused: a shuffle covers a whole epoch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ["numpy_input_fn", "pandas_input_fn"]


def numpy_input_fn(
    x: np.ndarray | dict[str, np.ndarray],
    y: np.ndarray | dict[str, np.ndarray] | None = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """An `input_fn` that gives batches of `x`, or of `(x, y)`. With no `num_epochs`, for ever."""
    _check_shuffle(shuffle)

    def input_fn() -> Any:
        _check_arrays(x, y)
        return _batches(x if y is None else (x, y), batch_size, num_epochs, bool(shuffle))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """An `input_fn` over the columns of the data frame `x`, and the series or data frame `y`."""
    _check_shuffle(shuffle)
    if not isinstance(target_column, str):
        raise TypeError(f"target_column takes a name, not {target_column!r}.")
    arrays = _columns(x)
    if y is not None:
        if not np.array_equal(x.index, y.index):
            raise ValueError("The index of y is not that of x. Align them: y.reindex(x.index).")
        if target_column in arrays:
            raise ValueError(
                f"target_column={target_column!r} is also a feature in x. Drop that column, or "
                "pass another target_column."
            )
        arrays = (arrays, _columns(y))
    return lambda: _batches(arrays, batch_size, num_epochs, bool(shuffle))


def _columns(table: Any) -> Any:
    if not hasattr(table, "columns"):
        return table.to_numpy(copy=True)
    return {name: table[name].to_numpy(copy=True) for name in table.columns}


def _batches(arrays: Any, batch_size: int, num_epochs: int | None, shuffle: bool) -> Any:
    columns = [np.asarray(column) for column in tf.nest.flatten(arrays)]
    # TensorFlow encodes Python's strings as UTF-8, and NumPy's as ASCII.
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    count = len(columns[0])
    indices = tf.data.Dataset.range(count)
    if shuffle:
        indices = indices.shuffle(max(count, 1))
    indices = indices.repeat(num_epochs).batch(batch_size, drop_remainder=num_epochs is None)
    chosen = tf.data.make_one_shot_iterator(indices).get_next()
    dtypes = [tf.string if c.dtype.kind in "OS" else tf.as_dtype(c.dtype) for c in columns]
    batch = tf.numpy_function(lambda rows: [column[rows] for column in columns], [chosen], dtypes)
    tensors = tf.nest.flatten(batch)
    for tensor, column in zip(tensors, columns, strict=True):
        tensor.set_shape([*chosen.shape.as_list(), *column.shape[1:]])
    return tf.nest.pack_sequence_as(arrays, tensors)


def _check_shuffle(shuffle: Any) -> None:
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle is {shuffle!r}. Pass True, as for training, or False.")


def _check_arrays(x: Any, y: Any) -> None:
    if not isinstance(x, dict | np.ndarray):
        raise TypeError(f"x is a {type(x).__name__}. Pass a NumPy array, or a dict of them.")
    rows = _rows("x", x) | ({} if y is None else _rows("y", y))
    if len(set(rows.values())) > 1:
        raise ValueError(f"Every array needs one row for each example, but the rows are {rows}.")
    if isinstance(x, dict) and isinstance(y, dict) and (shared := [key for key in y if key in x]):
        raise ValueError(f"x and y share the keys {shared}. Rename them in one.")


def _rows(name: str, arrays: Any) -> dict[str, int]:
    """The length of each array in the argument called `name`."""
    if not len(arrays):
        raise ValueError(f"{name} is empty. Give it at least one array with an example in it.")
    if isinstance(arrays, dict):
        return {f"{name}[{key!r}]": len(array) for key, array in arrays.items()}
    return {name: len(arrays)}
