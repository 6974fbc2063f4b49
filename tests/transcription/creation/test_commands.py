"""The data set commands, read back with TensorFlow and note-seq."""

import importlib.util
import io
import json
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from transcription.cli import (
    create_dataset,
    create_dataset_maps,
    create_tfrecords,
    spectrogram_json,
)
from transcription.data.corpus import load_corpus
from transcription.midi.note_sequences import note_seq

needs_beam = pytest.mark.skipif(
    importlib.util.find_spec("apache_beam") is None, reason="needs the extra `beam`"
)


def records(folder, pattern):
    files = sorted(map(str, folder.glob(pattern)))
    assert files
    examples = (tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(files))
    return [
        {name: getattr(f, f.WhichOneof("kind")).value for name, f in e.features.feature.items()}
        for e in examples
    ]


def sequence(record):
    return note_seq().NoteSequence.FromString(record["sequence"][0])


def samples(record):
    return soundfile.read(io.BytesIO(record["audio"][0]))[0]


@pytest.mark.parametrize(
    ("command", "flags", "folder"),
    [
        (create_dataset, [], "2018-11"),
        (create_dataset_maps, ["--config=onsets_frames_2019"], "2019-01"),
        (create_dataset_maps, [], "2022"),
    ],
)
def test_maps_test_records_are_the_originals(shared, tmp_path, monkeypatch, command, flags, folder):
    monkeypatch.chdir(tmp_path)
    for clip in (shared / "legacy/clips").iterdir():
        (target := tmp_path / "MAPS" / clip.stem.split("_")[-1] / "MUS").mkdir(0o777, True, True)
        shutil.copyfile(clip, target / clip.name)
    assert command.main(["--input_dir=MAPS", *flags]) == 0
    ours, theirs = (
        sorted(
            ({name: list(values) for name, values in r.items()} for r in found),
            key=lambda r: r["id"],
        )
        for found in (
            records(tmp_path, "maps_config2_test.tfrecord"),
            records(shared / "legacy" / folder, "examples.tfrecord"),
        )
    )
    assert list(map(sequence, ours)) == list(map(sequence, theirs))
    assert ours == theirs


def test_maps_training_records_are_cut_in_silences_and_exclude_tested_works(tmp_path, make_pair):
    notes = make_pair(tmp_path / "AkPnBcht/MUS/MAPS_MUS-new_AkPnBcht", 12, rate=22050)
    for stem in ["AkPnBcht/MUS/MAPS_MUS-old_1_AkPnBcht", "ENSTDkAm/MUS/MAPS_MUS-old_1_ENSTDkAm"]:
        make_pair(tmp_path / stem, 3)
    make_pair(tmp_path / "AkPnBcht/ISOL/NO/MAPS_ISOL_NO_F_S0_M60_AkPnBcht", 3)
    flags = [f"--input_dir={tmp_path}", f"--output_dir={tmp_path}/out", "--min_length=1"]
    assert create_dataset_maps.main([*flags, "--max_length", "3"]) == 0
    parts, start = records(tmp_path / "out", "*train*"), 0
    assert all(b"MUS-new" in part["id"][0] for part in parts)
    assert max(np.abs(samples(part)).max() for part in parts) == pytest.approx(1, abs=1e-3)
    times = []
    for part in parts:
        assert 1 <= len(samples(part)) / 16000 <= 3
        times += [(start + n.start_time, start + n.end_time) for n in sequence(part).notes]
        start += len(samples(part)) / 16000
    assert len(times) > 40
    expected = np.c_[notes.onset_secs, notes.offset_secs][: len(times)]
    np.testing.assert_allclose(times, expected, atol=1e-3)


@pytest.fixture(scope="module")
def written(tmp_path_factory, make_pair):
    """A folder of records of whole pieces, from a table with one bad row."""
    folder = tmp_path_factory.mktemp("table")
    rows = ["audio_filename,midi_filename,split", "gone.wav,0.mid,train"]
    for index, split in enumerate(["train", "train", "train", "test"]):
        suffix = ".flac" if index else ".wav"
        make_pair(folder / str(index), 4 + index, seed=index, suffix=suffix)
        rows.append(f"{index}{suffix},{index}.mid,{split}")
    (folder / "t.csv").write_text("\n".join(rows))
    flags = [f"--csv={folder}/t.csv", f"--output_directory={folder}/out", "--num_shards=2"]
    assert create_tfrecords.main([*flags, "--expected_splits=train,test"]) == 0
    return folder / "out"


@needs_beam
def test_a_table_becomes_shards_of_whole_pieces(written, make_featurizer):
    assert sorted(path.name for path in written.iterdir()) == [
        f"{split}.tfrecord-0000{index}-of-00002" for split in ("test", "train") for index in (0, 1)
    ]
    audio = {record["id"][0]: record["audio"][0] for record in records(written, "train*")}
    assert sorted(audio) == [b"/0.wav:/0.mid", b"/1.flac:/1.mid", b"/2.flac:/2.mid"]
    assert audio[b"/0.wav:/0.mid"] == (written.parent / "0.wav").read_bytes()
    assert all(data.startswith(b"RIFF") for data in audio.values())
    assert len(load_corpus(f"{written}/train.tfrecord@2", make_featurizer())) == 3


