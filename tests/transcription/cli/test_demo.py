import json
import re
from pathlib import Path

from transcription.cli.demo import main


def test_the_demo_trains_tests_transcribes_and_says_where_things_are(tmp_path, capsys):
    assert main([f"--output_dir={tmp_path}", "--pieces=1", "--max_minutes=0.01"]) == 0
    printed = capsys.readouterr().out
    scores = json.loads((tmp_path / "run/test/metrics.json").read_text())
    assert f"scores/note_f1: {scores['scores/note_f1']:f}" in printed
    named = re.findall(rf"{re.escape(str(tmp_path))}\S+", printed)
    assert {Path(path).name for path in named} >= {"report.html", "piece_00.mid", "train"}
    assert all(Path(path).exists() for path in named)
    heard, unheard = (tmp_path / f"data/{split}/piece_00.mid" for split in ("train", "test"))
    assert heard.read_bytes() != unheard.read_bytes()


def test_the_demo_leaves_a_used_folder_alone(tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("mine")
    assert main([f"--output_dir={tmp_path}"]) == 1
    assert "is not empty" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
