import csv
import errno
import io
import json
import shutil

import mido
import numpy as np
import pretty_midi
import pytest

from estimator_trainer.errors import UserError
from transcription import Options, Transcription
from transcription.sources.labels import read_labels


def bent(rows, **fields):
    """Rows are (onset, offset, pitch, curve)."""
    onsets, offsets, pitches, curves = zip(*rows, strict=True)
    columns = map(np.array, (onsets, offsets, pitches, [80] * len(rows)))
    return Transcription(*columns, bend_cents=[np.float32(x) for x in curves], **fields)


def messages(notes):
    return list(mido.MidiFile(file=io.BytesIO(notes.to_midi_bytes())))


def test_each_note_of_a_chord_bends_on_its_own_channel():
    notes = bent([(1, 2, 64, [50, -100]), (0.5, 2, 60, [-25, -25, 200])], program=40)
    found = {
        channel.notes[0].pitch: [(round(x.time, 3), x.pitch) for x in channel.pitch_bends]
        for channel in notes.to_pretty_midi().instruments
        if channel.program == 40
    }
    assert found == {
        60: [(0.5, -1024), (0.52, 8191), (2, 0)],
        64: [(1, 2048), (1.01, -4096), (2, 0)],
    }


def test_a_line_stays_on_one_channel_and_each_note_starts_with_its_own_bend():
    notes = bent([(0, 0.02, 60, [10, 20, 30, 40]), (0.02, 1, 62, [0])])
    played = [x for x in messages(notes) if x.type in ("note_on", "pitchwheel")]
    assert {x.channel for x in played} == {0}
    assert [x.pitch if x.type == "pitchwheel" else "on" for x in played] == [
        410,
        "on",
        819,
        0,
        "on",
    ]


def test_more_notes_than_channels_are_all_written_and_none_as_a_drum():
    sent = messages(bent([(0.01 * i, 1, 40 + i, [i + 1]) for i in range(20)]))
    channels = [x.channel for x in sent if x.type == "note_on"]
    assert len(channels) == 20
    assert set(channels) == set(range(16)) - {9}
    assert sum(x.type == "pitchwheel" for x in sent) == 2 * 15


def test_a_singers_overlapping_notes_share_one_channel_whose_bend_returns_to_0():
    """Legato, a pitch that is found as two semitones, and a brief false octave."""
    rows = [(0, 1.05, 60, [25]), (1, 2, 64, [50]), (1.5, 2.5, 65, [-50]), (3, 5, 67, [100])]
    notes = bent([*rows, (4, 4.1, 79, [-100])])
    (channel,) = notes.to_pretty_midi().instruments
    assert len(channel.notes) == 5
    bends = [(round(x.time, 3), x.pitch) for x in channel.pitch_bends]
    assert bends == [(0, 1024), (1, 2048), (1.5, -2048), (2.5, 0), (3, 4096), (5, 0)]


def test_short_chords_are_no_melody():
    notes = bent([(i, i + 0.1, pitch, [pitch]) for i in range(4) for pitch in (60, 64)])
    assert len(notes.to_pretty_midi().instruments) == 2


def test_each_part_has_a_named_track_and_channels_of_its_own(tmp_path):
    rows = [(0, 2, 60, [10]), (0.5, 2, 60, [20]), (0.5, 2, 64, [30]), (1, 2, 36, [40])]
    parts, pedal = np.array(["voice", "other", "other", "bass"]), np.array([[0.0, 1.0]])
    notes = bent(rows, parts=parts, pedal_secs=pedal, program=24)
    found = [
        (x.name, x.program, x.notes[0].pitch, x.notes[0].end, x.pitch_bends[0].pitch)
        for x in notes.to_pretty_midi().instruments
    ]
    assert sorted(found) == [
        ("bass", 33, 36, 2, 1638),
        ("other", 24, 60, 2, 819),
        ("other", 24, 64, 2, 1229),
        ("voice", 53, 60, 2, 410),
    ]
    assert len({x.channel for x in messages(notes) if x.type == "note_on"}) == 4
    assert sum(x.is_cc(64) and x.value > 0 for x in messages(notes)) == 2
    notes.write_csv(tmp_path / "a.csv")
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [row["part"] for row in rows] == parts.tolist()


