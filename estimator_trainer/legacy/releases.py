"""Installing, with uv, the releases of libraries that are nearest to a time and still run here.

An old program's pins have no solution on a current Python, so a resolver can only refuse them. Here
uv picks, builds and installs each release, and a pin that can't be met gives way to the nearest.
"""

import dataclasses
import datetime
import os
import re
import site
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import uv
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from estimator_trainer.errors import UserError, excerpt

# The launcher stands in for these, so they are never installed.
_TENSORFLOW = re.compile(
    r"(intel-)?tensorflow(-(base|cpu|cpu-aws|gpu|intel|macos|metal|rocm|estimator|tensorboard))?"
    r"|tensorflow-gpu-estimator|(tb|tf|tf-estimator|keras)-nightly(-.*)?|tensorboard(-plugin-wit)?"
    r"|tf-keras|tf-slim|estimator-trainer|pkg-resources"
)
# Backports of modules that are in the standard library now.
_BACKPORTS = {"argparse", "dataclasses", "enum34", "functools32", "futures", "pathlib", "typing"}
# Earlier releases install anywhere, but build code objects as an older Python did.
_FIRST_THAT_RUNS = {"cloudpickle": Version("2.2.1")}
_LAST_KERAS_OF_ITS_OWN = Version("2.3.1")  # From 2.4 to 2.15, `keras` was `tf.keras`.
_FIRST_BUILDS_FOR_NUMPY_2 = datetime.date(2024, 3, 30)
# What an old `setup.py` takes for granted.
_OLD_BUILD = """
[extra-build-dependencies]
"{name}" = ["setuptools<70", "zombie-imp; python_version >= '3.12'"]
"""
_STORAGE_PROBLEM = re.compile(
    "No space left on device|Disk quota exceeded|Read-only file system|Failed to initialize cache"
    r"|Permission denied(?= \(os error)"
)
_PYTHON = "Python {}.{}".format(*sys.version_info)


@dataclasses.dataclass(frozen=True)
class _Release:
    name: str
    version: Version
    requirement: str
    date: datetime.date | None = None
    has_wheel: bool = False
    is_compiled: bool = False
    needs: tuple[str, ...] = ()


@dataclasses.dataclass
class _Demand:
    """All that has been asked of one library."""

    name: str
    time: datetime.date
    is_named: bool
    specifier: SpecifierSet = dataclasses.field(default_factory=SpecifierSet)
    extras: set[str] = dataclasses.field(default_factory=set)
    url: str | None = None


class _Failure(Exception):
    """uv could not do it, for a reason other than the network or the disk."""


def install(
    folder: Path,
    scratch: Path,
    defaults: Sequence[str],
    wanted: Sequence[str],
    time: datetime.date,
) -> tuple[list[str], list[str]]:
    """Fills `folder`.

    Args:
        folder: Where the libraries go.
        scratch: A folder for downloads.
        defaults: Requirements that `wanted` may replace.
        wanted: Requirements, and options of the index such as `--index-url=URL`.
        time: A library without a pin gets its last release before this day.

    Returns:
        A sentence for each library that is not as it was asked for, and the paths of the metadata
        of those that are left to the environment.
    """
    options = [line for line in wanted if line.startswith("-")]
    sources = [line for line in wanted if os.path.isabs(line) and os.path.isdir(line)]
    installer = _Uv(scratch, options)
    named = [installer.with_name(line) for line in wanted if line not in (*options, *sources)]
    selection = _Selection(installer, list(_applicable(defaults)), list(_applicable(named)), time)
    selection.complete()
    for release in selection.releases.values():
        _merge(installer.folder_of(release), folder)
    notes = [f"{x} is a folder, so it is not installed: put it on PYTHONPATH." for x in sources]
    return [*notes, *selection.notes()], selection.borrowed()


def _merge(source: Path, target: Path) -> None:
    """Moves `source` to `target`. Libraries share folders, such as `bin` and `google`."""
    if source.is_dir() and target.is_dir():
        for path in source.iterdir():
            _merge(path, target / path.name)
    else:
        source.replace(target)


def _valid(dependency: str) -> str:
    """Drops bounds that old metadata has and that are no longer valid, such as `>=3.6.*`."""
    try:
        return str(Requirement(dependency))
    except InvalidRequirement:
        return re.sub(r"[(<>=!~][^;]*", "", dependency, count=1)


