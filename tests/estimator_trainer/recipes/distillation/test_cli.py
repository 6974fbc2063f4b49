import functools
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.data.examples import ExampleFiles
from estimator_trainer.recipes.distillation.cli import main
from estimator_trainer.recipes.distillation.model_fn import model_fn
from estimator_trainer.recipes.embeddings.teachers import load_teacher

DEBUG = {"ms": "debug", "bd": 4, "output_dimension": 512, "tbs": 4}


@pytest.fixture
def distill(command):
    return functools.partial(command, main)


@pytest.fixture(scope="module")
def modes(tones, teacher, tmp_path_factory):
    """The input flags of each mode, on records that one command has written."""
    folder = tmp_path_factory.mktemp("records")
    flags = [f"--manifest={tones}", f"--output_dir={folder}", f"--teacher_model_hub={teacher}"]
    assert main(["prepare", *flags]) == 0
    keys = {
        "live": {"teacher_model_hub": teacher, "output_key": "embedding", "samples_key": "samples"},
        "precomputed_targets": {"samples_key": "samples", "target_key": "target"},
        "precomputed_frontend_and_targets": {"frontend_key": "frontend", "target_key": "target"},
    }
    return [
        {
            "file_pattern": folder / mode / "*.tfrecord",
            **named,
            **({} if mode == "live" else {mode: True}),
        }
        for mode, named in keys.items()
    ]


def test_the_three_modes_train_to_the_same_figures(distill, modes, tmp_path):
    figures = []
    for number, mode in enumerate(modes):
        logdir = tmp_path / str(number)
        distill("train", logdir=logdir, training_steps=5, lr=0.01, **mode, **DEBUG)
        distill(
            "eval",
            logdir=logdir,
            file_pattern=mode["file_pattern"],
            timeout=0,
            batch_size=5 + number,
        )
        figures.append(json.loads((logdir / "eval/metrics.json").read_text()))
    assert figures[1] == pytest.approx(figures[0], rel=1e-4) == figures[2]
    # A run may be scored in another mode than it was trained in.
    assert distill("eval", logdir=logdir, timeout=0, **modes[0]) == pytest.approx(
        figures[0], abs=1e-6
    )


def test_a_run_stops_keeps_few_checkpoints_and_resumes_with_adams_state(
    distill, modes, tmp_path, command
):
    flags = {"measurement_store_interval": 3, "checkpoint_max_to_keep": 2}
    distill("train", logdir=tmp_path / "a", num_epochs=4, **flags, **modes[2], **DEBUG)
    assert "step = 10, loss = " in command.log and "bottleneck" in command.log
    assert sorted(path.stem for path in (tmp_path / "a/train").glob("*.index")) == [
        "model.ckpt-12",
        "model.ckpt-9",
    ]
    distill("train", logdir=tmp_path / "b", training_steps=5, **modes[2], **DEBUG)
    distill("train", "--debug", logdir=tmp_path / "b", file_pattern=modes[2]["file_pattern"])
    assert et.latest_checkpoint(tmp_path / "b/train").endswith("-5")
    distill(
        "train", logdir=tmp_path / "b", training_steps=12, file_pattern=modes[2]["file_pattern"]
    )
    distill("train", logdir=tmp_path / "a", file_pattern=modes[2]["file_pattern"])
    assert "nothing to train" in command.log  # The run has kept its own end.
    whole, resumed = (tf.train.load_checkpoint(str(tmp_path / name / "train")) for name in "ab")
    assert whole.has_tensor("student/target/kernel/Adam_1")
    for name in whole.get_variable_to_shape_map():
        np.testing.assert_allclose(resumed.get_tensor(name), whole.get_tensor(name), rtol=1e-5)
    plotted = et.summaries.read_metrics(str(tmp_path / "a/train"))
    assert all({"mse_loss", "mse_loss_smoothed", "mae"} <= set(plotted[n]) for n in range(1, 13))
    mean = np.mean([plotted[n]["mse_loss"] for n in range(1, 13)])
    assert plotted[12]["mse_loss_smoothed"] == pytest.approx(mean)
    assert "bottleneck_dimension was 4, now 5" in distill(
        "train", logdir=tmp_path / "a", bd=5, fails=True, **modes[2]
    )


