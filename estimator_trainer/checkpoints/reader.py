"""Reading a checkpoint's arrays and verifying its checksums, without TensorFlow.

Its `.index` file is a LevelDB table. The first value is a header, and each other value says where
the tensor that its key names lies in the `.data-*` files, and what its CRC-32C is. The values are
protocol buffers.
"""

import io
import math
import struct
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from estimator_trainer import storage

# By TensorFlow's numbers for float32, int32 and int64.
_DTYPES = {1: "<f4", 3: "<i4", 9: "<i8"}

_CHUNK_BYTES = 2**20
_STRING, _VARIANT = 7, 21

_FOOTER_BYTES = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
# The numbers of the fields that we read: of the header, of a tensor, of its shape, of a dimension.
_NUM_SHARDS = 1
_DTYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CRC, _SLICES = range(1, 8)
_DIMENSIONS, _LENGTH = 2, 1

_Message = dict[int, list[Any]]


class DamageError(Exception):
    """The bytes are not what a whole checkpoint has."""


class Entry(NamedTuple):
    """One tensor. `dtype` is TensorFlow's number for it, and `suffix` that of its data file."""

    name: bytes
    dtype: int
    shape: tuple[int, ...]
    suffix: str
    offset: int
    size: int
    crc: int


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


def read_index(index: bytes) -> list[Entry]:
    """The tensors that lie in one piece. Each part of a partitioned variable is one of them."""
    (_, header), *tensors = [(key, _message(value)) for key, value in _items(index)] or [(b"", {})]
    num_shards = _number(header, _NUM_SHARDS)
    entries = []
    for name, tensor in tensors:
        if _SLICES in tensor:
            continue
        dimensions = _message(tensor.get(_SHAPE, [b""])[0]).get(_DIMENSIONS, [])
        shape = tuple(_number(_message(each), _LENGTH) for each in dimensions)
        suffix = f".data-{_number(tensor, _SHARD):05}-of-{num_shards:05}"
        place = (_number(tensor, field) for field in (_OFFSET, _SIZE, _CRC))
        entries.append(Entry(name, _number(tensor, _DTYPE), shape, suffix, *place))
    return entries


def read_varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = read_exactly(stream, 1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise DamageError


def read_exactly(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise DamageError
    return data


def masked(crc: int) -> int:
    """A CRC-32C as the files store it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _items(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise DamageError
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _block_items(table, footer)  # The first block that the footer names is unused.
    for _, handle in _block_items(table, footer):
        yield from _block_items(table, io.BytesIO(handle))


def _block_items(table: bytes, handle: IO[bytes]) -> list[tuple[bytes, bytes]]:
    """The keys and values of the block whose offset and size come next in `handle`."""
    start = read_varint(handle)
    end = start + read_varint(handle)
    # A block is followed by a byte that says how it is compressed, and by the checksum of both.
    crc = masked(google_crc32c.value(table[start : end + 1]))
    if table[end + 1 : end + 5] != struct.pack("<I", crc):
        raise DamageError
    if table[end]:
        return []  # Only TensorFlow reads a compressed block, and checks its tensors as it does.
    (num_restarts,) = struct.unpack("<I", table[end - 4 : end])
    entries = table[start : end - 4 * (num_restarts + 1)]
    stream, key, items = io.BytesIO(entries), b"", []
    while stream.tell() < len(entries):
        shared_key_bytes, key_bytes, value_bytes = (read_varint(stream) for _ in range(3))
        key = key[:shared_key_bytes] + read_exactly(stream, key_bytes)
        items.append((key, read_exactly(stream, value_bytes)))
    return items


def _message(encoded: bytes) -> _Message:
    """The values of a protocol buffer, by field number."""
    stream = io.BytesIO(encoded)
    fields: _Message = {}
    while stream.tell() < len(encoded):
        number, wire_type = divmod(read_varint(stream), 8)
        value: int | bytes
        if wire_type == 0:
            value = read_varint(stream)
        elif wire_type == 2:
            value = read_exactly(stream, read_varint(stream))
        else:
            value = int.from_bytes(read_exactly(stream, 4 if wire_type == 5 else 8), "little")
        fields.setdefault(number, []).append(value)
    return fields


def _number(message: _Message, field: int) -> int:
    return message.get(field, [0])[0]
