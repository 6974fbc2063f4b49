import dataclasses
import logging
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from estimator_trainer import InputContext
from estimator_trainer.data.tfrecord import framed
from estimator_trainer.errors import UserError
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.data.stored import decode_notes
from transcription.midi.writer import write_midi


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, make_pair):
    for seed, secs in enumerate([1, 2, 5]):
        make_pair(tmp_path / "data" / f"{secs}", secs, seed=seed)
    return tmp_path / "data"


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("features/*/*")}


def batches(input_fn, count, **context):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        features, labels = tf.compat.v1.data.make_one_shot_iterator(
            input_fn(InputContext(**context))
        ).get_next()
        fetches = {k: v for k, v in features._asdict().items() if v is not None} | labels
        results = []
        try:
            while len(results) < count:
                results.append(session.run(fetches))
        except tf.errors.OutOfRangeError:
            pass
    return results


def test_features_are_keyed_by_content_and_hparams(folder, cache, make_featurizer, make_pair):
    load_corpus(folder, make_featurizer())
    first = entries(cache)
    moved = folder.rename(folder.with_name("moved"))
    assert load_corpus(moved, make_featurizer(hparams="onset_length=0"))[0].id == f"{moved}/1.wav"
    assert entries(cache) == first

    notes = make_pair(moved / "1", 1, seed=9)
    assert load_corpus(moved, make_featurizer())[0].notes().pitches.tolist() == list(notes.pitches)
    assert (
        load_corpus(moved, make_featurizer(hparams="spec_n_bins=20")).whole(0).spec.shape[1] == 20
    )
    assert len(entries(cache)) == 3 + 1 + 3


def test_an_edited_featurizer_of_ones_own_gets_new_features(folder, cache, tmp_path):
    source = (Path(__file__).parents[3] / "examples/own_model/small_model.py").read_text()

    def spec(source):
        (tmp_path / "mine.py").write_text(source)
        featurizer = runpy.run_path(str(tmp_path / "mine.py"))["SpectrumFeaturizer"]()
        return load_corpus(folder, featurizer).whole(0).spec

    first, cached = spec(source), entries(cache)
    spec(source)
    assert entries(cache) == cached
    np.testing.assert_array_equal(spec(source.replace("np.log1p(", "2 * np.log1p(")), 2 * first)


@pytest.mark.parametrize(
    "damage",
    [lambda d: b"", lambda d: d[: len(d) // 2], lambda d: d[100:], lambda d: bytes(len(d))],
)
def test_a_damaged_cache_heals(folder, cache, make_featurizer, damage):
    expected = load_corpus(folder, make_featurizer()).whole(2).spec
    for path in entries(cache):
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(load_corpus(folder, make_featurizer()).whole(2).spec, expected)


def test_a_cache_that_is_cleared_during_a_run_is_filled_again(folder, cache, make_featurizer):
    corpus = load_corpus(folder, make_featurizer(hparams="excerpt_secs=1", training=True))
    expected = corpus.excerpt(3, seed=1)[1].spec
    shutil.rmtree(cache)
    np.testing.assert_array_equal(corpus.excerpt(3, seed=1)[1].spec, expected)


def test_a_cache_that_cannot_be_written_names_the_variable(folder, cache, make_featurizer):
    cache.touch()
    with pytest.raises(OSError, match="ESTIMATOR_TRAINER_CACHE"):
        load_corpus(folder, make_featurizer())


def test_bad_files_are_named_skipped_and_counted(folder, make_featurizer, make_pair, caplog):
    for name in ("audio", "midi", "lonely"):
        notes = make_pair(folder / name)
    make_pair(folder / "brief", 0.01, notes=notes)
    (folder / "audio.wav").write_text("not audio")
    (folder / "midi.mid").write_bytes((folder / "midi.mid").read_bytes()[:-9])
    (folder / "lonely.mid").unlink()
    write_midi(
        folder / "2.mid", dataclasses.replace(notes, pitches=np.r_[5, 120, notes.pitches[2:]])
    )
    with caplog.at_level(logging.INFO, "transcription"):
        corpus = load_corpus(folder, make_featurizer())
    assert (len(corpus), len(corpus[1].notes())) == (3, len(notes) - 2)
    for text in ("audio.wav", "midi.mid", "lonely.wav", "brief.wav", "2 notes outside the 88"):
        assert text in caplog.text
    assert caplog.messages[-1].endswith("3 skipped, 1 unpaired.")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (framed(b""), "not a transcription record"),
        (framed(b"\xff\xff"), "malformed"),
        (framed(b"abc").replace(b"abc", b"abd"), "damaged"),
    ],
)
def test_records_that_are_all_bad_are_an_error(tmp_path, make_featurizer, record, message):
    (tmp_path / "bad.tfrecord").write_bytes(record)
    with pytest.raises(UserError, match=rf"bad\.tfrecord.*{message}"):
        load_corpus(tmp_path / "bad.tfrecord", make_featurizer())


