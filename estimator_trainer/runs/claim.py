"""One trainer per folder, and how an evaluator learns that the trainer has ended.

The lock is the kernel's, on the folder itself, so it cannot outlive a killed process. Evaluators
may run on other machines, where that lock is invisible, so they watch a heartbeat file instead.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from estimator_trainer.errors import UserError

__all__ = ["TrainerWatch", "claim_run"]

_HEARTBEAT_FILE = ".training"
_HEARTBEAT_SECS = 5.0
_PRESUMED_DEAD_SECS = 60.0

_claims: set[tuple[Path, int]] = set()  # (folder, thread), to let a thread nest its own claims.


@contextlib.contextmanager
def claim_run(model_dir: str | os.PathLike[str]) -> Iterator[None]:
    """Makes `model_dir` and holds it for this trainer. A folder behind a URL is not held."""
    folder = Path(model_dir).resolve()
    claim = (folder, threading.get_ident())
    if "://" in os.fspath(model_dir) or claim in _claims:
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_lock(folder))
            stack.enter_context(_heartbeat(folder / _HEARTBEAT_FILE))
        except OSError as error:
            raise UserError(f"Cannot write to {model_dir}: {error.strerror}.") from None
        _claims.add(claim)
        stack.callback(_claims.discard, claim)
        yield


class TrainerWatch:
    """Tells whether a trainer is at work in a folder."""

    def __init__(self, model_dir: str) -> None:
        self._has_heartbeat = "://" not in model_dir
        self._file = Path(model_dir) / _HEARTBEAT_FILE
        self._last_beat: float | None = None
        self._last_change = time.monotonic()

    def is_training(self) -> bool:
        """False once the trainer has ended, or was killed and has stayed away for a minute."""
        if not self._has_heartbeat:
            return True
        try:
            beat = self._file.stat().st_mtime
        except FileNotFoundError:
            return False
        # Only changes count: the trainer's clock need not agree with ours.
        if beat != self._last_beat:
            self._last_beat, self._last_change = beat, time.monotonic()
        return time.monotonic() - self._last_change < _PRESUMED_DEAD_SECS


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another trainer is already running in {folder}. Stop it, or use another folder."
            ) from None
        except OSError:
            pass  # Some network file systems cannot lock a folder. That must not stop training.
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _heartbeat(file: Path) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECS):
            with contextlib.suppress(OSError):
                file.touch()

    file.touch()
    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        file.unlink(missing_ok=True)
