"""The command's files, and what training makes of them."""

import csv
import dataclasses
import itertools
import shutil

import mido
import numpy as np
import pytest
import soundfile
import tensorflow.compat.v1 as tf

from estimator_trainer.data.tfrecord import framed
from estimator_trainer.errors import UserError
from transcription.cli import align, notate, transcribe
from transcription.creation.mixes import mix
from transcription.creation.parts import Cutting, Preprocessor, labels_sequence, new_record
from transcription.data.corpus import load_corpus
from transcription.midi.writer import write_midi
from transcription.models.configs import get_config
from transcription.sources.labels import read_labels
from transcription.sources.listing import list_pieces
from transcription.synthesis.piano import AdditivePiano

WRONG = 13


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, compose, perform):
    """A folder with a recording beside its MIDI score, and what was played: one note is wrong."""
    folder = tmp_path_factory.mktemp("recorded")
    played = perform(compose(folder / "take.mid", bars=4))
    played.pitches[WRONG] += 1
    soundfile.write(folder / "take.wav", AdditivePiano().play(played) / 4, 16_000)
    return folder, played


@pytest.fixture(scope="module")
def aligned(tmp_path_factory, recorded):
    folder = shutil.copytree(recorded[0], tmp_path_factory.mktemp("aligned") / "data")
    assert align.main([str(folder), "--model=fast"]) == 0
    return folder


def pairs_in(path):
    listing = list_pieces(path)
    return [(x.audio.name, x.labels.name) for x in listing.refs], listing.unpaired


def test_a_folder_that_is_refused_for_its_scores_is_taken_once_aligned(
    recorded, aligned, make_featurizer, tmp_path
):
    with pytest.raises(UserError, match=r"scripts/align\.sh"):
        load_corpus(recorded[0], make_featurizer("harmonic"), check_alignment=True)
    notes = load_corpus(aligned, make_featurizer("harmonic"), check_alignment=True)[0].notes()
    assert notes.onset_secs == pytest.approx(np.sort(recorded[1].onset_secs), abs=0.03)
    moved = shutil.copytree(aligned, tmp_path / "moved")
    for path in aligned, moved, moved / "*.wav":
        assert pairs_in(path) == ([("take.wav", "take.aligned.mid")], [])


def test_true_labels_stay_in_use_unless_the_aligned_score_was_corrected(
    recorded, aligned, tmp_path
):
    folder = shutil.copytree(aligned, tmp_path / "data")
    write_midi(folder / "take.mid", recorded[1].shifted(-0.03))
    assert pairs_in(folder) == ([("take.wav", "take.mid")], [])
    midi = mido.MidiFile(folder / "take.aligned.mid")
    next(x for track in midi.tracks for x in track if x.type == "note_on").velocity = 1
    midi.save(folder / "take.aligned.mid")
    assert pairs_in(folder) == ([("take.wav", "take.aligned.mid")], [])


def test_an_aligned_score_that_an_editor_saved_without_its_text_still_goes_first(
    recorded, tmp_path
):
    folder = shutil.copytree(recorded[0], tmp_path / "data")
    write_midi(folder / "take.aligned.mid", recorded[1])
    assert pairs_in(folder) == ([("take.wav", "take.aligned.mid")], [])


def test_a_score_that_was_not_aligned_is_left_out_among_those_that_were(aligned, tmp_path):
    for stem, ending in itertools.product("abc", [".wav", ".mid", ".aligned.mid"]):
        shutil.copy(aligned / f"take{ending}", tmp_path / f"{stem}{ending}")
    (tmp_path / "c.aligned.mid").unlink()
    assert pairs_in(tmp_path)[0] == [("a.wav", "a.aligned.mid"), ("b.wav", "b.aligned.mid")]
    assert "c.mid are scores: align this one too" in list_pieces(tmp_path).unpaired_lines()[0]


