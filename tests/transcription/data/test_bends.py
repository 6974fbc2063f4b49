import csv
import io
import json

import mido
import numpy as np
import pretty_midi
import pytest

from estimator_trainer.errors import UserError
from transcription import Transcription
from transcription.data.note_reader import parse_note_table
from transcription.data.programs import program_of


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
    assert found == {60: [(0.5, -1024), (0.52, 8191)], 64: [(1, 2048), (1.01, -4096)]}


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
    assert sum(x.type == "pitchwheel" for x in sent) == 15


def test_the_table_has_the_curves_and_is_still_a_label(tmp_path):
    path = tmp_path / "notes.csv"
    bent([(1, 2, 64, [50.2, -100]), (0.5, 2, 60, [-25, 3])]).write_csv(path)
    rows = csv.DictReader(path.read_text().splitlines())
    assert [json.loads(row["bend_cents"]) for row in rows] == [[-25, 3], [50, -100]]
    assert parse_note_table(path, path.read_text()).keys.pitches.tolist() == [60, 64]


def test_instruments_have_general_midis_names_and_everyday_ones():
    names = map(pretty_midi.program_to_instrument_name, range(128))
    assert [program_of(name) for name in names] == list(range(128))
    assert program_of("double bass") == 43
    with pytest.raises(UserError, match="violin"):
        program_of("violn")
