"""Each data hparam has its effect."""

import dataclasses

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from estimator_trainer.errors import UserError
from transcription.data.corpus import load_corpus
from transcription.midi.writer import write_midi
from transcription.notes import Notes

FPS = 31.25
# One tone in the middle of six seconds.
TONE = Notes(np.array([4.01]), np.array([4.5]), np.array([69]), np.array([80]))


@pytest.fixture(scope="module")
def music(tmp_path_factory, make_pair):
    folder = tmp_path_factory.mktemp("music")
    make_pair(folder / "a", 6)
    return folder


@pytest.fixture(scope="module")
def tone(tmp_path_factory, make_pair):
    folder = tmp_path_factory.mktemp("tone")
    make_pair(folder / "a", 6, notes=TONE)
    return folder


@pytest.fixture
def whole(make_featurizer):
    return lambda path, hparams="", config="onsets_frames_2018": load_corpus(
        path, make_featurizer(config, hparams)
    ).whole(0)


@pytest.fixture
def excerpts(make_featurizer):
    def make(path, hparams, config="onsets_frames_2018", count=6):
        corpus = load_corpus(path, make_featurizer(config, hparams, training=True))
        return [corpus.excerpt(position, seed=0)[1] for position in range(count)]

    return make


def first_frame(roll):
    return int(roll.any(axis=1).argmax())


def first_loud_frame(spec):
    level = spec.max(axis=1)
    return int((level > level.max() - 6).argmax())


def test_an_excerpt_is_a_random_slice_of_the_whole_piece(music, whole, excerpts):
    full, starts = whole(music, config="onsets_frames"), set()
    for part in excerpts(music, "truncated_length_secs=1,transform_audio=false", "onsets_frames"):
        start = int(np.abs(full.spec - part.spec[8]).sum(axis=1).argmin()) - 8
        starts.add(start)
        np.testing.assert_array_equal(part.spec, full.spec[start : start + 31])
        for name, roll in part.labels.items():
            np.testing.assert_array_equal(roll, full.labels[name][start : start + 31], name)
    assert len(starts) > 3


def test_truncated_length_cuts_evaluation_and_its_notes(music, whole):
    example = whole(music, "truncated_length=64")
    assert len(example.spec) == len(example.labels["frames"]) == 64
    assert len(example.notes) == 8
    assert example.notes.offset_secs.max() <= 64 / FPS


def test_apply_sustain_switches_the_pedal_for_labels_and_true_notes(tmp_path, make_pair, whole):
    make_pair(tmp_path / "a", 6, notes=dataclasses.replace(TONE, pedal_secs=np.array([[4, 5.5]])))
    for hparams, end_secs in [("", 5.5), ("apply_sustain=false", 4.5)]:
        example = whole(tmp_path, hparams)
        assert example.notes.offset_secs == pytest.approx([end_secs])
        assert np.flatnonzero(example.labels["frames"][:, 69 - 21])[-1] == int(end_secs * FPS)


def test_jitter_moves_audio_and_labels_together_unless_told_otherwise(tone, excerpts):
    def gaps(hparams):
        parts = excerpts(tone, f"jitter_amount_ms=1000,{hparams}")
        assert len({first_frame(part.labels["onsets"]) for part in parts}) > 3
        return [abs(first_loud_frame(p.spec) - first_frame(p.labels["onsets"])) for p in parts]

    assert max(gaps("")) <= 1
    assert max(gaps("jitter_wav_and_label_separately=true")) > 3


def test_a_backward_shift_delays_the_labels_only(tone, whole):
    plain, shifted = (
        whole(tone, f"backward_shift_amount_ms={ms}", "onsets_frames") for ms in (0, 320)
    )
    np.testing.assert_array_equal(shifted.spec, plain.spec)
    assert first_frame(shifted.labels["onsets"]) == first_frame(plain.labels["onsets"]) + 10


def test_without_onset_overlap_a_note_starts_after_its_onset(tone, whole):
    labels = whole(tone, "onset_overlap=false").labels
    assert first_frame(labels["frames"]) == first_frame(labels["onsets"]) + 2


def test_cropping_to_notes_leaves_out_the_silence_around_them(tone, excerpts):
    hparams = "crop_training_sequence_to_notes=true,transform_audio=false"
    (part,) = excerpts(tone, hparams, "onsets_frames_2019", count=1)
    assert part.labels["frames"][:, 69 - 21].tolist() == [1] * 16


def test_normalize_audio_brings_the_peak_to_one(tone, whole):
    gain_db = whole(tone, "normalize_audio=true").spec.max() - whole(tone).spec.max()
    assert gain_db == pytest.approx(-20 * np.log10(0.3), abs=0.05)


