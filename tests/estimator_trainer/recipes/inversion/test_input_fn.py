import numpy as np
import pytest
import tensorflow as tf

import estimator_trainer as et
from estimator_trainer.recipes.inversion.input_fn import Tracks

SHAPES = {
    **{"pool1": (48, 32, 64), "pool2": (24, 16, 128), "pool3": (12, 8, 256), "pool4": (6, 4, 512)},
    **{"fc1_1": (4096,), "fc1_2": (4096,), "fc2": (128,)},
}
ACTIVATIONS = "module_apply_default/embedding"


def record(count, shape, **changes):
    """As the original writes them. Patch i of both arrays holds the value i."""
    values = {"track_id": b"x"}
    for key, each in ("chunked_spectrogram", (96, 64)), (ACTIVATIONS, shape):
        values[key] = np.repeat(np.arange(count, dtype=float), np.prod(each))
        values[f"{key}_shape"] = [count, *each]
    example = tf.train.Example()
    for key, value in (values | changes).items():
        if isinstance(value, bytes):
            example.features.feature[key].bytes_list.value.append(value)
        elif isinstance(value, list):
            example.features.feature[key].int64_list.value.extend(value)
        elif value is not None:
            example.features.feature[key].float_list.value.extend(value.tolist())
    return example.SerializeToString()


def tracks_of(folder, records, layer):
    with tf.io.TFRecordWriter(str(folder / "r")) as writer:
        for data in records:
            writer.write(data)
    return Tracks([folder / "r"], layer)


@pytest.mark.parametrize("layer", SHAPES)
def test_pairs_match_every_patch_turns_up_and_the_last_batch_is_short(tmp_path, layer):
    unused = {"audio_samples": np.ones(5), "Sigmoid": np.ones(2), "Sigmoid_shape": [1, 2]}
    records = [record(3, SHAPES[layer]), record(3, SHAPES[layer], **unused)] * 5
    dataset = tracks_of(tmp_path, records, layer).training_input_fn(4, 500, 3)(et.InputContext())
    assert [spec.shape[1:] for spec in dataset.element_spec] == [SHAPES[layer], (96, 64, 1)]
    drawn = []
    for activations, spectrograms in dataset.as_numpy_iterator():
        drawn.append(activations.reshape(len(activations), -1)[:, 0])
        assert (drawn[-1] == activations.T).all() and (drawn[-1] / 10 == spectrograms.T).all()
    assert list(map(len, drawn)) == [4, 4, 2] * 3 and set(np.concatenate(drawn)) == {0, 1, 2}


def test_a_lone_last_vector_joins_the_batch_before(tmp_path):
    tracks = tracks_of(tmp_path, [record(1, (128,))] * 9, "fc2")
    dataset = tracks.training_input_fn(4, 500, 2)(et.InputContext())
    assert [len(x) for x, _ in dataset.as_numpy_iterator()] == [4, 5, 4, 5]


def test_validation_has_every_patch_and_ends_with_one_whole_track(tmp_path):
    tracks = tracks_of(tmp_path, [record(count, (128,)) for count in (2, 4, 1, 5)], "fc2")
    found = [x[:, 0].tolist() for x, _ in tracks.validation_input_fn(3)().as_numpy_iterator()]
    assert found == [[0, 1, 0], [1, 2, 3], [0], [0, 1, 2, 3, 4]] and tracks.log_offset == 0.01


@pytest.mark.parametrize(
    ("bad", "layer", "problem"),
    [
        (record(1, (128,)), "fc3", "layer 'fc3' is unknown"),
        (record(1, (128,), chunked_spectrogram=None), "fc2", "no feature 'chunked_spectrogram'"),
        (record(0, (128,)), "fc2", r"record 1\) has no patches"),
        (record(1, (4096,)), "fc2", "but fc2 is .*Is it --layer_name=fc1_1"),
        (record(1, (1024,)), "fc2", r"first record has \[128\]"),
        (record(1, (128,), chunked_spectrogram_shape=[1, 64, 96]), "fc2", r"not \[n, 96, 64\]"),
        (record(1, (128,), chunked_spectrogram_shape=[2, 96, 64]), "fc2", "6144 values"),
        (
            record(2, (128,), **{f"{ACTIVATIONS}_shape": [1, 256]}),
            "fc2",
            "2 patches, and outputs for 1",
        ),
        (record(1, (128,), format_version=[2]), "fc2", "later format version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_by_name(tmp_path, bad, layer, problem):
    with pytest.raises(et.UserError, match=problem):
        tracks_of(tmp_path, [record(1, (128,)), bad], layer)
