import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_trainer.errors import UserError
from transcription.cli import check_data, score
from transcription.notes import Notes
from transcription.report import save_notes_csv
from transcription.sources.labels import read_labels

WITHOUT_VELOCITY = {
    "maps.txt": "OnsetTime\tOffsetTime\tMidiPitch\r\n0.5\t1.25\t60\r\n2\t3\t61\r\n\r\n",
    "bare.txt": "0.5   1.25  60\n2 3 61.0",
    "mirex.txt": "0.5\t1.25\t261.63\n2\t3\t277.18\n",
    "hertz.csv": "start,end,Frequency (Hz)\n0.5,1.25,262\n2,3,277",
    "names.csv": "Note,Start (ms),Duration (ms)\nC4,500,750\nDb4,2000,1000",
    "msec.txt": "# start_msec end_msec pitch\n500 1250 60\n2000 3000 61",
    "index.csv": "note,onset,offset,f0\n1,0.5,1.25,261.6\n2,2,3,277.2",
    "fractions.csv": "onset,offset,midi_pitch\n0.5,1.25,60.2\n2,3,60.7",
    "spaces.txt": "# onset offset pitch\n0.5 1.25 60\n2 3 61",
}
WITH_VELOCITY = {
    "savetxt.tsv": "# onset,offset,note,velocity\n0.50\t1.25\t60.00\t90.00\n2\t3\t61\t30\n",
    "bare.csv": "My piece\n0.5,1.25,60,90\n2,3,61,30\n",
    "basic_pitch.csv": "start_time_s,end_time_s,pitch_midi,velocity,pitch_bend\r\n"
    "0.5,1.25,60,90,1,1,0,-1\r\n2,3,61,30\r\n",
    "german.csv": "\ufeffTitel;;;\n\nPitch;Onset;Offset;Velocity\n60;0,5;1,25;90\n;;;\n61;2;3;30\n"
    "Total;;;120\n",
    "pandas.csv": ",pitch,name,start,end,duration,velocity\n0,60,C4,0.5,1.25,0.75,90\n"
    "1,61,C#4,2,3,1,30\n",
    "shares.csv": "onset,offset,pitch,velocity\n0.5,1.25,60,0.709\n# a remark\n"
    "onset,offset,pitch,velocity\n2,3,61,0.236",
}


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    notes = read_labels(folder / name).notes()
    return np.c_[notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities].tolist()


@pytest.mark.parametrize("name", WITHOUT_VELOCITY)
def test_a_table_without_velocities_gets_midis_default(tmp_path, name):
    assert read(tmp_path, name, WITHOUT_VELOCITY[name]) == [[0.5, 1.25, 60, 64], [2, 3, 61, 64]]


