import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
import transcription
from transcription.backends.checkpoint import CheckpointBackend
from transcription.backends.onnx_runtime import OnnxBackend
from transcription.cli import transcribe as command
from transcription.models.runs import Model, load_model, resolve_model
from transcription.transcriber import Transcriber


def with_random_weights(hparams, folder, rng):
    model = resolve_model(None, "harmonic", hparams)
    with tf.Graph().as_default(), tf.Session() as session:
        model.graph().network(tf.zeros([1, 4, 513]), tf.constant([4]), training=False)
        tf.train.create_global_step()
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            scale = variable.shape[0] ** -0.5 if variable.shape.rank == 2 else 0.1
            variable.load(rng.normal(0, scale, variable.shape), session)
        prefix = tf.train.Saver().save(session, str(folder / "model.ckpt"), write_meta_graph=False)
    return Model(model.config, model.hparams, prefix)


@pytest.mark.parametrize("seed", range(4))
def test_both_forms_of_a_network_give_the_same_outputs_for_any_hparams(seed, tmp_path):
    rng = np.random.default_rng(seed)
    hparams = {
        "network_version": 1 + seed % 2,
        "channels": int(rng.integers(1, 20)),
        "stem_channels": int(rng.integers(1, 20)),
        "dilations": [*rng.integers(1, 7, seed).tolist(), int(rng.integers(8, 30))],
    }
    model = with_random_weights(hparams, tmp_path, rng)
    forms = CheckpointBackend(model), OnnxBackend(model)
    for frames in 1, 45:
        spec = rng.normal(0, 0.1, (frames, 513)).astype(np.float32)
        spec[:, -1] = rng.integers(-100, 100)
        expected, found = (form.outputs(spec) for form in forms)
        for name in model.family().output_names:
            np.testing.assert_allclose(found[name], expected[name], atol=2e-3, err_msg=name)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    path.write_bytes(load_model("bundled", hparams="predict_onset_threshold=0.4").to_onnx())
    return path


def test_an_export_says_how_to_use_it_and_gives_its_models_notes(exported, tone_pairs):
    onnx.checker.check_model(exported)
    facts = {entry.key: entry.value for entry in onnx.load(exported).metadata_props}
    assert [facts[x] for x in ("sample_rate", "hop_samples", "lowest_pitch")] == [
        "16000",
        "512",
        "21",
    ]
    expected = list(transcription.transcribe(tone_pairs / "a.wav", onset_threshold=0.4))
    assert expected
    for place in {"run_dir": exported.parent}, {"checkpoint_path": exported}:
        assert list(transcription.transcribe(tone_pairs / "a.wav", **place)) == expected


def test_a_damaged_foreign_or_later_export_is_named(exported, tmp_path):
    later, foreign = onnx.load(exported), onnx.load(exported)
    onnx.helper.set_model_props(later, {"transcription_version": "2"})
    onnx.helper.set_model_props(foreign, {})
    for contents, message in (
        (exported.read_bytes()[:5000], "cut off"),
        (foreign.SerializeToString(), "not written by our export"),
        (later.SerializeToString(), "Upgrade"),
    ):
        (tmp_path / "bad.onnx").write_bytes(contents)
        with pytest.raises(et.UserError, match=message):
            load_model(checkpoint_path=tmp_path / "bad.onnx")


def test_bundled_and_exported_models_need_neither_tensorflow_nor_scipy(
    exported, tone_pairs, tmp_path
):
    program = """
import os, sys, transcription
from transcription.cli import transcribe
audio, export, folder = sys.argv[1:]
assert len(transcription.transcribe(audio))
for flags in [], [f"--checkpoint_path={export}"]:
    assert transcribe.main([audio, f"--output_dir={folder}", "--save_csv", *flags]) == 0
print(os.environ["ORT_DISABLE_TELEMETRY"], *{"tensorflow", "scipy"} & set(sys.modules))
"""
    arguments = [sys.executable, "-c", program, tone_pairs / "a.wav", exported, tmp_path]
    assert subprocess.check_output(arguments, text=True, env={}) == "1\n"


def test_one_model_serves_several_threads(tone_pairs):
    paths = sorted(tone_pairs.glob("*.wav")) * 3
    with Transcriber(load_model()) as transcriber, ThreadPoolExecutor(4) as pool:
        expected = [list(transcriber.transcribe(path)) for path in paths]
        assert [list(notes) for notes in pool.map(transcriber.transcribe, paths)] == expected


def test_many_files_on_many_cores_give_what_each_gives_alone(tone_pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("transcription.transcriber.usable_cores", lambda: 3)
    (tmp_path / "broken.wav").write_bytes(b"no sound")
    inputs = [str(tmp_path / "broken.wav"), str(tone_pairs)]
    assert command.main([f"--output_dir={tmp_path}", *inputs]) == 1
    for path in tone_pairs.glob("*.wav"):
        expected = transcription.transcribe(path).to_midi_bytes()
        assert (tmp_path / f"{path.stem}.mid").read_bytes() == expected


def notes_or_error(path, run):
    try:
        return len(transcription.transcribe(path, run_dir=run))
    except et.UserError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_onnx_works_and_tensorflow_says_why_it_cannot(tone_pairs, tiny_run):
    def in_a_child(run):
        receiver, sender = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sender.send(notes_or_error(tone_pairs / "a.wav", run)), daemon=True
        )
        child.start()
        assert receiver.poll(60)
        return receiver.recv()

    in_parent = [notes_or_error(tone_pairs / "a.wav", run) for run in (None, tiny_run)]
    assert in_a_child(None) == in_parent[0] > 0
    assert "spawn" in in_a_child(tiny_run)
