"""The one exception type for a user's mistake."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any

__all__ = ["UserError", "did_you_mean", "excerpt", "import_extra"]


class UserError(ValueError):
    """A mistake that the user can cure, told in one line that names the file or flag.

    It is a `ValueError` because that is what tf.estimator and `HParams` raised.
    """


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def excerpt(value: object) -> str:
    """`value` quoted for a message: on one line, and cut if it is long."""
    quoted = repr(value)
    return quoted if len(quoted) <= 80 else quoted[:77] + "..."


def import_extra(module: str, extra: str) -> Any:
    """A module that only one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module} ({error}): pip install 'estimator-trainer[{extra}]'."
        ) from None
