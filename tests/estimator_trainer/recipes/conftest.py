import numpy as np
import pytest
import soundfile

PITCHES = {"a": 400, "b": 1200, "c": 2600}


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A manifest of twelve clips at 8 kHz in which each letter is a tone and a space is silence."""
    folder, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    texts = ["a", "b", "c", "ab", "ca", "bc", "a b", "c a", "cab", "b c", "ba", "abc"]
    times = np.arange(960) / 8000
    rows = ["wav_filename,wav_filesize,transcript"]
    for number, text in enumerate(texts):
        parts = [0.5 * np.sin(2 * np.pi * PITCHES.get(letter, 0) * times) for letter in text]
        samples = np.pad(np.concatenate(parts), (200, 200 + 37 * number))
        soundfile.write(
            folder / f"{number}.wav", samples + rng.normal(0, 0.003, len(samples)), 8000
        )
        rows.append(f"{number}.wav,0,{text}")
    (folder / "tones.csv").write_text("\n".join(rows))
    return folder / "tones.csv"


@pytest.fixture
def command(capsys):
    """Runs a command's `main`. Gives the figures that it prints or, if it is to fail, its error."""

    def run(main, action, *words, fails=False, **flags):
        capsys.readouterr()
        status = main([action, *words, *(f"--{name}={value}" for name, value in flags.items())])
        out, run.log = capsys.readouterr()
        assert status == int(fails), run.log
        if fails:
            return run.log.splitlines()[-1]
        return {name: float(value) for name, value in (x.split(": ") for x in out.splitlines())}

    return run


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    """A SavedModel in TRILL's manner: the rate is an argument, and the outputs have names."""
    import tensorflow as tf

    class Teacher(tf.Module):
        @tf.function(autograph=False)
        def __call__(self, samples, sample_rate):
            spectrum = tf.abs(tf.signal.rfft(samples[:, 1024:2048]))[:, :512] / 100
            embedding = spectrum * tf.cast(sample_rate, tf.float32) / 16000
            return {"embedding": embedding, "map": tf.reshape(embedding, [-1, 8, 64])}

    model, folder = Teacher(), tmp_path_factory.mktemp("teacher")
    model.__call__.get_concrete_function(tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32))
    tf.saved_model.save(model, str(folder), signatures={})
    return folder


@pytest.fixture(scope="session")
def yamnet(shared):
    pytest.importorskip("ai_edge_litert", reason="needs the extra litert")
    return shared / "data/teachers/yamnet_spectra_in.tflite"
