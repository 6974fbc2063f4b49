"""What release 0.1 offered still works, and what it stored still opens."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tensorflow as tf

import estimator_trainer as et
from estimator_trainer.recipes.embeddings.teachers import load_teacher
from tests.tasks import public_api
from tests.tasks.commands import HARMONIC, TASKS
from transcription.models.runs import load_model
from transcription.transcriber import Transcriber

RELEASED = json.loads(Path(__file__).with_name("released_api.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
every_model = pytest.mark.parametrize(
    "task", [*TASKS, HARMONIC], ids=lambda task: task.name, indirect=True
)


def broken_calls(old, new):
    """The ways in which a call that suited the `old` parameters no longer means the same."""
    old_names, now = {name for name, _, _ in old}, {name: rest for name, *rest in new}
    positions = [[name for name, kind, _ in each if kind in POSITIONAL] for each in (old, new)]
    if positions[1][: len(positions[0])] != positions[0]:
        yield "the order has changed"
    for name, kind, default in old:
        if name not in now:
            yield f"{name} has gone"
        elif kind != now[name][0] and now[name][0] != "POSITIONAL_OR_KEYWORD":
            yield f"{name} is passed in another way"
        elif default != "required" and now[name][1] not in (default, None):
            yield f"{name} has another default"
    for name, kind, default in new:
        if name not in old_names and default == "required" and not kind.startswith("VAR_"):
            yield f"{name} is new, and required"


def test_every_public_name_takes_the_calls_that_it_took():
    names = {name: old for name, old in RELEASED.items() if ":" in name}
    assert len(names) > 200
    broken = {
        name: list(broken_calls(old, public_api.parameters_of(name))) for name, old in names.items()
    }
    assert {name: ways for name, ways in broken.items() if ways} == {}


def test_every_command_has_the_flags_that_it_had():
    flags = public_api.command_flags()
    assert all(RELEASED[command] for command in flags)
    lost = {command: set(RELEASED[command]) - set(now) for command, now in flags.items()}
    assert {command: names for command, names in lost.items() if names} == {}


@pytest.mark.parametrize(
    "module",
    [
        *(f"estimator_trainer.{name}" for name in ("audio.decode", "audio.spectrogram")),
        *(f"transcription.{name}" for name in ("data.midi_writer", "models.configs", "report")),
        *(f"transcription.{name}" for name in ("metrics", "synthesis.piano", "synthesis.dataset")),
    ],
)
def test_a_released_import_path_is_still_there(module):
    assert importlib.import_module(module).__all__


@every_model
def test_a_released_run_scores_the_same_and_resumes(task, command, old_run, released):
    expected = json.loads((released / f"runs/{task.name}.json").read_text())
    command("follow", old_run)
    (line,) = (old_run / "eval/metrics.jsonl").read_text().splitlines()
    figures = json.loads(line)
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)

    step, stored = expected["global_step"], et.RunRecord.load(old_run / task.train_dir)
    before = tf.train.load_checkpoint(et.find_checkpoint(old_run / task.train_dir))
    log = command("train", old_run, task.rate_flag.format(1e-9), step=step + 1).err
    assert "freshly initialised" not in log
    after = tf.train.load_checkpoint(et.find_checkpoint(old_run / task.train_dir))
    assert after.get_variable_to_shape_map() == before.get_variable_to_shape_map()
    assert after.get_tensor("global_step") == step + 1
    weights = [n for n in before.get_variable_to_shape_map() if n.endswith(("kernel", "weights"))]
    assert weights and et.RunRecord.load(old_run / task.train_dir).config == stored.config
    for name in weights:
        np.testing.assert_allclose(after.get_tensor(name), before.get_tensor(name), atol=2e-4)


def test_a_released_student_is_still_a_teacher():
    audio = soundfile.read("pieces/a/1.wav", dtype="float32")[0][None, :16000]
    embedding = load_teacher("exports/student/saved_model", "embedding")(audio)
    np.testing.assert_allclose(embedding, np.load("exports/embedding.npy"), rtol=1e-4)


def test_a_released_export_gives_its_runs_notes(tmp_path):
    model = load_model(shutil.copytree("runs/harmonic", tmp_path / "run"))
    assert et.RunRecord.load("exports/harmonic").hparams.items() <= model.hparams.values().items()
    run_export = tf.lite.Interpreter("exports/harmonic/model.tflite").get_signature_runner()
    outputs = run_export(audio=soundfile.read("pieces/a/1.wav", dtype="float32")[0])
    with Transcriber(model) as transcriber:
        expected = transcriber.transcribe("pieces/a/1.wav")
    notes = model.family().notes([outputs])
    assert len(notes) and notes.pitches.tolist() == expected.pitches.tolist()
    np.testing.assert_allclose(notes.onset_secs, expected.onset_secs, atol=2e-3)
