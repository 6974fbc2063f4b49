"""Tables as people and spreadsheets save them, and ours written so that text stays text.

A table may have a title above its header, any of four separators, empty rows and `#` comments.
Column names match in any letter case, with spaces or hyphens for underscores.
"""

import contextlib
import csv
import io
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write

__all__ = [
    "Header",
    "column_name",
    "find_header",
    "is_comment",
    "is_total",
    "keyword",
    "parse_number",
    "parse_secs",
    "read_text",
    "split_line",
    "table_rows",
    "write_table",
]

_HEADER_WITHIN_LINES = 100
_LONGEST_HEADER = 10_000
_CLOCK = re.compile(r"(?:[0-9]{1,4}:){1,2}[0-5]?[0-9](?:\.[0-9]*)?")
_DECIMAL_COMMA = re.compile(r",(?=[0-9]{1,2}\b)")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# What a reader may take for the end of a cell, in any locale.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# Such as #DIV/0! and #N/A, or in other languages #¡VALOR! and #NV.
_SPREADSHEET_ERROR = re.compile(r"#[^\sa-z]+[!?]|#N/?[A-Z]")
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|count|average|mean)\b[^./\\]*")


class Header(NamedTuple):
    """`line` is the header's own number, and so how many lines lie above the rows."""

    delimiter: str
    line: int
    columns: list[str]


def read_text(path: Path, max_megabytes: int) -> str:
    """The user's text file at `path`, which is refused if it is over `max_megabytes`.

    It is read as UTF-8, but file names in a legacy encoding pass through unharmed.
    """
    if path.stat().st_size > max_megabytes << 20:
        raise UserError(f"{path} is over the limit of {max_megabytes} MB: split it.")
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise UserError(f"{path} is not text in UTF-8 (UTF-16, perhaps): save it as UTF-8.")
    return text


def find_header(
    path: Path,
    text: str,
    required: Sequence[str | tuple[str, ...]],
    optional: Sequence[str] = (),
    delimiters: str = ",;\t|",
    rename: Callable[[str], str] = str,
) -> Header | None:
    """The first line of `text` that is a header, if any.

    Args:
        path: What messages call the table.
        text: Its contents.
        required: The columns that make a line a header, as `column_name` spells them. Of a tuple,
            any one will do.
        optional: Other columns that will be read, and so may not be there twice.
        delimiters: Those to try. The one that gives most columns is taken, and a space only if no
            other will do.
        rename: Gives our name for a column that has several spellings.
    """
    choices = [(names,) if isinstance(names, str) else names for names in required]
    for number, line in enumerate(itertools.islice(io.StringIO(text), _HEADER_WITHIN_LINES), 1):
        found = []
        for delimiter in delimiters:
            cells = split_line(line.lstrip("# ") if delimiter == " " else line, delimiter)
            columns = [rename(column_name(cell)) for cell in cells]
            if not any(set(columns).isdisjoint(names) for names in choices):
                found.append(Header(delimiter, number, columns))
        if found:
            header = max(found, key=lambda header: (header.delimiter != " ", len(header.columns)))
            for name in itertools.chain(*choices, optional):
                if header.columns.count(name) > 1:
                    raise UserError(f"{path} has two columns named {name}: remove one.")
            return header
    return None


def table_rows(
    path: Path,
    text: str,
    header: Header,
    *,
    ragged: bool = False,
    rename: Callable[[str], str] = str,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, such as `line 3`, and its stripped cells by column.

    Args:
        path: What messages call the table.
        text: Its contents.
        header: What `find_header` found in it.
        ragged: Whether cells past the last column are ignored. Otherwise they are an error.
        rename: As it was given to `find_header`.
    """
    delimiter, line, columns = header
    lines = itertools.islice(io.StringIO(text), line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            place, cells = f"line {line + reader.line_num}", [cell.strip() for cell in raw]
            is_full = len(cells) == len(columns) and all(cells[-1:])
            if not any(cells) or (is_comment(cells[0]) and not is_full):
                continue
            if not ragged and any(cells[len(columns) :]):
                raise UserError(
                    f"{path}, {place} has more cells than the header: "
                    f"name every column, and put quotes around any cell that holds {delimiter!r}."
                )
            names = (rename(column_name(cell)) for cell in cells)
            if all(map(str.__eq__, names, columns)):  # Joined tables have several headers.
                continue
            yield place, dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue=""))
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line + reader.line_num} can't be read ({error}): check its quotes."
        ) from None


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one `line` of a table, or of the start of a very long one."""
    return next(
        csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True), []
    )


def is_comment(cell: str) -> bool:
    """Whether a row that starts with `cell` is a comment, or the fence around pasted text."""
    return cell.startswith(("#", "```")) and not _SPREADSHEET_ERROR.fullmatch(cell)


def parse_number(cell: str) -> float | None:
    """The finite number in `cell`, with a decimal point or comma. Of both, the last is decimal."""
    text = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", cell)).replace("\N{MINUS SIGN}", "-")
    if text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text.replace(",", ""))):
            return number
    return None


def parse_secs(name: str, value: object) -> float:
    """The `value` of the option `name`, which is seconds or a time such as 1:30."""
    text = str(value).strip()
    if _CLOCK.fullmatch(text):
        parts = reversed(text.split(":"))
        return sum(float(part) * 60**place for place, part in enumerate(parts))
    try:
        return float(re.sub(r"(?<=[0-9]) ?s(ecs?)?$", "", _DECIMAL_COMMA.sub(".", text)))
    except ValueError:
        raise UserError(
            f"{name}={value} must be seconds or a time, such as 90.5 or 1:30."
        ) from None


def is_total(cell: str) -> bool:
    """Whether `cell` is the label of a row that sums the others up, such as `Total: 3 clips`."""
    return bool(_TOTAL.fullmatch(re.sub(r"(?<=\d)\.(?=\d)", "", keyword(cell))))


def write_table(path: str | os.PathLike[str], rows: Iterable[Sequence[str]]) -> None:
    """Writes `rows` to `path` as CSV. A cell that would run as a formula gets a leading `'`."""
    with atomic_write(path) as file:
        for row in rows:
            line = ",".join(map(_written_cell, row)) + "\n"
            file.write(line.encode(errors="surrogateescape"))


def column_name(text: str) -> str:
    """A header's cell in lower case, with underscores between its words."""
    return re.sub(r"[\s_-]+", "_", keyword(text).strip("#' \ufeff"))


def keyword(text: str) -> str:
    """A word from a fixed set, without the ways in which people vary it."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").lower()


def _written_cell(cell: str) -> str:
    """Python's own writer would leave a carriage return unquoted, which splits the row."""
    if cell.lstrip(" ").startswith(_FORMULA_STARTS):
        cell = f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
