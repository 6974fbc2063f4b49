"""The model in examples/own_model, through every command."""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pretty_midi
import pytest

from estimator_trainer import UserError
from transcription.cli import export, train, transcribe
from transcription.models.configs import choose_config, get_config
from transcription.models.runs import load_model

EXAMPLE = Path(__file__).parents[3] / "examples/own_model"
# In a process of its own, because naming a module adds to sys.path.
COMMANDS = """
import sys
import numpy as np, soundfile, tensorflow as tf
import transcription
from transcription.cli import export, infer, train, transcribe
from transcription.models.runs import load_model

example, data = sys.argv[1:]
config, pieces = f"--config={example}/small_model.py:CONFIG", f"--examples_path={data}"
for main, *flags in [
    (train.main, pieces, "--run_dir=R", "--num_steps=200", "--seed=1", "--hparams=units=32"),
    (train.main, pieces, "--run_dir=R", "--num_steps=1", f"--eval_examples_path={data}"),
    (train.main, pieces, "--run_dir=R", "--mode=eval", "--stop_when_trained"),
    (train.main, pieces, "--run_dir=R", "--mode=test"),
    (transcribe.main, "--run_dir=R", "--output_dir=midi", data),
    (infer.main, pieces, "--acoustic_run_dir=R", "--output_dir=inferred"),
    (export.main, "--run_dir=R", "--output_dir=exported"),
]:
    assert main([config, *flags]) == 0, flags

notes = transcription.transcribe(f"{data}/a.wav", run_dir="R", config="small_model:CONFIG")
notes.write_midi("from_python.mid")
samples = soundfile.read(f"{data}/a.wav", dtype="float32")[0]
outputs = tf.lite.Interpreter("exported/model.tflite").get_signature_runner()(audio=samples)
np.testing.assert_equal(load_model("R").family().notes([outputs]).pitches, notes.pitches)
"""


def python(program, folder, *arguments):
    command = [sys.executable, "-P", "-c", program, *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def work(tmp_path_factory, tone_pairs):
    folder = tmp_path_factory.mktemp("own")
    python(COMMANDS, folder, EXAMPLE, tone_pairs)
    return folder


def test_it_learns_and_every_command_agrees(work):
    tested = json.loads((work / "R/test/metrics.json").read_text())
    followed = json.loads((work / "R/eval/metrics.jsonl").read_text().splitlines()[-1])
    assert tested["scores/note_f1"] == pytest.approx(followed["scores/note_f1"])
    assert tested["scores/note_f1"] > 0.9
    (inferred,) = (work / "inferred").glob("*a.wav.mid")
    paths = work / "midi/a.mid", work / "from_python.mid", inferred
    notes = (pretty_midi.PrettyMIDI(str(path)).instruments[0].notes for path in paths)
    assert len({tuple((x.start, x.end, x.pitch, x.velocity) for x in each) for each in notes}) == 1


def test_its_run_asks_for_the_config_unless_that_is_installed(work, tmp_path):
    with pytest.raises(UserError, match=r"'small'.*--config=MODULE:VARIABLE"):
        load_model(work / "R")
    site = shutil.copytree(EXAMPLE, tmp_path / "site")
    (site / "small-1.dist-info").mkdir()
    (site / "small-1.dist-info/METADATA").write_text("Name: small\nVersion: 1\n")
    entry_points = "[transcription.configs]\nsmall = small_model:CONFIG\n"
    (site / "small-1.dist-info/entry_points.txt").write_text(entry_points)
    program = (
        "import sys; sys.path.append(sys.argv[1])\n"
        "from transcription.models.runs import load_model\n"
        "print(load_model('R').hparams.units)"
    )
    assert python(program, work, site) == "32\n"


def test_an_own_graph_on_one_of_our_families_does_not_claim_our_checkpoints():
    from transcription.models.graph import FamilyGraph

    class OtherGraph(FamilyGraph):
        network = losses = None

    ours = get_config("harmonic")
    mine = dataclasses.replace(ours, name="mine", graph=OtherGraph)
    checkpoint = load_model("fast").checkpoint
    assert ours.recognise(checkpoint, preferred=False)["dilations"] == [1, 2, 1, 4, 8]
    assert mine.recognise(checkpoint, preferred=True) is None


def test_a_module_is_found_in_the_working_directory():
    program = (
        "from transcription.models.configs import choose_config\n"
        "print(choose_config('small_model:CONFIG').name)"
    )
    assert python(program, EXAMPLE) == "small\n"


@pytest.mark.parametrize("name", ["planted:CONFIG", "planted.py:CONFIG", "planted"])
def test_opening_a_run_imports_nothing_that_it_merely_names(
    tiny_run, tone_pairs, tmp_path, monkeypatch, name
):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    record = json.loads((run / "train/run.json").read_text())
    (run / "train/run.json").write_text(json.dumps(record | {"config": name}))
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for main, flags in [
        (transcribe.main, ["planted.py"]),
        (train.main, [f"--examples_path={tone_pairs}", "--num_steps=1"]),
        (export.main, ["--output_dir=out"]),
    ]:
        assert main([f"--run_dir={run}", *flags]) == 1
    with pytest.raises(UserError, match="planted"):
        load_model(run)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("no_such_module:CONFIG", "No module named 'no_such_module'"),
        ("no/such/file.py:CONFIG", "does not exist"),
        ("json:CONFIG", "json has no Config named 'CONFIG'"),
        ("a b:CONFIG", "neither a module's name nor"),
    ],
)
def test_a_config_that_cannot_be_found_is_explained(choice, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(UserError, match=message):
        choose_config(choice)
