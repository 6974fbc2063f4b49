import concurrent.futures
import logging
import os
import resource
import signal
import sys
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


@pytest.mark.parametrize(("keep", "kept"), [(3, [6, 8, 9]), (0, [0, 2, 4, 6, 8, 9])])
def test_old_checkpoints_are_deleted_across_resumes(counter, keep, kept):
    estimator = counter.make(save_checkpoints_steps=2, keep_checkpoint_max=keep)
    estimator.train(counter.endless, max_steps=4).train(counter.endless, max_steps=9)
    assert counter.steps() == kept


def test_a_listener_hears_every_save_and_can_stop_training(counter):
    class Listener(et.CheckpointSaverListener):
        def after_save(self, session, step):
            heard.append(step)
            return step >= 4

    heard = []
    counter.make(save_checkpoints_steps=2).train(counter.endless, saving_listeners=[Listener()])
    assert heard == [0, 2, 4]


def test_summaries_run_only_on_their_steps_and_the_loss_is_logged(counter, caplog):
    runs = []

    def model_fn(features, mode):
        probe = tf.numpy_function(lambda: runs.append(1) or np.float32(0), [], tf.float32)
        et.summaries.scalar("probe", probe)
        return counter.model_fn(features, mode)

    caplog.set_level(logging.INFO, "estimator_trainer")
    et.Estimator(model_fn, counter.folder).train(counter.endless, steps=250)
    stored = et.summaries.read_metrics(str(counter.folder))
    assert {step: values["loss"] for step, values in stored.items()} == {1: 0, 101: 100, 201: 200}
    assert len(runs) == 3 and "global_step/sec" in stored[201]
    assert "loss = 200, step = 200" in caplog.text


def progress_seen(counter, pause_secs=0, **budget):
    seen = []

    def note(progress):
        seen.append(float(progress))
        time.sleep(pause_secs)

    def model_fn(features, mode):
        with tf.control_dependencies([tf.numpy_function(note, [et.training_progress()], [])]):
            return counter.model_fn(features + 0, mode)

    et.Estimator(model_fn, counter.folder).train(counter.endless, **budget)
    return seen


def test_progress_is_the_fraction_of_the_final_step(counter):
    assert progress_seen(counter, max_steps=4, max_minutes=1000) == [0, 0.25, 0.5, 0.75]
    assert progress_seen(counter, steps=4) == [0.5, 0.625, 0.75, 0.875]


def test_a_budget_in_minutes_ends_the_run_and_a_resumed_one_does_not_start_at_zero(counter):
    first = progress_seen(counter, 0.01, max_minutes=0.015)
    assert first[0] == 0 and first == sorted(first) and 0.5 < first[-1] <= 1
    assert min(progress_seen(counter, 0.01, max_minutes=0.005)) > 0.3


def test_the_progress_bar_shows_on_a_terminal_only(counter, capsys, monkeypatch):
    estimator = counter.make(progress_bar=True).train(counter.endless, steps=1)
    assert "ETA" not in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    estimator.train(counter.endless, steps=3)
    shown = capsys.readouterr().err
    assert "50% [##########          ] step 2" in shown and "steps/s  ETA 0:" in shown


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_saves_and_then_takes_effect(counter, at_step, number, error):
    handler = signal.getsignal(number)
    with pytest.raises(error):
        counter.make().train(counter.endless, [at_step(3, lambda: os.kill(os.getpid(), number))])
    assert counter.steps() == [0, 3] and signal.getsignal(number) == handler


@pytest.mark.parametrize(("bad", "what"), [(np.nan, "NaN loss"), (0.0, "NaN weights")])
def test_a_nan_names_its_batch_and_is_never_saved(counter, bad, what):
    def model_fn(features, mode):
        et.name_batch(features["name"])
        # At 0 the loss is finite and its gradient is not.
        loss = tf.sqrt(features["x"] * tf.get_variable("weight", initializer=9.0))
        train_op = et.create_train_op(loss, tf.train.GradientDescentOptimizer(0.1))
        return et.EstimatorSpec(mode, loss=loss, train_op=train_op)

    data = {"x": [1.0, 1.0, bad, 1.0], "name": ["a.wav", "b.wav", "bad.wav", "c.wav"]}
    estimator = et.Estimator(model_fn, counter.folder, et.RunConfig(save_checkpoints_steps=1))
    with pytest.raises(et.NanLossDuringTrainingError, match=f"{what}.*step 3.*'bad.wav'") as error:
        estimator.train(lambda: tf.data.Dataset.from_tensor_slices(data))
    assert isinstance(error.value, et.UserError) and counter.steps() == [0, 1, 2]


def test_a_second_trainer_is_refused_until_the_first_ends(counter):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with et.claim_run(counter.folder), pytest.raises(et.UserError, match="Another trainer"):
            pool.submit(counter.make().train, counter.finite).result()
        pool.submit(counter.make().train, counter.finite).result()
    assert counter.steps() == [0, 2]


def test_a_save_that_cannot_be_written_leaves_the_earlier_ones_whole(counter, at_step):
    def model_fn(features, mode):
        tf.get_variable("ballast", [500_000], initializer=tf.zeros_initializer())
        return counter.model_fn(features, mode)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_disk = at_step(3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1])))
    config = et.RunConfig(save_checkpoints_steps=2, keep_checkpoint_max=1)
    estimator = et.Estimator(model_fn, counter.folder, config)
    try:
        with pytest.raises(et.UserError, match="disk is full"):
            estimator.train(counter.endless, [fill_disk], steps=9)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert estimator.get_variable_value("weight") == 2
    assert not list(counter.folder.glob("model.ckpt-4*"))


def test_the_hours_between_kept_checkpoints_run_on_across_restarts(counter):
    estimator = counter.make(keep_checkpoint_max=1, keep_checkpoint_every_n_hours=1)
    # Each run is far shorter than an hour. The week's pause must not earn 168 kept checkpoints.
    for minutes in 25, 25, 25, 25, 25, 25, 7 * 24 * 60, 25, 25, 0:
        estimator.train(counter.endless, steps=1)
        tf.summary.FileWriterCache.clear()
        for path in list(counter.folder.iterdir()):
            earlier = path.stat().st_mtime - minutes * 60
            os.utime(path, (earlier, earlier))
            if path.name.startswith("events"):
                path.rename(path.with_name(f"events.out.tfevents.{earlier:.0f}.host"))
    assert counter.steps() == [4, 7, 8, 10]


def test_a_train_op_that_never_advances_the_step_is_pointed_out(counter, caplog):
    def model_fn(features, mode):
        return et.EstimatorSpec(mode, loss=tf.reduce_sum(features), train_op=tf.no_op())

    et.Estimator(model_fn, counter.folder).train(lambda: counter.endless().take(250), steps=1)
    assert caplog.text.count("leaves the global step at 0") == 1
