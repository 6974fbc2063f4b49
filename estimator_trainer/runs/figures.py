"""An evaluation's scalar metrics (`Figures`), their files, and what each was computed from."""

import dataclasses
import hashlib
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import (
    copy_checkpoint,
    is_whole,
    keep_only,
    list_checkpoints,
    weights_digest,
)
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import logger, show
from estimator_trainer.runs.settings import RunRecord
from estimator_trainer.storage import Place
from estimator_trainer.writing import atomic_write

__all__ = ["BestCheckpoint", "Figures", "digest_of_files", "print_figures", "write_figures"]

Figures: TypeAlias = Mapping[str, int | float | None]
_Line: TypeAlias = dict[str, Any]

_NOTE_VERSION = 1
_BLOCK_BYTES = 2**20
_MOST_BLOCKS = 64


def write_figures(folder: Place, figures: Figures) -> None:
    """Writes `metrics.json` in `folder`: one flat object, in which a NaN is null."""
    with atomic_write(os.path.join(folder, "metrics.json")) as file:
        file.write(json.dumps(figures, indent=1).encode() + b"\n")


def print_figures(figures: Figures) -> None:
    """Prints `name: %f` lines on standard output."""
    for name, value in figures.items():
        show(f"{name}: {math.nan if value is None else value:f}\n", sys.stdout)


class Provenance(NamedTuple):
    """Everything that a score depends on. All but `run_id` are digests."""

    run_id: str
    weights: str
    settings: str
    data: str


def digest_of(value: object) -> str:
    """The same text for equal values of JSON, and another for any other."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def digest_of_files(paths: Iterable[Place]) -> str:
    """Identifies the contents of some local files, wherever they are moved to.

    Of a file over 64 MB, only its size and 64 blocks of 1 MB, evenly spread, are read.
    """
    return digest_of([_digest_of_file(path) for path in dict.fromkeys(paths)])


class MetricsLog:
    """`metrics.jsonl`: a line for each scored checkpoint of one training, on one data set.

    Each line is a flat object of numbers with `global_step`. `scored.json` has their provenance.
    Lines of checkpoints that have been replaced move to `superseded.jsonl`.
    """

    def __init__(self, folder: str) -> None:
        self._log_file = os.path.join(folder, "metrics.jsonl")
        self._superseded_file = os.path.join(folder, "superseded.jsonl")
        self._note_file = os.path.join(folder, "scored.json")
        self._lines = _read_lines(self._log_file)
        noted = _read_note(self._note_file).get("steps", {})
        # By step. A line may have none: a kill can come between the line and its note.
        self._provenances = {
            step: Provenance(**noted[str(step)])
            for step in (line["global_step"] for line in self._lines)
            if str(step) in noted
        }

    def is_of_other_data(self, data: str) -> bool:
        return any(known.data != data for known in self._provenances.values())

    def line_of(self, provenance: Provenance) -> _Line | None:
        """The score with that `provenance`, if the log has it."""
        for line in reversed(self._lines):
            if self._provenances.get(line["global_step"]) == provenance:
                return line
        return None

    def add(self, figures: Mapping[str, Any], provenance: Provenance) -> None:
        """Makes `figures` the last line. Those from its step on, and another training's, leave."""
        new_line, step = dict(figures), figures["global_step"]
        is_other_training = any(
            known.run_id != provenance.run_id for known in self._provenances.values()
        )
        kept = [] if is_other_training else [x for x in self._lines if x["global_step"] < step]
        if superseded := [x for x in self._lines if x not in kept and x != new_line]:
            _write_lines(self._superseded_file, [*_read_lines(self._superseded_file), *superseded])
            logger().warning(
                "%d earlier scores are of weights or hparams that have been replaced, and move to "
                "%s.",
                len(superseded),
                self._superseded_file,
            )
        kept_steps = {line["global_step"] for line in kept}
        self._provenances = {k: v for k, v in self._provenances.items() if k in kept_steps}
        self._provenances[step] = provenance
        self._lines = [*kept, new_line]
        _write_lines(self._log_file, self._lines)
        steps = {step: known._asdict() for step, known in self._provenances.items()}
        _write_note(self._note_file, {"steps": steps})