@needs_beam
def test_preprocessed_records_read_back_as_the_raw_ones_do(written, tmp_path, make_featurizer):
    flags = [f"--dataset_config={written}", "--min_length=1", "--max_length=3"]
    assert create_dataset.main([*flags, f"--output_directory={tmp_path}/raw"]) == 0
    flags += ["--preprocess_examples", "--preprocess_train_example_multiplier=2"]
    assert create_dataset.main([*flags, f"--output_directory={tmp_path}/ready"]) == 0
    assert create_dataset.main([*flags, f"--output_directory={tmp_path}/ready"]) == 1

    assert len(records(tmp_path, "raw/eval_train*")) == 3
    parts, copies = records(tmp_path, "raw/train*"), records(tmp_path, "ready/train*")
    assert len({copy["spectrogram_hash"][0] for copy in copies}) == 2 * len(parts) > 6
    assert "max_length: 3" in (tmp_path / "ready/config.txt").read_text()
    raw, ready = (
        load_corpus(f"{tmp_path}/{name}/test*", make_featurizer("onsets_frames")).whole(0)
        for name in ("raw", "ready")
    )
    np.testing.assert_equal((ready.spec, ready.labels), (raw.spec, raw.labels))
    np.testing.assert_array_equal(ready.notes.onset_secs, raw.notes.onset_secs)
    with pytest.raises(ValueError, match="preprocessed with other hparams"):
        load_corpus(f"{tmp_path}/ready/test*", make_featurizer("onsets_frames", "spec_n_bins=100"))


@needs_beam
def test_damaged_records_are_named_and_the_rest_are_written(written, tmp_path, capsys):
    first, second = (bytearray(path.read_bytes()) for path in sorted(written.glob("train*")))
    assert len(second) > len(first)  # It has two records, and the first shard one.
    second[1000] ^= 1
    (tmp_path / "test.tfrecord-0").write_bytes(first + first[:100])
    (tmp_path / "test.tfrecord-1").write_bytes(second)
    flags = [f"--dataset_config={tmp_path}", f"--output_directory={tmp_path}/out"]
    assert create_dataset.main(flags) == 0
    log = capsys.readouterr().err
    assert "tfrecord-0 is cut off" in log and "tfrecord-1 has a damaged record at byte 0" in log
    assert "Wrote 2 records; 2 pieces skipped" in log
    assert len(records(tmp_path / "out", "test*")) == 2


@needs_beam
@pytest.mark.parametrize(
    ("output", "message"),
    [("t.csv/out", "not a folder"), ("nope://a", "no client for"), ("out", "another set of")],
)
def test_an_output_that_cannot_be_used_gives_one_line(
    written, monkeypatch, capsys, output, message
):
    monkeypatch.chdir(written.parent)
    flags = ["--csv=t.csv", "--expected_splits=train,test", f"--output_directory={output}"]
    assert create_tfrecords.main(flags) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@needs_beam
def test_mixes_use_every_record_and_repeat_the_shorter(written, tmp_path, capsys):
    def create(num_mixes):
        paths = [f"{written}/train.tfrecord@2", f"{written}/test*"]
        plan = {"name": "mix", "path": paths, "num_mixes": num_mixes, "process_for_training": False}
        (tmp_path / "plan.json").write_text(json.dumps([plan]))
        return create_dataset.main(
            [f"--dataset_config={tmp_path}/plan.json", f"--output_directory={tmp_path}/out"]
        )

    assert create(2) == 1
    assert capsys.readouterr().err.endswith("raise it to 3.\n")
    assert create(3) == 0
    mixes = sorted(records(tmp_path, "out/mix*"), key=lambda record: record["id"][0])
    assert [mix["id"][0].split(b"::")[1][:2] for mix in mixes] == [b"/0", b"/1", b"/2"]
    short = next(r for r in records(written, "train*") if r["id"][0].startswith(b"/0"))
    (long,) = records(written, "test*")
    expected = np.resize(samples(short), 7 * 16000) + samples(long)
    assert np.corrcoef(samples(mixes[0]), expected)[0, 1] > 0.999
    onsets = [note.start_time for note in sequence(short).notes]
    onsets += [t + 4 for t in onsets if t < 3] + [note.start_time for note in sequence(long).notes]
    assert sorted(n.start_time for n in sequence(mixes[0]).notes) == pytest.approx(sorted(onsets))


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        (create_dataset, [], "--output_directory is required"),
        (create_dataset_maps, ["--input_dir=."], "no MAPS pieces"),
        (create_dataset_maps, ["--input_dir=.", "--min_length=30"], "--min_length=30"),
        (create_tfrecords, ["--csv=t.csv", "--output_directory=o"], "has the splits train, not"),
        (create_tfrecords, ["--csv=up.csv", "--output_directory=o"], "a plain word"),
        (spectrogram_json, ["t.csv"], "can't be decoded"),
        (create_dataset, ["--output_directory=o", "--dataset_config=t.csv"], "not valid JSON"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, monkeypatch, capsys, command, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("audio_filename,midi_filename,split\na,b,train")
    (tmp_path / "up.csv").write_text("audio_filename,midi_filename,split\na,b,../train")
    assert command.main(flags) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "o").exists()


def test_spectrogram_json_is_the_originals_spectrogram(shared, tmp_path):
    record = records(shared / "legacy/2022", "examples.tfrecord")[0]
    (tmp_path / "a.wav").write_bytes(record["audio"][0])
    assert spectrogram_json.main([f"{tmp_path}/missing.wav", f"{tmp_path}/a.wav"]) == 1
    spec = np.array(json.loads((tmp_path / "a.wav.json").read_text()))
    expected = np.load(shared / "legacy/2022/tensors.npz")["MAPS_MUS-scn15_12_ENSTDkCl/spec"]
    np.testing.assert_allclose(spec[:-1], expected, atol=1e-3)
