from types import SimpleNamespace

import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.optimizers import precision


@pytest.mark.parametrize(("dtype", "is_scaled"), [(tf.float16, True), (tf.bfloat16, False)])
def test_masters_take_updates_and_penalties_too_small_for_16_bits(session, dtype, is_scaled):
    with et.mixed_precision():
        weight = tf.get_variable(
            "w", [], dtype, tf.ones_initializer(), regularizer=lambda w: 2e-8 * w
        )
    loss = tf.cast(weight, tf.float32) * 1e-8 + tf.losses.get_regularization_loss()
    train_op = et.create_train_op(loss, tf.train.GradientDescentOptimizer(1000.0))
    session.run(tf.global_variables_initializer())
    session.run(train_op)
    (master,) = tf.get_collection(et.FP32_MASTER_COPIES)
    assert (weight.dtype, master.dtype, master.op.name) == (dtype, tf.float32, "w")
    assert 1 - session.run(master) == pytest.approx(3e-5, rel=0.01)
    assert bool(tf.global_variables("loss_scale")) == is_scaled


@pytest.mark.parametrize(
    ("has_instructions", "slower", "expected"),
    [
        (True, tf.float32, tf.bfloat16),
        (True, tf.bfloat16, tf.float32),
        (False, tf.float32, tf.float32),
    ],
)
def test_the_faster_precision_is_found_by_timing(monkeypatch, has_instructions, slower, expected):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has_instructions)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    clock = [0.0]
    monkeypatch.setattr(precision, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def build_sample(dtype):
        return tf.py_func(lambda: clock.insert(0, clock[0] + (2 if dtype == slower else 1)), [], [])

    with tf.Graph().as_default():
        assert et.faster_precision(build_sample) == expected
