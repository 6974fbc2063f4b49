"""The one-shot test's report: one HTML file that needs nothing else."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.metrics import SCORE_NAMES
from transcription.report import charts
from transcription.report.comparison import COLOURS, Comparison, ScoredPiece, compare
from transcription.report.excerpt import Excerpt, worst_excerpt
from transcription.report.markup import definitions, sortable_headings, write_page
from transcription.report.note_table import clock

__all__ = ["short_names", "write_report"]

_KINDS = {
    "note": "Notes",
    "note_with_offsets": "With offsets",
    "note_with_offsets_velocity": "With offsets and velocity",
    "note_with_key_releases": "With key releases",
    "frame": "Frames",
}
_PEDAL_SCORE = "scores/pedal_accuracy"
_PIECE_COLUMNS = {
    "Note F1": "scores/note_f1",
    "Precision": "scores/note_precision",
    "Recall": "scores/note_recall",
    "F1 with offsets": "scores/note_with_offsets_f1",
    "Frame F1": "scores/frame_f1",
}
_COUNT_COLUMNS = ("Notes", "Missed", "False", "Late (ms)")
_AUDIBLE_PIECES = 3
_RESAMPLES = 2000


class _Entry(NamedTuple):
    name: str
    piece: ScoredPiece
    comparison: Comparison


def write_report(
    path: str | os.PathLike[str],
    pieces: Sequence[ScoredPiece],
    *,
    title: str,
    facts: Mapping[str, str],
) -> None:
    """Writes the report as one HTML file.

    Args:
        path: The file.
        pieces: At least one.
        title: The page's heading.
        facts: What was tested and how, each under a short name.
    """
    entries = [
        _Entry(name, piece, compare(piece.reference, piece.estimate))
        for name, piece in zip(short_names(pieces), pieces, strict=True)
    ]
    entries.sort(key=lambda entry: (entry.piece.scores["scores/note_f1"], entry.name))
    comparisons = [entry.comparison for entry in entries]
    notes = sum(len(piece.found) + len(piece.missed) for piece in comparisons)
    write_page(
        path,
        resources.files(__package__).joinpath("page.html").read_text("utf-8"),
        **COLOURS,
        title=escape(title),
        facts=definitions({**facts, "Pieces": f"{len(entries):,}", "True notes": f"{notes:,}"}),
        scores=_score_rows(pieces),
        by_pitch=charts.recall_by_pitch(comparisons),
        by_velocity=charts.recall_by_velocity(comparisons),
        columns=sortable_headings(["Piece", *_PIECE_COLUMNS, *_COUNT_COLUMNS]),
        rows="\n".join(_piece_row(rank, entry) for rank, entry in enumerate(entries)),
        sections="\n".join(_section(rank, entry) for rank, entry in enumerate(entries)),
    )


def short_names(pieces: Sequence[ScoredPiece]) -> list[str]:
    """The names of several `pieces` without the folder that they all share."""
    names = [piece.name for piece in pieces]
    if len(names) == 1:
        return names
    folder = names[0].rpartition("/")[0]
    while folder and not all(name.startswith(f"{folder}/") for name in names):
        folder = folder.rpartition("/")[0]
    return [name.removeprefix(f"{folder}/") if folder else name for name in names]


def _score_rows(pieces: Sequence[ScoredPiece]) -> str:
    values = np.array([[piece.scores[name] for name in SCORE_NAMES] for piece in pieces])
    cells = {}
    for name, mean, (low, high) in zip(
        SCORE_NAMES, values.mean(axis=0), _bootstrap_intervals(values), strict=True
    ):
        interval = f"<small>{low:.3f}&ndash;{high:.3f}</small>" if len(pieces) > 1 else ""
        cells[name] = f'<td title="{name}"><b>{mean:.3f}</b> {interval}</td>'
    rows = "".join(
        f"<tr><th>{label}</th>"
        + "".join(cells[f"scores/{kind}_{figure}"] for figure in ("f1", "precision", "recall"))
        + "</tr>"
        for kind, label in _KINDS.items()
    )
    return f"{rows}<tr><th>Share of time with the right pedal</th>{cells[_PEDAL_SCORE]}</tr>"


def _bootstrap_intervals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """[figures, 2]: the 95% percentile intervals of the means of [pieces, figures]."""
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean(axis=0) for _ in range(_RESAMPLES)]
    return np.percentile(means, [2.5, 97.5], axis=0).T


def _piece_row(rank: int, entry: _Entry) -> str:
    found, hits, missed, false = entry.comparison
    late_ms = round(1000 * np.median(hits.onset_secs - found.onset_secs)) if len(hits) else ""
    cells = [f"{entry.piece.scores[name]:.3f}" for name in _PIECE_COLUMNS.values()]
    cells += map(str, (len(found) + len(missed), len(missed), len(false), late_ms))
    link = f'<a href="#piece-{rank}">{escape(entry.name)}</a>'
    return f"<tr><th>{link}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _section(rank: int, entry: _Entry) -> str:
    name, piece, comparison = entry
    excerpt = None
    if rank < _AUDIBLE_PIECES and piece.load_audio and len(audio := piece.load_audio()):
        excerpt = worst_excerpt(audio, piece.estimate, comparison)
    return (
        f'<section id="piece-{rank}"><h3><bdi>{escape(name)}</bdi> '
        f"<small>note F1 {piece.scores['scores/note_f1']:.3f}</small></h3>"
        f"{_players(excerpt) if excerpt else ''}"
        f"{charts.pianoroll(comparison, excerpt.span if excerpt else None)}</section>"
    )


def _players(excerpt: Excerpt) -> str:
    sounds = {
        f"Recording, {clock(excerpt.span[0])} to {clock(excerpt.span[1])}": excerpt.recording,
        "Transcription": excerpt.transcription,
    }
    players = "".join(
        f'<span>{label} <audio controls aria-label="{label}" src="{url}"></audio></span>'
        for label, url in sounds.items()
    )
    return f'<p class="players">{players}</p>'
