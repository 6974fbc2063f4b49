"""Which files in a folder `transcribe` wrote, so that it can tell them from people's own.

The ledger is a hidden file in that folder, with a JSON object on a line for each file written. It
is only appended to, so processes can share it. Without it every file counts as someone else's.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

__all__ = ["Entry", "Ledger", "file_digest", "is_our_output"]

_FILE = ".transcribed.jsonl"
_VERSION = 1


class Entry(NamedTuple):
    """One file that was written."""

    file: str
    #: Of its content. Empty if the very same content was there already, and so is not ours.
    sha256: str
    #: The recording's path from this folder, and the stem that its outputs were given.
    recording: str
    stem: str
    #: A digest of all that decided the content: the recording, the model and the options.
    job: str


class Ledger:
    """The entries of one `folder`, as they were when it was opened or have been added since."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_file: dict[str, Entry] = {}
        self._by_job: dict[str, Entry] = {}
        self._by_recording: dict[str, Entry] = {}
        lines = (folder / _FILE).read_bytes().splitlines() if os.path.isfile(folder / _FILE) else []
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):  # Cut off by a full disk.
                fields = json.loads(line)
                if fields["version"] == _VERSION:
                    self._index(Entry(*(str(fields[name]) for name in Entry._fields)))

    def add(self, entry: Entry) -> None:
        with (self._folder / _FILE).open("a", encoding="ascii") as file:
            file.write(json.dumps({"version": _VERSION, **entry._asdict()}) + "\n")
        self._index(entry)

    def is_ours(self, name: str) -> bool:
        """Whether we wrote the file of this `name`, and it hasn't changed since."""
        entry, path = self._by_file.get(name), self._folder / name
        return entry is not None and path.is_file() and entry.sha256 == file_digest(path)

    def is_done(self, job: str) -> bool:
        """Whether the file of this `job` is still there, corrected or not."""
        entry = self._by_job.get(job)
        if entry is None or self._by_file[entry.file].job != job:
            return False
        return (self._folder / entry.file).exists()

    def stem_of(self, recording: str) -> str | None:
        """The stem that a recording's outputs last had."""
        entry = self._by_recording.get(recording)
        return entry.stem if entry else None

    def _index(self, entry: Entry) -> None:
        self._by_file[entry.file] = entry
        self._by_job[entry.job] = entry
        self._by_recording[entry.recording] = entry


def is_our_output(path: Path) -> bool:
    """Whether `transcribe` wrote the file at `path`, and it hasn't changed since."""
    try:
        stat = (path.parent / _FILE).stat()
        ledger = _ledger_as_of(path.absolute().parent, stat.st_size, stat.st_mtime_ns)
        return ledger.is_ours(path.name)
    except OSError:
        return False


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.lru_cache(maxsize=16)
def _ledger_as_of(folder: Path, size: int, changed_ns: int) -> Ledger:
    return Ledger(folder)
