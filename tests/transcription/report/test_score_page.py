"""The practice page and the sheet music's, used in two browsers with a real mouse and keyboard."""

import dataclasses
import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import transcription
from tests.transcription.browser import LAPTOP, PHONE, element
from tests.transcription.notation.scores import written
from tests.transcription.sources.test_scores import document, line, note, start
from transcription.cli import align
from transcription.midi.writer import write_midi
from transcription.notation.sheet import SheetMusic
from transcription.notes import Notes, named_pitch
from transcription.report.engraved import marked_sheet

ODD = '</noscript></svg><img src=x onerror="document.title=1"> & <script> é'
TUNE = re.findall("..", "C5E5G5D5F5A5B4G4E5C6A4F4D5B5E4G5A5C4F5D4B4E5")
RATE = 8000


def pitch(name):
    return named_pitch(name[0], "", name[1])


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """In 2/4, bars 0 to 7 are played at 60, then 0 to 10 at 120, and the rest never.

    The second time, bar 2 starts with F#5 for F5. The first time, bar 4 lacks its C6. Bar 9 has an
    extra C#3.
    """
    folder = tmp_path_factory.mktemp("take")
    lyric = f"<lyric><text>{html.escape(ODD)}</text></lyric>"
    bars = [note(a, 1) + note(b, 1) for a, b in zip(TUNE[::2], TUNE[1::2], strict=True)]
    bars[0] = start() + bars[0].replace("<note>", '<note id="play" color="#FF0000">', 1)
    bars[7] += line("right", repeat="backward")
    bars += [note("G3", 1, after=lyric) + note("A3", 1)] + [note("B3", 1) + note("A3", 1)] * 8
    (folder / "tune.musicxml").write_text(document(bars, title=html.escape(ODD)), "utf-8")
    pitches = np.array([*map(pitch, TUNE[:16] + TUNE), 49])
    onsets = np.r_[1 + np.arange(16), 17 + np.arange(22) / 2, 26.25]
    pitches[20] += 1
    notes = Notes(onsets, onsets + 0.45, pitches, np.where(onsets < 17, 50, 100))
    write_midi(folder / "take.mid", notes.select(np.arange(len(onsets)) != 9))
    arguments = [f"--score={folder}/tune.musicxml", f"--output_dir={folder}/out"]
    assert align.main([*arguments, f"{folder}/take.mid"]) == 0
    return folder


@pytest.fixture(scope="module")
def alignment(take):
    return transcription.align(take / "tune.musicxml", take / "take.mid")


def bar_of(query):
    """Where the middle of each such element lies among the printed bars, from 0."""
    return f"""[...document.querySelectorAll({query!r})].map((x) => {{
      const {{ left, right, top, bottom }} = x.getBoundingClientRect();
      const [across, down] = [(left + right) / 2, (top + bottom) / 2];
      return [...document.querySelectorAll(".bar > :first-child")]
        .map((bar) => bar.getBoundingClientRect())
        .findIndex((b) => b.left < across && across < b.right && b.top - 30 < down
          && down < b.bottom + 30);
    }})"""


@pytest.mark.parametrize(("size", "dark"), [(PHONE, True), (LAPTOP, False)])
def test_mistakes_are_marked_in_their_bars_and_the_scores_text_stays_text(
    browser, take, size, dark
):
    browser.open(take / "out/take.html", size, dark=dark)
    browser.wait_for_text("#status", "Bar 0 (1), 60 beats a minute, velocity 50.")
    assert browser.fits() and browser.is_dark() == dark
    for kind, bar, label in ("wrong", 2, "F#5 (2)"), ("missed", 4, "(1)"), ("added", 9, "C#3"):
        assert browser.value(bar_of(f".mark.{kind} use")) == [bar]
        assert browser.each(f".mark.{kind} text") == [label]
    assert browser.each("#counts span") == ["36 played", "1 wrong", "1 missed", "1 added"]
    assert list(filter(None, browser.each("#bars td:last-child"))) == [
        "Missed: C6 on beat 2.",
        "Wrong: F#5 for F5 on beat 1.",
        "Added: C#3 on beat 1.5.",
    ]
    assert browser.each("#bars td:nth-child(3)")[1::10] == ["60", "120"]
    assert ODD in browser.each("header bdi") and ODD in browser.each(".unplayed text")
    assert browser.each("#play", "x.localName") == ["button"]
    ink = browser.each("body", "getComputedStyle(x).color")
    assert browser.each(".bar > g:not([class]) use", "getComputedStyle(x).fill")[:1] == ink
    assert browser.value("document.images.length") == 0
    assert browser.value("performance.getEntriesByType('resource').length") == 0


def test_a_click_plays_a_bar_and_another_plays_its_repeat(browser, take):
    browser.open(take / "out/take.html")
    browser.click("#speed [value='0.5']")
    browser.click(".bar:has(.mark.wrong) > :first-child", across=0.9)
    browser.wait_for_text("#status", "Bar 2 (1)")
    browser.press(" ")
    browser.click(".bar:has(.mark.wrong) > :first-child", across=0.9)
    browser.wait_for_text("#status", "Bar 2 (2), 120 beats a minute, velocity 100. Wrong: F#5 for")
    browser.wait_for_sound(740)
    assert browser.value("window.errors") == []


