"""`tf.contrib.seq2seq`."""

import functools

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq
from tensorflow.contrib.seq2seq.python.ops import attention_wrapper, beam_search_decoder

VOCABULARY = 5


def unknown_batch(tensor):
    return tf.placeholder_with_default(tensor, [None, None, tensor.shape[-1]])


def stacked(nest):
    return tf.nest.map_structure(
        lambda item: item.stack() if isinstance(item, tf.TensorArray) else item, nest
    )


def decode(given, helper, **options):
    cell = rnn.GRUCell(2)
    decoder = seq2seq.BasicDecoder(cell, helper, given.floats(3, 2), tf.layers.Dense(VOCABULARY))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, **options)
    return outputs, state, lengths, outputs.rnn_output.shape.as_list()


def attending(given, make_mechanism, **options):
    memory = unknown_batch(given.floats(2, 3, 3))
    mechanism = make_mechanism(2, memory, tf.constant([3, 2]))
    cell = seq2seq.AttentionWrapper(rnn.BasicRNNCell(2), mechanism, **options)
    state = cell.zero_state(tf.shape(memory)[0], tf.float32).clone(cell_state=given.floats(2, 2))
    helper = seq2seq.TrainingHelper(unknown_batch(given.floats(2, 3, 1)), [2, 3])
    decoder = seq2seq.BasicDecoder(cell, helper, state)
    return stacked(seq2seq.dynamic_decode(decoder, impute_finished=True))


def two_mechanisms(*arguments):
    return [seq2seq.LuongAttention(*arguments), seq2seq.BahdanauAttention(*arguments)]


def twice_the_same(*arguments):
    return [seq2seq.BahdanauAttention(*arguments, normalize=True) for _ in range(2)]


class LocationAttention(attention_wrapper._BaseAttentionMechanism):
    """A mechanism of a program's own, on the private base."""

    def __init__(self, units, memory, lengths):
        super().__init__(
            query_layer=tf.layers.Dense(units, name="query"),
            memory_layer=tf.layers.Dense(units, name="memory", dtype=tf.float32),
            memory=memory,
            probability_fn=lambda score, _: tf.nn.softmax(score),
            memory_sequence_length=lengths,
        )

    def __call__(self, query, state):
        with tf.variable_scope(None, "location"):
            score = attention_wrapper._luong_score(self.query_layer(query), self._keys, None)
        alignments = self._probability_fn(score + state, state)
        return alignments, alignments + state


def attention_case(make_mechanism, wrapper=None, **options):
    make_mechanism = functools.partial(make_mechanism, **options)
    return functools.partial(attending, make_mechanism=make_mechanism, **(wrapper or {}))


CASES = {
    "luong": attention_case(seq2seq.LuongAttention, {"attention_layer_size": 2}),
    "luong_scaled": attention_case(seq2seq.LuongAttention, {"name": "attention"}, scale=True),
    "luong_hardmax": attention_case(seq2seq.LuongAttention, probability_fn=seq2seq.hardmax),
    "bahdanau": attention_case(
        seq2seq.BahdanauAttention, {"alignment_history": True, "output_attention": False}
    ),
    "bahdanau_normalized": attention_case(
        seq2seq.BahdanauAttention,
        {"cell_input_fn": lambda inputs, attention: inputs * attention},
        normalize=True,
        score_mask_value=-1.0,
    ),
    "luong_monotonic": attention_case(seq2seq.LuongMonotonicAttention, scale=True),
    "bahdanau_monotonic": attention_case(
        seq2seq.BahdanauMonotonicAttention, normalize=True, score_bias_init=-2.0, mode="recursive"
    ),
    "hard_monotonic": attention_case(seq2seq.BahdanauMonotonicAttention, mode="hard"),
    "two_mechanisms": attention_case(
        two_mechanisms, {"attention_layer_size": [1, 2], "alignment_history": True}
    ),
    "twice_the_same_mechanism": attention_case(twice_the_same),
    "own_mechanism": attention_case(LocationAttention),
}


def case_attention_layer_and_initial_state(given):
    mechanism = seq2seq.LuongAttention(2, given.floats(2, 3, 3))
    cell = seq2seq.AttentionWrapper(
        rnn.LSTMCell(2),
        mechanism,
        attention_layer=tf.layers.Dense(3, tf.tanh),
        initial_cell_state=rnn.LSTMStateTuple(given.floats(2, 2), given.floats(2, 2)),
    )
    state = cell.zero_state(2, tf.float32)
    outputs = tf.nn.dynamic_rnn(cell, given.floats(2, 2, 1), [2, 1], state, tf.float32)
    return outputs, int(cell.output_size)


def case_monotonic_attention(given):
    choose, previous = given.floats(2, 4, low=0), tf.nn.softmax(given.floats(2, 4))
    return (
        [seq2seq.monotonic_attention(choose, previous, m) for m in ("recursive", "parallel")],
        seq2seq.monotonic_attention(tf.round(choose), seq2seq.hardmax(previous), "hard"),
        seq2seq.safe_cumprod(choose, axis=1, exclusive=True),
    )


def case_training(given):
    return decode(given, seq2seq.TrainingHelper(given.floats(3, 4, 2), [3, 0, 2]))


def case_training_imputed(given):
    helper = seq2seq.TrainingHelper(given.floats(3, 4, 2), [3, 0, 2])
    return decode(given, helper, impute_finished=True)


def case_training_time_major(given):
    helper = seq2seq.TrainingHelper(given.floats(4, 3, 2), [4, 1, 2], time_major=True)
    return decode(given, helper, output_time_major=True, maximum_iterations=3, scope="mine")


def case_training_on_nothing(given):
    given.with_gradients = False
    return decode(given, seq2seq.TrainingHelper(given.floats(3, 4, 2), [0, 0, 0]))


