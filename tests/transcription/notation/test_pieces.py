import shutil

import numpy as np
import pytest

from estimator_trainer.errors import UserError
from tests.transcription.notation.tunes import waltz
from transcription.notation.pieces import read_pieces
from transcription.notation.written import Metre

NOTES = "pitch,position,value,spelling\n66,0,1.5,F#\n58,1.5,0,Bb\n"
BEATS = "position,beat,metre,key\n0,1,6/8,-1\n1.5,2,6/8,-1\n"


def read(folder, notes=NOTES, beats=BEATS):
    (folder / "a.notes.csv").write_bytes(notes.encode())
    (folder / "a.beats.csv").write_bytes(beats.encode())
    return list(read_pieces(folder))


@pytest.mark.parametrize(
    "notes",
    [
        NOTES,
        "\ufeffPitch;Position;Value;Spelling\r\n66;0;1,5;f♯\r\n\r\n58;1,5;0;B♭\r\n",
        NOTES.upper(),
    ],
    ids=["plain", "from a spreadsheet", "capitals"],
)
def test_a_score_is_read_with_what_it_leaves_out_unknown(tmp_path, notes):
    (piece,) = read(tmp_path, notes)
    assert piece.notes["value"].tolist() == [1.5, 0]
    assert piece.notes["spelling"].tolist() == [6, -2]
    assert np.isnan(piece.notes["staff"]).all()
    assert piece.metres == [Metre(6, 8)] * 2
    assert not piece.is_performed


def test_an_archive_gives_what_its_folder_does(tmp_path):
    waltz().write(tmp_path / "dances", "waltz", is_performed=True)
    archive = shutil.make_archive(tmp_path / "packed", "xztar", tmp_path, "dances")
    for path in archive, tmp_path / "dances":
        (piece,) = read_pieces(path)
        assert (piece.source, piece.name) == ("dances", "waltz")
        assert piece.notes["onset"].tolist() == waltz().played().onset_secs.tolist()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"notes": NOTES.replace("Bb", "H")}, "line 3: 'H' is no spelling"),
        ({"notes": NOTES.replace("66", "")}, "line 2: '' is no pitch"),
        ({"notes": NOTES.replace("1.5,F", ",F")}, "note 1 has no value"),
        ({"notes": "pitch,position,value,onset,offset\n60,0,1,0,1\n62,1,1,,2"}, "2 has no onset"),
        ({"beats": BEATS.replace("6/8", "06-Aug")}, "'06-Aug' is no metre"),
        ({"beats": BEATS.replace("1.5", "0")}, "in order of position"),
        ({"beats": "time\n1\n"}, "needs a header"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(tmp_path, tables, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **tables)
