import numpy as np
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer.recipes.speech.error_rates import count_errors, edit_distance
from estimator_trainer.recipes.speech.model_fn import error_rate_metrics

PAIRS = [
    ("this is a great day", "this is great a day"),
    ("london is the capital of great britain", "london capital gret britain"),
    ("ooo", "ooo"),
    ("lll", "lll"),
    ("a b c' asdf", "aaaaaaaasdfdasdf"),
    ("blah blah bblah", "df d sdf asd fd f sdf df blah blah"),
    ("this is great day", "this is a great day"),
    ("london capital gret britain", "london is the capital of great britain"),
    ("aaaaaaaasdfdasdf", "a b c' asdf"),
    ("df d sdf asd fd f sdf df blah' blah", "blah blah' bblah"),
]


def test_the_rate_is_summed_edits_over_summed_words(session):
    batch = tf.placeholder(tf.string, [2, 2])
    value, update = error_rate_metrics(batch[:, 0], batch[:, 1])["wer"]
    session.run(tf.local_variables_initializer())
    for _ in range(2):
        for pairs in np.reshape(PAIRS, (5, 2, 2)):
            session.run(update, {batch: pairs})
        assert session.run(value) == 37 / 40
    assert count_errors(*zip(*PAIRS[:1], strict=True)).wer == 0.4
    assert count_errors(*zip(*PAIRS[1:2], strict=True)).character_edits == 11


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_edit_distance_equals_tensorflows(first, second):
    def sparse(text):
        return tf.sparse.from_dense(tf.constant([[*text.encode(), 0]]))

    expected = tf.edit_distance(sparse(first), sparse(second), normalize=False)
    assert edit_distance(first, second) == expected.numpy()[0]
