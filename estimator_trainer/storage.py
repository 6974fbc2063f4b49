"""Files in a place that may be a local folder or a URL, such as a run's.

A place is a string, because `pathlib` would turn `gs://bucket` into `gs:/bucket`. Local places,
`file://` URLs among them, need no TensorFlow. Others go through `tf.io.gfile`. Either way a
failure is an `OSError`.
"""

import contextlib
import errno
import importlib.util
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

__all__ = [
    "Place",
    "cache_folder",
    "copy",
    "exists",
    "is_folder",
    "list_folder",
    "local_path",
    "locked",
    "make_folder",
    "modified_and_size",
    "opened",
    "read_bytes",
    "remove",
    "rename",
]

Place: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"(?P<scheme>[A-Za-z][\w.+-]+)://[^/]*(?P<path>.*)", re.DOTALL)

_HAS_FLOCK = importlib.util.find_spec("fcntl") is not None


def cache_folder() -> Path:
    """Where we keep what can be made again."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "estimator-trainer")
    return Path(os.path.expanduser(os.environ.get("ESTIMATOR_TRAINER_CACHE") or usual))


def local_path(place: Place) -> Path | None:
    """Where `place` is on this machine. None for a URL of any other scheme than `file`."""
    url = _URL.fullmatch(os.fspath(place))
    if url is None:
        return Path(place)
    return Path(url["path"]) if url["scheme"] == "file" else None


def exists(place: Place) -> bool:
    if path := local_path(place):
        return os.path.exists(path)
    with _remote(place) as gfile:
        return gfile.exists(place)


def is_folder(place: Place) -> bool:
    if path := local_path(place):
        return os.path.isdir(path)
    with _remote(place) as gfile:
        return gfile.isdir(place)


def list_folder(folder: Place) -> list[str]:
    """The names in `folder`, sorted; none if there is no such folder."""
    try:
        if path := local_path(folder):
            return sorted(os.listdir(path))
        with _remote(folder) as gfile:
            return sorted(name.strip("/") for name in gfile.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def modified_and_size(file: Place) -> tuple[int, int]:
    """The time of the last change in nanoseconds, and the bytes. Zeros for a missing file."""
    try:
        if path := local_path(file):
            status = path.stat()
            return status.st_mtime_ns, status.st_size
        with _remote(file) as gfile:
            status = gfile.stat(file)
            return status.mtime_nsec, status.length
    except FileNotFoundError:
        return 0, 0


@contextlib.contextmanager
def opened(file: Place, mode: str = "rb") -> Iterator[IO[bytes]]:
    """The file, open in a binary `mode`."""
    if path := local_path(file):
        with path.open(mode) as stream:
            yield stream
    else:
        with _remote(file) as gfile, gfile.GFile(file, mode) as stream:
            yield stream


def read_bytes(file: Place) -> bytes | None:
    """All of a file; None if it is missing."""
    try:
        with opened(file) as stream:
            return stream.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_folder(folder: Place) -> None:
    """Makes `folder` and those above it, unless they are there."""
    if path := local_path(folder):
        path.mkdir(parents=True, exist_ok=True)
    else:
        with _remote(folder) as gfile:
            gfile.makedirs(folder)


def copy(source: Place, target: Place) -> None:
    with opened(source) as reader, opened(target, "wb") as writer:
        shutil.copyfileobj(reader, writer, 2**20)


def rename(source: Place, target: Place) -> None:
    """Gives a file another name in the same place, replacing any file of that name."""
    source_path, target_path = local_path(source), local_path(target)
    if source_path and target_path:
        source_path.replace(target_path)
    else:
        with _remote(source) as gfile:
            gfile.rename(source, target, overwrite=True)


def remove(place: Place) -> None:
    """Deletes a file, or a folder with all that it holds, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        path = local_path(place)
        if path is None:
            with _remote(place) as gfile:
                (gfile.rmtree if gfile.isdir(place) else gfile.remove)(place)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextlib.contextmanager
def _remote(place: Place) -> Iterator[Any]:
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.NotFoundError:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(place)) from None
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.splitlines()[0], os.fspath(place)) from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Holds the kernel's lock on a local file or folder. It ends with its process at the latest.

    It gives False where nothing can be locked, as on Windows and on some network file systems.
    That must not stop the work.

    Raises:
        BlockingIOError: Another has the lock.
        FileNotFoundError: `path` has gone, perhaps at the hands of the lock's last holder.
    """
    if not _HAS_FLOCK:
        yield False
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            is_locked = False
        else:
            is_locked = True
        if not os.path.samestat(os.fstat(descriptor), path.stat()):
            raise BlockingIOError
        yield is_locked
    finally:
        os.close(descriptor)
