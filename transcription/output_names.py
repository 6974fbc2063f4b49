"""Which recordings a command line means, and a name of its own for each one's outputs."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from estimator_trainer.data.files import distinct_names, find_files
from estimator_trainer.errors import UserError
from transcription.data.ledger import Ledger

__all__ = ["list_recordings", "output_stems", "path_from"]

_log = logging.getLogger(__name__)


def list_recordings(arguments: Sequence[str]) -> dict[Path, Path]:
    """The files named, and the recordings at any depth in the folders named, each once.

    Each comes with its subfolder: its folder's path from the folder that was named.
    """
    if not arguments:
        raise UserError("Name at least one audio file or folder. See --help.")
    if "" in arguments:  # From an unset shell variable. It would mean the working directory.
        raise UserError("An argument is empty. Name an audio file or a folder.")
    found: dict[str, tuple[Path, Path]] = {}
    for path in map(Path, arguments):
        top, files = (
            (path, find_files(path, AUDIO_SUFFIXES)) if path.is_dir() else (path.parent, [path])
        )
        if not files:
            raise UserError(f"{path} holds no audio files ({', '.join(sorted(AUDIO_SUFFIXES))}).")
        for file in files:
            found.setdefault(_place(file), (file, file.parent.relative_to(top)))
    if not any(file.exists() for file, _ in found.values()):
        raise UserError(f"{arguments[0]} does not exist. Check the path.")
    return dict(found.values())


def output_stems(folders: Mapping[Path, Path]) -> dict[Path, str]:
    """A stem for each recording, given the folder that its outputs go to.

    It is the recording's own, unless several for one folder share that. Those are told apart by
    their extensions or folders, except that one which has outputs there already keeps their stem.
    """
    groups = defaultdict(list)
    for recording, folder in folders.items():
        groups[folder].append(recording)
    stems: dict[Path, str] = {}
    for folder, recordings in groups.items():
        stems |= _stems_in(folder, recordings)
    return stems


def path_from(folder: Path, recording: Path) -> str:
    """How the ledger of `folder` names a recording. It holds if both are moved together."""
    return os.path.relpath(_place(recording), os.path.realpath(folder))


def _place(file: Path) -> str:
    """The same for every way to spell its folder. A link to a file counts as a file of its own."""
    return os.path.join(os.path.realpath(file.parent), file.name)


def _stems_in(folder: Path, recordings: Sequence[Path]) -> dict[Path, str]:
    ledger = Ledger(folder)
    stem_counts = Counter(path.stem.casefold() for path in recordings)
    name_counts = Counter(path.name.casefold() for path in recordings)
    earlier, new = {}, {}
    for path in recordings:
        is_alone = stem_counts[path.stem.casefold()] == 1
        stem = ledger.stem_of(path_from(folder, path))
        if stem and Path(stem).name == stem and (stem == path.stem or not is_alone):
            earlier[path] = stem
        elif is_alone:
            new[path] = path.stem
        elif name_counts[path.name.casefold()] == 1:
            new[path] = path.name
        else:
            new[path] = f"{path.absolute().parent.name}_{path.stem}"
    wanted = earlier | new  # Of two equal names, the first stays as it is.
    stems = dict(zip(wanted, distinct_names(list(wanted.values())), strict=True))
    for path, stem in stems.items():
        if stem not in (path.stem, earlier.get(path)):
            _log.warning(
                "%s shares its name with another input: it goes to %s.*", path, folder / stem
            )
    return stems
