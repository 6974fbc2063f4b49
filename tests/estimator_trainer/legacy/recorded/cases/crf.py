"""`tf.contrib.crf`."""

import numpy as np
import tensorflow as tf

crf = tf.contrib.crf
LENGTHS = [4, 1, 0, 3]


def case_log_likelihood(given):
    return crf.crf_log_likelihood(
        given.floats(4, 4, 3), given.ints(4, 4, below=3), tf.constant(LENGTHS)
    )


def case_log_likelihood_of_one_step(given):
    return crf.crf_log_likelihood(
        given.floats(3, 1, 3), given.ints(3, 1, below=3), tf.constant([1, 0, 1]), given.floats(3, 3)
    )


def case_log_likelihood_of_unknown_shape_and_int64(given):
    scores = tf.placeholder_with_default(given.floats(4, 5, 3), [None, None, 3])
    tags = tf.placeholder_with_default(given.ints(4, 5, below=3), [None, None])
    return crf.crf_log_likelihood(scores, tf.to_int64(tags), tf.constant(LENGTHS, tf.int64))


def case_log_norm_of_extreme_scores(given):
    forbidden = tf.constant([[0, -1e4, 0], [-1e4, 0, -1e4], [-1e4, -1e4, 0]])
    scores = given.floats(4, 4, 3) * 30
    return crf.crf_log_norm(scores, tf.constant(LENGTHS), given.floats(3, 3) + forbidden)


def case_scores(given):
    scores, transitions = given.floats(4, 4, 3), given.floats(3, 3)
    tags, lengths = given.ints(4, 4, below=3), tf.constant(LENGTHS)
    allowed = tf.logical_or(tf.one_hot(tags, 3, True, False), given.array(4, 4, 3) > 0)
    return {
        "unary": crf.crf_unary_score(tags, lengths, scores),
        "binary": crf.crf_binary_score(tags, lengths, transitions),
        "sequence": crf.crf_sequence_score(scores, tags, lengths, transitions),
        "multitag": crf.crf_multitag_sequence_score(scores, allowed, lengths, transitions),
        "norm": crf.crf_log_norm(scores, lengths, transitions),
    }


def case_decode(given):
    transitions = given.floats(3, 3)
    scores = tf.placeholder_with_default(given.floats(5, 6, 3), [None, None, 3])
    return {
        "padded": crf.crf_decode(scores, transitions, tf.constant([6, 1, 0, 3, 2])),
        "all_short": crf.crf_decode(scores, transitions, tf.constant([2, 1, 0, 3, 2])),
        "one_step": crf.crf_decode(scores[:, :1], transitions, tf.constant([1, 1, 0, 1, 1])),
    }


def case_viterbi_decode(given):
    tags, score = crf.viterbi_decode(given.array(6, 4), given.array(4, 4))
    return np.array(tags, np.int64), score


def case_cells(given):
    transitions, scores, state = given.floats(3, 3), given.floats(2, 3), given.floats(2, 3)
    return (
        crf.CrfForwardRnnCell(transitions)(scores, state),
        crf.CrfDecodeForwardRnnCell(transitions)(scores, state),
        crf.CrfDecodeBackwardRnnCell(3)(given.ints(2, 3, below=3), given.ints(2, 1, below=3)),
    )
