import numpy as np
import pytest
import soundfile

from transcription.cli import train
from transcription.inference.backend import OnnxBackend
from transcription.inference.tensorflow_backend import CheckpointBackend
from transcription.midi.writer import write_midi
from transcription.models.configs import get_config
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


@pytest.fixture(scope="session")
def make_pair():
    """Writes `<stem>.wav` of random decaying tones and `<stem>.mid`, and returns the notes."""

    def make(stem, secs=2.0, *, seed=0, rate=16000, suffix=".wav", late_secs=0.0, notes=None):
        if notes is None:
            rng = np.random.default_rng(seed)
            onsets = np.arange(0.1, secs - 0.3, 0.25)
            onsets += rng.uniform(0, 0.08, len(onsets))
            pitches, velocities = rng.integers([[50], [40]], [[80], [100]], (2, len(onsets)))
            notes = Notes(onsets, onsets + 0.15, pitches, velocities)
        times = np.arange(round(secs * rate)) / rate - late_secs
        samples = np.zeros(len(times))
        for on, off, pitch in zip(notes.onset_secs, notes.offset_secs, notes.pitches, strict=True):
            span = slice(*np.searchsorted(times, [on, off]))
            age, hz = times[span] - on, 440 * 2 ** ((pitch - 69) / 12)
            samples[span] += 0.3 * np.sin(2 * np.pi * hz * age) * (1 - age / (off - on))
        stem.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(f"{stem}{suffix}", samples, rate)
        write_midi(f"{stem}.mid", notes)
        return notes

    return make


@pytest.fixture(scope="session")
def make_featurizer():
    def make(config="onsets_frames_2018", hparams="", *, training=False):
        row = get_config(config)
        return row.make_family(row.hparams().parse(hparams)).featurizer(training)

    return make
