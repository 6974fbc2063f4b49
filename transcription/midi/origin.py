"""A result's origin: a line of text in the file itself that says that we wrote it, and from what.

    estimator-trainer result v1 audio=... path=... stat=... settings=... notes=... checksum=...

It is a text event in a MIDI file, the last column's name in a table of notes, a text chunk in a
PNG and a comment in a page. Those values are hashes, so a shared file reveals no name or path. The
checksum covers the rest of the file, and so shows whether someone has saved it since. The hash of
the notes shows whether they corrected any.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import json
import os
import re
import shutil
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from estimator_trainer import digest_of_files
from estimator_trainer.audio.sources import temporary_file
from estimator_trainer.writing import atomic_write
from transcription.midi.reader import RESULT_MARK
from transcription.notes import Notes

# Every version of the text starts with `RESULT_MARK`, and ends with the same kind of checksum.
_VERSION = 1
_DIGITS = 16
_TEXT = re.compile(RESULT_MARK + rb"(\d{1,9})((?: \w+=\w+)*) checksum=([0-9a-f]{%d})" % _DIGITS)
# The text is within this many bytes of a file's start or end.
_NEAR_BYTES = 4096
_PNG, _MIDI = b"\x89PNG", b"MThd"
_PNG_END_BYTES = 12
_LEDGER = ".transcribed.jsonl"


class Origin(NamedTuple):
    """Hashes of what a result was made from. One that is not known is empty."""

    #: The recording's contents, its absolute path, and its size and modification time.
    audio: str = ""
    path: str = ""
    stat: str = ""
    #: The model and the options.
    settings: str = ""
    #: What came of it: the `notes_hash` of a MIDI file or a table.
    notes: str = ""
    #: The score that was aligned to the recording. With one, the result counts as labels.
    score: str = ""
    #: No hash: `notated` or `aligned`, and empty for a transcription.
    kind: str = ""

    def text(self) -> str:
        """The line to put in a file, which then has to pass through `fill_checksum`."""
        fields = "".join(f" {name}={value}" for name, value in self._asdict().items() if value)
        return f"{RESULT_MARK.decode()}{_VERSION}{fields} checksum={'0' * _DIGITS}"


class Recording:
    """An audio file, as origins identify it. It is read only if its path doesn't settle that."""

    def __init__(self, file: Path) -> None:
        self._file = file
        #: The same for every way to spell its folder. A link counts as a file of its own.
        self.real_path = os.path.join(os.path.realpath(file.parent), file.name)
        self.path_hash = _hash(self.real_path)

    def origin(self, settings: object) -> Origin:
        """That of a result made from it now. `settings` are JSON values."""
        return Origin(self._audio_hash, self.path_hash, self._stat_hash(), _hash(settings))

    def is_source_of(self, origin: Origin) -> bool:
        """Whether the result is from this file, an earlier version of it, or a copy of it."""
        return self.has_path_of(origin) or self._has_audio_of(origin)

    def has_path_of(self, origin: Origin) -> bool:
        return origin.path == self.path_hash

    def would_repeat(self, origin: Origin, settings: object, output: Path) -> bool:
        """Whether transcribing it with `settings`, for `output`, would give that result again."""
        if not self._file.is_file():
            return False
        if origin.settings != _hash(settings):
            return origin.settings == _ledger_job(self.real_path, settings, output)
        return self.is_unchanged_since(origin)

    def is_unchanged_since(self, origin: Origin) -> bool:
        """Whether it holds the very sound that the result was made from."""
        is_untouched = self.has_path_of(origin) and origin.stat == self._stat_hash()
        return is_untouched or self._has_audio_of(origin)

    def _has_audio_of(self, origin: Origin) -> bool:
        return bool(origin.audio) and origin.audio == self._audio_hash

    @functools.cached_property
    def _audio_hash(self) -> str:
        """Empty for a pipe, which can be read only once."""
        return digest_of_files([self._file])[:_DIGITS] if self._file.is_file() else ""

    def _stat_hash(self) -> str:
        if not self._file.is_file():
            return ""
        stat = self._file.stat()
        return _hash([stat.st_size, stat.st_mtime_ns])


def read_origin(path: Path) -> Origin | None:
    """The origin of the result at `path`, edited or not. None for anyone else's file."""
    if not os.path.isfile(path):
        return None
    with contextlib.suppress(OSError), path.open("rb") as file:
        if found := _find_text(file):
            return found.origin
        if entry := _ledger_entry(path):
            return entry.origin
    return None


