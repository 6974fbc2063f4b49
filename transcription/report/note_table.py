"""Notes as a CSV file, and pitches and times as people write them."""

from __future__ import annotations

import os

import numpy as np

from estimator_trainer.data.files import atomic_write
from transcription.notes import Notes

__all__ = ["clock", "pitch_name", "save_notes_csv"]

_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")


def save_notes_csv(path: str | os.PathLike[str], notes: Notes) -> None:
    """Writes a row per note, in order of onset."""
    notes = notes.select(np.lexsort((notes.pitches, notes.onset_secs)))
    with atomic_write(path) as file:
        file.write(b"onset_secs,offset_secs,pitch,name,velocity\n")
        for onset, offset, pitch, velocity in zip(
            notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities, strict=True
        ):
            file.write(
                f"{onset:.4f},{offset:.4f},{pitch},{pitch_name(pitch)},{velocity}\n".encode()
            )


def pitch_name(pitch: int) -> str:
    """`C4` for MIDI 60."""
    return f"{_NAMES[pitch % 12]}{pitch // 12 - 1}"


def clock(secs: float) -> str:
    """`1:05` for 65 seconds."""
    minutes, rest = divmod(int(secs), 60)
    return f"{minutes}:{rest:02d}"
