"""`tf.contrib.data`, most of which became `tf.data.experimental`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.data.util import nest

from ._borrow import borrow

__all__ = [
    "assert_element_shape",
    "batch_and_drop_remainder",
    "padded_batch_and_drop_remainder",
    "read_batch_features",
    "reduce_dataset",
    "sliding_window_batch",
    "sloppy_interleave",
]
_BORROWED = {
    tf.data.experimental: """AUTOTUNE Counter CsvDataset Optional RandomDataset Reducer SqlDataset
        TFRecordWriter bucket_by_sequence_length choose_from_datasets copy_to_device
        dense_to_sparse_batch enumerate_dataset get_next_as_optional get_single_element
        group_by_reducer group_by_window ignore_errors make_batched_features_dataset
        make_csv_dataset make_saveable_from_iterator map_and_batch parallel_interleave
        parse_example_dataset prefetch_to_device rejection_resample sample_from_datasets scan
        shuffle_and_repeat unbatch unique""",
    tf.data: "Dataset FixedLengthRecordDataset Iterator TFRecordDataset TextLineDataset",
}
__all__ += borrow(globals(), _BORROWED)

_Transformation = Callable[[tf.data.Dataset], tf.data.Dataset]


def batch_and_drop_remainder(batch_size: Any) -> _Transformation:
    """Batches, all of the full size."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> _Transformation:
    """Padded batches, all of the full size."""
    return lambda dataset: dataset.padded_batch(
        batch_size, padded_shapes, padding_values, drop_remainder=True
    )


def sloppy_interleave(
    map_func: Callable[..., tf.data.Dataset], cycle_length: int, block_length: int = 1
) -> _Transformation:
    """Interleaves datasets in the order in which their elements are ready."""
    return tf.data.experimental.parallel_interleave(
        map_func, cycle_length, block_length, sloppy=True
    )


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> _Transformation:
    """Full windows of `window_size` elements, `window_shift` apart. `stride` is its older name."""
    if stride is not None and window_shift is not None:
        raise ValueError("stride is the older name of window_shift. Give one of them.")
    shift = next(value for value in (window_shift, stride, 1) if value is not None)

    def stacked(*window: Any) -> tf.data.Dataset:
        return tf.data.Dataset.zip(_as_element(window)).batch(window_size, drop_remainder=True)

    return lambda dataset: dataset.window(
        window_size, shift, window_stride, drop_remainder=True
    ).flat_map(stacked)


def assert_element_shape(expected_shapes: Any) -> _Transformation:
    """Checks the shapes of each element, and makes them known to the graph."""

    def checked(*parts: Any) -> Any:
        element = _as_element(parts)
        pairs = zip(nest.flatten(element), nest.flatten(expected_shapes), strict=True)
        return nest.pack_sequence_as(element, [tf.ensure_shape(*pair) for pair in pairs])

    return lambda dataset: dataset.map(checked)


def reduce_dataset(dataset: tf.data.Dataset, reducer: tf.data.experimental.Reducer) -> Any:
    """The reducer's state after the whole dataset. Its `finalize_func` never applied here."""
    start = reducer.init_func(tf.constant(0, tf.int64))
    return dataset.reduce(start, reducer.reduce_func)


def read_batch_features(
    file_pattern: Any,
    batch_size: int,
    features: Mapping[str, Any],
    reader: Any = tf.data.TFRecordDataset,
    reader_args: Sequence[Any] | None = None,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    capacity: int = 10000,
) -> dict[str, Any]:
    """The next batch of parsed `Example` records."""
    dataset = tf.data.experimental.make_batched_features_dataset(
        file_pattern,
        batch_size,
        features,
        reader=reader,
        reader_args=reader_args,
        num_epochs=num_epochs,
        shuffle=randomize_input,
        shuffle_buffer_size=capacity,
    )
    return tf.data.make_one_shot_iterator(dataset).get_next()


def _as_element(arguments: tuple[Any, ...]) -> Any:
    """A dataset's element, from the arguments that it was spread over."""
    return arguments[0] if len(arguments) == 1 else arguments
