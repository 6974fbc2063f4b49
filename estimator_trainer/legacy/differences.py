"""The differences from TensorFlow 1.15 that remain: `--check` lists them, and a run logs them.

Names are dotted, without `tensorflow.` or `compat.v1.`. This module loads no TensorFlow.
"""

import dataclasses
import functools
import logging

__all__ = ["DIFFERENCES", "Difference", "log", "of"]


@dataclasses.dataclass(frozen=True)
class Difference:
    """What a program gets today, where 1.15 gave something else."""

    names: str
    """The functions and classes that it concerns, separated by white space."""
    text: str
    """What differs, and what to do if anything can be done."""
    argument: str | None = None
    """If set, only a call that passes this argument is concerned."""


DIFFERENCES: dict[str, Difference] = {
    "connected_components": Difference(
        "contrib.image.connected_components",
        "contrib.image.connected_components runs in Python, so its graph cannot be exported.",
    ),
}


def of(name: str) -> list[Difference]:
    """The differences of a name such as `tensorflow.compat.v1.nn.dropout`."""
    path = name.removeprefix("tensorflow.").removeprefix("compat.v1.")
    return [row for row in DIFFERENCES.values() if path in row.names.split()]


@functools.cache
def log(key: str) -> None:
    """Warns, once in a process, that the program has met the row `key`."""
    logging.getLogger("tensorflow").warning("Unlike TensorFlow 1.15: %s", DIFFERENCES[key].text)
