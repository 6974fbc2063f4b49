"""A `tf.data.Dataset` of batches that Python makes, on a thread beside the training step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

__all__ = ["numpy_batches", "padded"]

_ENDLESS = 2**62


def numpy_batches(
    make: Callable[[int], Any],
    signature: Any,
    *,
    start: int = 0,
    stop: int | None = None,
    then: Callable[[Any], Any] | None = None,
    prefetch: int = 2,
) -> tf.data.Dataset:
    """`make(start)`, `make(start + 1)` and so on, until `stop` or until it raises `StopIteration`.

    Args:
        make: Returns arrays, nested as the `tf.TensorSpec`s of `signature` are.
        signature: The types and shapes of a batch.
        start: The number of the first batch.
        stop: The number after the last. None is no end.
        then: TensorFlow ops to apply to each batch, on the same thread.
        prefetch: How many batches to make ahead of their use.
    """
    specs = tf.nest.flatten(signature)

    def arrays(number: np.int64) -> list[NDArray[Any]]:
        made = tf.nest.flatten(make(int(number)))
        return [np.asarray(x, s.dtype.as_numpy_dtype) for x, s in zip(made, specs, strict=True)]

    def tensors(number: tf.Tensor) -> Any:
        flat = tf.nest.flatten(tf.numpy_function(arrays, [number], [s.dtype for s in specs]))
        for tensor, spec in zip(flat, specs, strict=True):
            tensor.set_shape(spec.shape)
        batch = tf.nest.pack_sequence_as(signature, flat)
        return then(batch) if then else batch

    options = tf.data.Options()
    # A thread of its own, or making a batch would take one of those that run the network.
    options.threading.private_threadpool_size = 1
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(start, _ENDLESS if stop is None else stop)
    dataset = dataset.map(tf.autograph.experimental.do_not_convert(tensors))
    return (dataset.prefetch(prefetch) if prefetch else dataset).with_options(options)


def padded(arrays: Sequence[Any], dtype: type[np.generic] = np.float32) -> NDArray[Any]:
    """`arrays` as the rows of one of `dtype`, with zeros after all but the longest."""
    batch = np.empty((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)], row[len(array) :] = array, 0
    return batch