def test_transformed_audio_is_noisy_and_retuned_but_stays_with_its_labels(tone, whole, excerpts):
    plain = whole(tone, config="onsets_frames")
    hparams = "audio_transform_min_pitch_n_semitones=1,audio_transform_max_pitch_n_semitones=1"
    for part in excerpts(tone, hparams, "onsets_frames"):
        onset = first_frame(part.labels["onsets"])
        assert onset == int(4.01 * FPS / 2 ** (1 / 12))
        assert abs(first_loud_frame(part.spec) - onset) <= 1
        assert part.spec[onset + 4].argmax() == plain.spec[129].argmax() + 2
        assert part.spec[:100].std() > 1 > plain.spec[:100].std()


def test_drums_splice_padded_parts_and_map_their_hits(tmp_path, make_pair, whole, excerpts):
    onsets = np.array([0.1, 0.3, 0.5])
    hits = Notes(onsets, onsets + 0.1, np.array([40, 22, 100]), np.array([50, 100, 100]))
    make_pair(tmp_path / "a", 1, notes=hits)
    write_midi(tmp_path / "a.mid", hits, drums=True)
    example = whole(tmp_path, config="drums")
    assert example.notes.pitches.tolist() == [38, 46, 100]
    assert np.argwhere(example.labels["onsets"]).tolist() == [[8, 38 - 21], [25, 46 - 21]]
    assert example.labels["velocities"][8, 38 - 21] == 0.5

    (part,) = excerpts(tmp_path, "", "drums", count=1)
    assert (part.spec.shape, part.length) == ((1200, 250), 12 * 86)
    np.testing.assert_array_equal(part.spec[: part.length], np.tile(example.spec, (12, 1)))
    assert part.labels["onsets"].sum() == 24


def test_raw_frames_are_the_samples(music, whole):
    samples, _ = soundfile.read(music / "a.wav")
    spec = whole(music, "spec_type=raw").spec
    np.testing.assert_allclose(spec, samples[: 187 * 512].reshape(187, 512), atol=1e-4)


def test_spec_log_amplitude_off_gives_power(music, whole):
    power, db = whole(music, "spec_log_amplitude=false").spec, whole(music).spec
    np.testing.assert_allclose(10 * np.log10(power[db > -30]), db[db > -30], atol=1e-3)


def test_the_constant_q_transform_peaks_at_the_tone(tone, whole):
    spec = whole(tone, "spec_type=cqt,spec_fmin=110,spec_n_bins=48,cqt_bins_per_octave=12").spec
    assert spec.shape == (187, 48)
    frame, pitch_bin = np.unravel_index(spec.argmax(), spec.shape)
    assert (pitch_bin, 125 <= frame <= 130) == (24, True)


def test_tflite_compat_mel_is_what_tf_signal_gives(music, make_featurizer):
    samples, _ = soundfile.read(music / "a.wav", dtype="float32")
    bands = tf.signal.linear_to_mel_weight_matrix(229, 1025, 16000, 30.0, 8000.0)
    expected = np.abs(tf.signal.stft(samples, 2048, 512)) @ bands.numpy()
    settings = make_featurizer("onsets_frames", "spec_type=tflite_compat_mel").spec
    spec = settings.of_recording([samples * np.float32(32768 / 32767)])[:]
    assert (len(spec), len(expected)) == (187, 184)
    np.testing.assert_allclose(spec[:184], np.log(expected + 0.001), atol=0.02)
    assert not spec[184:].any()


@pytest.mark.parametrize("config", ["onsets_frames_2018", "onsets_frames"])
@pytest.mark.parametrize(("count", "frames"), [(0, 0), (1, 0), (600, 1), (16000, 31)])
def test_silence_and_brief_clips_have_a_spectrogram(
    tmp_path, make_featurizer, config, count, frames
):
    soundfile.write(tmp_path / "a.wav", np.zeros(count), 16000)
    spec = make_featurizer(config).spectrogram(tmp_path / "a.wav")[:]
    np.testing.assert_array_equal(spec, np.full((frames, 229), -100, np.float32), strict=True)


@pytest.mark.parametrize(
    "hparams",
    [
        "spec_type=mfcc",
        "spec_type=cqt,spec_n_bins=400",
        "spec_hop_length=0",
        "spec_fmin=9000",
        "onset_mode=peak",
        "jitter_amount_ms=-1",
        "drum_data_map=9-hit",
        "audio_transform_noise_type=blue",
        "audio_transform_max_reverb_reverberance=200",
    ],
)
def test_a_bad_value_is_refused_by_name(make_featurizer, hparams):
    with pytest.raises(UserError, match=hparams.split("=")[0]):
        make_featurizer("onsets_frames", hparams, training=True)
