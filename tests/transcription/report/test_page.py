import base64
import io
import re

import numpy as np
import pytest
import scipy.stats
import soundfile

from tests.transcription.browser import LAPTOP, PHONE, element
from tests.transcription.scoring.test_comparison import AFTER, BEFORE, ODD, scorecard
from transcription.cli import compare
from transcription.notes import Notes
from transcription.report import ScoredPiece, write_report

ODD_NAME = '<img src=x onerror="document.title=1"> & $title </script> é.wav'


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


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A folder with a report, and a comparison of three systems."""
    folder = tmp_path_factory.mktemp("pages")
    pieces = [
        piece("perfect", 100),
        piece(ODD_NAME, 30, missed=9, load_audio=tone_after_20_secs),
        piece("x" * 300, 9, false=1),
    ]
    report(folder, pieces, title=ODD_NAME)
    systems = enumerate([BEFORE, AFTER, dict.fromkeys(BEFORE, 20)])
    runs = [scorecard(folder / str(number), hits, note=ODD * number) for number, hits in systems]
    assert compare.main([*runs, f"--output_dir={folder}"]) == 0
    return folder


@pytest.mark.parametrize("name", ["report.html", "comparison.html"])
def test_a_page_fits_any_screen_is_dark_on_request_and_loads_nothing(browser, pages, name):
    for size, dark in (PHONE, True), ((768, 1024), False):
        browser.open(pages / name, size, dark=dark)
        assert browser.fits() and browser.is_dark() == dark
        assert browser.value("document.images.length") == 0
        assert browser.value("performance.getEntriesByType('resource').length") == 0


def test_in_a_report_names_stay_text_the_table_sorts_and_the_sounds_load(browser, pages):
    browser.open(pages / "report.html")
    names = [ODD_NAME, "x" * 300, "perfect"]
    assert browser.value("document.title") == ODD_NAME
    assert browser.each("#pieces a") == names
    assert browser.each("#pieces a", "document.querySelector(x.hash + ' bdi').innerText") == names
    browser.tab_to("#pieces th:nth-child(7) button")
    for order in ["9", "30", "100"], ["100", "30", "9"]:
        browser.press("Enter")
        assert browser.each("#pieces td:nth-child(7)") == order
    drawn = [
        browser.each(f"path.{x}", "x.getTotalLength() > 0") for x in ("hit", "missed", "false")
    ]
    assert list(map(sum, drawn)) == [3, 1, 1]
    browser.wait_for("[...document.querySelectorAll('audio')].every((x) => x.readyState > 0)")
    assert browser.each("audio", "Math.round(x.duration)") == [10, 10]


def test_a_recall_bar_tells_its_counts_at_a_key_or_a_tap(browser, pages):
    browser.open(pages / "report.html", PHONE)
    browser.tab_to("#by-pitch .bars")
    browser.press("ArrowRight")
    assert browser.each("#by-pitch .note") == ["C3: 0 of 9 found"]
    browser.click("#by-pitch .bars", across=0.9)
    assert browser.each("#by-pitch .note") == ["C4: 130 of 130 found"]


def test_zooming_a_reports_roll_keeps_the_passage(browser, pages):
    browser.open(pages / "report.html", PHONE)
    roll = "#piece-2 .scroll"
    browser.value(f"{element(roll)}.scrollLeft = 4600")
    middle = "[(x.scrollLeft + x.clientWidth / 2) / x.scrollWidth, x.scrollWidth]"
    ((before, width),) = browser.each(roll, middle)
    browser.value(f"{element('#zoom')}.focus()")
    browser.press("Home")
    browser.press("End")
    assert browser.each(roll, middle)[0] == pytest.approx([before, 4 * width], rel=0.002)


def test_in_a_comparison_a_click_or_a_key_picks_the_score_or_sorts(browser, pages):
    def column(number):
        return browser.each(f"section:not([hidden]) tbody tr > :nth-child({number + 1})")

    browser.open(pages / "comparison.html", PHONE)
    assert browser.each("select", "x.value") == ["scores/note_f1"]
    browser.click('button[data-score="scores/note_recall"]')
    assert browser.each("select", "x.value") == ["scores/note_recall"]
    assert sorted(column(4)) == ["+0.1500", "+0.2000", "+0.3000", "-0.0500"]
    assert ODD in column(0)
    rising = ["0.2500", "0.5000", "0.6000", "0.9500"]
    for order in rising, rising[::-1]:
        browser.click("section:not([hidden]) th:nth-child(2) button")
        assert column(1) == order
    browser.value(f"{element('select')}.focus()")
    browser.press("ArrowUp")
    assert column(1) == ["1.0000"] * 4  # The score above recall is precision.


@pytest.mark.parametrize("size", [PHONE, (LAPTOP[0], 300)])
def test_each_heading_of_three_systems_stays_over_its_figures(browser, pages, size):
    text_box = """(() => {
      const range = document.createRange();
      range.selectNodeContents(x.querySelector("b") ?? x);
      return range.getBoundingClientRect().toJSON();
    })()"""
    browser.open(pages / "comparison.html", size)
    browser.value(f"{element('#scores tr:nth-child(9)')}.scrollIntoView({{ block: 'center' }})")
    headings = browser.each("#scores thead th", text_box)[1:]
    figures = browser.each("#scores tr:nth-child(9) td", text_box)
    assert len(headings) == 5
    for heading, figure in zip(headings, figures, strict=True):
        assert figure["left"] < heading["left"] + heading["width"] / 2 < figure["right"]
        assert 0 <= heading["top"] < figure["top"]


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
