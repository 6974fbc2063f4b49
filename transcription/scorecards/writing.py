"""What the test and the score command leave beside `metrics.json`."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence

from estimator_trainer.data.files import distinct_names
from estimator_trainer.data.tables import write_table
from estimator_trainer.writing import atomic_write
from transcription.metrics import SCORE_NAMES
from transcription.report import ScoredPiece, write_report
from transcription.report.page import short_names

__all__ = [
    "DECIMALS",
    "DESCRIPTION_FILE",
    "PEDAL_CONVENTIONS",
    "PIECES_FILE",
    "REPORT_FILE",
    "VERSION",
    "write_scorecard",
]

_log = logging.getLogger(__name__)

REPORT_FILE, PIECES_FILE, DESCRIPTION_FILE = "report.html", "pieces.csv", "scorecard.json"
#: Of the description and of the table's columns.
VERSION = 1
DECIMALS = 9
#: By whether the sustain pedal is applied.
PEDAL_CONVENTIONS = {
    True: "True notes last while the sustain pedal holds them (apply_sustain=true)",
    False: "True notes end when the key is released (apply_sustain=false)",
}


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
    report = os.path.join(folder, REPORT_FILE)
    write_report(report, pieces, title=title, facts=facts)

    rows = [["piece", *SCORE_NAMES, "true_notes", "estimated_notes"]]
    # The parts of one recording share its name.
    for name, piece in zip(distinct_names(short_names(pieces)), pieces, strict=True):
        scores = [f"{piece.scores[score]:.{DECIMALS}f}" for score in SCORE_NAMES]
        counts = [str(len(notes.on_keyboard())) for notes in (piece.reference, piece.estimate)]
        rows.append([name, *scores, *counts])
    write_table(os.path.join(folder, PIECES_FILE), rows)

    description = {"version": VERSION, "facts": dict(facts), "settings": dict(settings)}
    with atomic_write(os.path.join(folder, DESCRIPTION_FILE), announce=False) as file:
        file.write(json.dumps(description, indent=1).encode() + b"\n")
    _log.info("The report is %s, and each piece's scores are in %s beside it.", report, PIECES_FILE)
