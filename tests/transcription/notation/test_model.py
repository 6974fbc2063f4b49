import json

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from tests.transcription.notation.tunes import march, waltz
from transcription.cli.notation_model import main
from transcription.notation.model import classes, examples, network
from transcription.notation.model.features import Features, Known, group
from transcription.notation.model.onnx_form import load_network
from transcription.notation.model.passages import varied
from transcription.notation.model.weights import default_hparams, find_weights
from transcription.notation.reading import write_down


@pytest.fixture
def data(tmp_path):
    waltz().write(tmp_path / "pieces", "waltz")
    march().write(tmp_path / "pieces", "march", is_performed=True)
    return str(tmp_path / "pieces")


def test_onnx_runtime_gives_tensorflows_outputs():
    chords, trained = group(march(4).played()), find_weights(None)
    features = Features(chords)
    inputs = features.inputs(Known()) | {"tempograms": features.tempograms([slice(None)])}
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = {x: inputs[x][None] for x in ("notes", "chords")} | {
            "tempograms": inputs["tempograms"],
            **{"lowest": chords.lowest[None], "highest": chords.highest[None]},
            "of_note": chords.of_note,
        }
        tensors = tf.nest.map_structure(tf.constant, tensors)
        logits = network.network(tensors, et.HParams(**trained.hparams), training=False)
        tf.train.Saver().restore(session, trained.checkpoint)
        expected = session.run(logits)
    for name, found in load_network(None)(chords, inputs).items():
        np.testing.assert_allclose(found, expected[name].reshape(found.shape), atol=2e-3)


def test_played_passages_keep_their_scores_labels(tmp_path):
    waltz().write(tmp_path, "waltz")
    hparams = default_hparams().parse("passage_chords=40,batch_size=16")
    batch = examples.training_batch(examples.read_sources(str(tmp_path)), hparams, [1], 0)
    inputs, labels = batch
    taught = {name: set(values[values >= 0].tolist()) for name, values in labels.items()}
    assert set(classes.PHASES[[*taught["phase"]]]) == {0, classes.BEAT // 2}
    assert taught["beat"] == {0, 1, 2}
    assert [classes.METRES[x] for x in taught["metre"]] == [(3, False)]
    assert taught["spelling"] == {1}  # It stays diatonic in every key.
    assert len(taught["key"]) > 2
    assert all(np.isfinite(x).all() for x in inputs.values())


@pytest.mark.parametrize("is_performed", [False, True])
def test_a_piece_in_four_is_also_cut_into_other_metres_that_keep_time(tmp_path, is_performed):
    march().write(tmp_path, "march", is_performed)
    piece, rng = examples.read_sources(str(tmp_path))[0][0], np.random.default_rng(0)
    # By metre: the quavers in a bar, and the steps in a quaver.
    bars, seen = {(4, False): (8, 72), (3, False): (6, 72), (2, True): (6, 48)}, set()
    for _ in range(60):
        notes = varied(rng, piece.passage(3, 100)).notes
        seen.add(metre := classes.METRES[int(notes["metre"][0])])
        quavers = notes["step"] / bars[metre][1]
        assert (quavers % 1 == 0).all() and (notes["value"] > 0).all()
        # The march's melody starts each bar with its longest note.
        is_long = notes["value"] == 3 * bars[metre][1]
        assert (quavers[is_long] % bars[metre][0] == 0).all() and not notes["beat"][is_long].any()
        if is_performed:
            assert np.ptp(notes["onset"] - 0.25 * quavers) < 0.15
    assert seen == set(bars)


def test_columns_that_a_piece_lacks_teach_nothing(tmp_path):
    rows = "".join(f"{x / 2},{x / 2 + 0.4},{60 + x % 5},{x}\n" for x in range(30))
    (tmp_path / "a.notes.csv").write_text("onset,offset,pitch,position\n" + rows)
    (tmp_path / "a.beats.csv").write_text("position,beat,metre\n0,1,4/4\n1,2,4/4\n")
    _, labels = examples.training_batch(
        examples.read_sources(str(tmp_path)), default_hparams(), [1], 0
    )
    untaught = {name for name, values in labels.items() if (values < 0).all()}
    assert untaught == {"key", "value", "span", "staff", "spelling"}


def test_training_goes_on_from_the_bundled_weights_and_exports(data, tmp_path):
    run, exported = tmp_path / "run", tmp_path / "exported"
    flags = ["--warm_start_from=bundled", "--hparams=batch_size=2,passage_chords=16"]
    assert main(["train", f"--data={data}", f"--run_dir={run}", "--max_steps=2", *flags]) == 0
    assert main(["export", f"--checkpoint_path={run}", f"--output_dir={exported}"]) == 0
    assert json.loads((exported / "run.json").read_text())["task"] == "notation"
    before, after = (et.CheckpointArrays(find_weights(x).checkpoint) for x in (None, exported))
    assert set(after) == set(before)
    assert 0 < np.abs(after["notes/input/kernel"] - before["notes/input/kernel"]).max() < 0.01
    assert write_down(waltz().played(), model=exported).bars[0].metre == (3, 4)


@pytest.mark.parametrize(
    ("hparams", "message"),
    [("source_weights=[1,2]", "each of the 1"), ("units=0", "above 0"), ("dropout=1", "below 1")],
)
def test_impossible_hparams_are_refused(data, tmp_path, capsys, hparams, message):
    assert main(["train", f"--data={data}", f"--run_dir={tmp_path}/r", f"--hparams={hparams}"]) == 1
    assert message in capsys.readouterr().err
