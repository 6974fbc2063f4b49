"""A scorecard: the files that a test leaves beside `metrics.json`, written and read back."""

from __future__ import annotations

import dataclasses
import json
import logging
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_trainer import RunRecord
from estimator_trainer.data.files import distinct_names
from estimator_trainer.data.tables import (
    find_header,
    is_total,
    parse_number,
    read_text,
    table_rows,
    write_table,
)
from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.metrics import mean_scores
from transcription.report.score_report import ScoredPiece, short_names, write_report

_log = logging.getLogger(__name__)

_REPORT_FILE, _PIECES_FILE, _DESCRIPTION_FILE = "report.html", "pieces.csv", "scorecard.json"
SCORECARD_FILES = (_REPORT_FILE, _PIECES_FILE, _DESCRIPTION_FILE)
_VERSION = 1  # Of the description and of the table's columns.
#: By whether the sustain pedal is applied.
PEDAL_CONVENTIONS = {
    True: "True notes last while the sustain pedal holds them (apply_sustain=true)",
    False: "True notes end when the key is released (apply_sustain=false)",
}
_FIGURES_FILE, _EVALUATOR_FILE = "metrics.json", "metrics.jsonl"
_MAX_MEGABYTES = 256


@dataclasses.dataclass(frozen=True)
class Scorecard:
    """One side of a comparison. Whatever its folder doesn't hold is empty.

    Attributes:
        name: The path as it was given.
        facts: What was tested and how, such as the checkpoint and the data.
        settings: The config and the hparams.
        figures: The scores of the whole set.
        pieces: For each piece's name, its scores and its number of `true_notes`.
    """

    name: str
    facts: Mapping[str, str]
    settings: Mapping[str, Any]
    figures: Mapping[str, float]
    pieces: Mapping[str, Mapping[str, float]]


def write_scorecard(
    folder: str | os.PathLike[str],
    pieces: Sequence[ScoredPiece],
    *,
    title: str,
    facts: Mapping[str, str],
    settings: Mapping[str, object],
) -> None:
    """Writes the report, each piece's scores, and a description for the compare command.

    Args:
        folder: Where they go.
        pieces: At least one.
        title: The report's heading.
        facts: What was tested and how, as the report lists it.
        settings: The config and hparams, or whatever else decided the scores, as JSON values.
    """
    report = os.path.join(folder, _REPORT_FILE)
    write_report(report, pieces, title=title, facts=facts)

    names = list(mean_scores(piece.scores for piece in pieces))
    rows = [["piece", *names, "true_notes", "estimated_notes"]]
    # The parts of one recording share its name.
    for name, piece in zip(distinct_names(short_names(pieces)), pieces, strict=True):
        scores = ["" if math.isnan(piece.scores[x]) else f"{piece.scores[x]:.9f}" for x in names]
        counts = [str(len(notes.on_keyboard())) for notes in (piece.reference, piece.estimate)]
        rows.append([name, *scores, *counts])
    write_table(os.path.join(folder, _PIECES_FILE), rows)

    description = {"version": _VERSION, "facts": dict(facts), "settings": dict(settings)}
    with atomic_write(os.path.join(folder, _DESCRIPTION_FILE), announce=False) as file:
        file.write(json.dumps(description, indent=1).encode() + b"\n")
    _log.info(
        "The report is %s, and each piece's scores are in %s beside it.", report, _PIECES_FILE
    )


def read_scorecard(path: str | os.PathLike[str]) -> Scorecard:
    """The result at `path`: a test's or a score's folder, a file in it, or a run.

    A run stands for its test, or without one for its evaluator's last scores.
    """
    name = os.fspath(path)
    place = Path(name).expanduser()
    if not name or not place.exists():
        raise UserError(f"{name!r} doesn't exist. Name a run, or the folder of a result.")
    given = place if place.is_dir() else place.parent
    folders = (given, given / "test", given / "eval")
    folder = next((folder for folder in folders if _figures_file(folder)), None)
    if folder is None:
        if settings := _run_settings([given / "train", given]):
            return Scorecard(name, {"Scores": "None, as it has not been tested"}, settings, {}, {})
        raise UserError(f"{name} holds no run and no {_FIGURES_FILE}. Test or score it first.")
    try:
        return _scorecard_in(name, folder)
    except UserError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError(f"The result in {folder} is damaged ({error!r}): make it again.") from None


def _scorecard_in(name: str, folder: Path) -> Scorecard:
    figures = _figures(folder)
    if (folder / _DESCRIPTION_FILE).exists():
        description = json.loads(read_text(folder / _DESCRIPTION_FILE, _MAX_MEGABYTES))
        if description["version"] != _VERSION:
            raise UserError(
                f"{folder / _DESCRIPTION_FILE} has format version {description['version']!r}. "
                "Upgrade estimator-trainer."
            )
        facts = {fact: str(text) for fact, text in description["facts"].items()}
        pieces = _pieces(_table_rows(folder / _PIECES_FILE))
        return Scorecard(name, facts, {**description["settings"]}, figures, pieces)

    # Only the whole set's figures, as in an evaluator's folder or another task's test.
    run, facts = folder.resolve().parent, {"Scores": str(_figures_file(folder))}
    return Scorecard(name, facts, _run_settings([run / "train", run]), figures, {})


def _figures_file(folder: Path) -> Path | None:
    """An evaluator's log goes first: its `metrics.json` is written only when it stops."""
    files = (folder / _EVALUATOR_FILE, folder / _FIGURES_FILE)
    return next((file for file in files if file.is_file() and file.stat().st_size), None)


def _figures(folder: Path) -> dict[str, float]:
    file = _figures_file(folder)
    assert file is not None
    text = read_text(file, _MAX_MEGABYTES)
    if file.name == _EVALUATOR_FILE:
        whole_lines = text.rpartition("\n")[0]
        text = whole_lines.rpartition("\n")[2]
    return {name: float(value) for name, value in json.loads(text).items() if value is not None}


def _run_settings(folders: Iterable[Path]) -> dict[str, Any]:
    """From the first of `folders` that has a run's record."""
    for folder in folders:
        if folder.is_dir() and (record := RunRecord.load(folder)):
            seed = {} if record.seed is None else {"seed": record.seed}
            return {"config": record.config, **seed, **record.hparams}
    return {}


def _table_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    text = read_text(path, _MAX_MEGABYTES)
    header = find_header(path, text, ["piece"])
    if header is None:
        raise UserError(f"{path} has no column named piece: make the result again.")
    return [row for _, row in table_rows(path, text, header) if not is_total(row["piece"])]


def _pieces(rows: list[dict[str, str]]) -> dict[str, dict[str, float]]:
    # A name that starts like a formula was written behind an apostrophe.
    names = distinct_names([row["piece"].removeprefix("'") for row in rows])
    return {
        name: {
            column: _cell_value(column, cell)
            for column, cell in row.items()
            if cell and column.startswith(("scores/", "true_notes"))
        }
        for name, row in zip(names, rows, strict=True)
    }


def _cell_value(column: str, cell: str) -> float:
    """A spreadsheet may have saved it with a decimal comma, or a count with grouped digits."""
    number = parse_number(re.sub(r"[.,](?=\d{3}\b)", "", cell) if column == "true_notes" else cell)
    if number is None:
        raise ValueError(f"{cell[:40]} under {column} is not a number")
    return number
