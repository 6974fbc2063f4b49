import csv
import json
import shutil
import subprocess
import sys

import mir_eval
import numpy as np
import pretty_midi
import pytest

from estimator_trainer.data.tfrecord import framed
from transcription.cli import compare, score, train, transcribe
from transcription.creation.parts import labels_sequence, new_record
from transcription.metrics import SCORE_NAMES
from transcription.midi.writer import write_midi
from transcription.notes import Notes
from transcription.report import save_notes_csv


def tune(count=10, presses=()):
    onsets = 0.5 * np.arange(count)
    pedal = np.reshape(presses, (-1, 2)).astype(float)
    return Notes(onsets, onsets + 0.25, 60 + np.arange(count), np.full(count, 80), pedal)


def write(folder, files):
    """Notes by file name. Each name that ends in .wav becomes a file that isn't audio."""
    for name, notes in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".wav"):
            (folder / name).touch()
        else:
            (save_notes_csv if name.endswith(".csv") else write_midi)(folder / name, notes)


def recalls(folder):
    with (folder / "pieces.csv").open(newline="", errors="surrogateescape") as file:
        return {row["piece"]: float(row["scores/note_recall"]) for row in csv.DictReader(file)}


def figures(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return score.main([*arguments, "--output_dir=out"])


def test_two_files_score_as_in_mir_eval(tmp_path, capsys):
    rng, sides = np.random.default_rng(0), []
    onsets, pitches = np.sort(rng.uniform(1, 60, 200)), rng.integers(21, 109, 200)
    for name, jitter in ("true.mid", 0), ("found.mid", 0.04):
        starts, ends = (onsets + delay + rng.normal(0, jitter, 200) for delay in (0, 0.3))
        write_midi(name, Notes(starts, ends, pitches, rng.integers(60, 90, 200)))
        notes = pretty_midi.PrettyMIDI(name).instruments[0].notes
        hertz = mir_eval.util.midi_to_hz(np.array([note.pitch for note in notes]))
        sides += [np.array([(note.start, note.end) for note in notes]), hertz]
    assert score.main(["true.mid", "found.mid"]) == 0
    printed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    for kind, ratio in ("note", None), ("note_with_offsets", 0.2):
        expected = mir_eval.transcription.precision_recall_f1_overlap(*sides, offset_ratio=ratio)
        assert 0.2 < expected[2] < 0.9
        assert float(printed[f"scores/{kind}_f1"]) == pytest.approx(expected[2], abs=1e-6)


def test_our_own_transcriptions_score_as_in_the_test(tmp_path, tone_pairs, tiny_run, capsys):
    model, data = f"--checkpoint_path={tiny_run}", f"--examples_path={tone_pairs}"
    assert train.main(["--mode=test", model, data, "--run_dir=R"]) == 0
    assert transcribe.main([model, "--output_dir=midi", str(tone_pairs)]) == 0
    assert run(data, "--midi_dir=midi") == 0
    tested, scored = figures(tmp_path / "R/test"), figures(tmp_path / "out")
    assert tested["scores/note_f1"] > 0.5
    names = [name for name in SCORE_NAMES if name != "scores/pedal_accuracy"]  # No pedal here.
    assert [scored[name] for name in names] == pytest.approx([tested[name] for name in names])
    assert (tmp_path / "out/pieces.csv").read_text() == (tmp_path / "R/test/pieces.csv").read_text()
    assert (tmp_path / "out/report.html").read_text().count("<audio") == 6
    capsys.readouterr()
    assert compare.main(["R", "out"]) == 0
    assert "better than A on 0 of 3 pieces, and worse on 0" in capsys.readouterr().out


def test_each_systems_names_are_found_and_a_missing_estimate_scores_0(tmp_path, capsys):
    estimates = ["a.mid", "B.MIDI", "c_basic_pitch.mid", "d_basic_pitch.csv", "e.notes.csv"]
    estimates += ["deep/f.wav.midi"]
    write(tmp_path / "data", {f"{s}.{end}": tune() for s in "abcdefgh" for end in ("wav", "mid")})
    write(tmp_path / "midi", {name: tune(count) for count, name in enumerate(estimates, 1)})
    (tmp_path / "midi/g.mid").write_text("damaged")
    assert run("--examples_path=data", "--midi_dir=midi") == 0
    assert list(recalls(tmp_path / "out").values()) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0, 0]
    assert figures(tmp_path / "out")["scores/note_recall"] == pytest.approx(2.1 / 8)
    assert figures(tmp_path / "out")["missing_estimates"] == 2
    log = capsys.readouterr().err
    assert "g.wav scores 0. midi/g.mid is not a MIDI file" in log
    assert "h.wav scores 0. There is no h.mid in midi" in log


def test_pieces_of_one_stem_are_told_apart_by_their_folders_and_never_guessed(tmp_path):
    names = ["bach/1", "liszt/1", "bach/2", "liszt/2", "bach/3", "liszt/3"]
    write(tmp_path / "data", {f"{name}.mid": tune() for name in names})
    found = {"bach/1.mid": 1, "liszt/1.mid": 2, "bach_2.mid": 3, "liszt_2.mid": 4, "3.mid": 5}
    write(tmp_path / "midi", {name: tune(count) for name, count in found.items()})
    assert run("data", "midi") == 0
    assert [recalls(tmp_path / "out")[f"{name}.mid"] for name in names] == [
        0.1,
        0.2,
        0.3,
        0.4,
        0,
        0,
    ]


