"""The decoding loop, the decoder that a cell and a helper make, and the loss of its outputs."""

import abc
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from ..rnn.base import RNNCell, last_size
from ..rnn.sequences import transpose_batch_time
from .helper import Helper, TrainingHelper

Step = tuple[Any, Any, Any, tf.Tensor]  # Outputs, next state, next inputs, which are finished.


class Decoder(abc.ABC):
    """What `dynamic_decode` runs."""

    @property
    def batch_size(self) -> tf.Tensor:
        raise NotImplementedError

    @property
    def output_size(self) -> Any:
        """The shapes of one step's outputs, without the batch."""
        raise NotImplementedError

    @property
    def output_dtype(self) -> Any:
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """True if steps reorder the batch, so that a finished place can be unfinished again."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any, Any]:
        """Which sequences are finished before they start, the first inputs, the first state."""

    @abc.abstractmethod
    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> Step: ...

    def finalize(
        self, outputs: Any, final_state: Any, sequence_lengths: tf.Tensor
    ) -> tuple[Any, Any]:
        """A last chance to change the time-major outputs and the state."""
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    """At each step the cell, then any `output_layer`, then the helper."""

    def __init__(
        self, cell: RNNCell, helper: Helper, initial_state: Any, output_layer: Any = None
    ) -> None:
        self._cell = cell
        self._helper = helper
        self._initial_state = initial_state
        self._output_layer = output_layer

    @property
    def batch_size(self) -> tf.Tensor:
        return self._helper.batch_size

    def _rnn_output_size(self) -> Any:
        return projected_size(self._cell, self._output_layer)

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        dtypes = tf.nest.map_structure(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any, Any]:
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> Step:
        with tf.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            sample_ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=sample_ids
            )
        return BasicDecoderOutput(outputs, sample_ids), state, inputs, finished


class _ProjectingAfterwards(BasicDecoder):
    """Gives a training decoder's results, with one product for all steps of its output layer."""

    def __init__(self, decoder: BasicDecoder, impute_finished: bool) -> None:
        super().__init__(decoder._cell, decoder._helper, decoder._initial_state)
        self._final_layer = decoder._output_layer
        self._impute_finished = impute_finished

    @staticmethod
    def can_replace(decoder: BasicDecoder) -> bool:
        """Only for these very classes: a subclass may look at the logits during the loop."""
        return (
            type(decoder) is BasicDecoder
            and type(decoder._helper) is TrainingHelper
            and type(decoder._output_layer) is tf.layers.Dense
            and isinstance(decoder._cell.output_size, int)
        )

    def finalize(
        self, outputs: Any, final_state: Any, sequence_lengths: tf.Tensor
    ) -> tuple[Any, Any]:
        hidden = outputs.rnn_output
        time, batch_size = tf.shape(hidden)[0], tf.shape(hidden)[1]
        rows = self._final_layer(tf.reshape(hidden, [-1, last_size(hidden.shape)]))
        logits = tf.reshape(rows, [time, batch_size, last_size(rows.shape)])
        logits.set_shape(hidden.shape[:2].concatenate(rows.shape[1:]))
        if self._impute_finished:
            inside = tf.transpose(tf.sequence_mask(sequence_lengths, time, logits.dtype))
            logits *= tf.expand_dims(inside, 2)
        return BasicDecoderOutput(logits, tf.argmax(logits, -1, output_type=tf.int32)), final_state


