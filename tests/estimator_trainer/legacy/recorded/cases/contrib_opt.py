"""Each optimizer leaves the same weights and state, for both kinds of variable and gradient."""

import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib import mixed_precision, opt

SGD = tf.train.GradientDescentOptimizer


def state(session):
    return session.run({variable.op.name: variable for variable in tf.global_variables()})


def steps_of(make_optimizer, rows=(0, 0, 1), kinds=(False, True), decays_some=False):
    def case(given):
        step, pairs = tf.train.create_global_step(), []
        turn = tf.placeholder(tf.int32, [])
        for is_resource in kinds:
            dense, table = (
                tf.Variable(given.array(3, 2), name=name, use_resource=is_resource)
                for name in ("dense", "table")
            )
            values = tf.sin(5 * given.array(3, 2) + tf.to_float(turn))
            pairs += [
                (values, dense),
                (tf.IndexedSlices(values, (turn + rows) % 3, tf.shape(table)), table),
            ]
        options = {"decay_var_list": [dense]} if decays_some else {}
        train = make_optimizer().apply_gradients(pairs, step, **options)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for number in range(3):
                session.run(train, {turn: number})
            return state(session)

    return case


def case_decay_var_list_of_minimize(given):
    first, second = (tf.Variable(1.0, name=name) for name in "ab")
    train = opt.MomentumWOptimizer(0.5, 0.1, 0.5).minimize(first + second, decay_var_list=[first])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        return state(session)


def clipping():
    return opt.VariableClippingOptimizer(SGD(0.1), {v: [1] for v in tf.trainable_variables()}, 0.5)


CASES = {
    "adamax": steps_of(lambda: opt.AdaMaxOptimizer(0.1)),
    "adamw": steps_of(lambda: opt.AdamWOptimizer(0.1, 0.1)),
    "add_sign": steps_of(lambda: opt.AddSignOptimizer(0.1), kinds=[False]),
    "clipping": steps_of(clipping, rows=(0, 1, 2)),
    "extended": steps_of(
        lambda: opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(
            0.1, learning_rate=0.1
        )
    ),
    "lars": steps_of(lambda: opt.LARSOptimizer(0.1, 0.5, 0.1, 0.2, skip_list=["dense_1"])),
    "lazy_adam": steps_of(lambda: opt.LazyAdamOptimizer(0.1)),
    "momentumw": steps_of(lambda: opt.MomentumWOptimizer(0.1, 0.1, 0.5), decays_some=True),
    "moving_average": steps_of(lambda: opt.MovingAverageOptimizer(SGD(0.1), 0.5)),
    "nadam": steps_of(lambda: opt.NadamOptimizer(0.1)),
    "power_sign": steps_of(
        lambda: opt.PowerSignOptimizer(0.1, sign_decay_fn=lambda step: 0.5), kinds=[False]
    ),
}


def case_swapping_saver(given):
    weight = tf.Variable([1.0, 2.0], name="weight")
    optimizer = opt.MovingAverageOptimizer(SGD(0.1), 0.5)
    train = optimizer.minimize(tf.reduce_sum(weight**2))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        path = optimizer.swapping_saver().save(session, os.path.join(given.folder, "model"))
    return {name: tf.train.load_variable(path, name) for name, _ in tf.train.list_variables(path)}


def case_loss_scale(given):
    weight, factor = tf.Variable(1.0, name="weight"), tf.placeholder(tf.float32, [])
    manager = mixed_precision.ExponentialUpdateLossScaleManager(8, 2)
    optimizer = mixed_precision.LossScaleOptimizer(tf.train.MomentumOptimizer(0.1, 0.5), manager)
    train, states = optimizer.minimize(weight * factor, tf.train.create_global_step()), []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for value in 1, np.inf, 1, np.nan, 1, np.inf, 1, 1, np.inf:
            session.run(train, {factor: value})
            states.append(state(session))
    return states


def case_scipy(given):
    """Recording this needs SciPy beside TensorFlow 1.15."""
    point, losses = tf.Variable([7.0, 7.0]), []
    loss = tf.reduce_sum(tf.square(point - [0.0, 0.5]))
    bounded = opt.ScipyOptimizerInterface(loss, var_to_bounds={point: ([1, -2], np.inf)})
    held = opt.ScipyOptimizerInterface(
        loss, equalities=[point[1] - 1], inequalities=[point[0] - 2], method="SLSQP"
    )
    with tf.Session() as session:
        session.run(point.initializer)
        bounded.minimize(session, fetches=[loss], loss_callback=losses.append)
        first = session.run(point)
        held.minimize()
        return first, losses[0], session.run(point)


def case_clip_by_global_norm(given):
    given.with_gradients = False
    pairs = [(given.floats(3), None), (tf.zeros([2]), None), (None, None)]
    return opt.clip_gradients_by_global_norm(pairs, 0.5)
