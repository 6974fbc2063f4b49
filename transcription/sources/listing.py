"""What `--examples_path` names, as a list of references to pieces. No audio is read.

It is a comma list of folders, record files, metadata tables, globs of those, and `name@N` for the
shards `name-00000-of-0000N` and so on. `table.csv#test` picks a split other than the mode's own.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from estimator_trainer.audio.sources import AUDIO_SUFFIXES, LOSSLESS_SUFFIXES
from estimator_trainer.data.files import find_files
from estimator_trainer.data.patterns import expand_pattern, split_list
from estimator_trainer.data.tfrecord import record_offsets
from estimator_trainer.errors import UserError
from transcription.midi.reader import MIDI_SUFFIXES
from transcription.sources.folders import PAIRED_SUFFIXES, loose_stem, pair_files
from transcription.sources.labels import (
    LABEL_SUFFIXES,
    FilePair,
    label_stem,
    score_problem,
    untagged,
)
from transcription.sources.metadata import METADATA_SUFFIXES, read_metadata, split_name
from transcription.sources.piece import PieceRef
from transcription.sources.public import (
    PUBLISHED_TABLES,
    is_companion,
    published_labels,
    published_splits,
)
from transcription.sources.records import RecordRef

_log = logging.getLogger(__name__)
_FLAG = "--examples_path"


@dataclasses.dataclass
class Listing:
    """`problems` has a line for each file or row that had to be left out."""

    refs: list[PieceRef] = dataclasses.field(default_factory=list)
    unpaired: list[Path] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)
    #: Why a file is unpaired, where that isn't plain.
    reasons: dict[Path, str] = dataclasses.field(default_factory=dict)

    def unpaired_lines(self) -> list[str]:
        """Each unpaired file, with its reason if it has one."""
        return [
            f"{path} ({self.reasons[path]})" if path in self.reasons else str(path)
            for path in self.unpaired
        ]


def list_pieces(examples_path: str | os.PathLike[str], split: str | None = None) -> Listing:
    """The pieces in `examples_path`: at least one, or `UserError`.

    `split` picks among the pieces of a table or a folder that has splits. None takes them all.
    """
    pattern = os.fspath(examples_path)
    listing = Listing()
    loose: set[Path] = set()
    record_files: list[Path] = []
    for part in split_list(pattern, _FLAG):
        table, _, chosen = part.rpartition("#")
        if Path(table).suffix.lower() in METADATA_SUFFIXES and not os.path.exists(part):
            part, part_split = table, None if chosen == "all" else split_name(chosen)
        else:
            part_split = split
        paths = expand_pattern(part, _FLAG)
        if halves := [path for path in paths if _is_half_of_pair(path)]:
            # A glob over recordings also catches the text files that lie among them.
            paths = [path for path in paths if path.is_dir() or "tfrecord" in path.name]
            loose.update(halves, _labels_beside(halves))
        folders = [path for path in paths if path.is_dir()]
        loose.update(_files_of_split(part, folders, split))
        for path in (path for path in paths if not path.is_dir()):
            if path.suffix.lower() in METADATA_SUFFIXES:
                _add_table(listing, path, part_split)
            elif problem := score_problem(path):
                listing.problems.append(f"{problem}.")
            else:
                record_files.append(path)
                _add_records(listing, path)
    pairs, listing.unpaired, listing.reasons = pair_files(loose)
    listing.refs += pairs
    _pair_published(listing)
    if listing.refs:
        return listing
    if listing.problems:
        raise UserError(listing.problems[0])
    if record_files:
        raise UserError(f"{record_files[0]} is empty: create the records again.")
    explained_first = sorted(listing.unpaired_lines(), key=lambda line: not line.endswith(")"))
    found = f", only files such as {explained_first[0]}" if explained_first else ""
    raise UserError(
        f"{pattern} holds no audio file with a MIDI file or a table of notes of the same stem"
        f"{found}. Put such pairs there, or name the record files or the CSV file itself."
    )


def _files_of_split(pattern: str, folders: list[Path], split: str | None) -> list[Path]:
    """The files below `folders`, less those of other splits if the recordings are of several."""
    files = [path for folder in folders for path in find_files(folder, PAIRED_SUFFIXES)]
    if split is None:
        return files
    # An aligned score is in the split of the name that it is made from.
    names = {path: untagged(path) for path in files}
    plain = list(names.values())
    known = published_splits(plain) | _listed_splits(folders, plain)
    splits = sorted({known[path] for path in known if path.suffix.lower() in AUDIO_SUFFIXES})
    if len(splits) < 2 or splits == ["omitted", "test"]:  # Test data, named outright.
        return files
    if split not in splits:
        raise UserError(
            f"{pattern} has no {split} split, only {', '.join(splits)}. To use one of those, name "
            "its recordings, as a folder or a glob."
        )
    _log.info("Of %s, the %s split is used.", pattern, split)
    # What belongs to no split must not be both trained and tested on.
    return [path for path in files if known.get(names[path], "train") == split]


def _listed_splits(folders: list[Path], files: list[Path]) -> dict[Path, str]:
    """The splits that tables of pieces give: those among `files`, or MAESTRO's above a year's."""
    stems = {path.stem for path in files if path.suffix.lower() in AUDIO_SUFFIXES}
    tables = [p for p in files if p.suffix.lower() in METADATA_SUFFIXES and p.stem not in stems]
    for above in {Path(os.path.abspath(folder)).parent for folder in folders}:
        tables += [table for name in PUBLISHED_TABLES for table in above.glob(name)]

    def place(path: Path) -> str:
        """Without the suffix, since the audio may have been converted."""
        return os.path.splitext(os.path.abspath(path))[0]

    splits = {}
    for table in tables:
        with contextlib.suppress(UserError, OSError):  # It is another kind of table.
            for row in read_metadata(table):
                if row.split:
                    places = place(table.parent / row.audio), place(table.parent / row.midi)
                    splits.update(dict.fromkeys(places, split_name(row.split)))
    return {path: splits[place(path)] for path in files if splits and place(path) in splits}


def _pair_published(listing: Listing) -> None:
    """Pairs the recordings of public data sets, whose labels have another stem or folder."""
    paired: set[Path] = set()
    # Of a recording in several formats, a lossless one is used.
    for path in sorted(listing.unpaired, key=lambda p: p.suffix.lower() not in LOSSLESS_SUFFIXES):
        is_new = path.suffix.lower() in AUDIO_SUFFIXES and path.with_suffix("") not in paired
        if is_new and (labels := published_labels(path)):
            listing.refs.append(FilePair(path, labels[0], tuple(labels[1:])))
            paired.update([path, path.with_suffix(""), *labels])
    if paired:
        listing.unpaired = [p for p in listing.unpaired if p not in paired and not is_companion(p)]


def _is_half_of_pair(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES | MIDI_SUFFIXES and not path.is_dir()


def _labels_beside(recordings: list[Path]) -> Iterator[Path]:
    stems = {(path.parent, loose_stem(path.stem)) for path in recordings}
    for folder in {folder for folder, _ in stems}:
        for path in folder.iterdir():
            is_label = path.suffix.lower() in LABEL_SUFFIXES
            names = (loose_stem(label_stem(x)) for x in (path, untagged(path)))
            if is_label and any((folder, name) in stems for name in names):
                yield path


def _add_records(listing: Listing, path: Path) -> None:
    try:
        with path.open("rb", buffering=0) as file:
            for index, offset in enumerate(record_offsets(file, str(path))):
                listing.refs.append(RecordRef(path, offset, index))
    except UserError as error:
        listing.problems.append(str(error))
    except OSError as error:
        listing.problems.append(f"{path} can't be read: {error.strerror}.")


def _add_table(listing: Listing, path: Path, split: str | None) -> None:
    rows = read_metadata(path)
    counts = Counter(split_name(row.split) for row in rows if row.split)
    splits = sorted(counts)
    if split and splits and split not in splits:
        raise UserError(
            f"{path} has no rows whose split is {split}, only {', '.join(splits[:10])}. "
            f"To use one of those, give '{path}#{splits[0]}'."
        )
    for other in splits[:10] if split else ():
        if other not in (split, "train", "validation", "test"):
            _log.warning(
                "%s: %d rows are not used, as their split is %r.", path, counts[other], other
            )
    for row in rows:
        if split and splits and row.split and split_name(row.split) != split:
            continue
        if split and splits and not row.split:
            listing.problems.append(f"{row.place} has no split: fill it in.")
        elif not (row.audio and row.midi):
            listing.problems.append(f"{row.place} lacks a file name: fill it in.")
        else:
            pair = FilePair(path.parent / row.audio, path.parent / row.midi)
            if missing := [file for file in pair.files if not os.path.isfile(file)]:
                listing.problems.append(
                    f"{row.place}: {missing[0]} doesn't exist. Names start from the table's folder."
                )
            else:
                listing.refs.append(pair)
