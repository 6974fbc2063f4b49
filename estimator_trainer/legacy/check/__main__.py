"""The command: which files to read, and from where a program starts."""

import contextlib
import io
import logging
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
    if not all(Path(path).is_dir() or path.endswith(".py") for path in arguments[1:]) or (
        len(arguments) == 1 and not Path(arguments[0]).is_dir()
    ):
        program = _existing(arguments[0])
        if program.is_dir():
            raise UserError(f"{arguments[0]} is a folder, and only a program takes flags.")
        reader = Reader(Finder(program.parent), findings, arguments[1:])
        reader.read_program(Module("__main__", program))
        reader.read_the_rest()
        return {program}
    return {file for path in arguments for file in _read_every_file(_existing(path), findings)}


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
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.redirect_stderr(io.TextIOWrapper(io.BytesIO())),
    ):
        yield


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)  # Each of the program's calls takes a dozen of ours.
    sys.exit(main(sys.argv[1:]))
