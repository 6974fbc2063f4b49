"""Finding users' files, and naming ours."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from estimator_trainer.errors import UserError

__all__ = ["check_inputs_kept", "distinct_names", "file_id", "find_files", "safe_name"]

_log = logging.getLogger(__name__)
_LONGEST_NAME = 200


def find_files(folder: str | os.PathLike[str], suffixes: Collection[str]) -> list[Path]:
    """The files at any depth below `folder` that have one of the lower-case `suffixes`, sorted.

    Hidden entries and the debris of macOS archives are left out. Links are followed once. A
    folder that can't be read is named in a warning.
    """
    found: list[Path] = []
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=_warn_of_folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__MACOSX")
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found.extend(path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found)


def _warn_of_folder(error: OSError) -> None:
    _log.warning(
        "%s can't be read (%s), so its files are left out.", error.filename, error.strerror
    )


def file_id(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """The same for every name of one file, links included. None if there is no such file."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def check_inputs_kept(
    outputs: Iterable[str | os.PathLike[str]], inputs: Iterable[str | os.PathLike[str]], flag: str
) -> None:
    """Refuses, before anything is written, an output that would replace one of the inputs.

    Args:
        outputs: The files that a command will write.
        inputs: The files that it reads.
        flag: The flag that places the outputs, such as `--output_dir`.
    """
    existing = set(map(file_id, outputs)) - {None}
    for path in inputs if existing else ():
        if file_id(path) in existing:
            raise UserError(
                f"{os.fspath(path)} is an input, and an output would replace it. "
                f"Give another {flag}."
            )


def distinct_names(names: Sequence[str]) -> list[str]:
    """`names`, with numbers added where two are equal. Some file systems ignore letter case."""
    reserved = {name.casefold() for name in names}
    uses: Counter[str] = Counter()
    result = []
    for name in names:
        key, candidate = name.casefold(), name
        uses[key] += 1
        if uses[key] > 1:
            while (candidate := f"{name}_{uses[key]}").casefold() in reserved:
                uses[key] += 1
            reserved.add(candidate.casefold())
        result.append(candidate)
    return result


def safe_name(text: str, *, keep_end: bool = True) -> str:
    """A user's `text` as the stem of a file name that stays inside its folder.

    Of a text that is too long the end is kept, or without `keep_end` the start.
    """
    # File systems count a name's bytes.
    raw = re.sub(r"[/\\:\0]", "_", text).encode(errors="replace")
    return (raw[-_LONGEST_NAME:] if keep_end else raw[:_LONGEST_NAME]).decode(errors="ignore")
