"""Writing a page from `templates/`, as one HTML file that needs nothing else."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from estimator_trainer.writing import atomic_write

if TYPE_CHECKING:
    import jinja2


def write_page(path: str | os.PathLike[str], template: str, **values: object) -> None:
    """Fills in `template` with `values`, all of which are escaped, and writes it to `path`.

    The page is written as it is rendered, so a value may be an iterator over more than would fit
    in memory.
    """
    parts = _environment().get_template(template).generate(values)
    with atomic_write(path) as file:
        for part in parts:
            file.write(part.encode(errors="replace"))  # File names need not be valid Unicode.


def render_fragment(template: str, **values: object) -> str:
    """As `write_page`, for HTML that goes into another's page, such as a notebook."""
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2  # Most commands write no page.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
