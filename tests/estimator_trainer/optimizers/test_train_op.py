import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def descend(session, slopes, **options):
    """The weights after each step of rate-1 descent on a loss whose gradients are `slopes`."""
    slope = tf.placeholder(tf.float32, [2])
    weights = [tf.get_variable(name, initializer=0.0) for name in "ab"]
    loss = tf.reduce_sum(tf.stack(weights) * slope)
    train_op = et.create_train_op(loss, tf.train.GradientDescentOptimizer(1.0), **options)
    session.run(tf.global_variables_initializer())
    history = []
    for value in slopes:
        session.run(train_op, {slope: value})
        history.append(session.run(weights))
    assert session.run(tf.train.get_global_step()) == len(slopes)
    return -np.array(history)


@pytest.mark.parametrize(
    ("options", "moved"),
    [({}, [3, 4]), ({"clip_norm": 3.5}, [3, 3.5]), ({"clip_global_norm": 1}, [0.6, 0.8])],
)
def test_clipping(session, options, moved):
    np.testing.assert_allclose(descend(session, [[3, 4]], **options), [moved], rtol=1e-6)


def test_accumulation_applies_the_clipped_mean_on_every_nth_step(session):
    history = descend(session, [[2, 0], [4, 8], [1, 1], [1, 1]], accumulate_steps=2, clip_norm=3.5)
    np.testing.assert_allclose(history, [[0, 0], [3, 3.5], [3, 3.5], [4, 4.5]], rtol=1e-6)


def test_loss_scaling_skips_an_overflow_and_halves_the_scale(session):
    history = descend(session, [[1, 2], [1e38, 1], [1, 2]], loss_scaling=True, clip_global_norm=9)
    np.testing.assert_allclose(history, [[1, 2], [1, 2], [2, 4]], rtol=1e-6)
    assert session.run(tf.global_variables("loss_scale/scale")) == [2**14]


def test_ready_gradients_update_ops_and_ops_after_the_update(session):
    weight, count, copy = (tf.get_variable(name, initializer=0.0) for name in "abc")
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, count.assign_add(1))
    train_op = et.create_train_op(
        tf.constant(0.0),
        tf.train.GradientDescentOptimizer(1.0),
        gradients=[(tf.constant(5.0), weight), (None, count)],
        after_update=lambda: copy.assign(weight.read_value()),
    )
    session.run(tf.global_variables_initializer())
    session.run(train_op)
    assert session.run([weight, count, copy]) == [-5, 1, -5]


def test_a_scope_names_the_slots_and_summaries(session):
    loss = tf.get_variable("w", initializer=1.0) * 2
    et.create_train_op(loss, tf.train.AdamOptimizer(), scope="training", summarize_gradients=True)
    slots = {f"training/{n}" for n in ("w/Adam", "w/Adam_1", "beta1_power", "beta2_power")}
    assert {variable.op.name for variable in tf.global_variables()} == {"w", "global_step", *slots}
    session.run(tf.global_variables_initializer())
    summary = tf.Summary.FromString(session.run(tf.summary.merge_all()))
    assert {value.tag: value.simple_value for value in summary.value} == {
        "training/loss": 2,
        "training/global_norm/gradient_norm": 2,
        "training/global_norm/clipped_gradient_norm": 2,
        "summarize_grads/w_gradient": 0,
        "summarize_grads/w_gradient_norm": 2,
    }


def test_the_rate_decays_in_stairs(session):
    rate, step = et.exponential_decay(8.0, 10, 0.5), tf.train.get_global_step()
    rates = [(session.run(step.assign(n)), session.run(rate))[1] for n in (9, 10, 29)]
    assert rates == [8, 4, 2]


def rates(session, make, steps, progress=0.0):
    step = tf.placeholder(tf.int64, [])
    rate = make(step)
    return [session.run(rate, {step: at, et.training_progress(): progress}) for at in steps]


def test_polynomial_decay_reaches_zero_and_stays(session):
    found = rates(session, lambda s: et.polynomial_decay(0.001, 500, 2, step=s), [0, 250, 500, 900])
    assert found == pytest.approx([0.001, 0.00025, 0, 0])


def test_warmup_peaks_at_its_last_step(session):
    first, before, peak, late = rates(
        session, lambda s: et.warmup_decay(144, 674, step=s), [0, 672, 673, 4 * 674 - 1]
    )
    assert peak == pytest.approx(0.00321, abs=1e-6) and before < peak
    assert (first, late) == pytest.approx((peak / 674, peak / 2))


@pytest.mark.parametrize(("step", "progress", "rate"), [(4, 0, 1), (50, 0.2, 2), (50, 0.65, 1)])
def test_budget_decay_rises_holds_and_falls(session, step, progress, rate):
    found = rates(session, lambda s: et.budget_decay(2.0, 10, step=s), [step], progress)
    assert found == pytest.approx([rate])
