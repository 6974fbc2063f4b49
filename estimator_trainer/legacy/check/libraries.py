"""Finding what an import names: source to read, or a library to import as the program would.

The program, and any installed package that is written on the old TensorFlow, is only read. Other
installed libraries are imported, since nothing else shows whether they load and what they hold.
"""

import abc
import builtins
import csv
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from estimator_trainer.legacy import imports, missing
from estimator_trainer.legacy.check.values import Known, Module

_IMPORTS_TENSORFLOW = re.compile(rb"^(import|from) (tensorflow|keras)\b", re.MULTILINE)
_ACT_WHEN_IMPORTED = re.compile(r"antigravity|this|idlelib\b.*|.*\.__main__")


class Finder:
    """Modules by name, with `folder` at the front of the path as Python would put it."""

    def __init__(self, folder: Path, own_package: str = "") -> None:
        self.folders = [str(folder)]
        self.has_unknown_folders = False
        self._own_package = own_package
        self._found: dict[str, Module | Known | None] = {}

    def find(self, name: str, may_load: bool = True) -> Module | Known | None:
        """None if nothing can be known of it. Raises what the import of a library raises."""
        if name in self._found:
            return self._found[name]
        parent_name = name.rpartition(".")[0]
        parent = self.find(parent_name, may_load) if parent_name else None
        found: Module | Known | None = None
        if isinstance(parent, Module):
            found = _readable(name, _spec_in(name, parent.folders or []))
        elif parent_name and parent is None:
            return None
        elif not parent_name and (spec := self._own_spec(name)):
            found = _readable(name, spec)
        elif not may_load and name not in sys.modules and not _is_tensorflow(name):
            return None
        elif not _ACT_WHEN_IMPORTED.fullmatch(name):
            found = Known(_import(name), name)
        self._found[name] = found
        return found

    def add_folder(self, folder: str | None) -> None:
        """Extends the path. After None, an unknown folder, no module is surely missing."""
        if folder is None:
            self.has_unknown_folders = True
        elif (folder := str(Path(folder).resolve())) not in self.folders:
            self.folders.append(folder)

    def _own_spec(self, name: str) -> ModuleSpec | None:
        """Where a top-level module is, unless it is a library to import."""
        if name in sys.builtin_module_names or name == "os" or _is_tensorflow(name):
            return None
        spec = _spec_in(name, self.folders)
        if name == "__main__" or (spec and spec.origin):
            return spec or ModuleSpec(name, None)
        if name in sys.stdlib_module_names or name == "keras":
            return None
        installed = getattr(sys.modules.get(name), "__spec__", None)
        if name not in sys.modules:
            installed = importlib.util.find_spec(name)
        if installed is None:
            return spec
        is_library = name != self._own_package and _is_library(installed)
        return None if is_library else installed


def attribute(owner: Known, name: str) -> Known:
    """Raises what the program's own `owner.name` would raise."""
    path = f"{owner.name}.{name}"
    try:
        return Known(getattr(owner.value, name), path)
    except AttributeError:
        # Some other module may have imported a submodule by the time the line runs.
        folders = vars(owner.value).get("__path__")
        if folders and _spec_in(path, list(folders)) and not _ACT_WHEN_IMPORTED.fullmatch(path):
            return Known(_import(f"{owner.value.__name__}.{name}"), path)
        raise


def refusal(function: Known, num_positional: int, keywords: Collection[str]) -> str | None:
    """Why a library's function or class would refuse a call with these arguments, if it would."""
    target, own = function.value, []
    if type(target) in (type, abc.ABCMeta) and target.__new__ is object.__new__:
        target, own = target.__init__, [None]
    if type(target) is not FunctionType:
        return None
    # A wrapper may take more than the signature that it shows, so only its own code counts.
    bare = FunctionType(target.__code__, {}, None, target.__defaults__, target.__closure__)
    try:
        inspect.signature(bare).bind_partial(
            *own, *range(num_positional), **dict.fromkeys(keywords)
        )
    except TypeError as error:
        return f"{function.name} refuses this call: {error}."
    return None


def passed_arguments(function: Known, num_positional: int, keywords: Collection[str]) -> list[str]:
    """The names of the parameters that a call gives a value."""
    try:
        return [*list(inspect.signature(function.value).parameters)[:num_positional], *keywords]
    except (TypeError, ValueError):
        return list(keywords)


def _is_tensorflow(name: str) -> bool:
    return name.partition(".")[0] in ("tensorflow", "tensorflow_core", "tensorflow_estimator")


def _import(name: str) -> Any:
    result = _import_once(name)
    if isinstance(result, BaseException):
        raise result
    return result


@functools.cache
def _import_once(name: str) -> ModuleType | BaseException:
    try:
        return builtins.__import__(name, {"__name__": "__main__"}, None, ["__name__"])
    except ModuleNotFoundError as error:
        if not str(error).startswith("No module named") or not error.name:
            return error
        return ModuleNotFoundError(missing.module_message(name, error.name), name=error.name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and name.partition(".")[0] in imports.OLD_PACKAGES:
            return error
        kind = type(error) if type(error) in (AttributeError, ImportError) else RuntimeError
        first_line = str(error).strip().partition("\n")[0]
        return kind(f"Importing {name} raises {type(error).__name__}: {first_line}")


def _spec_in(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    # Under its full name, a folder without `__init__.py` would look for its parent in sys.modules.
    return PathFinder.find_spec(name.rpartition(".")[2], list(folders))


def _readable(name: str, spec: ModuleSpec | None) -> Module | None:
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}.", name=name)
    locations = spec.submodule_search_locations
    folders = None if locations is None else list(getattr(locations, "_path", locations))
    if spec.origin is None and folders:
        return Module(name, None, folders)
    is_source = spec.origin and spec.origin.endswith(".py")
    return Module(name, Path(str(spec.origin)), folders) if is_source else None


def _is_library(spec: ModuleSpec) -> bool:
    """Whether an installer put it where it is, and it is not written on the old TensorFlow."""
    places = [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""]]
    if not imports.is_old_package(spec.name) or spec.name in sys.modules:
        return True
    if not any(place.name in _installed_in(place.parent) for place in places):
        return False
    files = (
        file for place in places for file in (place.rglob("*.py") if place.is_dir() else [place])
    )
    return not any(_IMPORTS_TENSORFLOW.search(file.read_bytes()) for file in files)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The files and folders at the top of `folder` that an installed distribution lists."""
    return {
        row[0].partition("/")[0]
        for record in folder.glob("*.dist-info/RECORD")
        for row in csv.reader(record.read_text(encoding="utf-8").splitlines())
        if row
    }
