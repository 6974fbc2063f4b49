"""What a score belongs to, and the small files in which an evaluator remembers that."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from estimator_trainer import storage
from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write

__all__ = ["Provenance", "read_note", "write_note"]

_VERSION = 1


class Provenance(NamedTuple):
    """Everything that a score depends on. All but `run_id` are digests."""

    run_id: str
    weights: str
    settings: str
    data: str


def read_note(path: str) -> dict[str, Any]:
    """What `write_note` wrote. One that is missing or damaged is empty: scores are then redone."""
    try:
        note = json.loads(storage.read_bytes(path) or b"")
        version = note["version"]
    except (ValueError, KeyError, TypeError):
        return {}
    if version != _VERSION:
        raise UserError(f"{path} has format version {version!r}. Upgrade estimator-trainer.")
    return note


def write_note(path: str, note: Mapping[str, Any]) -> None:
    with atomic_write(path, announce=False) as file:
        file.write(json.dumps({**note, "version": _VERSION}, indent=1).encode() + b"\n")
