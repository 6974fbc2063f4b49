"""Any system's transcriptions, as MIDI files or tables of notes, against a data set's labels."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.data.files import find_files, safe_name
from estimator_trainer.errors import UserError
from transcription.data.folders import loose_stem
from transcription.data.labels import (
    LABEL_SUFFIXES,
    clean_labels,
    is_table,
    label_stem,
    read_labels,
)
from transcription.data.note_reader import is_note_table
from transcription.data.performance import Performance
from transcription.data.piece import FilePair, Piece, PieceRef
from transcription.data.sources import list_pieces
from transcription.metrics import SCORE_NAMES
from transcription.notes import Notes
from transcription.report import ScoredPiece
from transcription.report.excerpt import audible

__all__ = ["Conventions", "ScoredEstimates", "score_estimates"]

_log = logging.getLogger(__name__)
_BASIC_PITCH_ENDING = "_basic_pitch"
_NO_NOTES = Notes(np.zeros(0), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How files become the notes that are compared.

    Attributes:
        apply_sustain: Whether true notes last while the pedal holds them.
        sustain_estimates: Whether an estimate's notes do, under its own pedal.
        drums: Whether notes on the drum channel count.
    """

    apply_sustain: bool = True
    sustain_estimates: bool = False
    drums: bool = False


class ScoredEstimates(NamedTuple):
    """`missing` names those of `pieces` that have no estimate, and so score 0."""

    pieces: list[ScoredPiece]
    missing: list[str]

    def figures(self) -> dict[str, float]:
        """The test's `scores/*`, and how many estimates are missing."""
        means = {
            name: float(np.mean([piece.scores[name] for piece in self.pieces]))
            for name in SCORE_NAMES
        }
        return {**means, "missing_estimates": len(self.missing)}


class _Truth(NamedTuple):
    name: str
    notes: Notes
    #: The file of the labels, unless they are in a record.
    labels: Path | None
    ref: PieceRef | None


def score_estimates(
    examples_path: str | os.PathLike[str],
    estimates_path: str | os.PathLike[str],
    conventions: Conventions | None = None,
) -> ScoredEstimates:
    """Pairs each piece with the estimate that is named after it.

    Args:
        examples_path: Data in any form that the test takes, or labels alone: a file or a folder.
        estimates_path: A folder of MIDI files or tables of notes; for one piece, any such file.
        conventions: None is the test's defaults.
    """
    conventions = conventions or Conventions()
    estimates = Path(estimates_path)
    if not estimates.exists():
        raise UserError(f"{estimates} doesn't exist. Name the folder of the estimates.")
    truths = list(_truths(os.fspath(examples_path), conventions))
    if not any(len(truth.notes.on_keyboard()) for truth in truths):
        raise UserError(
            f"{os.fspath(examples_path)} has no labels with notes on the 88 keys: check it. "
            "Notes on the drum channel count only with --drums."
        )
    if estimates.is_dir():
        files = _find_estimates(truths, estimates)
    elif len(truths) == 1:
        files = [estimates]
    else:
        raise UserError(f"{estimates} is one file, for {len(truths)} pieces. Name a folder.")

    pieces, problems = [], {}
    for index, (truth, file) in enumerate(zip(truths, files, strict=True)):
        estimate = _NO_NOTES
        try:
            if isinstance(file, str):
                raise UserError(file)
            estimate = _estimated_notes(file, conventions)
        except UserError as error:
            problems[index] = str(error)
        load_audio = functools.partial(_recording, truth.ref)
        pieces.append(ScoredPiece(truth.name, truth.notes, estimate, load_audio))
    if len(problems) == len(pieces):
        raise UserError(f"No piece has an estimate. {problems[0]}")
    for index, problem in problems.items():
        _log.warning("%s scores 0. %s", truths[index].name, problem)
    return ScoredEstimates(pieces, [truths[index].name for index in problems])


def _truths(examples_path: str, conventions: Conventions) -> Iterator[_Truth]:
    def notes(name: str, performance: Performance) -> Notes:
        performance, changes = clean_labels(performance, drums=conventions.drums)
        for change in changes:
            _log.warning("%s: %s", name, change)
        return performance.notes(conventions.apply_sustain)

    if files := _labels_alone(Path(examples_path).expanduser()):
        for file in files:
            yield _Truth(str(file), notes(str(file), read_labels(file)), file, None)
        return
    listing = list_pieces(examples_path, "test")
    for line in listing.unpaired_lines():
        _log.warning("Unpaired, so not used: %s", line)
    for problem in listing.problems:
        _log.warning("Skipped: %s", problem)
    for ref in listing.refs:
        try:
            piece = ref.load()
        except UserError as error:
            _log.warning("Skipped: %s", error)
            continue
        labels = ref.labels if isinstance(ref, FilePair) else None
        yield _Truth(piece.id, notes(piece.id, piece.performance), labels, ref)


