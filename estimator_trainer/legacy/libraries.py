"""The libraries that an old program runs beside: which they are, their cache, and importing them.

Each set of requirements has a folder in the cache. The environment itself stays as it is.
"""

import os
import re
import site
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from estimator_trainer.errors import UserError, excerpt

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
    1: (
        *_COMMON,
        "keras==2.2.4",
        "keras-preprocessing==1.1.2",
        "librosa==0.7.2",
        "pillow==9.5.0",
        "resampy==0.2.2",
    ),
    2: (*_COMMON, "keras==2.15.0", "pillow==10.2.0"),
}
# The days on which the release after 1.15, and the one after 2.15, came out.
_END_OF_TIME = {1: "2020-01-08", 2: "2024-03-08"}
_FORMAT_VERSION = 2
_MANIFEST = "libraries.json"
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tgz")
# If the first is already loaded, the others are taken from the environment too, to match it.
_BUILT_ON = {"numpy": ("scipy", "sklearn"), "scipy": ("sklearn",)}

INDEX_OPTIONS = {
    "-f": "--find-links",
    "-i": "--index-url",
    **{name: name for name in ("--extra-index-url", "--find-links", "--index-url")},
}
"""pip's options that say where packages come from, and their long forms."""


def provide(generation: int, wanted: Sequence[str] = (), beside: Path | None = None) -> Path:
    """The folder with the default libraries and `wanted`, which is installed on first use.

    Args:
        generation: 1 or 2, for TensorFlow 1.15 or 2.15.
        wanted: Requirements, and paths of requirements files.
        beside: An earlier folder, whose requirements are wanted too.
    """
    import hashlib

    from estimator_trainer.storage import cache_folder

    earlier = _manifest(beside).get("wanted", []) if beside else []
    lines = sorted({*earlier, *(line for item in wanted for line in _requirements(item))})
    python = sys.prefix, sys.version
    key = _FORMAT_VERSION, python, _DEFAULTS[generation], _END_OF_TIME[generation], lines
    digest = hashlib.sha256(repr(key).encode())
    for line in lines:
        if os.path.isabs(line) and os.path.isfile(line):  # A wheel may have been built again.
            status = os.stat(line)
            digest.update(repr((status.st_mtime_ns, status.st_size)).encode())
    name = digest.hexdigest()[:16]
    folder = (cache_folder() / "libraries").resolve() / name
    if not _is_usable(folder):
        try:
            _install(folder, generation, lines)
        except OSError as error:
            raise UserError(
                f"Cannot install the program's libraries in {folder.parent}: {error.strerror}. Set "
                "ESTIMATOR_TRAINER_CACHE to a folder that you can write to, with 1 GB free."
            ) from None
    for note in _manifest(folder)["notes"]:
        print(f"note: {note}", file=sys.stderr)
    return folder


