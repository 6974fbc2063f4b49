import itertools

import numpy as np
import pytest

import estimator_trainer as et
from estimator_trainer.data.examples import serialize_example
from estimator_trainer.data.tfrecord import framed
from estimator_trainer.recipes.distillation.input_fn import Clips
from estimator_trainer.recipes.embeddings.teachers import load_teacher


@pytest.fixture
def clips_of(tmp_path, settings_of, teacher):
    def make(clips, words):
        path = tmp_path / "records"
        path.write_bytes(b"".join(framed(serialize_example({"audio": x})) for x in clips))
        live = f"--file_pattern=x --samples_key=audio --teacher_model_hub={teacher} --bd=8"
        return Clips(
            [path], settings_of(f"{live} --output_key=embedding --output_dimension=512 {words}")
        )

    return make


def batches(clips, count):
    dataset = clips.training_input_fn()(et.InputContext())
    return [(x["samples"], y) for x, y in itertools.islice(dataset.as_numpy_iterator(), count)]


@pytest.mark.parametrize("key", ["embedding", "map"])
def test_one_clip_repeats_into_batches_of_the_right_shapes(clips_of, key):
    clips = clips_of([np.eye(1, 32000)], f"--ml=15360 --tbs=3 --output_key={key}")
    assert [(x.shape, y.shape) for x, y in batches(clips, 4)] == [((3, 15360), (3, 512))] * 4


def test_the_teacher_hears_the_very_crops_that_the_student_does(clips_of, teacher):
    clips = clips_of([np.arange(30000.0)], "--ml=3000 --tbs=8 --normalize_to_pm_one")
    ((audio, targets),) = batches(clips, 1)
    assert len(set(audio[:, 0])) == 8
    np.testing.assert_allclose(audio - audio[:, :1], [np.arange(3000) / 32767] * 8, atol=1e-6)
    np.testing.assert_allclose(targets, load_teacher(str(teacher), "embedding")(audio), atol=1e-6)


def test_short_clips_are_dropped_or_padded_and_none_left_is_an_error(clips_of):
    audio = [np.ones(2999), np.ones(3000)]
    assert len(clips_of(audio, "--ml=3000")) == 1
    padded = clips_of(audio, "--ml=3000 --pad_short_clips").ordered_input_fn(5)()
    assert next(padded.as_numpy_iterator())[0]["samples"][:, -1].tolist() == [0, 1]
    with pytest.raises(et.UserError, match="2 of 2 clips are shorter"):
        clips_of(audio, "--ml=3001")


@pytest.mark.parametrize(
    ("value", "words", "problem"),
    [
        (0, "--output_dimension=8", "512 values, but --output_dimension is 8"),
        (0, "--samples_key=wave", "no feature 'wave'. It has 'audio'"),
        (np.nan, "", r"record 0\): 'audio' holds a NaN"),
    ],
)
def test_records_that_do_not_fit_the_flags_are_refused(clips_of, value, words, problem):
    with pytest.raises(et.UserError, match=problem):
        clips_of([np.full(16000, value, float)], words)