def _labels_alone(path: Path) -> list[Path]:
    """The labels at `path`, if it is a file of them or a folder that has no recordings."""
    if os.path.isfile(path):
        # A .txt file can't be anything else, so reading it as notes gives the most useful error.
        is_labels = path.suffix.lower() == ".txt" or _holds_notes(path)
        return [path] if is_labels else []
    files = find_files(path, AUDIO_SUFFIXES | LABEL_SUFFIXES) if os.path.isdir(path) else []
    if any(file.suffix.lower() in AUDIO_SUFFIXES for file in files):
        return []
    return _one_of_each_stem(files)


def _holds_notes(path: Path) -> bool:
    return is_note_table(path) if is_table(path) else path.suffix.lower() in LABEL_SUFFIXES


def _one_of_each_stem(files: Sequence[Path]) -> list[Path]:
    """Of a MIDI file and a table side by side, the MIDI file."""
    chosen: dict[tuple[Path, str], Path] = {}
    for file in sorted(files, key=is_table):
        place = file.parent, label_stem(file)
        if place not in chosen and _holds_notes(file):
            chosen[place] = file
    return sorted(chosen.values())


def _find_estimates(truths: Sequence[_Truth], folder: Path) -> list[Path | str]:
    """Each piece's estimate, or a sentence on why it has none."""
    files = _one_of_each_stem(find_files(folder, LABEL_SUFFIXES))
    # `transcribe` and basic-pitch can write beside the labels, which then are no estimates.
    labels = {_identity(truth.labels) for truth in truths if truth.labels}
    others = [file for file in files if _identity(file) not in labels]
    found = _named_after(truths, others, folder)
    if not any(found):
        found = _named_after(truths, files, folder)

    claims = Counter(file for candidates in found for file in candidates)
    answers: list[Path | str] = []
    for truth, candidates in zip(truths, found, strict=True):
        if not candidates:
            answers.append(f"There is no {_recording_path(truth).stem}.mid in {folder}.")
        elif len(candidates) > 1:
            answers.append(f"Both {candidates[0]} and {candidates[1]} fit: remove one.")
        elif claims[candidates[0]] > 1:
            answers.append(f"{candidates[0]} fits several pieces: mirror the data's subfolders.")
        else:
            answers.append(candidates[0])
    return answers


def _named_after(truths: Sequence[_Truth], files: Sequence[Path], top: Path) -> list[list[Path]]:
    """For each piece, the files that fit it best."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        by_stem[loose_stem(label_stem(file))].append(file)
    found = []
    for truth in truths:
        recording = _recording_path(truth)
        stem = recording.stem
        # Where stems clash, `transcribe` writes the first two. `infer` writes the last.
        names = [recording.name, f"{recording.parent.name}_{stem}", stem]
        names += [stem + _BASIC_PITCH_ENDING, safe_name(truth.name)]
        named = next(filter(None, (by_stem.get(loose_stem(name)) for name in names)), [])
        fits = [
            (_mirrors(file.relative_to(top), recording), label_stem(file) == stem) for file in named
        ]
        found.append([file for file, fit in zip(named, fits, strict=True) if fit == max(fits)])
    return found


def _mirrors(estimate: PurePath, recording: PurePath) -> int:
    """How many of the folders around `estimate` have the names of those around `recording`."""
    folders = zip(reversed(estimate.parent.parts), reversed(recording.parent.parts), strict=False)
    count = 0
    for ours, theirs in folders:
        if ours != theirs:
            return count or -1  # Another folder's file fits worse than one at the top.
        count += 1
    return count


def _recording_path(truth: _Truth) -> PurePath:
    """The recording's path, or the like of it for labels alone and for records."""
    if isinstance(truth.ref, FilePair):
        return truth.ref.audio.absolute()
    if truth.labels:
        return truth.labels.absolute().with_name(label_stem(truth.labels) + truth.labels.suffix)
    # A record's id is any text. `create_tfrecords` makes it of the audio's and the labels' paths.
    paths = [PurePath(part) for part in truth.name.replace("\\", "/").split(":")]
    known = (path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES | LABEL_SUFFIXES)
    return next(known, PurePath(f"{truth.name}.wav"))


def _identity(labels: Path) -> tuple[Path, str]:
    return labels.parent.resolve(), label_stem(labels)


def _estimated_notes(path: Path, conventions: Conventions) -> Notes:
    performance = read_labels(path)
    if not conventions.drums and (count := int(performance.is_drum.sum())):
        _log.warning("%s: %d notes on the drum channel are left out.", path, count)
        performance = performance.select(~performance.is_drum)
    return performance.notes(conventions.sustain_estimates)


def _recording(ref: PieceRef | None) -> NDArray[np.float32]:
    piece = ref.load() if ref else None
    return audible(piece.audio if isinstance(piece, Piece) else None)
