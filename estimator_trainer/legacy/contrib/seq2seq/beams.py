"""Spreading a batch into beams, and tracing the beams back after a search."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError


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
