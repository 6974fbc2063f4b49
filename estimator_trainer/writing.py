"""Writing an output so that nothing is half-written, lost without a word, or left behind.

An output is written as a hidden draft beside its place, and then renamed. The writer locks its
draft, so one that nobody holds is a killed process's: the next writer in that folder removes it.
"""

import contextlib
import functools
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from estimator_trainer import storage
from estimator_trainer.errors import UserError
from estimator_trainer.interrupts import termination_as_exit
from estimator_trainer.logs import logger
from estimator_trainer.storage import Place, locked

__all__ = ["atomic_write", "check_output_file", "check_output_folder", "draft_folder"]

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.partial")


@contextlib.contextmanager
def atomic_write(path: Place, *, announce: bool = True) -> Iterator[BinaryIO]:
    """A binary file that becomes `path` only if the block ends without an error.

    Args:
        path: A file or URL. Its folder is made if need be. A symbolic link stays, and what it
            points to is replaced. A pipe or a device is written to directly.
        announce: Whether to warn if a file is replaced. Switch it off for your own bookkeeping.
    """
    local = storage.local_path(path)
    if local and _is_stream(local):
        with local.open("ab") as stream:
            yield stream
        return
    if announce and storage.exists(path):
        logger().warning("Replacing %s.", os.fspath(path))
    try:
        with _local_draft(local) if local else _uploaded_draft(os.fspath(path)) as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or _DRAFT.search(str(error.filename))):
            # The user knows nothing of the draft's name.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextlib.contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent` for outputs that are moved out together. It is then removed."""
    with _draft(parent, Path.mkdir) as folder:
        yield folder


def check_output_file(path: Place, flag: str) -> Path:
    """Refuses, before any work, a place where no file can be written. It makes nothing.

    Args:
        path: The file to be. It may be a `file://` URL.
        flag: What the message calls it, such as `--output`.

    Returns:
        Its local path.
    """
    local = _local(path, flag)
    if local.is_dir():
        raise UserError(f"{flag}={os.fspath(path)} is a folder. Name a file.")
    if not _is_stream(local):
        _check_can_hold_files(_real(local).parent, path, flag)
    return local


def check_output_folder(path: Place, flag: str) -> Path:
    """As `check_output_file`, for a folder that is to get files. It need not exist yet."""
    local = _local(path, flag)
    _check_can_hold_files(_real(local), path, flag)
    return local


def _local(path: Place, flag: str) -> Path:
    if not os.fspath(path):
        raise UserError(f"{flag} is empty. Name a place, or leave the flag out.")
    local = storage.local_path(path)
    if local is None:
        raise UserError(f"{flag}={os.fspath(path)} is a URL. Name a place on this machine.")
    return local


def _check_can_hold_files(folder: Path, given: Place, flag: str) -> None:
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not nearest.is_dir():
        problem = f"{nearest} is a file, not a folder"
    elif not os.access(nearest, os.W_OK | os.X_OK):
        problem = f"{nearest} is read-only (Permission denied)"
    else:
        return
    raise UserError(f"Cannot write to {os.fspath(given)} ({flag}): {problem}. Name another place.")


def _is_stream(path: Path) -> bool:
    """A pipe or a device. So is /dev/stdout, even when the shell has pointed it at a file."""
    if path.parent == Path("/dev/fd") or path in (Path("/dev/stdout"), Path("/dev/stderr")):
        return True
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def _local_draft(path: Path) -> Iterator[BinaryIO]:
    target = _real(path)
    with _draft(target.parent, Path.touch) as draft:
        with draft.open("wb") as file:
            yield file
        with contextlib.suppress(OSError):
            shutil.copymode(target, draft)  # A private file stays private.
        draft.replace(target)


@contextlib.contextmanager
def _uploaded_draft(url: str) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        draft = f"{url}.tmp"
        storage.make_folder(os.path.dirname(url))
        with storage.opened(draft, "wb") as remote:
            remote.write(b"")  # Until its first write, the file is not made.
            shutil.copyfileobj(file, remote)
        storage.rename(draft, url)


@contextlib.contextmanager
def _draft(parent: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(parent)
    with termination_as_exit(), contextlib.ExitStack() as stack:
        while True:
            draft = parent / f".{uuid.uuid4().hex}.partial"
            stack.callback(storage.remove, draft)
            create(draft)
            # Until it is locked, another writer may take it for a leftover.
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(locked(draft))
                break
        yield draft


@functools.lru_cache(maxsize=1024)  # Once is enough, and a folder may get a million files.
def _remove_leftovers(folder: Path) -> None:
    with contextlib.suppress(PermissionError):
        for name in filter(_DRAFT.fullmatch, storage.list_folder(folder)):
            with contextlib.suppress(OSError), locked(folder / name) as is_locked:
                if is_locked:
                    storage.remove(folder / name)
