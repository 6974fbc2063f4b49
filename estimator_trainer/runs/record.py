"""The config name and hparams that a run was trained with, kept beside its checkpoints."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger
from estimator_trainer.writing import atomic_write

__all__ = ["RunRecord", "holds_checkpoint"]

_FILE = "run.json"
_VERSION = 1


def holds_checkpoint(folder: str | os.PathLike[str]) -> bool:
    """Whether one has been saved there, whole or not. Asking needs no TensorFlow."""
    return any(Path(folder).glob("*.index"))


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What is needed, beside a checkpoint, to build its model again."""

    config: str
    hparams: Mapping[str, Any]

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self | None:
        """The record in `folder`, or None if it has none."""
        path = Path(folder) / _FILE
        if not path.is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            version, record = stored["version"], cls(str(stored["config"]), {**stored["hparams"]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot read {path} ({error!r}). Repair or delete it.") from None
        if version != _VERSION:
            raise UserError(f"{path} has format version {version!r}. Upgrade estimator-trainer.")
        return record

    def save(
        self, folder: str | os.PathLike[str], *, fixed: Iterable[str] = (), announce: bool = True
    ) -> None:
        """Writes the record, after checking it against the run that is being resumed, if any.

        The config and the hparams named in `fixed` may not change. Other changes are logged,
        unless `announce` is false.
        """
        path = Path(folder) / _FILE
        text = json.dumps({"version": _VERSION, **vars(self)}, indent=1, sort_keys=True)
        earlier = self.load(folder) if holds_checkpoint(folder) else None
        if earlier:
            changes = self._changes(earlier, json.loads(text)["hparams"], set(fixed), path.parent)
            if changes and announce:
                logger().warning("Resuming with other hparams: %s.", "; ".join(changes))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, announce=False) as file:
                file.write(text.encode() + b"\n")
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from None

    def _changes(
        self, earlier: "RunRecord", hparams: Mapping[str, Any], fixed: set[str], folder: Path
    ) -> list[str]:
        if earlier.config != self.config:
            raise UserError(
                f"The run in {folder} has config {earlier.config!r}, not {self.config!r}. "
                "Use that config, or train in a new folder."
            )
        changes = {
            name: f"{name} was {earlier.hparams[name]!r}, now {value!r}"
            for name, value in hparams.items()
            if earlier.hparams.get(name, value) != value
        }
        if refused := [change for name, change in changes.items() if name in fixed]:
            raise UserError(
                f"The hparams do not fit the run in {folder}: {'; '.join(refused)}. "
                "Use the run's values, or train in a new folder."
            )
        return list(changes.values())
