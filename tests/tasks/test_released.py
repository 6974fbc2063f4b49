"""What each release stored still opens, scores the same and resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
import soundfile
import tensorflow as tf

import estimator_trainer as et
from estimator_trainer.recipes.embeddings.teachers import load_teacher
from tests.tasks.commands import HARMONIC, TASKS
from transcription.cli import compare, score, transcribe
from transcription.models.runs import load_model
from transcription.transcriber import Transcriber

only_latest = pytest.mark.parametrize("released", ["5ae4005"], indirect=True)


@pytest.fixture(params=["29365cc", "5ae4005"])
def released(releases, request):
    return releases / request.param


def notes_in(path):
    """A row for each note: onset, offset, pitch and velocity."""
    notes = pretty_midi.PrettyMIDI(str(path)).instruments[0].notes
    return np.array(sorted((x.start, x.end, x.pitch, x.velocity) for x in notes))


@pytest.mark.parametrize("task", [*TASKS, HARMONIC], ids=lambda task: task.name)
def test_a_run_scores_the_same_on_its_records_and_resumes(task, command, old_run, released):
    expected = json.loads((released / f"runs/{task.name}.json").read_text())
    step, (stored_best,) = expected["global_step"], old_run.rglob("best/*.index")
    # Without this note of what has been scored, the evaluator computes the figures again.
    (old_run / "eval/scored.json").unlink(missing_ok=True)
    command("follow", old_run)
    figures = json.loads((old_run / "eval/metrics.jsonl").read_text())
    if task is HARMONIC:  # Its loss has gained terms.
        expected = {name: x for name, x in expected.items() if name.startswith("scores/")}
    expected = {name: x for name, x in expected.items() if "pedal" not in name}  # There is none.
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert list(old_run.rglob("best/*.index")) == [old_run / "best" / stored_best.name]

    train_dir = et.Run(task.name, old_run).train_dir
    stored, before = et.RunRecord.load(train_dir), tf.train.load_checkpoint(train_dir)
    log = command("train", old_run, task.rate_flag.format(1e-9), step=step + 1).err
    after = tf.train.load_checkpoint(train_dir)
    assert after.get_tensor("global_step") == step + 1
    assert et.RunRecord.load(train_dir).config == stored.config
    shapes = before.get_variable_to_shape_map()
    weights = [name for name in shapes if name.endswith(("kernel", "weights"))]
    if (task, released.name) == (HARMONIC, "29365cc"):
        # The migration widens the stem and the output layers, whose optimizer starts afresh.
        weights = [x for x in weights if after.get_tensor(x).shape == tuple(shapes[x])]
    else:
        assert "freshly initialised" not in log
    assert weights
    for name in weights:
        np.testing.assert_allclose(after.get_tensor(name), before.get_tensor(name), atol=2e-4)


@only_latest
@pytest.mark.parametrize("task", TASKS[2:3], ids=["distillation"])
def test_an_evaluators_scores_are_known_and_its_best_moves_beside_them(task, command, old_run):
    files = {path.name: path.read_bytes() for path in (old_run / "eval/best").iterdir()}
    log = (old_run / "eval/metrics.jsonl").read_text()
    assert f"moved from {old_run}/eval/best" in command("follow", old_run).err
    assert {path.name: path.read_bytes() for path in (old_run / "best").iterdir()} == files
    assert (old_run / "eval/metrics.jsonl").read_text() == log
    assert not list((old_run / "eval").glob("events.*"))  # Nothing was scored again.


def test_an_exported_student_is_still_a_teacher():
    audio = soundfile.read("pieces/a/1.wav", dtype="float32")[0][None, :16000]
    embedding = load_teacher("exports/student/saved_model", "embedding")(audio)
    np.testing.assert_allclose(embedding, np.load("exports/embedding.npy"), rtol=1e-4)


def test_a_tflite_export_gives_its_runs_notes():
    model = load_model("runs/harmonic")
    run_export = tf.lite.Interpreter("exports/harmonic/model.tflite").get_signature_runner()
    outputs = run_export(audio=soundfile.read("pieces/a/1.wav", dtype="float32")[0])
    with Transcriber(model) as transcriber:
        expected = transcriber.transcribe("pieces/a/1.wav")
    notes = model.family().notes([outputs])
    assert len(notes) and notes.pitches.tolist() == expected.pitches.tolist()
    np.testing.assert_allclose(notes.onset_secs, expected.onset_secs, atol=2e-3)


@pytest.mark.parametrize(
    ("released", "model"),
    [
        ("29365cc", "runs/harmonic"),
        ("29365cc", "../5ae4005/exports/29365cc"),
        ("5ae4005", "runs/harmonic"),
        ("5ae4005", "exports/harmonic"),
    ],
    indirect=["released"],
)
def test_a_run_and_its_onnx_export_give_the_notes_that_they_gave(model, tmp_path):
    assert transcribe.main([f"--run_dir={model}", f"--output_dir={tmp_path}", "pieces/a"]) == 0
    for name in "1.mid", "2.mid":
        now, then = notes_in(tmp_path / name), notes_in(f"results/{name}")
        np.testing.assert_allclose(now, then, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("released", "task"), [("29365cc", HARMONIC)], indirect=["released"])
def test_a_run_of_the_first_harmonic_network_starts_a_new_one(task, command, tmp_path):
    command("train", tmp_path, "--warm_start_from=runs/harmonic", step=1)
    start = f"--checkpoint_path={tmp_path}/train/model.ckpt-0"
    assert transcribe.main([start, f"--output_dir={tmp_path}", "pieces/a/1.wav"]) == 0
    np.testing.assert_allclose(notes_in(tmp_path / "1.mid"), notes_in("results/1.mid"), atol=2e-3)


def test_a_results_folder_scores_as_its_run_did(tmp_path):
    flags = ["--examples_path=pieces/a", "--midi_dir=results", f"--output_dir={tmp_path}"]
    assert score.main(flags) == 0
    scored = json.loads((tmp_path / "metrics.json").read_text())
    expected = json.loads(Path("runs/harmonic.json").read_text())
    for name in "scores/note_f1", "scores/note_with_offsets_f1":
        assert scored[name] == pytest.approx(expected[name]) and expected[name] > 0.5


@only_latest
def test_results_are_still_known_as_ours_and_are_replaced(tmp_path):
    for name in "pieces", "results":
        shutil.copytree(name, tmp_path / name)
    flags = ["--run_dir=runs/harmonic", f"--output_dir={tmp_path}/results", f"{tmp_path}/pieces/a"]
    assert transcribe.main([*flags, "--min_pitch=61"]) == 0
    assert sorted(path.name for path in tmp_path.glob("results/*.mid*")) == ["1.mid", "2.mid"]
    assert 60 not in notes_in(tmp_path / "results/1.mid")[:, 2]


@only_latest
def test_the_folders_of_two_tests_are_compared(capsys):
    assert compare.main(["runs/harmonic/test", "runs/onsets_frames/test"]) == 0
    expected = json.loads(Path("runs/harmonic.json").read_text())["scores/note_with_offsets_f1"]
    assert f"{expected:.3f}" in capsys.readouterr().out
