import itertools
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from estimator_trainer.recipes.speech.decoders import (
    Tokens,
    ctc_decode,
    ctc_loss,
    guide_loss,
    transducer_loss,
)


def tokens(*labels):
    width = max(map(len, labels))
    rows = [[*label, *[0] * (width - len(label))] for label in labels]
    return Tokens(tf.constant(rows), tf.constant(list(map(len, labels))))


def sum_over_alignments(logits, frames, label):
    """Every order of the tokens among the blanks. The last frame's blank always comes last."""
    chances, total = softmax(logits.astype(np.float64), -1), 0
    for emitting in itertools.combinations(range(frames - 1 + len(label)), len(label)):
        t, u, product = 0, 0, 1
        for move in range(frames + len(label)):
            product *= chances[t, u, label[u] if move in emitting else -1]
            t, u = (t, u + 1) if move in emitting else (t + 1, u)
        total += product
    return -np.log(total)


@pytest.mark.parametrize("scale", [1, 20])
def test_the_transducer_loss_and_its_gradient_equal_a_sum_over_all_alignments(scale):
    rng = np.random.default_rng(0)
    logits, nudge = rng.normal(size=(2, 4, 5, 4, 4)).astype(np.float32)
    logits *= scale
    frames, labels = [5, 3, 1, 4], [[0, 2, 2], [1], [2, 0], []]

    def expected(x):
        return np.array(list(map(sum_over_alignments, x, frames, labels)))

    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(logits))
        losses = transducer_loss(watched, tf.constant(frames), tokens(*labels))
    np.testing.assert_allclose(losses, expected(logits), rtol=1e-5, atol=1e-5)
    step = 1e-5 * nudge.astype(np.float64)
    slopes = (expected(logits + step) - expected(logits - step)) / 2e-5
    found = np.sum(tape.gradient(losses, watched) * nudge, (1, 2, 3))
    np.testing.assert_allclose(found, slopes, atol=1e-4)


def transcript_chances(logits):
    chances, blank, totals = softmax(logits, -1), logits.shape[1] - 1, Counter()
    for path in itertools.product(range(blank + 1), repeat=len(logits)):
        label = tuple(token for token, _ in itertools.groupby(path) if token != blank)
        totals[label] += np.prod(chances[range(len(path)), path])
    return totals


def test_ctc_equals_a_sum_over_paths_and_passes_over_what_cannot_fit():
    logits = np.random.default_rng(0).normal(size=(5, 4, 3)).astype(np.float32)
    logits[4, 0, 0] = np.nan
    labels = tokens([0, 1, 1], [1, 1], [0, 1, 0], [], [0])
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(logits))
        losses = ctc_loss(watched, tf.constant([4, 2, 2, 4, 4]), labels)
    expected = -np.log(transcript_chances(logits[0])[0, 1, 1])
    np.testing.assert_allclose(losses, [expected, 0, 0, 0, 0], rtol=1e-5)
    gradient = tape.gradient(losses, watched).numpy()
    assert gradient[0].any() and not gradient[1:].any()


def test_a_wide_beam_finds_the_likeliest_transcript_where_greedy_does_not():
    logits = np.random.default_rng(1).normal(size=(20, 5, 3)).astype(np.float32)
    best = [max(chances, key=chances.get) for chances in map(transcript_chances, logits)]

    def decoded(width):
        numbers, lengths = ctc_decode(tf.constant(logits), tf.fill([20], 5), width)
        return [tuple(row[:n]) for row, n in zip(numbers.numpy(), lengths.numpy(), strict=True)]

    greedy = [tuple(k for k, _ in itertools.groupby(x) if k != 2) for x in logits.argmax(2)]
    assert decoded(100) == best != greedy == decoded(1)


def test_the_guide_costs_nothing_on_the_diagonal():
    weights = tf.constant([np.eye(4), np.eye(4)[::-1]], tf.float32)
    found = guide_loss(weights, tf.constant([4, 4]), tf.constant([4, 4]))
    away = 1 - np.exp(-((np.array([3, 1, 1, 3]) / 4) ** 2) / 0.08)
    np.testing.assert_allclose(found, [np.zeros(4), away], atol=1e-6)
