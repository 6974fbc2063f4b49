"""Every generation against the files that the original's own code made."""

import json
import shutil
import tarfile

import numpy as np
import pretty_midi
import pytest
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import estimator_trainer as et
from transcription import train_util
from transcription.models.configs import get_config
from transcription.models.runs import load_model
from transcription.transcriber import Transcriber

CONFIGS = {
    "2018-paper": "onsets_frames_paper",
    "2018-11": "onsets_frames_2018",
    "2019-01": "onsets_frames_2019",
    "2022": "onsets_frames",
}
NO_RANDOMNESS = "batch_size=3,dropout_keep_amts=[1,1,1],fc_dropout_keep_amt=1"


@pytest.fixture(params=CONFIGS)
def original(request, shared):
    return shared / "legacy" / request.param


def read_json(path):
    return json.loads(path.read_text())


def read_figures(text):
    return {name: float(value) for name, value in (x.split(": ") for x in text.splitlines())}


def read_notes(path):
    notes = [n for track in pretty_midi.PrettyMIDI(str(path)).instruments for n in track.notes]
    return sorted((round(n.start, 6), round(n.end, 6), n.pitch, n.velocity) for n in notes)


def summaries(folder):
    files = sorted(folder.glob("events.*"))
    events = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
    return {value.tag: value for event in events for value in event.summary.value}


def original_tags(original, command):
    return {
        tag for tags in read_json(original / "summary_tags.json")[command].values() for tag in tags
    }


def test_defaults_are_the_originals(original):
    expected = read_json(original / "hparams.json")
    values = get_config(CONFIGS[original.name]).hparams().values()
    assert {name: values[name] for name in expected} == expected


def test_drum_defaults_are_the_originals(shared):
    expected = read_json(shared / "legacy/2022/hparams_drums.json")
    values = get_config("drums").hparams().values()
    assert {name: values[name] for name in expected} == expected


@pytest.mark.usefixtures("each_backend")
def test_recognised_checkpoint_gives_the_originals_probabilities_and_notes(original, tmp_path):
    model = load_model(original)
    assert model.config.name == CONFIGS[original.name]
    tensors = np.load(original / "tensors.npz")
    with Transcriber(model) as transcriber:
        for clip in (original.parent / "clips").glob("*.wav"):
            for name, values in transcriber.all_outputs(tensors[f"{clip.stem}/spec"]).items():
                np.testing.assert_allclose(values, tensors[f"{clip.stem}/{name}"], atol=1e-4)
            transcriber.write(tmp_path / "out.mid", transcriber.transcribe(clip))
            expected = read_notes(original / "transcribed" / f"{clip.stem}.mid")
            assert read_notes(tmp_path / "out.mid") == expected


@pytest.mark.slow
def test_one_shot_test_prints_the_originals_figures(original, tmp_path, capsys):
    train_util.test(original / "train", tmp_path, original / "examples.tfrecord")
    printed = read_figures(capsys.readouterr().out)
    expected = read_figures((original / "test_output.txt").read_text())
    assert {name: printed[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert read_json(tmp_path / "metrics.json") == pytest.approx(printed, abs=1e-6)
    if original.name != "2022":
        assert original_tags(original, "test") <= set(summaries(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    "generation, overrides",
    [("2018-11", "clip_norm=0.05"), ("2022", "clip_norm=0.1,transform_audio=false")],
)
def test_one_more_step_gives_the_originals_weights(shared, tmp_path, generation, overrides):
    original = shared / "legacy" / generation
    shutil.copytree(original / "train", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o755)
    hparams = f"{NO_RANDOMNESS},{overrides}"
    train_util.train(tmp_path, original / "examples.tfrecord", hparams, num_steps=1)

    before, expected, ours = (
        tf.train.load_checkpoint(et.find_checkpoint(folder))
        for folder in (original / "train", original / "train_step", tmp_path)
    )
    assert ours.get_variable_to_shape_map() == expected.get_variable_to_shape_map()
    for name in expected.get_variable_to_shape_map():
        change = np.linalg.norm(expected.get_tensor(name) - before.get_tensor(name))
        error = np.linalg.norm(ours.get_tensor(name) - expected.get_tensor(name))
        # What is left is float32 rounding, mostly in the original's sums over whole batches.
        assert error <= (0.1 if "Adam" in name else 0.03) * change, name
    written = summaries(tmp_path)
    for tag, value in read_json(original / "train_step/scalars.json").items():
        assert written[tag].simple_value == pytest.approx(value, rel=1e-2), tag
    assert original_tags(original, "train") - {"examples/sec", "global_step/sec"} <= set(written)


@pytest.mark.slow
def test_a_fresh_default_model_has_the_originals_variables(original):
    config = get_config(CONFIGS[original.name])
    graph = config.make_graph(config.hparams())
    with tf.Graph().as_default():
        tf.train.create_global_step()
        graph.network(tf.zeros([1, 2, 229]), tf.constant([2]), training=True)
        # The optimizer's variables don't depend on the loss, and this one's gradient is quick.
        graph.train_op(tf.add_n([tf.reduce_sum(v) for v in tf.trainable_variables()]))
        ours = {
            v.op.name: {"dtype": v.dtype.base_dtype.name, "shape": v.shape.as_list()}
            for v in tf.global_variables()
        }
    assert ours == read_json(original / "variables.json")


@pytest.mark.usefixtures("each_backend")
def test_default_size_checkpoint_gives_the_originals_probabilities(shared, tmp_path):
    original = shared / "legacy/2018-paper"
    with tarfile.open(original / "train_default_size.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = load_model(tmp_path)
    assert model.hparams.num_filters == get_config("onsets_frames_paper").hparams().num_filters
    tensors, clip = np.load(original / "tensors.npz"), "MAPS_MUS-mz_545_3_ENSTDkCl"
    with Transcriber(model) as transcriber:
        for name, values in transcriber.all_outputs(tensors[f"{clip}/spec"]).items():
            np.testing.assert_allclose(values, tensors[f"{clip}/{name}"], atol=1e-4)
