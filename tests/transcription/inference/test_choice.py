"""`--model=auto` and `--parts`, with the bundled models on modelled instruments."""

import csv

import numpy as np
import pretty_midi
import pytest
import soundfile

import transcription
from estimator_trainer import UserError
from transcription.cli import export
from transcription.cli import transcribe as command
from transcription.metrics import match_notes
from transcription.notes import Notes
from transcription.synthesis.arrangements import Written
from transcription.synthesis.dataset import Sound
from transcription.synthesis.instruments import open_stock
from transcription.synthesis.piano import AdditivePiano
from transcription.synthesis.players import perform
from transcription.synthesis.singer import sing

RATE, SECS = 16000, 8


def levelled(samples):
    samples = np.pad(samples, (0, SECS * RATE))[: SECS * RATE]
    return (0.04 * samples / samples.std()).astype(np.float32)


@pytest.fixture(scope="module")
def singer():
    with open_stock([Sound.parse("modelled")]) as stock:
        samples, notes = perform(np.random.default_rng(2), "voice", stock, SECS)
    return levelled(samples), notes.select(notes.onset_secs < SECS - 0.2)


@pytest.fixture(scope="module")
def sounds(singer):
    onsets = 0.2 + 0.3 * np.arange(25)
    played = Notes(onsets, onsets + 0.5, 50 + np.arange(25) * 7 % 29, np.full(25, 80))
    piano = levelled(AdditivePiano().play(played))
    noise = levelled(np.random.default_rng(0).normal(size=SECS * RATE))
    return {
        "piano": piano,
        "noise": noise,
        "noisy piano": piano + noise / 2,
        "singer": singer[0],
        "song": singer[0] + piano / 1.5,
    }


def test_each_recording_of_a_folder_gets_its_own_model(sounds, tmp_path, capsys):
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE)
    flags = [f"--output_dir={tmp_path / 'out'}", "--skip_done", str(tmp_path)]
    assert command.main(flags) == 0
    log = capsys.readouterr().err
    for name in sounds:
        model, path = "any" if name in ("singer", "song") else "piano", tmp_path / f"{name}.wav"
        assert log.count(f"--model={model} for {path}") == 1
        track = transcription.transcribe(path, model=model).to_midi_bytes().rpartition(b"MTrk")[2]
        assert (tmp_path / f"out/{name}.mid").read_bytes().endswith(track)
    assert command.main([*flags, "--model=auto"]) == 0
    assert "5 of 5 files are done" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({"end": SECS, "note_ends": "keys"}, "piano"),
        ({"start": SECS, "hparams": "predict_onset_threshold=0.8,tuning_hz=415"}, "any"),
    ],
)
def test_the_choice_is_for_the_span_and_options_reach_the_chosen_model(sounds, options, model):
    samples = np.concatenate([sounds["piano"], sounds["singer"]])
    expected = list(transcription.transcribe(samples, RATE, model=model, **options))
    assert list(transcription.transcribe(samples, RATE, **options)) == expected != []


def test_a_singer_is_found_in_a_long_silence(sounds):
    samples = np.pad(sounds["singer"][: 4 * RATE], (0, 40 * RATE))
    expected = list(transcription.transcribe(samples, RATE, model="any"))
    assert list(transcription.transcribe(samples, RATE)) == expected != []


def test_most_singers_of_quick_scales_are_not_taken_for_speech(caplog):
    caplog.set_level("INFO", "transcription")
    scale = [55, 57, 59, 60, 62, 60, 59, 57]
    line = [Written(0.2 * i + 0.2, 0.2 * i + 0.4, scale[i % 8]) for i in range(18)]
    for seed in range(6):
        sing(np.random.default_rng(seed), line, samples := np.zeros(4 * RATE, np.float32))
        transcription.transcribe(samples / abs(samples).max(), RATE)
    assert caplog.text.count("--model=any") >= 4


def test_where_one_model_is_needed_auto_is_refused(tmp_path, capsys):
    assert export.main(["--model=auto", f"--output_dir={tmp_path}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "name one of piano" in line
    with pytest.raises(UserError, match="name one of piano"):
        transcription.Listener(RATE, "auto")
    with pytest.raises(UserError, match="no bundled model"):
        transcription.transcribe(np.zeros(RATE), RATE, model="chooser")


def test_parts_give_the_singer_a_track(sounds, singer):
    notes = transcription.transcribe(sounds["song"], RATE, parts=True)
    voice = notes.select(notes.parts == "voice")
    assert 2 * len(match_notes(singer[1], voice)) > 0.6 * (len(singer[1]) + len(voice))
    assert {note.part for note in voice} == {"voice"} and len(voice[0]) == 4
    tracks = {track.name: len(track.notes) for track in notes.to_pretty_midi().instruments}
    assert tracks["voice"] == len(voice) and tracks["other"] >= 15
    assert {info.name for info in notes.to_note_sequence().instrument_infos} == set(tracks)


def test_parts_go_with_the_other_options_and_files(sounds, tmp_path, capsys):
    soundfile.write(path := tmp_path / "song.wav", sounds["song"], RATE)
    flags = [f"--output_dir={tmp_path}", "--skip_done", "--save_csv", str(path)]
    flags += ["--monophonic", "--pitch_bends", "--start=1", "--instrument=flute"]
    assert command.main(flags) == 0
    assert command.main([*flags, "--parts", "--save_report", "--save_pianoroll"]) == 0
    tracks = pretty_midi.PrettyMIDI(str(tmp_path / "song.mid")).instruments
    programs = {x.name: pretty_midi.program_to_instrument_name(x.program) for x in tracks}
    assert (programs["voice"], programs["other"]) == ("Voice Oohs", "Flute")
    assert all(track.pitch_bends for track in tracks)
    with open(tmp_path / "song.notes.csv", newline="") as table:
        parts = [row["part"] for row in csv.DictReader(table)]
    assert sorted(parts) == sorted(track.name for track in tracks for _ in track.notes)
    capsys.readouterr()
    assert command.main([*flags, "--parts", "--model=any"]) == 0
    assert "1 of 1 files are done" in capsys.readouterr().err


def test_what_has_no_parts_says_so_once(tone_pairs, tmp_path, capsys):
    assert command.main(["--parts", "--model=piano", f"--output_dir={tmp_path}", str(tone_pairs)])
    (line,) = capsys.readouterr().err.splitlines()
    assert "no parts" in line and "--model=any" in line
    with pytest.raises(UserError, match="transcribe the file"):
        transcription.Listener(RATE, "any", transcription.Options(parts=True))
