"""Every task treats its run's folder alike: nothing is lost, and nothing stale is reported."""

import json
import os
import shutil
import threading
import time

import pytest
import tensorflow as tf

import estimator_trainer as et
from tests.tasks.commands import TASKS, when_logged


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
    printed = command("train", tmp_path / name, *task.new_model.split(), step=1, fails=True)
    assert f"the {cause}" in last_line(printed).replace("* or ?", cause)
    assert not os.listdir(tmp_path)


def test_a_run_in_memory_stays_there(task, command, released):
    run, before = f"ram://runs/{task.name}", sorted(os.listdir(released))
    command("train", run, *task.new_model.split(), step=1)
    command("follow", run, "--timeout=20")
    with tf.io.gfile.GFile(f"{run}/eval/metrics.jsonl") as log:
        assert json.loads(log.read())["global_step"] == 1
    assert et.find_checkpoint(f"{run}/{task.best_dir}").startswith("ram://")
    assert et.RunRecord.load(f"{run}/{task.best_dir}")
    assert set(os.listdir(released)) <= {*before, "generators"}


def test_a_file_url_is_its_folder_and_a_second_result_is_announced(task, command, followed):
    (followed / task.score_dir).mkdir(exist_ok=True)
    figures, elsewhere = followed / task.score_dir / "metrics.json", followed / "linked.json"
    figures.unlink(missing_ok=True)
    elsewhere.write_text("{}")
    figures.symlink_to(elsewhere)
    printed = command("score", f"file://{followed}", data="b")
    assert f"Replacing file://{figures}" in printed.err and not os.path.exists("file:")
    assert figures.is_symlink() and json.loads(elsewhere.read_text())["global_step"] == 4
    assert "Computing on the" in printed.err


def test_other_data_is_never_mixed_into_a_log_or_a_best_folder(task, command, followed):
    lines, best = scored_lines(followed), contents(followed / task.best_dir)
    assert "other data" in last_line(command("follow", followed, data="b", fails=True))
    assert scored_lines(followed) == lines
    (followed / "eval/metrics.jsonl").unlink()
    assert "best holds" in last_line(command("follow", followed, data="b", fails=True))
    assert contents(followed / task.best_dir) == best


def test_a_run_trained_again_to_the_same_step_is_scored_again(task, command, followed):
    (old,) = scored_lines(followed)
    for path in (followed / task.train_dir).iterdir():
        if path.is_file():
            path.unlink()
    command("train", followed, *task.new_model.split(), task.seed_flag.format(6), step=4)
    printed = command("follow", followed)
    (new,) = scored_lines(followed)
    assert new["global_step"] == 4 and new["loss"] != old["loss"]
    assert f"loss: {new['loss']:f}" in printed.out.splitlines()
    assert json.loads((followed / "eval/superseded.jsonl").read_text()) == old


def test_a_second_evaluator_is_refused(task, command, tmp_path):
    waiting = threading.Event()
    words = task.words("follow", tmp_path, "--timeout=30")
    first = threading.Thread(target=task.main, args=[words])
    with et.claim_run(tmp_path / task.train_dir), when_logged("Waiting for", waiting.set):
        first.start()
        assert waiting.wait(30)
        printed = command("follow", tmp_path, "--timeout=0.1", fails=True)
        time.sleep(0.1)  # The first must see this trainer, to end when it does.
    first.join()
    assert "Another evaluator" in last_line(printed)


@pytest.mark.parametrize(
    "task", [task for task in TASKS if task.keep_flag], ids=lambda task: task.name, indirect=True
)
def test_a_lower_number_of_checkpoints_holds_and_is_remembered(task, command, followed):
    printed = command("train", followed, task.keep_flag.format(2), step=5)
    assert steps_in(followed / task.train_dir) == [4, 5] and "Keeping 2 of" in printed.err
    command("train", followed, step=6)
    assert steps_in(followed / task.train_dir) == [5, 6]
    printed = command("train", followed, task.keep_flag.format(99999999999), step=7, fails=True)
    assert "99999999999" in last_line(printed) and steps_in(followed / task.train_dir) == [5, 6]


def test_the_best_is_not_replaced_by_a_worse_one_when_the_log_is_lost(task, command, followed):
    (followed / "eval/metrics.jsonl").unlink()
    for path in (followed / task.train_dir).glob("model.ckpt-[1-4].*"):
        path.unlink()
    command("follow", followed)
    assert scored_lines(followed)[0]["global_step"] == 0
    assert steps_in(followed / task.best_dir) == [4]


def test_a_trainer_never_writes_into_the_run_that_took_its_folders_name(task, command, followed):
    def start_another_run():
        followed.rename(followed.with_name("moved"))
        (followed / task.train_dir).mkdir(parents=True)

    with when_logged("Saved the checkpoint", start_another_run):
        printed = command("train", followed, task.save_flag.format(1), step=7, fails=True)
    assert "was moved" in last_line(printed) and not contents(followed)
    assert steps_in(followed.with_name("moved") / task.train_dir)[-1] == 5


def test_hparams_and_seed_are_stored_only_with_a_checkpoint_that_used_them(task, command, followed):
    record = followed / task.train_dir / "run.json"
    stored = record.read_text()
    command("train", followed, task.rate_flag.format(0.5), step=4)  # It has ended there already.
    assert record.read_text() == stored
    flags = task.rate_flag.format(1e30), task.save_flag.format(1000)
    printed = command("train", followed, *flags, step=30, fails=True)
    assert "NaN" in last_line(printed) and record.read_text() == stored
    assert json.loads(stored)["seed"] == 5


def test_an_empty_name_for_the_run_is_refused(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for action in "train", "score":
        printed = command(action, "", step=1, fails=True)
        assert " is empty" in printed.err or " is required" in printed.err


def test_another_tasks_run_is_refused(task, command, released, tmp_path):
    other = TASKS[TASKS.index(task) - 1]
    run = shutil.copytree(released / "runs" / other.name, tmp_path / "run")
    before = contents(run)
    for action in "train", "score":
        assert "are not of" in last_line(command(action, run, step=99, fails=True))
    assert contents(run) == before
