import subprocess
import sys

import numpy as np
import pytest
import soundfile
from scipy import signal

from estimator_trainer import UserError
from estimator_trainer.recipes.embeddings.frontend import patches_of
from estimator_trainer.recipes.embeddings.teachers import load_teacher


def test_the_front_end_equals_its_description_in_numpy():
    samples = np.random.default_rng(0).uniform(-1, 1, 15600 + 17 * 160).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    sizes = np.abs(np.fft.rfft(frames * signal.get_window("hann", 400), 512))
    mels = 1127 * np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700)
    edges = np.linspace(*1127 * np.log1p(np.array([125, 7500]) / 700), 66)
    filters = np.stack([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(64)], 1)
    expected = np.log(sizes @ filters + 0.001)
    np.testing.assert_allclose(
        patches_of(samples[None])[0], [expected[:96], expected[17:]], atol=1e-3
    )
    assert patches_of(samples[None, :100]).shape == (1, 1, 96, 64)


def test_yamnet_gives_its_published_figures(yamnet, shared):
    digit, _ = soundfile.read(shared / "data/fsdd/recordings/7_jackson_32.wav")
    digit = signal.resample_poly(digit, 2, 1)
    tone = np.sin(2 * np.pi * 440 * np.arange(15600) / 16000)
    audio = np.float32([np.pad(digit, (0, 15600 - len(digit))), tone, 0 * tone])
    assert patches_of(audio)[0].mean() == pytest.approx(-4.47, abs=0.01)
    assert load_teacher(str(yamnet), "scores")(audio).argmax(1).tolist() == [0, 495, 494]
    embedding = load_teacher(str(yamnet), "embedding")(audio[:1])
    assert np.linalg.norm(embedding) == pytest.approx(4.24, abs=0.15)
    assert load_teacher(str(yamnet), "pool2")(audio).shape == (3, 24, 16, 128)


def test_a_wrong_teacher_or_key_is_named(teacher, tmp_path):
    pytest.importorskip("ai_edge_litert", reason="needs the extra litert")
    (tmp_path / "x.tflite").write_bytes(b"nothing")
    for path, key, problem in [
        (teacher, "embeding", "no output 'embeding', only .*Did you mean 'embedding'"),
        (tmp_path, "embedding", "can't be loaded as a SavedModel"),
        (tmp_path / "x.tflite", "embedding", "is not yamnet"),
        (tmp_path / "x.tflite", "fc1_1", "no output 'fc1_1'"),
        ("nowhere", "embedding", "no teacher at nowhere"),
    ]:
        with pytest.raises(UserError, match=problem):
            load_teacher(str(path), key)(np.zeros((1, 16000), np.float32))


def test_a_keras_2_model_that_was_saved_with_its_optimizers_slots_is_a_teacher(tmp_path):
    program = """
import sys
import numpy as np
import tf_keras as keras
layer = keras.layers.Dense(1, input_shape=[3], name="embedding", kernel_initializer="ones")
model = keras.Sequential([layer])
model.compile(keras.optimizers.legacy.Adam(0), "mse")
model.train_on_batch(np.ones((1, 3)), np.ones((1, 1)))
model.save(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert load_teacher(str(tmp_path), "embedding")(np.float32([[1, 2, 3]])).tolist() == [[6]]
