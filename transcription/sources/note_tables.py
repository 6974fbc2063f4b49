"""Tables of notes as performances: a row has an onset, an offset, a pitch and perhaps a velocity.

A header names the columns and their units, and may spell them as MAPS, basic-pitch and others do.
Without one, the columns are in that order and times are in seconds. Values that don't bear that out
are refused, never read another way. A JAMS file is read as the table of its note annotations.
"""

from __future__ import annotations

import functools
import io
import itertools
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.data.tables import (
    Header,
    find_header,
    is_comment,
    is_total,
    parse_number,
    read_text,
    split_line,
    table_rows,
)
from estimator_trainer.errors import UserError
from transcription.midi.performance import Pedal, Performance, check_limits
from transcription.notes import Notes, named_pitch
from transcription.sources.public import MUSICNET_COLUMNS, MUSICNET_RATE, published_columns

NOTE_TABLE_SUFFIXES = frozenset({".txt", ".tsv", ".csv", ".jams"})
MAX_TABLE_MEGABYTES = 64
# What MIDI prescribes for a keyboard that doesn't sense velocity.
_DEFAULT_VELOCITY = 64
_SEPARATORS = "\t;|, "
_SEARCHED_LINES, _SEARCHED_CHARACTERS = 100, 1 << 16
_COLUMNS_IN_ORDER = ["onset", "offset", "pitch", "velocity"]
_NAME_THE_COLUMNS = (
    "Name the columns in a header line, in their order: onset_secs or onset_ms, offset_secs or "
    "duration_secs, midi_pitch or hertz, and perhaps velocity. Columns of other names are ignored."
)
_UNIT = r"(time)?(in)?((?P<secs>s|secs?|seconds)|(?P<ms>ms|msecs?|millis|millisecs?|milliseconds))?"
# Each column's spellings, once all but letters and digits is taken out.
_SPELLINGS = {
    "onset": rf"(note)?(onset|start|begin|on|time){_UNIT}",
    "offset": rf"(note)?(offset|end|stop|off){_UNIT}",
    "duration": rf"(note)?(duration|length|dur){_UNIT}",
    "midi_pitch": r"midi(pitch|note)?(number)?|pitch(midi|number)|notenumber",
    "hertz": r"(frequency|freq|f0)(hz)?|(pitch)?(hz|hertz)",
    "pitch": r"pitch",
    "note": r"(note|pitch)name|note",
    "velocity": r"(midi)?(velocity|vel)",
}
_OTHER_UNITS = r"\b(ms|msecs?|millis\w*|ticks|frames|samples|beats|hz|hertz)\b"
# In order of preference.
_ONSET_COLUMNS = ("onset_secs", "onset_ms", "onset")
_END_COLUMNS = ("offset_secs", "offset_ms", "offset", "duration_secs", "duration_ms", "duration")
_PITCH_COLUMNS = ("midi_pitch", "pitch", "hertz", "note")
_UNITS_PER_SEC = {"": 1, "secs": 1, "ms": 1000, "samples": MUSICNET_RATE}
# If the median note is as long as this, times with no stated unit aren't seconds, or aren't times.
_IMPLAUSIBLE_SECS = 10
_LOWEST_PLAUSIBLE_PITCH = 12
_PITCH_NAME = re.compile(r"([A-Ga-g])([#♯b♭]?)(-?\d)")
# Audacity can follow a label with a line for its range of frequencies.
_AUDACITY_CONTINUATION = "\\"
_JAMS_NAMESPACES = {"note_midi": "midi_pitch", "note_hz": "hertz"}


class _Layout(NamedTuple):
    header: Header
    onset: str
    end: str
    pitch: str
    #: Whether nothing but their order says what the columns are.
    is_assumed: bool = False


def is_note_table(path: Path) -> bool:
    """Whether the file at `path` is meant as one, even if reading will refuse it. Lyrics aren't."""
    try:
        if _is_jams(path):
            text = read_text(path, MAX_TABLE_MEGABYTES)
            return any(f'"{namespace}"' in text for namespace in _JAMS_NAMESPACES)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return _layout(path, file.read(_SEARCHED_CHARACTERS)) is not None
    except (UserError, OSError):
        return True  # Reading it will report what is wrong.


