"""Tables of notes as performances: a row has an onset, an offset, a pitch and perhaps a velocity.

The header may spell its columns as MAPS, basic-pitch and others do. Without one, they are taken in
that order. Times are in seconds, unless the header says `ms`.
"""

from __future__ import annotations

import functools
import io
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.data.tables import (
    Header,
    find_header,
    is_comment,
    is_total,
    parse_number,
    split_line,
    table_rows,
)
from estimator_trainer.errors import UserError
from transcription.data.performance import Pedal, Performance, check_limits
from transcription.notes import Notes

__all__ = ["NOTE_TABLE_SUFFIXES", "is_note_table", "parse_note_table"]

NOTE_TABLE_SUFFIXES = frozenset({".txt", ".tsv", ".csv"})
# What MIDI prescribes for a keyboard that doesn't sense touch.
_DEFAULT_VELOCITY = 64
_SEPARATORS = "\t;|, "
_SEARCHED_LINES, _SEARCHED_CHARACTERS = 100, 1 << 16
_COLUMNS_IN_ORDER = ["onset", "offset", "pitch", "velocity"]
_TIME = r"(time)?(in)?(s|secs?|seconds|ms|millis|milliseconds)?"
# Each column's spellings, once all but letters and digits is taken out.
_SPELLINGS = {
    "onset": rf"(note)?(onset|start|begin|on){_TIME}|{_TIME}",
    "offset": rf"(note)?(offset|end|stop|off){_TIME}",
    "duration": rf"(note)?(duration|length|dur){_TIME}",
    "pitch": r"(midi)?pitch(midi|number)?|midi(note)?(number)?|notenumber",
    "note": r"(note|key)(name)?",
    "hertz": r"(frequency|freq|f0)(hz)?|(pitch)?hz",
    "velocity": r"(midi)?(velocity|vel)",
}
_ONSET_COLUMNS = ("onset", "onset_ms")
_END_COLUMNS = ("offset", "offset_ms", "duration", "duration_ms")
_PITCH_COLUMNS = ("pitch", "note", "hertz")
_PITCH_NAME = re.compile(r"([A-Ga-g])([#♯b♭]?)(-?\d)")
_SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "b": -1, "♭": -1}


def is_note_table(path: Path) -> bool:
    """Whether the start of the file at `path` looks like one, and not like lyrics or a read-me."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return _layout(path, file.read(_SEARCHED_CHARACTERS)) is not None
    except (UserError, OSError):
        return True  # Reading it will tell what is wrong.


def parse_note_table(path: Path, text: str) -> Performance:
    """The notes in `text`, which is the contents of `path`. They are taken to be as they sound."""
    header = _layout(path, text)
    if header is None:
        raise UserError(
            f"{path} is not a table of notes: give it a header with the columns onset, offset and "
            "pitch, and perhaps velocity."
        )
    onset_column, end_column, pitch_column = (
        next(column for column in columns if column in header.columns)
        for columns in (_ONSET_COLUMNS, _END_COLUMNS, _PITCH_COLUMNS)
    )
    places, rows = [], []
    # basic-pitch gives its last column as many cells as a note has bends.
    ragged = "pitch_bend" in header.columns
    for line, row in table_rows(path, text, header, ragged=ragged, rename=_column):
        first_cell = next(cell for cell in row.values() if cell)
        if is_total(first_cell) or is_comment(first_cell):
            continue
        place = f"{path}, {line}"
        onset, end = _secs(place, row, onset_column), _secs(place, row, end_column)
        offset = onset + end if end_column.startswith("duration") else end
        if not 0 <= onset <= offset:
            raise UserError(f"{place}: a note can't last from {onset:g} to {offset:g} s.")
        velocity = _cell_number(place, row, "velocity") if row.get("velocity") else math.nan
        rows.append((onset, offset, _pitch(place, row, pitch_column), velocity))
        places.append(place)
        check_limits(str(path), len(rows), offset)
    onsets, offsets, pitches, velocities = np.array(rows, np.float64).reshape(-1, 4).T
    keys = Notes(
        onsets,
        offsets,
        _midi_pitches(places, pitches, in_hertz=pitch_column == "hertz"),
        _midi_velocities(places, velocities),
    )
    no_pedal = Pedal(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))
    instruments = np.zeros(len(keys), np.int64)
    total_secs = float(offsets.max(initial=0))
    return Performance(keys, instruments, np.zeros(len(keys), bool), no_pedal, total_secs)


def _layout(path: Path, text: str) -> Header | None:
    """The table's header, or one that stands for it if it has none."""
    lines = list(itertools.islice(io.StringIO(text), _SEARCHED_LINES))
    numeric_rows = ((number, _numeric_row(line)) for number, line in enumerate(lines))
    first, shape = next((found for found in numeric_rows if found[1]), (len(lines), None))
    above = lines[:first]
    for required in itertools.product(_ONSET_COLUMNS, _END_COLUMNS, _PITCH_COLUMNS):
        if header := find_header(
            path, "".join(above), required, ["velocity"], _SEPARATORS, _column
        ):
            # NumPy's `savetxt` takes any header, so its separator need not be the rows'.
            if shape and header.delimiter not in lines[first]:
                return header._replace(delimiter=shape[0])
            return header
    if shape is None:
        return None
    separator, count = shape
    # Under a header that we don't understand, the columns' order would be a guess.
    is_headed = any(
        len(_filled_cells(line, separator)) == count and not line.startswith("#") for line in above
    )
    if is_headed or count > len(_COLUMNS_IN_ORDER):
        return None
    return Header(separator, first, _COLUMNS_IN_ORDER)


