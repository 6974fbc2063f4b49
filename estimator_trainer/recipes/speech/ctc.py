"""Connectionist temporal classification (Graves et al., 2006)."""

from __future__ import annotations

import functools
import math

import tensorflow.compat.v1 as tf

from estimator_trainer.layers import dense
from estimator_trainer.recipes.speech.decoder import Decoder, Tokens


class Ctc(Decoder):
    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        return {"ctc_loss": ctc_loss(self._logits, self.lengths, labels)}

    def decode(self) -> Tokens:
        return ctc_decode(self._logits, self.lengths, self.hp.beam_width)

    @functools.cached_property
    def _logits(self) -> tf.Tensor:
        initializer = tf.glorot_normal_initializer()
        logits = dense(self.encoded, self.blank + 1, kernel_initializer=initializer, scope="ctc")
        return tf.cast(logits, tf.float32)


def ctc_loss(logits: tf.Tensor, lengths: tf.Tensor, labels: Tokens) -> tf.Tensor:
    """[batch]. It is 0, with no gradient, for a NaN or a label that the frames can't hold.

    If no clip gives a number the weights have diverged, and that must show: then all are NaN.
    """
    numbers, counts = labels
    width = tf.shape(numbers)[1]
    repeats = tf.equal(numbers[:, 1:], numbers[:, :-1]) & tf.sequence_mask(counts - 1, width - 1)
    needed = counts + tf.reduce_sum(tf.cast(repeats, tf.int32), 1)
    fits = (counts > 0) & (needed <= lengths)
    usable = fits & tf.reduce_all(tf.is_finite(logits), [1, 2])
    # The op refuses a whole batch for one bad example, so those get a label that always fits.
    places = tf.where_v2(tf.sequence_mask(tf.where_v2(usable, counts, 1), width))
    sparse = tf.SparseTensor(
        places, tf.gather_nd(numbers, places), tf.shape(numbers, out_type=tf.int64)
    )
    safe = tf.where_v2(usable[:, None, None], logits, 0.0)
    losses = tf.nn.ctc_loss(sparse, safe, lengths, time_major=False)
    usable &= tf.is_finite(losses)
    has_diverged = tf.reduce_any(fits) & ~tf.reduce_any(usable)
    return tf.where_v2(usable, losses, tf.where_v2(has_diverged, math.nan, 0.0))


def ctc_decode(logits: tf.Tensor, lengths: tf.Tensor, beam_width: int = 1) -> Tokens:
    """The best class of each frame, or with a wider beam the best transcript over all paths."""
    by_time = tf.transpose(logits, [1, 0, 2])
    if beam_width == 1:
        (best,), _ = tf.nn.ctc_greedy_decoder(by_time, lengths)
    else:
        (best,), _ = tf.nn.ctc_beam_search_decoder_v2(by_time, lengths, beam_width)
    numbers = tf.cast(tf.sparse.to_dense(best, -1), tf.int32)
    return Tokens(tf.maximum(numbers, 0), tf.reduce_sum(tf.cast(numbers >= 0, tf.int32), 1))