def test_an_epoch_visits_pieces_in_proportion_to_their_length(folder, make_featurizer):
    corpus = load_corpus(folder, make_featurizer(hparams="excerpt_secs=1", training=True))
    secs = [corpus.excerpt(position, seed=0)[0].secs for position in range(16)]
    assert Counter(secs[:8]) == Counter(secs[8:]) == {1: 1, 2: 2, 5: 5}
    assert secs[:8] != secs[8:]
    assert [corpus.excerpt(at, seed=0, in_order=True)[0].secs for at in range(4)] == [1, 2, 2, 5]


def test_training_batches_depend_only_on_seed_step_and_worker(folder, make_featurizer):
    featurizer = make_featurizer("onsets_frames", "excerpt_secs=0.5", training=True)
    input_fn = make_input_fn(load_corpus(folder, featurizer), batch_size=2, training=True)
    unbroken = batches(input_fn, 4, seed=7)
    assert unbroken[0]["spec"].shape == (2, 15, 229)
    np.testing.assert_equal(batches(input_fn, 2, seed=7, start_step=2), unbroken[2:])
    for other in ({"seed": 8}, {"seed": 7, "num_input_pipelines": 2, "input_pipeline_id": 1}):
        assert not np.array_equal(batches(input_fn, 1, **other)[0]["spec"], unbroken[0]["spec"])


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_evaluation_sees_each_piece_once_at_any_batch_size(folder, make_featurizer, batch_size):
    corpus = load_corpus(folder, make_featurizer("onsets_frames"))
    results = batches(make_input_fn(corpus, batch_size=batch_size, training=False), 10)
    rows = [
        {k: v[i] for k, v in batch.items()} for batch in results for i in range(len(batch["id"]))
    ]
    assert [row["length"] for row in rows] == [31, 62, 156]
    for index, row in enumerate(rows):
        assert row["id"].decode() == corpus[index].id
        assert len(decode_notes(row["notes"])) == len(corpus[index].notes()) > 0
        for name in ("spec", "transcribe_spec"):
            expected = getattr(corpus.whole(index), name)
            np.testing.assert_array_equal(row[name][: row["length"]], expected)
            assert not row[name][row["length"] :].any()


@pytest.mark.parametrize("when", ["before the run", "during the run"])
def test_a_zeroed_block_is_noticed_and_never_trained_on(
    folder, cache, make_featurizer, caplog, when
):
    featurizer = make_featurizer(hparams="excerpt_secs=1", training=True)
    corpus = load_corpus(folder, featurizer)
    expected = [corpus.excerpt(at, seed=1)[1].spec for at in range(16)]
    for path in entries(cache):
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.write(bytes(4096))
    if when == "before the run":
        corpus = load_corpus(folder, featurizer)
    np.testing.assert_equal([corpus.excerpt(at, seed=1)[1].spec for at in range(16)], expected)
    assert "is damaged" in caplog.text


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(
    folder, cache, make_featurizer, monkeypatch
):
    def use(bins):
        before = set(entries(cache))
        load_corpus(folder, make_featurizer(hparams=f"spec_n_bins={bins}"))
        return set(entries(cache)) - before

    first, _ = use(102), use(101)
    size = sum(path.stat().st_size for path in entries(cache))
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE_GB", str(size / 1e9))
    (cache / "features/notes.txt").write_text("not ours")
    use(102)
    third = use(100)
    assert set(entries(cache)) == first | third

    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE_GB", "0")
    use(100)
    assert set(entries(cache)) == third
    assert (cache / "features/notes.txt").exists()


def test_a_cache_limit_that_is_no_number_is_refused(folder, make_featurizer, monkeypatch):
    monkeypatch.setenv("ESTIMATOR_TRAINER_CACHE_GB", "lots")
    with pytest.raises(UserError, match="ESTIMATOR_TRAINER_CACHE_GB"):
        load_corpus(folder, make_featurizer())
