"""The player page, used with a real mouse and keyboard through Chromium's DevTools protocol."""

import base64
import re

import numpy as np
import pytest
import soundfile

from estimator_trainer.audio.decode import read_audio
from tests.transcription.browser import chromium
from transcription import Transcription
from transcription.report import player

ODD_NAME = '<img src=x onerror="document.title=1"> & $script $recording <script> é.wav'
SECS, RATE = 60, 8000
# Listens to what the page sends to the speakers, and to its audio element.
LISTEN = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) {
    window.synthEar = connect.call(this, new AnalyserNode(this.context, { fftSize: 4096 }));
  }
  return connect.call(this, target);
};
window.loudestHz = (ear) => {
  const levels = new Float32Array(ear.frequencyBinCount);
  ear.smoothingTimeConstant = 0;
  ear.getFloatFrequencyData(levels);
  const peak = Math.max(...levels);
  return peak < -70 ? 0 : (levels.indexOf(peak) * ear.context.sampleRate) / ear.fftSize;
};
window.errors = [];
addEventListener("error", (event) => errors.push(event.message));
"""
AUDIO = "document.querySelector('audio')"


def open_player(browser, *page_and_size):
    browser.open(*page_and_size)
    browser.wait_for(f"{AUDIO}?.readyState > 2 && {text_of('#clock')} !== ''")


def text_of(query):
    return f"document.querySelector({query!r}).textContent"


def sounds(ear, hz):
    return f"Math.abs(loudestHz({ear}) - {hz}) < 15"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        tab.send("Page.addScriptToEvaluateOnNewDocument", source=LISTEN)
        yield tab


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


@pytest.mark.parametrize("size", [(360, 640), (1366, 768)])
def test_it_fits_the_screen_loads_nothing_else_and_keeps_the_name_as_text(browser, page, size):
    open_player(browser, page, *size)
    assert browser.value("document.title") == browser.value(text_of("h1")) == ODD_NAME
    assert browser.value("document.images.length") == 0
    assert browser.value("performance.getEntriesByType('resource').length") == 0
    root = "document.documentElement"
    assert browser.value(f"[{root}.scrollWidth, {root}.scrollHeight]") == list(size)
    assert browser.value(text_of("#facts")) == "100 notes"
    assert browser.value(text_of("#clock")) == "0:10 / 1:00"
    assert not re.search(r"https?:", page.read_text())


def test_it_plays_either_sound_or_both_from_where_one_clicks(browser, page):
    open_player(browser, page, 1000, 600)
    browser.click("#play")
    browser.wait_for(sounds("synthEar", 440))
    browser.value(
        "window.recordingEar = new AnalyserNode(synthEar.context, { fftSize: 4096 });"
        f"synthEar.context.createMediaElementSource({AUDIO}).connect(recordingEar)"
    )
    browser.wait_for(sounds("recordingEar", 1000))

    browser.click("#position", across=0.5)
    browser.wait_for(f"{sounds('synthEar', 880)} && {sounds('recordingEar', 2000)}")
    browser.click("[value=recording]")
    browser.wait_for(f"{sounds('synthEar', 0)} && {sounds('recordingEar', 2000)}")
    browser.click("[value=transcription]")
    browser.wait_for(f"{sounds('synthEar', 880)} && {sounds('recordingEar', 0)}")
    browser.click("#play")
    browser.wait_for(f"{sounds('synthEar', 0)} && {text_of('#play')} === 'Play'")
    assert browser.value("errors") == []


def test_the_roll_seeks_on_a_click_and_follows_the_sound(browser, page):
    # Where the playhead is drawn: the one red column of the roll's top row.
    playhead = """(() => {
      const canvas = document.querySelector("canvas");
      const row = canvas.getContext("2d").getImageData(0, 0, canvas.width, 1).data;
      return row.findIndex((red, i) => i % 4 == 0 && red > row[i + 2] + 100) / row.length;
    })()"""
    open_player(browser, page, 1000, 600)
    browser.click("canvas", across=0.8)
    browser.wait_for(f"Math.abs({playhead} - 0.8) < 0.005")
    clicked_secs = browser.value(f"{AUDIO}.currentTime")
    assert 7.5 < clicked_secs < 8.5  # 90 pixels a second, past the keys.
    browser.press("ArrowRight")
    assert browser.value(f"{AUDIO}.currentTime") == pytest.approx(clicked_secs + 5, abs=0.01)
    browser.press(" ")
    browser.wait_for(f"{AUDIO}.currentTime > {clicked_secs + 6}")
    assert 0.3 < browser.value(playhead) < 0.4
    browser.press(" ")
    assert browser.value(f"{AUDIO}.paused") and browser.value("errors") == []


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
