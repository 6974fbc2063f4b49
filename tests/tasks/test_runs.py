"""What `Task` promises of every run: nothing is lost, and nothing stale is reported."""

import dataclasses
import json
import os
import shutil
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

import estimator_trainer as et
from estimator_trainer.cli.command import Action
from examples.own_task import TASK
from tests.tasks.commands import when_logged


def steps_in(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in folder.glob("*.index"))


def scored_lines(run):
    return [json.loads(line) for line in (run / "eval/metrics.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def last_line(printed):
    return printed.err.splitlines()[-1]


@pytest.mark.parametrize(("name", "cause"), [("run?", "?"), ("r*", "*"), ("ru\\n1", "backslash")])
def test_a_name_that_is_a_pattern_is_refused(task, command, tmp_path, name, cause):
    printed = command("train", tmp_path / name, task.new_model, step=1, fails=True)
    assert f"the {cause}" in last_line(printed).replace("* or ?", cause)
    assert not os.listdir(tmp_path)


def test_a_warm_start_takes_a_runs_hparams_and_weights_but_not_its_step(command, followed):
    new, flags = followed.with_name("new"), [f"--warm_start_from={followed}"]
    command("train", new, *flags, "--hparams=learning_rate=0", step=1)
    assert et.RunRecord.load(new / "train").hparams["units"] == 16
    old, started = (et.CheckpointArrays(et.find_checkpoint(x / "train")) for x in (followed, new))
    weights = [name for name in old if name.endswith(("kernel", "weights"))]
    assert weights and all(np.array_equal(old[name], started[name]) for name in weights)
    assert started["global_step"] == 1
    refused = command(
        "train", new.with_name("other"), *flags, "--hparams=units=8", step=1, fails=True
    )
    assert "units was 16" in last_line(refused)


def test_a_warm_start_takes_statistics_that_are_not_trained(tmp_path):
    def model_fn(features, mode, params):
        seen = tf.compat.v1.get_variable("seen", initializer=0.0, trainable=False)
        step = tf.compat.v1.train.get_global_step()
        train_op = tf.group(seen.assign_add(1), step.assign_add(1))
        return et.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train_op)

    task = et.Task("counter", model_fn, lambda data: tf.constant(0))
    for name, flags in ("old", []), ("new", [f"--warm_start_from={tmp_path}/old"]):
        words = ["train", "--data=none", f"--run_dir={tmp_path / name}", "--max_steps=2", *flags]
        assert task.main(words) == 0
    assert et.CheckpointArrays(et.find_checkpoint(tmp_path / "new/train"))["seen"] == 4


def test_a_run_in_memory_stays_there(task, command, released):
    run, before = f"ram://runs/{task.name}", sorted(os.listdir(released))
    command("train", run, task.new_model, step=1)
    command("follow", run, "--timeout=20")
    with tf.io.gfile.GFile(f"{run}/eval/metrics.jsonl") as log:
        assert json.loads(log.read())["global_step"] == 1
    assert et.find_checkpoint(f"{run}/best").startswith("ram://")
    assert et.RunRecord.load(f"{run}/best")
    assert set(os.listdir(released)) == set(before)


def test_a_file_url_is_its_folder_and_a_second_result_is_announced(command, followed):
    (followed / "test").mkdir(exist_ok=True)
    figures, elsewhere = followed / "test" / "metrics.json", followed / "linked.json"
    figures.unlink(missing_ok=True)
    elsewhere.write_text("{}")
    figures.symlink_to(elsewhere)
    printed = command("score", f"file://{followed}", data="b")
    assert f"Replacing file://{figures}" in printed.err and not os.path.exists("file:")
    assert figures.is_symlink() and json.loads(elsewhere.read_text())["global_step"] == 4
    assert "Computing on the" in printed.err


def test_other_data_is_never_mixed_into_a_log_or_a_best_folder(command, followed):
    lines, best = scored_lines(followed), contents(followed / "best")
    assert "other data" in last_line(command("follow", followed, data="b", fails=True))
    assert scored_lines(followed) == lines
    (followed / "eval/metrics.jsonl").unlink()
    assert "best holds" in last_line(command("follow", followed, data="b", fails=True))
    assert contents(followed / "best") == best


def test_a_run_trained_again_to_the_same_step_is_scored_again(task, command, followed):
    (old,) = scored_lines(followed)
    for path in (followed / "train").iterdir():
        if path.is_file():
            path.unlink()
    command("train", followed, task.new_model, "--seed=6", step=4)
    printed = command("follow", followed)
    (new,) = scored_lines(followed)
    assert new["global_step"] == 4 and new["loss"] != old["loss"]
    assert f"loss: {new['loss']:f}" in printed.out.splitlines()
    assert json.loads((followed / "eval/superseded.jsonl").read_text()) == old


def test_a_second_evaluator_is_refused(task, command, tmp_path):
    waiting = threading.Event()
    words = task.words("follow", tmp_path, "--timeout=30")
    first = threading.Thread(target=task.main, args=[words])
    with et.claim_run(tmp_path / "train"), when_logged("Waiting for", waiting.set):
        first.start()
        assert waiting.wait(30)
        printed = command("follow", tmp_path, "--timeout=0.1", fails=True)
        time.sleep(0.1)  # The first must see this trainer, to end when it does.
    first.join()
    assert "Another evaluator" in last_line(printed)


def test_a_lower_number_of_checkpoints_holds_and_is_remembered(command, followed):
    printed = command("train", followed, "--checkpoints_to_keep=2", step=5)
    assert steps_in(followed / "train") == [4, 5] and "Keeping 2 of" in printed.err
    command("train", followed, step=6)
    assert steps_in(followed / "train") == [5, 6]
    printed = command("train", followed, "--checkpoints_to_keep=99999999999", step=7, fails=True)
    assert "99999999999" in last_line(printed) and steps_in(followed / "train") == [5, 6]


def test_the_best_is_not_replaced_by_a_worse_one_when_the_log_is_lost(command, tmp_path):
    command("train", tmp_path, "--seed=5", step=100)
    command("follow", tmp_path)
    for path in tmp_path / "eval/metrics.jsonl", *tmp_path.glob("train/model.ckpt-100.*"):
        path.unlink()
    command("follow", tmp_path)
    assert scored_lines(tmp_path)[0]["global_step"] == 0
    assert steps_in(tmp_path / "best") == [100]


def test_a_trainer_never_writes_into_the_run_that_took_its_folders_name(command, followed):
    def start_another_run():
        followed.rename(followed.with_name("moved"))
        (followed / "train").mkdir(parents=True)

    with when_logged("Saved the checkpoint", start_another_run):
        printed = command("train", followed, "--save_checkpoint_steps=1", step=7, fails=True)
    assert "was moved" in last_line(printed) and not contents(followed)
    assert steps_in(followed.with_name("moved") / "train")[-1] == 5


def test_hparams_and_seed_are_stored_only_with_a_checkpoint_that_used_them(command, followed):
    record = followed / "train" / "run.json"
    stored = record.read_text()
    command("train", followed, "--hparams=learning_rate=0.5", step=4)  # It has ended there already.
    assert record.read_text() == stored
    flags = "--hparams=learning_rate=1e30", "--save_checkpoint_steps=1000"
    printed = command("train", followed, *flags, step=30, fails=True)
    assert "NaN" in last_line(printed) and record.read_text() == stored
    assert json.loads(stored)["seed"] == 5


def test_an_empty_name_for_the_run_is_refused(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for action in "train", "score":
        printed = command(action, "", step=1, fails=True)
        assert " is empty" in printed.err or " is required" in printed.err


def test_another_tasks_run_is_refused(command, released, tmp_path):
    run = shutil.copytree(released / "runs/speech", tmp_path / "run")
    before = contents(run)
    for action in "train", "follow", "score":
        assert "are not of" in last_line(command(action, run, step=99, fails=True))
    assert contents(run) == before


def test_the_evaluator_and_the_test_agree(command, tmp_path):
    command("train", tmp_path, "--hparams=units=16", step=200)
    followed = command("follow", tmp_path).out
    assert followed == command("score", tmp_path, f"--checkpoint_path={tmp_path}/best").out
    assert json.loads((tmp_path / "test/metrics.json").read_text())["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("action", "hparams", "cause"),
    [
        ("train", "units=8", "units was 16, now 8"),
        ("score", "units=8", "units was 16, now 8"),
        ("follow", "unit=8", "Did you mean 'units'"),
    ],
)
def test_hparams_that_do_not_fit_are_refused(command, followed, action, hparams, cause):
    assert cause in command(action, followed, f"--hparams={hparams}", step=5, fails=True).err


def test_other_hparams_are_logged_and_stored(command, followed):
    printed = command("train", followed, "--hparams=learning_rate=0.2", step=5)
    assert "learning_rate was 0.01, now 0.2" in printed.err
    assert et.RunRecord.load(followed / "train").hparams["learning_rate"] == 0.2


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_record_is_named(command, followed, text):
    (followed / "train/run.json").write_text(text)
    assert "run.json" in last_line(command("score", followed, fails=True))


def test_the_seed_that_a_run_drew_repeats_it(command, tmp_path):
    command("train", tmp_path / "run", step=3)
    command("train", tmp_path / "run", step=6)
    seed = et.RunRecord.load(tmp_path / "run/train").seed
    command("train", tmp_path / "again", f"--seed={seed}", step=6)
    resumed, again = (
        tf.train.load_variable(et.find_checkpoint(tmp_path / name / "train"), "logits/kernel")
        for name in ("run", "again")
    )
    np.testing.assert_allclose(resumed, again, rtol=1e-5)


def test_keeping_all_checkpoints_is_remembered_and_all_can_become_few(command, tmp_path):
    command("train", tmp_path, "--save_checkpoint_steps=1", "--checkpoints_to_keep=0", step=7)
    command("train", tmp_path, "--num_steps=1", step=99)
    assert steps_in(tmp_path / "train") == list(range(9))
    command("train", tmp_path, "--checkpoints_to_keep=2", step=9)
    assert steps_in(tmp_path / "train") == [8, 9]


def test_a_renamed_or_retired_hparam_is_migrated(task, followed):
    record = et.RunRecord.load(followed / "train")
    hparams = {**record.hparams, "width": 16, "momentum": 0.9}
    del hparams["units"]
    dataclasses.replace(record, hparams=hparams).write(followed / "train")
    renamed = {"width": "units", "momentum": None, "batch": "batch_size"}
    words = task.words("score", followed, "--hparams=width=16,batch=7")
    assert dataclasses.replace(TASK, renamed=renamed).main(words) == 0


def test_a_run_that_is_deleted_and_trained_again_in_one_process_has_summaries(command, tmp_path):
    for _ in range(2):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        command("train", tmp_path / "run", step=1)
        command("score", tmp_path / "run")
        for name in "train", "test":
            assert "loss" in et.summaries.read_metrics(str(tmp_path / "run" / name))[1]


def test_a_subclass_adds_an_action_and_keeps_the_others(task, followed, capsys):
    class WithSteps(et.Task):
        def actions(self):
            def add_flags(flags):
                flags.path("run_dir", None, "The run.")

            return super().actions() | {"step": Action("Prints the step.", add_flags, self.step)}

        def step(self, args):
            print(et.checkpoint_step(self.open_run(args).checkpoint().checkpoint))

    mine = WithSteps(**vars(TASK))
    assert mine.main(["step", f"--run_dir={followed}"]) == 0 and capsys.readouterr().out == "4\n"
    assert mine.main(task.words("score", followed)) == 0


def test_a_subclass_with_its_own_fit_refuses_a_warm_start(task, tmp_path, capsys):
    class OwnFit(et.Task):
        def fit(self, args, run):
            print("fitted")

    mine = OwnFit(**vars(TASK))
    assert mine.main(task.words("train", tmp_path, step=1)) == 0
    assert mine.main(task.words("train", tmp_path, "--warm_start_from=R", step=1)) == 1
    printed = capsys.readouterr()
    assert printed.out == "fitted\n" and "Unknown flag --warm_start_from" in printed.err


def test_a_subclass_may_declare_a_standard_flag_again(capsys):
    class OwnFlags(et.Task):
        def actions(self):
            summary, standard_flags, _ = super().actions()["train"]

            def add_flags(flags):
                standard_flags(flags)
                flags.integer("warm_start_from", 0, "A step.")
                flags.choice("data", "digits", ["digits", "letters"], "A data set.")

            return {"train": Action(summary, add_flags, self.show)}

        def show(self, args):
            print(args.warm_start_from + 1, args.data)

    assert OwnFlags("mine").main(["train", "--run_dir=R", "--warm_start_from=7"]) == 0
    assert capsys.readouterr().out == "8 digits\n"
