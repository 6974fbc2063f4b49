"""The recurrent transducer, RNN-T (Graves, 2012), with greedy decoding."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.layers import dense
from estimator_trainer.recipes.speech.decoder import Decoder, Tokens, step_cells

_MAX_TOKENS_PER_FRAME = 2  # Over the utterance: one frame may emit more.


class Transducer(Decoder):
    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        previous = tf.pad(labels.numbers, [[0, 0], [1, 0]], constant_values=self.blank)
        x = tf.gather(self._embedding, previous)
        x = et.layers.dropout(x, 1 - self.hp.embed_dropout, training=self.training)
        for cell in self._cells:
            x = et.layers.rnn(cell, x)
        logits = self._joint(tf.expand_dims(self._heard, 2), tf.expand_dims(x, 1))
        return {"transducer_loss": transducer_loss(logits, self.lengths, labels)}

    def decode(self) -> Tokens:
        """In each round an utterance either emits a token or moves on by a frame."""
        heard, cells, embedding = self._heard, self._cells, self._embedding
        batch = tf.shape(heard)[0]

        def read(states: list[Any], tokens: tf.Tensor) -> list[Any]:
            return step_cells(cells, states, tf.gather(embedding, tokens))

        def step(frames: tf.Tensor, counts: tf.Tensor, states: Any, kept: Any) -> tuple[Any, ...]:
            frame = tf.gather(heard, tf.minimum(frames, self.lengths - 1), batch_dims=1)
            tokens = tf.argmax(self._joint(frame, states[-1][-1]), 1, output_type=tf.int32)
            has_room = (frames < self.lengths) & (counts < _MAX_TOKENS_PER_FRAME * self.lengths)
            emits = tf.not_equal(tokens, self.blank) & has_room
            states = tf.nest.map_structure(
                lambda new, old: tf.where_v2(emits[:, None], new, old), read(states, tokens), states
            )
            emitted = tf.cast(emits, tf.int32)
            kept += (
                tf.one_hot(counts, tf.shape(kept)[1], dtype=tf.int32) * (tokens * emitted)[:, None]
            )
            return frames + 1 - emitted, counts + emitted, states, kept

        zeros = tf.zeros([batch], tf.int32)
        states = read([cell.zero_state(batch) for cell in cells], zeros + self.blank)
        kept = tf.zeros([batch, _MAX_TOKENS_PER_FRAME * tf.shape(heard)[1]], tf.int32)
        _, counts, _, kept = tf.while_loop(
            lambda frames, *_: tf.reduce_any(frames < self.lengths),
            step,
            (zeros, zeros, states, kept),
        )
        return Tokens(kept, counts)

    @functools.cached_property
    def _heard(self) -> tf.Tensor:
        return dense(tf.cast(self.encoded, tf.float32), self.hp.joint_dim, scope="joint/heard")

    @functools.cached_property
    def _embedding(self) -> tf.Tensor:
        shape = [self.blank + 1, self.hp.embed_dim]
        table = tf.get_variable("embedding", shape, initializer=tf.random_normal_initializer())
        return tf.convert_to_tensor(table)

    @functools.cached_property
    def _cells(self) -> list[et.layers.LSTMCell]:
        hp = self.hp
        return [
            et.layers.LSTMCell(
                hp.lstm_units if i else hp.embed_dim, hp.lstm_units, tf.float32, f"lstm{i}"
            )
            for i in range(hp.num_lstms)
        ]

    def _joint(self, heard: tf.Tensor, said: tf.Tensor) -> tf.Tensor:
        said = dense(said, self.hp.joint_dim, use_bias=False, scope="joint/said")
        return dense(tf.tanh(heard + said), self.blank + 1, scope="joint/output")


def transducer_loss(logits: tf.Tensor, lengths: tf.Tensor, labels: Tokens) -> tf.Tensor:
    """Minus the log of the sum over all alignments, [batch].

    `logits` is [batch, frames, tokens + 1, classes], with the blank last. The loop is over tokens
    only: within a row of the lattice, the recursion along time is a cumulative sum.
    """
    totals = tf.reduce_logsumexp(logits, 3)
    wanted = tf.one_hot(tf.pad(labels.numbers, [[0, 0], [0, 1]]), tf.shape(logits)[3])
    classes = logits.shape[3]
    blank_logits = tf.squeeze(tf.split(logits, [classes - 1, 1], 3)[1], 3)
    # [tokens + 1, batch, frames]. The sums below cancel, so they need float64.
    blanks, emits = (
        tf.cast(tf.transpose(chosen - totals, [2, 0, 1]), tf.float64)
        for chosen in (blank_logits, tf.reduce_sum(logits * wanted[:, None], 3))
    )
    waited = tf.cumsum(blanks, 2, exclusive=True)

    def next_row(reached: tf.Tensor, row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        emit, wait = row
        return wait + tf.math.cumulative_logsumexp(reached + emit - wait, 1)

    later = tf.scan(next_row, (emits[:-1], waited[1:]), waited[0])
    finished = tf.transpose(tf.concat([waited[:1], later], 0) + blanks, [1, 0, 2])
    ends = tf.stack([labels.lengths, lengths - 1], 1)
    return -tf.cast(tf.gather_nd(finished, ends, batch_dims=1), tf.float32)
