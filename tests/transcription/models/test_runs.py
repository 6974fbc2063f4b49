"""Finding a checkpoint's model, whoever wrote it."""

import json
import logging

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription import train_util
from transcription.models.runs import load_model, resolve_model
from transcription.transcriber import Transcriber


def read_checkpoint(path):
    reader = tf.train.load_checkpoint(et.find_checkpoint(path))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def write_checkpoint(folder, arrays):
    folder.mkdir(exist_ok=True)
    prefix = str(folder / "model.ckpt-1")
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(arrays),
        shape_and_slices=[""] * len(arrays),
        tensors=[tf.constant(array) for array in arrays.values()],
    )
    return prefix


@pytest.mark.parametrize("listing, config", [("maestro", "onsets_frames"), ("e-gmd", "drums")])
@pytest.mark.usefixtures("each_backend")
def test_googles_variables_load_with_the_default_sizes(shared, tmp_path, listing, config):
    variables = json.loads((shared / f"data/checkpoints/{listing}-variables.json").read_text())
    arrays = {v["name"]: np.zeros(v["shape"], np.float32) for v in variables}
    arrays["global_step"] = np.int64(1)
    (bias,) = (
        a
        for name, a in arrays.items()
        if name.startswith("onsets/onset_") and name.endswith("biases")
    )
    bias[:] = np.linspace(-3, 3, 88)
    model = load_model(checkpoint_path=write_checkpoint(tmp_path, arrays) + ".index")

    assert model.config.name == config
    for name in model.family().fixed_hparams:
        assert model.hparams.get(name) == model.config.defaults.get(name), name
    with Transcriber(model) as transcriber:
        outputs = transcriber.all_outputs(np.zeros((2, model.hparams.spec_n_bins), np.float32))
    np.testing.assert_allclose(outputs["onset_probs"][1], 1 / (1 + np.exp(-bias)), atol=1e-6)


@pytest.mark.parametrize(
    "config, sizes",
    [
        (
            "onsets_frames_2018",
            "num_filters=[2,3],temporal_sizes=[5,1],freq_sizes=[3,2],fc_size=4,onset_lstm_units=0,"
            "frame_lstm_units=3,combined_lstm_units=2,frame_bidirectional=true",
        ),
        (
            "drums",
            "num_filters=[2],temporal_sizes=[3],freq_sizes=[3],fc_size=4,offset_network=false,"
            "offset_lstm_units=0,share_conv_features=true,bidirectional=false,onset_lstm_units=3,"
            "velocity_lstm_units=2,acoustic_rnn_stack_size=2,combined_lstm_units=0",
        ),
    ],
)
def test_unusual_sizes_are_recognised_from_the_variables(tmp_path, config, sizes):
    graph = resolve_model(None, config, sizes).graph(portable=True)
    with tf.Graph().as_default():
        graph.network(tf.zeros([1, 2, graph.hparams.spec_n_bins]), tf.constant([2]), False)
        arrays = {v.op.name: np.zeros(v.shape, np.float32) for v in tf.global_variables()}
    model = load_model(checkpoint_path=write_checkpoint(tmp_path, arrays))
    assert model.config.name == config
    for name in graph.family.fixed_hparams:
        assert model.hparams.get(name) == graph.hparams.get(name), name


def test_a_checkpoint_with_other_lstm_names_and_no_slots_trains_on(
    tmp_path, tone_pairs, tiny_hparams, caplog
):
    hparams = tiny_hparams.replace("onset_lstm_units=0", "onset_lstm_units=3")
    graph = resolve_model(None, None, hparams).graph(portable=True)
    with tf.Graph().as_default():
        graph.network(tf.zeros([1, 2, 48]), tf.constant([2]), False)
        arrays = {v.op.name: np.full(v.shape, 0.25, np.float32) for v in tf.global_variables()}
    old_names = {
        "onsets/rnn/lstm_cell/kernel": "onsets/rnn/basic_lstm_cell/weights",
        "onsets/rnn/lstm_cell/bias": "onsets/rnn/basic_lstm_cell/biases",
    }
    write_checkpoint(tmp_path, {old_names.get(name, name): a for name, a in arrays.items()})
    with caplog.at_level(logging.INFO, "estimator_trainer"):
        train_util.train(tmp_path, tone_pairs, "spec_n_bins=48,learning_rate=0.001", num_steps=2)

    assert "onsets/rnn/basic_lstm_cell/weights as onsets/rnn/lstm_cell/kernel" in caplog.text
    assert "freshly initialised" in caplog.text
    np.testing.assert_allclose(read_checkpoint(tmp_path)[next(iter(old_names))], 0.25, atol=0.003)


def test_wrong_sizes_name_the_variable_both_shapes_and_the_likely_config(shared):
    model = load_model(shared / "legacy/2018-11", hparams="fc_size=32")
    with pytest.raises(et.UserError) as raised:
        Transcriber(model)
    message = str(raised.value)
    assert "fc_end/weights has shape [456, 64] in the checkpoint and [456, 32]" in message
    assert "--config=onsets_frames_2018" in message and "fc_size=64" in message


def test_the_wrong_config_names_the_likely_one(shared):
    with pytest.raises(et.UserError, match=r"has shape .* looks like --config=onsets_frames_paper"):
        Transcriber(load_model(shared / "legacy/2018-paper", config="onsets_frames_2018"))


def test_hparams_that_dont_fit_a_foreign_checkpoint_are_not_stored(tmp_path, tiny_run, tone_pairs):
    write_checkpoint(tmp_path, read_checkpoint(tiny_run / "train"))
    with pytest.raises(et.UserError, match="has shape"):
        train_util.train(tmp_path, tone_pairs, "spec_n_bins=48,fc_size=5", num_steps=1)
    assert et.RunRecord.load(tmp_path) is None


def test_a_whole_set_of_default_hparams_keeps_the_recognised_sizes(shared):
    original = shared / "legacy/2018-paper"
    hparams = et.HParams(**json.loads((original / "hparams.json").read_text()))
    model = resolve_model(
        et.Trained(et.find_checkpoint(original / "train"), None),
        None,
        hparams.parse("batch_size=2"),
    )
    assert (model.hparams.fc_size, model.hparams.batch_size) == (64, 2)
    assert resolve_model(None, None, hparams).config.name == "onsets_frames_paper"
