import re
import shutil
import subprocess
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.transcription.notation.scores import random_written, read_heads, read_notes, written
from tests.transcription.notation.tunes import Tune, march
from transcription.notation.sheet import SheetMusic, notate

THIRD = 1 / 3


def score(rows, staves=2, title="", **options):
    return SheetMusic(written(rows, **options), title, staves).to_musicxml()


def texts(musicxml, path):
    return [element.text for element in ElementTree.fromstring(musicxml).iterfind(f".//{path}")]


def upper_staff(musicxml):
    """As text: 8. is a dotted eighth, r4 a rest, ~ a tie, [ ] a beam and ( ) a tuplet."""
    numbers = {"whole": 1, "half": 2, "quarter": 4, "eighth": 8, "16th": 16, "32nd": 32, None: ""}
    words = []
    for _, _, pitch, note in read_heads(musicxml):
        if note.findtext("staff") == "1" and note.find("chord") is None:
            tuplets, beam = [x.get("type") for x in note.iter("tuplet")], note.findtext("beam")
            words.append(
                "(" * ("start" in tuplets)
                + "[" * (beam == "begin")
                + "r" * (pitch is None)
                + "g" * (note.find("grace") is not None)
                + f"{numbers[note.findtext('type')]}{'.' * len(note.findall('dot'))}"
                + "~" * (note.find("tie[@type='start']") is not None)
                + "]" * (beam == "end")
                + ")" * ("stop" in tuplets)
            )
    return " ".join(words)


def line(lengths, start=0):
    """Notes of these lengths in turn. A negative one is a rest."""
    starts = start + np.r_[0, np.cumsum(np.abs(lengths))]
    return [(at, length, "B4") for at, length in zip(starts, lengths, strict=False) if length >= 0]


@pytest.mark.parametrize(
    ("metre", "lengths", "expected"),
    [
        ((4, 4), [1.5, 0.5, 2], "4. 8 2"),
        ((4, 4), [1, 2, 1], "4 2 4"),
        ((4, 4), [1.5, 1, 1.5], "4. 8~ 8 4."),
        ((4, 4), [0.5, 1, 0.5, -2], "8 4 8 r2"),
        ((4, 4), [1, -2, 1], "4 r4 r4 4"),
        ((4, 4), [0.5] * 8, "[8 8 8 8] [8 8 8 8]"),
        ((4, 4), [0.75, 0.75, 0.5, 2], "[8. 16~] [8 8] 2"),
        ((4, 4), [3, 3, -2], "2. 4~ 2 r2"),
        ((4, 4), [2 * THIRD] * 3 + [2], "(4 4 4) 2"),
        ((3, 4), [1.5, 1.5], "4. 8~ 4"),
        ((3, 4), [1, 2], "4 2"),
        ((3, 4), [1, -2], "4 r4 r4"),
        ((3, 4), [0.5] * 6, "[8 8 8 8 8 8]"),
        ((6, 8), [1.5, 1.5], "4. 4."),
        ((6, 8), [1, 1, 1], "4 8~ 8 4"),
        ((6, 8), [0.5] * 6, "[8 8 8] [8 8 8]"),
        ((6, 8), [0.75, 0.25, 0.5, -1.5], "[8. 16 8] r4."),
        ((6, 8), [0.75, 0.75, 0.5, -1], "[8. 8.] 8 r8 r8"),
        ((9, 8), [4.5], "2.~ 4."),
        ((3, 8), [0.25] * 6, "[16 16 16 16 16 16]"),
        ((2, 4), [0.25] * 8, "[16 16 16 16] [16 16 16 16]"),
        ((2, 4), [THIRD] * 3 + [-THIRD, THIRD, THIRD], "([8 8 8]) (r8 [8 8])"),
        ((2, 4), [0.5] + [THIRD / 2] * 3 + [1], "[8 (16 16 16]) 4"),
        ((2, 4), [THIRD / 2] * 6 + [1], "([16 16 16 16 16 16]) 4"),
        ((2, 4), [1, 0, 1], "4 g8 4"),
        ((5, 4), [5], "2.~ 2"),
    ],
)
def test_values_rests_ties_and_beams_show_the_beat(metre, lengths, expected):
    assert upper_staff(score(line(lengths), metres=[metre])) == expected


