"""Helpers for training, which feed a decoder the true sequence, or at times its own samples."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from ..rnn.time_axis import transpose_batch_time as _transpose_batch_time
from .feeding import Helper, NextInputs, bernoulli_sample, categorical_sample, embedding_function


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

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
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

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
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

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> Any:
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
