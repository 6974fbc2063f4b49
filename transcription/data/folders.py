"""Pairing audio files with the MIDI files of the same stem."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from transcription.data.midi_reader import MIDI_SUFFIXES
from transcription.data.piece import FilePair

__all__ = ["PAIRED_SUFFIXES", "pair_files"]

PAIRED_SUFFIXES = AUDIO_SUFFIXES | MIDI_SUFFIXES
# Lossless formats rank 0, lossy ones 1, and those that can't be decoded 2.
_RANKS = {".ogg": 1, ".oga": 1, ".opus": 1, ".mp3": 1}


def pair_files(paths: Iterable[Path]) -> tuple[list[FilePair], list[Path]]:
    """The pairs among `paths`, and the files that are left over.

    A recording takes the MIDI file beside it. Failing that, it takes the one of its stem that has
    no recording beside it and whose path differs in one folder: `midi/2004` for `audio/2004`. Of a
    recording in several formats, a lossless one is used.
    """
    paths = sorted(set(paths))
    pairs = _pairs(paths, lambda stem: stem)
    # Letter case and the encoding of accents are overlooked only where that is needed.
    taken = {path.with_suffix("") for pair in pairs for path in pair.files}
    rest = [path for path in paths if path.with_suffix("") not in taken]
    pairs += _pairs(rest, lambda stem: unicodedata.normalize("NFC", stem).casefold())
    paired = {path for pair in pairs for path in pair.files}
    return sorted(pairs, key=lambda pair: pair.audio), [p for p in paths if p not in paired]


def _pairs(paths: list[Path], key: Callable[[str], str]) -> list[FilePair]:
    by_stem: dict[str, tuple[dict[Path, Path], dict[Path, Path]]] = defaultdict(lambda: ({}, {}))
    for path in sorted(paths, key=lambda path: _RANKS.get(path.suffix.lower(), 0)):
        audios, midis = by_stem[key(path.stem)]
        (midis if path.suffix.lower() in MIDI_SUFFIXES else audios).setdefault(path.parent, path)

    pairs = []
    for audios, midis in by_stem.values():
        lone: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        for folder in midis.keys() - audios.keys():
            for place in _places(folder):
                lone[place].add(midis[folder])
        for folder, audio in audios.items():
            near = [lone[place] for place in _places(folder) if lone[place]]
            if folder in midis:
                pairs.append(FilePair(audio, midis[folder]))
            elif near and len(near[0]) == 1:
                pairs.append(FilePair(audio, *near[0]))
    return pairs


def _places(folder: Path) -> list[tuple[str, ...]]:
    """The folder's path, and that path without each of its names in turn, outermost first."""
    parts = folder.parts
    return [parts, *(parts[:i] + parts[i + 1 :] for i in range(len(parts)))]