def _manifest(folder: Path) -> dict[str, list[str]]:
    import json

    try:
        return json.loads((folder / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}


def _is_usable(folder: Path) -> bool:
    """False too if the environment has lost a library that the folder was leaving to it."""
    manifest = _manifest(folder)
    return bool(manifest) and all(map(os.path.exists, manifest["borrowed"]))


def _install(folder: Path, generation: int, lines: list[str]) -> None:
    """The folder appears whole, by one rename. Of two installs at once, the first is kept."""
    import datetime
    import json

    from estimator_trainer.legacy import releases
    from estimator_trainer.writing import draft_folder

    time = datetime.date.fromisoformat(_END_OF_TIME[generation])
    with draft_folder(folder.parent) as scratch:
        if sys.stderr.isatty() or "IPython" in sys.modules:
            print(f"Installing the program's libraries into {folder}, once.", file=sys.stderr)
        draft = scratch / "libraries"
        notes, borrowed = releases.install(draft, scratch, _DEFAULTS[generation], lines, time)
        other = 3 - generation
        if any(re.match(rf"(?i)tensorflow([-_][cg]pu)?\s*[=~]=\s*{other}\.", x) for x in lines):
            notes.append(f"The requirements pin TensorFlow {other}: use --tensorflow={other}.")
        manifest = {"wanted": lines, "notes": notes, "borrowed": borrowed}
        (draft / _MANIFEST).write_text(json.dumps(manifest, indent=2))
        try:
            if folder.exists() and not _is_usable(folder):
                folder.rename(scratch / "outdated")
            draft.rename(folder)
        except OSError:
            if not _is_usable(folder):
                raise


def _requirements(item: str) -> Iterator[str]:
    path = Path(os.path.expanduser(item))
    # A file such as `requirements` or `environment.yml` must not be looked for in the index.
    is_text = path.suffix.lower() in (".txt", ".in", ".pip") or os.path.isfile(path)
    if item.partition("=")[0] in INDEX_OPTIONS.values():
        yield item
    elif is_text and "://" not in item and not item.endswith(_ARCHIVES):
        yield from _read_requirements(path, ())
    else:
        yield _requirement(item.strip(), Path())


def _read_requirements(path: Path, parents: tuple[Path, ...]) -> Iterator[str]:
    """The lines of a file in pip's format, and of the files that it includes."""
    import codecs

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
        name, value = option.groups() if option else ("", line)
        if name in ("-r", "--requirement"):
            yield from _read_requirements(path.parent / value, (*parents, path.resolve()))
        elif name in INDEX_OPTIONS:
            place = value if "://" in value else (path.parent / value).resolve()
            yield f"{INDEX_OPTIONS[name]}={place}"
        elif name not in ("", "-e", "--editable"):
            raise UserError(f"{path} has the option {name}, which --with does not take. Remove it.")
        elif value:
            yield _requirement(value, path.parent)


def _requirement(text: str, folder: Path) -> str:
    """`text`, with any path in it made absolute."""
    if text.startswith("-"):  # It would reach uv as an option.
        raise UserError(f"{excerpt(text)} is not a requirement. Remove it.")
    name, _, url = (part.strip() for part in text.partition(" @ "))
    if url.startswith("file://") and not Path(url.removeprefix("file://")).exists():
        return name  # conda's `pip freeze` gives the folder in which a package was built.
    if text.startswith((".", "/")) or (text.endswith(_ARCHIVES) and ":" not in text):
        return str((folder / text).resolve())
    return text


class _Finder:
    """Imports as if the folder stood just before site-packages, and leaves `sys.path` as it is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        entries = os.listdir(folder)
        names = {x.partition(".")[0] for x in entries} - {"bin", "libraries", "tests"}
        versions = {x.removesuffix(".dist-info").rpartition("-")[2] for x in entries}
        self.loaded = {
            name
            for name in names & sys.modules.keys()
            if vars(sys.modules[name]).get("__version__") not in {None, *versions}
        }
        self.names = names.difference(self.loaded, *(_BUILT_ON.get(x, ()) for x in self.loaded))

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


def inherited_folder() -> Path | None:
    """The folder of the launcher or `install` that came before, here or in a parent process."""
    folder = os.environ.get(FOLDER_VARIABLE, "")
    return Path(folder) if os.path.isdir(folder) else None


def activate(folder: Path) -> None:
    """Makes this process import from `folder`, and says what is too late for that."""
    global _finder
    if _finder and _finder.folder == folder:
        return
    if _finder:
        sys.meta_path.remove(_finder)
    _finder = _Finder(folder)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _finder)
    if _finder.loaded:
        names = ", ".join(sorted(_finder.loaded))
        print(
            f"note: Other releases of these are already loaded, so results can differ: {names}. "
            "Restart Python, and call install() before any import.",
            file=sys.stderr,
        )


def came_too_late(package: str) -> bool:
    """Whether another release of `package` was loaded before the folder was in use."""
    return bool(_finder and package in _finder.loaded)


def folder_in_use() -> Path | None:
    return _finder.folder if _finder else None


def pinned_major(library: str) -> int | None:
    """The major version of `library` that the program asked for with `==`, if it did."""
    for line in _manifest(_finder.folder).get("wanted", []) if _finder else []:
        if pin := re.match(rf"{library}\s*==\s*(\d+)", line, re.IGNORECASE):
            return int(pin[1])
    return None


def provides(package: str) -> bool:
    """Whether the folder in use has the top-level module `package`."""
    return bool(_finder and package in _finder.names)


def environment(folder: Path) -> dict[str, str]:
    """The variables with which a new Python gets the libraries of `folder`."""
    has_switch = any(folder.glob("numpy-2.[01].*"))
    return {FOLDER_VARIABLE: str(folder)} | (
        {"NPY_PROMOTION_STATE": "legacy"} if has_switch else {}
    )
