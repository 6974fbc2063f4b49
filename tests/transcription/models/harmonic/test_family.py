"""The config end to end, and the bundled weights, on a synthetic piano that they never heard."""

import json
import re
import shutil
from dataclasses import replace

import mir_eval
import numpy as np
import pretty_midi
import pytest
import soundfile
import tensorflow as tf

import transcription
from transcription.cli import train, transcribe
from transcription.data.midi_reader import read_midi
from transcription.metrics import match_notes, piece_scores
from transcription.midi.writer import write_midi
from transcription.models.bundled import BUNDLED_MODELS, bundled_folder
from transcription.models.harmonic.resizing import resize
from transcription.models.runs import find_trained, load_model, resolve_model
from transcription.notes import Notes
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
    assert train.main([*flags, "--config=harmonic", SMALL, "--num_steps=200", "--seed=0"]) == 0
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
    assert (
        sum(path.stat().st_size for path in bundled_folder("piano").parent.rglob("*")) < 25_000_000
    )


@pytest.mark.parametrize("name", ["fast", "live"])
def test_chunks_give_the_outputs_of_one_pass(pieces, name):
    model = load_model(name)
    with Transcriber(model) as transcriber:
        rows = np.tile(transcriber.featurizer.spectrogram(pieces / "a.wav")[:], (2, 1))
        chunks = list(transcriber.outputs(rows))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs = model.graph().network(tf.constant(rows[None]), None, training=False)
        tf.compat.v1.train.Saver().restore(session, model.checkpoint)
        one_pass = session.run(outputs)
    assert len(chunks) > 1
    for output in transcriber.family.output_names:
        joined = np.concatenate([chunk[output] for chunk in chunks])
        np.testing.assert_allclose(joined, one_pass[output][0], atol=1e-4)


def test_fine_tuning_on_labels_without_velocity_or_pedal_keeps_both(pieces, tmp_path, capsys):
    plain = tmp_path / "plain"
    plain.mkdir()
    shutil.copy(pieces / "a.wav", plain)
    keys = read_midi(pieces / "a.mid").keys
    same = np.full(len(keys), 100)
    write_midi(plain / "a.mid", Notes(keys.onset_secs, keys.offset_secs, keys.pitches, same))
    flags = [f"--examples_path={plain}", f"--run_dir={tmp_path}", f"--eval_examples_path={plain}"]
    flags += ["--warm_start_from=fast", "--hparams=batch_size=1,learning_rate=0.004"]
    assert train.main([*flags, "--num_steps=60", "--seed=0"]) == 0
    printed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert float(printed["after/scores/note_f1"]) > float(printed["before/scores/note_f1"]) > 0.5

    before = transcription.transcribe(pieces / "a.wav", model="fast")
    after = transcription.transcribe(pieces / "a.wav", run_dir=tmp_path)
    earlier, later = match_notes(before, after).T
    assert np.abs(before.velocities[earlier] - after.velocities[later]).mean() < 6
    assert np.diff(before.pedal_secs).sum() > 3
    assert piece_scores(before, after)["scores/pedal_accuracy"] > 0.8


def test_a_grown_network_starts_with_the_notes_of_the_one_that_it_grew_from(pieces, tmp_path):
    source = load_model("fast")
    resize(source, tmp_path, f"dilations={[*source.hparams.dilations, 8]}")
    small = transcription.transcribe(pieces / "a.wav", model="fast")
    grown = transcription.transcribe(pieces / "a.wav", checkpoint_path=tmp_path)
    np.testing.assert_array_equal(grown.pitches, small.pitches)
    np.testing.assert_allclose(grown.onset_secs, small.onset_secs, atol=0.001)
    np.testing.assert_allclose(grown.pedal_secs, small.pedal_secs, atol=0.001)


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_every_bundled_model_fine_tunes_gently(name):
    hparams = resolve_model(find_trained(None, name), None, "", is_warm_start=True).hparams
    assert hparams.learning_rate < 0.001 and hparams.keep_unlabelled


def test_parts_are_learned_from_named_tracks(tmp_path):
    starts, low = 0.3 + 0.11 * np.arange(40), np.arange(40) % 2 == 0
    pitches = np.where(low, 43, 72) + np.arange(40) * 5 % 7
    parts = np.where(low, "Left Hand", "melody")
    notes = Notes(starts, starts + 0.15, pitches, np.full(40, 80), parts=parts)
    write_pair(tmp_path / "a.wav", notes, AdditivePiano(3).play)
    flags = [f"--examples_path={tmp_path / 'a.wav'}", f"--run_dir={tmp_path}", "--config=harmonic"]
    hparams = f"{SMALL},towers=1,transform_audio=false,learning_rate=0.03,parts=left hand+rest"
    assert train.main([*flags, hparams, "--num_steps=300", "--seed=0"]) == 0
    found = transcription.transcribe(tmp_path / "a.wav", run_dir=tmp_path, parts=True)
    true, hits = match_notes(notes, found).T
    assert len(hits) > 30
    assert np.mean(found.parts[hits] == np.where(low, "left hand", "rest")[true]) > 0.9


