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
import transcription
from tests.tasks.commands import TASKS, when_logged
from transcription.cli import infer, transcribe
from transcription.models.runs import load_model

pytestmark = pytest.mark.parametrize("task", TASKS[:1], ids=["onsets_frames"])


def note_f1(text):
    return json.loads(text)["scores/note_f1"]


def test_tuned_thresholds_reach_the_best_and_a_running_evaluator(task, command, old_run):
    for folder in "train", "best":
        record = json.loads((old_run / folder / "run.json").read_text())
        record["hparams"]["predict_onset_threshold"] = 1.0  # It finds no notes.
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


def test_the_test_takes_a_bundled_model_by_the_flag_of_transcribe(command, tmp_path, capsys):
    command("score", tmp_path, "--model=fast")
    tested = json.loads((tmp_path / "test/metrics.json").read_text())
    flags = ["--model=fast", "--examples_path=pieces/a", f"--run_dir={tmp_path}/inferred"]
    assert infer.main(flags) == 0
    assert f"scores/frame_f1: {tested['scores/frame_f1']:f}" in capsys.readouterr().out
    assert "bundled/fast" in (tmp_path / "test/report.html").read_text()


def test_training_starts_from_the_bundled_model_that_is_named(command, tmp_path):
    quick = "--hparams=batch_size=1,transform_audio=false,keep_unlabelled=false"
    command("train", tmp_path, "--model=fast", quick, step=1)
    checkpoints = f"{tmp_path}/train/model.ckpt-0", load_model("fast").checkpoint
    started, source = (et.CheckpointArrays(x)["harmonic/stem/weights"] for x in checkpoints)
    assert (started == source).all()


@pytest.mark.parametrize(
    ("action", "flags", "cause"),
    [
        ("score", "--model=pianoo", "--model names bundled weights"),
        ("train", "--model=pianoo", "Did you mean 'piano'"),
        ("train", "--model=piano --warm_start_from=any", "not both"),
        ("follow", "--model=piano", "--mode=test"),
    ],
)
def test_a_bundled_model_is_never_mistaken_for_a_run(command, old_run, action, flags, cause):
    (line,) = command(action, old_run, *flags.split(), step=1, fails=True).err.splitlines()
    assert cause in line


def test_the_test_never_replaces_the_table_that_lists_its_data(task, released, tmp_path, capsys):
    table = shutil.copytree(released / "pieces", tmp_path / "test") / "pieces.csv"
    table.write_text(text := "audio_filename,midi_filename\na/1.wav,a/1.mid\n")
    assert task.main(task.words("score", tmp_path, "--model=fast", f"--examples_path={table}")) == 1
    assert str(table) in capsys.readouterr().err and table.read_text() == text


@pytest.fixture
def edited_export(released, tmp_path):
    """A copy of an export, whose `run.json` has the given hparams."""

    def edit(**hparams):
        folder = shutil.copytree(released / "exports/harmonic", tmp_path / "export")
        record = json.loads((folder / "run.json").read_text())
        record["hparams"] |= hparams
        (folder / "run.json").write_text(json.dumps(record))
        return folder

    return edit


def test_thresholds_edited_in_an_exports_record_are_honoured(task, edited_export):
    folder = edited_export(predict_onset_threshold=1)
    assert len(transcription.transcribe("pieces/a/1.wav", run_dir="exports/harmonic")) > 0
    for model in folder, folder / "model.onnx":
        assert len(transcription.transcribe("pieces/a/1.wav", run_dir=model)) == 0
    overridden = load_model(folder, hparams="predict_onset_threshold=0.25")
    assert overridden.hparams.predict_onset_threshold == 0.25


@pytest.mark.parametrize("name", ["channels", "predict_onsets_threshold"])
def test_any_other_edit_of_an_exports_record_is_refused(task, edited_export, name):
    with pytest.raises(et.UserError, match=rf"run\.json differs from model\.onnx in {name},"):
        load_model(edited_export(**{name: 1}))


def test_the_bundled_model_and_a_run_are_found_by_name_without_tensorflow(task, released):
    program = (
        "import sys; from transcription.models.runs import load_model\n"
        "assert load_model('bundled').checkpoint == load_model().checkpoint\n"
        f"assert load_model({str(released / 'runs/harmonic')!r}).hparams.channels == 8\n"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=Path(et.__file__).parents[1], check=True)
