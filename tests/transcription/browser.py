"""Chromium and Firefox with a real mouse and keyboard. They open local files, and nothing else."""

import base64
import contextlib
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import time
import zlib

import pytest

# The code of each key for Chromium, and its character for Firefox.
KEYS = {
    "Tab": (9, "\ue004"),
    "Enter": (13, "\ue006"),
    " ": (32, " "),
    "End": (35, "\ue010"),
    "Home": (36, "\ue011"),
    "ArrowLeft": (37, "\ue012"),
    "ArrowUp": (38, "\ue013"),
    "ArrowRight": (39, "\ue014"),
    "ArrowDown": (40, "\ue015"),
}
PHONE, LAPTOP = (360, 640), (1366, 768)
# What a page sends to the speakers. It makes no sound before it is first told to play.
_LISTEN = """(() => {
  const connect = AudioNode.prototype.connect;
  AudioNode.prototype.connect = function (target) {
    if (target instanceof AudioDestinationNode) {
      connect.call(this, (window.synthEar ??= new AnalyserNode(this.context, { fftSize: 4096 })));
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
  window.addEventListener("error", (event) => window.errors.push(event.message));
})()"""


def element(query):
    return f"document.querySelector({query!r})"


def sounds(hz, ear="synthEar"):
    return f"Math.abs(window.loudestHz(window.{ear}) - {hz}) < 15"


class Browser:
    """One tab."""

    needs_speakers = False

    def open(self, path, size=(1000, 700), *, dark=False):
        self.emulate(*size, "dark" if dark else "light")
        self.navigate(path.as_uri())
        self.wait_for(f"innerWidth === {size[0]}")
        self.value(_LISTEN)

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while self.value(condition) is not True:
            assert time.monotonic() < deadline, f"never true: {condition}"
            time.sleep(0.03)

    def wait_for_sound(self, hz):
        deadline = time.monotonic() + 1
        while self.needs_speakers and self.value("window.synthEar.context.state") != "running":
            if time.monotonic() > deadline:
                pytest.skip("Firefox runs Web Audio only with a sound device")
            time.sleep(0.03)
        self.wait_for(sounds(hz))

    def wait_for_text(self, query, start):
        self.wait_for(f"{element(query)}.textContent.startsWith({start!r})")

    def each(self, query, expression="x.textContent.trim()"):
        return self.value(f"[...document.querySelectorAll({query!r})].map((x) => {expression})")

    def box(self, query):
        return self.value(f"{element(query)}.getBoundingClientRect().toJSON()")

    def click(self, query, across=0.5):
        self.value(f"{element(query)}.scrollIntoView({{ block: 'center', inline: 'nearest' }})")
        box = self.box(query)
        self.click_at(round(box["x"] + across * box["width"]), round(box["y"] + box["height"] / 2))

    def tab_to(self, query):
        for _ in range(40):
            self.press("Tab")
            if self.value(f"document.activeElement.matches({query!r})"):
                return
        raise AssertionError(f"Tab never reaches {query}")

    def printed_pages(self):
        """How many there are. A PDF may keep its objects in compressed streams."""
        pdf = self.pdf()
        starts = (x.end() for x in re.finditer(rb"(?s)/ObjStm.*?stream\r?\n", pdf))
        objects = pdf + b"".join(zlib.decompressobj().decompress(pdf[x:]) for x in starts)
        return len(re.findall(rb"/Type ?/Page\b", objects))

    def is_dark(self):
        """Whether light text stands on a dark ground."""
        style = "getComputedStyle(document.body)"
        ink, paper = self.value(f"[{style}.color, {style}.backgroundColor]")
        return int(paper[4:].split(",")[0]) < 64 and int(ink[4:].split(",")[0]) > 192

    def fits(self):
        """Whether neither the page nor a table has anything out of sight to the side."""
        return all(self.each("html, .table", "x.scrollWidth <= x.clientWidth"))


