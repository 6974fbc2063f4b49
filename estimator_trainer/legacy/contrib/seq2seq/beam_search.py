"""Beam search, with the length and coverage penalties of Wu et al. (2016).

Between steps, tensors are [batch, beam, ...]. The cell sees them as [batch * beam, ...].
"""

import math
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from ..rnn.base import RNNCell
from .attention_wrapper import AttentionWrapperState
from .decoding import Decoder, Step, projected_size
from .helper import embedding_function, start_and_end


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any = ()


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """`predicted_ids` is [batch, time, beam], the best hypothesis first."""

    predicted_ids: Any
    beam_search_decoder_output: Any


class BeamSearchDecoder(Decoder):
    """`initial_state`, and any memory that the cell attends to, come from `tile_batch`."""

    def __init__(
        self,
        cell: RNNCell,
        embedding: Any,
        start_tokens: tf.Tensor,
        end_token: int | tf.Tensor,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: float | tf.Tensor = 0.0,
        coverage_penalty_weight: float | tf.Tensor = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        self._cell = cell
        self._embedding_fn = embedding_function(embedding)
        self._beam_width = beam_width
        self._output_layer = output_layer
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        start_tokens, self._end_token = start_and_end(start_tokens, end_token)
        self._batch_size = tf.size(start_tokens)
        self._start_tokens = tf.tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = tf.nest.map_structure(self._split_batch_beams, initial_state)

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    @property
    def tracks_own_finished(self) -> bool:
        return True

    def _rnn_output_size(self) -> Any:
        return projected_size(self._cell, self._output_layer)

    @property
    def output_size(self) -> Any:
        return BeamSearchDecoderOutput(*[tf.TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> Any:
        dtype = tf.nest.flatten(self._initial_cell_state)[0].dtype
        return BeamSearchDecoderOutput(dtype, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Any, Any]:
        # The beams start out the same, so only the first may be continued.
        spare = tf.zeros_like(self._start_tokens) + tf.range(self._beam_width) > 0
        log_probs = tf.cast(tf.where_v2(spare, -math.inf, 0.0), self.output_dtype.scores)
        coverage = ()
        if self._penalizes_coverage():
            coverage = _mean_alignments(self._initial_cell_state)
        lengths = tf.zeros_like(spare, tf.int64)
        state = BeamSearchDecoderState(
            self._initial_cell_state, log_probs, spare, lengths, coverage
        )
        return spare, self._start_inputs, state

    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> Step:
        with tf.name_scope(name, "BeamSearchDecoderStep"):
            merged = tf.nest.map_structure(self._merge_batch_beams, (inputs, state.cell_state))
            outputs, cell_state = tf.nest.map_structure(
                self._split_batch_beams, self._cell(*merged)
            )
            logits = outputs if self._output_layer is None else self._output_layer(outputs)
            output, state = self._extend(state, logits, cell_state)
            inputs = tf.cond(
                tf.reduce_all(state.finished),
                lambda: self._start_inputs,
                lambda: self._embedding_fn(output.predicted_ids),
            )
        return output, state, inputs, state.finished

    def _extend(
        self, state: BeamSearchDecoderState, logits: tf.Tensor, cell_state: Any
    ) -> tuple[BeamSearchDecoderOutput, BeamSearchDecoderState]:
        """Keeps the best of all ways to add a token to a beam."""
        vocabulary, dtype = tf.shape(logits)[-1], logits.dtype
        is_end = tf.equal(tf.range(vocabulary), self._end_token)
        finished = state.finished[:, :, None]
        only_end = tf.where_v2(is_end, tf.zeros([], dtype), dtype.min)
        log_probs = state.log_probs[:, :, None] + tf.where_v2(
            finished, only_end, tf.nn.log_softmax(logits)
        )

        scores = log_probs
        if tf.get_static_value(self._length_penalty_weight) != 0:
            lengths = tf.cast(state.lengths[:, :, None], dtype) + tf.cast(
                ~finished & ~is_end, dtype
            )
            scores /= ((5 + lengths) / 6) ** tf.cast(self._length_penalty_weight, dtype)
        coverage = state.accumulated_attention_probs
        if self._penalizes_coverage():
            coverage += _mean_alignments(cell_state) * tf.cast(~finished, dtype)
            # Padding gets exactly no attention, and costs nothing.
            capped = tf.where_v2(coverage > 0, tf.minimum(coverage, 1), 1)
            penalty = tf.reduce_sum(tf.log(capped), 2, keepdims=True) * tf.cast(finished, dtype)
            scores += penalty * self._coverage_penalty_weight

        flat_shape = [self._batch_size, -1]
        scores, choices = tf.nn.top_k(tf.reshape(scores, flat_shape), self._beam_width)
        scores.set_shape(self._start_tokens.shape)
        choices.set_shape(self._start_tokens.shape)
        tokens, parents = choices % vocabulary, choices // vocabulary

        def of_parents(value: Any) -> Any:
            if not _has_batch(value):
                return value
            return tf.ensure_shape(tf.gather(value, parents, batch_dims=1), value.shape)

        was_finished = of_parents(state.finished)
        next_state = BeamSearchDecoderState(
            cell_state=tf.nest.map_structure(of_parents, cell_state),
            log_probs=tf.gather(tf.reshape(log_probs, flat_shape), choices, batch_dims=1),
            finished=was_finished | tf.equal(tokens, self._end_token),
            lengths=of_parents(state.lengths) + tf.cast(~was_finished, tf.int64),
            accumulated_attention_probs=tf.nest.map_structure(of_parents, coverage),
        )
        return BeamSearchDecoderOutput(scores, tokens, parents), next_state

    def finalize(
        self, outputs: Any, final_state: Any, sequence_lengths: tf.Tensor
    ) -> tuple[Any, Any]:
        longest = tf.reduce_max(final_state.lengths, 1)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def reordered(value: Any) -> Any:
            if not isinstance(value, tf.TensorArray):
                return value
            history = value.stack()
            if history.shape.rank is None or history.shape.rank < 2:
                return value
            return gather_tree_from_array(history, outputs.parent_ids, final_state.lengths)

        if self._reorder_tensor_arrays:
            cell_state = tf.nest.map_structure(reordered, final_state.cell_state)
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _penalizes_coverage(self) -> bool:
        return tf.get_static_value(self._coverage_penalty_weight) != 0

    def _merge_batch_beams(self, t: Any, s: Any = None) -> Any:
        if not _has_batch(t):
            return t
        rows = self._batch_size * self._beam_width
        merged = tf.reshape(t, tf.concat([[rows], tf.shape(t)[2:]], 0))
        merged.set_shape(tf.TensorShape([t.shape[:2].num_elements()]).concatenate(t.shape[2:]))
        return merged

    def _split_batch_beams(self, t: Any, s: Any = None) -> Any:
        if not _has_batch(t):
            return t
        rows = self._start_tokens.shape.num_elements()
        if not t.shape[:1].is_compatible_with([rows]):
            raise UserError(
                f"Beam search needs a state with {rows} rows, one for each beam, but got shape "
                f"{t.shape}: repeat it with tile_batch."
            )
        split = tf.reshape(t, tf.concat([tf.shape(self._start_tokens), tf.shape(t)[1:]], 0))
        split.set_shape(self._start_tokens.shape.concatenate(t.shape[1:]))
        return split


def _has_batch(value: Any) -> bool:
    """False for a state's step counter and its histories."""
    return not isinstance(value, tf.TensorArray) and value.shape.rank != 0


def _mean_alignments(cell_state: Any) -> tf.Tensor:
    """The mean over the attending layers of the mean over their mechanisms."""
    layers = [cell_state]
    if isinstance(cell_state, tuple) and not isinstance(cell_state, AttentionWrapperState):
        layers = list(cell_state)
    means = [
        tf.reduce_mean(tf.nest.flatten(layer.alignments), 0)
        for layer in layers
        if isinstance(layer, AttentionWrapperState)
    ]
    if not means:
        raise UserError("coverage_penalty_weight needs a cell with an AttentionWrapper.")
    return tf.reduce_mean(means, 0)


def tile_batch(t: Any, multiplier: int | tf.Tensor, name: str | None = None) -> Any:
    """Repeats each entry of the batch `multiplier` times in a row, in each tensor of a nest."""

    def repeat(tensor: tf.Tensor) -> tf.Tensor:
        tensor = tf.convert_to_tensor(tensor)
        if not tensor.shape.rank:
            raise UserError(f"tile_batch needs a batch axis, but got shape {tensor.shape}.")
        shape = tf.shape(tensor)
        copies = tf.tile(tensor[:, None], [1, multiplier] + [1] * (tensor.shape.rank - 1))
        repeated = tf.reshape(copies, tf.concat([[shape[0] * multiplier], shape[1:]], 0))
        batch_size = tf.TensorShape([copies.shape[:2].num_elements()])
        repeated.set_shape(batch_size.concatenate(tensor.shape[1:]))
        return repeated

    with tf.name_scope(name, "tile_batch"):
        return tf.nest.map_structure(repeat, t)


def gather_tree(
    step_ids: tf.Tensor,
    parent_ids: tf.Tensor,
    max_sequence_lengths: tf.Tensor,
    end_token: int | tf.Tensor,
    name: str | None = None,
) -> tf.Tensor:
    """Whole hypotheses from each step's tokens and parents, all [time, batch, beam].

    `end_token` fills each after its first `end_token`, and after its batch entry's length.
    """
    with tf.name_scope(name, "GatherTree"):
        step_ids = tf.convert_to_tensor(step_ids)
        ids = tf.gather(step_ids, _ancestors(parent_ids, max_sequence_lengths), batch_dims=2)
        ids.set_shape(step_ids.shape)
        ended = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32)) > 0
        inside = tf.transpose(tf.sequence_mask(max_sequence_lengths, tf.shape(ids)[0]))
        return tf.where_v2(inside[:, :, None] & ~ended, ids, end_token)


def gather_tree_from_array(
    t: tf.Tensor, parent_ids: tf.Tensor, sequence_length: tf.Tensor
) -> tf.Tensor:
    """Sorts [time, batch * beam, ...] or [time, batch, beam, ...] by the final hypotheses."""
    t = tf.convert_to_tensor(t)
    shape = tf.shape(parent_ids)
    ancestors = _ancestors(parent_ids, tf.reduce_max(sequence_length, 1))
    inside = tf.transpose(tf.sequence_mask(sequence_length, shape[0]), [2, 0, 1])
    beams = tf.where_v2(inside, ancestors, tf.range(shape[2]))
    ordered = tf.gather(tf.reshape(t, tf.concat([shape, [-1]], 0)), beams, axis=2, batch_dims=2)
    return tf.ensure_shape(tf.reshape(ordered, tf.shape(t)), t.shape)


def _ancestors(parent_ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[time, batch, beam]: the beam in which each final hypothesis was at each step."""
    parent_ids = tf.cast(parent_ids, tf.int32)
    shape = tf.shape(parent_ids)
    unmoved = tf.tile(tf.range(shape[2])[None, None], [1, shape[1], 1])
    inside = tf.transpose(tf.sequence_mask(lengths, shape[0]))
    moves = tf.where_v2(inside[:, :, None], parent_ids, unmoved)
    # A step's beams follow from the parents of the step after it. The last has none.
    moves = tf.concat([moves[1:], unmoved], 0)
    ancestors = tf.scan(
        lambda beams, parents: tf.ensure_shape(
            tf.gather(parents, beams, batch_dims=1), beams.shape
        ),
        moves,
        unmoved[0],
        back_prop=False,
        reverse=True,
    )
    return ancestors[: shape[0]]
