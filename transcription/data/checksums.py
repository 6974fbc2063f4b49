"""Files with a checksum for each block, so that any part can be read and trusted by itself."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

__all__ = ["CheckedFile", "ChecksumWriter", "DamageError"]

# About a second of features, so that an excerpt's read is hardly longer for being checked.
_BLOCK_BYTES = 1 << 15


class DamageError(OSError):
    """The file at `path` no longer holds what was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged.")
        self.path = path


class ChecksumWriter:
    """Passes bytes on to a new `file`, and keeps their count and each block's CRC-32."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0
        self.checksums: list[int] = []

    def write(self, data: memoryview) -> None:
        self._file.write(data)
        while data:
            used = self.size % _BLOCK_BYTES
            part, data = data[: _BLOCK_BYTES - used], data[_BLOCK_BYTES - used :]
            so_far = self.checksums.pop() if used else 0
            self.checksums.append(zlib.crc32(part, so_far))
            self.size += len(part)


@dataclasses.dataclass(frozen=True, eq=False)
class CheckedFile:
    """A file whose first `size` bytes went through a `ChecksumWriter`."""

    path: Path
    size: int
    checksums: Sequence[int]

    def read(self, position: int, count: int) -> NDArray[np.uint8]:
        """Raises `DamageError` if a block that holds any of these bytes has changed."""
        first = position // _BLOCK_BYTES
        start = first * _BLOCK_BYTES
        stop = min(position + count + -(position + count) % _BLOCK_BYTES, self.size)
        data = np.empty(stop - start, np.uint8)
        with self.path.open("rb") as file:
            file.seek(start)
            if file.readinto(data.data) < len(data):
                raise DamageError(self.path)
        for block, offset in enumerate(range(0, len(data), _BLOCK_BYTES), start=first):
            if zlib.crc32(data.data[offset : offset + _BLOCK_BYTES]) != self.checksums[block]:
                raise DamageError(self.path)
        return data[position - start :][:count]
