"""A run, or the folder of one of its results, as the compare command sees it."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from estimator_trainer import RunRecord
from estimator_trainer.data.files import distinct_names
from estimator_trainer.data.tables import find_header, is_total, parse_number, read_text, table_rows
from estimator_trainer.errors import UserError
from transcription.scorecards.released import REPORT_DECIMALS, report_facts, report_pieces
from transcription.scorecards.writing import (
    DECIMALS,
    DESCRIPTION_FILE,
    PIECES_FILE,
    REPORT_FILE,
    VERSION,
)

__all__ = ["Scorecard", "read_scorecard"]

_FIGURES_FILE, _EVALUATOR_FILE = "metrics.json", "metrics.jsonl"
_MAX_MEGABYTES = 256


@dataclasses.dataclass(frozen=True)
class Scorecard:
    """One side of a comparison. Whatever its folder doesn't tell is empty.

    Attributes:
        name: The path as it was given.
        facts: What was tested and how, such as the checkpoint and the data.
        settings: The config and the hparams.
        figures: The scores of the whole set.
        pieces: For each piece's name, its scores and its number of `true_notes`.
        decimals: To how many the pieces' scores were rounded.
    """

    name: str
    facts: Mapping[str, str]
    settings: Mapping[str, Any]
    figures: Mapping[str, float]
    pieces: Mapping[str, Mapping[str, float]]
    decimals: int = DECIMALS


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
    if (folder / DESCRIPTION_FILE).exists():
        description = json.loads(read_text(folder / DESCRIPTION_FILE, _MAX_MEGABYTES))
        if description["version"] != VERSION:
            raise UserError(
                f"{folder / DESCRIPTION_FILE} has format version {description['version']!r}. "
                "Upgrade estimator-trainer."
            )
        facts = {fact: str(text) for fact, text in description["facts"].items()}
        pieces = _pieces(_table_rows(folder / PIECES_FILE))
        return Scorecard(name, facts, {**description["settings"]}, figures, pieces)

    # An evaluator's folder, another task's test, or a test of release 0.1.
    has_report = (folder / REPORT_FILE).exists()
    page = read_text(folder / REPORT_FILE, _MAX_MEGABYTES) if has_report else ""
    facts = {k: v for k, v in report_facts(page).items() if k not in ("Pieces", "True notes")}
    run = folder.resolve().parent
    trained = [Path(facts["Checkpoint"]).parent] if "Checkpoint" in facts else []
    settings = _run_settings([run / "train", *trained, run])
    facts = facts or {"Scores": str(_figures_file(folder))}
    return Scorecard(name, facts, settings, figures, _pieces(report_pieces(page)), REPORT_DECIMALS)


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
