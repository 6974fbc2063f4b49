"""Chromium with a real mouse and keyboard, through its DevTools protocol."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import time

import pytest


class Browser:
    """One tab. Chromium reads messages from its descriptor 3, and answers on 4."""

    def __init__(self, process):
        self._process, self._numbers, self._unread = process, itertools.count(1), b""
        self._session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Page.enable")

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
        self.wait_for("!window.isOld && document.readyState === 'complete'")

    def value(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"].get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while self.value(condition) is not True:
            assert time.monotonic() < deadline, f"never true: {condition}"
            time.sleep(0.03)

    def click(self, query, across=0.5):
        element = f"document.querySelector({query!r})"
        self.value(f"{element}.scrollIntoView({{ block: 'nearest' }})")
        box = self.value(f"{element}.getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in "mousePressed", "mouseReleased":
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, key):
        for kind in "keyDown", "keyUp":
            self.send("Input.dispatchKeyEvent", type=kind, key=key)


@contextlib.contextmanager
def chromium(profile):
    if not shutil.which("chromium"):
        pytest.skip("needs the system package chromium")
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
