"""The base of our distributions."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["Shaped", "broadcast"]


class Shaped(tf.distributions.Distribution):
    """Its samples are like `example`, whose last `event_rank` axes are one event."""

    def __init__(
        self,
        example: tf.Tensor,
        event_rank: int,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str,
        *,
        is_reparameterized: bool = True,
    ) -> None:
        kinds = tf.distributions
        kind = kinds.FULLY_REPARAMETERIZED if is_reparameterized else kinds.NOT_REPARAMETERIZED
        super().__init__(example.dtype, kind, validate_args, allow_nan_stats, name=name)
        self._example = example
        self._batch_axes = slice(0, -event_rank or None)
        self._event_axes = slice(-event_rank, None if event_rank else 0)

    def _batch_shape(self) -> tf.TensorShape:
        return self._example.shape[self._batch_axes]

    def _event_shape(self) -> tf.TensorShape:
        return self._example.shape[self._event_axes]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._example)[self._batch_axes]

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._example)[self._event_axes]

    def _shape_of(self, samples: Any) -> tf.Tensor:
        return tf.concat([[samples], tf.shape(self._example)], 0)

    def _uniform(self, samples: Any, seed: int | None) -> tf.Tensor:
        """Numbers strictly between 0 and 1."""
        return tf.random_uniform(self._shape_of(samples), 1e-20, 1, self.dtype, seed)


def broadcast(*values: Any) -> list[tf.Tensor]:
    """The values as tensors of one shape."""
    tensors = [tf.convert_to_tensor(value, dtype_hint=tf.float32) for value in values]
    zeros = sum(tf.zeros_like(tensor) for tensor in tensors)
    return [tensor + zeros for tensor in tensors]
