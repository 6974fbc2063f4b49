"""What only transcription has: tuned thresholds, named evaluations and a bundled model."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import estimator_trainer as et
from tests.tasks.commands import TASKS, when_logged
from transcription.cli import transcribe

pytestmark = pytest.mark.parametrize("task", TASKS[:1], ids=["onsets_frames"], indirect=True)


def note_f1(text):
    return json.loads(text)["scores/note_f1"]


def test_tuned_thresholds_reach_the_best_and_a_running_evaluator(task, command, old_run):
    for folder in "train", "best":
        record = json.loads((old_run / folder / "run.json").read_text())
        record["hparams"]["predict_onset_threshold"] = 1.0  # It hears nothing.
        (old_run / folder / "run.json").write_text(json.dumps(record))
    shutil.rmtree(old_run / "eval")
    log, is_idle = old_run / "eval/metrics.jsonl", threading.Event()
    with ThreadPoolExecutor() as pool, when_logged("Watching", is_idle.set):
        with et.claim_run(old_run / "train"):
            evaluator = pool.submit(task.main, task.words("follow", old_run))
            assert is_idle.wait(60) and note_f1(log.read_text()) == 0
            command("train", old_run, "--eval_examples_path=pieces/a", step=1)
        assert evaluator.result() == 0
    assert et.RunRecord.load(old_run / "best") == et.RunRecord.load(old_run / "train")
    command("score", old_run, f"--checkpoint_path={old_run}/best", "--test_name=best")
    tested = note_f1((old_run / "test_best/metrics.json").read_text())
    assert note_f1(log.read_text()) == tested > 0.5
    assert (
        json.loads((old_run / "best/best.json").read_text())["figures"]["scores/note_f1"] == tested
    )


def test_evaluators_whose_folders_end_alike_keep_their_own_best(command, old_run):
    command("follow", old_run, "--eval_dir=maps/val", data="a")
    command("follow", old_run, "--eval_dir=maestro/val", data="b")
    assert {path.name for path in old_run.glob("best_*")} == {"best_maps_val", "best_maestro_val"}


@pytest.mark.parametrize("flag", ["run_dir", "model_dir", "checkpoint_path"])
def test_an_empty_name_does_not_mean_the_bundled_model(task, flag, tmp_path, capsys):
    assert transcribe.main([f"--{flag}=", f"--output_dir={tmp_path}", "pieces/a/1.wav"]) == 1
    assert f"--{flag} is empty" in capsys.readouterr().err


def test_the_bundled_model_and_a_run_are_found_by_name_without_tensorflow(task, released):
    program = (
        "import sys; from transcription.models.runs import load_model\n"
        "assert load_model('bundled').checkpoint == load_model().checkpoint\n"
        f"assert load_model({str(released / 'runs/harmonic')!r}).hparams.channels == 8\n"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=Path(et.__file__).parents[1], check=True)
