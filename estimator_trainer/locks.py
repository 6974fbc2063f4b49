"""The kernel's lock on a file or folder. It ends with its process, however that ends."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

__all__ = ["locked"]

_HAS_FLOCK = importlib.util.find_spec("fcntl") is not None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Holds `path` for the block. Gives False where nothing can be locked.

    That is so on Windows and on some network file systems, and must not stop the work.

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
