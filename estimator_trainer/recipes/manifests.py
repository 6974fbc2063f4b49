"""Lists of recordings with their transcripts. No audio is read.

A manifest is a table with the columns `wav_filename` and `transcript`, a list of `path<TAB>text`
lines, or, where no transcript is needed, a folder. Relative paths start from the manifest's folder.
"""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from estimator_trainer.data.files import find_files
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.data.tables import find_header, is_comment, is_total, read_text, table_rows
from estimator_trainer.errors import UserError, excerpt

_log = logging.getLogger(__name__)
_FILE, _TEXT = "wav_filename", "transcript"
_MAX_MEGABYTES = 1024
_QUOTED = re.compile('".*"')
_ANY_SUFFIX = "|".join(map(re.escape, sorted(AUDIO_SUFFIXES)))
_NAMES_AUDIO = re.compile(rf"({_ANY_SUFFIX})\b", re.IGNORECASE)
_SWALLOWED_ROW = re.compile(rf"\n.*({_ANY_SUFFIX})[,;\t|]", re.IGNORECASE)


class Recording(NamedTuple):
    """`name` is the file as the manifest spells it, and `place` is where it does."""

    name: str
    path: Path
    transcript: str
    place: str


def read_manifests(patterns: str, flag: str, *, transcribed: bool = False) -> list[Recording]:
    """`read_manifest` for each of the comma list `patterns`, in order. Messages blame `flag`."""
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
    if header := find_header(path, text, [_FILE], [_TEXT]):
        if transcribed and _TEXT not in header.columns:
            raise UserError(f"{path} has no column {_TEXT}: add it.")
        for place, row in table_rows(path, text, header):
            if _SWALLOWED_ROW.search(row.get(_TEXT, "")):
                raise UserError(
                    f"{path}, {place} closes a quote from rows above: check the quotes."
                )
            name, others = row[_FILE], [cell for key, cell in row.items() if key != _FILE and cell]
            if _is_sum(path, name or others[0]):
                continue
            is_words = not others and not re.search(r"[/\\]|\.\w", name)
            if is_words and not _is_file(path, name):
                _log.warning("%s, %s: %s is taken for a heading.", path, place, excerpt(name))
            else:
                yield place, name, row.get(_TEXT, "")
        return
    yield from _list_entries(path, text, transcribed)


def _list_entries(path: Path, text: str, transcribed: bool) -> Iterator[tuple[str, str, str]]:
    """`_entries` for lines of a path, a tab and a transcript."""
    has_begun = False
    for number, line in enumerate(text.split("\n"), 1):
        name, tab, transcript = line.partition("\t")
        if _QUOTED.fullmatch(name.strip()):  # As a spreadsheet may save it.
            name, transcript = (_unquoted(cell.strip()) for cell in (name, transcript))
        name = name.strip()
        if not line.strip() or (is_comment(name) and not _is_file(path, name)):
            continue
        # Above the first clip, any line that names no file is a title or the columns' names.
        is_title = not has_begun and bool(name) and not _is_file(path, name)
        if (is_title and not _NAMES_AUDIO.search(line)) or _is_sum(path, name):
            continue
        has_begun = True
        if not tab and (transcribed or not _is_file(path, name)):
            raise UserError(
                f"{path}, line {number}: {excerpt(line)} is not a path, a tab and a transcript. "
                f"A table needs a header with the columns {_FILE} and {_TEXT}."
            )
        if _NAMES_AUDIO.search(transcript) and not _is_file(path, name):
            raise UserError(f"{path}, line {number} must have the path first, then the transcript.")
        if "\t" in transcript.strip():
            raise UserError(f"{path}, line {number} has more than a path and a transcript.")
        yield f"line {number}", name, transcript


def _is_file(manifest: Path, name: str) -> bool:
    """Whether `name` has a recording's suffix, or is there without one."""
    return Path(name).suffix.lower() in AUDIO_SUFFIXES or os.path.isfile(manifest.parent / name)


def _is_sum(manifest: Path, first_cell: str) -> bool:
    return is_total(first_cell) and not _is_file(manifest, first_cell)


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
    transcript = unicodedata.normalize("NFC", " ".join(transcript.split()))
    return Recording(name, path, transcript, place)
