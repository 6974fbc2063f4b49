import numpy as np
import pytest
import soundfile

from transcription.backends.checkpoint import CheckpointBackend
from transcription.backends.onnx_runtime import OnnxBackend
from transcription.cli import train
from transcription.data.midi_writer import write_midi
from transcription.notes import Notes


@pytest.fixture(scope="session")
def tiny_hparams():
    """An Onsets and Frames network that is quick to build, and learns `tone_pairs` in seconds."""
    return (
        "spec_n_bins=48,num_filters=[4],dropout_keep_amts=[1],fc_size=32,fc_dropout_keep_amt=1,"
        "share_conv_features=true,onset_lstm_units=0,combined_lstm_units=0,batch_size=3,"
        "learning_rate=0.02,onset_positive_weight=5,precision=float32"
    )


@pytest.fixture(scope="session")
def tone_pairs(tmp_path_factory):
    """Three short recordings of decaying tones, of different lengths, each with its MIDI file."""
    folder, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    time = np.arange(4800) / 16000
    for name, count in zip("abc", (6, 8, 9), strict=True):
        onsets, pitches = 0.2 + 0.4 * np.arange(count), rng.choice([60, 67, 76], count)
        samples = rng.normal(0, 1e-3, 6400 * (count + 1))
        for onset, pitch in zip(onsets, pitches, strict=True):
            tone = np.sin(2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * time) * np.exp(-12 * time)
            samples[round(onset * 16000) :][: len(time)] += 0.5 * tone
        soundfile.write(folder / f"{name}.wav", samples, 16000)
        write_midi(folder / f"{name}.mid", Notes(onsets, onsets + 0.3, pitches, pitches))
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tone_pairs, tiny_hparams):
    """A run that has learnt `tone_pairs`. Tests that would change it take a copy."""
    run = tmp_path_factory.mktemp("run")
    flags = [f"--examples_path={tone_pairs}", f"--run_dir={run}", f"--hparams={tiny_hparams}"]
    assert train.main([*flags, "--num_steps=150", "--seed=1"]) == 0
    return run


@pytest.fixture(params=[OnnxBackend, CheckpointBackend])
def each_backend(request, monkeypatch):
    """Runs a test twice, with its `Transcriber` on either back end."""
    monkeypatch.setattr("transcription.transcriber.open_backend", request.param)
