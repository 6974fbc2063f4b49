"""Labels without a pedal or velocities get no score for them, from any command."""

import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest

import estimator_trainer as et
from transcription.cli import compare, score, train
from transcription.data.midi_reader import read_midi
from transcription.midi.writer import write_midi
from transcription.notes import Notes

ONSETS = 0.5 * np.arange(10)
PLAIN = Notes(ONSETS, ONSETS + 0.25, 60 + np.arange(10), np.full(10, 64))
# The pedal is down between two notes, for 0.1 of the 4.75 seconds.
FULL = dataclasses.replace(
    PLAIN, velocities=40 + 5 * np.arange(10), pedal_secs=np.array([[0.3, 0.4]])
)
NAMES = ("pedal_accuracy", "pedal accuracy", "velocity_f1", "velocity f1", "Recall by velocity")


def mentions(text):
    return [name for name in NAMES if name in text]


def scored(folder, truths, estimate):
    for side in "true", "found":
        (folder / side).mkdir(parents=True)
    for name, truth in truths.items():
        write_midi(folder / f"true/{name}.mid", truth)
        write_midi(folder / f"found/{name}.mid", estimate)
    sides = [str(folder / "true"), str(folder / "found")]
    assert score.main([*sides, f"--output_dir={folder / 'out'}"]) == 0
    return folder / "out"


def test_the_score_command_its_report_and_a_comparison_show_neither(tmp_path, capsys):
    truths = {"a": PLAIN, "b": PLAIN}
    results = [scored(tmp_path / "one", truths, PLAIN), scored(tmp_path / "two", truths, FULL)]
    assert compare.main([*map(str, results), f"--output_dir={results[1]}"]) == 0
    printed = capsys.readouterr().out
    assert "scores/note_f1" in printed and not mentions(printed)
    for name in "metrics.json", "pieces.csv", "report.html", "comparison.html":
        assert not mentions((results[1] / name).read_text("utf-8"))


def test_the_mean_is_over_the_pieces_whose_labels_have_them(tmp_path):
    estimate = dataclasses.replace(PLAIN, velocities=np.tile([20, 120], 5))
    result = scored(tmp_path, {"full": FULL, "plain": PLAIN}, estimate)
    means = json.loads((result / "metrics.json").read_text())
    assert means["scores/pedal_accuracy"] == pytest.approx(1 - 0.1 / 4.75, abs=1e-3)
    with (result / "pieces.csv").open(newline="") as file:
        full, plain = csv.DictReader(file)
    for name in "scores/pedal_accuracy", "scores/note_with_offsets_velocity_f1":
        assert (float(full[name]), plain[name]) == (pytest.approx(means[name]), "")
        assert name in (result / "report.html").read_text("utf-8")


def test_the_test_and_the_evaluator_show_neither(tmp_path, tone_pairs, tiny_run, capsys):
    data, run = tmp_path / "data", shutil.copytree(tiny_run, tmp_path / "run")
    data.mkdir()
    shutil.copy(tone_pairs / "a.wav", data)
    notes = read_midi(tone_pairs / "a.mid").notes()
    write_midi(data / "a.mid", dataclasses.replace(notes, velocities=np.full(len(notes), 64)))
    flags = [f"--examples_path={data}", f"--run_dir={run}"]
    assert train.main(["--mode=test", *flags]) == 0
    assert train.main(["--mode=eval", "--stop_when_trained", *flags]) == 0
    outputs = [capsys.readouterr().out, str(et.summaries.read_metrics(str(run / "eval")))]
    outputs += [(run / name).read_text() for name in ("test/metrics.json", "eval/metrics.jsonl")]
    for text in outputs:
        assert "scores/note_f1" in text and not mentions(text)