@pytest.mark.parametrize("seed", range(60))
def test_bars_add_up_and_each_key_struck_is_written_whatever_the_rhythm(seed):
    music = random_written(seed)
    musicxml = SheetMusic(music, staves=[None, 1, 2, 2][seed % 4]).to_musicxml()
    notes = read_notes(musicxml)
    assert {pitch for _, _, pitch in notes} == set(music.notes.pitches)
    ids = re.findall(r'<note id="(.*?)"', musicxml)
    assert len(set(ids)) == len(ids)
    for mark, ends in ("pedal", "start stop"), ("octave-shift[@number='1']", "(down|up) stop"):
        kinds = [x.get("type") for x in ElementTree.fromstring(musicxml).iterfind(f".//{mark}")]
        assert re.fullmatch(f"({ends} ?)*", " ".join(kinds))


def test_a_melody_over_an_accompaniment_keeps_its_voice_and_its_lengths():
    melody = [(0, 1, "E5"), (1, 0.5, "D5"), (1.5, 0.5, "C5"), (2, 2, "D5")]
    inner = [(step / 2, 0.5, ["E4", "G4"][step % 2]) for step in range(8)]
    musicxml = score(melody + inner)
    heads = [head for head in read_heads(musicxml) if head.pitch]
    stems = {(head.pitch > 70, head.element.findtext("stem")) for head in heads}
    assert stems == {(True, "up"), (False, "down")}
    assert [x[:2] for x in read_notes(musicxml)] == sorted(x[:2] for x in melody + inner)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(0, 0.5, "C5"), (0.25, 0.75, "D5"), (1, 1, "E5")], "[16 8.] 4"),
        ([(0, 1, "C5"), (0, 0.5, "E5"), (1, 1, "D5")], "4 4"),
        ([(0, 0.25, "C5"), (1, 2 * THIRD, "D5")], "8 r8 8. r16"),
        ([(0, 1.125, "C5")], "4 r4"),
        ([(0, 0.125, "C5"), (1, 0.75, "D5"), (1.75, 0.125, "E5")], "8 r8 [8. 16]"),
    ],
)
def test_an_untidy_release_adds_no_voice_tie_or_tuplet(rows, expected):
    assert upper_staff(score(rows, metres=[(2, 4)])) == expected


def test_a_melody_has_no_chord_of_notes_that_were_sung_in_turn():
    music = written([*line([1] * 12), (4, 1, "A4")])
    music.notes.onset_secs[-1], music.notes.offset_secs[-1] = 1.9, 2.0
    assert upper_staff(SheetMusic(music).to_musicxml()).startswith("4 4 4 4 g8 4 4")


def test_an_upbeat_is_a_short_bar_and_a_late_entry_is_a_rest():
    assert upper_staff(score(line([0.5, 3], start=2.5), metres=[(3, 4)])) == "8 2."
    assert upper_staff(score(line([0.5, 2, 3], start=0.5), metres=[(3, 4)])) == "r8 8 2 2."


def test_an_accidental_holds_for_its_bar_and_the_next_bar_has_a_reminder():
    names = ["F#4", "F4", "F4", "C#5", "F#4", "F#4", "Bb4", "C#5", "F#4", "B4", "C5", "C5"]
    musicxml = score([(at, 1, name) for at, name in enumerate(names)], key=1)
    shown = [x.element.findtext("accidental", "-") for x in read_heads(musicxml) if x.pitch]
    assert " ".join(shown) == "- natural - sharp sharp - flat sharp - natural natural -"


def test_a_note_is_in_the_octave_of_its_letter():
    musicxml = score([(0, 1, "B#3"), (1, 1, "Cb4")])
    assert texts(musicxml, "step") + texts(musicxml, "octave") == ["B", "C", "3", "4"]


def test_a_passage_gets_a_clef_or_an_octave_line_and_a_lone_note_does_not():
    def left_hand(names):
        return texts(score([(at, 1, x, 2) for at, x in enumerate(names)]), "clef[@number='2']/sign")

    assert left_hand(["C3"] * 8 + ["C5"] * 8 + ["C3"] * 8) == ["F", "G", "F"]
    assert left_hand(["C3"] * 8 + ["A4"] + ["C3"] * 8) == ["F"]
    assert score([(at, 1, "C7") for at in range(8)]).count("<octave-shift") == 2
    assert "octave-shift" not in score([(at, 1, "C6") for at in range(8)])


