import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer import layers

X = np.random.default_rng(0).normal(2, 3, size=(2, 5, 3)).astype(np.float32)


def weights_of(session):
    session.run(tf.global_variables_initializer())
    return session.run({variable.op.name: variable for variable in tf.global_variables()})


def numpy_lstm(rows, kernel, bias, forget_bias):
    cell = output = np.zeros(len(bias) // 4)
    outputs = []
    for row in rows:
        i, j, f, o = np.split(np.concatenate([row, output]) @ kernel + bias, 4)
        cell = cell / (1 + np.exp(-f - forget_bias)) + np.tanh(j) / (1 + np.exp(-i))
        output = np.tanh(cell) / (1 + np.exp(-o))
        outputs.append(output)
    return np.array(outputs)


@pytest.mark.parametrize(("lengths", "forget_bias"), [([5, 3], 1.0), (None, 0.0)])
def test_an_lstm_runs_both_ways_over_the_true_lengths(session, lengths, forget_bias):
    outputs = layers.bidirectional_lstm(tf.constant(X), 4, lengths=lengths, forget_bias=forget_bias)
    weights = weights_of(session)
    fw, bw = (
        [weights[f"bidirectional_rnn/{way}/lstm_cell/{name}"] for name in ("kernel", "bias")]
        for way in ("fw", "bw")
    )
    for rows, length, actual in zip(X, lengths or [5, 5], session.run(outputs), strict=True):
        backward = numpy_lstm(rows[:length][::-1], *bw, forget_bias)[::-1]
        expected = np.hstack([numpy_lstm(rows[:length], *fw, forget_bias), backward])
        np.testing.assert_allclose(actual[:length], expected, atol=1e-5)
        assert not actual[length:].any()


def test_batch_norm_uses_the_batch_in_training_and_the_moving_statistics_after(session):
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        trained = layers.batch_norm(tf.constant(X), training=True, decay=0.75)
        inferred = layers.batch_norm(tf.constant(X), training=False)
    names = {f"net/BatchNorm/{name}" for name in ("beta", "moving_mean", "moving_variance")}
    assert set(weights_of(session)) == names
    mean, variance = X.mean((0, 1)), X.var((0, 1))
    np.testing.assert_allclose(
        session.run(trained), (X - mean) / (variance + 1e-3) ** 0.5, atol=1e-5
    )
    session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    moving_variance = 0.75 + 0.25 * X.var((0, 1), ddof=1)
    expected = (X - 0.25 * mean) / (moving_variance + 1e-3) ** 0.5
    np.testing.assert_allclose(session.run(inferred), expected, atol=1e-5)


def masks(seed, step, keep_prob=0.25):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        graph.seed = seed
        outputs = [layers.dropout(tf.ones([99, 101]), keep_prob, training=True) for _ in range(2)]
        session.run(tf.train.get_global_step().assign(step))
        return session.run(outputs)


@pytest.mark.parametrize("keep_prob", [0.25, 0.9])
def test_dropout_keeps_its_share_and_the_mean(keep_prob):
    mask, _ = masks(1, 0, keep_prob)
    assert (mask > 0).mean() == pytest.approx(keep_prob, abs=0.02)
    assert mask.max() == pytest.approx(1 / keep_prob, rel=1e-4)


def test_a_dropout_mask_depends_on_the_seed_the_step_and_the_layer_alone():
    first, second = masks(1, 7)
    assert (first == masks(1, 7)[0]).all()
    assert all((first != other).any() for other in (second, masks(2, 7)[0], masks(1, 8)[0]))


def test_gru_equals_a_numpy_loop_in_both_directions(session):
    inputs, lengths = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32), [5, 2]
    cells = [layers.GRUCell(3, 4, tf.float32, scope) for scope in ("fw", "bw")]
    outputs = layers.bidirectional_rnn(*cells, tf.constant(inputs), tf.constant(lengths))
    session.run(tf.global_variables_initializer())
    found, (forward, _, backward, _) = session.run([outputs, tf.global_variables()])

    def run(kernel, sequence):
        state, states = np.zeros(4), []
        for x in sequence:
            new, old = x @ kernel[:3], state @ kernel[3:]
            reset, update = np.split(1 / (1 + np.exp(-(new + old)[:8])), 2)
            state = update * state + (1 - update) * np.tanh(new[8:] + reset * old[8:])
            states.append(state)
        return np.array(states)

    for row, sequence, length in zip(found, inputs, lengths, strict=True):
        both = run(forward, sequence[:length]), run(backward, sequence[:length][::-1])[::-1]
        np.testing.assert_allclose(row[:length], np.hstack(both), atol=1e-5)
        assert not row[length:].any()


def test_an_lstms_first_and_second_derivatives_are_the_automatic_ones(session):
    class Automatic(layers.LSTMCell):
        """A subclass is differentiated by TensorFlow."""

    inputs, derivatives = tf.constant(X), []
    for kind in layers.LSTMCell, Automatic:
        with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
            outputs = layers.rnn(kind(3, 4, tf.float32, "cell"), inputs, tf.constant([5, 3]))
        first = tf.gradients(tf.sin(outputs), [inputs, *tf.trainable_variables()])
        derivatives.append(first + tf.gradients(tf.square(first[0]), tf.trainable_variables()))
    weights_of(session)
    for ours, automatic in zip(*session.run(derivatives), strict=True):
        np.testing.assert_allclose(ours, automatic, atol=1e-4)


def test_lstms_that_share_a_loop_give_the_outputs_and_gradients_of_each_alone(session):
    rng = np.random.default_rng(0)
    projected, kernels = (tf.constant(rng.normal(size=x)) for x in ((5, 2, 3, 8), (2, 2, 8)))
    alone = [layers.lstm_recurrence(projected[:, i], kernels[i]) for i in range(2)]
    both = layers.lstm_recurrence(projected, kernels), tf.stack(alone, 1)
    results = session.run([[x, *tf.gradients(tf.sin(x), [projected, kernels])] for x in both])
    for shared, apart in zip(*results, strict=True):
        np.testing.assert_allclose(shared, apart, atol=1e-12)


def test_an_lstm_takes_the_dimensions_of_tensorflow_1(session):
    tf.disable_v2_tensorshape()
    try:
        inputs = tf.constant(X)
        outputs = layers.bidirectional_lstm(layers.dense(inputs, 2), 4)
        [gradient] = tf.gradients(outputs, inputs)
    finally:
        tf.enable_v2_tensorshape()
    weights_of(session)
    assert session.run(outputs).shape == (2, 5, 8) and session.run(gradient).all()
