"""The command: which files to read, and from where a program starts."""

import contextlib
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import imports
from estimator_trainer.legacy.check.findings import Findings
from estimator_trainer.legacy.check.libraries import Finder
from estimator_trainer.legacy.check.statements import Reader
from estimator_trainer.legacy.check.values import Module


def main(arguments: Sequence[str]) -> int:
    """Returns 0 if the program should run, 1 if not, and 2 after a mistake in `arguments`."""
    findings = Findings(imports.installed_generation() or 1)
    try:
        with _libraries_silenced():
            named_files = _read(list(arguments), findings)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return findings.report(named_files)


def _read(arguments: list[str], findings: Findings) -> set[Path]:
    """Fills `findings`, and returns the files that the user named."""
    if not arguments or arguments == ["-m"]:
        raise UserError("--check needs a program, -m and a module, or a folder.")
    if arguments[0] == "-m":
        return {_read_module(arguments[1], arguments[2:], findings)}
    first = _existing(arguments[0])
    if first.suffix == ".ipynb":
        raise UserError(f"--check reads no notebooks. Export {arguments[0]} as a .py file first.")
    if first.is_dir() or (arguments[1:] and all(map(_holds_source, arguments[1:]))):
        return {file for path in arguments for file in _read_every_file(_existing(path), findings)}
    reader = Reader(Finder(first.parent), findings, arguments[1:])
    reader.read_program(Module("__main__", first))
    reader.read_the_rest()
    return {first}


def _holds_source(argument: str) -> bool:
    """Whether an argument is more to check, and not one of the program's own."""
    if os.path.isdir(argument):
        return any(_files_in(Path(argument)))
    return argument.endswith(".py") and not argument.startswith("-")


def _read_module(name: str, arguments: list[str], findings: Findings) -> Path:
    finder = Finder(Path.cwd(), own_package=name.partition(".")[0])
    try:
        module = finder.find(name)
        if isinstance(module, Module) and module.folders is not None:
            module = finder.find(f"{name}.__main__")
    except ImportError as error:
        raise UserError(str(error)) from error
    if not isinstance(module, Module) or module.file is None:
        raise UserError(f"{name} is not a program whose source can be read.")
    reader = Reader(finder, findings, arguments)
    reader.read_program(Module(module.name, module.file))
    reader.read_the_rest()
    return module.file


def _read_every_file(path: Path, findings: Findings) -> list[Path]:
    """With no entry point, any file may be run and any function called."""
    files = list(_files_in(path)) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} holds no .py file.")
    readers: dict[Path, Reader] = {}
    for file in files:
        root = next(each for each in file.parents if not (each / "__init__.py").exists())
        if root not in readers:
            finder = Finder(root, own_package=path.name)
            finder.folders += [str(path), str(Path.cwd())]
            readers[root] = Reader(finder, findings, [])
        readers[root].read_any_use(file, root)
    for reader in readers.values():
        reader.read_the_rest()
    return files


def _existing(path: str) -> Path:
    if not Path(path).exists():
        raise UserError(f"{path} does not exist.")
    return Path(path).resolve()


def _files_in(folder: Path) -> Iterator[Path]:
    """The `.py` files outside any environment or hidden folder."""
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.suffix == ".py":
            yield path
        elif path.is_dir() and not path.is_symlink():
            is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
            if not (is_environment or path.name.startswith(".")):
                yield from _files_in(path)


@contextlib.contextmanager
def _libraries_silenced() -> Iterator[None]:
    logging.disable()
    nowhere = open(os.devnull, "w")  # noqa: SIM115  Libraries keep hold of it.
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        yield


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)  # Each of the program's calls takes a dozen of ours.
    gc.disable()  # The syntax trees are millions of objects, and none becomes garbage.
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