def test_a_named_folder_gets_the_figures_and_their_best_checkpoint(distill, modes, tmp_path):
    data = {"logdir": tmp_path / "run", "file_pattern": modes[1]["file_pattern"]}
    distill("train", logdir=tmp_path / "run", training_steps=2, **modes[1], **DEBUG)
    figures = distill("eval", eval_dir=tmp_path / "other", timeout=0.1, **data)
    assert figures == distill("eval", checkpoint_path=tmp_path / "other/best", **data)
    assert list(et.summaries.read_metrics(str(tmp_path / "other"))) == [2]


@pytest.mark.slow
def test_exports_give_the_checkpoints_embedding_in_a_new_process(distill, modes, tmp_path):
    pytest.importorskip("ai_edge_litert", reason="needs the extra litert")
    student = {
        "ms": "tiny",
        "al": 0.25,
        "bd": 16,
        "comp_rank": 4,
        "output_dimension": 512,
        "tbs": 4,
    }
    distill("train", "--cop", "--ap", logdir=tmp_path, training_steps=3, **modes[2], **student)
    distill("export", logdir=tmp_path)
    audio = np.random.default_rng(0).uniform(-1, 1, (1, 16000)).astype(np.float32)
    np.save(tmp_path / "audio.npy", audio)
    program = """
import json, numpy, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
audio, model = numpy.load("audio.npy"), tf.saved_model.load("export/saved_model")
lite = Interpreter("export/student.tflite").get_signature_runner()
runs = model.signatures["serving_default"](samples=audio), lite(samples=audio)
print(json.dumps([numpy.array(run["embedding"]).tolist() for run in runs]))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    folder = tmp_path / "train"
    hp = et.HParams(**et.RunRecord.load(folder).hparams)
    with et.Predictor(model_fn, {"samples": tf.TensorSpec([1, 16000])}, folder, params=hp) as run:
        expected = run({"samples": audio})["embedding"]
    assert expected.std() > 1e-3 and done.returncode == 0, done.stderr
    np.testing.assert_allclose(
        json.loads(done.stdout), [expected] * 2, atol=1e-3 * abs(expected).max()
    )
    exported = et.checkpoint_shapes(et.find_checkpoint(tmp_path / "export/saved_model"))
    assert {name[19:] for name in exported if "bottleneck" in name} == {"left", "right", "bias"}


def test_varied_copies_get_targets_of_their_own(distill, tones, teacher, tmp_path):
    flags = {"manifest": tones, "teacher_model_hub": teacher, "modes": "precomputed_targets"}
    distill("prepare", output_dir=tmp_path, varied_copies=2, **flags)
    records = ExampleFiles([tmp_path / "precomputed_targets/tones.tfrecord"])
    audio, targets = (
        np.stack([records[n].floats(key) for n in range(3)]) for key in ("samples", "target")
    )
    assert len(records) == 36 and len(set(audio.max(1))) == 3
    np.testing.assert_allclose(targets, load_teacher(str(teacher), "embedding")(audio), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "flags", "problem"),
    [
        (0, {"normalize_to_pm_one": True}, "--nonormalize_to_pm_one"),
        (1, {"min_length": 8000}, "--min_length=16000"),
        (1, {"min_length": 20000, "pad_short_clips": True}, "--min_length=16000"),
    ],
)
def test_flags_that_misread_prepared_records_are_refused(
    distill, modes, tmp_path, mode, flags, problem
):
    flags = {"training_steps": 1, **flags, **modes[mode], **DEBUG}
    assert problem in distill("train", logdir=tmp_path, fails=True, **flags)


def test_manifests_of_one_name_keep_their_own_records(distill, tones, tmp_path):
    for name, count in ("a", 1), ("b", 2), ("b", 3), ("a", 4):
        (manifest := tmp_path / name / "train.csv").parent.mkdir(exist_ok=True)
        manifest.write_text("wav_filename" + f"\n{tones.parent}/0.wav" * count)
        distill("prepare", manifest=manifest, output_dir=tmp_path, modes="live")
    counts = {path.stem: len(ExampleFiles([path])) for path in tmp_path.glob("live/*")}
    assert counts == {"train": 4, "train_2": 3}


def test_a_long_run_spaces_its_checkpoints_out(distill, modes, tmp_path, monkeypatch):
    monkeypatch.setattr("estimator_trainer.recipes.distillation.cli._CHECKPOINTS_PER_RUN", 2)
    distill("train", logdir=tmp_path, training_steps=30, **modes[2], **DEBUG)
    assert {path.stem[11:] for path in tmp_path.glob("train/*.index")} == {"0", "15", "30"}
