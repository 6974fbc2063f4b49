"""A checkpoint's weights as NumPy arrays, read without TensorFlow."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import storage
from estimator_trainer.checkpoints.index import read_exactly, read_index

__all__ = ["CheckpointArrays"]

# By TensorFlow's numbers for float32, int32 and int64.
_DTYPES = {1: "<f4", 3: "<i4", 9: "<i8"}


class CheckpointArrays(Mapping[str, NDArray[Any]]):
    """A whole checkpoint's float32 and integer variables by name, but not those stored in parts.

    Each is read when it is asked for.

    Attributes:
        shapes: Each one's shape, by name.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        with storage.opened(prefix + ".index") as file:
            entries = read_index(file.read())
        self._entries = {
            entry.name.decode(errors="replace"): entry
            for entry in entries
            if entry.dtype in _DTYPES
        }
        self.shapes = {name: entry.shape for name, entry in self._entries.items()}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> NDArray[Any]:
        entry = self._entries[name]
        with storage.opened(self._prefix + entry.suffix) as file:
            file.seek(entry.offset)
            contents = read_exactly(file, entry.size)
        return np.frombuffer(contents, _DTYPES[entry.dtype]).reshape(entry.shape)