def projected_size(cell: RNNCell, output_layer: Any) -> Any:
    """The cell's output size after the layer, if there is one."""
    if output_layer is None:
        return cell.output_size
    shapes = tf.nest.map_structure(tf.TensorShape([None]).concatenate, cell.output_size)
    return tf.nest.map_structure(lambda shape: shape[1:], output_layer.compute_output_shape(shapes))


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: int | tf.Tensor | None = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
    **kwargs: Any,
) -> tuple[Any, Any, tf.Tensor]:
    """Steps until every sequence is finished. Returns the outputs, last state and lengths.

    With `impute_finished`, a finished sequence keeps its state and outputs zeros.
    """
    if isinstance(decoder, BasicDecoder) and _ProjectingAfterwards.can_replace(decoder):
        decoder = _ProjectingAfterwards(decoder, impute_finished)
    with tf.variable_scope(scope, "decoder") as variable_scope:
        if variable_scope.caching_device is None and not tf.executing_eagerly():
            # Otherwise each step would fetch the weights from their parameter server again.
            variable_scope.set_caching_device(lambda op: op.device)
        finished, inputs, state = decoder.initialize()
        sizes, dtypes, batch_size = decoder.output_size, decoder.output_dtype, decoder.batch_size
        zeros = _create_zero_outputs(sizes, dtypes, batch_size)
        if maximum_iterations is not None:
            maximum_iterations = tf.convert_to_tensor(maximum_iterations, tf.int32)

        def unfinished(time: tf.Tensor, finished: tf.Tensor, *_: Any) -> tf.Tensor:
            return ~tf.reduce_all(finished)

        def step(
            time: tf.Tensor,
            finished: tf.Tensor,
            lengths: tf.Tensor,
            arrays: Any,
            inputs: Any,
            state: Any,
        ) -> tuple[Any, ...]:
            outputs, next_state, inputs, next_finished = decoder.step(time, inputs, state)
            if not decoder.tracks_own_finished:
                next_finished = tf.logical_or(next_finished, finished)
            lengths = tf.where(finished, lengths, tf.fill(tf.shape(lengths), time + 1))
            if impute_finished:
                outputs = _where_finished(finished, zeros, outputs)
                next_state = _where_finished(finished, state, next_state)
            arrays = tf.nest.map_structure(lambda past, new: past.write(time, new), arrays, outputs)
            return time + 1, next_finished, lengths, arrays, inputs, next_state

        arrays = tf.nest.map_structure(
            lambda size, dtype: _output_array(size, dtype, batch_size), sizes, dtypes
        )
        _, _, lengths, arrays, _, state = tf.while_loop(
            unfinished,
            step,
            (tf.constant(0), finished, tf.zeros_like(finished, tf.int32), arrays, inputs, state),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = tf.nest.map_structure(lambda array: array.stack(), arrays)
        # Programs' decoders raise this to say that they have nothing to finalize.
        with contextlib.suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = tf.nest.map_structure(transpose_batch_time, outputs)
    return outputs, state, lengths


def _where_finished(finished: tf.Tensor, kept: Any, new: Any) -> Any:
    def choose(kept: Any, new: Any) -> Any:
        if isinstance(kept, tf.TensorArray):
            return new
        new.set_shape(kept.shape)
        return new if new.shape.rank == 0 else tf.where(finished, kept, new)

    return tf.nest.map_structure(choose, kept, new)


def _output_array(size: Any, dtype: tf.DType, batch_size: tf.Tensor) -> tf.TensorArray:
    shape = None
    if not tf.is_tensor(size):
        known_batch_size = tf.get_static_value(tf.convert_to_tensor(batch_size))
        shape = tf.TensorShape([known_batch_size]).concatenate(size)
    return tf.TensorArray(dtype, size=0, dynamic_size=True, element_shape=shape)


def _zeros(size: Any, dtype: tf.DType, batch_size: int | tf.Tensor) -> tf.Tensor:
    """`size` is a number or a shape, known now or only when the graph runs."""
    if not tf.is_tensor(size):
        return tf.zeros([batch_size, *tf.TensorShape(size).as_list()], dtype)
    if size.shape.rank == 0:
        return tf.zeros([batch_size, size], dtype)
    return tf.zeros(tf.concat([[batch_size], size], 0), dtype)


def _create_zero_outputs(size: Any, dtype: Any, batch_size: int | tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda *part: _zeros(part[0], part[1], batch_size), size, dtype)


def _zero_state_tensors(state_size: Any, batch_size: int | tf.Tensor, dtype: tf.DType) -> Any:
    return tf.nest.map_structure(lambda size: _zeros(size, dtype, batch_size), state_size)


def sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Weighted cross-entropy of [batch, time, classes] logits for [batch, time] targets.

    Along the axes that are reduced, `average_across_*` divides the sum by that of the weights,
    and `sum_over_*` by the number of weights that are not zero.
    """
    averages = average_across_batch or average_across_timesteps
    if averages and (sum_over_batch or sum_over_timesteps):
        raise UserError("To use a sum_over_* option, turn off both average_across_* options.")
    with tf.name_scope(name, "sequence_loss"):
        logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
        for tensor, rank in (logits, 3), (targets, 2), (weights, 2):
            if tensor.shape.rank not in (rank, None):
                raise UserError(
                    "sequence_loss takes [batch, time, classes], [batch, time] and [batch, time], "
                    f"not {logits.shape}, {targets.shape} and {weights.shape}."
                )
        shape = tf.shape(logits)
        classes = tf.dimension_value(logits.shape[-1]) or shape[2]
        loss_function = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        losses = loss_function(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, classes])
        )
        losses *= tf.reshape(weights, [-1])

        over_batch = average_across_batch or sum_over_batch
        over_time = average_across_timesteps or sum_over_timesteps
        if over_batch and over_time:
            axis = None
        else:
            losses = tf.reshape(losses, shape[:2])
            if not (over_batch or over_time):
                return losses
            axis = 0 if over_batch else 1
        counts = weights if averages else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        return tf.div_no_nan(tf.reduce_sum(losses, axis), tf.reduce_sum(counts, axis))
