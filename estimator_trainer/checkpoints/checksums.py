"""Checking a checkpoint against the checksums in its index, without TensorFlow.

The `.index` file is a LevelDB table. Its first value is a header, and each other value says where a
tensor lies in the `.data-*` files and what its CRC-32C is. The values are protocol buffers.
"""

import io
import math
import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c

from estimator_trainer import storage

__all__ = ["matches_checksums"]

_FOOTER_BYTES = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_CHUNK_BYTES = 2**20
# The numbers of the fields that we read: of the header, of a tensor, of its shape, of a dimension.
_NUM_SHARDS = 1
_DTYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CRC, _SLICES = range(1, 8)
_DIMENSIONS, _LENGTH = 2, 1
_STRING, _VARIANT = 7, 21

_Message = dict[int, list[Any]]


class _Damage(Exception):
    """The bytes are not what a whole checkpoint has."""


def matches_checksums(prefix: str, index: bytes) -> bool:
    """Whether `index` is whole, and so is every tensor that it lists.

    Raises:
        OSError: A file is there and cannot be read, which says nothing about its contents.
    """
    try:
        header, *tensors = [_message(value) for value in _table_values(index)] or [{}]
        num_shards = _number(header, _NUM_SHARDS)
        # The parts of a partitioned variable have entries of their own.
        tensors = [tensor for tensor in tensors if _SLICES not in tensor]
        for shard in {_number(tensor, _SHARD) for tensor in tensors}:
            with storage.opened(f"{prefix}.data-{shard:05}-of-{num_shards:05}") as data:
                for tensor in tensors:
                    if _number(tensor, _SHARD) == shard:
                        _check_tensor(tensor, data)
    except (_Damage, FileNotFoundError):
        return False
    return True


def _check_tensor(tensor: _Message, data: IO[bytes]) -> None:
    data.seek(start := _number(tensor, _OFFSET))
    end, crc = start + _number(tensor, _SIZE), 0
    if _number(tensor, _DTYPE) == _STRING:
        # The strings' lengths are stored as varints, and summed as 32-bit numbers.
        dimensions = _message(tensor.get(_SHAPE, [b""])[0]).get(_DIMENSIONS, [])
        for _ in range(math.prod(_number(_message(each), _LENGTH) for each in dimensions)):
            crc = google_crc32c.extend(crc, struct.pack("<I", _varint(data) % 2**32))
    for position in range(data.tell(), end, _CHUNK_BYTES):
        crc = google_crc32c.extend(crc, _read(data, min(_CHUNK_BYTES, end - position)))
    # A variant's checksum depends on how it was encoded, so only its length is checked.
    if _number(tensor, _DTYPE) != _VARIANT and _masked(crc) != _number(tensor, _CRC):
        raise _Damage


def _table_values(table: bytes) -> Iterator[bytes]:
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise _Damage
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _block_values(table, footer)  # The first block that the footer names is unused.
    for handle in _block_values(table, footer):
        yield from _block_values(table, io.BytesIO(handle))


def _block_values(table: bytes, handle: IO[bytes]) -> list[bytes]:
    """The values of the block whose offset and size come next in `handle`."""
    start = _varint(handle)
    end = start + _varint(handle)
    # A block is followed by a byte that says how it is compressed, and by the checksum of both.
    if table[end + 1 : end + 5] != struct.pack("<I", _masked_crc(table[start : end + 1])):
        raise _Damage
    if table[end]:
        return []  # TensorFlow checks a compressed block's tensors when it restores them.
    (num_restarts,) = struct.unpack("<I", table[end - 4 : end])
    entries = table[start : end - 4 * (num_restarts + 1)]
    stream, values = io.BytesIO(entries), []
    while stream.tell() < len(entries):
        _shared_key_bytes, key_bytes, value_bytes = (_varint(stream) for _ in range(3))
        _read(stream, key_bytes)
        values.append(_read(stream, value_bytes))
    return values


def _message(encoded: bytes) -> _Message:
    """The values of a protocol buffer, by field number."""
    stream = io.BytesIO(encoded)
    fields: _Message = {}
    while stream.tell() < len(encoded):
        number, wire_type = divmod(_varint(stream), 8)
        value: int | bytes
        if wire_type == 0:
            value = _varint(stream)
        elif wire_type == 2:
            value = _read(stream, _varint(stream))
        else:
            value = int.from_bytes(_read(stream, 4 if wire_type == 5 else 8), "little")
        fields.setdefault(number, []).append(value)
    return fields


def _number(message: _Message, field: int) -> int:
    return message.get(field, [0])[0]


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = _read(stream, 1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise _Damage


def _read(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise _Damage
    return data


def _masked_crc(data: bytes) -> int:
    return _masked(google_crc32c.value(data))


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
