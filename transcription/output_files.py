"""Putting a recording's outputs in place, at no cost to a file that a person made or corrected."""

from __future__ import annotations

import filecmp
import functools
import hashlib
import itertools
import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.writing import atomic_write
from transcription.data.ledger import Entry, Ledger, file_digest
from transcription.data.midi_reader import MIDI_SUFFIXES
from transcription.output_names import path_from

__all__ = ["Destination", "OutputFiles"]

_log = logging.getLogger(__name__)


class Destination(NamedTuple):
    """A recording's outputs are `folder/<stem><suffix><extension>`."""

    recording: Path
    folder: Path
    stem: str
    suffix: str = ""

    def path(self, extension: str) -> Path:
        return self.folder / f"{self.stem}{self.suffix}{extension}"


class OutputFiles:
    """The outputs of one command.

    Args:
        destinations: Those of all its recordings.
        settings: As JSON values, all that decides an output's content besides its recording.
    """

    def __init__(self, destinations: Iterable[Destination], settings: object) -> None:
        self._settings = settings
        self._planned = {str(destination.path("")).casefold() for destination in destinations}
        self._ledger = functools.cache(Ledger)

    def is_done(self, destination: Destination, extension: str) -> bool:
        """Whether this output was made already, with these settings and from this recording."""
        if not destination.recording.is_file():
            return False
        return self._ledger(destination.folder).is_done(self._job(destination, extension))

    def write(self, destination: Destination, extension: str, make: Callable[[Path], None]) -> Path:
        """Has `make` write a file, and returns where it was put."""
        ledger = self._ledger(destination.folder)
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch, f"output{extension}")
            make(made)
            for path in self._candidates(destination, extension):
                if _is_free(path, ledger):
                    digest = file_digest(made)
                    with made.open("rb") as source, atomic_write(path) as file:
                        shutil.copyfileobj(source, file)
                    break
                if path.is_file() and filecmp.cmp(made, path, shallow=False):
                    digest = ""  # It may be there as a label, so it doesn't become ours.
                    break
        if path != destination.path(extension):
            _log.warning(
                "%s would take the place of a file that this command didn't write, or that has "
                "changed since. That file stays, and ours is %s.",
                destination.path(extension),
                path.name,
            )
        recording = path_from(destination.folder, destination.recording)
        job = self._job(destination, extension)
        ledger.add(Entry(path.name, digest, recording, destination.stem, job))
        return path

    def _candidates(self, destination: Destination, extension: str) -> Iterator[Path]:
        yield destination.path(extension)
        for tag in itertools.chain(
            [".transcribed"], map(".transcribed{}".format, itertools.count(2))
        ):
            if str(destination.path(tag)).casefold() not in self._planned:
                yield destination.path(tag + extension)

    def _job(self, destination: Destination, extension: str) -> str:
        stat = destination.recording.stat()
        recording = path_from(destination.folder, destination.recording)
        output = destination.path(extension).name
        facts = [recording, stat.st_size, stat.st_mtime_ns, output, self._settings]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def _is_free(path: Path, ledger: Ledger) -> bool:
    """Whether writing there loses nothing, and puts no rival beside a label."""
    if path.is_file():
        return path.stat().st_size == 0 or ledger.is_ours(path.name)
    if path.is_dir():
        return False
    if path.suffix not in MIDI_SUFFIXES:
        return True
    spellings = [spelling for suffix in MIDI_SUFFIXES for spelling in (suffix, suffix.upper())]
    rivals = filter(Path.is_file, map(path.with_suffix, spellings))
    return all(ledger.is_ours(rival.name) for rival in rivals)