@pytest.mark.parametrize("name", ["fast", "live"])
def test_no_output_depends_on_audio_beyond_the_stated_look_ahead(pieces, name):
    with Transcriber(load_model(name)) as transcriber:
        rows = transcriber.featurizer.spectrogram(pieces / "a.wav")[:200]
        whole, cut = (transcriber.all_outputs(x) for x in (rows, rows[:150]))
    settled = 150 - transcriber.family.look_ahead_frames()
    for output, values in whole.items():
        np.testing.assert_allclose(cut[output][:settled], values[:settled], atol=1e-4)


@pytest.mark.parametrize("name", ["piano", "fast"])
def test_no_bundled_model_shifts_its_note_ends_to_suit_one_data_set(pieces, name):
    default = transcription.transcribe(pieces / "a.wav", model=name)
    plain = transcription.transcribe(pieces / "a.wav", model=name, hparams="predict_end_delay_ms=0")
    np.testing.assert_array_equal(default.offset_secs, plain.offset_secs)


@pytest.mark.parametrize(("hertz", "given"), [(430, None), (451, None), (415, 415)])
def test_a_piano_off_concert_pitch_gives_the_same_notes(pieces, caplog, hertz, given):
    samples, rate = soundfile.read(pieces / "a.wav")
    in_tune = transcription.transcribe(samples, rate)
    with caplog.at_level("INFO", "transcription"):
        found = transcription.transcribe(samples, round(rate * hertz / 440), tuning=given)
    retimed = replace(found, onset_secs=found.onset_secs * hertz / 440)
    assert len(match_notes(in_tune, retimed)) > 0.9 * max(len(in_tune), len(found))
    logged = [float(x) for x in re.findall(r"A4 = (\d+) Hz", caplog.text)]
    assert logged == ([] if given else [pytest.approx(hertz, abs=1)])


def test_a_knock_on_the_microphone_takes_no_soft_notes_away(pieces):
    samples, rate = soundfile.read(pieces / "a.wav")
    soft = np.pad(samples * 0.004, (rate, 0))
    bumped = soft.copy()
    bumped[2000:3600] += np.random.default_rng(0).uniform(-0.9, 0.9, 1600)
    clean, found = (transcription.transcribe(x, rate, start=1) for x in (soft, bumped))
    assert len(match_notes(clean, found)) > 0.98 * max(len(clean), len(found))


def test_note_ends_at_keys_shortens_pedalled_notes_and_keeps_the_pedal(pieces, tmp_path):
    for ends in "sound", "keys":
        flags = [f"--note_ends={ends}", "--model=piano", f"--output_dir={tmp_path / ends}"]
        assert transcribe.main([*flags, str(pieces)]) == 0
    sound, keys = (read_midi(tmp_path / ends / "a.mid").keys for ends in ("sound", "keys"))
    sound, keys = (x.select(np.lexsort((x.pitches, x.onset_secs))) for x in (sound, keys))
    assert len(keys.pedal_secs) > 0
    np.testing.assert_array_equal(keys.pedal_secs, sound.pedal_secs)
    np.testing.assert_array_equal(keys.onset_secs, sound.onset_secs)
    assert (keys.offset_secs <= sound.offset_secs).all()
    assert (keys.offset_secs < sound.offset_secs - 0.1).any()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model=paino"], "piano"),
        (["--model=piano", "--run_dir=mine"], "not both"),
        (["--tuning=44100"], "from 380 to 500"),
    ],
)
def test_a_wrong_model_or_tuning_is_named(pieces, capsys, flags, message):
    assert transcribe.main([*flags, str(pieces / "a.wav")]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_towers_resume_a_deterministic_run_with_the_same_weights(tone_pairs, tmp_path):
    flags = [f"--examples_path={tone_pairs}", "--config=harmonic", "--deterministic"]
    flags.append(f"{SMALL},towers=3,keep_unlabelled=true")
    for name, steps in ("whole", 3), ("resumed", 1), ("resumed", 3):
        assert train.main([*flags, f"--run_dir={tmp_path / name}", f"--max_steps={steps}"]) == 0
    [whole], [resumed] = (tmp_path.glob(f"{x}/train/*-3.data*") for x in ("whole", "resumed"))
    assert whole.read_bytes() == resumed.read_bytes()
