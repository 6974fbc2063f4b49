"""Sorting what was found by how much it matters, and printing it with a verdict."""

import collections
import dataclasses
import enum
import os
import re
from collections.abc import Collection, Sized
from pathlib import Path

from estimator_trainer.legacy.check import originals
from estimator_trainer.legacy.check.values import Reach


class Kind(enum.IntEnum):
    """In the order of printing. A line that is of several kinds counts as the first."""

    WILL_FAIL = 0
    MAY_FAIL = 1
    DIFFERS = 2
    FAILED_THEN = 3
    NOT_REACHED = 4


_HEADINGS = {
    Kind.WILL_FAIL: "Will fail",
    Kind.MAY_FAIL: "Fails if the line runs, which depends on flags or data",
    Kind.DIFFERS: "Runs, but not as on TensorFlow {release}",
    Kind.FAILED_THEN: "Fails if the line runs, as it did on TensorFlow {release}",
    Kind.NOT_REACHED: "Never reached, or caught by the program",
}


@dataclasses.dataclass(frozen=True, order=True)
class _Finding:
    file: Path
    line: int
    text: str


class Findings:
    """What `--check` has to say about a program."""

    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.files: set[Path] = set()
        """Those that were read."""
        self.unfollowed: set[tuple[Path, int]] = set()
        """The lines that import a module by a computed name."""
        self._kinds: dict[_Finding, Kind] = {}

    def add_failure(self, file: Path, line: int, text: str, reach: Reach, name: str = "") -> None:
        """`name` is the dotted name that is missing, if that is the cause."""
        kind = [Kind.NOT_REACHED, Kind.MAY_FAIL, Kind.WILL_FAIL][reach]
        if name and originals.lacked(name, self.generation):
            text += f" TensorFlow {originals.RELEASES[self.generation]} lacked it too."
            kind = Kind.FAILED_THEN if kind == Kind.MAY_FAIL else kind
        self._add(_Finding(file, line, text), kind)

    def add_difference(self, file: Path, line: int, text: str) -> None:
        self._add(_Finding(file, line, text), Kind.DIFFERS)

    def report(self, named_files: Collection[Path]) -> int:
        """Prints the findings and the verdict. Returns the exit status."""
        by_kind = collections.defaultdict(list)
        for finding, kind in sorted(self._kinds.items()):
            if kind >= Kind.FAILED_THEN:  # Moving here changed nothing, so the advice goes.
                finding = dataclasses.replace(finding, text=re.split(r"(?<=\.) ", finding.text)[0])
            by_kind[kind].append(finding)
        for kind, findings in sorted(by_kind.items()):
            print(_HEADINGS[kind].format(release=originals.RELEASES[self.generation]) + ":")
            print(*_lines(findings, named_files), "", sep="\n")
        if self.unfollowed:
            (file, line), *others = sorted(self.unfollowed)
            place = f"{_shown(file)}:{line}"
            print(f"Not followed: an import by a computed name, at {place}.{_more(others)}")

        failing, doubtful = by_kind[Kind.WILL_FAIL], by_kind[Kind.MAY_FAIL]
        is_own = any(finding.file in named_files for finding in doubtful)
        if failing:
            verdict = f"It will fail, at {_count(len(failing), 'line')}."
        elif is_own:
            verdict = f"It may fail, at {_count(len(doubtful), 'line')}."
        elif doubtful:
            lines = _count(len(doubtful), "line")
            verdict = f"It should run, unless it reaches {lines} in the modules that it imports."
        else:
            verdict = "It should run."
        if differing := by_kind[Kind.DIFFERS]:
            verdict += f" Results may differ at {_count(len(differing), 'line')}."
        print(f"Read {_count(len(self.files), 'file')}. {verdict}")
        return 1 if failing or is_own else 0

    def _add(self, finding: _Finding, kind: Kind) -> None:
        self._kinds[finding] = min(kind, self._kinds.get(finding, kind))


def _lines(findings: list[_Finding], named_files: Collection[Path]) -> list[str]:
    """A line for each finding in the named files, and for the first of its like in the others."""
    alike = collections.defaultdict(list)
    for finding in findings:
        alike[finding if finding.file in named_files else finding.text].append(finding)
    return [
        f"{_shown(first.file)}:{first.line}: {first.text}{_more(others)}"
        for first, *others in alike.values()
    ]


def _more(others: Sized) -> str:
    return f" (And at {_count(len(others), 'more line')}.)" if len(others) else ""


def _shown(file: Path) -> str:
    return os.path.relpath(file) if file.is_relative_to(Path.cwd()) else str(file)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
