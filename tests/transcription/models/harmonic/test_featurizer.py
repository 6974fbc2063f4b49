import numpy as np
import pytest
import soundfile

from transcription.data.corpus import load_corpus
from transcription.data.midi_writer import write_midi
from transcription.models.configs import get_config
from transcription.models.harmonic.featurizer import HarmonicFeaturizer
from transcription.models.harmonic.waveform import MARGIN_ROWS
from transcription.notes import Notes


def featurizer(hparams=""):
    return HarmonicFeaturizer(get_config("harmonic").hparams().parse(hparams))


@pytest.fixture(scope="module")
def beeps(tmp_path_factory):
    """A 440 Hz beep of a fifth of a second, every second."""
    folder = tmp_path_factory.mktemp("beeps")
    secs = np.arange(22050 * 6) / 22050
    soundfile.write(
        folder / "a.wav", 0.3 * np.sin(2 * np.pi * 440 * secs) * (secs % 1 > 0.8), 22050
    )
    onsets = np.arange(6) + 0.8
    write_midi(folder / "a.mid", Notes(onsets, onsets + 0.2, np.full(6, 69), np.full(6, 64)))
    return folder


def test_labels_follow_the_sound_through_transposition(beeps):
    corpus = load_corpus(beeps, featurizer("mix_share=0,reverb_share=0,excerpt_frames=64"))
    pitches = set()
    for position in range(40):
        example = corpus.excerpt(position, seed=0)[1]
        onsets = example.labels["onsets"][4:-12]
        if onsets.max() < 0.66:
            continue
        frame, key = np.unravel_index(onsets.argmax(), onsets.shape)
        row = MARGIN_ROWS + 4 + frame
        before, after = (
            example.spec[row - 3 : row - 1].ravel(),
            example.spec[row + 1 : row + 4].ravel(),
        )
        assert after.std() > 3 * before.std()
        hz = np.abs(np.fft.rfft(after, 16000)).argmax()
        assert round(69 + 12 * np.log2(hz / 440)) == key + 21
        pitches.add(key + 21)
    assert len(pitches) >= 4


def test_a_recordings_gain_and_its_silences_do_not_change_its_level(beeps, tmp_path):
    samples, rate = soundfile.read(beeps / "a.wav")
    soundfile.write(tmp_path / "b.wav", np.pad(samples / 50, (0, rate * 30)), rate, "FLOAT")
    loud = featurizer().spectrogram(beeps / "a.wav")[:180]
    np.testing.assert_allclose(featurizer().spectrogram(tmp_path / "b.wav")[:180], loud, atol=1e-3)
    assert loud.max() == pytest.approx(0.1 * 2**0.5, rel=0.1)


def test_a_piece_without_pedal_events_teaches_nothing_about_the_pedal(beeps):
    assert not load_corpus(beeps, featurizer()).whole(0).labels["pedal_weights"].any()


def test_a_recording_is_transcribed_from_the_very_rows_that_are_cached(beeps):
    cached = load_corpus(beeps, featurizer()).whole(0).spec
    rows = featurizer().spectrogram(beeps / "a.wav")
    np.testing.assert_array_equal(rows[:], cached, strict=True)
    np.testing.assert_array_equal(rows[20:40], cached[20:40])
