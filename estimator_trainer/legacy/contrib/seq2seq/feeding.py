"""Helpers, which choose a decoder's next input. These feed it its own outputs."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

NextInputs = tuple[tf.Tensor, Any, Any]  # Which sequences are finished, the inputs, the state.


class Helper(abc.ABC):
    """What `BasicDecoder` asks at each step."""

    @property
    @abc.abstractmethod
    def batch_size(self) -> tf.Tensor: ...

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        """The shape of one sequence's sample."""
        return tf.TensorShape([])

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return tf.int32

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any]:
        """Which sequences are finished before they start, and the first inputs."""

    @abc.abstractmethod
    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
        """What was chosen from this step's outputs."""

    @abc.abstractmethod
    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> NextInputs:
        """Which sequences are now finished, and the next step's inputs and state."""


class CustomHelper(Helper):
    """A helper made of three functions, which are called with keywords."""

    def __init__(
        self,
        initialize_fn: Callable[[], tuple[tf.Tensor, Any]],
        sample_fn: Callable[..., Any],
        next_inputs_fn: Callable[..., NextInputs],
        sample_ids_shape: Sequence[int] | None = None,
        sample_ids_dtype: tf.DType | None = None,
    ) -> None:
        self._initialize_fn = initialize_fn
        self._sample_fn = sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = tf.TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or tf.int32
        self._batch_size = None

    @property
    def batch_size(self) -> tf.Tensor:
        if self._batch_size is None:
            raise UserError("A CustomHelper knows its batch size only after initialize().")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return self._sample_ids_shape

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return self._sample_ids_dtype

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any]:
        finished, inputs = self._initialize_fn()
        self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> NextInputs:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class InferenceHelper(Helper):
    """Samples with `sample_fn`, and stops each sequence where `end_fn` of its sample is true."""

    def __init__(
        self,
        sample_fn: Callable[[Any], Any],
        sample_shape: Sequence[int],
        sample_dtype: tf.DType,
        start_inputs: tf.Tensor,
        end_fn: Callable[[Any], tf.Tensor],
        next_inputs_fn: Callable[[Any], Any] | None = None,
    ) -> None:
        self._sample_fn = sample_fn
        self._sample_shape = tf.TensorShape(sample_shape)
        self._sample_dtype = sample_dtype
        self._start_inputs = tf.convert_to_tensor(start_inputs)
        self._end_fn = end_fn
        self._next_inputs_fn = next_inputs_fn
        self._batch_size = tf.shape(self._start_inputs)[0]

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return self._sample_shape

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return self._sample_dtype

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any]:
        return tf.tile([False], [self._batch_size]), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> NextInputs:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state


class GreedyEmbeddingHelper(Helper):
    """Feeds back the embedding of the likeliest token, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: tf.Tensor, end_token: int | tf.Tensor) -> None:
        self._embedding_fn = embedding_function(embedding)
        self._start_tokens, self._end_token = start_and_end(start_tokens, end_token)
        self._batch_size = tf.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any]:
        return tf.tile([False], [self._batch_size]), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> NextInputs:
        finished = tf.equal(sample_ids, self._end_token)
        # The end token need not have an embedding, if it ends every sequence.
        inputs = tf.cond(
            tf.reduce_all(finished),
            lambda: self._start_inputs,
            lambda: self._embedding_fn(sample_ids),
        )
        return finished, inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Draws each token from the softmax of the outputs over `softmax_temperature`."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: tf.Tensor,
        end_token: int | tf.Tensor,
        softmax_temperature: float | tf.Tensor | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature = softmax_temperature
        self._seed = seed

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
        if self._softmax_temperature is not None:
            outputs /= self._softmax_temperature
        return categorical_sample(outputs, seed=self._seed)


def embedding_function(embedding: Any) -> Callable[[tf.Tensor], Any]:
    """`embedding` is a function of ids, or a table to look them up in."""
    if callable(embedding):
        return embedding
    return functools.partial(tf.nn.embedding_lookup, embedding)


def start_and_end(start_tokens: Any, end_token: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Both as int32 tensors."""
    start = tf.convert_to_tensor(start_tokens, tf.int32)
    end = tf.convert_to_tensor(end_token, tf.int32)
    if start.shape.rank not in (1, None) or end.shape.rank not in (0, None):
        raise UserError(
            "A decoder takes one start token for each sequence and one end token for all, "
            f"but their shapes are {start.shape} and {end.shape}."
        )
    return start, end


def categorical_sample(
    logits: tf.Tensor, dtype: tf.DType = tf.int32, sample_shape: Any = (), seed: int | None = None
) -> tf.Tensor:
    """Classes drawn along the last axis, of shape `sample_shape` and then the other axes."""
    logits = tf.convert_to_tensor(logits)
    shape, count = tf.shape(logits), _as_shape(sample_shape)
    rows = tf.reshape(logits, [-1, shape[-1]])
    draws = tf.transpose(tf.random.categorical(rows, tf.reduce_prod(count), seed=seed))
    draws = tf.reshape(draws, tf.concat([count, shape[:-1]], 0))
    if tf.dimension_value(count.shape[0]) == 0:
        draws.set_shape(logits.shape[:-1])
    return tf.cast(draws, dtype)


def bernoulli_sample(
    probs: Any = None,
    logits: Any = None,
    dtype: tf.DType = tf.int32,
    sample_shape: Any = (),
    seed: int | None = None,
) -> tf.Tensor:
    """Ones and zeros, of shape `sample_shape` and then that of `probs` or `logits`."""
    probs = tf.sigmoid(logits) if probs is None else tf.convert_to_tensor(probs)
    shape = tf.concat([_as_shape(sample_shape), tf.shape(probs)], 0)
    return tf.cast(tf.random_uniform(shape, dtype=probs.dtype, seed=seed) < probs, dtype)


def _as_shape(size_or_shape: Any) -> tf.Tensor:
    return tf.reshape(tf.convert_to_tensor(size_or_shape, tf.int32), [-1])
