"""Notes as a CSV file, and pitches and times as people write them."""

from __future__ import annotations

import codecs
import csv
import os
from collections.abc import Iterable

import numpy as np

from transcription.midi.origin import Origin, fill_checksum, notes_hash, result_file
from transcription.notes import Notes, curves_of

_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")


def save_notes_csv(
    path: str | os.PathLike[str], notes: Notes, origin: Origin | None = None
) -> None:
    """Writes `notes` to `path`, a row for each in order of onset.

    `origin` marks the file as a result. It is the name of a last, empty column: a comment line
    would trip most readers of CSV, and a cell would be missing from a table of no notes.
    """
    notes = notes.select(np.lexsort((notes.pitches, notes.onset_secs)))
    onsets, offsets = notes.onset_secs.round(4), notes.offset_secs.round(4)
    columns: dict[str, Iterable[object]] = {
        "onset_secs": (f"{secs:.4f}" for secs in onsets),
        "offset_secs": (f"{secs:.4f}" for secs in offsets),
        "pitch": notes.pitches,
        "name": map(pitch_name, notes.pitches),
        "velocity": notes.velocities,
    }
    if notes.parts is not None:
        columns["part"] = notes.parts
    if (curves := curves_of(notes)) is not None:
        columns["bend_cents"] = (np.rint(curve).astype(int).tolist() for curve in curves)
    if origin is not None:
        written = Notes(onsets, offsets, notes.pitches, notes.velocities)
        columns[origin._replace(notes=notes_hash(written)).text()] = [""] * len(notes)
    with result_file(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
        if origin is not None:
            fill_checksum(file)


def pitch_name(pitch: int) -> str:
    """`C4` for MIDI 60."""
    return f"{_NAMES[pitch % 12]}{pitch // 12 - 1}"


def clock(secs: float) -> str:
    """`1:05` for 65 seconds."""
    minutes, rest = divmod(int(secs), 60)
    return f"{minutes}:{rest:02d}"