@dataclasses.dataclass(frozen=True)
class BestCheckpoint:
    """Where an evaluator keeps the best checkpoint, and how it tells which that is.

    Attributes:
        folder: Gets the checkpoint, the JSON files that lay beside it, and `best.json`.
        metric: The metric that decides.
        higher_is_better: Whether the highest wins, and not the lowest.
    """

    folder: str
    metric: str = "loss"
    higher_is_better: bool = False

    def checkpoint(self) -> str | None:
        """The one that the folder holds now."""
        return next(filter(is_whole, list_checkpoints(self.folder)), None)

    def provenance(self) -> Provenance | None:
        """That of the remembered score. None if there is no score of the present checkpoint."""
        noted, checkpoint = _read_note(self._note_file).get("provenance"), self.checkpoint()
        if noted and checkpoint and noted["weights"] == weights_digest(checkpoint):
            return Provenance(**noted)
        return None

    def is_beaten_by(self, figures: Figures) -> bool:
        """Whether `figures` are better than the remembered ones. A NaN never is."""
        if self.metric not in figures:
            hint = did_you_mean(self.metric, figures)
            raise UserError(f"The model has no metric {self.metric!r}.{hint}")
        remembered = _read_note(self._note_file)["figures"] if self.provenance() else {}
        new, old = figures[self.metric], remembered.get(self.metric)
        if new is None or old is None:
            return new is not None
        return new > old if self.higher_is_better else new < old

    def replace(
        self, checkpoint: str, record: RunRecord | None, figures: Figures, provenance: Provenance
    ) -> None:
        """Takes a copy of `checkpoint`, which got `figures` with the hparams of `record`."""
        copy = copy_checkpoint(checkpoint, self.folder)
        if record:
            record.write(self.folder)
        self.remember(copy, figures, provenance)
        logger().info("%s = %.6g is the best so far.", self.metric, figures[self.metric])

    def remember(self, checkpoint: str, figures: Figures, provenance: Provenance) -> None:
        """Notes the score of the folder's own `checkpoint`."""
        keep_only(checkpoint)
        _write_note(self._note_file, {"figures": figures, "provenance": provenance._asdict()})

    @property
    def _note_file(self) -> str:
        return os.path.join(self.folder, "best.json")


def _digest_of_file(path: Place) -> str | None:
    """None for a file that can't be read, which whoever loads the data will report."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(str(size).encode())
            for start in range(0, size, max(_BLOCK_BYTES, size // _MOST_BLOCKS)):
                file.seek(start)
                digest.update(file.read(_BLOCK_BYTES))
            return digest.hexdigest()
    except (OSError, ValueError):
        return None


def _read_lines(path: str) -> list[_Line]:
    """Every whole line. One that was cut short is passed over."""
    lines = map(_parsed, (storage.read_bytes(path) or b"").splitlines())
    return [line for line in lines if line]


def _parsed(text: bytes) -> _Line | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) and isinstance(value.get("global_step"), int) else None


def _write_lines(path: str, lines: Iterable[_Line]) -> None:
    with atomic_write(path, announce=False) as file:
        file.writelines(json.dumps(line).encode() + b"\n" for line in lines)


def _read_note(path: str) -> dict[str, Any]:
    """What `_write_note` wrote. One that is missing or damaged is empty: scores are then redone."""
    try:
        note = json.loads(storage.read_bytes(path) or b"")
        version = note["version"]
    except (ValueError, KeyError, TypeError):
        return {}
    if version != _NOTE_VERSION:
        raise UserError(f"{path} has format version {version!r}. Upgrade estimator-trainer.")
    return note


def _write_note(path: str, note: Mapping[str, Any]) -> None:
    with atomic_write(path, announce=False) as file:
        file.write(json.dumps({**note, "version": _NOTE_VERSION}, indent=1).encode() + b"\n")
