"""Letting training finish its step and save before Ctrl-C, SIGTERM or SIGHUP takes effect."""

import contextlib
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

__all__ = ["handling_interrupts"]

_SAME_SIGNAL_SECS = 1.0
# Windows has no SIGHUP, which is what a closed terminal sends.
_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SIGNALS = (signal.SIGINT, *_TERMINATIONS)

_arrivals: list[socket.socket] = []


def is_interrupted() -> bool:
    """Whether a signal is being deferred. An input that waits should ask, from any thread."""
    with contextlib.suppress(OSError, IndexError):
        return any(number in _SIGNALS for number in _arrivals[-1].recv(4096, socket.MSG_PEEK))
    return False


@contextlib.contextmanager
def handling_interrupts(handler: Callable[[int, object], None]) -> Iterator[dict[int, Any]]:
    """Those signals go to `handler` during the block. It gives the handlers that they had.

    A SIGHUP that is ignored, as under `nohup`, stays ignored.
    """
    earlier: dict[int, Any] = {}
    for number in _SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
            earlier[number] = signal.signal(number, handler) or signal.SIG_DFL
    try:
        yield earlier
    finally:
        for restored, its_handler in earlier.items():
            signal.signal(restored, its_handler)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Collects the first of those signals in the list, and delivers it at the end of the block.

    It then reaches the program's own handler if there is one. Otherwise SIGINT becomes
    `KeyboardInterrupt`, and the others `SystemExit(128 + number)`. A second Ctrl-C is not deferred.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    times: list[float] = []

    def defer(number: int, frame: object) -> None:
        received.append(number)
        times.append(time.monotonic())
        # Schedulers and `timeout` often send a signal twice: to the process and to its group.
        if number == signal.SIGINT and times[-1] - times[0] > _SAME_SIGNAL_SECS:
            raise KeyboardInterrupt

    with handling_interrupts(defer) as earlier, _noting_arrivals():
        yield received
    if received:
        handler = earlier[received[0]]
        if callable(handler):
            handler(received[0], None)
        elif received[0] == signal.SIGINT:
            raise KeyboardInterrupt
        else:
            _exit(received[0], None)


@contextlib.contextmanager
def termination_as_exit() -> Iterator[None]:
    """Turns a SIGTERM or SIGHUP that would kill us into `SystemExit`, so that clean-up runs."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [n for n in _TERMINATIONS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _exit(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


@contextlib.contextmanager
def _noting_arrivals() -> Iterator[None]:
    """Python's handlers wait for `session.run` to return. Its wakeup socket is written at once."""
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        _arrivals.append(reader)
        try:
            yield
        finally:
            _arrivals.pop()
            signal.set_wakeup_fd(earlier)
