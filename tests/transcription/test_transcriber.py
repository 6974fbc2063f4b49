import base64
import csv
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pretty_midi
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import estimator_trainer as et
import transcription
from transcription import train_util
from transcription.cli import transcribe as command
from transcription.inference.backend import open_backend
from transcription.inference.options import Options
from transcription.synthesis.piano import AdditivePiano


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    """A scale of twelve seconds, in which every other note is short."""
    onsets = 0.5 + 0.6 * np.arange(19)
    lengths = np.where(np.arange(19) % 2, 0.12, 0.5)
    pitches = 55 + np.arange(19) * 7 % 24
    played = transcription.Transcription(onsets, onsets + lengths, pitches, np.full(19, 80))
    samples = AdditivePiano().play(played)
    path = tmp_path_factory.mktemp("song") / "song.wav"
    soundfile.write(path, 0.5 * samples / np.abs(samples).max(), 16000)
    return path, played


@pytest.fixture(scope="module")
def notes(song):
    return transcription.transcribe(song[0])


def test_importing_the_package_and_opening_a_family_need_no_tensorflow():
    program = (
        "import sys, transcription; assert 'numpy' not in sys.modules\n"
        "from transcription.models.configs import CONFIGS\n"
        "transcription.transcribe\n"
        "for config in CONFIGS.values():\n"
        "    family = config.make_family(config.hparams())\n"
        "    family.featurizer(), family.chunking(), family.notes([])\n"
        "print(*{'tensorflow', 'pretty_midi', 'note_seq', 'mir_eval'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


def test_the_notes_are_those_played_and_the_commands(song, notes, tmp_path):
    path, played = song
    found = {(note.pitch, round(note.onset_secs, 1)) for note in notes}
    assert len(found & {(note.pitch, round(note.onset_secs, 1)) for note in played}) >= 17
    assert notes[-1] == list(notes)[-1] and list(notes[2:4]) == list(notes)[2:4]
    assert command.main([f"--output_dir={tmp_path}", str(path)]) == 0
    track = notes.to_midi_bytes().rpartition(b"MTrk")[2]
    assert (tmp_path / "song.mid").read_bytes().endswith(track)


class Pipe:
    def __init__(self, path):
        self.read = io.BytesIO(path.read_bytes()).read


def samples_of(path, dtype):
    return soundfile.read(path, dtype=dtype)[0]


@pytest.mark.parametrize(
    "arguments",
    [
        lambda path: [str(path)],
        lambda path: [path.read_bytes()],
        lambda path: [io.BytesIO(path.read_bytes())],
        lambda path: [Pipe(path)],
        soundfile.read,
        lambda path: [samples_of(path, "int16"), 16000.0],
        lambda path: [samples_of(path, "int32"), np.int64(16000)],
        lambda path: [np.stack([samples_of(path, "float32")] * 2), 16000],
        lambda path: [np.stack([samples_of(path, "int16")] * 2, axis=1), 16000],
    ],
)
def test_every_form_of_a_recording_gives_the_same_notes(song, notes, arguments):
    assert list(transcription.transcribe(*arguments(song[0]))) == list(notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.zeros(9000)], "needs its rate"),
        ([np.zeros(9000), 44.1], "whole number of hertz"),
        ([np.full(9000, np.nan), 16000], "NaN"),
        ([np.zeros((229, 500)), 16000], "channels"),
        ([np.zeros(9000, np.int64), 16000], "no usual scale"),
        ([(np.zeros(9000), 16000)], "not this tuple"),
        ([None], "not this NoneType"),
        (["song.wav", 16000], "sample_rate is for an array"),
        (["missing.wav"], "missing.wav can't be read"),
        ([io.StringIO("x")], "open as text"),
    ],
)
def test_what_is_no_recording_is_refused_with_the_cure(arguments, message):
    with pytest.raises(et.UserError, match=message):
        transcription.transcribe(*arguments)


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros((0, 2)), np.zeros(16000)])
def test_silence_has_no_notes_and_still_converts(samples, tmp_path):
    nothing = transcription.transcribe(samples, 16000)
    assert list(nothing) == nothing.to_pretty_midi().instruments == []
    nothing.write_report(tmp_path / "page.html", samples, 16000)
    assert "0 notes" in nothing._repr_html_()


