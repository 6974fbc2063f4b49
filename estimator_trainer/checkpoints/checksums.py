"""Checking a checkpoint against the checksums in its index, without TensorFlow."""

import math
import struct
from typing import IO

import google_crc32c

from estimator_trainer import storage
from estimator_trainer.checkpoints.index import (
    DamageError,
    Entry,
    masked,
    read_exactly,
    read_index,
    read_varint,
)

__all__ = ["matches_checksums"]

_CHUNK_BYTES = 2**20
_STRING, _VARIANT = 7, 21


def matches_checksums(prefix: str, index: bytes) -> bool:
    """Whether `index` is whole, and so is every tensor that it lists.

    Raises:
        OSError: A file is there and cannot be read, which says nothing about its contents.
    """
    try:
        tensors = read_index(index)
        for suffix in {tensor.suffix for tensor in tensors}:
            with storage.opened(prefix + suffix) as data:
                for tensor in tensors:
                    if tensor.suffix == suffix:
                        _check_tensor(tensor, data)
    except (DamageError, FileNotFoundError):
        return False
    return True


def _check_tensor(tensor: Entry, data: IO[bytes]) -> None:
    data.seek(tensor.offset)
    end, crc = tensor.offset + tensor.size, 0
    if tensor.dtype == _STRING:
        # The strings' lengths are stored as varints, and summed as 32-bit numbers.
        for _ in range(math.prod(tensor.shape)):
            crc = google_crc32c.extend(crc, struct.pack("<I", read_varint(data) % 2**32))
    for position in range(data.tell(), end, _CHUNK_BYTES):
        crc = google_crc32c.extend(crc, read_exactly(data, min(_CHUNK_BYTES, end - position)))
    # A variant's checksum depends on how it was encoded, so only its length is checked.
    if tensor.dtype != _VARIANT and masked(crc) != tensor.crc:
        raise DamageError
