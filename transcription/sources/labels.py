"""A recording's true notes: read from MIDI or from a table, and cleared of what wasn't played."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.data.tables import read_text
from estimator_trainer.errors import UserError
from transcription.midi.performance import Performance
from transcription.midi.reader import MIDI_SUFFIXES, MidiFile
from transcription.sources.note_tables import (
    MAX_TABLE_MEGABYTES,
    NOTE_TABLE_SUFFIXES,
    parse_note_table,
)
from transcription.sources.public import is_slakh_stem

LABEL_SUFFIXES = MIDI_SUFFIXES | NOTE_TABLE_SUFFIXES
# No key can be struck twice within this time.
_DOUBLE_SECS = 0.002
_LATE_NOTE_SECS = 1.0
_BASS_PROGRAMS = range(32, 40)


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is named as a table of notes is. Labels of any other name are MIDI."""
    return Path(path).suffix.lower() in NOTE_TABLE_SUFFIXES


def label_stem(path: Path) -> str:
    """The stem of the recording that `path` is about: `a` for `a.mid` and for `a.notes.csv`."""
    has_our_ending = is_table(path) and path.stem.lower().endswith(".notes")
    return Path(path.stem).stem if has_our_ending else path.stem


def read_labels(path: str | os.PathLike[str]) -> Performance:
    """Every note of the MIDI file or the table of notes (.txt, .tsv, .csv, .jams) at `path`."""
    if not is_table(path):
        midi = MidiFile.read(path)
        performance = midi.performance()
        if is_slakh_stem(Path(path)) and any(p in _BASS_PROGRAMS for p in midi.programs.values()):
            keys = performance.keys
            pitches = np.where(performance.is_drum, keys.pitches, np.maximum(keys.pitches - 12, 0))
            return dataclasses.replace(performance, keys=dataclasses.replace(keys, pitches=pitches))
        return performance
    try:
        return parse_note_table(Path(path), read_text(Path(path), MAX_TABLE_MEGABYTES))
    except OSError as error:
        raise UserError(f"{os.fspath(path)} can't be read: {error.strerror}.") from None


def clean_labels(performance: Performance, *, drums: bool) -> tuple[Performance, list[str]]:
    """The notes to learn and to score against, and a sentence for each kind that was taken out.

    Args:
        performance: All that the labels hold.
        drums: Whether the task is drums. If not, notes on the drum channel are left out.
    """
    changes = []
    if not drums and (count := int(performance.is_drum.sum())):
        performance = performance.select(~performance.is_drum)
        changes.append(f"{count} notes on the drum channel are left out.")
    is_double = _doubles(performance)
    if count := int(is_double.sum()):
        performance = performance.select(~is_double)
        changes.append(f"{count} doubled notes are merged.")
    return performance, changes


def late_notes_fault(performance: Performance, audio_secs: float) -> str | None:
    """A sentence, if the recording is too short for its notes."""
    onsets = performance.keys.onset_secs
    count = int((onsets > audio_secs + _LATE_NOTE_SECS).sum())
    return (
        f"{count} notes start after the audio has ended, at {audio_secs:.1f} s." if count else None
    )


def _doubles(performance: Performance) -> NDArray[np.bool_]:
    """Of the notes that strike one key at one time, all but the one that sounds longest."""
    keys, pedal = performance.keys, performance.pedal
    order = np.lexsort((keys.onset_secs, keys.pitches))
    repeats = (np.diff(keys.pitches[order]) == 0) & (np.diff(keys.onset_secs[order]) < _DOUBLE_SECS)
    if not repeats.any():
        return np.zeros(len(keys), bool)
    strikes = np.empty(len(keys), np.int64)
    strikes[order] = np.r_[0, np.cumsum(~repeats)]
    has_pedal = np.isin(performance.instruments, pedal.instruments[pedal.is_down])
    best_first = np.lexsort((-keys.offset_secs, ~has_pedal, strikes))
    is_double = np.empty(len(keys), bool)
    is_double[best_first] = np.r_[False, np.diff(strikes[best_first]) == 0]
    return is_double
