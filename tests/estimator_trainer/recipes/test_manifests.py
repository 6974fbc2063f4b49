import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer import UserError
from estimator_trainer.data.tables import write_table
from estimator_trainer.recipes.manifests import read_manifest


def read(folder, content, **options):
    (folder / "m").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(folder / "m", **options)


@pytest.mark.parametrize(
    "content",
    [
        'wav_filename,wav_filesize,transcript\nx/a.wav,1,"one, two"\nb.wav,2,three\n',
        "\ufeffList\r\n\r\nTranscript;WAV Filename\r\none, two;x\\a.wav\r\n;\r\nthree ; b.wav\r\n",
        "wav_filename\ttranscript\nx/a.wav\tone,  two\nwav_filename\ttranscript\nb.wav\tthree",
        '"x/a.wav"\t"one, two"\n"b.wav"\t"three"\n',
        "# A list\nx/a.wav\tone, two\r\n\nb.wav\tthree\t\n",
        "My clips\npath\ttext\nx/a.wav\tone, two\nb.wav\tthree\nTotal\t2\n",
        "wav_filename;size;transcript\nPart 1;;\nx/a.wav;1;one, two\nb.wav;2;three\nTotal;3;\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    found = [(row.path, row.transcript) for row in read(tmp_path, content, transcribed=True)]
    assert found == [(tmp_path / "x/a.wav", "one, two"), (tmp_path / "b.wav", "three")]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a.wav one\n", "line 1: 'a.wav one' is not a path, a tab"),
        ("file,text\na.wav,one\n", "header with the columns wav_filename"),
        ("wav_filename\na.wav\n", "no column transcript"),
        ("wav_filename,transcript\n", "lists no recordings"),
        ("wav_filename,transcript\na.wav,one, two\n", "line 2 has more cells"),
        ("wav_filename,transcript\n,one\n", "line 2 has no file name"),
        ('wav_filename,transcript\na.wav,"one\nb.wav,two"\n', "closes a quote from rows above"),
        ("one\ta.wav\n", "must have the path first"),
        ("a.wav\tone\nand more\n", "line 2: 'and more' is not a path"),
        ("a.wav\tone\t1.5\n", "more than a path and a transcript"),
        ("a.wav\tcafé\n".encode("cp1252"), "not UTF-8"),
        ("a.wav\tone\n".encode("utf-16"), "not text in UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause(tmp_path, content, problem):
    with pytest.raises(UserError, match=problem):
        read(tmp_path, content, transcribed=True)


@given(st.lists(st.text("ab ,;\"'#é字\n", min_size=1), min_size=1), st.sampled_from(",;\t|"))
def test_any_transcript_survives_a_csv_writer(tmp_path_factory, texts, delimiter):
    file = io.StringIO()
    rows = [("wav_filename", "transcript"), *(("a.wav", text) for text in texts)]
    csv.writer(file, delimiter=delimiter).writerows(rows)
    found = read(tmp_path_factory.getbasetemp(), file.getvalue())
    assert [row.transcript for row in found] == [" ".join(text.split()) for text in texts]


def test_a_video_is_a_clip_and_so_is_a_file_named_total(tmp_path):
    (tmp_path / "total").touch()
    names = ["memo.m4a", "talk.MP4", "total.wav", "total"]
    assert [row.name for row in read(tmp_path, "\n".join(["My clips", *names]))] == names


def test_written_text_is_never_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", [["=1+1", "a,b", "@x", "a\r=1"]])
    assert (tmp_path / "t.csv").read_bytes() == b'\'=1+1,"a,b",\'@x,"a\r=1"\n'
