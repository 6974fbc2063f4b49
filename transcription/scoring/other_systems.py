"""Any system's transcriptions, as MIDI files or tables of notes, against a data set's labels."""

from __future__ import annotations

import contextlib
import dataclasses
import filecmp
import functools
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.data.files import check_inputs_kept, file_id, find_files, safe_name
from estimator_trainer.data.patterns import expand_pattern, split_list
from estimator_trainer.errors import UserError
from transcription.metrics import mean_scores
from transcription.midi.origin import Recording, read_origin
from transcription.midi.performance import Performance
from transcription.notes import Notes
from transcription.report import ScoredPiece, audible
from transcription.sources.folders import loose_stem
from transcription.sources.labels import (
    LABEL_SUFFIXES,
    FilePair,
    is_table,
    is_uncorrected,
    label_stem,
    read_labels,
)
from transcription.sources.listing import list_pieces
from transcription.sources.note_tables import is_note_table
from transcription.sources.piece import Piece, PieceRef, clean_labels

_log = logging.getLogger(__name__)
_BASIC_PITCH_ENDING = "_basic_pitch"
# What `transcribe` adds to a stem where another file has the name.
_TAG = re.compile(r"\.transcribed\d*$")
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
    #: The files that the estimates were read from.
    files: list[Path]

    def figures(self) -> dict[str, float]:
        """The test's `scores/*`, and how many estimates are missing."""
        means = mean_scores(piece.scores for piece in self.pieces)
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
    for truth in truths:
        if truth.labels and is_uncorrected(truth.labels):  # It was named outright.
            _log.warning("%s is our own transcription, and is taken as labels.", truth.labels)
    if not any(len(truth.notes.on_keyboard()) for truth in truths):
        raise UserError(
            f"{os.fspath(examples_path)} has no labels with notes on the 88 keys: check it. "
            "Notes on the drum channel count only with --drums."
        )
    if estimates.is_dir():
        files = _find_estimates(truths, estimates)
    elif len(truths) > 1:
        raise UserError(f"{estimates} is one file, for {len(truths)} pieces. Name a folder.")
    elif file_id(estimates) in _label_ids(truths):
        raise UserError(f"{estimates} is both the labels and the estimate. Name two files.")
    else:
        files = [estimates]

    pieces, problems = [], {}
    for index, (truth, file) in enumerate(zip(truths, files, strict=True)):
        estimate = _NO_NOTES
        try:
            if isinstance(file, str):
                raise UserError(file)
            estimate = _notes(str(file), read_labels(file), conventions, is_estimate=True)
        except UserError as error:
            problems[index] = str(error)
        load_audio = functools.partial(_recording, truth.ref)
        pieces.append(ScoredPiece(truth.name, truth.notes, estimate, load_audio))
    if len(problems) == len(pieces):
        raise UserError(f"No piece has an estimate. {problems[0]}")
    for index, problem in problems.items():
        _log.warning("%s scores 0. %s", truths[index].name, problem)
    missing = [truths[index].name for index in problems]
    return ScoredEstimates(pieces, missing, [file for file in files if isinstance(file, Path)])


def check_data_kept(examples_path: str, outputs: Iterable[str | Path], flag: str) -> None:
    """Refuses `outputs`, which `flag` places, if one would replace a file of `examples_path`."""

    def inputs() -> Iterator[Path]:
        if labels := _labels_alone(Path(examples_path).expanduser()):
            yield from labels
            return
        for ref in list_pieces(examples_path, "test").refs:
            yield from ref.files
        for part in split_list(examples_path, "--examples_path"):
            for pattern in part, part.rpartition("#")[0]:  # A table may be given with its split.
                with contextlib.suppress(UserError):
                    yield from expand_pattern(pattern, "--examples_path")

    check_inputs_kept(outputs, inputs(), flag)


def _notes(
    name: str, performance: Performance, conventions: Conventions, *, is_estimate: bool = False
) -> Notes:
    """Both sides lose their drums and have their unisons merged in the same way."""
    performance, changes = clean_labels(performance, drums=conventions.drums)
    for change in changes:
        _log.warning("%s: %s", name, change)
    sustain = conventions.sustain_estimates if is_estimate else conventions.apply_sustain
    return performance.notes(sustain)


def _truths(examples_path: str, conventions: Conventions) -> Iterator[_Truth]:
    if files := _labels_alone(Path(examples_path).expanduser()):
        for file in files:
            yield _Truth(str(file), _notes(str(file), read_labels(file), conventions), file, None)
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
        yield _Truth(piece.id, _notes(piece.id, piece.performance, conventions), labels, ref)


