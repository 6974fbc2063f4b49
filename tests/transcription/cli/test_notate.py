import shutil
from xml.etree import ElementTree

import mido
import numpy as np
import pretty_midi
import pytest
import soundfile

import transcription
from estimator_trainer.errors import UserError
from tests.transcription.notation.scores import read_notes
from transcription.cli import notate, transcribe
from transcription.midi.origin import is_result
from transcription.midi.writer import write_midi
from transcription.notes import Notes

TUNE = [72, 74, 76, 77, 79, 77, 76, 74] * 3 + [72]


def waltz(path, parts=None):
    """Eight bars at 100 beats a minute, from the first second: a tune over a bass note a bar."""
    beats = np.r_[0:25, 0:25:3]
    lengths, pitches = np.r_[[0.95] * 25, [2.9] * 9], np.r_[TUNE, [48, 43] * 4, 48]
    names = parts and np.repeat(parts, [25, 9])
    onsets = 1 + 0.6 * beats
    write_midi(path, Notes(onsets, onsets + 0.6 * lengths, pitches, pitches, parts=names))
    return path


def run(output_dir, *arguments):
    return notate.main([f"--output_dir={output_dir}", *map(str, arguments)])


def texts(path, query):
    return [element.text for element in ElementTree.parse(path).iterfind(f".//{query}")]


def test_a_midi_file_becomes_a_score_a_page_and_midi_as_the_user_describes_it(tmp_path, capsys):
    hints = ["--metre=3/4", "--key=D minor", "--tempo=100", "--downbeat=0:01", "--shortest=8th"]
    assert run(tmp_path / "out", waltz(tmp_path / "take.mid"), *hints, "--title=Valse & Co") == 0
    assert "34 notes, 9 bars of 3/4, 1 flat, 100 beats a minute" in capsys.readouterr().err
    score, page, midi = (tmp_path / f"out/take.{x}" for x in ("musicxml", "html", "mid"))
    assert all(map(is_result, (score, page, midi)))
    assert texts(score, "work-title") + texts(score, "fifths") == ["Valse & Co", "-1"]
    melody = [(at, pitch) for at, _, pitch in read_notes(score.read_text()) if pitch > 60]
    assert melody == list(enumerate(TUNE))
    assert page.read_text().count('id="note-') >= 34
    downbeats = pretty_midi.PrettyMIDI(str(midi)).get_downbeats()
    np.testing.assert_allclose(downbeats[1:9], 1 + 1.8 * np.arange(8), atol=0.002)


def test_a_recording_gives_the_same_score_from_the_command_and_from_python(tone_pairs, tmp_path):
    assert run(tmp_path, tone_pairs / "c.wav", "--model=fast", "--nosave_html") == 0
    notes = transcription.transcribe(tone_pairs / "c.wav", model="fast")
    musicxml = notes.notate(title="c").to_musicxml()
    assert (tmp_path / "c.musicxml").read_text().startswith(musicxml)
    assert {pitch for _, _, pitch in read_notes(musicxml)} == set(notes.pitches) != set()
    with pytest.raises(UserError, match="is a recording"):
        transcription.notate(tone_pairs / "c.wav")


def test_no_input_or_edited_score_is_replaced_and_results_are_not_notated_again(tmp_path):
    take = waltz(tmp_path / "take.mid")
    played = take.read_bytes()
    for _ in range(2):
        assert run(tmp_path, tmp_path, "--nosave_html") == 0
    assert {x.name for x in tmp_path.iterdir()} == {"take.mid", "take.musicxml", "take.notated.mid"}
    score = tmp_path / "take.musicxml"
    score.write_text(edited := score.read_text().replace(">take<", ">My waltz<"))
    assert run(tmp_path, take, "--nosave_html") == 0
    assert (take.read_bytes(), score.read_text()) == (played, edited)
    assert is_result(tmp_path / "take.notated.musicxml")
    # An input stays even if it is our own result for that name.
    shutil.move(tmp_path / "take.notated.mid", take)
    played = take.read_bytes()
    assert run(tmp_path, take, "--nosave_html", "--quantize") == 0
    assert take.read_bytes() == played


@pytest.mark.parametrize("order", [1, -1])
def test_notating_and_transcribing_replace_only_their_own_results(tone_pairs, tmp_path, order):
    commands = [(notate, "--save_html", "notated"), (transcribe, "--save_report", "transcribed")]
    (first, first_page, _), (second, second_page, tag) = commands[::order]
    flags = [f"--output_dir={tmp_path}", "--model=fast", str(tone_pairs / "c.wav")]
    assert first.main([*flags, first_page]) == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(2):
        assert second.main([*flags, second_page]) == 0
    assert {path: path.read_bytes() for path in before} == before
    assert {path.name for path in tmp_path.glob("c.*.*")} == {f"c.{tag}.mid", f"c.{tag}.html"}


def test_silence_and_one_note_give_scores_and_a_bad_file_stops_no_other(tmp_path, capsys):
    (folder := tmp_path / "in").mkdir()
    soundfile.write(folder / "silence.wav", np.zeros(16000), 16000)
    write_midi(folder / "one.MID", Notes(*np.array([[0.5], [1.5]]), *np.array([[60], [80]])))
    (folder / "broken.mid").write_text("not MIDI")
    assert run(tmp_path, folder, "--model=fast") == 1
    log = capsys.readouterr().err
    assert "broken.mid is not a MIDI file" in log and "No notes were found" in log
    scores = {x.stem: len(read_notes(x.read_text())) for x in tmp_path.glob("*.musicxml")}
    assert scores == {"one": 1, "silence": 0}


def test_tracks_are_players_with_parts_and_hands_if_they_are_named_so(tmp_path):
    duet = waltz(tmp_path / "duet.mid", ["Flute <1>", "Cello"])
    assert run(tmp_path / "out", duet, "--parts", "--nosave_html") == 0
    assert texts(tmp_path / "out/duet.musicxml", "part-name") == ["Flute <1>", "Cello"]
    assert [x.name for x in mido.MidiFile(tmp_path / "out/duet.mid").tracks[1:]] == [
        "flute <1>",
        "cello",
    ]
    for names in ["Piano L.H.", "Piano right"], ["upright_left", "RightHand"]:
        crossed = transcription.notate(waltz(tmp_path / "crossed.mid", names))
        assert set(crossed.written.notes.pitches[crossed.written.staves == 1]) == {43, 48}


def test_a_mistaken_flag_is_one_line_and_writes_nothing(tmp_path, capsys):
    assert run(tmp_path / "out", waltz(tmp_path / "take.mid"), "--metre=waltz") == 1
    assert capsys.readouterr().err.count("\n") == 1 and not list(tmp_path.glob("out/*"))
