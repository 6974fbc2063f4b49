import numpy as np
import pytest
import soundfile

from transcription.data.midi_writer import write_midi
from transcription.models.configs import get_config
from transcription.notes import Notes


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
