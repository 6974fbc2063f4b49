"""What a name in the program can stand for. `None` stands for anything that is not known."""

from __future__ import annotations

import ast
import dataclasses
import enum
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Reach(enum.IntEnum):
    """Whether a line runs."""

    NEVER = 0
    MAYBE = 1
    SURELY = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Known:
    """A constant, or an object of a library under the dotted `name` that led to it."""

    value: Any
    name: str = ""
    may_change: bool = False
    """True of a flag or a setting, and of what is computed from one."""


@dataclasses.dataclass(eq=False)
class Scope:
    module: Module
    parent: Scope | None = None
    names: dict[str, Value] = dataclasses.field(default_factory=dict)
    is_class: bool = False

    def forget_constants(self, names: Iterable[str]) -> None:
        for name in names:
            if isinstance(value := self.names.get(name), Known) and not value.name:
                self.names[name] = None


@dataclasses.dataclass(eq=False)
class Module:
    """A module whose source is read. A folder without `__init__.py` has no file."""

    name: str
    file: Path | None
    folders: list[str] | None = None
    """Where its submodules are, if it is a package."""
    tree: ast.Module | None = None
    has_hidden_names: bool = False
    """Whether it may hold names that its source does not spell out."""
    is_loading: bool = False
    starred: list[Module] = dataclasses.field(default_factory=list)
    """The packages with hidden names from which it imports `*`."""

    def __post_init__(self) -> None:
        self.scope = Scope(self)

    @property
    def package(self) -> str:
        return self.name if self.folders is not None else self.name.rpartition(".")[0]


@dataclasses.dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    receiver: Instance | None = None
    """What a method gets as its first argument."""


@dataclasses.dataclass(eq=False)
class Class:
    names: dict[str, Value]
    bases: list[Value]

    def find(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        inherited = (base.find(name) for base in self.bases if isinstance(base, Class))
        return next(filter(None, inherited), None)


@dataclasses.dataclass(frozen=True)
class Instance:
    kind: Class


class Flags:
    """`FLAGS`, or what `parse_args` returns."""


Value = Known | Module | Function | Class | Instance | Flags | None
