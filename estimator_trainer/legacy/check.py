"""`--check`: which of a program's TensorFlow names we lack, found without running it."""

import ast
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import python2
from estimator_trainer.legacy.imports import OLD_PACKAGES, old_module

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclasses.dataclass(frozen=True)
class _Use:
    """A mention of `module`, followed by `attributes`."""

    line: int
    module: str
    attributes: tuple[str, ...] = ()


def python_files(paths: Sequence[str]) -> list[Path]:
    """The files among `paths`, and the `.py` files in the folders, outside any environment."""
    if not paths:
        raise UserError("--check needs a program or a folder to read.")
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        found = list(_files_in(path)) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no .py file.")
        files += found
    return files


def report(files: Sequence[Path], generation: int) -> int:
    """Prints a line for each problem, and a count. Returns 1 if there was any."""
    num_uses = num_missing = num_unread = 0
    for file in files:
        try:
            uses = _uses_in(file)
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            reason = python2.ADVICE if python2.is_python2(error) else f"Not read: {error}."
            print(f"{file}:{getattr(error, 'lineno', None) or 1}: {reason}")
            num_unread += 1
            continue
        num_uses += len(uses)
        for use in uses:
            if problem := _problem(use, generation):
                print(f"{file}:{use.line}: {problem}")
                num_missing += 1
    share = f" ({1 - num_missing / num_uses:.2%})" if num_uses else ""
    unread = f" {num_unread} could not be read." if num_unread else ""
    print(
        f"{num_uses - num_missing} of {num_uses} uses of TensorFlow's names resolve{share}, "
        f"in {len(files)} files.{unread}"
    )
    return 1 if num_missing or num_unread else 0


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.suffix == ".py":
            yield path
        elif path.is_dir() and not path.is_symlink():
            is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
            if not (is_environment or path.name.startswith(".")):
                yield from _files_in(path)


def _uses_in(file: Path) -> list[_Use]:
    with warnings.catch_warnings(action="ignore"):  # Old code is full of unknown escapes.
        tree = ast.parse(file.read_bytes(), str(file))
    reader = _Reader()
    reader.visit(tree)
    return sorted(reader.uses, key=lambda use: use.line)


def _problem(use: _Use, generation: int) -> str | None:
    try:
        value: Any = old_module(use.module, generation)
        for name in use.attributes:
            # What other objects hold, such as the program's flags, is only known when it runs.
            if not isinstance(value, ModuleType | type):
                break
            value = getattr(value, name)
    except (AttributeError, ImportError, NotImplementedError, UserError) as error:
        return str(error)
    return None


class _Reader(ast.NodeVisitor):
    """Follows imports, and assignments such as `slim = tf.contrib.slim`, scope by scope."""

    def __init__(self) -> None:
        self.uses: list[_Use] = []
        self._meanings: dict[str, _Use] = {}

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            if package in OLD_PACKAGES:
                self.uses.append(_Use(alias.lineno, alias.name))
                bound = alias.name if alias.asname else package
                self._meanings[alias.asname or package] = _Use(alias.lineno, bound)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = node.module or ""
        for alias in node.names:
            if node.level or module.partition(".")[0] not in OLD_PACKAGES:
                self._meanings.pop(alias.asname or alias.name, None)
                continue
            use = _Use(alias.lineno, module, () if alias.name == "*" else (alias.name,))
            self.uses.append(use)
            self._meanings[alias.asname or alias.name] = use

    def visit_Assign(self, node: ast.Assign) -> None:
        meaning = self._meaning(node.value)
        for child in node.value, *node.targets:
            self.visit(child)
        for target in node.targets:
            if meaning and isinstance(target, ast.Name):
                self._meanings[target.id] = meaning

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._meanings.pop(node.id, None)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        use = self._meaning(node) if isinstance(node.ctx, ast.Load) else None
        if use:
            self.uses.append(use)
        else:
            self.generic_visit(node)

    def visit_FunctionDef(self, node: _Function) -> None:
        outside = dict(self._meanings)
        for parameter in ast.walk(node.args):
            if isinstance(parameter, ast.arg):
                self._meanings.pop(parameter.arg, None)
        self.generic_visit(node)
        self._meanings = outside

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def _meaning(self, node: ast.expr) -> _Use | None:
        if isinstance(node, ast.Name):
            return self._meanings.get(node.id)
        if isinstance(node, ast.Attribute) and (owner := self._meaning(node.value)):
            return _Use(node.lineno, owner.module, (*owner.attributes, node.attr))
        return None
