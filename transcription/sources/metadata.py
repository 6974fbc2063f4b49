"""Tables of pieces in the manner of MAESTRO and E-GMD, as CSV or JSON.

The columns that count are `audio_filename`, `midi_filename` and, optionally, `split`. The file
under `midi_filename` may be a table of notes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.data.tables import (
    column_name,
    find_header,
    is_total,
    keyword,
    read_text,
    table_rows,
)
from estimator_trainer.errors import UserError

METADATA_SUFFIXES = frozenset({".csv", ".tsv", ".json"})
_MAX_MEGABYTES = 64
_AUDIO, _MIDI, _SPLIT = "audio_filename", "midi_filename", "split"
_SUFFIX = re.compile(r"\.\w*[^\W\d]\w*$")
_SPLIT_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(["val", "valid", "dev", "eval"], "validation"),
}


class MetadataRow(NamedTuple):
    """File names as the table has them, but with forward slashes. Any cell may be empty."""

    place: str
    audio: str
    midi: str
    #: In lower case, or None if the table has no such column.
    split: str | None


def split_name(text: str) -> str:
    """`train`, `validation` or `test` for their usual spellings."""
    return _SPLIT_NAMES.get(keyword(text), keyword(text))


def read_metadata(path: Path) -> list[MetadataRow]:
    """The rows that name a file."""
    text = read_text(path, _MAX_MEGABYTES)
    records = _json_records(path, text) if path.suffix.lower() == ".json" else _records(path, text)
    rows = []
    for place, record in records:
        audio, midi = (_cell(record.get(n)).replace("\\", "/") for n in (_AUDIO, _MIDI))
        split = keyword(_cell(record[_SPLIT])) if _SPLIT in record else None
        names = [name for name in (audio, midi) if name]
        has_file = any(_SUFFIX.search(name) for name in names)
        is_sum = not has_file and any(is_total(_cell(cell)) for cell in record.values())
        if names and not is_sum:
            rows.append(MetadataRow(f"{path}, {place}", audio, midi, split))
    if not rows:
        raise UserError(f"{path} lists no pieces: it needs rows with {_AUDIO} and {_MIDI}.")
    return rows


def _records(path: Path, text: str) -> Iterator[tuple[str, Mapping[str, object]]]:
    header = find_header(path, text, (_AUDIO, _MIDI), (_SPLIT,))
    if header is None:
        raise UserError(
            f"{path} has no header with the columns {_AUDIO} and {_MIDI}: "
            "add one, and save the table as CSV in UTF-8."
        )
    return table_rows(path, text, header)


def _json_records(path: Path, text: str) -> Iterator[tuple[str, Mapping[str, object]]]:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON in UTF-8 ({error}): correct it.") from None
    if isinstance(table, dict) and all(isinstance(column, dict) for column in table.values()):
        # MAESTRO v3 is by column: {column: {row: value}}.
        columns = {column_name(name): column for name, column in table.items()}
        used = [name for name in (_AUDIO, _MIDI, _SPLIT) if name in columns]
        keys = dict.fromkeys(key for name in used for key in columns[name])
        table = [{name: columns[name].get(key) for name in used} for key in keys]
    if not isinstance(table, list) or not all(isinstance(record, dict) for record in table):
        raise UserError(f"{path} must be a list of objects with {_AUDIO} and {_MIDI}.")
    for number, record in enumerate(table, 1):
        yield f"entry {number}", {column_name(name): value for name, value in record.items()}


def _cell(value: object) -> str:
    return "" if value is None else str(value).strip()
