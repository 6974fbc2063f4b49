import contextlib
import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_trainer.data.examples import ExampleFiles
from estimator_trainer.data.tfrecord import framed
from estimator_trainer.errors import UserError
from transcription.sources.listing import list_pieces
from transcription.sources.metadata import read_metadata


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def pairs(listing, folder):
    return [tuple(str(file.relative_to(folder)) for file in ref.files) for ref in listing.refs]


def test_folders_as_people_keep_them(tmp_path):
    expected = [
        ("Take 1.5.WAV", "take 1.5.MID"),
        ("audio/2004/a.flac", "midi/2004/a.midi"),
        ("audio/2006/a.flac", "midi/2006/a.midi"),
        ("both.wav", "both.mid"),
        ("e\u0301tude.mp3", "midi/\u00e9tude.mid"),
    ]
    left = ["Both.wav", "both.mp3", "both.wav.midi", "lonely.wav"]
    touch(tmp_path, *sum(expected, ()), *left, "notes.txt", "._both.wav")
    listing = list_pieces(tmp_path)
    assert pairs(listing, tmp_path) == expected
    assert [path.name for path in listing.unpaired] == left


def test_a_recording_is_not_given_one_of_two_midi_files_by_guess(tmp_path):
    touch(tmp_path, "audio/a.wav", "first/a.mid", "second/a.mid")
    with pytest.raises(UserError, match="no audio file with a MIDI file"):
        list_pieces(tmp_path)


@pytest.mark.parametrize("pattern", ["a*", "a*.wav", "a, [1].wav", "**/a*.wav"])
def test_a_glob_or_a_name_picks_recordings(tmp_path, pattern):
    touch(tmp_path, "a, [1].wav", "a, [1].mid", "a, [1].txt", "b.wav", "b.mid")
    listing = list_pieces(f"{tmp_path}/{pattern}")
    assert (pairs(listing, tmp_path), listing.problems) == ([("a, [1].wav", "a, [1].mid")], [])


@pytest.mark.parametrize("pattern", ["r@2", "r-*", "r-00000-of-00002, {}/r-00001-of-00002,"])
def test_shards_globs_and_comma_lists_give_every_record_in_order(tmp_path, pattern):
    (tmp_path / "r-00000-of-00002").write_bytes(framed(b"one") + framed(b"two"))
    (tmp_path / "r-00001-of-00002").write_bytes(framed(b"three"))
    refs = list_pieces(f"{tmp_path}/{pattern.format(tmp_path)}").refs
    assert [(ref.path.name[6], ref.offset) for ref in refs] == [("0", 0), ("0", 19), ("1", 0)]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("empty", "empty is empty"),
        ("none*", r"matches .*none\*"),
        ("good,none", "matches none"),
        ("r@2", "r-00001-of-00002.* doesn't exist"),
        ("r@0", "1 to 99999 shards"),
        ("r@" + "9" * 5000, "1 to 99999 shards"),
        ("r", r"Its shards are 'r-\*'"),
        ("zipped", "not an uncompressed TFRecord"),
        ("huge", "limit is 1024"),
        ("folder", "folder holds no audio"),
        (" , ", "is empty"),
        ("a\0b", "not a possible file name"),
        ("gs://bucket/r@2", "not on this machine"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_path_with_nothing_to_read_is_refused_by_name(tmp_path, monkeypatch, pattern, message):
    monkeypatch.chdir(tmp_path)
    touch(tmp_path, "empty", "r-00000-of-00002", "folder/x.txt")
    (tmp_path / "good").write_bytes(framed(b"x"))
    (tmp_path / "zipped").write_bytes(gzip.compress(framed(b"x")))
    size = (1 << 40).to_bytes(8, "little")
    (tmp_path / "huge").write_bytes(size + framed(size)[-4:])
    with pytest.raises(UserError, match=message):
        list_pieces(pattern)


def test_a_cut_off_record_file_keeps_its_whole_records(tmp_path):
    (tmp_path / "r").write_bytes((framed(b"one") + framed(b"two"))[:-1])
    listing = list_pieces(tmp_path / "r")
    assert len(listing.refs) == 1
    assert "cut off" in listing.problems[0]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=200)
@given(st.text("r@#,*?[]-019\0\n ٣", max_size=12), st.sampled_from(["", ".csv#", "@"]))
def test_any_pattern_is_listed_or_refused(scratch, text, middle):
    with contextlib.chdir(scratch), pytest.raises(UserError):
        list_pieces(f"z{text[:6]}{middle}{text[6:]}")


