"""The TFRecord container, read at any record without TensorFlow.

A record is its length, that length's checksum, the data, and the data's checksum.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c

from estimator_trainer.errors import UserError

__all__ = ["MAX_RECORD_BYTES", "framed", "read_record", "record_offsets"]

MAX_RECORD_BYTES = 1 << 30
_HEADER_BYTES, _CHECKSUM_BYTES = 12, 4


def record_offsets(file: BinaryIO, name: str) -> Iterator[int]:
    """Where each record of `file`, which messages call `name`, starts. An empty file has none.

    Damage raises `UserError` after the records before it.
    """
    file.seek(0, os.SEEK_END)
    offset, end = 0, file.tell()
    while offset < end:
        following = offset + _HEADER_BYTES + _size(file, name, offset) + _CHECKSUM_BYTES
        if following > end:
            raise UserError(f"{name} is cut off after byte {offset}: copy it again.")
        yield offset
        offset = following


def read_record(file: BinaryIO, name: str, offset: int) -> bytes:
    """The data of the record at byte `offset` of `file`, which messages call `name`."""
    data = file.read(_size(file, name, offset))
    if file.read(_CHECKSUM_BYTES) != _checksum(data):
        raise UserError(f"{name} has a damaged record at byte {offset}: copy it again.")
    return data


def framed(data: bytes) -> bytes:
    """`data` as a record. A file is records one after another."""
    size = struct.pack("<Q", len(data))
    return b"".join([size, _checksum(size), data, _checksum(data)])


def _size(file: BinaryIO, name: str, offset: int) -> int:
    file.seek(offset)
    header = file.read(_HEADER_BYTES)
    if header[8:] != _checksum(header[:8]):
        if offset:
            raise UserError(f"{name} is damaged from byte {offset} on: copy it again.")
        raise UserError(
            f"{name} is not an uncompressed TFRecord file. See --help for what may be given."
        )
    size = int.from_bytes(header[:8], "little")
    if size > MAX_RECORD_BYTES:
        raise UserError(
            f"{name} has a record of {size >> 20} MB, and the limit is {MAX_RECORD_BYTES >> 20}: "
            "split that recording."
        )
    return size


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
