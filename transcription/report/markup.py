"""What the pages of scores share: their style, tables that sort, and being one file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from html import escape
from importlib import resources
from string import Template

from estimator_trainer.writing import atomic_write

__all__ = ["definitions", "sortable_headings", "write_page"]


def write_page(path: str | os.PathLike[str], template: str, **markup: str) -> None:
    """Writes `template` to `path`, with `markup` in its fields. Users' text must come escaped.

    The fields `shared_style` and `sorting_script` are filled in too.
    """
    files = resources.files(__package__)
    page = Template(template).substitute(
        markup,
        shared_style=files.joinpath("scores.css").read_text("utf-8"),
        sorting_script=files.joinpath("sorting.js").read_text("utf-8"),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # File names need not be valid Unicode.


def definitions(facts: Mapping[str, str]) -> str:
    """The contents of a `dl` element."""
    return "".join(
        f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in facts.items()
    )


def sortable_headings(headings: Iterable[str]) -> str:
    """The head row's cells for a table of the class `sortable`."""
    return "".join(f"<th><button>{heading}</button></th>" for heading in headings)