def test_a_melody_gets_one_staff_a_piano_two_and_parts_their_own():
    tune = [(at, 1, name, 1 + at % 2) for at, name in enumerate(["C3", "E3", "G3", "A2"])]
    assert texts(score(tune, None), "clef/sign") == ["F"]
    above = [(at, 1, "E5") for at in range(4)]
    assert texts(score(tune + above, None), "staves") == ["2"]
    musicxml = score(tune + above, None, parts=["bass"] * 4 + ["voice"] * 4)
    assert texts(musicxml, "part-name") == ["Voice", "Bass"]
    assert texts(musicxml, "clef/sign") == ["G", "F"]


def test_tempo_and_dynamics_are_marked_where_they_change_for_a_while():
    def secs(quarters):
        return np.minimum(quarters, 64) + np.maximum(quarters - 64, 0) / 2 + 0.02 * np.sin(quarters)

    velocities = np.r_[[48] * 64, [86] * 64] + np.random.default_rng(0).integers(-9, 10, 128)
    musicxml = score(line([1] * 128), beat_secs=secs, velocities=velocities)
    assert texts(musicxml, "per-minute") == ["60", "120"]
    assert re.findall("<dynamics><(.*?)/>", musicxml) == ["p", "f"]
    assert "<dynamics>" not in score(line([1] * 8))


def test_the_pedal_is_marked_with_the_chord_that_it_follows_and_a_dab_is_not():
    rows = [(at, 1, "C3", 2) for at in range(8)]
    musicxml = score(rows, pedal=[(0.1, 2.02), (2.15, 3.0), (3.55, 3.7)])
    marks = re.findall(r'pedal type="(\w+)"|id="(n\d)"', musicxml)
    assert " ".join(map("".join, marks)) == "start n0 n1 n2 n3 stop start n4 n5 stop n6 n7"


def test_a_run_of_two_alternating_grace_notes_is_a_trill():
    trill = [(2, 0, ["D5", "C5"][index % 2]) for index in range(7)]
    musicxml = score([(0, 2, "C5"), *trill, (2, 2, "B4")])
    first, second = (head.element for head in read_heads(musicxml) if head.pitch)
    assert first.find(".//trill-mark") is not None and second.find(".//trill-mark") is None


def march_with_a_mordent(neighbour=74):
    tune = march(4)
    at = np.flatnonzero((tune.rows[:, 0] == 12) & (tune.rows[:, 2] == 72))
    tune.rows[at, 1] = 0.13
    rows = np.vstack([tune.rows, (12.13, 0.13, neighbour, 1), (12.26, 1.2, 72, 1)])
    return notate(Tune(rows, 4).played(), metre="4/4", tempo=120)


@pytest.mark.parametrize(("neighbour", "sign"), [(71, "mordent"), (74, "inverted-mordent")])
def test_a_quick_step_and_return_is_a_mordent(neighbour, sign):
    musicxml = march_with_a_mordent(neighbour).to_musicxml()
    assert musicxml.count(f"<{sign}/>") == 1 and "<grace" not in musicxml


def test_an_even_run_stays_in_one_voice():
    figure = ["C4", "G4", "E4", "G4"] * 4
    run = [(index / 4, 0.25, pitch) for index, pitch in enumerate(figure)]
    heads = read_heads(score([(0, 1, "C4"), *run[1:]]))
    assert len({x.element.findtext("voice") for x in heads if x.pitch and x.length < 1}) == 1


def test_a_key_found_twice_at_one_position_is_written_once():
    assert read_notes(score([(0, 1, "C4"), (0, 2, "C4")])) == [(0, Fraction(2), 60)]


def test_silence_is_a_bar_of_rests():
    assert [(head.length, head.pitch) for head in read_heads(score([], None))] == [(4, None)] * 2


@pytest.mark.skipif(not shutil.which("musescore3"), reason="MuseScore 3 is not installed")
@pytest.mark.parametrize(
    "make", [lambda: SheetMusic(random_written(4), staves=2), march_with_a_mordent]
)
def test_musescore_reads_the_same_notes_without_complaint(tmp_path, monkeypatch, make):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("HOME", str(tmp_path))
    sheet = make()
    sheet.write_musicxml(tmp_path / "ours.musicxml")
    command = ["musescore3", "-d", "-o", tmp_path / "theirs.musicxml", tmp_path / "ours.musicxml"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "Error" not in log and "not a valid" not in log
    theirs = (tmp_path / "theirs.musicxml").read_text()
    assert sorted(texts(theirs, "pitch/step")) == sorted(texts(sheet.to_musicxml(), "pitch/step"))
