"""The example of a newcomer's task, through its three commands."""

import dataclasses
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et

EXAMPLE = Path(__file__).parents[3] / "examples/own_task.py"
TASK = runpy.run_path(str(EXAMPLE))["TASK"]


@pytest.fixture
def command(tmp_path, capsys):
    """Runs an action on points whose class is the sign of x * y. Gives what it printed."""
    points = np.random.default_rng(0).normal(size=(400, 2))
    table = np.column_stack([points, points.prod(axis=1) > 0])
    np.savetxt(tmp_path / "data.csv", table, delimiter=",")

    def run(action, *flags, task=TASK, name="run", status=0):
        words = [action, f"--data={tmp_path}/data.csv", f"--run_dir={tmp_path / name}", *flags]
        assert task.main(words) == status
        return capsys.readouterr()

    return run


def steps_in(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in folder.glob("*.index"))


def test_the_example_is_short_and_its_commands_agree(command, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 80
    command("train", "--max_steps=200", "--hparams=units=16")
    followed = command("evaluate", "--stop_when_trained").out
    tested = command("test", f"--checkpoint_path={tmp_path}/run/best").out
    assert followed == tested
    assert json.loads((tmp_path / "run/test/metrics.json").read_text())["accuracy"] > 0.9
    assert "units was 16, now 8" in command("test", "--hparams=units=8", status=1).err
    assert "Did you mean 'units'" in command("evaluate", "--hparams=unit=8", status=1).err


def test_the_seed_that_a_run_drew_repeats_it(command, tmp_path):
    command("train", "--max_steps=3")
    command("train", "--max_steps=6")
    seed = et.RunRecord.load(tmp_path / "run/train").seed
    command("train", "--max_steps=6", f"--seed={seed}", name="again")
    resumed, again = (
        tf.train.load_variable(et.find_checkpoint(tmp_path / name / "train"), "logits/kernel")
        for name in ("run", "again")
    )
    np.testing.assert_allclose(resumed, again, rtol=1e-5)


def test_a_number_to_keep_above_the_default_is_remembered_and_all_can_become_few(command, tmp_path):
    command("train", "--num_steps=7", "--save_checkpoint_steps=1", "--checkpoints_to_keep=0")
    command("train", "--num_steps=1")
    assert steps_in(tmp_path / "run/train") == list(range(9))
    command("train", "--num_steps=1", "--checkpoints_to_keep=2")
    assert steps_in(tmp_path / "run/train") == [8, 9]


def test_a_renamed_or_retired_hparam_is_migrated(command, tmp_path):
    command("train", "--max_steps=1", "--hparams=units=4")
    record = et.RunRecord.load(tmp_path / "run/train")
    hparams = {**record.hparams, "width": 4, "momentum": 0.9}
    del hparams["units"]
    dataclasses.replace(record, hparams=hparams).write(tmp_path / "run/train")
    command("test", task=dataclasses.replace(TASK, renamed={"width": "units", "momentum": None}))


def test_a_run_that_is_deleted_and_trained_again_in_one_process_has_summaries(command, tmp_path):
    for _ in range(2):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        command("train", "--max_steps=1")
        command("test")
        for name in "train", "test":
            assert "loss" in et.summaries.read_metrics(str(tmp_path / "run" / name))[1]


def test_a_clusters_evaluator_task_follows_the_run(command, tmp_path, monkeypatch):
    command("train", "--max_steps=1")
    cluster = {"cluster": {"chief": ["localhost:0"]}, "task": {"type": "evaluator", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    assert "global_step: 1.0" in command("train").out
    assert steps_in(tmp_path / "run/best") == [1]