def case_greedy(given):
    embedding = given.floats(VOCABULARY, 2, low=-4, high=4)
    return [
        decode(
            given,
            seq2seq.GreedyEmbeddingHelper(embedding, [0, 1, 2], end),
            maximum_iterations=4,
            impute_finished=end % 2 == 0,
        )
        for end in (1, 2, 4)
    ]


def case_sampling_when_cold(given):
    embedding = given.floats(VOCABULARY, 2, low=-4, high=4)
    helper = seq2seq.SampleEmbeddingHelper(embedding, [0, 1, 2], 3, softmax_temperature=1e-5)
    return decode(given, helper, maximum_iterations=3)


def case_scheduled_embedding(given):
    inputs, embedding = given.floats(3, 3, 2), given.floats(VOCABULARY, 2)
    results = []
    for probability in 0.0, 1.0:
        helper = seq2seq.ScheduledEmbeddingTrainingHelper(inputs, [3, 1, 2], embedding, probability)
        dense = tf.layers.Dense(VOCABULARY, lambda x: 1e3 * seq2seq.hardmax(x))  # No chance left.
        decoder = seq2seq.BasicDecoder(rnn.BasicRNNCell(2), helper, tf.zeros([3, 2]), dense)
        outputs, state, lengths = seq2seq.dynamic_decode(decoder)
        results.append((outputs.sample_id, state, lengths))
    return results


def case_scheduled_output(given):
    inputs, auxiliary = given.floats(3, 3, VOCABULARY), given.floats(3, 3, 1)
    make = functools.partial(seq2seq.ScheduledOutputTrainingHelper, inputs, [3, 1, 2])
    return (
        decode(given, make(1.0)),
        decode(given, make(0.0)),
        decode(given, make(1.0, next_inputs_fn=tf.sin, auxiliary_inputs=auxiliary)),
    )


def case_inference(given):
    helper = seq2seq.InferenceHelper(
        tf.tanh, [VOCABULARY], tf.float32, given.floats(3, VOCABULARY), lambda x: x[:, 0] > 0.5
    )
    return decode(given, helper, maximum_iterations=3)


def case_custom(given):
    start = given.floats(3, 2)
    helper = seq2seq.CustomHelper(
        lambda: (tf.fill([3], False), start),
        lambda time, outputs, state: tf.argmin(outputs, -1, output_type=tf.int32),
        lambda time, outputs, state, sample_ids: (time >= [0, 2, 1], outputs[:, :2], state / 2),
    )
    return decode(given, helper)


def searching(given, end_token, beam_width=3, history=False, **options):
    given.with_gradients = False
    memory, lengths = seq2seq.tile_batch(
        (unknown_batch(given.floats(2, 3, 2)), tf.constant([3, 2])), beam_width
    )
    mechanism = seq2seq.BahdanauAttention(2, memory, lengths)
    cell = seq2seq.AttentionWrapper(rnn.LSTMCell(2), mechanism, 3, alignment_history=history)
    start_tokens = tf.placeholder_with_default([0, 1], [None])
    decoder = seq2seq.BeamSearchDecoder(
        cell,
        given.floats(VOCABULARY, 2, low=-3, high=3),
        start_tokens,
        end_token,
        cell.zero_state(tf.size(start_tokens) * beam_width, tf.float32),
        beam_width,
        tf.layers.Dense(VOCABULARY),
        **options,
    )
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    return outputs, stacked(state), lengths, outputs.predicted_ids.shape.as_list()


for end in range(3):
    CASES[f"beam_{end}"] = functools.partial(searching, end_token=end, history=end > 0)
    CASES[f"beam_penalties_{end}"] = functools.partial(
        searching, end_token=end, length_penalty_weight=1.5, coverage_penalty_weight=0.2 * end
    )
CASES["beam_of_one"] = functools.partial(searching, end_token=4, beam_width=1)


def case_beam_with_static_shapes(given):
    given.with_gradients = False
    embedding, state = given.floats(4, 2), seq2seq.tile_batch(given.floats(2, 4), 2)
    decoder = seq2seq.BeamSearchDecoder(
        rnn.GRUCell(4), lambda ids: tf.gather(embedding, ids), [0, 1], 2, state, 2
    )
    result = seq2seq.dynamic_decode(decoder, output_time_major=True, maximum_iterations=4)
    return result, result[0].predicted_ids.shape.as_list(), result[1].cell_state.shape.as_list()


def case_gather_tree(given):
    ids, parents = given.ints(6, 4, 3, below=6), given.ints(6, 4, 3, below=3)
    lengths = given.ints(4, 3, below=7)
    return (
        seq2seq.gather_tree(ids, parents, [6, 3, 0, 9], end_token=2),
        beam_search_decoder.gather_tree_from_array(given.array(6, 12, 1), parents, lengths),
    )


def case_tile_batch(given):
    tiled = seq2seq.tile_batch({"a": given.floats(2, 2), "b": tf.constant(["x", "y"])}, 2)
    return tiled, tiled["a"].shape.as_list()


def case_sequence_loss(given):
    logits, targets = given.floats(3, 3, 4), given.ints(3, 3, below=4)
    weights = tf.constant(np.float32([[1, 0.5, 0], [0, 0, 0], [2, 0, 0]]))
    loss = functools.partial(seq2seq.sequence_loss, logits, targets, weights)
    return (
        loss(),
        loss(True, False),
        loss(False, True),
        loss(False, False),
        loss(False, False, True, True),
        loss(False, False, True, False),
        loss(False, False, False, True),
        loss(softmax_loss_function=lambda labels, logits: logits[:, 0] * tf.to_float(labels)),
    )