def test_the_score_is_heard_as_it_is_written(browser, take):
    browser.open(take / "out/take.html")
    browser.click("#speed [value='0.5']")
    browser.click("[value=transcription]")
    browser.click("#bars tr:nth-child(5) button")
    browser.wait_for_sound(1047)  # The C6 that was missed.


def test_the_keyboard_reaches_each_bar_note_and_mistake(browser, take):
    browser.open(take / "out/take.html", PHONE)
    for key in ["ArrowRight"] * 7 + ["ArrowLeft"]:
        browser.press(key)
    browser.wait_for_text("#status", "Bar 6 (1)")
    assert browser.value(bar_of(".current")) == browser.value(bar_of(".sounding use")) == [6]
    box = browser.box(".current")
    assert 0 <= box["left"] < box["right"] <= PHONE[0]
    assert 0 <= box["top"] < box["bottom"] <= browser.box("#transport")["top"]
    for _ in range(3):
        browser.press("ArrowRight", shift=True)
    browser.wait_for_text("#status", "Bar 7 (1)")
    browser.tab_to("#next-mistake")
    browser.press("Enter")
    browser.wait_for_text("#status", "Bar 2 (2)")
    browser.wait_for_text("#play", "Pause")


def test_unsure_notes_are_not_called_mistakes(browser, alignment, tmp_path):
    notes = [x._replace(verdict="unsure") if x.verdict != "played" else x for x in alignment.notes]
    heard = dataclasses.replace(alignment, notes=notes)
    heard.write_report(tmp_path / "page.html", np.zeros(30 * RATE), RATE)
    browser.open(tmp_path / "page.html")
    assert browser.each(".mark", "x.classList[1]") == ["unsure"] * 2
    assert browser.each("#counts b") == ["36", "0", "0", "0", "3"]
    assert not re.search(
        "Wrong|Missed|Added|Next mistake", browser.value("document.body.innerText")
    )
    browser.wait_for(f"{element('audio')}.readyState > 2")
    browser.click("#tempo svg", across=8.5 / 19)
    browser.wait_for(f"!{element('audio')}.paused && {element('audio')}.currentTime > 16.4")


def test_long_sheet_music_follows_the_sound_and_prints_every_page(browser, tmp_path):
    rows = [(4 * bar, 4, ("C5", "A4")[bar % 2]) for bar in range(200)]
    sheet = SheetMusic(written(rows), ODD, staves=2)
    count = len(sheet.to_svg_pages())
    sheet.write_html(tmp_path / "page.html")
    browser.open(tmp_path / "page.html", (1000, 400))
    assert browser.value("document.title") == ODD and ODD in browser.each(".sheet text")
    assert len(browser.each(".sheet > svg", "0")) < count
    assert browser.printed_pages() == count
    assert len(browser.each(".sheet > svg", "0")) == count
    browser.click("#bar-1")
    browser.wait_for_text("#play", "Pause")
    browser.click("#position", across=0.5)
    browser.wait_for(f"/^Bar (9|1\\d)\\d$/.test({element('#status')}.textContent)")
    browser.press(" ")
    assert 0 <= browser.box(".current")["top"] < 300


@pytest.mark.parametrize("seed", range(3))
def test_every_note_of_a_midi_score_is_engraved_in_its_bar(tmp_path, seed):
    """In eighths, in triplets, and on no grid at all. The first two bars are silent."""
    rng = np.random.default_rng(seed)
    onsets = 4 + np.cumsum(rng.integers(1, 4, 40)) / (4, 6, 7.3)[seed]
    notes = Notes(onsets, onsets + 0.13, rng.integers(45, 85, 40), np.full(40, 70))
    write_midi(tmp_path / "score.mid", notes)
    played = notes.select(np.arange(40) != 20)
    transcription.align(tmp_path / "score.mid", played).write_report(tmp_path / "page.html", played)
    (svg,) = re.findall("<noscript>(.*?)</noscript>", (tmp_path / "page.html").read_text(), re.S)
    bars = ElementTree.fromstring(svg).findall(".//g[@class='bar']")
    missed = [bool(bar.findall(".//g[@class='mark missed']")) for bar in bars]
    assert svg.count('id="note-') >= 40 and "unplayed" not in svg
    assert np.flatnonzero(missed).tolist() == [onsets[20] // 2 - onsets[0] // 2]


def test_a_score_that_cannot_be_engraved_still_gets_its_table(alignment, take, tmp_path, caplog):
    score = dataclasses.replace(alignment.score, mei="<mei/>")
    dataclasses.replace(alignment, score=score).write_report(tmp_path / "a.html", take / "take.mid")
    page = (tmp_path / "a.html").read_text()
    assert "be engraved" in page and "be engraved" in caplog.text and "F#5 for F5" in page


def test_only_shapes_and_text_of_a_picture_are_kept():
    svg = """<svg viewBox="0 0 9 9" onload="f()"><script>f()</script><style>* {}</style>
      <a href="page.html"><text id="play" style="a: b" class="sheet">la &lt;</text></a>
      <image href="a.png"/><use href="a.svg#b"/><foreignObject><p/></foreignObject></svg>"""
    kept = re.sub(r">\s+", ">", marked_sheet(svg, {}, {}).svg)
    assert kept == '<svg viewBox="0 0 9 9"><text>la &lt;</text><use /></svg>'
