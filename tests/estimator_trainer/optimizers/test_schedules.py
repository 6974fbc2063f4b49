import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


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
