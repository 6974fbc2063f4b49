"""`tf.contrib.crf`: a linear-chain conditional random field.

Unary scores are [batch, time, tags], and `transition_params[i, j]` scores tag j after tag i.
"""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .rnn.base import RNNCell, SingleStateSizes, last_size
from .rnn.sequences import (
    State,
    scan_sequences,
    transpose_batch_time,
)

__all__ = [
    "CrfDecodeBackwardRnnCell",
    "CrfDecodeForwardRnnCell",
    "CrfForwardRnnCell",
    "crf_binary_score",
    "crf_decode",
    "crf_log_likelihood",
    "crf_log_norm",
    "crf_multitag_sequence_score",
    "crf_sequence_score",
    "crf_unary_score",
    "viterbi_decode",
]


def crf_log_likelihood(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each sequence's log-likelihood, and the transitions: a new variable if none is given."""
    inputs = tf.convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = tf.get_variable("transitions", [last_size(inputs.shape)] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor,
) -> tf.Tensor:
    """The score of each sequence of tags, before normalisation."""
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_multitag_sequence_score(
    inputs: tf.Tensor,
    tag_bitmap: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor,
) -> tf.Tensor:
    """The log of the summed weights of all paths through the tags that `tag_bitmap` allows."""
    allowed = tf.where_v2(tag_bitmap, inputs, -np.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_unary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, inputs: tf.Tensor
) -> tf.Tensor:
    """The sum of the tags' own scores."""
    shape = tf.shape(inputs)
    starts = tf.reshape(tf.range(shape[0] * shape[1]) * shape[2], shape[:2])
    return _sum_at(inputs, starts + tf.cast(tag_indices, tf.int32), sequence_lengths)


def crf_binary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """The sum of the scores of the transitions between the tags."""
    tags = tf.cast(tag_indices, tf.int32)
    pairs = tags[:, :-1] * tf.shape(transition_params)[0] + tags[:, 1:]
    return _sum_at(transition_params, pairs, tf.cast(sequence_lengths, tf.int32) - 1)


def _sum_at(scores: tf.Tensor, flat_indices: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Sums each row's first `lengths` scores. Padding may hold any tag, such as -1."""
    inside = tf.sequence_mask(lengths, tf.shape(flat_indices)[1])
    flat = tf.reshape(scores, [-1])
    # Unlike `gather`, this has a dense gradient, which the reshape needs.
    picked = tf.gather_nd(flat, tf.where_v2(inside, flat_indices, 0)[..., None])
    return tf.reduce_sum(tf.where(inside, picked, tf.zeros_like(picked)), 1)


def crf_log_norm(
    inputs: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """The log of the summed weights of all paths; 0 for an empty sequence."""
    cell = CrfForwardRnnCell(transition_params)
    first, rest = _first_and_rest(inputs)
    lengths = tf.cast(sequence_lengths, tf.int32)

    def step(state: State, scores: tf.Tensor) -> State:
        return (cell(scores, state[0])[1],)

    _, (totals,) = scan_sequences(step, rest, (first,), lengths - 1)
    log_norm = tf.reduce_logsumexp(totals, 1)
    return tf.where(lengths > 0, log_norm, tf.zeros_like(log_norm))


def crf_decode(
    potentials: tf.Tensor, transition_params: tf.Tensor, sequence_length: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best tags, int32 [batch, time] with zeros for padding, and their scores."""
    potentials = tf.convert_to_tensor(potentials)
    cell = CrfDecodeForwardRnnCell(transition_params)
    first, rest = _first_and_rest(potentials)
    last_step = tf.maximum(tf.cast(sequence_length, tf.int32) - 1, 0)

    def forward(state: State, scores: tf.Tensor) -> State:
        origins, best = cell(scores, state[0])
        return best, origins

    start = first, tf.zeros_like(first, tf.int32)
    origins, (best, _) = scan_sequences(forward, rest, start, last_step)
    last_tag = tf.argmax(best, 1, output_type=tf.int32)

    def backward(next_tag: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        time, origin = step
        return tf.where(time < last_step, tf.gather(origin, next_tag, batch_dims=1), last_tag)

    time = tf.shape(rest)[0]
    tags = tf.scan(backward, (tf.range(time), origins), last_tag, back_prop=False, reverse=True)
    tags = tf.transpose(tags) * tf.sequence_mask(last_step + 1, time, tf.int32)
    tags.set_shape(potentials.shape[:2])
    return tags, tf.reduce_max(best, 1)


def _first_and_rest(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The first step, and the others time-major, with a spare one so that there is at least one."""
    steps = transpose_batch_time(scores)
    return steps[0], tf.pad(steps[1:], [[0, 1], [0, 0], [0, 0]])


def viterbi_decode(score: np.ndarray, transition_params: np.ndarray) -> tuple[list[int], float]:
    """`crf_decode` in NumPy, for one sequence of [time, tags]."""
    score = np.asarray(score)
    best, origins = score[0], []
    for step in score[1:]:
        candidates = best[:, None] + transition_params
        origins.append(candidates.argmax(0))
        best = (step + candidates.max(0)).astype(score.dtype)
    tags = [int(best.argmax())]
    for origin in reversed(origins):
        tags.append(int(origin[tags[-1]]))
    return tags[::-1], best.max()


class _TransitionCell(SingleStateSizes, RNNCell):
    def __init__(self, transition_params: tf.Tensor) -> None:
        super().__init__()
        self._into_tag = tf.transpose(transition_params)
        self._num_units = tf.dimension_value(self._into_tag.shape[-1])

    def _candidates(self, state: tf.Tensor) -> tf.Tensor:
        """[batch, tag, previous tag]: the last axis is the quickest to reduce."""
        return tf.expand_dims(state, 1) + self._into_tag


class CrfForwardRnnCell(_TransitionCell):
    """A step of the forward algorithm: the output and the state are the new log weights."""

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor, scope: Any = None) -> State:
        totals = inputs + tf.reduce_logsumexp(self._candidates(state), 2)
        return totals, totals


class CrfDecodeForwardRnnCell(_TransitionCell):
    """A step of Viterbi's algorithm: each tag's best predecessor, and the best scores."""

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor, scope: Any = None) -> State:
        candidates = self._candidates(state)
        origins = tf.argmax(candidates, 2, output_type=tf.int32)
        return origins, inputs + tf.reduce_max(candidates, 2)


class CrfDecodeBackwardRnnCell(SingleStateSizes, RNNCell):
    """A step back along the predecessors, from tags of shape [batch, 1]."""

    def __init__(self, num_tags: int) -> None:
        super().__init__()
        self._num_tags = num_tags
        self._num_units = 1

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor, scope: Any = None) -> State:
        tags = tf.gather(inputs, state, batch_dims=1)
        return tags, tags
