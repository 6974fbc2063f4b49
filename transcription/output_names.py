"""Which recordings a command line means, and a file name of its own for each one's output."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from estimator_trainer.data.files import distinct_names, find_files
from estimator_trainer.errors import UserError

__all__ = ["list_recordings", "midi_paths", "set_labels_aside"]

_log = logging.getLogger(__name__)


def list_recordings(arguments: Sequence[str]) -> list[Path]:
    """The files named, and the audio files at any depth in the folders named, each once."""
    if not arguments:
        raise UserError("Name at least one audio file or folder. See --help.")
    found: dict[str, Path] = {}
    for path in map(Path, arguments):
        files = find_files(path, AUDIO_SUFFIXES) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path} holds no audio files ({', '.join(sorted(AUDIO_SUFFIXES))}).")
        for file in files:
            found.setdefault(os.path.join(os.path.realpath(file.parent), file.name), file)
    if not any(file.exists() for file in found.values()):
        raise UserError(f"{arguments[0]} does not exist. Check the path.")
    return list(found.values())


def midi_paths(recordings: Sequence[Path], output_dir: str | None, suffix: str) -> dict[Path, Path]:
    """`<file>.midi` beside each recording, or `<stem>.mid` in `output_dir`.

    Recordings that share a stem are told apart by their extensions or folders.
    """
    if not output_dir:
        return {path: path.parent / f"{path.name}{suffix}.midi" for path in recordings}
    if os.path.isfile(output_dir):
        raise UserError(f"--output_dir={output_dir} is a file. Name a folder.")
    stems = Counter(path.stem.casefold() for path in recordings)
    names = Counter(path.name.casefold() for path in recordings)

    def wanted(path: Path) -> str:
        if stems[path.stem.casefold()] == 1:
            return path.stem
        if names[path.name.casefold()] == 1:
            return path.name
        return f"{path.absolute().parent.name}_{path.stem}"

    outputs = {}
    for path, name in zip(recordings, distinct_names(list(map(wanted, recordings))), strict=True):
        outputs[path] = Path(output_dir, f"{name}{suffix}.mid")
        if name != path.stem:
            _log.warning(
                "%s shares its name with another input: it goes to %s.", path, outputs[path]
            )
    return outputs


def set_labels_aside(recording: Path, output: Path) -> None:
    """A MIDI file with a recording's folder and stem is its label, which must not be lost.

    Only the first is kept: later files of that name are earlier outputs.
    """
    label, backup = recording.with_suffix(".mid"), output.with_name(f"{output.name}.orig")
    if output.exists() and label.exists() and output.samefile(label) and not backup.exists():
        output.rename(backup)
        _log.warning("%s may be a label, so it is kept as %s.", output, backup.name)
