"""Tables of pieces in the manner of MAESTRO and E-GMD, as CSV or JSON.

The columns that count are `audio_filename`, `midi_filename` and, optionally, `split`.
"""

from __future__ import annotations

import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.errors import UserError

__all__ = ["MAX_METADATA_BYTES", "METADATA_SUFFIXES", "Row", "read_metadata", "split_name"]

METADATA_SUFFIXES = frozenset({".csv", ".tsv", ".json"})
MAX_METADATA_BYTES = 64 << 20
_AUDIO, _MIDI, _SPLIT = "audio_filename", "midi_filename", "split"
_HEADER_WITHIN_LINES = 100
_SPLIT_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(["val", "valid", "dev", "eval"], "validation"),
}


class Row(NamedTuple):
    """File names as the table has them, but with forward slashes. Any cell may be empty."""

    place: str
    audio: str
    midi: str
    #: In lower case, or None if the table has no such column.
    split: str | None


def split_name(text: str) -> str:
    """`train`, `validation` or `test` for their usual spellings."""
    return _SPLIT_NAMES.get(_keyword(text), _keyword(text))


def read_metadata(path: Path) -> list[Row]:
    """The rows that name a file."""
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_METADATA_BYTES >> 20} MB: split it.")
    # Titles in a legacy encoding pass through unharmed, as do file names in it.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    records = _json_records(path, text) if path.suffix.lower() == ".json" else _records(path, text)
    rows = []
    for place, record in records:
        audio, midi = (_cell(record.get(n)).replace("\\", "/") for n in (_AUDIO, _MIDI))
        split = _keyword(_cell(record[_SPLIT])) if _SPLIT in record else None
        if (audio or midi) and _column(audio) != _AUDIO:  # Joined tables repeat the header.
            rows.append(Row(f"{path}, {place}", audio, midi, split))
    if not rows:
        raise UserError(f"{path} lists no pieces: it needs rows with {_AUDIO} and {_MIDI}.")
    return rows


def _records(path: Path, text: str) -> Iterator[tuple[str, dict[str, object]]]:
    delimiter, line, columns = _header(path, text)
    lines = itertools.islice(io.StringIO(text), line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"line {line + reader.line_num}"
            if not cells or (cells[0].startswith("#") and len(cells) < len(columns)):
                continue
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise UserError(
                    f"{path}, {place} has more cells than the header: "
                    f"put quotes around any that holds {delimiter!r}."
                )
            yield place, dict(itertools.zip_longest(columns, cells[: len(columns)]))
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line + reader.line_num} can't be read ({error}): check its quotes."
        ) from None


def _header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line number, and its columns."""
    for number, line in enumerate(itertools.islice(io.StringIO(text), _HEADER_WITHIN_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            columns = [_column(cell) for cell in cells]
            if _AUDIO in columns and _MIDI in columns:
                for name in (_AUDIO, _MIDI, _SPLIT):
                    if columns.count(name) > 1:
                        raise UserError(f"{path} has two columns named {name}: remove one.")
                return delimiter, number, columns
    raise UserError(
        f"{path} has no header with the columns {_AUDIO} and {_MIDI}: "
        "add one, and save the table as CSV in UTF-8."
    )


def _json_records(path: Path, text: str) -> Iterator[tuple[str, dict[str, object]]]:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON in UTF-8 ({error}): correct it.") from None
    if isinstance(table, dict) and all(isinstance(column, dict) for column in table.values()):
        # MAESTRO v3 is by column: {column: {row: value}}.
        columns = {_column(name): column for name, column in table.items()}
        used = [name for name in (_AUDIO, _MIDI, _SPLIT) if name in columns]
        keys = dict.fromkeys(key for name in used for key in columns[name])
        table = [{name: columns[name].get(key) for name in used} for key in keys]
    if not isinstance(table, list) or not all(isinstance(record, dict) for record in table):
        raise UserError(f"{path} must be a list of objects with {_AUDIO} and {_MIDI}.")
    for number, record in enumerate(table, 1):
        yield f"entry {number}", {_column(name): value for name, value in record.items()}


def _column(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", _keyword(name).strip("#' "))


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").lower()


def _cell(value: object) -> str:
    return "" if value is None else str(value).strip()
