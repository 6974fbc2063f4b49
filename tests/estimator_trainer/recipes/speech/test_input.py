import itertools
from collections import Counter

import numpy as np
import pytest
import soundfile
from scipy import fft, signal

import estimator_trainer as et
from estimator_trainer.recipes.speech.augmentation import Augmenter
from estimator_trainer.recipes.speech.input_fn import ordered_input_fn, training_input_fn

PLAIN = "time_stretch_ratio=0,noise_level_max=-inf"


def in_order(corpus):
    return list(ordered_input_fn(corpus)().as_numpy_iterator())


def in_training(corpus, count, start_step=0):
    dataset = training_input_fn(corpus)(et.InputContext(start_step=start_step, seed=1))
    return list(itertools.islice(dataset.as_numpy_iterator(), count))


@pytest.mark.parametrize("kind", ["spectrogram", "logfbank", "mfcc"])
def test_features_equal_numpys(corpus_of, tones, kind):
    corpus = corpus_of(tones, f"input_type={kind},num_audio_features=13")
    samples = soundfile.read(tones.with_name("0.wav"))[0]
    samples = signal.lfilter([1, -0.97], 1, samples / np.abs(samples).max())
    frames = np.lib.stride_tricks.sliding_window_view(samples, 200)[::80]
    size = 200 if kind == "spectrogram" else 256
    power = np.abs(np.fft.rfft(frames * signal.get_window("hann", 200), size)) ** 2
    if kind != "spectrogram":
        edges = 700 * np.expm1(np.linspace(0, np.log1p(4000 / 700), 28 if kind == "mfcc" else 15))
        hz = np.fft.rfftfreq(256, 1 / 8000)
        filters = np.array(
            [np.interp(hz, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)]
        )
        power = power @ filters.T / filters.sum(1)
    logs = np.log(power + 1e-9)
    expected = (fft.dct(logs, norm="ortho") if kind == "mfcc" else logs)[:, :13]
    found = in_order(corpus)[0]["feature"][0]
    np.testing.assert_allclose(
        found[: len(frames)], (expected - expected.mean()) / expected.std(), atol=0.01
    )
    assert not found[len(frames) :].any()


def test_each_utterance_is_normalised_and_padded_whatever_its_batch(corpus_of, tones):
    settings = "pad_to=8,delta=true,delta_delta=true,normalize_per_feature=true,batch_size="
    (whole,) = in_order(corpus_of(tones, settings + "12"))
    assert not (whole["input_length"] % 8).any() and whole["feature"].shape[2] == 120
    for row, alone in zip(
        whole["feature"], in_order(corpus_of(tones, settings + "1")), strict=True
    ):
        (features,) = alone["feature"]
        np.testing.assert_allclose(row[: len(features)], features, atol=1e-3)
        np.testing.assert_allclose([features.mean(0), features.std(0) - 1], 0, atol=1e-3)


def test_more_bins_than_exist_are_refused(corpus_of, tones):
    with pytest.raises(et.UserError, match="160 is more than the 81 bins"):
        corpus_of(tones, "sample_rate=8000", "openseq2seq")


def test_evaluation_drops_repeats_and_moves_no_row(corpus_of, toy):
    rows = [toy.parent / line.split(",")[0] for line in toy.read_text().splitlines()[1:]]
    expected = [-(-(soundfile.info(row).frames // 160 - 1) // 8) * 8 for row in rows]
    for size, devices in itertools.product([1, 2, 3, 5, 7], [1, 2, 3]):
        if size * devices <= 10:
            batches = in_order(
                corpus_of(toy, f"batch_size={size},num_gpus={devices}", "openseq2seq")
            )
            assert [n for batch in batches for n in batch["input_length"]] == expected


def test_batches_draw_the_least_used_clips_and_resume_in_place(corpus_of, tones):
    corpus = corpus_of(tones, "batch_size=2,sorted_batches=3")
    batches = in_training(corpus, 12)
    assert set(Counter(name for batch in batches for name in batch["id"]).values()) == {2}
    for resumed, batch in zip(in_training(corpus, 5, start_step=7), batches[7:], strict=True):
        np.testing.assert_equal(resumed, batch)


@pytest.mark.parametrize("effect", ["noise", "masking", "pitch", "speed"])
def test_with_an_effect_half_of_a_batch_is_clean_and_half_the_same_clips(corpus_of, tones, effect):
    corpus = corpus_of(
        tones, f"{PLAIN},batch_size=4,augment_{effect}=true,noise_dir={tones.parent}"
    )
    (batch,) = in_training(corpus, 1)
    clean = {
        name: x for b in in_order(corpus) for name, x in zip(b["id"], b["feature"], strict=True)
    }
    assert batch["id"][:2].tolist() == batch["id"][2:].tolist()
    pairs = zip(batch["id"], batch["feature"], strict=True)
    assert [np.allclose(x[:5], clean[name][:5], atol=1e-4) for name, x in pairs] == [1, 1, 0, 0]


def test_noise_is_added_at_the_ratio_asked_for(corpus_of, tones):
    corpus = corpus_of(tones, f"augment_noise=true,noise_dir={tones},noise_snr=[6,6]")
    samples = corpus.samples(3)
    noise = Augmenter(corpus.model).apply_effect(samples, np.random.default_rng(0)) - samples
    assert 20 * np.log10(np.linalg.norm(samples) / np.linalg.norm(noise)) == pytest.approx(
        6, abs=1e-3
    )


def test_clips_that_cannot_be_learnt_from_are_counted(corpus_of, tones, tmp_path, caplog):
    soundfile.write(tmp_path / "blip.wav", np.ones(100), 8000)
    short, long = tones.with_name("0.wav"), tones.with_name("11.wav")  # 8 output frames; 0.46 s.
    rows = [(short, "abababab"), (short, "aabababa"), (long, "a"), (short, ""), (short, "x")]
    rows += [("blip.wav", "a"), ("gone.wav", "a")]
    (tmp_path / "list").write_text("".join(f"{path}\t{text}\n" for path, text in rows))
    corpus = corpus_of(tmp_path / "list", "wav_max_duration=0.4")
    corpus.model.vocabularies = corpus_of(tones).model.vocabularies
    assert [clip.recording.transcript for clip in corpus.for_training().clips] == ["abababab"]
    assert "Skipped: 6 of 7 clips (1 too short for the transcript, 1 longer than" in caplog.text


def test_the_digits_give_the_originals_counts(corpus_of, shared):
    settings = "dmodel=144,reduction_factor=2,objective=ctc"
    corpus = corpus_of(shared / "data/fsdd/train.csv", settings, "tensorflow_asr")
    assert corpus.model.total_steps(len(corpus.for_training())) == 6740
    corpus.model.hp.reduction_factor = 4
    frames = [(soundfile.info(clip.recording.path).frames - 120) // 80 for clip in corpus.clips]
    needed = [len(clip.recording.transcript.replace("ee", "e-e")) for clip in corpus.clips]
    assert len(corpus.for_training()) == np.sum(np.ceil(np.divide(frames, 4)) >= needed) < 2700


def test_an_unreadable_noise_is_named_and_passed_over(corpus_of, tones, tmp_path, caplog):
    (tmp_path / "junk.wav").write_text("text")
    corpus = corpus_of(tones, "augment_noise=true,batch_size=12")
    corpus.model.hp.noise_dir = f"{tmp_path},{tones.with_name('0.wav')}"
    assert len(in_training(corpus, 2)) == 2 and caplog.text.count("junk.wav") == 1
