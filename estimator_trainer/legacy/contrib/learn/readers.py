"""Batches of records, read through queues, and of arrays. Also known as `learn.io`."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

__all__ = [
    "numpy_input_fn",
    "pandas_input_fn",
    "read_batch_examples",
    "read_batch_features",
    "read_batch_record_features",
    "read_keyed_batch_examples",
    "read_keyed_batch_features",
]


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool = True,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """That of `tf.estimator.inputs`, but shuffling by default."""
    return et.inputs.numpy_input_fn(x, y, batch_size, num_epochs, shuffle)


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool = True,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """That of `tf.estimator.inputs`, but shuffling by default."""
    return et.inputs.pandas_input_fn(
        x, y, batch_size, num_epochs, shuffle, target_column=target_column
    )


def read_keyed_batch_examples(
    file_pattern: Any,
    batch_size: Any,
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    num_threads: int = 1,
    read_batch_size: Any = 1,
    parse_fn: Callable[[tf.Tensor], Any] | None = None,
    name: str | None = None,
    seed: int | None = None,
) -> tuple[tf.Tensor, Any]:
    """A batch of keys and of records, from the files that match one pattern or a list of them.

    `reader` is a class such as `tf.TFRecordReader`. With `num_epochs`, the last batch may be short.
    """
    patterns = [file_pattern] if isinstance(file_pattern, str) else file_pattern
    files = [path for pattern in patterns for path in sorted(tf.io.gfile.glob(pattern))]
    if not files:
        raise et.UserError(f"No file matches {file_pattern!r}.")
    with tf.name_scope(name, "read_batch_examples"):
        names = tf.train.string_input_producer(files, num_epochs, randomize_input, seed)
        in_blocks = not isinstance(read_batch_size, int) or read_batch_size > 1
        threads = []
        for _ in range(num_threads):
            source = reader()
            key, record = (
                source.read_up_to(names, read_batch_size) if in_blocks else source.read(names)
            )
            parsed = parse_fn(record) if parse_fn else record
            threads.append([key, *tf.nest.flatten(parsed)])
        settings = {"enqueue_many": in_blocks, "allow_smaller_final_batch": num_epochs is not None}
        if randomize_input:
            mixed = tf.get_static_value(3 * batch_size + 1) or queue_capacity // 3
            keys, *records = tf.train.shuffle_batch_join(
                threads,
                batch_size,
                queue_capacity,
                min(mixed, queue_capacity - 1),
                seed,
                **settings,
            )
        else:
            keys, *records = tf.train.batch_join(threads, batch_size, queue_capacity, **settings)
        return keys, tf.nest.pack_sequence_as(parsed, records)


def read_batch_examples(*args: Any, **kwargs: Any) -> Any:
    """`read_keyed_batch_examples` without the keys."""
    return read_keyed_batch_examples(*args, **kwargs)[1]


def read_keyed_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Mapping[str, Any],
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    reader_num_threads: int = 1,
    feature_queue_capacity: int = 100,
    num_enqueue_threads: int = 2,
    parse_fn: Callable[[tf.Tensor], Any] | None = None,
    name: str | None = None,
    read_batch_size: Any = None,
) -> tuple[tf.Tensor, dict[str, Any]]:
    """A batch of keys and of parsed `Example` records. Parsing has no queue of its own here."""
    keys, records = read_keyed_batch_examples(
        file_pattern,
        batch_size,
        reader,
        randomize_input,
        num_epochs,
        queue_capacity,
        reader_num_threads,
        batch_size if read_batch_size is None else read_batch_size,
        parse_fn,
        name,
    )
    return keys, tf.parse_example(records, features)


def read_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Mapping[str, Any],
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    feature_queue_capacity: int = 100,
    reader_num_threads: int = 1,
    num_enqueue_threads: int = 2,
    parse_fn: Callable[[tf.Tensor], Any] | None = None,
    name: str | None = None,
    read_batch_size: Any = None,
) -> dict[str, Any]:
    """`read_keyed_batch_features` without the keys."""
    return read_keyed_batch_features(
        file_pattern,
        batch_size,
        features,
        reader,
        randomize_input,
        num_epochs,
        queue_capacity,
        reader_num_threads,
        parse_fn=parse_fn,
        name=name,
        read_batch_size=read_batch_size,
    )[1]


def read_batch_record_features(
    file_pattern: Any,
    batch_size: Any,
    features: Mapping[str, Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    reader_num_threads: int = 1,
    name: str = "dequeue_record_examples",
) -> dict[str, Any]:
    """`read_batch_features` for TFRecord files."""
    return read_batch_features(
        file_pattern,
        batch_size,
        features,
        tf.TFRecordReader,
        randomize_input,
        num_epochs,
        queue_capacity,
        reader_num_threads=reader_num_threads,
        name=name,
    )
