"""Notes as a CSV file, and pitches and times as people write them."""

from __future__ import annotations

import os

import numpy as np

from estimator_trainer.data.tables import write_table
from transcription.data.bends import curves_of
from transcription.notes import Notes

__all__ = ["clock", "pitch_name", "save_notes_csv"]

_COLUMNS = ("onset_secs", "offset_secs", "pitch", "name", "velocity")
_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")


def save_notes_csv(path: str | os.PathLike[str], notes: Notes) -> None:
    """Writes `notes` to `path`, a row for each in order of onset. Such a file can be a label."""
    notes = notes.select(np.lexsort((notes.pitches, notes.onset_secs)))
    values = zip(notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities, strict=True)
    rows: list[tuple[str, ...]] = [
        (f"{onset:.4f}", f"{offset:.4f}", str(pitch), pitch_name(pitch), str(velocity))
        for onset, offset, pitch, velocity in values
    ]
    header: tuple[str, ...] = _COLUMNS
    if (curves := curves_of(notes)) is not None:
        header += ("bend_cents",)
        cells = (str([round(cents) for cents in curve.tolist()]) for curve in curves)
        rows = [(*row, cell) for row, cell in zip(rows, cells, strict=True)]
    write_table(path, [header, *rows])


def pitch_name(pitch: int) -> str:
    """`C4` for MIDI 60."""
    return f"{_NAMES[pitch % 12]}{pitch // 12 - 1}"


def clock(secs: float) -> str:
    """`1:05` for 65 seconds."""
    minutes, rest = divmod(int(secs), 60)
    return f"{minutes}:{rest:02d}"