@pytest.mark.parametrize("estimates", ["data", "copy"])
def test_labels_are_not_taken_for_the_estimates_that_lie_among_them(tmp_path, estimates):
    files = {f"{stem}.{end}": tune() for stem in "ab" for end in ("wav", "mid", "csv")}
    write(tmp_path / "data", files | {"a_basic_pitch.mid": tune(5)})
    shutil.copytree("data", "copy")
    assert run("data", estimates) == 0
    assert recalls(tmp_path / "out") == {"a.wav": 0.5, "b.wav": 0}


def test_instruments_in_unison_are_merged_on_both_sides(tmp_path):
    duet = pretty_midi.PrettyMIDI()
    for program in 40, 73:
        duet.instruments.append(pretty_midi.Instrument(program))
        duet.instruments[-1].notes = [pretty_midi.Note(80, 60 + i, i, i + 0.5) for i in range(5)]
    duet.write("a.mid")
    shutil.copy("a.mid", "b.mid")
    assert run("a.mid", "b.mid") == 0
    assert figures(tmp_path / "out")["scores/note_f1"] == 1


@pytest.mark.parametrize(
    "sides",
    [("d/pieces.csv", "midi"), ("d/*.csv#all", "midi"), ("d/a.mid", "estimate/pieces.csv")],
)
def test_no_input_is_replaced_by_an_output(tmp_path, capsys, sides):
    write(tmp_path, dict.fromkeys(["d/a.wav", "d/a.mid", "midi/a.mid"], tune()))
    write(tmp_path, {"estimate/pieces.csv": tune()})
    (tmp_path / "d/pieces.csv").write_text("audio_filename,midi_filename\na.wav,a.mid\n")
    table = tmp_path / (sides[1] if sides[1].endswith(".csv") else "d/pieces.csv")
    contents = table.read_bytes()
    assert score.main([*sides, f"--output_dir={table.parent}"]) == 1
    assert "pieces.csv is an input" in capsys.readouterr().err
    assert table.read_bytes() == contents and not (table.parent / "metrics.json").exists()


def test_scores_may_be_written_among_the_labels_again_and_again(tmp_path):
    write(tmp_path, {"out/a.mid": tune(), "midi/a.mid": tune(5)})
    assert run("out", "midi") == run("out", "midi") == run("out", "midi") == 0
    assert recalls(tmp_path / "out") == {"out/a.mid": 0.5}


@pytest.mark.parametrize(
    ("flag", "expected"),
    [("--apply_sustain", 0), ("--noapply_sustain", 1), ("--sustain_estimates", 1)],
)
def test_the_pedal_holds_true_notes_and_estimates_only_if_asked(tmp_path, flag, expected):
    write(tmp_path, dict.fromkeys(["a.mid", "b.mid"], tune(presses=[0, 9])))
    assert run("a.mid", "b.mid", flag) == 0
    assert figures(tmp_path / "out")["scores/note_with_offsets_f1"] == expected


def test_names_in_the_table_stay_text(tmp_path):
    names = ["=1+1.mid", "a\r=2.mid", "b;=3.mid", "caf\udce9.mid"]
    write(tmp_path / "data", dict.fromkeys(names, tune()))
    shutil.copytree("data", "copy")
    assert run("data", "copy") == 0
    assert list(recalls(tmp_path / "out")) == ["'=1+1.mid", *names[1:]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.mid"], "Name the true notes and the estimates"),
        (["a.mid", "--midi_dir="], "Name the true notes and the estimates"),
        (["a.mid", "nowhere"], "nowhere doesn't exist"),
        (["a.mid", "other"], "No piece has an estimate. There is no a.mid in other"),
        (["other", "a.mid"], "one file, for 2 pieces"),
        (["a.mid", "./a.mid"], "a.mid is both the labels and the estimate"),
        (["other", "other"], "other/b.mid holds labels"),
        (["empty.mid", "a.mid"], "no labels with notes"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, capsys, arguments, message):
    write(tmp_path, dict.fromkeys(["a.mid", "other/b.mid", "other/c.mid"], tune()))
    write(tmp_path, {"empty.mid": tune(0)})
    assert run(*arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_records_are_scored_and_compared_without_tensorflow(tmp_path, tone_pairs):
    shutil.copytree(tone_pairs, "midi")
    audio, labels = ((tone_pairs / name).read_bytes() for name in ("a.wav", "a.mid"))
    record = new_record("/2004/a.wav:/2004/a.mid", audio, labels_sequence("a.mid", labels))
    (tmp_path / "records").write_bytes(framed(record.serialize()))
    program = """
import sys
from transcription.cli import compare, score
assert score.main(["records", "midi", "--output_dir=out"]) == 0
assert compare.main(["out", "out", "--output_dir=out"]) == 0
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert figures(tmp_path / "out")["scores/note_f1"] == 1
