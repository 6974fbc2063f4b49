"""Keras 3 in a `model_fn` does what it does in eager code, or is refused."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et

BATCH = np.float32([[1, 2], [3, 6], [5, 1], [7, 3]])


def batches():
    return tf.data.Dataset.from_tensors(BATCH).repeat(4)


def estimator_of(model_fn, folder):
    return et.Estimator(model_fn, folder, et.RunConfig(checkpoint_save_graph_def=False))


def count_step():
    return tf.train.get_global_step().assign_add(1)


def test_dropout_draws_a_new_mask_for_each_call_and_step(tmp_path):
    masks = []

    def model_fn(features, mode):
        dropout = keras.layers.Dropout(0.5, seed=3)
        both = tf.stack([dropout(tf.ones([64]), training=True) for _ in range(2)])
        hook = et.ReportEvery(1, both, lambda _, values: masks.extend(values))
        loss = tf.reduce_sum(features)
        return et.EstimatorSpec(mode, both + 0 * loss, loss, count_step(), training_hooks=[hook])

    estimator = estimator_of(model_fn, tmp_path).train(batches, steps=2).train(batches, steps=1)
    masks += list(estimator.predict(batches))
    eager = keras.layers.Dropout(0.5, seed=3)
    expected = [eager(np.ones(64, "float32"), training=True) for _ in range(14)]
    np.testing.assert_array_equal(masks, expected)


def test_batch_norm_an_optimizer_and_set_weights_end_as_in_eager_code(tmp_path):
    def network():
        layers = [keras.layers.Dense(2), keras.layers.BatchNormalization(momentum=0.5)]
        model = keras.Sequential([keras.Input([2]), *layers])
        layers[0].set_weights([np.float32([[1, 2], [3, -4]]), np.float32([0, 1])])
        return model, keras.optimizers.SGD(0.1, momentum=0.5)

    def step(model, optimizer, features):
        with tf.GradientTape() as tape:
            twice = [model(features * scale, training=True) for scale in (1, 2)]
            loss = tf.reduce_mean((tf.add_n(twice) - features) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    names = []

    def model_fn(features, mode):
        model, optimizer = network()
        names[:] = [weight.value.op.name for weight in model.weights]
        return et.EstimatorSpec(mode, loss=step(model, optimizer, features), train_op=count_step())

    estimator = estimator_of(model_fn, tmp_path).train(batches)
    model, optimizer = network()
    for _ in range(4):
        step(model, optimizer, tf.constant(BATCH))
    for name, weight in zip(names, model.weights, strict=True):
        np.testing.assert_allclose(estimator.get_variable_value(name), weight, 1e-4, 1e-5)


def test_a_metric_does_not_count_the_step_at_which_the_input_ends(tmp_path):
    def model_fn(features, mode):
        mean = keras.metrics.Mean()
        mean.update_state(features / features)
        mean.update_state(3 * features / features)
        spec = et.EstimatorSpec(mode, loss=tf.reduce_sum(features), eval_metric_ops={"mean": mean})
        assert len(tf.get_collection(tf.GraphKeys.METRIC_VARIABLES)) == 2
        return spec

    assert estimator_of(model_fn, tmp_path).evaluate(batches)["mean"] == 2


def test_state_that_changes_inside_a_loop_is_refused_with_the_cure(tmp_path):
    def model_fn(features, mode):
        dropout = keras.layers.Dropout(0.5)
        rows = tf.map_fn(lambda row: dropout(row, training=True), features)
        return et.EstimatorSpec(mode, loss=tf.reduce_sum(rows), train_op=count_step())

    with pytest.raises(et.UserError, match="TF_USE_LEGACY_KERAS=1"):
        estimator_of(model_fn, tmp_path).train(batches)


def test_a_checkpoint_that_keras_3_cannot_read_names_the_cure(counter):
    def model_fn(features, mode):
        return et.EstimatorSpec(mode, keras.layers.LSTM(2, dropout=0.1)(features[None]))

    counter.make().train(counter.endless, steps=1)
    with pytest.raises(et.CheckpointMismatchError, match="TF_USE_LEGACY_KERAS=1"):
        next(estimator_of(model_fn, counter.folder).predict(batches))