def _applicable(lines: Iterable[str], extras: Iterable[str] = ()) -> Iterator[Requirement]:
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            raise UserError(
                f"{excerpt(line)} is not a requirement. Write it as NAME, NAME==VERSION or "
                "'NAME @ URL'."
            ) from None
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            requirement.name = canonicalize_name(requirement.name)
            yield requirement


class _Selection:
    """The releases for a program: those it names, the defaults, and what they depend on."""

    def __init__(
        self, uv: "_Uv", defaults: list[Requirement], named: list[Requirement], time: datetime.date
    ) -> None:
        self._uv = uv
        self.releases: dict[str, _Release] = {}
        self._notes: dict[str, str] = {}
        self._time = time
        self._defaults = {default.name: default for default in defaults}
        self._usual: dict[str, _Release] = {}  # What each default comes to on this Python.
        self._demands: dict[str, _Demand] = {}
        self._waiting: set[str] = set()
        folders = [*site.getsitepackages(), site.getusersitepackages()]
        self._own: dict[str, metadata.Distribution] = {
            canonicalize_name(x.name or ""): x for x in metadata.distributions(path=folders)
        }
        # TensorFlow's own dependencies stay as they are, whatever is pinned.
        builds = [self._own[x] for x in ("tensorflow", "tensorflow-cpu") if x in self._own]
        needs = _applicable(line for build in builds for line in build.requires or ())
        self._fixed = {"numpy", *(need.name for need in needs)} - {"keras"}
        for default in defaults:
            self._ask(Requirement(default.name), time, is_named=False)
        for requirement in named:
            self._ask(requirement, time, is_named=True)

    def notes(self) -> Iterator[str]:
        yield from (self._notes[name] for name in sorted(self._notes))
        moved = [
            f"{name} {release.version}"
            for name, release in sorted(self._usual.items())
            if release == self.releases.get(name)
            and release.version not in self._defaults[name].specifier
        ]
        if moved:
            yield f"On {_PYTHON}, the nearest releases that run are {', '.join(moved)}."
        if self.releases["numpy"].version >= Version("2.2"):
            yield (
                "NumPy has lost its old type promotion by this release, so a sum of uint8 wraps "
                "round and results can differ. Use Python 3.13 or older."
            )

    def borrowed(self) -> list[str]:
        names = (self._demands.keys() & self._own.keys()) - self.releases.keys() - self._fixed
        return sorted(str(self._own[name]._path) for name in names)  # type: ignore[attr-defined]

    def complete(self) -> None:
        self._settle(self._demands["numpy"])  # It decides which other releases can run.
        with ThreadPoolExecutor(8) as threads:
            while self._waiting:
                demands = [self._demands[name] for name in sorted(self._waiting)]
                self._waiting.clear()
                list(threads.map(self._settle, demands))
                for demand in demands:
                    if release := self.releases.get(demand.name):
                        time = max(self._time, release.date or self._time)
                        for need in _applicable(release.needs, demand.extras):
                            self._ask(need, time, is_named=False)

    def _ask(self, requirement: Requirement, time: datetime.date, is_named: bool) -> None:
        name = requirement.name
        if _TENSORFLOW.fullmatch(name) or name in _BACKPORTS:
            return
        is_new = name not in self._demands
        demand = self._demands.setdefault(name, _Demand(name, time, is_named))
        before = demand.specifier, len(demand.extras)
        demand.extras |= requirement.extras
        # What the user pins wins over what a library asks for.
        if is_named or not (demand.is_named and demand.specifier):
            demand.specifier &= requirement.specifier
            demand.url = demand.url or requirement.url
        demand.is_named |= is_named
        if is_new or before != (demand.specifier, len(demand.extras)):
            self._waiting.add(name)

    def _settle(self, demand: _Demand) -> None:
        name, default = demand.name, self._defaults.get(demand.name)
        known = self.releases.get(name)
        if known and (demand.url or demand.specifier.contains(known.version, prereleases=True)):
            return
        self._notes.pop(name, None)
        try:
            release = self._choose(demand)
        except _Failure as failure:
            if demand.is_named or default:
                raise UserError(f"Cannot install {name}{demand.specifier}: {failure}") from None
            self._notes[name] = f"{name} is left out: {failure}"
            return
        self.releases.pop(name, None)
        if release and name == "keras" and _LAST_KERAS_OF_ITS_OWN < release.version < Version("3"):
            if default and release.version not in default.specifier:
                self._notes[name] = (
                    f"Keras {release.version} was tf.keras: `import keras` gives that."
                )
            return
        if release:
            self.releases[name] = release
        version = release.version if release else Version(self._own[name].version)
        is_met = demand.url or demand.specifier.contains(version, prereleases=True)
        if not is_met and (demand.is_named or name not in self._fixed):
            unmet = min(
                str(x) for x in demand.specifier if not x.contains(version, prereleases=True)
            )
            self._notes[name] = f"{name}{unmet} can't run here: using {version}."

    def _choose(self, demand: _Demand) -> _Release | None:
        """None if the environment's own copy serves."""
        name, specifier = demand.name, demand.specifier
        default = self._defaults.get(name)
        if default:
            if name not in self._usual:
                self._usual[name] = self._nearest(name, default.specifier, demand.time)
            usual = self._usual[name]
            if name in self._fixed or (usual.version in specifier and not demand.url):
                return usual
        elif name in self._fixed:
            return None
        if demand.url:
            return self._uv.fetch(_Release(name, Version("0"), f"{name} @ {demand.url}"))
        own = self._own.get(name)
        if own and not default and specifier.contains(own.version, prereleases=True):
            return None
        release = self._nearest(name, specifier, demand.time)
        if release.version < (first := _FIRST_THAT_RUNS.get(name, release.version)):
            return self._nearest(name, SpecifierSet(f"=={first}"), demand.time)
        if name == "keras" and release.version.major > 2 and own and own.version in specifier:
            return self._nearest(name, SpecifierSet(f"=={own.version}"), demand.time)
        if default and release.version not in specifier and release.version <= usual.version:
            return usual
        return release

    def _nearest(self, name: str, specifier: SpecifierSet, time: datetime.date) -> _Release:
        """The release that `specifier` gave at `time`, or else the first later one that runs."""
        asked = f"{name}{specifier}"
        then = self._uv.find(asked, before=time) or self._uv.find(asked, lowest=True)
        if then and then.has_wheel:
            return self._first_that_runs(then)
        # Of demands that conflict, the latest is met.
        bounds = [x.version.removesuffix(".*") for x in specifier if x.operator[0] in "=>~"]
        oldest = then.version if then else max(bounds, key=Version, default="0")
        later = self._uv.find(f"{name}>={oldest}", lowest=True, wheel=True)
        # Old C code takes minutes to compile, and seldom does. Pure Python is built at once.
        if then and not (later and later.is_compiled):
            try:
                return self._uv.fetch(then)
            except _Failure:
                if not later:
                    raise
        if not later:
            raise _Failure(
                f"the index has no such release for {_PYTHON}. Check its name and version."
            )
        return self._first_that_runs(later)

    def _first_that_runs(self, release: _Release) -> _Release:
        name = release.name
        while not self._suits_numpy(fetched := self._uv.fetch(release)):
            last_old = self._uv.find(f"{name}>{release.version}", before=_FIRST_BUILDS_FOR_NUMPY_2)
            later = self._uv.find(
                f"{name}>{(last_old or release).version}", lowest=True, wheel=True
            )
            if not later:
                raise _Failure("it has no release for NumPy 2, which TensorFlow needs.")
            release = later
        return fetched

    def _suits_numpy(self, release: _Release) -> bool:
        bounds = [x.specifier for x in _applicable(release.needs) if x.name == "numpy"]
        if not release.is_compiled or not bounds:
            return True
        if any(self.releases["numpy"].version not in bound for bound in bounds):
            return False
        # An extension names the module that it takes NumPy's C API from, and NumPy 2 moved that.
        is_for_numpy_1 = False
        for path in self._uv.folder_of(release).rglob("*"):
            if path.suffix in (".so", ".pyd"):
                code = path.read_bytes()
                if b"numpy._core" in code:
                    return True
                is_for_numpy_1 |= b"numpy.core" in code
        return not is_for_numpy_1


