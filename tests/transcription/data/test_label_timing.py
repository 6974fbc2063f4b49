"""Training refuses labels that are misaligned with their audio, and no others."""

import dataclasses

import numpy as np
import pytest
import soundfile

from estimator_trainer.data.tfrecord import framed
from estimator_trainer.errors import UserError
from transcription.cli import train
from transcription.creation.parts import labels_sequence, new_record
from transcription.data import cache
from transcription.data.corpus import load_corpus
from transcription.midi.writer import write_midi
from transcription.notes import Notes, hertz


def retimed(notes, speed=1.0, later_secs=0.0):
    onsets, offsets = (t / speed + later_secs for t in (notes.onset_secs, notes.offset_secs))
    return dataclasses.replace(notes, onset_secs=onsets, offset_secs=offsets)


@pytest.fixture
def load(make_featurizer):
    return lambda path: load_corpus(path, make_featurizer(), check_alignment=True)


def test_labels_that_are_too_fast_are_refused_before_training_unless_one_insists(
    tmp_path, make_pair, capsys
):
    make_pair(tmp_path / "data/good", 12, seed=1)
    write_midi(tmp_path / "data/fast.mid", retimed(make_pair(tmp_path / "data/fast", 12), 1.1))
    flags = [f"--examples_path={tmp_path}/data", f"--run_dir={tmp_path}/R", "--num_steps=1"]
    tiny = "batch_size=1,channels=8,dilations=[1],transform_audio=false"
    flags += ["--config=harmonic", f"--hparams={tiny}"]
    assert train.main(flags) != 0
    message = capsys.readouterr().err.splitlines()[-1]
    assert "fast.wav" in message and "good.wav" not in message
    assert "--allow_misaligned_labels" in message
    assert not list(tmp_path.glob("R/train/*.index"))
    assert train.main([*flags, "--allow_misaligned_labels"]) == 0
    assert list(tmp_path.glob("R/train/*-1.index"))


def test_shifted_labels_and_another_pieces_are_refused_with_the_cause(tmp_path, make_pair, load):
    make_pair(tmp_path / "shifted", 10, late_secs=0.3)
    write_midi(tmp_path / "other.mid", make_pair(tmp_path / "good", 10, seed=1))
    (tmp_path / "other.wav").write_bytes((tmp_path / "shifted.wav").read_bytes())
    causes = r"2 of 3 .*other\.wav \(.*another piece\).*shifted\.wav \(the audio is \d+ ms later"
    with pytest.raises(UserError, match=causes):
        load(tmp_path)


def test_a_small_offset_a_short_clip_and_a_drum_loop_are_not_refused(tmp_path, make_pair, load):
    make_pair(tmp_path / "offset", 10, late_secs=0.05)
    make_pair(tmp_path / "short", 3, late_secs=1)
    onsets = np.arange(0.125, 9, 0.125)
    loop = Notes(onsets, onsets + 0.05, np.full(len(onsets), 70), np.full(len(onsets), 90))
    make_pair(tmp_path / "loop", 10, notes=loop)
    write_midi(tmp_path / "loop.mid", loop, drums=True)
    assert len(load(tmp_path)) == 3


def test_a_steady_beat_of_loud_and_soft_drums_is_not_refused(tmp_path, make_pair, load):
    make_pair(tmp_path / "piano")
    onsets = 0.25 * np.arange(1, 49)
    for seed in range(6):
        random = np.random.default_rng(seed)
        gains = np.r_[0, 10 ** random.uniform(-2, 0, 48)]
        envelope = np.outer(gains, np.exp(-np.arange(4000) / 400)).ravel()
        samples = envelope * random.uniform(-1, 1, len(envelope))
        soundfile.write(tmp_path / f"{seed}.wav", samples, 16_000)
        beat = Notes(onsets, onsets + 0.05, np.full(48, 38), np.full(48, 90))
        write_midi(tmp_path / f"{seed}.mid", beat, drums=True)
    assert len(load(tmp_path)) == 7


def test_a_pad_that_swells_long_after_its_onsets_is_not_refused(tmp_path, load):
    random = np.random.default_rng(0)
    onsets, pitches = 0.5 * np.arange(24), random.integers(55, 80, 24)
    secs = np.arange(13 * 16_000) / 16_000
    samples = np.zeros(len(secs))
    for onset, pitch in zip(onsets, pitches, strict=True):
        swell = np.sin(np.pi * np.clip((secs - onset) / 1.5, 0, 1)) ** 4
        samples += 0.1 * swell * np.sin(2 * np.pi * hertz(pitch) * secs)
    soundfile.write(tmp_path / "pad.wav", samples, 16_000)
    write_midi(tmp_path / "pad.mid", Notes(onsets, onsets + 1, pitches, np.full(24, 90)))
    assert len(load(tmp_path)) == 1


def test_the_verdict_is_cached_until_the_labels_change(tmp_path, make_pair, load, monkeypatch):
    notes = make_pair(tmp_path / "a", 10)
    load(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(cache, "misalignment")
        load(tmp_path)
    write_midi(tmp_path / "a.mid", retimed(notes, later_secs=0.5))
    with pytest.raises(UserError, match="ms earlier"):
        load(tmp_path)


def test_a_few_records_that_are_misaligned_are_left_out_and_many_are_refused(
    tmp_path, make_pair, load, caplog
):
    def record(secs, late_secs):
        make_pair(tmp_path / "a", secs, late_secs=late_secs)
        labels = labels_sequence("a.mid", (tmp_path / "a.mid").read_bytes())
        return new_record("a", (tmp_path / "a.wav").read_bytes(), labels).serialize()

    records = [record(7, 0.5), *[record(1, 0)] * 10]
    (tmp_path / "few.tfrecord").write_bytes(b"".join(map(framed, records)))
    assert len(load(tmp_path / "few.tfrecord")) == 10
    assert "few.tfrecord (record 0) is misaligned: the audio is" in caplog.text
    (tmp_path / "many.tfrecord").write_bytes(b"".join(map(framed, records[:2])))
    with pytest.raises(UserError, match="1 of 2"):
        load(tmp_path / "many.tfrecord")


def test_real_singers_are_not_refused(shared, load):
    assert len(load(shared / "data/real/voice")) == 11
