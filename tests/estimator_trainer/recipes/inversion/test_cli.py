import functools
import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow.compat.v1 as tf
from PIL import Image

import estimator_trainer as et
from estimator_trainer.data.examples import serialize_example
from estimator_trainer.data.tfrecord import framed
from estimator_trainer.recipes.distillation.cli import main as distill
from estimator_trainer.recipes.embeddings.frontend import patches_of
from estimator_trainer.recipes.embeddings.teachers import load_teacher
from estimator_trainer.recipes.inversion.cli import main
from estimator_trainer.recipes.inversion.input_fn import Tracks


@pytest.fixture
def invert(command):
    return functools.partial(command, main)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    """A short clip, a file that is no audio, and a track of two patches."""
    folder, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    for name, count in ("a", 5000), ("c", 35000):
        soundfile.write(folder / f"{name}.wav", rng.uniform(-0.5, 0.5, count), 16000, "FLOAT")
    (folder / "b.wav").write_text("text")
    return folder


def training_flags(folder, **more):
    records = dict.fromkeys(("tfrecord_path_train", "tfrecord_path_val"), folder / "records")
    return {**records, "train_log_dir": folder / "run", "saved_model_path": folder / "out", **more}


def test_records_pair_each_patch_with_the_teachers_answer_to_it(
    invert, audio, yamnet, tmp_path, command
):
    flags = {"audio_dir": audio, "teacher": yamnet, "layer_name": "pool4", "output_dir": tmp_path}
    invert("prepare", group=1, **flags)
    assert "b.wav can't be decoded" in command.log
    assert [path.name for path in sorted(tmp_path.iterdir())] == [
        f"000000000{n}.tfrecord" for n in "01"
    ]
    assert "--override" in invert("prepare", fails=True, **flags)
    invert("prepare", "--override", **flags)
    (path,) = tmp_path.iterdir()
    track = Tracks([path], "pool4")[1]
    second = soundfile.read(audio / "c.wav", dtype="float32")[0][None, 15360 : 15360 + 15600]
    assert (track.id, track.log_offset, len(track.spectrogram)) == ("c", 0.001, 2)
    np.testing.assert_allclose(track.spectrogram[1], patches_of(second)[0, 0], atol=1e-4)
    np.testing.assert_allclose(
        track.activations[1:], load_teacher(str(yamnet), "pool4")(second), atol=0.1
    )


@pytest.mark.parametrize(("adv", "l1", "name"), [(0, 100, "l1"), (1, 0, "adv"), (1, 100, "l1_adv")])
def test_each_loss_setting_trains_resumes_and_validates_repeatably(
    invert, audio, tmp_path, adv, l1, name
):
    invert("prepare", audio_dir=audio, layer_name="features", output_dir=tmp_path / "records")
    flags = training_flags(tmp_path)
    settings = {
        "layer_name": "features",
        "adv_loss_weight": adv,
        "l1_loss_weight": l1,
        "batch_size": 2,
    }
    invert("train", epochs=1, **flags, **settings)
    figures = invert("train", epochs=3, validation_epochs=2, **flags)
    assert (tmp_path / f"out/VGGish_features/{name}/saved_model.pb").exists()
    reader = tf.train.load_checkpoint(str(tmp_path / "run/train"))
    for network in "generator", "discriminator":
        assert reader.get_tensor(f"{network}/beta1_power") == pytest.approx(0.9**4)
        assert reader.get_tensor(f"{network}/output/kernel/Adam").any()
    total = adv * figures["gen_gan_loss_validation"] + l1 * figures["gen_l1_loss_validation"]
    assert figures["gen_total_loss_validation"] == pytest.approx(total, abs=1e-3)
    again = invert("eval", train_log_dir=tmp_path / "run", tfrecord_path_val=tmp_path / "records")
    assert again == figures and list(et.summaries.read_metrics(str(tmp_path / "run/eval"))) == [
        1,
        2,
        3,
    ]
    assert {"gen_total_loss", "gen_gan_loss", "gen_l1_loss", "disc_loss"} <= set(
        et.summaries.read_metrics(str(tmp_path / "run/train"))[1]
    )
    events = tf.train.summary_iterator(str(next((tmp_path / "run/eval").glob("events*"))))
    picture = next(v.image for event in events for v in event.summary.value if v.HasField("image"))
    assert Image.open(io.BytesIO(picture.encoded_image_string)).size == (2 * 96, 2 * 64)


def test_a_distilled_student_is_inverted_down_to_a_wav_file(invert, audio, tmp_path, command):
    clip = serialize_example({"samples": np.ones(16000), "target": np.ones(3)})
    (tmp_path / "clips").write_bytes(framed(clip))
    keys = {"samples_key": "samples", "target_key": "target", "precomputed_targets": True}
    student = {"ms": "debug", "bd": 5, "output_dimension": 3, "training_steps": 1}
    command(distill, "train", file_pattern=tmp_path / "clips", logdir=tmp_path, **keys, **student)
    command(distill, "export", logdir=tmp_path)
    source = {
        "audio_dir": audio,
        "teacher": tmp_path / "export/saved_model",
        "output_dir": tmp_path / "records",
    }
    assert "--layer_name=embedding" in invert("prepare", layer_name="fc2", fails=True, **source)
    invert("prepare", layer_name="embedding", **source)
    invert("train", **training_flags(tmp_path, layer_name="embedding", dense_units=8, epochs=1))
    words = ["listen", "--saved_model_path=out", "--tfrecord_path=records", "--output_dir=heard"]
    subprocess.run(
        [sys.executable, "-m", "estimator_trainer.recipes.inversion.cli", *words],
        cwd=tmp_path,
        check=True,
    )
    for name, count in ("a", 1), ("c", 2):
        samples, rate = soundfile.read(tmp_path / f"heard/{name}.wav")
        assert len(samples) / rate == count * 0.96 and samples.std() > 1e-3
        assert np.load(tmp_path / f"heard/{name}.npy").shape == (count, 96, 64, 1)
    flags = {"saved_model_path": tmp_path / "out", "tfrecord_path": tmp_path / "records"}
    assert "a.wav would be overwritten" in invert("listen", output_dir=audio, fails=True, **flags)
