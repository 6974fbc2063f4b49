"""The player page, used in two browsers with a real mouse and keyboard."""

import base64
import re

import numpy as np
import pytest
import soundfile

from estimator_trainer.audio.decode import read_audio
from tests.transcription.browser import LAPTOP, PHONE, element, sounds
from transcription import Transcription
from transcription.report import player

ODD_NAME = '<img src=x onerror="document.title=1"> & $script $recording <script> é.wav'
SECS, RATE = 60, 8000
AUDIO = element("audio")


def open_player(browser, *page_and_size, **options):
    browser.open(*page_and_size, **options)
    browser.wait_for(f"{AUDIO}.readyState > 2 && {element('#clock')}.textContent !== ''")


def pixels(left, top, width, height):
    """The red, green and blue of each pixel in that part of the roll."""
    data = f"{element('canvas')}.getContext('2d').getImageData({left}, {top}, {width}, {height})"
    return f"Array.from({data}.data).filter((_, index) => index % 4 < 3)"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The notes are A4 and, after 30 s, A5. The recording is 1 kHz and then 2 kHz."""
    folder = tmp_path_factory.mktemp("page")
    times = np.arange(SECS * RATE) / RATE
    samples = 0.01 * np.sin(2 * np.pi * np.where(times < 30, 1000, 2000) * times)
    soundfile.write(folder / ODD_NAME, samples, RATE)
    onsets = np.arange(0, SECS, 0.5)
    pitches, velocities = np.where(onsets < 30, 69, 81), np.full(len(onsets), 90)
    notes = Transcription(onsets, onsets + 0.45, pitches, velocities, span_secs=(10, SECS))
    notes[20:].write_report(folder / "page.html", folder / ODD_NAME)
    return folder / "page.html"


@pytest.mark.parametrize(("size", "dark"), [(PHONE, True), (LAPTOP, False)])
def test_it_fits_the_screen_loads_nothing_else_and_keeps_the_name_as_text(
    browser, page, size, dark
):
    open_player(browser, page, size, dark=dark)
    assert [browser.value("document.title")] == browser.each("h1") == [ODD_NAME]
    assert browser.value("document.images.length") == 0
    assert browser.value("performance.getEntriesByType('resource').length") == 0
    assert browser.each("html", "[x.scrollWidth, x.scrollHeight]") == [list(size)]
    assert browser.each("#facts, #clock") == ["100 notes", "0:10 / 1:00"]
    # A browser that didn't skip the encoder's delay would count it, and play 46 ms late.
    assert browser.value(f"{AUDIO}.duration") == pytest.approx(50, abs=0.02)
    assert browser.is_dark() == dark == (max(browser.value(pixels(0, 0, 1, 1))) < 64)
    assert not re.search(r"https?:", page.read_text())


def test_it_plays_either_sound_or_both_from_where_one_clicks(browser, page):
    open_player(browser, page)
    browser.click("#play")
    browser.wait_for_sound(440)
    browser.value(
        f"window.synthEar.context.createMediaElementSource({AUDIO}).connect("
        "window.recordingEar = new AnalyserNode(window.synthEar.context, { fftSize: 4096 })) && 0"
    )
    browser.wait_for(sounds(1000, "recordingEar"))

    browser.click("#position", across=0.5)
    browser.wait_for(f"{sounds(880)} && {sounds(2000, 'recordingEar')}")
    browser.click("[value=recording]")
    browser.wait_for(f"{sounds(0)} && {sounds(2000, 'recordingEar')}")
    browser.click("[value=transcription]")
    browser.wait_for(f"{sounds(880)} && {AUDIO}.muted")
    browser.click("#play")
    browser.wait_for(sounds(0))
    browser.wait_for_text("#play", "Play")
    assert browser.value("window.errors") == []


def test_the_roll_seeks_on_a_click_and_follows_the_sound(browser, page):
    open_player(browser, page)
    width = browser.each("canvas", "x.width")[0]
    # Where the playhead is drawn: the one orange column of the roll's top row.
    is_orange = "(red, i, row) => i % 3 == 0 && red > row[i + 2] + 100"
    playhead = f"{pixels(0, 0, width, 1)}.findIndex({is_orange}) / {3 * width}"
    browser.click("canvas", across=0.8)
    browser.wait_for(f"Math.abs({playhead} - 0.8) < 0.005")
    clicked_secs = browser.value(f"{AUDIO}.currentTime")
    assert 7.5 < clicked_secs < 8.5  # 90 pixels a second, past the keys.
    browser.press(" ")
    browser.wait_for(f"{AUDIO}.currentTime > {clicked_secs} && Math.abs({playhead} - 0.35) < 0.05")
    browser.press(" ")
    assert browser.value(f"{AUDIO}.paused") and browser.value("window.errors") == []


@pytest.mark.parametrize("control", ["#speed [value='0.5']", "[value=recording]", "#zoom-in"])
def test_space_and_the_arrows_work_after_using_any_control(browser, page, control):
    open_player(browser, page)
    browser.click(control)
    chosen = browser.each(":checked", "x.value")
    browser.press("ArrowRight")
    assert browser.value(f"{AUDIO}.currentTime") == pytest.approx(5, abs=0.01)
    for is_paused in False, True:
        browser.press(" ")
        assert browser.value(f"{AUDIO}.paused") == is_paused
    assert browser.each(":checked", "x.value") == chosen
    assert "Space plays and pauses" in browser.value("document.body.innerText")


@pytest.mark.parametrize("leaving", ["0", "window.addEventListener('unload', () => {})"])
def test_after_going_back_it_plays_at_the_speed_that_it_shows(browser, page, leaving):
    """With an unload handler, a browser loads the page afresh and then restores its controls."""
    open_player(browser, page)
    browser.tab_to("#speed input")
    browser.press("ArrowUp")
    browser.wait_for(f"{AUDIO}.playbackRate === 0.75")
    browser.value(leaving)
    (other := page.with_name("other.html")).write_text("<p>Elsewhere")
    browser.navigate(other.as_uri())
    browser.back()
    browser.wait_for(f"{element('#speed :checked')}?.value === '0.75'")
    browser.wait_for(f"{AUDIO}.playbackRate === 0.75")


def test_a_line_names_the_notes_that_sound_at_a_tap_or_a_key(browser, tmp_path):
    onsets, pitches = np.array([1, 1.01, 2]), np.array([64, 60, 70])
    notes = Transcription(onsets, onsets + 0.8, pitches, np.full(3, 90))
    notes.write_report(tmp_path / "page.html", np.zeros(4 * RATE), RATE)
    open_player(browser, tmp_path / "page.html", PHONE)
    browser.wait_for_text("#status", "Sounding: nothing")
    for key, names in ("ArrowRight", "C4 E4"), ("ArrowRight", "A#4"), ("ArrowLeft", "C4 E4"):
        browser.press(key, shift=True)
        browser.wait_for_text("#status", f"Sounding: {names}")
    browser.click("canvas", across=0.53)
    browser.wait_for_text("#status", "Sounding: A#4")


def test_pitch_bends_are_drawn_and_heard(browser, tmp_path):
    """A5 is sung two semitones sharp, which is B5, for a minute."""
    columns = map(np.array, ([0.0], [SECS], [81], [90]))
    notes = Transcription(*columns, bend_cents=[np.full(100 * SECS, 200, np.float32)])
    notes.write_report(tmp_path / "page.html", np.zeros(SECS * RATE), RATE)
    open_player(browser, tmp_path / "page.html")
    height = browser.each("canvas", "x.height")[0]
    red, _, blue = np.reshape(browser.value(pixels(100, 0, 1, height)), (-1, 3)).T
    bar, curve = np.flatnonzero(blue > red + 50), np.flatnonzero(red > blue + 50)
    assert (bar.mean() - curve.mean()) / (len(bar) + 1) == pytest.approx(2, abs=0.2)
    browser.click("#play")
    browser.wait_for_sound(988)


@pytest.mark.parametrize("long_secs", [1, 1000])
def test_the_pages_recording_keeps_its_timing_at_either_quality(tmp_path, monkeypatch, long_secs):
    monkeypatch.setattr(player, "_LONG_SECS", long_secs)
    monkeypatch.setattr(player, "_PART_BYTES", 3000)
    samples = np.zeros(3 * RATE)
    samples[2 * RATE] = 0.5
    nothing = Transcription(*np.zeros((4, 0)))
    nothing.write_report(tmp_path / "page.html", samples, RATE)
    parts = re.findall(r'class="recording">(.*?)<', (tmp_path / "page.html").read_text())
    heard = read_audio(b"".join(map(base64.b64decode, parts)), RATE)
    assert len(parts) > 1 and heard.argmax() == pytest.approx(2 * RATE, abs=2)
