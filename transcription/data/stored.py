"""A prepared piece on disk: one file of named arrays.

The file is the arrays' bytes, a JSON index of them and of their checksums, the index's CRC-32, and
a footer with the index's size and the format's name and version.
"""

from __future__ import annotations

import array
import dataclasses
import json
import os
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_trainer.writing import atomic_write
from transcription.data.rows import Blocks, CheckedFile, ChecksumWriter, Rows, write_rows
from transcription.notes import Notes

FORMAT = b"ETPIECE5"
_FOOTER = struct.Struct("<Q8s")
_NOTES = "_notes"
_ALIGNMENT_BYTES = 16


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Stored:
    """`stored[name]` is an array that the featurizer prepared. Each read of it is checked."""

    file: CheckedFile
    id: str
    secs: float
    num_off_keyboard: int
    has_notes: bool
    #: What was wrong with the audio or the labels, to be said each time that the piece is used.
    warnings: list[str]
    arrays: Mapping[str, tuple[int, list[int], str]]

    def __getitem__(self, name: str) -> Rows:
        offset, shape, dtype = self.arrays[name]
        return Rows(self.file, offset, tuple(shape), np.dtype(dtype))

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def notes(self) -> Notes:
        """The piece's true notes on the 88 keys, in order of onset."""
        return decode_notes(self[_NOTES][:].tobytes())

    @staticmethod
    def write(path: Path, arrays: Mapping[str, Blocks], notes: Notes, **fields: Any) -> None:
        index = {}
        encoded = np.frombuffer(encode_notes(notes), np.uint8)
        with atomic_write(path, announce=False) as file:
            writer = ChecksumWriter(file)
            for name, blocks in {**arrays, _NOTES: encoded}.items():
                writer.write(memoryview(bytes(-writer.size % _ALIGNMENT_BYTES)))
                offset = writer.size
                shape, dtype = write_rows(writer, blocks)
                index[name] = offset, shape, dtype.str
            contents = {"arrays": index, "size": writer.size, "checksums": writer.checksums}
            header = json.dumps(contents | fields).encode()
            header += struct.pack("<I", zlib.crc32(header))
            file.write(header + _FOOTER.pack(len(header), FORMAT))
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave a whole name on missing data.

    @classmethod
    def open(cls, path: Path) -> Stored | None:
        """None if the file is missing, cut off or of another format."""
        try:
            with path.open("rb") as file:
                end = file.seek(-_FOOTER.size, os.SEEK_END)
                size, kind = _FOOTER.unpack(file.read())
                if kind != FORMAT or not 4 < size <= end:
                    return None
                file.seek(end - size)
                header, (checksum,) = file.read(size - 4), struct.unpack("<I", file.read(4))
        except OSError:
            return None
        if zlib.crc32(header) != checksum:
            return None
        fields = json.loads(header)
        checked = CheckedFile(path, fields.pop("size"), array.array("I", fields.pop("checksums")))
        return cls(checked, **fields) if checked.size == end - size else None


def encode_notes(notes: Notes) -> bytes:
    """`notes` as bytes, for a file or a string tensor."""
    held = np.full(len(notes), np.inf) if notes.held_secs is None else notes.held_secs
    columns = notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities, held
    names, parts = np.unique([] if notes.parts is None else notes.parts, return_inverse=True)
    sizes = len(notes), notes.pedal_secs.size, len(parts), notes.unlabelled.size
    others = notes.pedal_secs.ravel(), parts, notes.unlabelled.ravel()
    values = np.concatenate([sizes, *columns, *others], dtype="<f8")
    return values.tobytes() + json.dumps(names.tolist()).encode()


def decode_notes(data: bytes) -> Notes:
    """The notes that `encode_notes` was given."""
    ends = np.cumsum([4, *np.frombuffer(data, "<f8", 4) * [5, 1, 1, 1]]).astype(np.int64)
    values = np.frombuffer(data, "<f8", ends[-1]).astype(np.float64)
    _, columns, pedal, indices, regions = np.split(values, ends[:-1])
    onsets, offsets, pitches, velocities, held = columns.reshape(5, -1)
    names = json.loads(data[values.nbytes :])
    parts = np.array(names)[indices.astype(np.int64)] if names else None
    numbers = pitches.astype(np.int64), velocities.astype(np.int64)
    fields = onsets, offsets, *numbers, pedal.reshape(-1, 2)
    return Notes(*fields, held_secs=held, parts=parts, unlabelled=regions.reshape(-1, 4))