def parse_note_table(path: Path, text: str) -> Performance:
    """The notes in `text`, which is the contents of `path`. They are taken to be as they sound."""
    if _is_jams(path):
        return _parse_jams(path, text)
    layout = _layout(path, text)
    if layout is None:
        raise UserError(f"{path} is not a table of notes. {_NAME_THE_COLUMNS}")
    if layout.header.delimiter == " ":  # Any run of blanks is one separator.
        text = text.replace("\t", " ")
    places, rows = [], []
    ms_columns = [column for column in (layout.onset, layout.end) if _unit(column) == "ms"]
    ms_cells: dict[str, str] = {}
    # basic-pitch gives its last column as many cells as a note has bends.
    ragged = "pitch_bend" in layout.header.columns
    for line, row in table_rows(path, text, layout.header, ragged=ragged, rename=_column):
        first_cell = next((cell for cell in row.values() if cell), "#")
        if is_total(first_cell) or is_comment(first_cell) or first_cell == _AUDACITY_CONTINUATION:
            continue
        place = f"{path}, {line}"
        onset, end = _secs(place, row, layout.onset), _secs(place, row, layout.end)
        offset = onset + end if layout.end.startswith("duration") else end
        velocity = _cell_number(place, row, "velocity") if row.get("velocity") else math.nan
        rows.append((onset, offset, _pitch(place, row, layout.pitch), velocity))
        places.append(place)
        ms_cells.update((row[column], place) for column in ms_columns)
        check_limits(str(path), len(rows), 0)
    onsets, offsets, pitches, velocities = np.array(rows, np.float64).reshape(-1, 4).T
    _check_thousands(ms_cells)
    if (is_wrong := (onsets < 0) | (offsets < onsets)).any():
        at = is_wrong.argmax()
        raise UserError(
            f"{places[at]}: a note can't last from {onsets[at]:g} to {offsets[at]:g} s. "
            + (_NAME_THE_COLUMNS if layout.is_assumed else "Correct it, or the header.")
        )
    _check_time_units(path, layout, offsets - onsets)
    if layout.is_assumed:
        _check_assumed_order(places, pitches, velocities)
    pitches_in_midi = _midi_pitches(places, pitches, layout.pitch)
    keys = Notes(onsets, offsets, pitches_in_midi, _midi_velocities(places, velocities))
    return _performance(path, keys)


def _performance(path: Path, keys: Notes) -> Performance:
    total_secs = float(keys.offset_secs.max(initial=0))
    check_limits(str(path), len(keys), total_secs)
    no_pedal = Pedal(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))
    instruments = np.zeros(len(keys), np.int64)
    return Performance(keys, instruments, np.zeros(len(keys), bool), no_pedal, total_secs)


def _is_jams(path: Path) -> bool:
    return path.suffix.lower() == ".jams"


def _parse_jams(path: Path, text: str) -> Performance:
    """GuitarSet has an annotation for each string, so all of one namespace are joined."""
    try:
        annotations = json.loads(text)["annotations"]
        namespaces = {annotation["namespace"] for annotation in annotations}
        namespace = next(name for name in _JAMS_NAMESPACES if name in namespaces)
        notes = [note for a in annotations if a["namespace"] == namespace for note in a["data"]]
        rows = np.array([(n["time"], n["duration"], n["value"]) for n in notes], np.float64)
        onsets, durations, values = rows.reshape(-1, 3).T
        if not (rows >= 0).all():
            raise ValueError
    except (LookupError, OverflowError, RecursionError, StopIteration, TypeError, ValueError):
        raise UserError(
            f"{path} is not a JAMS file of notes: it needs a note_midi or note_hz annotation, with "
            "a time, a duration and a value for each note."
        ) from None
    pitches = _midi_pitches([str(path)] * len(notes), values, _JAMS_NAMESPACES[namespace])
    velocities = np.full(len(notes), _DEFAULT_VELOCITY)
    return _performance(path, Notes(onsets, onsets + durations, pitches, velocities))


