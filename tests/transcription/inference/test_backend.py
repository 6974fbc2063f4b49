import itertools
import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
import transcription
from transcription.cli import transcribe as command
from transcription.inference.backend import OnnxBackend, Stream, open_backend
from transcription.inference.tensorflow_backend import CheckpointBackend
from transcription.models.bundled import bundled_folder
from transcription.models.model_fn import make_model_fn
from transcription.models.runs import Model, export_metadata, load_model, resolve_model
from transcription.transcriber import Transcriber


def with_random_weights(config, hparams, folder, rng):
    model = resolve_model(None, config, hparams)
    spec_shape = [1, 4, *model.family().featurizer().shapes.spec]
    with tf.Graph().as_default(), tf.Session() as session:
        model.graph().network(tf.zeros(spec_shape), tf.constant([4]), training=False)
        tf.train.create_global_step()
        feeds = {}
        for variable in tf.global_variables():
            shape = variable.shape.as_list()
            if "variance" in variable.name:
                feeds[variable.initial_value] = rng.uniform(0.5, 2, shape)
            elif variable.dtype.is_floating:
                scale = np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.1
                feeds[variable.initial_value] = rng.normal(0, scale, shape)
        session.run(tf.global_variables_initializer(), feeds)
        prefix = tf.train.Saver().save(session, str(folder / "model.ckpt"), write_meta_graph=False)
    return Model(model.config, model.hparams, prefix)


