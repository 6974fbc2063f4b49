"""Lists of recordings with their transcripts. No audio is read.

A manifest is a table with the columns `wav_filename` and `transcript`, a list of `path<TAB>text`
lines, or, where no transcript is needed, a folder. Relative paths start from the manifest's folder.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from estimator_trainer.data.files import find_files
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.data.tables import find_header, read_text, table_rows
from estimator_trainer.errors import UserError
from estimator_trainer.hparams_syntax import excerpt

__all__ = ["Recording", "read_manifest", "read_manifests"]

_FILE, _TEXT = "wav_filename", "transcript"
_MAX_MEGABYTES = 1024
_QUOTED = re.compile('".*"')
_SWALLOWED_ROW = re.compile(rf"\n.*({'|'.join(map(re.escape, AUDIO_SUFFIXES))})[,;\t|]", re.I)


class Recording(NamedTuple):
    """`name` is the file as the manifest spells it, and `place` is where it does."""

    name: str
    path: Path
    transcript: str
    place: str


def read_manifests(patterns: str, flag: str, *, transcribed: bool = False) -> list[Recording]:
    """The recordings of a comma list of manifests, in order."""
    paths = expand_list(patterns, flag)
    return [row for path in paths for row in read_manifest(path, transcribed=transcribed)]


def read_manifest(path: Path, *, transcribed: bool = False) -> list[Recording]:
    """At least one recording. With `transcribed`, a manifest that has no transcripts is refused."""
    if path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES:
        if transcribed:
            raise UserError(f"{path} has no transcripts. Give a CSV file or a list that has.")
        files = find_files(path, AUDIO_SUFFIXES) if path.is_dir() else [path]
        recordings = [Recording(str(file), file, "", str(path)) for file in files]
    else:
        entries = _entries(path, transcribed)
        recordings = [_recording(path, *entry) for entry in entries]
    if not recordings:
        raise UserError(f"{path} lists no recordings.")
    return recordings


def _entries(path: Path, transcribed: bool) -> Iterator[tuple[str, str, str]]:
    """Each row's place, file name and transcript."""
    text = read_text(path, _MAX_MEGABYTES)
    if "\0" in text:
        raise UserError(f"{path} is not text in UTF-8. Save it as CSV in UTF-8.")
    if header := find_header(path, text, [_FILE], [_TEXT]):
        if transcribed and _TEXT not in header.columns:
            raise UserError(f"{path} has no column {_TEXT}: add it.")
        for place, row in table_rows(path, text, header):
            if _SWALLOWED_ROW.search(row.get(_TEXT, "")):
                raise UserError(
                    f"{path}, {place} closes a quote from rows above: check the quotes."
                )
            yield place, row[_FILE], row.get(_TEXT, "")
        return
    for number, line in enumerate(text.split("\n"), 1):
        name, tab, transcript = line.partition("\t")
        if not line.strip() or (line.lstrip().startswith("#") and not tab):
            continue
        if not tab and (transcribed or Path(line.strip()).suffix.lower() not in AUDIO_SUFFIXES):
            raise UserError(
                f"{path}, line {number}: {excerpt(line)} is not a path, a tab and a transcript. "
                f"A table needs a header with the columns {_FILE} and {_TEXT}."
            )
        if "\t" in transcript.strip():
            raise UserError(f"{path}, line {number} has more than a path and a transcript.")
        if _QUOTED.fullmatch(name.strip()):  # As a spreadsheet may save it.
            name, transcript = (_unquoted(cell.strip()) for cell in (name, transcript))
        yield f"line {number}", name.strip(), transcript


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _recording(manifest: Path, line: str, name: str, transcript: str) -> Recording:
    place = f"{manifest}, {line}"
    if not name:
        raise UserError(f"{place} has no file name: fill it in, or remove the row.")
    try:
        transcript.encode()
    except UnicodeEncodeError:
        raise UserError(f"{place}: the transcript is not UTF-8. Save the file so.") from None
    path = manifest.parent / name.replace("\\", "/")
    return Recording(name, path, " ".join(transcript.split()), place)