@functools.lru_cache(maxsize=4096)
def _column(name: str) -> str:
    """Our name for a column. One of times in milliseconds ends in `_ms`."""
    letters = re.sub(r"[\W_]", "", name)
    for column, spellings in _SPELLINGS.items():
        if len(letters) > 2 and re.fullmatch(spellings, letters):
            return f"{column}_ms" if re.search(r"ms$|millis", letters) else column
    return "hertz" if letters in ("f0", "hz") else name


def _filled_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split_line(line, separator) if cell.strip()]


def _numeric_row(line: str) -> tuple[str, int] | None:
    """The separator and the number of cells, if `line` is three numbers or more."""
    for separator in _SEPARATORS:
        cells = _filled_cells(line, separator)
        if len(cells) >= 3 and all(parse_number(cell) is not None for cell in cells):
            return separator, len(cells)
    return None


def _cell_number(place: str, row: Mapping[str, str], column: str) -> float:
    number = parse_number(row[column])
    if number is None:
        raise UserError(f"{place}: its {column} {row[column][:40]!r} is not a number: correct it.")
    return number


def _secs(place: str, row: Mapping[str, str], column: str) -> float:
    if not column.endswith("_ms"):
        return _cell_number(place, row, column)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", row[column]):
        raise UserError(f"{place}: the comma in {row[column]} may be a decimal one: remove it.")
    return _cell_number(place, row, column) / 1000


def _pitch(place: str, row: Mapping[str, str], column: str) -> float:
    if name := _PITCH_NAME.fullmatch(row[column]):
        letter, accidental, octave = name.groups()
        return 12 * (int(octave) + 1) + _SEMITONES[letter.upper()] + _ACCIDENTALS[accidental]
    return _cell_number(place, row, column)


def _midi_pitches(
    places: list[str], values: NDArray[np.float64], *, in_hertz: bool
) -> NDArray[np.int64]:
    # MIREX's and mir_eval's tables have no header to say that they are in hertz.
    if len(values) and np.median(values) > 127 and (values % 1).any():
        in_hertz = True
    pitches = 69 + 12 * np.log2(np.maximum(values, 1) / 440) if in_hertz else values
    return _in_midi_range(places, "pitch", pitches)


def _midi_velocities(places: list[str], values: NDArray[np.float64]) -> NDArray[np.int64]:
    given = values[~np.isnan(values)]
    if (given <= 1).all() and (given % 1).any():  # Shares of the loudest possible.
        values = 127 * values
    velocities = _in_midi_range(places, "velocity", np.nan_to_num(values, nan=_DEFAULT_VELOCITY))
    return np.maximum(velocities, 1)  # In MIDI, a strike of velocity 0 is a release.


def _in_midi_range(places: list[str], what: str, values: NDArray[np.float64]) -> NDArray[np.int64]:
    rounded = np.rint(values)
    if len(wrong := np.flatnonzero((rounded < 0) | (rounded > 127))):
        raise UserError(
            f"{places[wrong[0]]}: its {what} {values[wrong[0]]:g} is outside MIDI's 0 to 127: "
            "correct it, or name the columns in a header."
        )
    return rounded.astype(np.int64)
