"""One trainer per folder, and how an evaluator learns that the trainer has ended.

The lock is the kernel's, on the folder itself, so it cannot outlive a killed process. Evaluators
may run on other machines, where that lock is invisible, so they watch a heartbeat file instead.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import check_readable_name
from estimator_trainer.errors import UserError
from estimator_trainer.locks import locked
from estimator_trainer.storage import Place

__all__ = ["TrainerWatch", "check_claim", "claim_checker", "claim_run", "is_still_at"]

_HEARTBEAT_FILE = ".training"
_HEARTBEAT_SECS = 5.0
_PRESUMED_DEAD_SECS = 60.0

# By the place and the thread, which may nest its claims: the local folder that was claimed.
_claims: dict[tuple[str, int], os.stat_result | None] = {}


@contextlib.contextmanager
def claim_run(model_dir: Place) -> Iterator[None]:
    """Makes a folder for checkpoints, and holds it for this trainer during the block.

    Args:
        model_dir: The folder. One behind a URL gets a heartbeat, but cannot be locked.

    Raises:
        UserError: Another trainer holds it, it cannot be written, or its name is unsafe.
    """
    place, folder = os.fspath(model_dir), storage.local_path(model_dir)
    _check_name(place)
    if _key(place) in _claims:
        check_claim(place)
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            storage.make_folder(place)
            if folder:
                stack.enter_context(locked(folder))
            claimed = folder.stat() if folder else None
            stack.enter_context(_heartbeat(place, lambda: is_still_at(claimed, folder)))
        except BlockingIOError:
            raise UserError(
                f"Another trainer is already running in {place}. Stop it, or use another folder."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {place}: {error.strerror}.") from None
        _claims[_key(place)] = claimed
        stack.callback(_claims.pop, _key(place))
        yield


def check_claim(model_dir: Place) -> None:
    """Raises `UserError` if this thread has claimed a folder there, and it has since gone."""
    claim_checker(model_dir)()


def claim_checker(model_dir: Place) -> Callable[[], None]:
    """`check_claim` as a function that is quick enough to call at every step."""
    claimed, path = _claims.get(_key(model_dir)), storage.local_path(model_dir)

    def check() -> None:
        if not is_still_at(claimed, path):
            raise UserError(
                f"{os.fspath(model_dir)} was moved or deleted during training, so this trainer "
                "stops. To resume from the last checkpoint, name the run's new place."
            )

    return check


def is_still_at(folder: os.stat_result | None, path: Path | None) -> bool:
    """Whether `path` still names that `folder`. With None, as for a URL, that is assumed."""
    try:
        return folder is None or path is None or os.path.samestat(folder, os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


class TrainerWatch:
    """Tells whether a trainer is at work in a folder."""

    def __init__(self, model_dir: str) -> None:
        self._file = os.path.join(model_dir, _HEARTBEAT_FILE)
        self._last_beat: object = None
        self._last_change = time.monotonic()

    def is_training(self) -> bool:
        """False once the trainer has ended, or was killed and has stayed away for a minute."""
        if not storage.exists(self._file):
            return False
        # Only changes count: the trainer's clock need not agree with ours.
        beat = storage.modified_and_size(self._file), storage.read_bytes(self._file)
        if beat != self._last_beat:
            self._last_beat, self._last_change = beat, time.monotonic()
        return time.monotonic() - self._last_change < _PRESUMED_DEAD_SECS


def _check_name(place: str) -> None:
    check_readable_name(place)
    if "*" in place or "?" in place:
        raise UserError(
            f"TensorFlow takes the * or ? in {place} for a pattern, and would delete the "
            "checkpoints of other folders that match it. Rename the folder."
        )


def _key(place: Place) -> tuple[str, int]:
    path = storage.local_path(place)
    return os.path.abspath(path) if path else os.fspath(place), threading.get_ident()


@contextlib.contextmanager
def _heartbeat(place: str, is_ours: Callable[[], bool]) -> Iterator[None]:
    """`is_ours` keeps the beat out of a new folder that has taken our folder's name."""
    file, ended = os.path.join(place, _HEARTBEAT_FILE), threading.Event()

    def beat_until_the_end() -> None:
        while not ended.wait(_HEARTBEAT_SECS):
            with contextlib.suppress(OSError):
                if is_ours():
                    _beat(file)

    _beat(file)
    thread = threading.Thread(target=beat_until_the_end, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if is_ours():
            storage.remove(file)


def _beat(file: str) -> None:
    if path := storage.local_path(file):
        path.touch()  # This works on a full disk too.
    else:
        with storage.opened(file, "wb") as remote:
            remote.write(str(time.time()).encode())
