"""Reading pieces with their notation, in the format of docs/training/notation.md.

Positions and values are in quarter notes, and times in seconds. What is not known is NaN.
"""

from __future__ import annotations

import functools
import itertools
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.data.tables import find_header, parse_number, read_text, table_rows
from estimator_trainer.errors import UserError
from transcription.notation.written import LETTERS, Metre
from transcription.notes import Notes

Floats = NDArray[np.float64]
_Parser = Callable[[str], float | None]

_NOTES, _BEATS, _PEDAL = ".notes.csv", ".beats.csv", ".pedal.csv"
_MAX_MEGABYTES = 32
_METRE = re.compile(r"([1-9]\d?) ?/ ?(1|2|4|8|16|32)")
_SPELLING = re.compile(r"([A-G])([#♯]{0,3}|[b♭]{0,3})", re.IGNORECASE)
# A metre is read into a column of numbers as `numerator * _METRE_BASE + denominator`.
_METRE_BASE = 100


@dataclass(frozen=True, eq=False)
class Piece:
    """A score, a performance or both. Each table maps its columns' names to their values.

    `beats` has `numerator` and `denominator` for the metre. A `spelling` counts fifths from C.
    """

    source: str
    name: str
    notes: Mapping[str, Floats]
    beats: Mapping[str, Floats]
    pedal_secs: Floats

    @property
    def is_performed(self) -> bool:
        return bool(np.isfinite(self.notes["onset"]).all())

    def performance(self) -> Notes:
        """The notes as they were played. An unknown velocity is a middling one."""
        notes = self.notes
        pitches, velocities = np.nan_to_num([notes["pitch"], notes["velocity"]], nan=64).astype(int)
        return Notes(notes["onset"], notes["offset"], pitches, velocities, self.pedal_secs)

    @functools.cached_property
    def metres(self) -> list[Metre]:
        """One for each beat."""
        pairs = zip(self.beats["numerator"], self.beats["denominator"], strict=True)
        return [Metre(int(numerator), int(denominator)) for numerator, denominator in pairs]


def read_pieces(path: str | Path) -> Iterator[Piece]:
    """The pieces in a tar archive, or in a folder and the folders and archives below it."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    on_disk: dict[Path, Callable[[], str]] = {
        file: functools.partial(read_text, file, _MAX_MEGABYTES) for file in files
    }
    archives = (_members(file) for file in files if ".tar" in file.suffixes[-2:])
    count = 0
    for tables in itertools.chain([on_disk], archives):
        for file in sorted(tables):
            if file.name.endswith(_NOTES) and not file.name.startswith("."):
                count += 1
                yield _piece(file, tables)
    if not count:
        raise UserError(
            f"{path} has no NAME{_NOTES}. Name a folder or a tar archive of pieces, each with its "
            f"NAME{_BEATS}."
        )


def _members(path: Path) -> dict[Path, Callable[[], str]]:
    members: dict[Path, Callable[[], str]] = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".csv") and (file := archive.extractfile(member)):
                    if member.size > _MAX_MEGABYTES << 20:
                        raise UserError(f"{path}: {member.name} is over {_MAX_MEGABYTES} MB.")
                    text = functools.partial(file.read().decode, "utf-8-sig", "replace")
                    members[path / PurePath(member.name)] = text
    except (tarfile.TarError, EOFError):
        raise UserError(f"{path} is not a whole tar archive. Copy or pack it again.") from None
    return members


def _piece(file: Path, tables: Mapping[Path, Callable[[], str]]) -> Piece:
    name = file.name.removesuffix(_NOTES)
    beats_file, pedal_file = file.with_name(name + _BEATS), file.with_name(name + _PEDAL)
    if beats_file not in tables:
        raise UserError(f"{file} has no {beats_file.name} beside it. Add that, or remove both.")
    numbers = "onset", "offset", "velocity", "position", "value"
    optional: dict[str, _Parser] = dict.fromkeys(numbers, parse_number)
    optional |= {"staff": _whole(1, 9), "spelling": _spelling}
    notes = _table(file, tables[file](), {"pitch": _whole(0, 127)}, optional)
    beats = _table(
        beats_file,
        tables[beats_file](),
        {"position": parse_number, "beat": _whole(1, 99), "metre": _metre},
        {"time": parse_number, "key": _whole(-14, 14)},
    )
    beats["numerator"], beats["denominator"] = np.divmod(beats.pop("metre"), _METRE_BASE)
    pedal = np.zeros((0, 2))
    if pedal_file in tables:
        edges = dict.fromkeys(("down", "up"), parse_number)
        pedal = np.column_stack([*_table(pedal_file, tables[pedal_file](), edges, {}).values()])

    if len(beats["position"]) < 2 or (np.diff(beats["position"]) <= 0).any():
        raise UserError(f"{beats_file} needs two beats or more, in order of position.")
    if not np.isfinite(notes["position"]).any():
        raise UserError(f"{file} has no note with a position. Add them, or remove the piece.")
    is_timed = np.isfinite(notes["onset"]).any()
    for column in ("onset", "offset") if is_timed else ("position", "value"):
        if len(lacking := np.flatnonzero(np.isnan(notes[column]))):
            raise UserError(
                f"In {file}, note {lacking[0] + 1} has no {column}. Give every note of a "
                "performance an onset and an offset, and of a score a position and a value."
            )
    return Piece(file.parent.name, name, notes, beats, pedal)


def _table(
    path: Path, text: str, required: Mapping[str, _Parser], optional: Mapping[str, _Parser]
) -> dict[str, Floats]:
    header = find_header(path, text, list(required), list(optional))
    if header is None:
        raise UserError(f"{path} needs a header with the columns {', '.join(required)}.")
    rows = list(table_rows(path, text, header))
    columns = {}
    for name, parse in {**required, **optional}.items():
        cells = [row.get(name, "") for _, row in rows]
        parsed = {cell: parse(cell) for cell in set(cells)}
        if name in optional:
            parsed[""] = np.nan
        values = [parsed[cell] for cell in cells]
        if None in parsed.values():
            place, row = rows[values.index(None)]
            raise UserError(f"{path}, {place}: {row[name]!r} is no {name}. Correct it.")
        columns[name] = np.array(values, np.float64)
    return columns


def _whole(lowest: int, highest: int) -> _Parser:
    def parse(cell: str) -> float | None:
        number = parse_number(cell)
        return number if number in range(lowest, highest + 1) else None

    return parse


def _metre(cell: str) -> float | None:
    match = _METRE.fullmatch(cell)
    return int(match[1]) * _METRE_BASE + int(match[2]) if match else None


def _spelling(cell: str) -> float | None:
    if not (match := _SPELLING.fullmatch(cell)):
        return None
    sharps = len(match[2]) * (1 if match[2][:1] in "#♯" else -1)
    return LETTERS.index(match[1].upper()) - 1 + 7 * sharps
