"""The player page, used with a real mouse and keyboard through Chromium's DevTools protocol."""

import base64
import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import time

import numpy as np
import pytest
import soundfile

from estimator_trainer.audio.decode import read_audio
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


class Browser:
    """One tab. Chromium reads messages from its descriptor 3, and answers on 4."""

    def __init__(self, process):
        self._process, self._numbers, self._unread = process, itertools.count(1), b""
        self._session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Page.enable")
        self.send("Page.addScriptToEvaluateOnNewDocument", source=LISTEN)

    def send(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                more = self._process.stdout.read(1 << 16)
                assert more, "Chromium has ended"
                self._unread += more
            text, self._unread = self._unread.split(b"\0", 1)
            if (answer := json.loads(text)).get("id") == number:
                return answer["result"]

    def open(self, path, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.value("window.isOld = true")
        self.send("Page.navigate", url=path.as_uri())
        self.wait_for(f"!window.isOld && {AUDIO}?.readyState > 2 && {text_of('#clock')} !== ''")

    def value(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"].get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while self.value(condition) is not True:
            assert time.monotonic() < deadline, f"never true: {condition}"
            time.sleep(0.03)

    def click(self, query, across=0.5):
        box = self.value(f"document.querySelector({query!r}).getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in "mousePressed", "mouseReleased":
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, key):
        for kind in "keyDown", "keyUp":
            self.send("Input.dispatchKeyEvent", type=kind, key=key)


@contextlib.contextmanager
def chromium(profile):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--remote-debugging-pipe"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


def text_of(query):
    return f"document.querySelector({query!r}).textContent"


def sounds(ear, hz):
    return f"Math.abs(loudestHz({ear}) - {hz}) < 15"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("needs the system package chromium")
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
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
    browser.open(page, *size)
    assert browser.value("document.title") == browser.value(text_of("h1")) == ODD_NAME
    assert browser.value("document.images.length") == 0
    assert browser.value("performance.getEntriesByType('resource').length") == 0
    root = "document.documentElement"
    assert browser.value(f"[{root}.scrollWidth, {root}.scrollHeight]") == list(size)
    assert browser.value(text_of("#facts")) == "100 notes"
    assert browser.value(text_of("#clock")) == "0:10 / 1:00"
    assert not re.search(r"https?:", page.read_text())


def test_it_plays_either_sound_or_both_from_where_one_clicks(browser, page):
    browser.open(page, 1000, 600)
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
    browser.open(page, 1000, 600)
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
