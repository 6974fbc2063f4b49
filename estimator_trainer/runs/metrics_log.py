"""`metrics.jsonl`: a line for each scored checkpoint of one training, on one data set.

Each line is a flat object of numbers with `global_step`. `scored.json`, beside it, says what each
belongs to. Lines of checkpoints that have been replaced move to `superseded.jsonl`.
"""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_trainer import storage
from estimator_trainer.logs import logger
from estimator_trainer.runs.provenance import Provenance, read_note, write_note
from estimator_trainer.writing import atomic_write

__all__ = ["MetricsLog"]

_Line = dict[str, Any]


class MetricsLog:
    """The scores of one evaluation folder, which the caller has claimed."""

    def __init__(self, folder: str) -> None:
        self._log_file = os.path.join(folder, "metrics.jsonl")
        self._superseded_file = os.path.join(folder, "superseded.jsonl")
        self._note_file = os.path.join(folder, "scored.json")
        self._lines = _read_lines(self._log_file)
        noted = read_note(self._note_file).get("steps", {})
        # By step. Release 0.1 noted none, and a kill may come between the line and its note.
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
        write_note(self._note_file, {"steps": steps})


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
