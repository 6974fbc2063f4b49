"""A checkpoint's weights as NumPy arrays, read without TensorFlow."""

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import storage
from estimator_trainer.checkpoints.index import read_exactly, read_index

__all__ = ["CheckpointArrays"]

_FLOAT32 = 1


class CheckpointArrays:
    """The float32 variables of a whole checkpoint, except those that are stored in parts.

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
            if entry.dtype == _FLOAT32
        }
        self.shapes = {name: entry.shape for name, entry in self._entries.items()}

    def read(self, name: str) -> NDArray[np.float32]:
        entry = self._entries[name]
        with storage.opened(self._prefix + entry.suffix) as file:
            file.seek(entry.offset)
            return np.frombuffer(read_exactly(file, entry.size), "<f4").reshape(entry.shape)
