"""The system's sound devices: their optional libraries, finding one by name, and a microphone."""

from __future__ import annotations

import contextlib
import importlib
import queue
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from estimator_trainer.audio.decode import Downmixer, LiveAudio, Samples
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

__all__ = ["device_library", "named_device", "open_microphone"]

_BLOCK_SECS = 0.01
# A sound server's device claims dozens of channels, and silent ones would only lower the level.
_MOST_CHANNELS = 2
_STALLED_SECS = 3


def device_library(module: str, purpose: str) -> ModuleType:
    """Imports a `module` of the extra `live`. A message says that `purpose` needs it."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise UserError(
            f"{purpose} needs the extra `live` ({error}). Run `{sys.executable} -m pip install "
            "python-rtmidi sounddevice`, and on Debian or Ubuntu `apt install libportaudio2`."
        ) from None


def named_device(name: str, names: Sequence[str], kind: str) -> int:
    """The index of the first of the `names` that is `name`, or of the only one that contains it."""
    if name in names:
        return names.index(name)
    found = [index for index, x in enumerate(names) if name.casefold() in x.casefold()]
    if name and len(found) == 1:
        return found[0]
    if name and found:
        listed = ", ".join(repr(names[index]) for index in found)
        raise UserError(f"Several {kind}s have {name!r} in their names. Give one of {listed}.")
    known = f"There are {', '.join(map(repr, names))}." if names else "There is none: connect one."
    raise UserError(f"No {kind} is named {name!r}. {known}")


@contextlib.contextmanager
def open_microphone(name: str) -> Iterator[LiveAudio]:
    """The input device with this `name` or part of a name, or the system's `default` one.

    It records from when its first block is asked for.
    """
    sounddevice = device_library("sounddevice", "A microphone")
    inputs = [x for x in sounddevice.query_devices() if x["max_input_channels"]]
    default = [
        x for x in inputs if name == "default" and x["index"] == sounddevice.default.device[0]
    ]
    [device] = default or [inputs[named_device(name, [x["name"] for x in inputs], "microphone")]]
    rate = round(device["default_samplerate"])
    # The device's own thread fills this, so a slow step here loses no sound.
    recorded: queue.SimpleQueue[tuple[Samples, bool]] = queue.SimpleQueue()

    def record(block: Samples, count: int, times: Any, status: Any) -> None:
        recorded.put((block.copy(), status.input_overflow))

    try:
        stream = sounddevice.InputStream(
            rate,
            round(rate * _BLOCK_SECS),
            device["index"],
            min(device["max_input_channels"], _MOST_CHANNELS),
            "float32",
            latency="low",
            callback=record,
        )
        with contextlib.closing(stream):
            yield LiveAudio(rate, _blocks(stream, recorded, f"The microphone {device['name']!r}"))
    except sounddevice.PortAudioError as error:
        raise UserError(
            f"The microphone {device['name']!r} can't record ({error}). "
            "Close any program that holds it, or name another."
        ) from None


def _blocks(
    stream: Any, recorded: queue.SimpleQueue[tuple[Samples, bool]], name: str
) -> Iterator[Samples]:
    downmixer, has_warned = Downmixer(name), False
    stream.start()
    while True:
        try:
            block, has_gap = recorded.get(timeout=_STALLED_SECS)
        except queue.Empty:
            raise UserError(f"{name} has stopped giving sound. Check its connection.") from None
        if has_gap and not has_warned:
            logger().warning("%s lost some sound, because the computer was too busy.", name)
            has_warned = True
        yield downmixer.mono(list(block.T))
