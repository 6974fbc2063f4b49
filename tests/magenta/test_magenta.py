"""Each config gives what Magenta's own code gave on synthetic clips. See `record.py`."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import estimator_trainer as et
from transcription import train_util
from transcription.cli import transcribe
from transcription.data.corpus import load_corpus
from transcription.models.configs import get_config
from transcription.models.runs import load_model
from transcription.transcriber import Transcriber

CONFIGS = [f"onsets_frames{suffix}" for suffix in ("_paper", "_2018", "_2019", "")] + ["drums"]
EVERY_NTH_FRAME = 4


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("magenta")
    with tarfile.open(Path(__file__).with_name("answers.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def original(recorded, config):
    """The run that the config's original wrote, with its records and its answers."""
    return recorded / config


@pytest.fixture
def answers(original):
    return json.loads((original / "answers.json").read_text())


def examples(original, hparams=""):
    """The evaluation examples of the original's records, by their clip's name."""
    featurizer = load_model(original, hparams=hparams).family().featurizer()
    corpus = load_corpus(original / "examples.tfrecord", featurizer)
    names = [corpus[i].id.split("-")[-1].split("_")[0] for i in range(len(corpus))]
    return {name: corpus.whole(i) for i, name in enumerate(names)}


def read_notes(path):
    notes = [n for track in pretty_midi.PrettyMIDI(str(path)).instruments for n in track.notes]
    notes.sort(key=lambda note: (note.start, note.pitch))
    return np.array([(n.start, n.end, n.pitch, n.velocity) for n in notes])


def read_summaries(folder):
    files = sorted(folder.glob("events.*"))
    events = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
    return {value.tag: value.simple_value for event in events for value in event.summary.value}


@pytest.mark.parametrize("config", CONFIGS)
def test_the_default_hparams_are_magentas(config, answers):
    expected = answers["defaults"]
    if config == "onsets_frames_2019":
        # The config is Magenta 1.0.0, which PyPI lacks. 1.0.1 changed these two.
        del expected["combined_lstm_units"], expected["use_cudnn"]
    ours = get_config(config).hparams().values()
    assert {name: ours[name] for name in expected} == expected


@pytest.mark.parametrize("config", CONFIGS)
def test_a_checkpoint_is_recognised_and_gives_magentas_features_and_outputs(config, original):
    model = load_model(original)
    assert model.config.name == config
    expected = np.load(original / "arrays.npz")
    with Transcriber(model) as transcriber:
        found = {
            clip: {"spec": example.spec, **transcriber.all_outputs(example.spec)}
            for clip, example in examples(original).items()
        }
    keys = [key for key in expected if key.endswith(("spec", "_probs", "_values"))]
    assert len(keys) >= 3 * len(found) > 0
    for key in keys:
        _, clip, name = key.split("/")
        tolerance = 2e-3 if name == "spec" else 1e-4
        ours = found[clip][name][::-EVERY_NTH_FRAME]
        np.testing.assert_allclose(ours, expected[key], 0, tolerance, err_msg=key)


@pytest.mark.parametrize("config", CONFIGS)
def test_the_labels_are_magentas_under_each_label_hparam(original):
    expected = np.load(original / "arrays.npz")
    variants = {key.split("/")[0] for key in expected}
    assert len(variants) == 5
    for variant in variants:
        for clip, example in examples(original, variant.removeprefix("default")).items():
            for name in ("frames", "onsets", "offsets", "velocities", "weights"):
                key = f"{variant}/{clip}/{name}"
                np.testing.assert_array_equal(example.labels[name], expected[key], key)


@pytest.mark.parametrize("config", CONFIGS)
def test_transcribe_writes_magentas_notes(config, original, recorded, tmp_path):
    clips = recorded / ("kit" if config == "drums" else "piano")
    recordings = [str(path) for path in clips.glob("*.wav")]
    assert transcribe.main([f"--run_dir={original}", f"--output_dir={tmp_path}", *recordings]) == 0
    for recording in recordings:
        name = Path(recording).stem
        expected = read_notes(original / f"{name}.wav.midi")
        assert len(expected)
        ours = read_notes(tmp_path / f"{name}.mid")
        # Magenta lets a drum's hits overlap, so its file doesn't say which end is whose.
        columns = [0, 2, 3] if config == "drums" else [0, 1, 2, 3]
        np.testing.assert_allclose(ours[:, columns], expected[:, columns], 0, 1e-6)


@pytest.mark.parametrize("config", CONFIGS)
def test_the_one_shot_test_gives_magentas_metrics_and_losses(original, answers, tmp_path):
    train_util.test(original / "train", tmp_path, original / "examples.tfrecord")
    ours, expected = json.loads((tmp_path / "metrics.json").read_text()), answers["figures"]
    assert len(expected) >= 6
    # Magenta 2's figures are from its infer command. Where that gives NaN, its evaluator gives 0.
    expected = {name: np.nan_to_num(value) for name, value in expected.items()}
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-4)


# Magenta 2 computes its losses only in training.
@pytest.mark.parametrize("config", ["onsets_frames"])
def test_one_more_step_gives_magentas_losses_and_weights(original, answers, tmp_path):
    expected = answers["step"]
    hparams = f"{expected['hparams']},dropout_keep_amts=[1,1,1],fc_dropout_keep_amt=1"
    hparams += ",transform_audio=false,precision=float32"
    shutil.copytree(original / "train", tmp_path / "train")
    records = original / "examples.tfrecord"
    train_util.train(tmp_path / "train", records, hparams, num_steps=1)

    before, after = (
        tf.train.load_checkpoint(et.find_checkpoint(run / "train")) for run in (original, tmp_path)
    )
    assert after.get_variable_to_shape_map() == expected["shapes"]
    for name, norm in expected["change_norms"].items():
        change = np.ravel(after.get_tensor(name) - before.get_tensor(name))
        allowed = 0.03 * norm
        assert np.linalg.norm(change) == pytest.approx(norm, abs=allowed), name
        total = pytest.approx(expected["change_sums"][name], abs=allowed * np.sqrt(change.size))
        assert change.sum() == total, name
    written = read_summaries(tmp_path / "train")
    assert set(expected["tags"]) <= set(written)
    ours = {tag: written[tag] for tag in expected["scalars"]}
    assert ours == pytest.approx(expected["scalars"], rel=1e-2)
