"""Each of our models is a `Task`, so the promises of `test_runs.py` are theirs."""

import importlib
import json

import pytest

import estimator_trainer as et
from tests.tasks.commands import NOTATION, TASKS


@pytest.mark.parametrize("task", [*TASKS, NOTATION], ids=lambda task: task.name)
def test_a_task_trains_follows_and_tests_into_the_shared_layout(
    task, command, tmp_path, monkeypatch
):
    assert isinstance(importlib.import_module(task.module).TASK, et.Task)
    run, flags = tmp_path / "run", [task.save_flag.format(1), task.seed_flag.format(5)]
    flags += [task.keep_flag.format(2)] if task.keep_flag else []
    command("train", run, *task.new_model.split(), *flags, step=2)
    assert et.RunRecord.load(run / "train").seed == 5
    assert len(list(run.glob("train/*.index"))) == (2 if task.keep_flag else 3)

    cluster = {"cluster": {"chief": ["localhost:0"]}, "task": {"type": "evaluator", "index": 0}}
    with monkeypatch.context() as patch:
        patch.setenv("TF_CONFIG", json.dumps(cluster))
        command("train", run, step=2)
    assert "other data" in command("follow", run, data="b", fails=True).err

    words = task.words("score", run, f"--checkpoint_path={run}/best")
    if words[0] == "eval":
        words = ["test", *(word for word in words[1:] if not word.startswith("--timeout"))]
    assert task.main(words) == 0
    tested = json.loads((run / "test/metrics.json").read_text())
    assert tested == pytest.approx(json.loads((run / "eval/metrics.jsonl").read_text()), rel=1e-3)
    assert sorted(path.name for path in run.iterdir()) == ["best", "eval", "test", "train"]
