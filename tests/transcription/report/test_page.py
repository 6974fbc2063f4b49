import base64
import html
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
import soundfile

from transcription.notes import Notes
from transcription.report import ScoredPiece, write_report

ODD_NAME = '<img src=x onerror="document.title=1"> & $title </script> é.wav'
# What a reader sees and does, run inside the page.
VISIT = """<script>onload = () => {
  const all = (query) => [...document.querySelectorAll(query)];
  const column = (n) => all("#pieces tbody tr").map((row) => row.cells[n].textContent);
  const seen = {title: document.title, images: document.images.length, names: column(0)};
  const notes = all("#pieces button").find((button) => button.textContent == "Notes");
  notes.click(); seen.rising = column(6);
  notes.click(); seen.falling = column(6);
  seen.links = all("#pieces a").every(
    (link) => document.querySelector(link.hash + " bdi").textContent == link.textContent);
  seen.drawn = ["hit", "missed", "false"].map(
    (kind) => all("path." + kind).filter((path) => path.getTotalLength() > 0).length);
  seen.secs = all("audio").map((audio) => Math.round(audio.duration));
  seen.fetched = performance.getEntriesByType("resource").map((entry) => entry.name);
  seen.fits = document.documentElement.scrollWidth <= innerWidth;
  document.body.textContent = JSON.stringify(seen);
}</script>"""


def piece(name, count, missed=0, false=0, load_audio=None):
    """A note a second, all middle C but the last `missed`, which are soft and an octave lower."""
    onsets = np.arange(count, dtype=float)
    is_found = np.arange(count) < count - missed
    true = Notes(onsets, onsets + 0.5, np.where(is_found, 60, 48), np.where(is_found, 80, 20))
    onsets = np.r_[onsets[is_found] + 0.01, onsets[:false]]
    pitches = np.repeat([60, 72], [count - missed, false])
    found = Notes(onsets, onsets + 0.5, pitches, np.full(len(onsets), 80))
    return ScoredPiece(name, true, found, load_audio)


def tone_after_20_secs():
    times = np.arange(30 * 16000) / 16000
    return (np.sin(2 * np.pi * 1000 * times) * (times > 20)).astype(np.float32)


def report(tmp_path, pieces, title="Test"):
    write_report(tmp_path / "report.html", pieces, title=title, facts={"Data": title})
    return (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the system package chromium")
def test_in_a_browser_names_stay_text_the_table_sorts_and_the_sounds_load(tmp_path):
    pieces = [
        piece("perfect", 100),
        piece(ODD_NAME, 30, missed=9, load_audio=tone_after_20_secs),
        piece("x" * 300, 9, false=1),
    ]
    page = report(tmp_path, pieces, title=ODD_NAME)
    (tmp_path / "visit.html").write_text(page.replace("</body>", VISIT + "</body>"), "utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]  # The page must work offline.
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run(
        ["chromium", *flags, (tmp_path / "visit.html").as_uri()],
        capture_output=True,
        check=True,
        encoding="utf-8",
        timeout=120,
    ).stdout
    assert json.loads(html.unescape(re.search(r"<body>({.*})", dom)[1])) == {
        "title": ODD_NAME,
        "images": 0,
        "names": [ODD_NAME, "x" * 300, "perfect"],
        "rising": ["9", "30", "100"],
        "falling": ["100", "30", "9"],
        "links": True,
        "drawn": [3, 1, 1],
        "secs": [10, 10],
        "fetched": [],
        "fits": True,
    }


@pytest.mark.parametrize("hits", [(8, 10, 11, 13), (1, 20, 20, 20)])
def test_the_interval_of_four_pieces_is_students_within_0_to_1(tmp_path, hits):
    page = report(tmp_path, [piece(str(n), 20, missed=20 - x) for n, x in enumerate(hits)])
    cell = re.search(r'title="scores/note_recall".*?</td>', page)[0]
    recalls = np.array(hits) / 20
    interval = np.clip(scipy.stats.ttest_1samp(recalls, 0).confidence_interval(), 0, 1)
    shown = [float(number) for number in re.findall(r"\d\.\d+", cell)]
    assert shown == pytest.approx([recalls.mean(), *interval], abs=0.001)


def test_recall_is_split_by_pitch_and_by_the_velocities_of_labels_that_have_them(tmp_path):
    page = report(tmp_path, [piece(str(missed), 20, missed) for missed in range(20)])
    for bar in ("C4: 210 of 210", "C3: 0 of 190", "80 to 87: 190 of 190", "16 to 23: 0 of 190"):
        assert f'title="{bar} found"' in page


def test_the_excerpt_is_where_the_errors_are_and_only_the_worst_pieces_are_loaded(tmp_path):
    pieces = [piece(str(missed), 30, missed, load_audio=tone_after_20_secs) for missed in (5, 6, 7)]
    page = report(tmp_path, [piece("perfect", 30, load_audio=pytest.fail), *pieces])
    sounds = re.findall(r'src="data:audio/mpeg;base64,([^"]+)', page)
    assert len(sounds) == 6
    recording, played = (soundfile.read(io.BytesIO(base64.b64decode(s)))[0] for s in sounds[:2])
    assert np.abs(np.fft.rfft(recording, 16000)).argmax() == 1000
    partial = np.abs(np.fft.rfft(played, 16000)).argmax() / 261.6  # Of middle C.
    assert partial == pytest.approx(round(partial), rel=0.005)


def test_a_silent_piece_with_a_name_that_is_not_unicode_gets_a_report(tmp_path):
    silent = piece("caf\udce9.wav", 0, load_audio=lambda: np.zeros(100, np.float32))
    page = report(tmp_path, [silent])
    assert "caf?.wav" in page
    assert "<b>0.000</b>" in page


def test_pieces_without_audio_get_no_players_and_their_common_folder_is_left_out(tmp_path):
    names = ("/data/set/one/a.wav", "/data/set/other/a.wav")
    page = report(tmp_path, [piece(name, 3, load_audio=lambda: np.zeros(0)) for name in names])
    assert "<audio" not in page
    assert re.findall("<bdi>(.*?)</bdi>", page) == ["one/a.wav", "other/a.wav"]