@pytest.mark.parametrize("seed", range(4))
def test_both_forms_of_a_network_agree_for_any_hparams_and_chunks(seed, tmp_path):
    rng = np.random.default_rng(seed)
    hparams = {
        "hand_dilation": 8 + 100 * (seed % 2),
        "channels": int(rng.integers(1, 20)),
        "stem_channels": int(rng.integers(1, 20)),
        "dilations": [*rng.integers(1, 7, seed).tolist(), int(rng.integers(8, 30))],
        "stem_layers": seed % 3,
        "gated": seed > 1,
        "causal": seed % 2 == 1,
        "parts": "a+b" * (seed == 2),
    }
    model = with_random_weights("harmonic", hparams, tmp_path, rng)
    forms = CheckpointBackend(model), OnnxBackend(model)
    for frames in 1, 45:
        spec = rng.normal(0, 0.1, (frames, 513)).astype(np.float32)
        spec[:, -1] = rng.integers(-100, 100)
        expected, found = (form.outputs(spec) for form in forms)
        for name in model.family().output_names:
            np.testing.assert_allclose(found[name], expected[name], atol=2e-3, err_msg=name)

    spec = np.tile(spec, (3, 1))
    stream, whole = Stream(forms[1], model.family()), forms[1].outputs(spec)
    cuts = [0, *range(stream.plan.lag + 1, 110), 127, len(spec)]
    chunks = [stream.outputs(spec, slice(*x), x[1] == len(spec)) for x in itertools.pairwise(cuts)]
    for name, values in whole.items():
        np.testing.assert_allclose(np.concatenate([x[name] for x in chunks]), values, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "changes"),
    [
        ("onsets_frames_paper", {"frame_bidirectional": False, "frame_lstm_units": 3}),
        ("onsets_frames_2018", {"share_conv_features": True, "velocity_lstm_units": 2}),
        ("onsets_frames_2019", {"bidirectional": False, "combined_rnn_stack_size": 2}),
        ("onsets_frames", {"acoustic_rnn_stack_size": 2, "offset_lstm_units": 4}),
        ("drums", {}),
        ("drums", {"drums_only": False, "combined_lstm_units": 0, "offset_lstm_units": 0}),
    ],
)
def test_both_forms_of_onsets_and_frames_give_the_same_outputs(config, changes, tmp_path):
    rng = np.random.default_rng(len(config))
    depth = int(rng.integers(2, 4))
    hparams = {
        "spec_n_bins": 41,
        "num_filters": rng.integers(3, 12, depth).tolist(),
        "temporal_sizes": rng.integers(1, 6, depth).tolist(),
        "freq_sizes": rng.integers(1, 6, depth).tolist(),
        "pool_sizes": rng.integers(1, 4, depth).tolist(),
        "dropout_keep_amts": [1.0] * depth,
        "fc_size": 9,
        "onset_lstm_units": 5,
        "combined_lstm_units": 6,
    }
    model = with_random_weights(config, hparams | changes, tmp_path, rng)
    onnx.checker.check_model(model.to_onnx())
    forms = CheckpointBackend(model), OnnxBackend(model)
    for frames in 1, 252, 505:  # The stacks work through 252 at a time.
        spec = rng.normal(0, 3, (frames, 41)).astype(np.float32)
        expected, found = (form.outputs(spec) for form in forms)
        for name in model.family().output_names:
            np.testing.assert_allclose(found[name], expected[name], atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("bins", "pools", "temporal_sizes"),
    [
        (42, [1, 1, 2], [3, 3, 3]),
        (43, [1, 2, 2], [3, 3, 3]),
        (44, [1, 3, 2], [3, 3, 5]),
        (47, [3, 4, 3], [3, 3, 3]),
    ],
)
def test_wide_convolutions_by_tiles_equal_plain_ones(bins, pools, temporal_sizes, tmp_path):
    rng = np.random.default_rng(bins)
    hparams = {
        "spec_n_bins": bins,
        "num_filters": rng.integers(32, 50, 3).tolist(),
        "pool_sizes": pools,
        "temporal_sizes": temporal_sizes,
        "share_conv_features": True,
        "fc_size": 9,
        "onset_lstm_units": 0,
        "combined_lstm_units": 0,
    }
    model = with_random_weights("onsets_frames_2018", hparams, tmp_path, rng)
    onnx.checker.check_model(model.to_onnx())
    signature = {"spec": tf.TensorSpec([1, None, bins])}
    tiled = OnnxBackend(model)
    plain_model_fn = make_model_fn(model.graph(portable=True))
    with et.Predictor(plain_model_fn, signature, model.checkpoint) as plain:
        for frames in 1, 5, 6, 7, 260:
            spec = rng.normal(0, 3, (frames, bins)).astype(np.float32)
            expected = plain({"spec": spec[np.newaxis]})
            for name, found in tiled.outputs(spec).items():
                np.testing.assert_allclose(found, expected[name][0], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("precision", "has_gpu", "expected"),
    [
        ("auto", False, OnnxBackend),
        ("auto", True, CheckpointBackend),
        ("bfloat16", False, CheckpointBackend),
    ],
)
def test_onsets_and_frames_stays_in_tensorflow_for_a_gpu_or_bfloat16(
    precision, has_gpu, expected, tiny_run, monkeypatch
):
    monkeypatch.setattr("transcription.inference.backend.may_use_nvidia_gpu", lambda: has_gpu)
    assert type(open_backend(load_model(tiny_run, hparams={"precision": precision}))) is expected
    assert type(open_backend(load_model())) is OnnxBackend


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
    expected = list(
        transcription.transcribe(tone_pairs / "a.wav", model="piano", onset_threshold=0.4)
    )
    assert expected
    for place in {"run_dir": exported.parent}, {"checkpoint_path": exported}:
        assert list(transcription.transcribe(tone_pairs / "a.wav", **place)) == expected


def test_an_export_of_onsets_and_frames_gives_its_runs_notes(tiny_run, tone_pairs, tmp_path):
    (tmp_path / "model.onnx").write_bytes(load_model(tiny_run).to_onnx())
    found, expected = (
        list(transcription.transcribe(tone_pairs / "a.wav", run_dir=x))
        for x in (tmp_path, tiny_run)
    )
    assert found == expected != []


def test_an_export_of_drums_states_their_rate():
    facts = export_metadata("drums", resolve_model(None, "drums", "").family())
    assert (facts["sample_rate"], facts["hop_samples"]) == ("44100", "512")


