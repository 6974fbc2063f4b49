"""Command-line flags, parsed by absl as the originals' were, without its global registry."""

import math
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from absl import flags as absl_flags

from estimator_trainer.data.tables import read_text
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import show

__all__ = ["HELP_FLAGS", "Args", "Flags", "HelpShown"]

_LOG_LEVELS = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL")
# absl gave these to every program, so old command lines carry them. We always log there.
_LOG_TO_STDERR = ("logtostderr", "alsologtostderr")
HELP_FLAGS = {"-h", "-?", "-help", "--help", "--helpshort", "--helpfull"}
_FLAG_FILE = re.compile(r"--?flagfile(?:=(.*))?", re.DOTALL)
_FLAG_FILE_MEGABYTES = 1
_MAX_FLAG_FILES = 100


class HelpShown(Exception):
    """`--help` was answered, and the command has nothing more to do."""


class Args(SimpleNamespace):
    """One attribute per flag, the `positional` arguments, and the names of the flags `given`."""

    positional: list[str]
    given: frozenset[str]


class Flags:
    """The flags of one command. Every command has `--log`.

    The methods that define a flag take its `name` without dashes, its `default`, and the sentence
    of `help` that describes it. A `required` flag must be given, and a number at least `minimum`.
    Defining a name again replaces the flag, so a task can change one that it inherits.

    Args:
        program: The command's name, for the usage line.
        description: What `--help` says above the flags.
        positional: Names the arguments in the usage line. Without it they are refused.
    """

    def __init__(self, program: str, description: str, positional: str = "") -> None:
        self._program = program
        self._description = description
        self._positional = positional
        self._values = absl_flags.FlagValues()
        self._values.set_gnu_getopt(True)
        self._required: list[str] = []
        self._paths: list[str] = []
        self._help: dict[str, str] = {}
        self._aliases: dict[str, list[str]] = {}
        self.choice("log", "INFO", _LOG_LEVELS, "Least severe messages shown.")
        for name in _LOG_TO_STDERR:
            absl_flags.DEFINE_boolean(name, True, "", flag_values=self._values)

    def string(self, name: str, default: str | None, help: str, required: bool = False) -> None:
        self._define(absl_flags.DEFINE_string, name, default, help, required)

    def path(self, name: str, default: str | None, help: str, required: bool = False) -> None:
        """A string in which a leading `~` is expanded: shells leave `--flag=~/x` alone."""
        self.string(name, default, help, required)
        self._paths.append(name)

    def paths(self, name: str, help: str, required: bool = False) -> None:
        """A comma list for `data.patterns`. Giving the flag again adds to it."""
        self._define(absl_flags.DEFINE_multi_string, name, None, help, required)

    def integer(
        self, name: str, default: int | None, help: str, minimum: int | None = None
    ) -> None:
        self._define(absl_flags.DEFINE_integer, name, default, help, lower_bound=minimum)

    def number(
        self, name: str, default: float | None, help: str, minimum: float | None = None
    ) -> None:
        self._define(absl_flags.DEFINE_float, name, default, help, lower_bound=minimum)

    def boolean(self, name: str, default: bool, help: str) -> None:
        self._define(absl_flags.DEFINE_boolean, name, default, help)

    def choice(self, name: str, default: str | None, choices: Sequence[str], help: str) -> None:
        """One of `choices`, in any letter case."""
        parser = absl_flags.EnumParser(list(choices), case_sensitive=False)
        self._forget(name)
        absl_flags.DEFINE(parser, name, default, help, flag_values=self._values)
        self._describe(name, f"{help} One of {', '.join(choices)}.", default)

    def alias(self, other: str, name: str) -> None:
        """Lets the flag `name` be given as `other` too."""
        self._values[other] = self._values[name]
        self._aliases.setdefault(name, []).append(other)

    def parse(self, argv: Sequence[str] | None) -> Args:
        """Parses the arguments after the program's name; `None` means the process's own."""
        words = list(sys.argv[1:] if argv is None else argv)
        if HELP_FLAGS.intersection(words[: words.index("--")] if "--" in words else words):
            show(self._usage() + "\n", sys.stdout)
            raise HelpShown
        try:
            positional = self._values([self._program, *_with_flag_files(words)])[1:]
        except absl_flags.UnrecognizedFlagError as error:
            name = f"--{error.flagname}"
            cure = did_you_mean(name, [f"--{known}" for known in self._help]) or " See --help."
            raise UserError(f"Unknown flag {name}.{cure}") from None
        except absl_flags.Error as error:
            raise UserError(f"{error}. See --help.") from None
        if positional and not self._positional:
            raise UserError(
                f"Unexpected argument {positional[0]!r}. Write flags as --name=value, "
                "and quote a pattern so that the shell leaves it alone."
            )
        values: dict[str, Any] = {name: self._values[name].value for name in self._help}
        values |= {name: ",".join(x) for name, x in values.items() if isinstance(x, list)}
        for name in self._required:
            if not values[name]:
                raise UserError(f"--{name} is required. See --help.")
        for name, value in values.items():
            if isinstance(value, float) and math.isnan(value):
                raise UserError(f"--{name} takes a number, not {value}.")
        for name in self._paths:
            values[name] = values[name] and os.path.expanduser(values[name])
        given = frozenset(name for name in self._help if self._values[name].present)
        return Args(**values, positional=positional, given=given)

    def _define(
        self, define: Any, name: str, default: Any, help: str, required: bool = False, **limits: Any
    ) -> None:
        self._forget(name)
        define(name, default, help, flag_values=self._values, **limits)
        if required:
            self._required.append(name)
        self._describe(name, f"{help} Required." if required else help, default)

    def _forget(self, name: str) -> None:
        if name in self._help:
            for spelling in name, *self._aliases.pop(name, []):
                delattr(self._values, spelling)
            self._required = [other for other in self._required if other != name]
            self._paths = [other for other in self._paths if other != name]

    def _describe(self, name: str, help: str, default: Any) -> None:
        shown = str(default).lower() if isinstance(default, bool) else default
        self._help[name] = help if default in (None, "") else f"{help} Default: {shown}."

    def _usage(self) -> str:
        lines = [f"usage: {self._program} [flags] {self._positional}".rstrip(), ""]
        lines += [self._description.strip(), "", "flags:"]
        for name in sorted(self._help, key=lambda name: name == "log"):
            start = "--[no]" if self._values[name].boolean else "--"
            lines.append("  " + ", ".join(start + n for n in [name, *self._aliases.get(name, [])]))
            lines += textwrap.wrap(
                self._help[name], 96, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
        return "\n".join(lines)


def _with_flag_files(words: Sequence[str]) -> list[str]:
    """`words`, with the flags that each `--flagfile` holds in its place.

    absl would read it in the locale's encoding, and take a byte order mark for part of a flag.
    """
    pending, expanded = list(reversed(words)), []
    files_read = 0
    while pending and pending[-1] != "--":
        word = pending.pop()
        if not (match := _FLAG_FILE.fullmatch(word)):
            expanded.append(word)
            continue
        name = pending.pop() if match[1] is None and pending else match[1]
        if not name:
            raise UserError("--flagfile needs the name of a file.")
        files_read += 1
        if files_read > _MAX_FLAG_FILES:
            raise UserError(f"--flagfile={name} includes itself, or over {_MAX_FLAG_FILES} others.")
        pending += reversed(_flag_file_words(Path(name).expanduser()))
    return [*expanded, *reversed(pending)]


def _flag_file_words(path: Path) -> list[str]:
    """An argument on each line. Those that start with `#` or `//` are comments."""
    try:
        text = read_text(path, _FLAG_FILE_MEGABYTES)
    except OSError as error:
        raise UserError(f"--flagfile={path} can't be read: {error.strerror}.") from None
    lines = (line.strip().lstrip("\ufeff") for line in text.split("\n"))
    return [line for line in lines if line and not line.startswith(("#", "//"))]