def _layout(path: Path, text: str) -> _Layout | None:
    """None if `text` has neither a header nor a row of a note."""
    lines = list(itertools.islice(io.StringIO(text), _SEARCHED_LINES))
    note_rows = ((number, _note_row(line)) for number, line in enumerate(lines))
    first, shape = next((found for found in note_rows if found[1]), (len(lines), None))
    above = lines[:first]
    required = _ONSET_COLUMNS, _END_COLUMNS, _PITCH_COLUMNS
    if header := find_header(path, "".join(above), required, ["velocity"], _SEPARATORS, _column):
        # NumPy's `savetxt` takes any header, so its separator need not be the rows'.
        if shape and header.delimiter not in lines[first]:
            header = header._replace(delimiter=shape[0])
        if set(map(_column, MUSICNET_COLUMNS.split(","))) <= set(header.columns):
            times = {"onset": "onset_samples", "offset": "offset_samples"}
            header = header._replace(columns=[times.get(name, name) for name in header.columns])
            return _Layout(header, times["onset"], times["offset"], "note")
        return _named_layout(header)
    if shape is None:
        return None
    separator, count = shape
    for number, line in enumerate(above, 1):
        # A short title is harmless. More may name other columns, or be a row with a bad cell.
        words = re.findall(rf"[^{_SEPARATORS}\r\n]+", line.lstrip("# "))
        names_a_unit = re.search(_OTHER_UNITS, line, re.IGNORECASE)
        if len(words) >= 3 or names_a_unit or (words and parse_number(words[0]) is not None):
            raise UserError(
                f"{path}, line {number}: {line.strip()[:60]!r} is neither a note nor a header that "
                f"we know. {_NAME_THE_COLUMNS}"
            )
    if known := published_columns(path):
        # URMP's cells may be several tabs apart.
        return _named_layout(Header(separator.expandtabs(1), first, known))
    if count > len(_COLUMNS_IN_ORDER):
        raise UserError(f"{path} has {count} columns and no header. {_NAME_THE_COLUMNS}")
    return _named_layout(Header(separator, first, _COLUMNS_IN_ORDER))._replace(is_assumed=True)


def _named_layout(header: Header) -> _Layout:
    def first_of(names: tuple[str, ...]) -> str:
        return next(name for name in names if name in header.columns)

    return _Layout(
        header, first_of(_ONSET_COLUMNS), first_of(_END_COLUMNS), first_of(_PITCH_COLUMNS)
    )


@functools.lru_cache(maxsize=4096)
def _column(name: str) -> str:
    """Our name for a column, which ends in `_secs` or `_ms` if it states that unit."""
    letters = re.sub(r"[\W_]", "", name)
    for column, spellings in _SPELLINGS.items():
        if found := re.fullmatch(spellings, letters):
            return "_".join([column, *(unit for unit, text in found.groupdict().items() if text)])
    return name


def _note_row(line: str) -> tuple[str, int] | None:
    """The separator and the number of cells, if `line` is three or more numbers or note names."""
    for separator in _SEPARATORS:
        cells = [cell.strip() for cell in split_line(line, separator) if cell.strip()]
        numbers = sum(parse_number(cell) is not None for cell in cells)
        names = sum(bool(_PITCH_NAME.fullmatch(cell)) for cell in cells)
        if numbers >= 2 and numbers + names == len(cells) >= 3:
            return separator, len(cells)
    return None


def _cell_number(place: str, row: Mapping[str, str], column: str) -> float:
    number = parse_number(row[column])
    if number is None:
        raise UserError(
            f"{place}: its {column} {row[column][:40]!r} is not a number. Correct it, or name the "
            "columns in a header."
        )
    return number


def _unit(column: str) -> str:
    return column.partition("_")[2]


