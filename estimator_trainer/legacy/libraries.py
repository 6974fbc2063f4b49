"""The libraries that an old program runs beside: which they are, their cache, and importing them.

Each set of requirements has a folder in the cache. The environment itself stays as it is.
"""

import os
import site
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from estimator_trainer.errors import UserError

FOLDER_VARIABLE = "ESTIMATOR_TRAINER_LIBRARIES"
"""The folder of libraries, for child processes."""

# The oldest releases that run beside current TensorFlow, or the last before a change of behaviour.
_COMMON = (
    "matplotlib==3.8.4",
    # TensorFlow fails on NumPy 1. This is the last release with NumPy 1's promotion in all threads.
    "numpy==2.0.2",
    "pandas==2.2.3",
    "scikit-learn==1.4.2",
    "scipy==1.13.1",
    "setuptools==69.5.1",  # For pkg_resources.
    "zombie-imp==0.0.2; python_version >= '3.12'",
)
_DEFAULTS = {
    1: (*_COMMON, "keras==2.2.4", "librosa==0.7.2", "pillow==9.5.0", "resampy==0.2.2"),
    2: (*_COMMON, "keras==2.15.0", "pillow==10.2.0"),
}
# The days on which the release after 1.15, and the one after 2.15, came out.
_END_OF_TIME = {1: "2020-01-08", 2: "2024-03-08"}
_FORMAT_VERSION = 1
_NOTES = "notes.txt"
_INDEX_OPTIONS = {"-i": "--index-url", "-f": "--find-links"}


def provide(generation: int, wanted: Sequence[str] = ()) -> Path:
    """The folder with the default libraries and `wanted`, which is installed on first use.

    Args:
        generation: 1 or 2, for TensorFlow 1.15 or 2.15.
        wanted: Requirements, and paths of requirements files.
    """
    import hashlib
    import sysconfig

    lines = sorted({line for item in wanted for line in _requirements(item)})
    python = sys.prefix, sys.version_info[:2], sysconfig.get_platform()
    key = _FORMAT_VERSION, python, _DEFAULTS[generation], _END_OF_TIME[generation], lines
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    folder = cache / "estimator-trainer" / "libraries" / name
    if not folder.exists():
        _install(folder, generation, lines)
    for note in (folder / _NOTES).read_text("utf-8").splitlines():
        print(f"note: {note}", file=sys.stderr)
    return folder


def _install(folder: Path, generation: int, lines: list[str]) -> None:
    """The folder appears whole, by one rename. Of two installs at once, the first is kept."""
    import datetime

    from estimator_trainer.legacy import releases
    from estimator_trainer.writing import draft_folder

    time = datetime.date.fromisoformat(_END_OF_TIME[generation])
    with draft_folder(folder.parent) as scratch:
        if sys.stderr.isatty():
            print(f"Installing the program's libraries into {folder}, once.", file=sys.stderr)
        draft = scratch / "libraries"
        notes = releases.install(draft, scratch, _DEFAULTS[generation], lines, time)
        (draft / _NOTES).write_text("".join(f"{note}\n" for note in sorted(notes)), "utf-8")
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():
                raise


def _requirements(item: str) -> Iterator[str]:
    path = Path(item).expanduser()
    if path.suffix in (".txt", ".in", ".pip") and "://" not in item:
        yield from _read_requirements(path, ())
    else:
        yield from _requirement(item.strip(), Path())


def _read_requirements(path: Path, parents: tuple[Path, ...]) -> Iterator[str]:
    """The lines of a file in pip's format, and of the files that it includes."""
    import codecs
    import re

    if not path.is_file():
        raise UserError(f"There is no requirements file {path}.")
    if path.resolve() in parents:
        return
    content = path.read_bytes()
    # PowerShell saves `pip freeze > requirements.txt` as UTF-16.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    text = "\n".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    for line in text.replace("\\\n", " ").splitlines():
        line = re.sub(r"\s--hash[= ]\S+", "", line).strip()
        option = re.fullmatch(r"(--[\w-]+|-\w)[\s=]*(.*)", line)
        name, value = (
            (_INDEX_OPTIONS.get(option[1], option[1]), option[2]) if option else ("", line)
        )
        if name in ("-r", "--requirement"):
            yield from _read_requirements(path.parent / value, (*parents, path.resolve()))
        elif name in ("--index-url", "--extra-index-url", "--find-links"):
            yield f"{name}={value if '://' in value else (path.parent / value).resolve()}"
        elif name not in ("", "-e", "--editable"):
            raise UserError(f"{path} has the option {name}, which --with does not take. Remove it.")
        elif value:
            yield from _requirement(value, path.parent)


def _requirement(text: str, folder: Path) -> Iterator[str]:
    """`text` in the standard form, where it is in one that only pip knows."""
    name, _, url = (part.strip() for part in text.partition(" @ "))
    if url.startswith("file://") and not Path(url.removeprefix("file://")).exists():
        yield name  # conda's `pip freeze` gives the folder in which a package was built.
    elif "#egg=" in text and not url:
        url, _, name = text.partition("#egg=")
        yield f"{name} @ {url}"
    else:
        yield text


class _Finder:
    """Imports as if the folder stood just before site-packages, and leaves `sys.path` as it is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = {name.partition(".")[0] for name in os.listdir(folder)} - {"bin", "tests"}

    def search_path(self) -> list[str]:
        own = *site.getsitepackages(), site.getusersitepackages()
        place = next((i for i, entry in enumerate(sys.path) if entry in own), len(sys.path))
        return [*sys.path[:place], str(self.folder), *sys.path[place:]]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, self.search_path()) if name in self.names else None
        if spec and spec.submodule_search_locations:
            # A namespace package would work its folders out again from `sys.path`.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec

    def find_distributions(self, context: Any) -> Iterator[Any]:
        from importlib import metadata

        if context.path is sys.path:
            yield from metadata.distributions(name=context.name, path=[str(self.folder)])


_finder: _Finder | None = None


def activate(folder: Path) -> None:
    """Makes this process import from `folder`."""
    global _finder
    if _finder:
        sys.meta_path.remove(_finder)
    _finder = _Finder(folder)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _finder)


def folder_in_use() -> Path | None:
    return _finder.folder if _finder else None


def provides(package: str) -> bool:
    """Whether the folder in use has the top-level module `package`."""
    return bool(_finder and package in _finder.names)


def environment(folder: Path) -> dict[str, str]:
    """The variables with which a new Python gets the libraries of `folder`."""
    has_switch = any(folder.glob("numpy-2.[01].*"))
    return {FOLDER_VARIABLE: str(folder)} | (
        {"NPY_PROMOTION_STATE": "legacy"} if has_switch else {}
    )