def is_result(path: Path) -> bool:
    """Whether we wrote the transcription at `path`, and nobody has changed a byte of it."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if found := _find_text(file):
            return found.checksum == _checksum(file, found.checksum_at)
        if entry := _ledger_entry(path):
            file.seek(0)
            return entry.sha256 == hashlib.file_digest(file, "sha256").hexdigest()
    return False


def notes_hash(notes: Notes) -> str:
    """Of the notes in any order, and of the pedal, to the millisecond."""
    times = np.c_[notes.onset_secs, notes.offset_secs], notes.pedal_secs
    # No tick falls on this rounding's boundary, as some do on half a millisecond.
    note_ms, pedal_ms = (np.floor(1000 * secs + 1 / np.pi) for secs in times)
    rows = np.c_[note_ms, notes.pitches, notes.velocities]
    values = np.r_[rows[np.lexsort(rows.T)].ravel(), pedal_ms.ravel()]
    return hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()[:_DIGITS]


def with_checksum(contents: bytes) -> bytes:
    """A file's `contents`, which hold an `Origin.text()`, with its checksum filled in."""
    file = io.BytesIO(contents)
    fill_checksum(file)
    return file.getvalue()


@contextlib.contextmanager
def result_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that can be read and written anywhere, and then goes to `path`, even to a pipe."""
    with temporary_file() as draft:
        yield draft
        draft.seek(0)
        # Inside, so that a full disk at `path` is not blamed on the temporary folder.
        with atomic_write(os.path.expanduser(path)) as file:
            shutil.copyfileobj(draft, file)


def append_origin(path: Path, origin: Origin) -> None:
    """Adds `origin` to the finished PNG or HTML file at `path`."""
    text = origin.text().encode()
    with path.open("r+b") as file:
        if file.read(len(_PNG)) != _PNG:
            file.seek(0, os.SEEK_END)
            file.write(b"<!-- " + text + b" -->\n")
            fill_checksum(file)
            return
        chunk_at = file.seek(-_PNG_END_BYTES, os.SEEK_END)
        last_chunk, chunk = file.read(), b"tEXtComment\0" + text
        file.seek(chunk_at)
        file.write(struct.pack(">I", len(chunk) - 4) + chunk)
        chunk = chunk[:-_DIGITS] + fill_checksum(file)
        file.write(struct.pack(">I", zlib.crc32(chunk)) + last_chunk)


class _Text(NamedTuple):
    origin: Origin
    checksum: bytes
    checksum_at: int


def _find_text(file: BinaryIO) -> _Text | None:
    for start in 0, max(file.seek(0, os.SEEK_END) - _NEAR_BYTES, 0):
        file.seek(start)
        if match := _TEXT.search(file.read(_NEAR_BYTES)):
            # Of a later version we know only that it is a result.
            pairs = match[2].decode().split() if int(match[1]) == _VERSION else []
            fields = dict(pair.split("=") for pair in pairs)
            origin = Origin(*(fields.get(name, "") for name in Origin._fields))
            return _Text(origin, match[3], start + match.start(3))
    return None


def fill_checksum(file: BinaryIO) -> bytes:
    """Writes the checksum into the `Origin.text()` that a finished `file` holds, and returns it."""
    found = _find_text(file)
    assert found is not None
    checksum = _checksum(file, found.checksum_at)
    file.seek(found.checksum_at)
    file.write(checksum)
    return checksum


def _checksum(file: BinaryIO, checksum_at: int) -> bytes:
    """Of all bytes but its own. In a PNG it stops there, since the chunk's CRC depends on it."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    signature = file.read(len(_PNG))
    spans = [(0, checksum_at), (checksum_at + _DIGITS, 0 if signature == _PNG else size)]
    digest = hashlib.sha256()
    for start, end in spans:
        for at in range(file.seek(start), end, 1 << 20):
            block = file.read(min(1 << 20, end - at))
            # Git and mail programs change a text file's line endings, which is no edit.
            digest.update(block if signature in (_PNG, _MIDI) else block.replace(b"\r", b""))
    return digest.hexdigest()[:_DIGITS].encode()


def _hash(value: object, digits: int = _DIGITS) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:digits]


# Results of release 0.2 have no origin in them. A hidden ledger in their folder lists them instead.


class _LedgerEntry(NamedTuple):
    #: Its `settings` is a `_ledger_job`.
    origin: Origin
    sha256: str


def _ledger_entry(result: Path) -> _LedgerEntry | None:
    ledger = result.absolute().parent / _LEDGER
    if not ledger.is_file():
        return None
    stat = ledger.stat()
    return _read_ledger(ledger, stat.st_size, stat.st_mtime_ns).get(result.name)


@functools.lru_cache(maxsize=16)
def _read_ledger(ledger: Path, size: int, modified_ns: int) -> dict[str, _LedgerEntry]:
    entries, folder = {}, os.path.realpath(ledger.parent)
    for line in ledger.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):  # Cut off by a full disk.
            fields = json.loads(line)
            if fields["version"] == 1:
                recording = Recording(Path(folder, fields["recording"]))
                origin = Origin(path=recording.path_hash, settings=fields["job"])
                entries[fields["file"]] = _LedgerEntry(origin, fields["sha256"])
    return entries


def _ledger_job(recording: str, settings: object, output: Path) -> str | None:
    with contextlib.suppress(ValueError):  # On Windows, no relative path leads to another drive.
        stat, path = os.stat(recording), os.path.relpath(recording, os.path.realpath(output.parent))
        return _hash([path, stat.st_size, stat.st_mtime_ns, output.name, settings], 32)
    return None
