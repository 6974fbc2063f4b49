"""Label files, MIDI or tables of notes, and the pair that one forms with its recording."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path

import numpy as np

from estimator_trainer.data.tables import read_text
from estimator_trainer.errors import UserError
from transcription.midi.origin import is_result, notes_hash, read_origin
from transcription.midi.performance import Performance
from transcription.midi.reader import MIDI_SUFFIXES, MidiFile, is_midi
from transcription.notes import within
from transcription.sources.note_tables import (
    MAX_TABLE_MEGABYTES,
    NOTE_TABLE_SUFFIXES,
    parse_note_table,
)
from transcription.sources.piece import Piece
from transcription.sources.public import is_slakh_stem

LABEL_SUFFIXES = MIDI_SUFFIXES | NOTE_TABLE_SUFFIXES
MUSICXML_SUFFIXES = frozenset({".musicxml", ".mxl", ".xml"})
#: `a.aligned.mid` is the score of `a.wav` at its times.
ALIGNED_TAG = "aligned"
_ALIGNED_ENDING = re.compile(rf"(\.{ALIGNED_TAG}\d*)+$")
# Labels are in time if they have these shares of an aligned score's onsets, within these seconds.
# The second allows for slow attacks, but not for drift.
_IN_TIME = (0.5, 0.06), (0.9, 0.2)
_BASS_PROGRAMS = range(32, 40)


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is named as a table of notes is. Labels of any other name are MIDI."""
    return Path(path).suffix.lower() in NOTE_TABLE_SUFFIXES


def label_stem(path: Path) -> str:
    """The stem of the recording that `path` is about: `a` for `a.mid` and for `a.notes.csv`."""
    has_our_ending = is_table(path) and path.stem.lower().endswith(".notes")
    return Path(path.stem).stem if has_our_ending else path.stem


def untagged(path: Path) -> Path:
    """`a.mid` for `a.aligned.mid`. Any other path stays as it is."""
    stem = _ALIGNED_ENDING.sub("", path.stem)
    return path.with_name(stem + path.suffix) if is_midi(path) else path


def score_problem(path: str | os.PathLike[str]) -> str | None:
    """A sentence, if `path` is named as MusicXML is."""
    if Path(path).suffix.lower() not in MUSICXML_SUFFIXES:
        return None
    return f"{os.fspath(path)} is a score, not labels in time: run scripts/align.sh on its folder"


def read_labels(path: str | os.PathLike[str]) -> Performance:
    """Every note of the MIDI file or the table of notes (.txt, .tsv, .csv, .jams) at `path`."""
    if problem := score_problem(path):
        raise UserError(f"{problem}.")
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


def is_uncorrected(path: Path) -> bool:
    """Whether `path` is a transcription with our notes, even if an editor has saved it again."""
    origin = read_origin(path)
    if origin is None or origin.score:
        return False
    try:
        return is_result(path) or origin.notes == notes_hash(read_labels(path).keys)
    except UserError:  # Reading it as labels will say why.
        return False


def is_in_time(labels: Path, aligned: Path) -> bool:
    """Whether `labels` have their notes where aligning heard them, and so are not a score."""
    try:
        true, heard = read_labels(labels).keys, read_labels(aligned).keys
    except UserError:
        return False
    heard = heard.select(heard.is_labelled())
    onsets = true.onset_secs, true.pitches, heard.onset_secs, heard.pitches

    def share_within(secs: float) -> float:
        _, first, stop = within(*onsets, secs)
        return np.count_nonzero(stop > first) / max(len(heard), 1)

    return all(share_within(secs) >= share for share, secs in _IN_TIME)


@dataclasses.dataclass(frozen=True)
class FilePair:
    """A recording, and its MIDI file or table of notes."""

    audio: Path
    labels: Path
    #: The labels of a mix's other parts, if each has a file of its own.
    more_labels: tuple[Path, ...] = ()

    @property
    def offset(self) -> int:
        """The same MIDI file gives other notes inside Slakh than outside."""
        return int(is_slakh_stem(self.labels))

    @property
    def name(self) -> str:
        return str(self.audio)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.audio, self.labels, *self.more_labels

    def load(self) -> Piece:
        performance = Performance.mixed([read_labels(path) for path in self.files[1:]])
        max_velocity = int(performance.keys.velocities.max(initial=1))
        return Piece(self.name, self.audio, performance, max_velocity)
