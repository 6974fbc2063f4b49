"""The decoders, one for each objective. Each gives the `model_fn` its losses and its transcripts.

They are CTC (Graves et al., 2006), the recurrent transducer with greedy decoding (RNN-T; Graves,
2012), and listen, attend and spell with location-sensitive attention (Chan et al., 2016).
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer import HParams
from estimator_trainer.layers import Cell, State, dense
from estimator_trainer.recipes.speech.encoders import hidden_past, layer_norm

_MAX_TOKENS_PER_FRAME = 2  # Over the utterance: one frame may emit more.

_GUIDE_WIDTH = 0.08


class Tokens(NamedTuple):
    """`numbers` is [batch, most tokens], and any valid token past `lengths`."""

    numbers: tf.Tensor
    lengths: tf.Tensor


@dataclasses.dataclass
class Decoder(abc.ABC):
    """Reads `encoded`, [batch, frames, depth]. Class `blank` is the last, and is no token.

    Its methods share their variables, so call them in one scope with `AUTO_REUSE`.
    """

    encoded: tf.Tensor
    lengths: tf.Tensor
    blank: int
    hp: HParams
    training: bool

    @abc.abstractmethod
    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        """Named float32 terms, each [batch]. `labels.numbers` is at least one token wide."""

    @abc.abstractmethod
    def decode(self) -> Tokens:
        """The most likely transcripts."""


def step_cells(cells: Sequence[Cell], states: Sequence[State], x: tf.Tensor) -> list[State]:
    """One step of stacked cells, each of which reads the output of the one below."""
    following = []
    for cell, state in zip(cells, states, strict=True):
        following.append(cell(state, x))
        x = following[-1][-1]
    return following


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


class Transducer(Decoder):
    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        previous = tf.pad(labels.numbers, [[0, 0], [1, 0]], constant_values=self.blank)
        x = tf.gather(self._embedding, previous)
        x = et.layers.dropout(x, 1 - self.hp.embed_dropout, training=self.training)
        for cell in self._cells:
            x = et.layers.rnn(cell, x)
        logits = self._joint(tf.expand_dims(self._acoustic, 2), tf.expand_dims(x, 1))
        return {"transducer_loss": transducer_loss(logits, self.lengths, labels)}

    def decode(self) -> Tokens:
        """In each round an utterance either emits a token or moves on by a frame."""
        acoustic, cells, embedding = self._acoustic, self._cells, self._embedding
        batch = tf.shape(acoustic)[0]

        def read(states: list[Any], tokens: tf.Tensor) -> list[Any]:
            return step_cells(cells, states, tf.gather(embedding, tokens))

        def step(frames: tf.Tensor, counts: tf.Tensor, states: Any, kept: Any) -> tuple[Any, ...]:
            frame = tf.gather(acoustic, tf.minimum(frames, self.lengths - 1), batch_dims=1)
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
        kept = tf.zeros([batch, _MAX_TOKENS_PER_FRAME * tf.shape(acoustic)[1]], tf.int32)
        _, counts, _, kept = tf.while_loop(
            lambda frames, *_: tf.reduce_any(frames < self.lengths),
            step,
            (zeros, zeros, states, kept),
        )
        return Tokens(kept, counts)

    @functools.cached_property
    def _acoustic(self) -> tf.Tensor:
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

    def _joint(self, acoustic: tf.Tensor, linguistic: tf.Tensor) -> tf.Tensor:
        linguistic = dense(linguistic, self.hp.joint_dim, use_bias=False, scope="joint/said")
        return dense(tf.tanh(acoustic + linguistic), self.blank + 1, scope="joint/output")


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
        linguistic = hp.prenet_units if hp.n_prenet_layers else hp.embedding_hidden_size
        depths = [linguistic + values.shape[2], *[hp.decoder_lstm_units] * (hp.n_lstm_decoder - 1)]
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
