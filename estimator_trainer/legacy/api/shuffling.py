"""The order in which 1.15 gave `shuffle(seed=...).repeat()`.

It fused the two into one op, which drew from one stream of random numbers through all epochs.
Today's op starts a new stream in each epoch, and no op can start in mid-stream. So the buffer is
kept in a `scan` here, and shuffled a block at a time. A shuffle with no seed is left as it is.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray
from tensorflow.python.data.util import random_seed

from .arguments import replace

__all__ = ["restore", "shuffle_and_repeat"]

_Dataset = tf.compat.v2.data.Dataset
_MAX_BLOCK = 1 << 16
_MAX_COPIED_VALUES = 4096  # A larger element is moved by reference.
_PHILOX = 1


def restore() -> None:
    """Makes `repeat` notice a seeded shuffle just before it."""
    new_shuffle, new_repeat = _Dataset.shuffle, _Dataset.repeat

    @functools.wraps(new_shuffle)
    def shuffle(
        self: Any,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: Any = None,
        **more: Any,
    ) -> Any:
        reshuffles = reshuffle_each_iteration is None or reshuffle_each_iteration
        shuffled = new_shuffle(self, buffer_size, seed, reshuffles, **more)
        if seed is not None and reshuffles:
            shuffled._repeated = functools.partial(_shuffled_epochs, self, buffer_size, seed)
        return shuffled

    @functools.wraps(new_repeat)
    def repeat(self: Any, count: Any = None, name: str | None = None) -> Any:
        shuffled = self._dataset if type(self).__name__ == "DatasetV1Adapter" else self
        fused = getattr(shuffled, "_repeated", None)
        return fused(count) if fused else new_repeat(self, count, name)

    _Dataset.shuffle, _Dataset.repeat = shuffle, repeat
    replace(tf.data.experimental.shuffle_and_repeat, shuffle_and_repeat)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Callable[..., Any]:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def _shuffled_epochs(dataset: Any, buffer_size: Any, seed: Any, count: Any) -> Any:
    spec, buffer_size = dataset.element_spec, tf.cast(buffer_size, tf.int64)
    is_packed = not all(map(_is_small, tf.nest.flatten(spec)))
    if is_packed:
        dataset = _Dataset.map(dataset, lambda *parts: _packed(parts, spec))
    key, stream = (tf.bitcast(tf.cast(s, tf.int64), tf.uint64) for s in random_seed.get_seed(seed))

    def step(state: Any, block: Any) -> Any:
        waiting, drawn = state
        is_end = tf.equal(_length(block), 0)
        pool = tf.nest.map_structure(_joined, waiting, block)
        size = _length(pool)
        ready = tf.where(is_end, size, tf.maximum(size - buffer_size + 1, 0))
        numbers = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[ready + drawn % 4],  # Each value of the counter gives four.
            key=[key],
            counter=[tf.cast(drawn // 4, tf.uint64), stream],
            alg=_PHILOX,
            dtype=tf.uint32,
        )
        order = tf.numpy_function(
            _order, [numbers[drawn % 4 :], size, buffer_size], tf.int64, False
        )
        order.set_shape([None])
        has_data = tf.logical_or(~is_end, drawn + ready > 0)
        return (_taken(pool, order[ready:]), drawn + ready), (has_data, _taken(pool, order[:ready]))

    nothing = tf.nest.map_structure(_empty_batch, dataset.element_spec)
    blocks = dataset.batch(tf.minimum(buffer_size, _MAX_BLOCK))
    epochs = blocks.concatenate(_Dataset.from_tensors(nothing)).repeat(count)
    epochs = epochs.scan((nothing, tf.constant(0, tf.int64)), step)
    elements = epochs.take_while(lambda has_data, _: has_data).map(lambda _, x: x).unbatch()
    return elements.map(lambda variant: _unpacked(variant, spec)) if is_packed else elements


def _order(numbers: NDArray[Any], size: int, buffer_size: int) -> NDArray[np.int64]:
    """A Fisher-Yates shuffle of the first `len(numbers)` places, each among `buffer_size`."""
    places = np.arange(len(numbers))
    order = list(range(size))
    for place, other in enumerate(
        (places + numbers % np.minimum(buffer_size, size - places)).tolist()
    ):
        order[place], order[other] = order[other], order[place]
    return np.array(order, np.int64)


def _is_small(spec: Any) -> bool:
    size = spec.shape.num_elements() if isinstance(spec, tf.TensorSpec) else None
    return size is not None and size <= _MAX_COPIED_VALUES


def _packed(parts: tuple[Any, ...], spec: Any) -> tf.Tensor:
    element = tf.nest.pack_sequence_as(spec, tf.nest.flatten(parts))
    return tf.data.experimental.Optional.from_value(element)._variant_tensor


def _unpacked(variant: tf.Tensor, spec: Any) -> Any:
    return tf.OptionalSpec(spec)._from_components([variant]).get_value()


def _empty_batch(spec: tf.TensorSpec) -> tf.Tensor:
    if spec.dtype == tf.variant:
        return tf.gather(tf.raw_ops.OptionalNone()[None], tf.zeros([0], tf.int64))
    return tf.zeros([0, *spec.shape], spec.dtype)


def _joined(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    if first.dtype != tf.variant:
        return tf.concat([first, second], 0)
    places = [tf.range(tf.size(first)), tf.range(tf.size(second)) + tf.size(first)]
    return tf.dynamic_stitch(places, [first, second])  # `concat` takes no variants.


def _length(batch: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(batch)[0], out_type=tf.int64)[0]


def _taken(batch: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda part: tf.gather(part, indices), batch)
