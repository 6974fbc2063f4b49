import numpy as np
import pytest
import soundfile

from estimator_trainer.errors import UserError
from transcription.data.corpus import load_corpus
from transcription.midi.writer import write_midi
from transcription.models.configs import get_config
from transcription.models.harmonic import waveform
from transcription.models.harmonic.family import HarmonicFeaturizer
from transcription.models.harmonic.surroundings import load_surroundings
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
    corpus = load_corpus(
        beeps, featurizer("mix_share=0,reverb_share=0,noise_share=0,excerpt_frames=64")
    )
    pitches = set()
    for position in range(40):
        example = corpus.excerpt(position, seed=0)[1]
        onsets = example.labels["onsets"][4:-12]
        if onsets.max() < 0.66:
            continue
        frame, key = np.unravel_index(onsets.argmax(), onsets.shape)
        row = MARGIN_ROWS + 4 + frame
        before, after = (
            example.spec[row - 3 : row - 1, :-1].ravel(),
            example.spec[row + 1 : row + 4, :-1].ravel(),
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


def test_labels_with_one_velocity_teach_nothing_about_touch(beeps):
    assert not load_corpus(beeps, featurizer()).whole(0).labels["velocity_weights"].any()


def test_a_single_short_note_in_hiss_is_not_taken_for_a_bump(tmp_path):
    secs = np.arange(16000 * 5) / 16000
    note = 0.5 * np.sin(2 * np.pi * 2000 * secs) * np.exp(-secs / 0.05)
    hiss = np.random.default_rng(0).normal(0, 1e-3, len(secs))
    soundfile.write(tmp_path / "a.wav", note + hiss, 16000, "FLOAT")
    rows = featurizer().spectrogram(tmp_path / "a.wav")[:]
    assert rows[0, :-1].std() > 100 * rows[100, :-1].std()


def test_a_soundboard_weakens_the_treble_and_moves_no_label(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 160_000), 16000)
    write_midi(tmp_path / "a.mid", Notes(*map(np.array, ([5.0], [5.5], [60], [64]))))

    def treble_db(share):
        hparams = f"mix_share=0,reverb_share=0,noise_share=0,soundboard_share={share}"
        corpus = load_corpus(tmp_path, featurizer(hparams))
        examples = [corpus.excerpt(position, seed=0)[1] for position in range(150)]
        powers = np.array([(abs(np.fft.rfft(x.spec[:, :-1])) ** 2).mean(0) for x in examples])
        ratios = powers[:, 64:128].mean(1) / powers[:, 8:16].mean(1)  # Three octaves apart.
        return 10 * np.log10(ratios).mean(), [x.labels["onsets"] for x in examples]

    (plain_db, plain_onsets), (real_db, real_onsets) = treble_db(0), treble_db(1)
    assert 3 < plain_db - real_db < 7
    np.testing.assert_array_equal(real_onsets, plain_onsets)


def strongest_hz(samples):
    return np.abs(np.fft.rfft(samples, 32000)).argmax() / 2


def test_a_users_own_noise_is_heard_in_training_and_has_no_labels(beeps, tmp_path):
    soundfile.write(tmp_path / "whistle.wav", np.sin(np.arange(80000) * 2 * np.pi / 8), 16000)
    corpus = load_corpus(beeps, featurizer(f"noise_share=1,noise_path={tmp_path}"))
    examples = [corpus.excerpt(position, seed=0)[1] for position in range(60)]
    whistling = [x for x in examples if 1600 < strongest_hz(x.spec[:, :-1].ravel()) < 3500]
    assert len(whistling) > 5
    assert not any(x.labels["onsets"][:, 55:].any() for x in whistling)


def test_a_users_own_room_is_aligned_to_its_direct_sound(tmp_path):
    response = np.zeros(8000)
    response[[1000, 4200]] = 0.9, 0.3
    soundfile.write(tmp_path / "canyon.wav", response, 16000)
    surroundings, rng = load_surroundings(str(tmp_path), ""), np.random.default_rng(0)
    echoes = [surroundings.echoes(rng) for _ in range(10)]
    assert any(np.flatnonzero(x).tolist() == [3200] for x in echoes)


@pytest.mark.parametrize("name", ["rooms_path", "noise_path"])
def test_a_folder_without_audio_is_refused_before_training(tmp_path, name):
    hparams = get_config("harmonic").hparams().parse(f"{name}={tmp_path}/none")
    with pytest.raises(UserError, match=f"{name}=.*no usable audio"):
        HarmonicFeaturizer(hparams, training=True)


def test_samples_are_rounded_just_as_float16_rounds_them():
    rng = np.random.default_rng(0)
    ties = np.r_[np.arange(99) * 2.0**-25, -1 - np.arange(99) * 2.0**-11]
    samples = np.r_[rng.normal(size=9999) * 10 ** rng.uniform(-10, 3, 9999), ties].astype("f4")
    np.testing.assert_array_equal(waveform.rounded_to_float16(samples), samples.astype(np.float16))