def _secs(place: str, row: Mapping[str, str], column: str) -> float:
    number = _cell_number(place, row, column)
    if _unit(column) == "samples" and number % 1:
        raise UserError(
            f"{place}: MusicNet's times are whole samples, and {row[column][:40]!r} isn't. "
            "If they are seconds now, name their columns onset_secs and offset_secs."
        )
    return number / _UNITS_PER_SEC[_unit(column)]


def _pitch(place: str, row: Mapping[str, str], column: str) -> float:
    if column != "hertz" and (name := _PITCH_NAME.fullmatch(row[column])):
        return named_pitch(*name.groups())
    return _cell_number(place, row, column)


def _check_thousands(places_by_cell: Mapping[str, str]) -> None:
    """1.250 ms has a decimal mark only if another cell shows that, as 0.5 or 1250.000 does."""
    for mark, name in (",", "comma"), (".", "point"):
        cells = [cell for cell in places_by_cell if re.search(rf"[{mark}]\d+$", cell)]
        if cells and all(re.fullmatch(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}", cell) for cell in cells):
            raise UserError(
                f"{places_by_cell[cells[0]]}: the {name} in {cells[0]} may mark thousands or "
                "decimals: write whole milliseconds, with no separator."
            )


def _check_time_units(path: Path, layout: _Layout, lengths: NDArray[np.float64]) -> None:
    units = {_unit(layout.onset), _unit(layout.end)}
    if units == {"", "ms"}:
        raise UserError(f"{path} gives the unit of only one of its times. {_NAME_THE_COLUMNS}")
    if "" in units and len(lengths) and (median := np.median(lengths)) >= _IMPLAUSIBLE_SECS:
        raise UserError(
            f"{path}: its median note would last {median:g} s, so its times may not be an onset "
            f"and an offset in seconds. {_NAME_THE_COLUMNS}"
        )


def _check_assumed_order(
    places: list[str], pitches: NDArray[np.float64], velocities: NDArray[np.float64]
) -> None:
    for what, values, is_wrong in (
        ("pitch", pitches, pitches < _LOWEST_PLAUSIBLE_PITCH),
        ("velocity", velocities, (velocities < 1) | (velocities % 1 > 0)),
    ):
        if is_wrong.any():
            at = is_wrong.argmax()
            raise UserError(
                f"{places[at]}: {values[at]:g} may not be a {what}. {_NAME_THE_COLUMNS}"
            )


def _midi_pitches(places: list[str], values: NDArray[np.float64], column: str) -> NDArray[np.int64]:
    if column in ("pitch", "note") and (fractions := values % 1 > 0).any():
        # mir_eval's tables are in hertz, and don't say so. Above 127 they can be nothing else.
        if np.median(values) <= 127:
            at = fractions.argmax()
            raise UserError(
                f"{places[at]}: its pitch {values[at]:g} may be hertz or a MIDI number. "
                f"{_NAME_THE_COLUMNS}"
            )
        column = "hertz"
    pitches = 69 + 12 * np.log2(np.maximum(values, 1) / 440) if column == "hertz" else values
    return _in_midi_range(places, "pitch", pitches)


def _midi_velocities(places: list[str], values: NDArray[np.float64]) -> NDArray[np.int64]:
    given = values[~np.isnan(values)]
    if (given <= 1).all() and (given % 1).any():  # Fractions of the highest velocity.
        values = 127 * values
    velocities = _in_midi_range(places, "velocity", np.nan_to_num(values, nan=_DEFAULT_VELOCITY))
    return np.maximum(velocities, 1)  # In MIDI, a note-on of velocity 0 is a note-off.


def _in_midi_range(places: list[str], what: str, values: NDArray[np.float64]) -> NDArray[np.int64]:
    rounded = np.rint(values)
    if len(wrong := np.flatnonzero((rounded < 0) | (rounded > 127))):
        raise UserError(
            f"{places[wrong[0]]}: its {what} {values[wrong[0]]:g} is outside MIDI's 0 to 127. "
            "Correct it, or name the columns in a header, such as onset_secs,offset_secs,hertz."
        )
    return rounded.astype(np.int64)