class Chromium(Browser):
    """By the DevTools protocol. It reads messages from its descriptor 3, and answers on 4."""

    def __init__(self, process):
        self._process, self._numbers, self._unread = process, itertools.count(1), b""
        self._session = {}
        target = self._send("Target.createTarget", url="about:blank")
        self._session = self._send("Target.attachToTarget", flatten=True, **target)
        self._send("Page.enable")

    def _send(self, method, **params):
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
                return answer.get("result", {})

    def emulate(self, width, height, scheme):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self._send("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._send("Emulation.setEmulatedMedia", features=features)

    def navigate(self, url):
        self.value("window.isOld = true")
        self._send("Page.navigate", url=url)
        self.wait_for("!window.isOld && document.readyState === 'complete'")

    def back(self):
        self.value("history.back()")

    def value(self, expression):
        answer = self._send("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer.get("result", {}).get("value")

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self._send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, x=x, y=y)

    def press(self, key, *, shift=False):
        event = {"key": key, "windowsVirtualKeyCode": KEYS[key][0], "modifiers": 8 * shift}
        text = {"Enter": "\r", " ": " "}.get(key, "")
        self._send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self._send("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self):
        return base64.b64decode(self._send("Page.captureScreenshot")["data"])

    def pdf(self):
        return base64.b64decode(self._send("Page.printToPDF")["data"])


class Firefox(Browser):
    """By Marionette, whose messages are JSON after their length and a colon."""

    needs_speakers = True

    def __init__(self, stream):
        self._stream, self._numbers = stream, itertools.count(1)
        self._receive()
        self._send("WebDriver:NewSession")
        self._send("WebDriver:SetWindowRect", width=1500, height=1100)

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or pytest.fail("Firefox ended"), b":"))
        return json.loads(self._stream.read(int(length)))

    def _send(self, method, **params):
        message = json.dumps([0, next(self._numbers), method, params]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error["message"]
        return result.get("value") if isinstance(result, dict) else result

    def emulate(self, width, height, scheme):
        """A window can't be as narrow as a phone, but the frame within it can."""
        script = f"""
            const {{ style }} = gBrowser.selectedBrowser;
            style.minWidth = style.maxWidth = "{width}px";
            style.minHeight = style.maxHeight = "{height}px";
            Services.prefs.setIntPref(
              "layout.css.prefers-color-scheme.content-override", {int(scheme == "light")});"""
        self._send("Marionette:SetContext", value="chrome")
        self._send("WebDriver:ExecuteScript", script=script, args=[])
        self._send("Marionette:SetContext", value="content")

    def navigate(self, url):
        self._send("WebDriver:Navigate", url=url)

    def back(self):
        self._send("WebDriver:Back")

    def value(self, expression):
        return self._send("WebDriver:ExecuteScript", script=f"return ({expression})", args=[])

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._send("WebDriver:PerformActions", actions=[source])

    def click_at(self, x, y):
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *click])

    def press(self, key, *, shift=False):
        keys = ["\ue008"] * shift + [KEYS[key][1]]
        self._act(
            "key", [{"type": kind, "value": x} for kind in ("keyDown", "keyUp") for x in keys]
        )

    def screenshot(self):
        return base64.b64decode(self._send("WebDriver:TakeScreenshot", full=False))

    def pdf(self):
        return base64.b64decode(self._send("WebDriver:Print"))


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(command, 0, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium(profile):
    if not shutil.which("chromium"):
        pytest.skip("needs the system package chromium")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--remote-debugging-pipe"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null', "sh", *flags]
    with _running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Chromium(process)


_FIREFOX_OFF = """
    app.normandy.enabled app.update.auto browser.newtabpage.enabled browser.region.update.enabled
    browser.safebrowsing.downloads.enabled browser.safebrowsing.malware.enabled
    browser.safebrowsing.phishing.enabled browser.search.update browser.shell.checkDefaultBrowser
    datareporting.healthreport.uploadEnabled datareporting.policy.dataSubmissionEnabled
    datareporting.usage.uploadEnabled dom.ipc.processPrelaunch.enabled dom.push.connection.enabled
    extensions.getAddons.cache.enabled extensions.systemAddon.update.enabled
    extensions.update.enabled general.smoothScroll media.gmp-manager.updateEnabled
    network.captive-portal-service.enabled network.connectivity-service.enabled
    toolkit.telemetry.enabled toolkit.telemetry.unified
"""
_FIREFOX_SETTINGS = dict.fromkeys(_FIREFOX_OFF.split(), False) | {
    "marionette.port": 0,  # Any free one, which it then writes into the profile.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@contextlib.contextmanager
def firefox(profile):
    if not shutil.which("firefox-esr"):
        pytest.skip("needs the system package firefox-esr")
    settings = (f'user_pref("{name}", {json.dumps(x)});' for name, x in _FIREFOX_SETTINGS.items())
    (profile / "user.js").write_text("\n".join(settings))
    command = ["firefox-esr", "--headless", "--marionette", "--remote-allow-system-access"]
    command += ["--no-remote", "--profile", profile]
    offline = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    environment = os.environ | offline | {"HOME": str(profile)}
    with _running(command, env=environment, stdout=subprocess.DEVNULL) as process:
        port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
        while not (port.exists() and port.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, "Firefox didn't start"
            time.sleep(0.05)
        address = "127.0.0.1", int(port.read_text())
        with socket.create_connection(address, 120) as link, link.makefile("rwb") as stream:
            yield Firefox(stream)
