"""A checkpoint's weights as NumPy arrays, read without TensorFlow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import storage
from estimator_trainer.checkpoints.index import read_exactly, read_index

__all__ = ["CheckpointArrays"]

# By TensorFlow's numbers for float32 and int32.
_DTYPES = {1: "<f4", 3: "<i4"}


class CheckpointArrays:
    """The float32 and int32 variables of a whole checkpoint, except those stored in parts.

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

    def read(self, name: str) -> NDArray[Any]:
        entry = self._entries[name]
        with storage.opened(self._prefix + entry.suffix) as file:
            file.seek(entry.offset)
            contents = read_exactly(file, entry.size)
        return np.frombuffer(contents, _DTYPES[entry.dtype]).reshape(entry.shape)
