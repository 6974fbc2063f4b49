"""What training and the test get from labels that hold more, or less, than was played."""

import numpy as np
import pretty_midi
import pytest
import soundfile

from estimator_trainer.errors import UserError
from tests.transcription.midi.test_reader import midi, note, pedal, table
from transcription.data import cache
from transcription.data.check import check_data
from transcription.data.corpus import load_corpus
from transcription.inference.result import Transcription
from transcription.sources.listing import list_pieces

TUNE = note(100, 400) + note(1000, 1500, 64)
NOTES = [(0.1, 0.4, 60), (1, 1.5, 64)]
METRONOME = [event for tick in range(0, 2000, 500) for event in note(tick, tick + 50, 76, 9)]


@pytest.fixture
def load(tmp_path, make_pair, make_featurizer, caplog):
    """The true notes of a recording with these tracks, and the warnings of a run from the cache."""
    make_pair(tmp_path / "a")

    def load(*tracks, config="onsets_frames_2018"):
        (tmp_path / "a.mid").write_bytes(midi(*tracks))
        for _ in range(2):
            caplog.clear()
            corpus = load_corpus(tmp_path, make_featurizer(config))
        warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
        return table(corpus[0].notes()), [line.removeprefix(f"{tmp_path}/") for line in warnings]

    return load


def test_a_metronome_is_left_out_and_counted_except_for_drums(load, tmp_path):
    assert load(TUNE, METRONOME) == (NOTES, ["a.wav: 4 notes on the drum channel are left out."])
    assert "4 notes on the drum channel" in check_data(list_pieces(tmp_path)).problems[0]
    notes, warnings = load(METRONOME, config="drums")
    assert (len(notes), warnings) == (4, [])


def test_a_doubled_track_is_merged_and_counted(load, tmp_path):
    assert load(TUNE, TUNE) == (NOTES, ["a.wav: 2 doubled notes are merged."])
    assert "2 doubled notes" in check_data(list_pieces(tmp_path)).problems[0]
    on_two_channels = note(100, 400, channel=1), note(101, 300) + pedal(0, 900)
    assert load(*on_two_channels)[0] == [(0.101, 0.9, 60)]


@pytest.mark.parametrize("track", [[], METRONOME, note(0, 100, 5)], ids=["empty", "drums", "low"])
def test_labels_with_no_notes_to_learn_are_refused(load, track):
    with pytest.raises(UserError, match="have no notes"):
        load(track)


def test_short_audio_and_channels_that_cancel_are_named_at_every_run(load, tmp_path):
    samples, rate = soundfile.read(tmp_path / "a.wav")
    soundfile.write(tmp_path / "a.wav", np.c_[samples, -samples], rate)
    _, warnings = load(TUNE + note(60_000, 61_000))
    assert sorted(warnings) == [
        "a.wav: 1 notes start after the audio has ended, at 2.0 s.",
        "a.wav: Its channels cancel each other, so only the first is used.",
    ]


def test_features_that_were_made_under_other_rules_are_not_served(
    tmp_path, make_pair, make_featurizer, monkeypatch
):
    make_pair(tmp_path / "a")
    now = load_corpus(tmp_path, make_featurizer())[0].file.path
    monkeypatch.setattr(cache, "READING_RULES", 1)
    assert load_corpus(tmp_path, make_featurizer())[0].file.path != now


def test_a_table_gives_the_training_examples_of_midi_with_its_notes(
    tmp_path, make_pair, make_featurizer
):
    examples = []
    rows = "".join(f"{on}\t{off}\t{pitch}\r\n" for on, off, pitch in NOTES)
    labels = {"a.mid": midi(TUNE), "a.txt": f"OnsetTime\tOffsetTime\tMidiPitch\r\n{rows}".encode()}
    for name, content in labels.items():
        make_pair(tmp_path / name / "a")
        (tmp_path / name / "a.mid").unlink()
        (tmp_path / name / name).write_bytes(content)
        corpus = load_corpus(tmp_path / name, make_featurizer(training=True))
        examples.append(corpus.excerpt(0, seed=0)[1])
    assert examples[0].labels["onsets"].any()
    np.testing.assert_equal(*(dict(x.labels, spec=x.spec) for x in examples))


@pytest.mark.parametrize("seed", range(3))
def test_a_result_that_was_only_saved_again_is_no_label(tmp_path, make_pair, seed):
    make_pair(tmp_path / "other")
    make_pair(tmp_path / "a")
    random = np.random.default_rng(seed)
    onsets, pitches = np.sort(random.uniform(0, 60, 200)), random.integers(21, 109, 200)
    velocities, pedal_secs = random.integers(1, 128, 200), np.array([[1.0125, 2], [3, 4.5]])
    result = Transcription(onsets, onsets + 0.3, pitches, velocities, pedal_secs)
    midi_file, table_file = tmp_path / "a.mid", tmp_path / "a.notes.csv"
    result.write_midi(midi_file)
    result.write_csv(table_file)

    def labels():
        return [ref.labels for ref in list_pieces(tmp_path).refs if ref.audio.stem == "a"]

    edited = pretty_midi.PrettyMIDI(str(midi_file))
    edited.instruments[0].program = 4
    edited.write(str(midi_file))
    spreadsheets = table_file.read_text().replace(",", ";").replace(".", ",")
    table_file.write_text(spreadsheets, "utf-8-sig")
    assert labels() == []
    table_file.write_text(spreadsheets + "70;71;60;C4;64;\n")
    assert labels() == [table_file]
    edited.instruments[0].notes[0].start += 0.005
    edited.write(str(midi_file))
    assert labels() == [midi_file]