def test_a_family_may_ask_for_any_output_of_the_network(tiny_run, monkeypatch):
    model = load_model(tiny_run)
    family = model.family()
    family.output_names = ("activation_probs", "onset_logits")
    monkeypatch.setattr(type(model.config), "make_family", lambda *_: family)
    spec = np.random.default_rng(0).normal(0, 3, (9, 48))
    expected, found = (form(model).outputs(spec) for form in (CheckpointBackend, OnnxBackend))
    for name in family.output_names:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


def test_without_tensorflow_a_misfit_is_still_named(tiny_run, monkeypatch):
    model = load_model(tiny_run)
    model.hparams.set_hparam("spec_n_bins", 50)
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(et.UserError, match=r"fc_end/weights .* --hparams"):
        open_backend(model)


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
        expected = transcription.transcribe(path).to_midi_bytes().rpartition(b"MTrk")[2]
        assert (tmp_path / f"{path.stem}.mid").read_bytes().endswith(expected)


def test_a_bare_old_checkpoint_needs_no_tensorflow_and_works_after_a_fork(
    tone_pairs, tiny_run, tmp_path
):
    for file in tiny_run.glob("train/model.ckpt-150.*"):
        shutil.copy(file, tmp_path)
    program = """
import os, sys, transcription
from transcription.inference import backend
from transcription.cli import transcribe
os.environ["CUDA_VISIBLE_DEVICES"] = ""
backend.usable_cores = lambda: 3
audio, folder = sys.argv[1:]
flags = [f"--output_dir={folder}", f"--checkpoint_path={folder}", "--hparams=spec_n_bins=48"]
assert transcribe.main([audio, *flags]) == 0
model = {"checkpoint_path": folder, "hparams": "spec_n_bins=48"}
notes = list(transcription.transcribe(audio, **model))
if not os.fork():
    print(notes == list(transcription.transcribe(audio, **model)) != [])
    sys.exit()
print(os.wait()[1], *{"tensorflow", "scipy"} & set(sys.modules))
"""
    arguments = [sys.executable, "-c", program, tone_pairs / "a.wav", tmp_path]
    assert subprocess.check_output(arguments, text=True, timeout=60) == "True\n0\n"


def test_a_bare_harmonic_checkpoint_needs_no_tensorflow(tone_pairs, tmp_path):
    for file in bundled_folder("fast").rglob("model.ckpt*"):
        shutil.copy(file, tmp_path)
    program = """
import sys
sys.modules["tensorflow"] = None
from transcription.cli import transcribe
from transcription.models.runs import load_model
audio, folder = sys.argv[1:]
assert transcribe.main([audio, f"--output_dir={folder}", f"--checkpoint_path={folder}"]) == 0
print(load_model(folder).hparams.dilations)
"""
    arguments = [sys.executable, "-c", program, tone_pairs / "a.wav", tmp_path]
    assert subprocess.check_output(arguments, text=True, timeout=60) == "[1, 2, 1, 4, 8]\n"


def test_a_command_that_turns_to_tensorflow_for_a_misfit_starts_it_quietly(
    tone_pairs, tiny_run, tmp_path
):
    flags = [f"--run_dir={tiny_run}", "--config=harmonic", f"--output_dir={tmp_path}"]
    arguments = [sys.executable, "-m", command.__name__, *flags, tone_pairs / "a.wav"]
    done = subprocess.run(arguments, text=True, capture_output=True, timeout=60, env={})
    assert done.returncode
    assert "The checkpoint looks like --config=onsets_frames" in done.stderr.splitlines()[-1]
    assert "tensorflow" not in done.stderr.lower()
    assert "absl" not in done.stderr


def notes_or_error(path, run):
    hparams = "precision=bfloat16" if run else ""  # Which only TensorFlow computes in.
    try:
        return len(transcription.transcribe(path, run_dir=run, hparams=hparams))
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