@pytest.mark.parametrize("tempo", [None, 10, 97.3, 1000])
def test_every_conversion_holds_the_same_notes_at_any_tempo(song, notes, tmp_path, tempo):
    result = transcription.transcribe(song[0], tempo=tempo)
    np.testing.assert_allclose(list(result), list(notes), atol=5e-4)
    result.write_midi(tmp_path / "a.mid")
    result.write_csv(tmp_path / "a.csv")
    midi = pretty_midi.PrettyMIDI(str(tmp_path / "a.mid"))
    assert midi.get_tempo_changes()[1] == pytest.approx([tempo or 120], rel=1e-5)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    for found in (
        [(n.start, n.end, n.pitch, n.velocity) for n in midi.instruments[0].notes],
        [
            (n.start, n.end, n.pitch, n.velocity)
            for n in result.to_pretty_midi().instruments[0].notes
        ],
        [(n.start_time, n.end_time, n.pitch, n.velocity) for n in result.to_note_sequence().notes],
        [[float(row[name]) for name in transcription.Note._fields] for row in rows],
    ):
        np.testing.assert_allclose(sorted(found), sorted(result), atol=1e-4)


def test_a_notebook_gets_a_piano_roll(notes, tmp_path):
    png = base64.b64decode(re.search(r'base64,([^"]*)', notes._repr_html_())[1])
    notes.write_pianoroll(tmp_path / "roll.png")
    assert png == (tmp_path / "roll.png").read_bytes()
    assert Image.open(io.BytesIO(png)).width > 500


def test_options_choose_among_the_notes(song, notes):
    def transcribe(**options):
        return list(transcription.transcribe(song[0], **options))

    long = [note for note in notes if note.offset_secs - note.onset_secs >= 0.35]
    assert 0 < len(long) < len(notes) and transcribe(min_note_duration_ms=350) == long
    assert transcribe(min_pitch="C4", max_pitch=70) == [n for n in notes if 60 <= n.pitch <= 70]
    assert len(transcribe(onset_threshold=1)) < len(notes)
    assert transcribe() == list(notes)


def test_a_part_has_the_whole_recordings_notes_at_their_own_times(song, notes):
    part = transcription.transcribe(song[0], start=5.5, end="0:07.9")
    expected = [note for note in notes if 5.5 <= note.onset_secs < 7.9]
    assert [note.pitch for note in part] == [note.pitch for note in expected] != []
    np.testing.assert_allclose(part.onset_secs, [n.onset_secs for n in expected], atol=0.003)
    assert part.offset_secs.max() == pytest.approx(7.9, abs=1e-3)


def test_the_model_loads_once_and_again_when_the_run_has_trained_on(
    tiny_run, tone_pairs, tmp_path, monkeypatch
):
    monkeypatch.setattr("transcription.transcriber._loaded", {})  # Other tests load this run too.
    loads = []
    monkeypatch.setattr(
        "transcription.transcriber.open_backend", lambda x: loads.append(1) or open_backend(x)
    )
    run = shutil.copytree(tiny_run, tmp_path / "run")
    for threshold in 0.3, 0.5, None:
        assert transcription.transcribe(
            tone_pairs / "a.wav", run_dir=run, onset_threshold=threshold
        )
    assert len(loads) == 1
    train_util.train(run / "train", tone_pairs, num_steps=1)
    loads.clear()
    transcription.transcribe(tone_pairs / "a.wav", run_dir=run)
    assert len(loads) == 1


@given(st.integers(12, 127))
def test_pitch_names_are_pretty_midis(pitch):
    name = pretty_midi.note_number_to_name(pitch)
    assert Options.parse(min_pitch=name, max_pitch=name.lower()) == Options(
        min_pitch=pitch, max_pitch=pitch
    )


def test_flats_and_clock_times_are_understood():
    options = Options.parse(min_pitch="Bb2", max_pitch=" b♭5", start="1:30.5", end="1:02:03")
    assert options == Options(min_pitch=46, max_pitch=82, start=90.5, end=3723)