def _labels_alone(path: Path) -> list[Path]:
    """The labels at `path`, if it is a file of them or a folder that has no recordings."""
    if os.path.isfile(path):
        # A .txt file can't be anything else, so reading it as notes gives the most useful error.
        is_labels = path.suffix.lower() == ".txt" or _holds_notes(path)
        return [path] if is_labels else []
    files = find_files(path, AUDIO_SUFFIXES | LABEL_SUFFIXES) if os.path.isdir(path) else []
    if any(file.suffix.lower() in AUDIO_SUFFIXES for file in files):
        return []
    labels = _one_of_each_stem([file for file in files if not is_uncorrected(file)])
    if not labels and any(map(is_uncorrected, files)):
        raise UserError(
            f"{path} holds only our own unedited transcriptions, and no labels. Give the labels "
            "first, or name one file to take it as labels."
        )
    return labels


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
    files = list(filter(_holds_notes, find_files(folder, LABEL_SUFFIXES)))
    index = _Index(files, folder)
    named = [index.named_after(truth) for truth in truths]
    labels = _labels_among(files, truths, named)
    found = [
        index.best(truth, [file for file in candidates if file not in labels])
        for truth, candidates in zip(truths, named, strict=True)
    ]
    claims = Counter(file for candidates in found for file in candidates)
    answers: list[Path | str] = []
    for truth, namesakes, candidates in zip(truths, named, found, strict=True):
        if len(candidates) > 1:
            raise UserError(
                f"Both {candidates[0]} and {candidates[1]} could be the estimate for {truth.name}. "
                "Move one away, or keep each system's estimates in a folder of their own."
            )
        if candidates and claims[candidates[0]] == 1:
            answers.append(candidates[0])
        elif candidates:
            answers.append(f"{candidates[0]} fits several pieces: mirror the data's subfolders.")
        elif namesakes:
            answers.append(f"{namesakes[0]} holds labels: name the folder of the estimates.")
        else:
            answers.append(f"There is no {_recording_path(truth).stem}.mid in {folder}.")
    return answers


def _label_ids(truths: Sequence[_Truth]) -> set[tuple[int, int]]:
    files = (truth.ref.files if truth.ref else [truth.labels] for truth in truths)
    return {found for group in files for file in group if file and (found := file_id(file))}


def _labels_among(
    files: Sequence[Path], truths: Sequence[_Truth], named: Sequence[Sequence[Path]]
) -> set[Path]:
    """The `files` that are the truth: the labels, their other formats, and perhaps their copies.

    Copies count as perfect estimates, unless estimates that are no copies lie beside them. Then
    the folder is a copy of one that was transcribed into.
    """

    def with_other_formats(labels: set[Path]) -> set[Path]:
        places = {(file.parent, label_stem(file)) for file in labels}
        beside = (file for file in files if (file.parent, label_stem(file)) in places)
        return labels | {file for file in beside if not is_uncorrected(file)}

    ids = _label_ids(truths)
    labels = with_other_formats({file for file in files if file_id(file) in ids})
    copies = with_other_formats(
        {
            file
            for truth, candidates in zip(truths, named, strict=True)
            for file in candidates
            if truth.labels and _is_copy(file, truth.labels)
        }
    )
    is_mixed = (copies.intersection(each) and set(each) - copies - labels for each in named)
    return (
        labels | copies if copies and (any(is_mixed) or any(map(is_uncorrected, files))) else labels
    )


def _is_copy(file: Path, original: Path) -> bool:
    try:
        return filecmp.cmp(file, original, shallow=False)
    except OSError:  # Reading it as an estimate will say why.
        return False


class _Index:
    """The files of notes below the folder `top`, by their stems and by their origins."""

    def __init__(self, files: Sequence[Path], top: Path) -> None:
        self._top = top
        self._origins = {file: x for file in files if (x := read_origin(file)) and x.path}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_recording: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_stem[loose_stem(_stem(file))].append(file)
        for file, origin in self._origins.items():
            self._by_recording[origin.path].append(file)

    def named_after(self, truth: _Truth) -> list[Path]:
        """The files with one of the piece's names, or else our results for its recording."""
        stems = dict.fromkeys(map(loose_stem, _stems(truth)))
        named = [file for stem in stems for file in self._by_stem.get(stem, [])]
        if not isinstance(truth.ref, FilePair):
            return named
        results = self._by_recording.get(Recording(truth.ref.audio).path_hash, [])
        return named if set(results) & set(named) else named + results

    def best(self, truth: _Truth, files: list[Path]) -> list[Path]:
        """Those of `files` that fit the piece best. Of a MIDI file and its table, the MIDI file."""
        repeats = []
        if len(files) > 1 and isinstance(truth.ref, FilePair):
            recording = Recording(truth.ref.audio)
            results = [file for file in files if file in self._origins]
            others = [file for file in results if not recording.is_source_of(self._origins[file])]
            if others != results:
                files = [file for file in files if file not in others]
            repeats = [file for file in results if recording.has_path_of(self._origins[file])]
        path, stems = _recording_path(truth), _stems(truth)

        def fit(file: Path) -> tuple[int, bool, bool]:
            has_folders_name = _stem(file) == stems[0]
            mirrored = _mirrors(file.relative_to(self._top), path)
            return mirrored, has_folders_name, _stem(file) in stems

        best_fit = max(map(fit, files), default=None)
        files = [file for file in files if fit(file) == best_fit]
        if set(files) & set(repeats):  # Its place doesn't show which of them is the newer.
            files = sorted({*files, *repeats})
        midi = {(file.parent, _stem(file)) for file in files if not is_table(file)}
        return [x for x in files if not (is_table(x) and (x.parent, _stem(x)) in midi)]


def _stem(estimate: Path) -> str:
    return _TAG.sub("", label_stem(estimate))


def _stems(truth: _Truth) -> list[str]:
    """Those that `transcribe`, basic-pitch and `infer` give a piece's estimate."""
    recording = _recording_path(truth)
    stem = recording.stem
    ours = [f"{recording.parent.name}_{stem}", stem, recording.name]
    return [*ours, stem + _BASIC_PITCH_ENDING, safe_name(truth.name)]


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


def _recording(ref: PieceRef | None) -> NDArray[np.float32]:
    piece = ref.load() if ref else None
    return audible(piece.audio if isinstance(piece, Piece) else None)
