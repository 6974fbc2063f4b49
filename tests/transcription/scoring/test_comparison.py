import json
import re

import numpy as np
import pytest
import scipy.stats

from estimator_trainer import RunRecord
from estimator_trainer.runs.figures import write_figures
from transcription.cli import compare
from transcription.metrics import mean_scores
from transcription.notes import Notes
from transcription.report import ScoredPiece
from transcription.scoring.scorecard import write_scorecard

ODD = '<img src=x onerror="document.title=1"> & $title <script> \x1b[2J é'
BEFORE = {ODD: 10, "b" * 200: 12, "c": 19, "d": 5}
AFTER = {ODD: 13, "b" * 200: 16, "c": 18, "d": 11}


def tune(count):
    onsets = np.arange(count, dtype=float)
    return Notes(onsets, onsets + 0.5, np.full(count, 60), np.full(count, 80))


def scorecard(folder, hits, *, path="data/{}.wav", true_notes=20, **settings):
    """A test in which each piece has so many `hits`, and no false notes."""
    pieces = [ScoredPiece(path.format(name), tune(true_notes), tune(n)) for name, n in hits.items()]
    write_figures(folder, mean_scores(piece.scores for piece in pieces))
    write_scorecard(folder, pieces, title="", facts={"Data": ODD}, settings=settings)
    return str(folder)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    scorecard(folder / "one/test", BEFORE, rate=0.1, layers=[1, 2], note=ODD)
    scorecard(folder / "two/test", AFTER, path="/elsewhere/{}.flac", rate=0.2, layers=[1, 2])
    return [str(folder / "one"), str(folder / "two/test/metrics.json")]


def printed(capsys, *arguments):
    capsys.readouterr()
    assert compare.main(list(map(str, arguments))) == 0
    return re.sub(" +", " ", capsys.readouterr().out)


def test_the_text_has_what_differs_and_scipys_paired_interval(runs, capsys):
    text = printed(capsys, *runs, "--score=note_recall")
    before, after = (np.array(list(hits.values())) / 20 for hits in (BEFORE, AFTER))
    low, high = scipy.stats.ttest_rel(after, before).confidence_interval()
    assert f"scores/note_recall 0.5750 0.7250 +0.1500 [{low:+.4f}, {high:+.4f}]\n" in text
    assert "rate 0.1 0.2\n" in text
    assert "layers" not in text
    assert "Caution" not in text
    assert "B - A\nc 0.9500 0.9000 -0.0500\n" in text
    assert "B is better than A on 3 of 4 pieces, and worse on 1." in text
    assert "\x1b" not in text


def test_other_pieces_or_labels_are_pointed_out_and_only_shared_pieces_are_paired(
    runs, tmp_path, capsys
):
    fewer = scorecard(tmp_path / "fewer", {"c": 20, "d": 6, "e": 0})
    other = scorecard(tmp_path / "other", {"d": 5}, true_notes=10)
    text = printed(capsys, runs[0], fewer, other, "--score=scores/note_recall")
    assert "A has 4 pieces and B has 3. Their differences are over the 2 that both have." in text
    assert "A and C have different true notes for 1 of the pieces" in text
    assert "+0.0500 [+0.0500, +0.0500]* +0.2500\n" in text
    assert "\ne - 0.0000 - - -\n" in text


def test_a_test_without_a_scorecard_an_evaluators_log_and_an_untested_run_open(
    runs, tmp_path, capsys
):
    for name in "bare", "followed", "untested":
        RunRecord("harmonic", {"rate": name}).write(tmp_path / name / "train")
    write_figures(tmp_path / "bare/test", {"loss": None, "scores/note_recall": 0.6})
    (tmp_path / "bare/test/report.html").write_text("<!doctype html>")
    (tmp_path / "followed/eval").mkdir()
    lines = [json.dumps({"global_step": n, "scores/note_recall": n / 10}) for n in (1, 2, 3)]
    (tmp_path / "followed/eval/metrics.jsonl").write_text("\n".join(lines)[:-5])
    others = (tmp_path / name for name in ("bare", "followed", "untested"))
    text = printed(capsys, runs[0], *others, "--score=note_recall", f"--output_dir={tmp_path}")
    assert "B has no per-piece scores: run the test" in text
    assert "rate 0.1 bare followed untested\n" in text
    assert "scores/note_recall 0.5750 0.6000 0.2000 - - - -\n" in text
    assert "\nd 0.2500 - - - - - -\n" in text


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("metrics.json", "[1]", "is damaged"),
        ("metrics.json", "", "holds no run"),
        ("scorecard.json", '{"version": 2}', "format version 2"),
        ("pieces.csv", "piece,scores/note_f1\na,nan", "is damaged"),
    ],
)
def test_a_damaged_result_gets_one_line(runs, tmp_path, capsys, file, content, message):
    scorecard(tmp_path, BEFORE)
    (tmp_path / file).write_text(content)
    capsys.readouterr()
    assert compare.main([runs[0], str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
