"""Arrays that stay on disk and are read by row range.

Reads are plain file reads, not a memory map, so that what was read doesn't stay resident.
"""

from __future__ import annotations

import dataclasses
import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Blocks", "Rows", "spool", "write_rows"]

Blocks = NDArray[Any] | Iterable[NDArray[Any]]
"""An array, or its consecutive parts along the first axis."""

Change = Callable[[NDArray[Any]], NDArray[Any]]
"""A function of each value by itself, which keeps the array's shape and type."""

_BLOCK_BYTES = 1 << 20


class _Descriptor:
    """An open file, closed when the last reference to it goes."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, os.close, number)


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """An array at `offset` in a file, which is a path or is open. `rows[a:b]` reads."""

    file: Path | _Descriptor
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Applied in turn to whatever is read.
    changes: tuple[Change, ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, step = rows.indices(len(self))
        result = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        unread = result.reshape(-1).view(np.uint8).data
        position = self.offset + start * self._row_bytes
        file = self.file
        if isinstance(file, Path):
            file = _Descriptor(os.open(file, os.O_RDONLY))
        while unread:
            count = os.preadv(file.number, [unread], position)
            if not count:
                raise OSError(f"{self.file} was cut off while in use")
            unread, position = unread[count:], position + count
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


def write_rows(file: IO[bytes], blocks: Blocks) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Appends `blocks` to `file`, and returns the shape and type of the whole."""
    count, row_shape, dtype = 0, (), np.dtype(np.float32)
    for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
        file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
        count, row_shape, dtype = count + len(block), block.shape[1:], block.dtype
    return (count, *row_shape), dtype


def spool(blocks: Blocks) -> Rows:
    """`blocks` in a temporary file, which goes when the result does."""
    with tempfile.TemporaryFile() as file:
        shape, dtype = write_rows(file, blocks)
        file.flush()
        return Rows(_Descriptor(os.dup(file.fileno())), 0, shape, dtype)
