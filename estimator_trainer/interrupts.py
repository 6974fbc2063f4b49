"""Letting training finish its step and save before SIGTERM or Ctrl-C takes effect."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

__all__ = ["deferred_interrupts"]

_SAME_SIGNAL_SECS = 1.0


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Collects the first SIGINT or SIGTERM in the list, and delivers it at the end of the block.

    It then reaches the program's own handler if there is one. Otherwise SIGINT becomes
    `KeyboardInterrupt` and SIGTERM `SystemExit(143)`. A second Ctrl-C is not deferred.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    earlier: dict[int, Any] = {}
    times: list[float] = []

    def defer(number: int, frame: object) -> None:
        received.append(number)
        times.append(time.monotonic())
        # Schedulers and `timeout` often send a signal twice: to the process and to its group.
        if number == signal.SIGINT and times[-1] - times[0] > _SAME_SIGNAL_SECS:
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        earlier[number] = signal.signal(number, defer) or signal.SIG_DFL
    try:
        yield received
    finally:
        for restored, handler in earlier.items():
            signal.signal(restored, handler)
    if received:
        handler = earlier[received[0]]
        if callable(handler):
            handler(received[0], None)
        elif received[0] == signal.SIGINT:
            raise KeyboardInterrupt
        else:
            raise SystemExit(128 + received[0])