@pytest.mark.parametrize("name", WITH_VELOCITY)
def test_tables_as_programs_and_people_save_them_give_the_same_notes(tmp_path, name):
    assert read(tmp_path, name, WITH_VELOCITY[name]) == [[0.5, 1.25, 60, 90], [2, 3, 61, 30]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Twinkle, twinkle, little star", "not a table of notes"),
        ("who,when,what\n60,1,2", "line 1: 'who,when,what' is neither"),
        ("1,2,60,90,5", "5 columns and no header"),
        ("onset,offset,pitch\n1,2,60\n3,,61", "line 3: its offset '' is not a number"),
        ("onset,offset,pitch\n#DIV/0!,2,60", "line 2: its onset '#DIV/0!'"),
        ("onset,offset,pitch\n1,nan,60", "line 2: its offset 'nan'"),
        ("onset,offset,pitch\n2,1,60", "line 2: a note can't last from 2 to 1"),
        ("onset,offset,pitch\n1,2,600", "line 2: its pitch 600 is outside"),
        ("onset,offset,pitch\n0,5,1,25,60", "line 2 has more cells"),
        ("onset,start,offset,pitch\n1,1,2,60", "two columns named onset"),
        ("onset_ms;offset_ms;pitch\n1,250;2000;60", "comma in 1,250"),
        ("onset_ms;offset_ms;pitch\n500;1.250;60", "point in 1.250"),
        ("start_secs,end_secs,note\n9182,9000000,60", "hours, and the limit is 24"),
        ("onset,offset,pitch\n1,2,60".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_what_would_be_a_guess_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"t\.csv.*{message}"):
        read(tmp_path, "t.csv", content)


# The rows, the header that says what they are, and the first note.
AMBIGUOUS = {
    "onset, hertz, duration": (
        "0.5,261.63,0.75",
        "onset_secs,hertz,duration_secs",
        [0.5, 1.25, 60],
    ),
    "a bass line in hertz": ("0.5 1.0 41.20", "onset_secs offset_secs hertz", [0.5, 1, 28]),
    "an unknown header": (
        "# t0 t1 vel midi\n0.5 1.0 90 60",
        "onset_secs offset_secs velocity midi_pitch",
        [0.5, 1, 60],
    ),
    "milliseconds": ("500 1250 60", "onset_ms offset_ms midi_pitch", [0.5, 1.25, 60]),
    "a title that names a unit": (
        "# in frames\n1 3 60",
        "onset_secs offset_secs midi_pitch",
        [1, 3, 60],
    ),
    "an index": (
        "0,0.5,1.25,60\n1,2,3,61",
        "row,onset_secs,offset_secs,midi_pitch",
        [0.5, 1.25, 60],
    ),
    "whole numbers and an index": ("0,1,2,60", "row,onset_secs,offset_secs,midi_pitch", [1, 2, 60]),
    "a confidence": ("0.5,1,60,0.9", "onset_secs,offset_secs,midi_pitch,confidence", [0.5, 1, 60]),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_table_is_refused_until_a_header_names_its_columns(tmp_path, name, capsys):
    rows, header, first_note = AMBIGUOUS[name]
    table, truth = tmp_path / "a.txt", tmp_path / "truth.txt"
    truth.write_text("{} {} {}".format(*first_note))
    table.write_text(rows)
    for sides in (truth, table), (table, truth):
        assert score.main(list(map(str, sides))) != 0
        assert re.search(r"a\.txt.*Name the columns in a header", capsys.readouterr().err)
    assert read(tmp_path, "a.txt", f"{header}\n{re.sub('#.*', '', rows)}")[0][:3] == first_note
    assert score.main([str(truth), str(table)]) == 0
    assert "scores/note_recall: 1.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    "content",
    [
        "#DIV/0!,1,60\n2,3,61",
        "0.5,#DIV/0!\n2,3,61",
        "onset,offset,pitch\n#NV,1,60\n2,3,61",
        "onset,offset,pitch\n500,1250,60",
        "onset,duration_ms,pitch\n500,750,60",
        "onset,offset,pitch\n0.5,1,41.2",
    ],
)
def test_the_data_check_names_a_table_with_a_bad_cell_or_unclear_units(
    tmp_path, make_pair, capsys, content
):
    make_pair(tmp_path / "a")
    (tmp_path / "a.mid").unlink()
    (tmp_path / "a.csv").write_text(content)
    assert check_data.main([f"--examples_path={tmp_path}"]) == 1
    assert re.search(r"unreadable: .*a\.csv.*header", capsys.readouterr().out)


def test_audacitys_labels_with_note_names_are_read(tmp_path):
    labels = "0.500000\t1.250000\tC4\n\\\t250.0\t270.0\n2.000000\t3.000000\tC♯4\n"
    assert read(tmp_path, "a.txt", labels) == [[0.5, 1.25, 60, 64], [2, 3, 61, 64]]


rows = st.tuples(*(st.integers(*ends) for ends in [(0, 10**7), (0, 10**5), (0, 127), (1, 127)]))


@given(st.lists(rows, max_size=8))
def test_our_own_table_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "a.notes.csv"
    starts, lengths, pitches, velocities = np.array(rows, int).reshape(-1, 4).T
    notes = Notes(starts / 1e4, (starts + lengths) / 1e4, pitches, velocities)
    save_notes_csv(path, notes)
    expected = np.c_[notes.onset_secs, notes.offset_secs, pitches, velocities].tolist()
    assert sorted(read(path.parent, path.name, path.read_bytes())) == sorted(expected)


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(["onset,offset,pitch\n", "1,2,60\n", "1e999", "C4", *'\n\r,;\t "#-.09'])
    )
)
def test_any_text_is_read_or_refused(tmp_path_factory, parts):
    with contextlib.suppress(UserError):
        notes = read(tmp_path_factory.getbasetemp(), "any.txt", "".join(parts))
        assert all(0 <= on <= off and 0 <= pitch < 128 for on, off, pitch, _ in notes)


def test_maps_own_tables_equal_numpys_reading(shared):
    for path in (shared / "data/maps/pedal").glob("*.txt"):
        keys = read_labels(path).keys
        read_rows = np.c_[keys.onset_secs, keys.offset_secs, keys.pitches]
        np.testing.assert_array_equal(read_rows, np.loadtxt(path, skiprows=1))


def test_musicnets_table_is_read_from_a_spreadsheet_and_refused_in_other_units(tmp_path):
    header = "start_time,end_time,instrument,note,start_beat,end_beat,note_value\n"
    saved = f"{header}22050,44100,1,60,0,1,Quarter\n".replace(",", ";")
    assert read(tmp_path, "1727.csv", saved)[0][:3] == [0.5, 1, 60]
    for times in "0.5,1.0", '"22,050","44,100"':
        with pytest.raises(UserError, match="whole samples"):
            read(tmp_path, "1727.csv", f"{header}{times},1,60,0,1,Quarter\n")
