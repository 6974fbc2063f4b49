"""Pairing recordings with the labels of the same stem."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.audio.sources import AUDIO_SUFFIXES, LOSSLESS_SUFFIXES, VIDEO_SUFFIXES
from transcription.midi.origin import Recording, is_result, read_origin
from transcription.sources.labels import (
    ALIGNED_TAG,
    LABEL_SUFFIXES,
    MUSICXML_SUFFIXES,
    FilePair,
    is_table,
    is_uncorrected,
    label_stem,
    score_problem,
)
from transcription.sources.note_tables import is_note_table

PAIRED_SUFFIXES = AUDIO_SUFFIXES | LABEL_SUFFIXES


class Pairing(NamedTuple):
    pairs: list[FilePair]
    #: Recordings and MIDI files that are left over, and tables of notes that have no recording.
    unpaired: list[Path]
    #: Why, for those of them where that isn't plain.
    reasons: dict[Path, str]


def pair_files(paths: Iterable[Path]) -> Pairing:
    """The pairs among `paths`, and the files that are left over.

    A recording takes the labels beside it. Failing that, it takes those of its stem whose path
    differs in one folder, as `midi/2004` does from `audio/2004`, unless that would be a guess. MIDI
    goes before a table. A result of ours is no label until someone has corrected it. Of a recording
    in several formats, a lossless one is used. An aligned score goes before all other labels, and
    belongs to the recording that it was aligned to, in whichever folder that is.
    """
    paths = sorted(set(paths))
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    labels = [path for path in paths if path.suffix.lower() in LABEL_SUFFIXES]
    origins = {path: x for path in labels if (x := read_origin(path)) and x.score}
    labels = [path for path in labels if path not in origins]
    # Of two, the one that someone has corrected counts. The tables of an alignment are no labels.
    aligned = sorted((path for path in origins if not is_table(path)), key=is_result)
    other_texts = {path for path in labels if is_table(path) and not is_note_table(path)}
    results = set(filter(is_uncorrected, labels))
    labels = [path for path in labels if path not in other_texts and path not in results]

    matcher = _Matcher(recordings)
    sources = {Recording(path).path_hash: path for path in paths} if aligned else {}
    by_place = {_place(path): path for path in sorted(recordings, key=_loss, reverse=True)}
    moved = []
    for path in aligned:
        beside = by_place.get((path.parent, path.stem.removesuffix(f".{ALIGNED_TAG}")))
        if (source := sources.get(origins[path].path, beside)) is None:
            moved.append(path)
        elif source.suffix.lower() in AUDIO_SUFFIXES:  # Otherwise the performance was MIDI.
            matcher.add(source, path)
    matcher.match(moved, loose_stem)
    scored = {_place(pair.audio) for pair in matcher.pairs}
    labels = [path for path in labels if _place(path) not in scored]
    matcher.match(labels, str)
    # Letter case and the encoding of accents are overlooked only where that is needed.
    matcher.match(labels, loose_stem)
    pairs = sorted(matcher.pairs, key=lambda pair: pair.audio)
    reasons = dict(matcher.reasons)
    matcher.match(sorted(results), loose_stem)
    for pair in matcher.pairs[len(pairs) :]:
        reasons[pair.audio] = (
            f"{pair.labels} is our own unedited transcription: to use it as labels, "
            "list the pair in a CSV file with the columns audio_filename and midi_filename"
        )

    paired = {path for pair in pairs for path in pair.files}
    # MAPS has a table beside each MIDI file, and that is no fault.
    stems = {loose_stem(pair.audio.stem) for pair in pairs}
    spare = {path for path in labels if is_table(path) and loose_stem(label_stem(path)) in stems}
    unpaired = sorted({*recordings, *labels, *aligned} - paired - spare)
    texts = {_place(text): text for text in other_texts}
    for path in recordings:
        if text := texts.get(_place(path)):
            reason = f"{text.name} is not a table of onset, offset and pitch in UTF-8"
            reasons.setdefault(path, reason)
    for path in unpaired:
        scores = filter(Path.is_file, map(path.with_suffix, sorted(MUSICXML_SUFFIXES)))
        if problem := next(map(score_problem, scores), None):
            reasons[path] = problem
    for path in set(aligned) - paired:
        reasons.setdefault(path, "an aligned score: name its recording's folder too, after a comma")
    return Pairing(pairs, unpaired, reasons)


def loose_stem(stem: str) -> str:
    """`stem` without its letter case and its way of encoding accents."""
    return unicodedata.normalize("NFC", stem).casefold()


class _Matcher:
    """Pairs in rounds. A folder's files of one stem take part until one of them is paired."""

    def __init__(self, recordings: list[Path]) -> None:
        self.pairs: list[FilePair] = []
        self.reasons: dict[Path, str] = {}
        self._recordings = sorted(recordings, key=_loss)
        self._recording_folders = {path.parent for path in recordings}
        self._taken: set[tuple[Path, str]] = set()

    def match(self, labels: list[Path], key: Callable[[str], str]) -> None:
        """Pairs files whose stems have the same `key`."""
        labels_by_stem = self._by_stem(sorted(labels, key=is_table), key)
        for stem, recordings in self._by_stem(self._recordings, key).items():
            candidates = labels_by_stem.get(stem, {})
            beside = recordings.keys() & candidates.keys()
            for folder in beside:
                self.add(recordings.pop(folder), candidates.pop(folder))
            self._match_across_folders(recordings.values(), candidates.values())

    def _match_across_folders(self, recordings: Iterable[Path], labels: Iterable[Path]) -> None:
        labels_by_route: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for label in labels:
            for route in _routes(label.parent):
                labels_by_route[route].append(label)
        nearest: dict[Path, list[Path]] = {}
        for recording in recordings:
            near = (labels_by_route[route] for route in _routes(recording.parent))
            found = next(filter(None, near), [])
            nearest[recording] = [label for label in found if not is_table(label)] or found
        claims = Counter(label for found in nearest.values() for label in found)
        for recording, found in nearest.items():
            if len(found) > 1:
                self.reasons[recording] = f"ambiguous: {found[0]} and {found[1]} both fit"
            elif found and (claims[found[0]] > 1 or self._is_of_other_set(recording, found[0])):
                self.reasons[recording] = f"ambiguous: {found[0]} may be another recording's"
            elif found:
                self.add(recording, found[0])

    def _is_of_other_set(self, recording: Path, label: Path) -> bool:
        """As `chopin/01.mid` is for `bach/01.wav`, if there are recordings in `chopin` too."""
        is_sibling = len(recording.parts) == len(label.parts)
        return is_sibling and label.parent in self._recording_folders

    def _by_stem(self, paths: list[Path], key: Callable[[str], str]) -> dict[str, dict[Path, Path]]:
        """For each stem, the first of `paths` in each folder."""
        found: dict[str, dict[Path, Path]] = defaultdict(dict)
        for path in paths:
            folder, stem = _place(path)
            if (folder, stem) not in self._taken:
                found[key(stem)].setdefault(folder, path)
        return found

    def add(self, recording: Path, label: Path) -> None:
        """Pairs them, unless the recording has labels already."""
        if _place(recording) in self._taken:
            return
        self.pairs.append(FilePair(recording, label))
        self._taken.update([_place(recording), _place(label)])
        self.reasons.pop(recording, None)


def _place(path: Path) -> tuple[Path, str]:
    return path.parent, label_stem(path)


def _loss(recording: Path) -> tuple[bool, bool]:
    """Sorts lossless formats first, and videos last."""
    suffix = recording.suffix.lower()
    return suffix not in LOSSLESS_SUFFIXES, suffix in VIDEO_SUFFIXES


def _routes(folder: Path) -> list[tuple[str, ...]]:
    """The folder's path, and that path without each of its names in turn, outermost first."""
    parts = folder.parts
    return list(dict.fromkeys([parts, *(parts[:i] + parts[i + 1 :] for i in range(len(parts)))]))
