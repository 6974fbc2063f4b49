"""Sharing a folder of checkpoints: one trainer claims it, and evaluators watch it.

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
from estimator_trainer.checkpoints.files import (
    check_readable_name,
    is_whole,
    latest_checkpoint,
    list_checkpoints,
)
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger
from estimator_trainer.storage import Place, locked

_HEARTBEAT_FILE = ".training"
_HEARTBEAT_SECS = 5.0
_PRESUMED_DEAD_SECS = 60.0

# By the place and the thread, which may nest its claims: the local folder that was claimed.
_claims: dict[tuple[str, int], os.stat_result | None] = {}

_POLL_SECS = 0.5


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


def wait_for_checkpoint(
    model_dir: str, timeout_secs: float | None = None, stop_when_trained: bool = False
) -> str:
    """The newest checkpoint, once there is one: only then can an evaluator learn the model.

    Args:
        model_dir: The folder that the trainer saves into.
        timeout_secs: Raises `UserError` after this long. None waits indefinitely.
        stop_when_trained: Raises it too if a trainer comes and goes without saving.
    """
    started, trainer, has_trained = time.monotonic(), TrainerWatch(model_dir), False
    if not latest_checkpoint(model_dir):
        logger().info("Waiting for the first checkpoint in %s.", model_dir)
    while True:
        is_training = trainer.is_training()
        if checkpoint := latest_checkpoint(model_dir):
            return checkpoint
        if stop_when_trained and has_trained and not is_training:
            raise UserError(f"The trainer left no checkpoint in {model_dir}. See its log.")
        if timeout_secs is not None and time.monotonic() - started >= timeout_secs:
            raise UserError(
                f"No checkpoint appeared in {model_dir} within {timeout_secs:g} s. "
                "Start the trainer, or raise --timeout."
            )
        has_trained |= is_training
        time.sleep(_POLL_SECS)


def new_checkpoints(
    model_dir: str,
    is_done: Callable[[str], bool],
    interval_secs: float,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
) -> Iterator[str]:
    """Yields the newest whole checkpoint whenever `is_done` is false of it."""
    trainer = TrainerWatch(model_dir)
    waiting_since, due, announced = time.monotonic(), 0.0, False
    while True:
        # Asked first: a trainer that had ended by now has saved its last checkpoint.
        has_ended = stop_when_trained and not trainer.is_training()
        checkpoint = next(filter(is_whole, list_checkpoints(model_dir)), None)
        is_new = checkpoint is not None and not is_done(checkpoint)
        now = time.monotonic()
        timed_out = timeout_secs is not None and now - waiting_since >= timeout_secs
        if checkpoint and is_new:
            if now >= due or timed_out or has_ended:
                due = now + interval_secs
                yield checkpoint
                waiting_since, announced = time.monotonic(), False
                continue
        elif checkpoint and has_ended:
            logger().info("Training has ended, and its last checkpoint is scored.")
            return
        elif timed_out:
            logger().info("No new checkpoint came in %g seconds.", timeout_secs)
            return
        if not announced:
            logger().info("Watching %s for the next checkpoint.", model_dir)
            announced = True
        time.sleep(_POLL_SECS)
