"""What is wrong with a recording that could be decoded all the same."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

__all__ = ["collected_faults", "report_fault"]

_log = logging.getLogger(__name__)
_collected: ContextVar[list[str] | None] = ContextVar("collected_faults", default=None)


def report_fault(name: str, fault: str) -> None:
    """Logs a warning, unless this thread is collecting. `fault` is a sentence without `name`."""
    faults = _collected.get()
    if faults is None:
        _log.warning("%s: %s", name, fault)
    elif fault not in faults:
        faults.append(fault)


@contextlib.contextmanager
def collected_faults() -> Iterator[list[str]]:
    """A list that gets the faults of what this thread decodes, each once, in place of the log.

    It is for a caller that reads a recording more than once, or that keeps what it made of it and
    must warn again whenever that is used.
    """
    faults: list[str] = []
    token = _collected.set(faults)
    try:
        yield faults
    finally:
        _collected.reset(token)
