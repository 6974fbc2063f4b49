"""`run.json`: what a run was trained with, kept beside its checkpoints."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import holds_checkpoint
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger
from estimator_trainer.runs.settings import changed_hparams, check_fixed
from estimator_trainer.storage import Place
from estimator_trainer.writing import atomic_write

__all__ = ["RunRecord"]

_FILE = "run.json"
_VERSION = 1
# Release 0.1 wrote none of these, and passes over them.
_OPTIONAL = {"task": str, "run_id": str, "seed": int, "checkpoints_to_keep": int}


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What is needed, beside a checkpoint, to build its model again and to train on.

    Two records are equal if they describe the same model. `Run.train` fills in the last four.

    Attributes:
        config: The name of the defaults that the hparams started from.
        hparams: Every hparam, as JSON can hold it.
        task: The name of the task whose run this is.
        run_id: Tells this training from one that started afresh in the same folder.
        seed: The seed of the weights, the data's order and the noise.
        checkpoints_to_keep: How many stay. 0 is all.
    """

    config: str
    hparams: Mapping[str, Any]
    task: str = dataclasses.field(default="", compare=False)
    run_id: str = dataclasses.field(default="", compare=False)
    seed: int | None = dataclasses.field(default=None, compare=False)
    checkpoints_to_keep: int | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def load(cls, folder: Place) -> Self | None:
        """The record in `folder`, or None if it has none."""
        path = os.path.join(folder, _FILE)
        try:
            text = storage.read_bytes(path)
            if text is None:
                return None
            stored = json.loads(text)
            if stored["version"] == _VERSION:
                optional = {
                    name: kind(stored[name])
                    for name, kind in _OPTIONAL.items()
                    if stored.get(name) is not None
                }
                return cls(str(stored["config"]), {**stored["hparams"]}, **optional)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise UserError(f"Cannot read {path} ({error!r}). Repair or delete it.") from None
        raise UserError(
            f"{path} has format version {stored['version']!r}. Upgrade estimator-trainer."
        )

    def save(self, folder: Place, *, fixed: Iterable[str] = (), announce: bool = True) -> None:
        """Writes the record, after checking it against the run that is being resumed, if any.

        Args:
            folder: The folder of the run's checkpoints.
            fixed: The hparams that may not differ from that run's. Nor may the config.
            announce: Whether to log the other hparams that differ.
        """
        earlier = self.load(folder) if holds_checkpoint(folder) else None
        if earlier:
            self.check_resumes(earlier, folder)
            check_fixed(earlier.hparams, self.hparams, fixed)
            if announce:
                self.log_changes(earlier)
        self.write(folder)

    def write(self, folder: Place) -> None:
        """Writes the record into `folder`, whatever is there."""
        path = os.path.join(folder, _FILE)
        fields = {name: value for name, value in vars(self).items() if value not in ("", None)}
        stored = {"version": _VERSION, "config": self.config, **fields}
        try:
            with atomic_write(path, announce=False) as file:
                file.write(json.dumps(stored, indent=1, sort_keys=True).encode() + b"\n")
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from None

    def check_resumes(self, earlier: "RunRecord", folder: Place) -> None:
        """Raises `UserError` unless this has the config of `earlier`, the record in `folder`."""
        if earlier.config != self.config:
            raise UserError(
                f"The run in {os.fspath(folder)} has config {earlier.config!r}, not "
                f"{self.config!r}. Use that config, or train in a new folder."
            )

    def log_changes(self, earlier: "RunRecord") -> None:
        """Warns of the hparams that `earlier` has other values for."""
        if changes := changed_hparams(earlier.hparams, self.hparams):
            logger().warning("Resuming with other hparams: %s.", "; ".join(changes.values()))
