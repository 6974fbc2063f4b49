"""Arrays that stay on disk and are read by row range.

Reads are plain file reads, not a memory map, so that what was read doesn't stay resident.
"""

from __future__ import annotations

import dataclasses
import io
import math
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import temporary_file

# About a second of features, so that an excerpt's read is hardly longer for being checked.
_CHECKED_BYTES = 1 << 15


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
            used = self.size % _CHECKED_BYTES
            part, data = data[: _CHECKED_BYTES - used], data[_CHECKED_BYTES - used :]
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
        first = position // _CHECKED_BYTES
        start = first * _CHECKED_BYTES
        stop = min(position + count + -(position + count) % _CHECKED_BYTES, self.size)
        data = np.empty(stop - start, np.uint8)
        with self.path.open("rb") as file:
            file.seek(start)
            if file.readinto(data.data) < len(data):
                raise DamageError(self.path)
        for block, offset in enumerate(range(0, len(data), _CHECKED_BYTES), start=first):
            if zlib.crc32(data.data[offset : offset + _CHECKED_BYTES]) != self.checksums[block]:
                raise DamageError(self.path)
        return data[position - start :][:count]


Blocks = NDArray[Any] | Iterable[NDArray[Any]]
"""An array, or its consecutive parts along the first axis."""

Change = Callable[[NDArray[Any]], NDArray[Any]]
"""A function of each row by itself, which keeps the array's shape and type."""

_BLOCK_BYTES = 1 << 20


class _TemporaryFile:
    """An open file with no name, which is closed and gone when the last reference to it goes."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.FileIO(descriptor)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, position: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(count, np.uint8)
        unread = data.data
        while unread:
            done = self._read_into(unread, position)
            if not done:
                raise OSError("A temporary file was truncated while in use.")
            unread, position = unread[done:], position + done
        return data

    def _read_into(self, buffer: memoryview, position: int) -> int:
        if hasattr(os, "preadv"):  # Forked processes share the file's position, so don't use it.
            return os.preadv(self._file.fileno(), [buffer], position)
        with self._lock:
            self._file.seek(position)
            return self._file.readinto(buffer)


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """An array at `offset` in a file. `rows[a:b]` reads."""

    file: CheckedFile | _TemporaryFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Applied in turn to whatever is read.
    changes: tuple[Change, ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, step = rows.indices(len(self))
        count = max(stop - start, 0)
        data = self.file.read(self.offset + start * self._row_bytes, count * self._row_bytes)
        result = data.view(self.dtype).reshape(count, *self.shape[1:])
        for change in self.changes:
            result = change(result)
        return result[::step]

    def changed(self, change: Change) -> Rows:
        """These rows with `change` applied as they are read, which needs no second file."""
        return dataclasses.replace(self, changes=(*self.changes, change))

    def head(self, count: int) -> Rows:
        """The first `count` rows, still on disk."""
        return dataclasses.replace(self, shape=(min(count, len(self)), *self.shape[1:]))

    def blocks(self) -> Iterator[NDArray[Any]]:
        """All rows, about a megabyte at a time; one empty block if there are none."""
        size = max(1, _BLOCK_BYTES // max(1, self._row_bytes))
        for start in range(0, max(1, len(self)), size):
            yield self[start : start + size]

    @property
    def _row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


def write_rows(
    file: IO[bytes] | ChecksumWriter, blocks: Blocks
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Appends `blocks` to `file`, and returns the shape and type of the whole."""
    count, row_shape, dtype = 0, (), np.dtype(np.float32)
    for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
        file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
        count, row_shape, dtype = count + len(block), block.shape[1:], block.dtype
    return (count, *row_shape), dtype


def spool(blocks: Blocks) -> Rows:
    """An array, or its consecutive `blocks`, in a temporary file that goes with the result."""
    with temporary_file() as file:
        shape, dtype = write_rows(file, blocks)
        file.flush()
        return Rows(_TemporaryFile(os.dup(file.fileno())), 0, shape, dtype)
