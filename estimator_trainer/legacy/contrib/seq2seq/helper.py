"""Helpers, which choose a decoder's next input: its own output, or in training the target."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from ..rnn.sequences import (
    transpose_batch_time as _transpose_batch_time,
)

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


def _unstack_ta(inp: tf.Tensor) -> tf.TensorArray:
    return tf.TensorArray(inp.dtype, tf.shape(inp)[0], element_shape=inp.shape[1:]).unstack(inp)


class TrainingHelper(Helper):
    """Feeds `inputs` step by step. Its samples are the likeliest tokens."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: tf.Tensor,
        time_major: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(inputs, dict):
            inputs = tf.convert_to_tensor(inputs)
        self._inputs = inputs
        self._sequence_length = tf.convert_to_tensor(sequence_length)
        if self._sequence_length.shape.rank not in (1, None):
            raise UserError(
                f"sequence_length has shape {self._sequence_length.shape}, but must be [batch]."
            )
        steps = inputs if time_major else tf.nest.map_structure(_transpose_batch_time, inputs)
        self._input_tas = tf.nest.map_structure(_unstack_ta, steps)
        self._zero_inputs = tf.nest.map_structure(lambda part: tf.zeros_like(part[0]), steps)
        self._batch_size = tf.size(self._sequence_length)

    @property
    def inputs(self) -> Any:
        return self._inputs

    @property
    def sequence_length(self) -> tf.Tensor:
        return self._sequence_length

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any]:
        return self._read(tf.constant(0))

    def sample(
        self, time: tf.Tensor, outputs: Any, state: Any = None, name: str | None = None
    ) -> Any:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Any,
        state: Any,
        sample_ids: Any = None,
        name: str | None = None,
    ) -> NextInputs:
        return *self._read(time + 1), state

    def _read(self, time: tf.Tensor) -> tuple[tf.Tensor, Any]:
        finished = tf.cast(time, self._sequence_length.dtype) >= self._sequence_length
        inputs = tf.cond(
            tf.reduce_all(finished),
            lambda: self._zero_inputs,
            lambda: tf.nest.map_structure(lambda steps: steps.read(time), self._input_tas),
        )
        return finished, inputs


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With `sampling_probability`, feeds a drawn token. The sample is -1 where it did not."""

    def __init__(
        self,
        inputs: tf.Tensor,
        sequence_length: tf.Tensor,
        embedding: Any,
        sampling_probability: float | tf.Tensor,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn = embedding_function(embedding)
        self._sampling_probability = tf.cast(sampling_probability, tf.float32)
        self._seed = seed
        self._scheduling_seed = scheduling_seed

    def sample(
        self, time: tf.Tensor, outputs: Any, state: Any = None, name: str | None = None
    ) -> Any:
        chosen = _choose(self._sampling_probability, self.batch_size, self._scheduling_seed)
        return tf.where_v2(chosen, categorical_sample(outputs, seed=self._seed), -1)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Any,
        state: Any,
        sample_ids: Any = None,
        name: str | None = None,
    ) -> NextInputs:
        finished, true_inputs = self._read(time + 1)
        inputs = _replace_rows(true_inputs, sample_ids >= 0, self._embedding_fn, sample_ids)
        return finished, inputs, state


class ScheduledOutputTrainingHelper(TrainingHelper):
    """With `sampling_probability`, feeds the output itself. The sample is 1 where it did.

    `auxiliary_inputs` are appended to the inputs of either kind.
    """

    def __init__(
        self,
        inputs: tf.Tensor,
        sequence_length: tf.Tensor,
        sampling_probability: float | tf.Tensor,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        auxiliary_inputs: tf.Tensor | None = None,
        name: str | None = None,
    ) -> None:
        self._auxiliary_depth = None
        if auxiliary_inputs is not None:
            self._auxiliary_depth = tf.shape(auxiliary_inputs)[-1]
            inputs = tf.concat([inputs, auxiliary_inputs], -1)
        super().__init__(inputs, sequence_length, time_major, name)
        self._sampling_probability = tf.cast(sampling_probability, tf.float32)
        self._seed = seed
        self._next_inputs_fn = next_inputs_fn

    def sample(
        self, time: tf.Tensor, outputs: Any, state: Any = None, name: str | None = None
    ) -> Any:
        return tf.cast(_choose(self._sampling_probability, self.batch_size, self._seed), tf.int32)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Any,
        state: Any,
        sample_ids: Any = None,
        name: str | None = None,
    ) -> NextInputs:
        finished, true_inputs = self._read(time + 1)

        def from_outputs(own: tf.Tensor, true: tf.Tensor) -> tf.Tensor:
            if self._next_inputs_fn is not None:
                own = self._next_inputs_fn(own)
            if self._auxiliary_depth is None:
                return own
            return tf.concat([own, true[..., -self._auxiliary_depth :]], -1)

        inputs = _replace_rows(true_inputs, sample_ids > 0, from_outputs, outputs, true_inputs)
        return finished, inputs, state


def _choose(probability: tf.Tensor, batch_size: tf.Tensor, seed: int | None) -> tf.Tensor:
    """`probability` is one for all, or one for each sequence."""
    return bernoulli_sample(tf.broadcast_to(probability, [batch_size]), dtype=tf.bool, seed=seed)


def _replace_rows(
    inputs: tf.Tensor, chosen: tf.Tensor, function: Callable[..., tf.Tensor], *arguments: tf.Tensor
) -> tf.Tensor:
    """`inputs` with each chosen row replaced by `function` of that row of the `arguments`."""
    rows = tf.where(chosen)
    replacements = function(*(tf.gather_nd(argument, rows) for argument in arguments))
    return tf.tensor_scatter_nd_update(inputs, rows, replacements)
