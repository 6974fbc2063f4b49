"""The syntax of an hparams string: `a=1,b=[2,3],c=true,b[0]=4`. Values stay text here."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from estimator_trainer.errors import UserError, excerpt

__all__ = ["MAX_LENGTH", "Assignment", "assignments"]

MAX_LENGTH = 100_000

# Possessive quantifiers keep the time linear in the length of the string.
_ASSIGNMENT = re.compile(
    r"""
    (?P<name>[A-Za-z_][\w.]*+) \s*+
    (?: \[ \s*+ (?P<index>[0-9]{1,9}) \s*+ \] \s*+ )?
    = [ \t]*+
    (?: \[ (?P<items>[^\[\]]*+) \] [ \t\r]*+ | (?P<value>[^,\[\n]*+) )
    (?= [,\n] | \Z )
    """,
    re.VERBOSE,
)
_SEPARATORS = re.compile(r"[\s,\ufeff]*+")


class Assignment(NamedTuple):
    """`name=value`, `name=[values]` or `name[position]=value`."""

    name: str
    position: int | None
    value: str | list[str]


def assignments(text: str) -> Iterator[Assignment]:
    """The assignments in `text`, which commas or line ends separate."""
    if len(text) > MAX_LENGTH:
        raise UserError(
            f"The hparams string has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    start = _after_separators(text, 0)
    while start < len(text):
        match = _ASSIGNMENT.match(text, start)
        if not match:
            raise UserError(
                f"Cannot read the hparams from {excerpt(text[start:])} on. Write them as "
                "name=value,name=[1,2]."
            )
        position = None if match["index"] is None else int(match["index"])
        if match["items"] is None:
            yield Assignment(match["name"], position, match["value"].strip())
        else:
            yield Assignment(match["name"], position, match["items"].replace(",", " ").split())
        start = _after_separators(text, match.end())


def _after_separators(text: str, start: int) -> int:
    match = _SEPARATORS.match(text, start)
    return match.end() if match else start
