import logging

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def estimator_of(folder, name="old", size=4, optimizer=tf.train.GradientDescentOptimizer, **more):
    def model_fn(features, mode):
        parts = tf.fixed_size_partitioner(2)
        weights = tf.get_variable(name, [size], partitioner=parts, initializer=tf.zeros_initializer)
        loss = tf.reduce_sum(tf.convert_to_tensor(weights) * -np.arange(size, dtype="float32"))
        return et.EstimatorSpec(mode, loss=loss, train_op=et.create_train_op(loss, optimizer(1.0)))

    return et.Estimator(model_fn, folder, et.RunConfig(checkpoint_save_graph_def=False), **more)


def step(estimator):
    return estimator.train(lambda: tf.constant(0), steps=1)


@pytest.fixture
def old(tmp_path):
    return step(estimator_of(tmp_path / "old")).model_dir


def test_other_names_and_missing_slots_load_and_are_logged(old, caplog):
    caplog.set_level(logging.INFO, "estimator_trainer")
    options = {"optimizer": tf.train.AdamOptimizer, "aliases": lambda n: [n.replace("new", "old")]}
    resumed = step(estimator_of(old, "new", **options))
    np.testing.assert_allclose(resumed.get_variable_value("new"), [0, 2, 3, 4], atol=1e-4)
    assert resumed.get_variable_value("global_step") == 2
    assert "old as new" in caplog.text and "freshly initialised: beta1_power" in caplog.text


def test_a_mismatch_names_the_variable_and_both_shapes(old):
    with pytest.raises(et.CheckpointMismatchError, match=r"old has shape \[4\].*\[6\]") as error:
        step(estimator_of(old, size=6))
    assert error.value.checkpoint.endswith("model.ckpt-1")
    with pytest.raises(tf.errors.NotFoundError, match="new not found"):
        step(estimator_of(old, "new"))


def test_a_warm_start_takes_the_weights_and_not_the_step(old, tmp_path):
    renaming = et.WarmStartSettings(old, var_name_to_prev_var_name={"new": "old"})
    for name, source in ("old", old), ("new", renaming):
        warm = step(estimator_of(tmp_path / f"warm-{name}", name, warm_start_from=source))
        assert warm.get_variable_value(name).tolist() == [0, 2, 4, 6]
        assert warm.get_variable_value("global_step") == 1


def test_a_warm_start_renames_what_a_migration_gives(old, tmp_path):
    def optimizer(rate):
        et.migrate_on_restore(lambda arrays: {"migrated": np.float32([0, 10, 20, 30])})
        return tf.train.GradientDescentOptimizer(rate)

    renaming = et.WarmStartSettings(old, var_name_to_prev_var_name={"new": "migrated"})
    warm = step(estimator_of(tmp_path / "warm", "new", 4, optimizer, warm_start_from=renaming))
    assert warm.get_variable_value("new").tolist() == [0, 11, 22, 33]


def test_a_migration_leaves_partitioned_variables_as_they_are(old):
    def optimizer(rate):
        et.migrate_on_restore(lambda arrays: {"global_step": arrays["global_step"] + 10})
        return tf.train.GradientDescentOptimizer(rate)

    resumed = step(estimator_of(old, optimizer=optimizer))
    assert resumed.get_variable_value("old").tolist() == [0, 2, 4, 6]
    assert resumed.get_variable_value("global_step") == 12


def test_a_migrated_checkpoint_is_read_by_the_names_of_the_models_own_saver(old):
    def model_fn(features, mode):
        et.migrate_on_restore(lambda arrays: {"key": np.float32([[1, 2], [3, 4]])})
        parts = tf.get_variable("parts", [2, 2], partitioner=tf.fixed_size_partitioner(2))
        scaffold = tf.train.Scaffold(
            saver=tf.train.Saver({"key": parts}),
            ready_op=tf.constant([], tf.string),
            ready_for_local_init_op=tf.constant([], tf.string),
        )
        return et.EstimatorSpec(mode, tf.convert_to_tensor(parts), scaffold=scaffold)

    rows = et.Estimator(model_fn, old).predict(lambda: tf.constant(0))
    assert [next(rows).tolist(), next(rows).tolist()] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("chosen", "migrates"), [(".*", False), (None, False), (".*", True)])
def test_a_warm_start_moves_rows_to_their_place_in_a_new_vocabulary(tmp_path, chosen, migrates):
    def table_of(folder, rows, **more):
        def model_fn(features, mode):
            if migrates:
                et.migrate_on_restore(lambda arrays: {**arrays, "added": np.float32(1)})
            loss = tf.reduce_sum(tf.get_variable("table", initializer=np.float32(rows)))
            train_op = tf.train.get_global_step().assign_add(1)
            return et.EstimatorSpec(mode, loss=loss, train_op=train_op)

        return step(et.Estimator(model_fn, tmp_path / folder, **more)).get_variable_value("table")

    (tmp_path / "old.txt").write_text("a\nb\n")
    (tmp_path / "new.txt").write_text("b\nc\na\n")
    words = et.VocabInfo(str(tmp_path / "new.txt"), 3, 0, str(tmp_path / "old.txt"))
    table_of("old", [[1], [2]])
    settings = et.WarmStartSettings(tmp_path / "old", chosen, {"table": words})
    assert table_of("new", [[9], [9], [9]], warm_start_from=settings).tolist() == [[2], [0], [1]]


def test_a_warm_start_reads_an_object_based_checkpoint(counter, tmp_path):
    saved = tf.train.Checkpoint(any_key=tf.Variable(7.0, name="weight")).save(tmp_path / "a/ckpt")
    warm = et.Estimator(counter.model_fn, counter.folder, warm_start_from=saved)
    assert warm.evaluate(counter.finite)["loss"] == 7
