"""Pairing recordings with the labels of the same stem."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.audio.sources import AUDIO_SUFFIXES, LOSSLESS_SUFFIXES, VIDEO_SUFFIXES
from transcription.midi.origin import Origin, Recording, is_result, read_origin
from transcription.midi.reader import is_midi
from transcription.sources.labels import (
    LABEL_SUFFIXES,
    MUSICXML_SUFFIXES,
    FilePair,
    is_in_time,
    is_table,
    is_uncorrected,
    label_stem,
    score_problem,
    untagged,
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
    in several formats, a lossless one is used. An aligned score goes before labels that are out
    of time, and belongs to the recording that it was aligned to, in whichever folder that is.
    """
    paths = sorted(set(paths))
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    labels = [path for path in paths if path.suffix.lower() in LABEL_SUFFIXES]
    origins = {path: x for path in labels if (x := read_origin(path)) and x.score}
    labels = [path for path in labels if path not in origins]
    other_texts = {path for path in labels if is_table(path) and not is_note_table(path)}
    results = set(filter(is_uncorrected, labels))
    labels = [path for path in labels if path not in other_texts and path not in results]

    matcher = _Matcher(recordings)
    matcher.match(labels, str)
    # Letter case and the encoding of accents are overlooked only where that is needed.
    matcher.match(labels, loose_stem)
    plain, reasons = list(matcher.pairs), dict(matcher.reasons)
    # An editor may have dropped the origin, and then only the name tells.
    used = {pair.labels for pair in plain}
    origins |= {path: Origin() for path in labels if path != untagged(path) and path not in used}
    aligned = [path for path in origins if not is_table(path)]
    pairs, placed, left_out = _with_aligned(plain, paths, {path: origins[path] for path in aligned})
    matcher.match(sorted(results), loose_stem)
    for pair in matcher.pairs[len(plain) :]:
        reasons[pair.audio] = (
            f"{pair.labels} is our own unedited transcription: to use it as labels, "
            "list the pair in a CSV file with the columns audio_filename and midi_filename"
        )

    paired = {path for pair in pairs for path in pair.files}
    # MAPS has a table beside each MIDI file, and that is no fault.
    stems = {loose_stem(pair.audio.stem) for pair in pairs}
    spare = {path for path in labels if is_table(path) and loose_stem(label_stem(path)) in stems}
    unpaired = sorted({*recordings, *labels, *aligned} - paired - spare - used - placed)
    texts = {_place(text): text for text in other_texts}
    for path in recordings:
        if text := texts.get(_place(path)):
            reason = f"{text.name} is not a table of onset, offset and pitch in UTF-8"
            reasons.setdefault(path, reason)
    for path in unpaired:
        scores = filter(Path.is_file, map(path.with_suffix, sorted(MUSICXML_SUFFIXES)))
        if problem := next(map(score_problem, scores), None):
            reasons[path] = problem
    for path in set(aligned) - placed:
        reasons[path] = "an aligned score: name its recording's folder too, after a comma"
    reasons |= left_out
    return Pairing(pairs, unpaired, {path: reasons[path] for path in unpaired if path in reasons})


def pair_scores(performances: Iterable[Path], scores: list[Path]) -> dict[Path, Path]:
    """The score of each performance that has one, found as labels are. Earlier ones go first."""
    performances = list(performances)
    matcher = _Matcher(performances)
    matcher.match(scores, str)
    matcher.match(scores, loose_stem)
    found = {_place(pair.audio): pair.labels for pair in matcher.pairs}
    return {path: found[_place(path)] for path in performances if _place(path) in found}


def _with_aligned(
    plain: list[FilePair], paths: list[Path], origins: dict[Path, Origin]
) -> tuple[list[FilePair], set[Path], dict[Path, str]]:
    """The `plain` pairs, with the aligned scores in `origins` added or in the place of scores.

    Also returns those whose performance was found, and why each recording was left out.
    """
    pairs = {_place(pair.audio): pair for pair in plain}
    sources = _aligned_sources(paths, origins) if origins else {}
    choices = defaultdict(list)
    for path, source in sources.items():
        if source.suffix.lower() in AUDIO_SUFFIXES:  # Otherwise the performance was MIDI.
            choices[_place(source)].append(FilePair(source, path))
    left_out = {}

    def is_stale(pair: FilePair) -> bool:
        recording, origin = Recording(pair.audio), origins[pair.labels]
        is_replaced = recording.has_path_of(origin) and not recording.is_unchanged_since(origin)
        return is_replaced and is_result(pair.labels)

    for place, found in choices.items():
        # Of two, the one that someone has corrected counts.
        best = min(found, key=lambda x: (is_stale(x), is_result(x.labels), _loss(x.audio)))
        is_corrected = origins[best.labels].score and not is_result(best.labels)
        if place in pairs and not is_corrected and is_in_time(pairs[place].labels, best.labels):
            continue
        pairs[place] = best
        if is_stale(best):
            reason = f"it has changed since {best.labels.name} was made: align it again"
            left_out[pairs.pop(place).audio] = reason
    # A recording that aligning refused, or that came later, must not get its score as labels.
    midi = [pair for pair in plain if is_midi(pair.labels)] if choices else []
    totals = Counter(pair.labels.parent for pair in midi)
    scores = Counter(pair.labels.parent for pair in midi if pairs.get(_place(pair.audio)) != pair)
    for pair in midi:
        folder, place = pair.labels.parent, _place(pair.audio)
        if place not in choices and 2 * scores[folder] > totals[folder]:
            reason = f"most MIDI files beside {pair.labels.name} are scores: align this one too"
            left_out[pairs.pop(place).audio] = reason
    return sorted(pairs.values(), key=lambda pair: pair.audio), set(sources), left_out


def _aligned_sources(paths: list[Path], origins: dict[Path, Origin]) -> dict[Path, Path]:
    """The performance of each aligned score: where it was, or else the one of its name."""
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    by_path = {Recording(path).path_hash: path for path in paths}
    by_place = {_place(path): path for path in sorted(recordings, key=_loss, reverse=True)}
    sources, moved = {}, {}
    for path, origin in origins.items():
        old, beside = by_path.get(origin.path), by_place.get(_place(untagged(path)))
        # The two may have been renamed, and another recording given the old name.
        if old and beside and not Recording(old).is_unchanged_since(origin):
            old = None
        if source := old or beside:
            sources[path] = source
        else:
            moved[untagged(path)] = path
    found = pair_scores(recordings, list(moved))
    best_last = sorted(found, key=_loss, reverse=True)
    return sources | {moved[found[recording]]: recording for recording in best_last}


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
                self._add(recordings.pop(folder), candidates.pop(folder))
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
                self._add(recording, found[0])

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

    def _add(self, recording: Path, label: Path) -> None:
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
