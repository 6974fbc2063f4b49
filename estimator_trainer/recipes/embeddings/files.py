"""Reading the recordings that records are made from, and finding and checking the records."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.data.patterns import expand_list
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError

if TYPE_CHECKING:
    from pathlib import Path

    from estimator_trainer.data.examples import Example, ExampleFiles
    from estimator_trainer.recipes.manifests import Recording

_log = logging.getLogger(__name__)

Result = TypeVar("Result")


def for_readable(
    work: Callable[[Recording], Result], recordings: Sequence[Recording]
) -> Iterator[tuple[Recording, Result]]:
    """`work` for each recording, in order. One that raises `UserError` is named and left out."""
    failures = []
    # Whole recordings are large, and the teacher is slower than reading them.
    results = map_items(work, recordings, "Preparing", ahead=1)
    for recording, result in zip(recordings, results, strict=True):
        if isinstance(result, UserError):
            failures.append(f"{recording.place}: {result}")
            _log.warning("Skipped %s", failures[-1])
        else:
            yield recording, result
    if len(failures) == len(recordings):
        raise UserError(f"No recording can be used. {failures[0]}")
    if failures:
        _log.warning("Skipped %d of %d recordings.", len(failures), len(recordings))


def record_paths(patterns: str, flag: str) -> list[Path]:
    """The files of a comma list of names and globs. A folder stands for its `*.tfrecord*`."""
    paths = []
    for path in expand_list(patterns, flag):
        found = sorted(path.glob("[!.]*.tfrecord*")) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no .tfrecord files. Check {flag}.")
        paths += found
    return paths


def check_records(read: Callable[[Example], Result], records: ExampleFiles) -> Iterator[Result]:
    """`read` for every record, so that a bad one stops a run at its start and not hours in."""
    for result in map_items(lambda index: read(records[index]), range(len(records)), "Checking"):
        if isinstance(result, UserError):
            raise result
        yield result


def finite_floats(example: Example, key: str) -> NDArray[np.float32]:
    values = example.floats(key)
    if not np.isfinite(values).all():
        raise UserError(f"{example.name}: {key!r} holds a NaN or an infinity.")
    return values