class _Uv:
    """uv's commands, for this Python and the user's package index."""

    def __init__(self, scratch: Path, options: Sequence[str]) -> None:
        self._scratch = scratch
        self._options = [f"--python={sys.executable}", "--no-deps", "--quiet", *options]
        self._fetched: dict[str, tuple[_Release, Path]] = {}
        # The Pythons that uv starts are not to be set up for an old program.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ESTIMATOR_TRAINER_", "NPY_PROMOTION_STATE"))
        }
        if index := _index_of_pip(self._environment):
            self._environment.setdefault("UV_INDEX_URL", index)

    def find(
        self,
        requirement: str,
        *,
        before: datetime.date | None = None,
        lowest: bool = False,
        wheel: bool = False,
    ) -> _Release | None:
        """The highest or lowest release that meets `requirement` and has a file for this Python."""
        options = ["--format=pylock.toml", f"--resolution={'lowest' if lowest else 'highest'}"]
        options += [f"--exclude-newer={before}"] * bool(before) + ["--only-binary=:all:"] * wheel
        try:
            lock = self._run("compile", "-", *options, text=requirement)
        except _Failure:
            return None
        (package,) = tomllib.loads(lock)["packages"]
        name, version, wheels = package["name"], package["version"], package.get("wheels", [])
        file = wheels[0] if wheels else package["sdist"]
        date = file["upload-time"].date() if "upload-time" in file else None
        places = [wheel.get("url") or wheel["path"] for wheel in wheels]
        is_compiled = any(not place.endswith("-any.whl") for place in places)
        return _Release(
            name, Version(version), f"{name}=={version}", date, bool(wheels), is_compiled
        )

    def with_name(self, line: str) -> str:
        """`line`, or for a bare URL or archive, the requirement that names what it holds."""
        if not os.path.isabs(line) and not re.match(r"[\w+]+://", line):
            return line
        try:
            lock = self._run("compile", "-", "--format=pylock.toml", text=line)
        except _Failure as failure:
            raise UserError(f"Cannot install {line}: {failure}") from None
        url = Path(line).as_uri() if os.path.isabs(line) else line
        return f"{tomllib.loads(lock)['packages'][0]['name']} @ {url}"

    def fetch(self, release: _Release) -> _Release:
        """Downloads or builds `release`, and returns it with its dependencies."""
        if release.requirement not in self._fetched:
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            self._install(release, folder)
            (found,) = metadata.distributions(name=release.name, path=[str(folder)])
            needs = tuple(map(_valid, found.requires or ()))
            release = dataclasses.replace(release, version=Version(found.version), needs=needs)
            self._fetched[release.requirement] = release, folder
        return self._fetched[release.requirement][0]

    def folder_of(self, release: _Release) -> Path:
        return self._fetched[release.requirement][1]

    def _install(self, release: _Release, folder: Path) -> None:
        arguments = "install", f"--target={folder}", release.requirement
        if release.has_wheel:
            self._run(*arguments)
            return
        settings = Path(tempfile.mkdtemp(dir=self._scratch))
        (settings / "uv.toml").write_text(_OLD_BUILD.format(name=release.name))
        try:
            self._run(*arguments, f"--directory={settings}")
        except _Failure:
            self._run(*arguments)  # A recent source needs a recent setuptools.

    def _run(self, *arguments: str, text: str = "") -> str:
        environment = self._environment
        done = subprocess.run(
            [uv.find_uv_bin(), "pip", *arguments, *self._options, "--color=never"],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=self._scratch,
            env=environment,
        )
        if done.returncode == 0:
            return done.stdout
        reason = " ".join(done.stderr.split()).removeprefix("error: ")
        if re.search(r"Failed to fetch|Request failed|network (was|connectivity is) disab", reason):
            raise UserError(
                "Cannot reach the package index, to install the libraries for old programs. "
                "Connect and run this again: they are downloaded only once."
            )
        if problem := _STORAGE_PROBLEM.search(reason):
            # uv's own cache may be on another disk than ours.
            own_cache = str(self._scratch / "uv")
            if environment.get("UV_CACHE_DIR") == own_cache:
                raise OSError(None, problem[0])
            self._environment = environment | {"UV_CACHE_DIR": own_cache}
            return self._run(*arguments, text=text)
        raise _Failure(reason[:200])


def _index_of_pip(environment: dict[str, str]) -> str | None:
    """The package index that pip is set to use, since uv does not read pip's settings."""
    if index := environment.get("PIP_INDEX_URL"):
        return index
    command = [sys.executable, "-m", "pip", "config", "list"]
    settings = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    found = re.search(r"^(?:global|install)\.index-url='(.+)'$", settings, re.MULTILINE)
    return found[1] if found else None
