"""Short names for contents, by which a score is tied to its data and its settings."""

import hashlib
import json
import os
from collections.abc import Iterable

from estimator_trainer.storage import Place

__all__ = ["digest_of", "digest_of_files"]

_BLOCK_BYTES = 2**20
_MOST_BLOCKS = 64


def digest_of(value: object) -> str:
    """The same text for equal values of JSON, and another for any other."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def digest_of_files(paths: Iterable[Place]) -> str:
    """Tells the contents of some local files from any others', wherever they are moved to.

    Of a file over 64 MB, only its size and 64 blocks of 1 MB, evenly spread, are read.
    """
    return digest_of([_digest_of_file(path) for path in dict.fromkeys(paths)])


def _digest_of_file(path: Place) -> str | None:
    """None for a file that can't be read, which whoever loads the data will report."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(str(size).encode())
            for start in range(0, size, max(_BLOCK_BYTES, size // _MOST_BLOCKS)):
                file.seek(start)
                digest.update(file.read(_BLOCK_BYTES))
            return digest.hexdigest()
    except (OSError, ValueError):
        return None
