"""The config end to end, and the bundled weights, on a synthetic piano that they never heard."""

import json

import mir_eval
import numpy as np
import pretty_midi
import pytest
import soundfile
import tensorflow as tf

from transcription.cli import train, transcribe
from transcription.models.runs import BUNDLED, load_model
from transcription.synthesis.pairs import write_pair
from transcription.synthesis.patterns import piano_pattern
from transcription.synthesis.piano import AdditivePiano
from transcription.transcriber import Transcriber

SMALL = "--hparams=channels=16,stem_channels=8,dilations=[2],batch_size=2,excerpt_frames=32"


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pieces")
    write_pair(folder / "a.wav", piano_pattern(np.random.default_rng(3), 20), AdditivePiano(3).play)
    return folder


def note_f1(true_path, found_path):
    sides = []
    for path in true_path, found_path:
        notes = pretty_midi.PrettyMIDI(str(path)).instruments[0].notes
        sides.append(np.array([(note.start, note.end) for note in notes]))
        sides.append(pretty_midi.note_number_to_hz(np.array([note.pitch for note in notes])))
    return mir_eval.transcription.precision_recall_f1_overlap(*sides, offset_ratio=None)[2]


def figures_of(run, pieces):
    assert train.main(["--mode=test", f"--examples_path={pieces}", f"--run_dir={run}"]) == 0
    return json.loads((run / "test/metrics.json").read_text())


def test_a_new_model_learns_and_its_score_is_that_of_the_midi_it_writes(pieces, tmp_path):
    flags = [f"--examples_path={pieces}", f"--run_dir={tmp_path}", f"--eval_examples_path={pieces}"]
    assert train.main([*flags, "--config=harmonic", SMALL, "--num_steps=250", "--seed=0"]) == 0
    assert transcribe.main([f"--run_dir={tmp_path}", f"--output_dir={tmp_path}", str(pieces)]) == 0
    written = note_f1(pieces / "a.mid", tmp_path / "a.mid")
    assert written > 0.3
    assert figures_of(tmp_path, pieces)["scores/note_f1"] == pytest.approx(written, abs=1e-6)

    (tmp_path / "train/run.json").unlink()
    recognised = load_model(tmp_path)
    assert (recognised.config.name, recognised.hparams.dilations) == ("harmonic", [2])


def test_an_hparam_out_of_range_is_named(pieces, tmp_path, capsys):
    flags = [f"--examples_path={pieces}", f"--run_dir={tmp_path}", "--config=harmonic"]
    assert train.main([*flags, "--hparams=mix_share=3"]) != 0
    assert "mix_share must be from 0 to 1" in capsys.readouterr().err


def test_an_mp3_is_transcribed_with_no_run(pieces, tmp_path):
    soundfile.write(tmp_path / "song.mp3", *soundfile.read(pieces / "a.wav"))
    assert transcribe.main([str(tmp_path / "song.mp3")]) == 0
    assert note_f1(pieces / "a.mid", tmp_path / "song.mp3.midi") > 0.6
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 3_000_000


def test_chunks_give_the_outputs_of_one_pass(pieces):
    with Transcriber(load_model()) as transcriber:
        rows = transcriber.featurizer.spectrogram(pieces / "a.wav")[:]
        chunks = list(transcriber.outputs(rows))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs = load_model().graph().network(tf.constant(rows[None]), None, training=False)
        tf.compat.v1.train.Saver().restore(session, load_model().checkpoint)
        one_pass = session.run(outputs)
    assert len(chunks) > 1
    for name in transcriber.family.output_names:
        joined = np.concatenate([chunk[name] for chunk in chunks])
        np.testing.assert_allclose(joined, one_pass[name][0], atol=1e-4)


def test_fine_tuning_starts_from_the_bundled_weights(pieces, tmp_path):
    flags = [f"--examples_path={pieces}", f"--run_dir={tmp_path}", "--warm_start_from=bundled"]
    assert train.main([*flags, "--num_steps=3"]) == 0
    figures = figures_of(tmp_path, pieces)
    assert figures["global_step"] == 3
    assert figures["scores/note_f1"] > 0.6
