"""A batch of named arrays as bytes, in a format that can hold nothing but numbers.

A message is `ETBATCH` and a version byte, the header's length as four little-endian bytes, the
header, and then each array's little-endian, row-major bytes. The header is a JSON object with
`keys`, the arrays' names in order, and `<key>_dtype` and `<key>_shape` for each. Version 2 adds
`settings`, a text that identifies what the numbers mean, such as a digest of a vocabulary.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError, excerpt

MAX_MESSAGE_BYTES = 256 << 20
_MAX_HEADER_BYTES = 1 << 16
_MAX_RANK = 8
_MAGIC, _VERSIONS = b"ETBATCH", (1, 2)
_PREAMBLE_BYTES = len(_MAGIC) + 1 + 4
_DTYPES = ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")


class MessageError(UserError):
    """A message, or a batch to send, that the format or the receiver does not allow."""


def encode_batch(batch: Mapping[str, NDArray[Any]], settings: str = "") -> bytes:
    header: dict[str, Any] = {"keys": list(batch)} | ({"settings": settings} if settings else {})
    version = _VERSIONS[bool(settings)]
    for key, array in batch.items():
        _dtype(key, array.dtype.name)
        header |= {f"{key}_dtype": array.dtype.name, f"{key}_shape": array.shape}
    text = json.dumps(header).encode()
    _check_size(_PREAMBLE_BYTES + len(text) + sum(array.nbytes for array in batch.values()))
    arrays = (a.astype(a.dtype.newbyteorder("<"), copy=False).tobytes() for a in batch.values())
    return b"".join([_MAGIC, bytes([version]), len(text).to_bytes(4, "little"), text, *arrays])


def decode_batch(
    message: bytes, keys: Sequence[str], settings: str = ""
) -> dict[str, NDArray[Any]]:
    """Read-only arrays, in the order of `keys`, which must be exactly those of the message.

    If the message states its settings and `settings` is given, they must be equal.
    """
    _check_size(len(message))
    header, offset = _header(message)
    if settings and header.get("settings", settings) != settings:
        raise MessageError(
            "Its producer has other settings. Give it the trainer's hparams and vocabulary."
        )
    stated = header.get("keys")
    if not isinstance(stated, list) or sorted(map(repr, stated)) != sorted(map(repr, keys)):
        raise MessageError(f"The message has the keys {excerpt(stated)}, not {list(keys)}.")
    arrays = {}
    for key in stated:
        dtype = _dtype(key, header.get(f"{key}_dtype"))
        shape = _shape(key, header.get(f"{key}_shape"))
        count = math.prod(shape)
        if offset + count * dtype.itemsize > len(message):
            raise MessageError(f"The message ends before the shape {shape} of {key!r} is filled.")
        arrays[key] = np.frombuffer(message, dtype, count, offset).reshape(shape)
        offset += count * dtype.itemsize
    if offset != len(message):
        raise MessageError(f"The message has {len(message) - offset} bytes beyond its shapes.")
    return {key: arrays[key] for key in keys}


def _header(message: bytes) -> tuple[dict[str, Any], int]:
    """The header, and where the arrays start."""
    if len(message) < _PREAMBLE_BYTES or not message.startswith(_MAGIC):
        raise MessageError("The message is not a batch: write it with encode_batch.")
    if (version := message[len(_MAGIC)]) not in _VERSIONS:
        raise MessageError(f"The message has format version {version}. Upgrade estimator-trainer.")
    size = int.from_bytes(message[len(_MAGIC) + 1 : _PREAMBLE_BYTES], "little")
    try:
        header = json.loads(
            message[_PREAMBLE_BYTES : _PREAMBLE_BYTES + min(size, _MAX_HEADER_BYTES)]
        )
    except (ValueError, RecursionError):
        header = None
    if size > _MAX_HEADER_BYTES or not isinstance(header, dict):
        raise MessageError("The message's header is cut off, too long, or no JSON object.")
    return header, _PREAMBLE_BYTES + size


def _dtype(key: str, name: object) -> np.dtype[Any]:
    if name not in _DTYPES:
        raise MessageError(
            f"{key!r} has the type {excerpt(name)}, not one of {', '.join(_DTYPES)}."
        )
    return np.dtype(str(name)).newbyteorder("<")


def _shape(key: str, shape: object) -> list[int]:
    if (
        not isinstance(shape, list)
        or len(shape) > _MAX_RANK
        or any(type(size) is not int or size < 0 for size in shape)
        # An empty array may claim any other sizes, and NumPy refuses those that overflow.
        or math.prod(max(size, 1) for size in shape) > MAX_MESSAGE_BYTES
    ):
        raise MessageError(f"{key!r} has the impossible shape {excerpt(shape)}.")
    return shape


def _check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise MessageError(
            f"The message has {size >> 20} MB, and the limit is {MAX_MESSAGE_BYTES >> 20}: "
            "use smaller batches."
        )
