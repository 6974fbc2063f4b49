"""Tables as people and spreadsheets save them, and ours written so that text stays text.

A table may have a title above its header, any of four separators, empty rows and `#` comments.
Column names match in any letter case, with spaces or hyphens for underscores.
"""

from __future__ import annotations

import csv
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write

__all__ = [
    "Header",
    "column_name",
    "find_header",
    "keyword",
    "read_text",
    "table_rows",
    "write_table",
]

_HEADER_WITHIN_LINES = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Header(NamedTuple):
    delimiter: str
    line: int
    columns: list[str]


def read_text(path: Path, max_megabytes: int) -> str:
    """A user's text file. File names in a legacy encoding pass through unharmed."""
    if path.stat().st_size > max_megabytes << 20:
        raise UserError(f"{path} is over the limit of {max_megabytes} MB: split it.")
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def find_header(
    path: Path, text: str, required: Sequence[str], optional: Sequence[str] = ()
) -> Header | None:
    """The first line that has every `required` column, split by the separator that gives most."""
    for number, line in enumerate(itertools.islice(io.StringIO(text), _HEADER_WITHIN_LINES), 1):
        found = []
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            columns = [column_name(cell) for cell in cells]
            if set(required) <= set(columns):
                found.append(Header(delimiter, number, columns))
        if found:
            header = max(found, key=lambda header: len(header.columns))
            for name in (*required, *optional):
                if header.columns.count(name) > 1:
                    raise UserError(f"{path} has two columns named {name}: remove one.")
            return header
    return None


def table_rows(path: Path, text: str, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, such as `line 3`, and its stripped cells by column."""
    delimiter, line, columns = header
    lines = itertools.islice(io.StringIO(text), line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            place, cells = f"line {line + reader.line_num}", [cell.strip() for cell in raw]
            if not any(cells) or (cells[0].startswith("#") and len(cells) < len(columns)):
                continue
            if any(cells[len(columns) :]):
                raise UserError(
                    f"{path}, {place} has more cells than the header: "
                    f"put quotes around any that holds {delimiter!r}."
                )
            if _repeats(cells, columns):  # Joined tables have several headers.
                continue
            yield place, dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue=""))
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line + reader.line_num} can't be read ({error}): check its quotes."
        ) from None


def write_table(path: str | os.PathLike[str], rows: Iterable[Sequence[str]]) -> None:
    """Writes a CSV file. A cell that a spreadsheet would run as a formula gets a leading `'`."""
    with (
        atomic_write(path) as raw,
        io.TextIOWrapper(raw, "utf-8", "surrogateescape", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(
            [f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell for cell in row]
            for row in rows
        )


def column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", keyword(text).strip("#' \ufeff"))


def keyword(text: str) -> str:
    """A word from a fixed set, without the ways in which people vary it."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").lower()


def _repeats(cells: Sequence[str], columns: Sequence[str]) -> bool:
    return all(column_name(cell) == name for cell, name in zip(cells, columns, strict=False))