HEADER = "title,split,audio_filename,midi_filename"
ROWS = ['"Étude, no. 1",train,x/a.wav,x/a.mid', "Waltz,test,b.wav,b.mid"]
CLEAN = "\n".join([HEADER, *ROWS])
RECORDS = [
    {"split": "train", "audio_filename": "x/a.wav", "midi_filename": "x/a.mid"},
    {"split": "test", "audio_filename": "b.wav", "midi_filename": "b.mid"},
]
TABLES = {
    "clean.csv": CLEAN.encode(),
    "excel.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.csv": CLEAN.replace("\n", "\r").encode(),
    "german.csv": f"sep=;\n{CLEAN.replace(',', ';')}".encode("cp1252"),
    "tabs.tsv": CLEAN.replace(",", "\t").encode(),
    "titled.csv": f"My pieces,,,\n\n{CLEAN}\n,,,\n\n# done\nTotal: 2".encode(),
    "summed.csv": f"{CLEAN}\nTotal,,2,2\n".encode(),
    "joined.csv": "\n".join([HEADER, ROWS[0], HEADER, ROWS[1]]).encode(),
    "typed.CSV": CLEAN.replace(HEADER, "Title, Split, Audio Filename, MIDI filename")
    .replace(",train,", ", Training. , ")
    .replace("/", "\\")
    .encode(),
    "records.json": json.dumps(RECORDS).encode(),
    "columns.json": json.dumps(
        {k: dict(enumerate(r[k] for r in RECORDS)) for k in RECORDS[0]}
    ).encode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_they_are_saved_give_the_same_pieces(tmp_path, name):
    touch(tmp_path, "x/a.wav", "x/a.mid", "b.wav", "b.mid")
    (tmp_path / name).write_bytes(TABLES[name])
    listing = list_pieces(tmp_path / name, "train")
    assert (pairs(listing, tmp_path), listing.problems) == ([("x/a.wav", "x/a.mid")], [])
    assert pairs(list_pieces(f"{tmp_path / name}#test", "train"), tmp_path) == [("b.wav", "b.mid")]
    assert len(list_pieces(tmp_path / name).refs) == 2


def test_a_misspelt_split_is_pointed_out(tmp_path, caplog):
    touch(tmp_path, "x/a.wav", "x/a.mid", "b.wav", "b.mid")
    (tmp_path / "t.csv").write_text(CLEAN.replace("test", "trian"))
    assert len(list_pieces(tmp_path / "t.csv", "train").refs) == 1
    assert "'trian'" in caplog.messages[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("audio,midi\na,b", "no header"),
        (HEADER, "lists no pieces"),
        (f"{HEADER},split\n{ROWS[0]},test", "two columns named split"),
        (CLEAN.replace('"', ""), "line 2 has more cells"),
        (CLEAN.replace('1"', "1"), "check its quotes"),
        (f"{HEADER}\n{ROWS[1]}", r"no rows whose split is train, only test.*t\.csv#test"),
        (CLEAN, r"line 2: .*a\.wav doesn't exist"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        list_pieces(tmp_path / "t.csv", "train")


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([HEADER, *ROWS, *'\n\r,;"\0#[]{}:', '"split"', "a" * 300])),
    st.sampled_from(["t.csv", "t.json"]),
)
def test_any_table_is_refused_in_one_line(scratch, parts, name):
    (scratch / name).write_text("".join(parts))
    with pytest.raises(UserError) as error:
        list_pieces(scratch / name, "train")
    assert name in str(error.value)


def test_maestro_and_e_gmd_metadata_are_read_as_shipped(shared):
    folder = shared / "data/maestro"
    for version in "123":
        csv_rows, json_rows = (
            [row[1:] for row in read_metadata(folder / f"maestro-v{version}.0.0.{suffix}")]
            for suffix in ("csv", "json")
        )
        assert len(csv_rows) == 30
        assert sorted(csv_rows) == sorted(json_rows)
        assert all(audio.endswith(".wav") and ".mid" in midi for audio, midi, _ in csv_rows)
    rows = read_metadata(folder / "e-gmd-v1.0.0-sample.csv")
    assert (len(rows), {row.split for row in rows}) == (18, {"validation", "test"})


def test_a_table_over_the_limit_is_refused_by_name(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate((64 << 20) + 1)
    with pytest.raises(UserError, match=r"huge\.csv is over the limit of 64 MB"):
        list_pieces(tmp_path / "huge.csv")


def test_videos_and_tables_of_notes_pair_and_midi_goes_first(tmp_path):
    expected = [
        ("maps.wav", "maps.mid"),
        ("memo.m4a", "memo.notes.csv"),
        ("song/a.mp3", "midi/a.mid"),
        ("video.MOV", "tsv/video.tsv"),
    ]
    touch(tmp_path, *sum(expected, ()), "maps.mp4", "lyrics.wav")
    for name in "maps.txt", "memo.notes.csv", "tsv/video.tsv", "lonely.txt":
        (tmp_path / name).write_text("0.5\t1\t60\n")
    for name in "lyrics.txt", "song/a.txt", "README.txt":
        (tmp_path / name).write_text("La la la")
    listing = list_pieces(tmp_path)
    assert pairs(listing, tmp_path) == expected
    assert [path.name for path in listing.unpaired] == ["lonely.txt", "lyrics.wav", "maps.mp4"]
    assert "lyrics.txt is not a table" in listing.unpaired_lines()[1]
    assert pairs(list_pieces(tmp_path / "memo.m4a"), tmp_path) == [expected[1]]


@pytest.mark.parametrize("other", ["liszt/01.wav", "chopin/02.wav"])
def test_labels_that_may_be_another_recordings_are_listed_and_not_guessed(tmp_path, other):
    touch(tmp_path, "bach/01.wav", "chopin/01.mid", other, "a.wav", "a.mid")
    listing = list_pieces(tmp_path)
    assert pairs(listing, tmp_path) == [("a.wav", "a.mid")]
    assert "01.wav (ambiguous: " in listing.unpaired_lines()[0]


def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch, caplog):
    touch(tmp_path, "a.wav", "a.mid", "locked/b.wav")
    scandir = os.scandir

    def refusing(path):  # The superuser, who may be running the tests, can read any folder.
        if os.path.basename(path) == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert len(list_pieces(tmp_path).refs) == 1
    assert "locked can't be read (Permission denied)" in caplog.text


def test_an_empty_shard_among_full_ones_has_no_records(tmp_path):
    for index, content in enumerate([b"", framed(b"one"), b""]):
        (tmp_path / f"r-0000{index}-of-00003").write_bytes(content)
    listing = list_pieces(tmp_path / "r@3")
    assert (len(listing.refs), listing.problems) == (1, [])
    assert len(ExampleFiles(sorted(tmp_path.iterdir()))) == 1