def test_an_aligned_score_is_in_its_recordings_split(aligned, tmp_path):
    for stem, ending in itertools.product("ab", [".wav", ".mid", ".aligned.mid"]):
        shutil.copy(aligned / f"take{ending}", tmp_path / f"{stem}{ending}")
    rows = "split,audio_filename,midi_filename\ntrain,a.wav,a.mid\ntest,b.wav,b.mid\n"
    (tmp_path / "pieces.csv").write_text(rows)
    for split, name in ("train", "a.aligned.mid"), ("test", "b.aligned.mid"):
        listing = list_pieces(tmp_path, split)
        assert ([x.labels.name for x in listing.refs], listing.unpaired) == ([name], [])


def test_scores_are_found_as_labels_are_and_a_new_take_never_gets_an_old_ones(recorded, tmp_path):
    audio, flags = tmp_path / "audio", ["--model=fast", "--nosave_html"]
    for folder, name in (audio, "take.wav"), (tmp_path / "midi", "take.mid"):
        folder.mkdir()
        shutil.copy(recorded[0] / name, folder)
    # Our own sheet music of it is no score.
    assert notate.main([str(audio), f"--output_dir={audio}", *flags]) == 0
    for _ in range(2):
        assert align.main([str(tmp_path), *flags]) == 0
    assert "wrong" in (audio / "take.aligned.practice.csv").read_text()
    assert pairs_in(tmp_path) == ([("take.wav", "take.aligned.mid")], [])

    (audio / "take.wav").rename(tmp_path / "old.wav")
    soundfile.write(audio / "take.wav", np.zeros(1600), 16_000)
    with pytest.raises(UserError, match=r"changed since take\.aligned\.mid was made"):
        list_pieces(tmp_path)
    (audio / "take.aligned.mid").rename(tmp_path / "old.aligned.mid")
    assert ("old.wav", "old.aligned.mid") in pairs_in(tmp_path)[0]


def test_musicxml_given_as_labels_points_to_the_command(recorded, tmp_path):
    shutil.copy(recorded[0] / "take.wav", tmp_path)
    (tmp_path / "take.musicxml").write_text("<score-partwise/>")
    for path in tmp_path, tmp_path / "take.musicxml":
        with pytest.raises(UserError, match=r"take\.musicxml is a score.*scripts/align\.sh"):
            list_pieces(path)


def test_a_score_named_as_a_performance_points_to_the_flag(recorded, tmp_path, capsys):
    assert align.main([str(tmp_path / "a.mxl"), str(recorded[0] / "take.wav")]) == 1
    assert "a.mxl is a score: give it as --score" in capsys.readouterr().err


def test_the_tables_name_the_wrong_note_and_its_bar(aligned):
    notes, bars = (
        list(csv.DictReader((aligned / f"take.aligned.{name}.csv").read_text().splitlines()))
        for name in ("practice", "bars")
    )
    assert [(x["bar"], x["beat"]) for x in notes if x["verdict"] == "wrong"] == [("2", "1")]
    assert [x["wrong"] for x in bars] == list("0100")
    assert all(70 < float(x["tempo"]) < 120 for x in bars)


def test_no_score_is_replaced_and_neither_command_replaces_the_others_result(recorded, tmp_path):
    data, out = shutil.copytree(recorded[0], tmp_path / "data"), tmp_path / "a/b/out"
    flags, score = [str(data / "take.wav"), "--model=fast"], (data / "take.mid").read_bytes()
    assert align.main([*flags, f"--score={data}/take.mid", f"--output_dir={out}"]) == 0
    labels = (out / "take.mid").read_bytes()
    assert transcribe.main([*flags, f"--output_dir={out}"]) == 0
    assert (out / "take.mid").read_bytes() == labels
    assert [x.labels for x in list_pieces(f"{data},{out}").refs] == [out / "take.mid"]
    for folder, contents in (data, score), (out, labels):
        assert align.main([*flags, f"--score={folder}/take.mid", f"--output_dir={folder}"]) == 0
        assert (folder / "take.mid").read_bytes() == contents
        assert (folder / "take.aligned.mid").exists()