def test_three_hours_of_bent_chords_read_back(tmp_path):
    vibrato = 150 * np.sin(np.arange(6000) / 3)
    minute = bent([(0, 60, 60, vibrato), (0, 60, 67, vibrato)]).to_midi_bytes()
    # Repeating the track's bytes is much quicker than writing them all.
    start, _, track = minute.rpartition(b"MTrk")
    track = track[4:-4] * 180 + track[-4:]
    (tmp_path / "a.mid").write_bytes(start + b"MTrk" + len(track).to_bytes(4) + track)
    assert len(track) > 8 << 20
    read = read_labels(tmp_path / "a.mid").notes()
    assert sorted(zip(read.onset_secs.round(2), read.pitches, strict=True)) == [
        (60 * i, pitch) for i in range(180) for pitch in (60, 67)
    ]


@pytest.mark.parametrize(("hours", "ticks_per_beat"), [(6, None), (8, 220), (23, None)])
def test_many_hours_convert_to_pretty_midi(hours, ticks_per_beat):
    onset = 3600 * hours + 0.123
    columns = map(np.array, ([onset], [onset + 1], [60], [80]))
    midi = Transcription(*columns, ticks_per_beat=ticks_per_beat).to_pretty_midi()
    assert midi.instruments[0].notes[0].start == pytest.approx(onset, abs=0.005)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    notes = bent([(0, 1, 60, [0])])
    notes.write_midi("~/a.mid")
    notes.write_csv("~/a.csv")
    notes.write_pianoroll("~/a.png")
    notes.write_report("~/a.html", np.zeros(16000), 16000)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert len(list((tmp_path / "home").iterdir())) == 4


@pytest.mark.parametrize("write", [Transcription.write_midi, Transcription.write_csv])
def test_a_full_disk_is_reported_for_the_output(write, tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill_disk)
    with pytest.raises(OSError, match=r"device: '.*/song'"):
        write(bent([(0, 1, 60, [0])]), tmp_path / "song")
    assert not list(tmp_path.iterdir())


def test_the_table_has_the_curves_and_is_still_a_label(tmp_path):
    path = tmp_path / "notes.csv"
    bent([(1, 2, 64, [50.2, -100]), (0.5, 2, 60, [-25, 3])]).write_csv(path)
    rows = csv.DictReader(path.read_text().splitlines())
    assert [json.loads(row["bend_cents"]) for row in rows] == [[-25, 3], [50, -100]]
    assert read_labels(path).keys.pitches.tolist() == [60, 64]


def test_instruments_have_general_midis_names_and_everyday_ones():
    names = map(pretty_midi.program_to_instrument_name, range(128))
    assert [Options(instrument=name).program() for name in names] == list(range(128))
    assert Options(instrument="double bass").program() == 43
    with pytest.raises(UserError, match="violin"):
        Options(instrument="violn")


def test_thousands_of_overlapping_notes_keep_their_times_bends_and_pedal():
    rng = np.random.default_rng(0)
    onsets, cents = np.arange(2500) / 8, rng.integers(-50, 50, 2500)
    pitches, pedal = 40 + np.arange(2500) * 3 % 40, np.array([[1.0, 200.0], [249.5, 250.5]])
    curves = [np.repeat(np.float32([x, x + 100]), 25) for x in cents]
    notes = Transcription(
        onsets, onsets + 0.5, pitches, np.full(2500, 80), pedal, bend_cents=curves
    )
    found = []
    for channel in pretty_midi.PrettyMIDI(io.BytesIO(notes.to_midi_bytes())).instruments:
        times, wheel = np.array([(x.time, x.pitch * 200 / 8192) for x in channel.pitch_bends]).T
        for note in channel.notes:
            bends = wheel[np.searchsorted(times, note.start + np.array([0.1, 0.4])) - 1]
            found.append((note.start, note.end, note.pitch, *bends))
        changes = [x.time for x in channel.control_changes if x.number == 64]
        np.testing.assert_allclose(changes, pedal.ravel())
    expected = np.c_[onsets, onsets + 0.5, pitches, cents, cents + 100]
    np.testing.assert_allclose(sorted(found), expected, atol=0.02)
