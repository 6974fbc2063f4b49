"""Listen, attend and spell (Chan et al., 2016), with location-sensitive attention."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.layers import dense
from estimator_trainer.recipes.speech.conformer import hidden_past, layer_norm
from estimator_trainer.recipes.speech.decoder import Decoder, Tokens, step_cells

_GUIDE_WIDTH = 0.08


class _State(NamedTuple):
    cells: tuple[Any, ...]
    context: tf.Tensor
    #: This step's attention over the frames, and the sum of all so far.
    weights: tf.Tensor
    covered: tf.Tensor


class _Memory(NamedTuple):
    """What every step reads. It is built outside the loops."""

    values: tf.Tensor
    keys: tf.Tensor
    padding: tf.Tensor
    cells: list[et.layers.LSTMCell]
    location_filters: tf.Tensor


class Speller(Decoder):
    """The blank starts a sentence and ends it. A stop output marks the end too."""

    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        memory = self._memory
        previous = tf.pad(labels.numbers, [[0, 0], [1, 0]], constant_values=self.blank)
        inputs = self._prenet(tf.transpose(previous), self.training)
        states = tf.scan(functools.partial(self._step, memory), inputs, self._first_state(memory))
        logits, stops = self._outputs(states)
        steps = tf.shape(previous)[1]
        is_padding = ~tf.sequence_mask(labels.lengths, steps)
        targets = tf.where_v2(is_padding, self.blank, tf.pad(labels.numbers, [[0, 0], [0, 1]]))
        terms = {
            "classes_loss": tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels=targets, logits=tf.transpose(logits, [1, 0, 2])
            ),
            "stop_loss": tf.nn.sigmoid_cross_entropy_with_logits(
                labels=tf.cast(is_padding, tf.float32), logits=tf.transpose(stops)
            ),
        }
        if self.hp.guide_attention:
            weights = tf.transpose(states.weights, [1, 0, 2])
            terms["alig_guide_loss"] = guide_loss(weights, self.lengths, labels.lengths + 1)
        # Only the first step of padding counts, so that a loss doesn't depend on the batch.
        counted = tf.sequence_mask(labels.lengths + 1, steps, tf.float32)
        shares = counted / tf.reduce_sum(counted, 1, keepdims=True)
        return {name: tf.reduce_sum(term * shares, 1) for name, term in terms.items()}

    def decode(self) -> Tokens:
        """Greedy, and no longer than the encoder's output."""
        memory = self._memory

        def step(
            index: tf.Tensor, tokens: tf.Tensor, counts: tf.Tensor, state: _State, kept: tf.Tensor
        ) -> tuple[Any, ...]:
            state = self._step(memory, state, self._prenet(tokens, False))
            logits, stops = self._outputs(state)
            tokens = tf.argmax(logits, 1, output_type=tf.int32)
            goes_on = tf.equal(counts, index) & (index < self.lengths)
            emitted = tf.cast(goes_on & tf.not_equal(tokens, self.blank) & (stops < 0), tf.int32)
            kept += (
                tf.one_hot(index, tf.shape(kept)[1], dtype=tf.int32) * (tokens * emitted)[:, None]
            )
            return index + 1, tokens, counts + emitted, state, kept

        zeros = tf.zeros_like(self.lengths)
        kept = tf.zeros(tf.shape(memory.padding), tf.int32)
        _, _, counts, _, kept = tf.while_loop(
            lambda index, _, counts, *__: tf.reduce_any(tf.equal(counts, index)),
            step,
            (0, zeros + self.blank, zeros, self._first_state(memory), kept),
        )
        return Tokens(kept, counts)

    @functools.cached_property
    def _memory(self) -> _Memory:
        hp, values = self.hp, tf.cast(self.encoded, tf.float32)
        said = hp.prenet_units if hp.n_prenet_layers else hp.embedding_hidden_size
        depths = [said + values.shape[2], *[hp.decoder_lstm_units] * (hp.n_lstm_decoder - 1)]
        filters = tf.get_variable("location/kernel", [hp.attention_kernel, 1, hp.attention_filters])
        return _Memory(
            values,
            dense(values, hp.attention_dim, scope="keys"),
            hidden_past(self.lengths, tf.shape(values)[1]),
            [
                et.layers.LSTMCell(depth, hp.decoder_lstm_units, tf.float32, f"lstm{index}")
                for index, depth in enumerate(depths)
            ],
            tf.convert_to_tensor(filters),
        )

    def _first_state(self, memory: _Memory) -> _State:
        batch, nowhere = tf.shape(memory.values)[0], tf.zeros_like(memory.padding)
        cells = tuple(cell.zero_state(batch) for cell in memory.cells)
        return _State(cells, tf.zeros([batch, memory.values.shape[2]]), nowhere, nowhere)

    def _prenet(self, tokens: tf.Tensor, training: bool) -> tf.Tensor:
        hp = self.hp
        initializer = tf.truncated_normal_initializer(stddev=hp.initializer_range)
        shape = [self.blank + 1, hp.embedding_hidden_size]
        table = tf.convert_to_tensor(tf.get_variable("embedding", shape, initializer=initializer))
        x = layer_norm(tf.gather(table, tokens), hp.layer_norm_eps)
        for index in range(hp.n_prenet_layers):
            x = dense(x, hp.prenet_units, scope=f"prenet{index}")
            x = x * tf.tanh(tf.nn.softplus(x)) if hp.prenet_activation == "mish" else tf.nn.relu(x)
            x = et.layers.dropout(x, 1 - hp.prenet_dropout_rate, training=training)
        return x

    def _step(self, memory: _Memory, state: _State, inputs: tf.Tensor) -> _State:
        cells = step_cells(memory.cells, state.cells, tf.concat([inputs, state.context], 1))
        x, width = cells[-1][-1], self.hp.attention_dim
        around = tf.nn.conv1d(tf.expand_dims(state.covered, 2), memory.location_filters, 1, "SAME")
        hidden = memory.keys + dense(around, width, use_bias=False, scope="where")
        hidden += tf.expand_dims(dense(x, width, use_bias=False, scope="query"), 1)
        scores = tf.squeeze(dense(tf.tanh(hidden), 1, use_bias=False, scope="scores"), 2)
        weights = tf.nn.softmax(scores + memory.padding)
        context = tf.squeeze(tf.matmul(tf.expand_dims(weights, 1), memory.values), 1)
        return _State(tuple(cells), context, weights, state.covered + weights)

    def _outputs(self, state: _State) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits of the next token and of stopping."""
        x = tf.concat([state.cells[-1][-1], state.context], -1)
        return dense(x, self.blank + 1, scope="classes"), tf.squeeze(dense(x, 1, scope="stop"), -1)


def guide_loss(weights: tf.Tensor, frames: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """[batch, steps]: how far from the diagonal `weights` [batch, steps, frames] lie."""

    def shares(axis: int, counts: tf.Tensor) -> tf.Tensor:
        places = tf.range(tf.shape(weights)[axis])
        return tf.cast(places, tf.float32) / tf.cast(counts, tf.float32)[:, None]

    distances = shares(2, frames)[:, None, :] - shares(1, steps)[:, :, None]
    return tf.reduce_sum(weights * (1 - tf.exp(-tf.square(distances) / _GUIDE_WIDTH)), 2)