def test_a_take_of_another_piece_is_named_and_the_others_are_aligned(
    recorded, compose, tmp_path, capsys
):
    write_midi(tmp_path / "good.mid", recorded[1])
    compose(tmp_path / "other.mid", bars=4, seed=1)
    takes = [str(tmp_path / name) for name in ("other.mid", "good.mid")]
    assert align.main([f"--score={recorded[0]}/take.mid", *takes]) == 1
    assert "other.mid doesn't follow" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("*.aligned.mid")] == ["good.aligned.mid"]


@pytest.mark.parametrize("config", ["harmonic", "onsets_frames"])
def test_no_loss_depends_on_the_outputs_at_a_wrong_note_or_before_the_music(
    recorded, aligned, config
):
    row, played = get_config(config), recorded[1]
    family = row.make_family(row.hparams())
    labels = load_corpus(aligned, family.featurizer()).whole(0).labels
    frames = np.rint(played.onset_secs * family.frames_per_second).astype(int)
    keys, shape = played.pitches - 21, labels["onsets"].shape
    with tf.Graph().as_default(), tf.Session() as session:
        logits = tf.zeros((1, *shape))
        heads = "onset", "frame", "offset", "key", "release", "pedal", "lift"
        outputs = {f"{x}_logits": logits for x in heads} | {"velocity_values": logits}
        outputs |= {f"{x}_probs": tf.sigmoid(logits) for x in heads}
        outputs |= {f"{x}_logits": tf.zeros((1, shape[0], 1)) for x in ("pedal", "lift")}
        batch = {name: tf.constant(roll[None]) for name, roll in labels.items()}
        losses = row.make_graph(row.hparams()).losses(outputs, batch, tf.constant([shape[0]]))
        gradient = session.run(tf.gradients(list(losses.values()), logits)[0][0])
    assert not gradient[:25].any()
    assert not gradient[frames[WRONG] + np.arange(-1, 3), keys[WRONG] - [[0], [1]]].any()
    assert np.delete(gradient[frames, keys], WRONG).astype(bool).mean() > 0.9


def test_the_marks_move_with_an_augmented_excerpt(recorded, tmp_path, make_featurizer):
    played = recorded[1]
    around = np.c_[played.onset_secs - 0.1, played.offset_secs, played.pitches, played.pitches]
    write_midi(tmp_path / "take.mid", dataclasses.replace(played, unlabelled=around))
    shutil.copy(recorded[0] / "take.wav", tmp_path)
    corpus = load_corpus(tmp_path, make_featurizer("harmonic", training=True))
    examples = [corpus.excerpt(position, seed=0)[1].labels for position in range(8)]
    onsets, weights = (np.array([x[name] for x in examples]) for name in ("onsets", "note_weights"))
    assert onsets.any() and not (onsets * weights).any() and weights.mean() > 0.9


def test_the_marks_pass_through_cut_mixed_and_preprocessed_records(
    aligned, tmp_path, make_featurizer
):
    sequence = labels_sequence("a.mid", (aligned / "take.aligned.mid").read_bytes())
    whole = new_record("a", (aligned / "take.wav").read_bytes(), sequence)
    hparams = get_config("onsets_frames").hparams().values()
    records = [part.serialize() for part in Cutting(16_000, 2, 2)(whole)][1:2]
    records += [mix([whole], 16_000).serialize(), *Preprocessor(hparams, "2022", False)(whole)]
    (tmp_path / "a.tfrecord").write_bytes(b"".join(map(framed, records)))
    corpus = load_corpus(tmp_path / "a.tfrecord", make_featurizer("onsets_frames"))
    expected = read_labels(aligned / "take.aligned.mid").keys.unlabelled_roll(50, 100, 99)
    assert expected.any()
    for index, first in enumerate([0, 100, 100]):
        assert (corpus[index].notes().unlabelled_roll(50, first, 99) != expected).sum() <= 2
        assert corpus.whole(index).labels["unlabelled"].any()


def test_a_mark_from_a_later_release_is_refused(tmp_path):
    midi = mido.MidiFile()
    midi.add_track().append(mido.MetaMessage("text", text="estimator-trainer unlabelled v2 x=1"))
    midi.save(tmp_path / "a.mid")
    with pytest.raises(UserError, match=r"a\.mid .*later release"):
        read_labels(tmp_path / "a.mid")
