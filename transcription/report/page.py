"""The one-shot test's report: one HTML file that needs nothing else."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.writing import atomic_write
from transcription.metrics import SCORE_NAMES, piece_scores
from transcription.report import charts
from transcription.report.comparison import COLOURS, Comparison, ScoredPiece, compare
from transcription.report.excerpt import Excerpt, worst_excerpt
from transcription.report.note_table import clock

__all__ = ["write_report"]

_KINDS = {
    "note": "Notes",
    "note_with_offsets": "With offsets",
    "note_with_offsets_velocity": "With offsets and velocity",
    "frame": "Frames",
}
_PIECE_COLUMNS = {
    "Note F1": "scores/note_f1",
    "Precision": "scores/note_precision",
    "Recall": "scores/note_recall",
    "F1 with offsets": "scores/note_with_offsets_f1",
    "Frame F1": "scores/frame_f1",
}
_AUDIBLE_PIECES = 3
_RESAMPLES = 2000


class _Result(NamedTuple):
    piece: ScoredPiece
    scores: dict[str, float]
    comparison: Comparison


def write_report(
    path: str | os.PathLike[str],
    pieces: Sequence[ScoredPiece],
    *,
    title: str,
    facts: Mapping[str, str],
) -> None:
    """Writes the report on one or more pieces. `facts` say what was tested, and how."""
    results = [
        _Result(
            piece,
            piece_scores(piece.reference, piece.estimate),
            compare(piece.reference, piece.estimate),
        )
        for piece in _without_common_folder(pieces)
    ]
    results.sort(key=lambda result: (result.scores["scores/note_f1"], result.piece.name))
    comparisons = [result.comparison for result in results]
    notes = sum(len(piece.found) + len(piece.missed) for piece in comparisons)
    facts = {**facts, "Pieces": f"{len(results):,}", "True notes": f"{notes:,}"}
    columns = ["Piece", *_PIECE_COLUMNS, "Notes", "Missed", "False", "Late (ms)"]
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = Template(template).substitute(
        COLOURS,
        title=escape(title),
        facts="".join(f"<dt>{escape(k)}</dt><dd>{escape(v)}</dd>" for k, v in facts.items()),
        scores=_score_rows(results),
        by_pitch=charts.recall_by_pitch(comparisons),
        by_velocity=charts.recall_by_velocity(comparisons),
        columns="".join(f"<th><button>{name}</button></th>" for name in columns),
        rows="\n".join(_piece_row(rank, result) for rank, result in enumerate(results)),
        sections="\n".join(_section(rank, result) for rank, result in enumerate(results)),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # File names need not be valid Unicode.


def _without_common_folder(pieces: Sequence[ScoredPiece]) -> Sequence[ScoredPiece]:
    if len(pieces) == 1:
        return pieces
    names = [piece.name for piece in pieces]
    folder = min(names).rpartition("/")[0]
    # What the first and the last name in order share, all share.
    while folder and not max(names).startswith(folder + "/"):
        folder = folder.rpartition("/")[0]
    cut = len(folder) + 1 if folder else 0
    return [piece._replace(name=piece.name[cut:]) for piece in pieces]


def _score_rows(results: Sequence[_Result]) -> str:
    values = np.array([[result.scores[name] for name in SCORE_NAMES] for result in results])
    cells = {}
    for name, mean, (low, high) in zip(
        SCORE_NAMES, values.mean(axis=0), _bootstrap_intervals(values), strict=True
    ):
        interval = f"<small>{low:.3f}&ndash;{high:.3f}</small>" if len(results) > 1 else ""
        cells[name] = f'<td title="{name}"><b>{mean:.3f}</b> {interval}</td>'
    return "".join(
        f"<tr><th>{label}</th>"
        + "".join(cells[f"scores/{kind}_{figure}"] for figure in ("f1", "precision", "recall"))
        + "</tr>"
        for kind, label in _KINDS.items()
    )


def _bootstrap_intervals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """[figures, 2]: the 95% percentile intervals of the means of [pieces, figures]."""
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean(axis=0) for _ in range(_RESAMPLES)]
    return np.percentile(means, [2.5, 97.5], axis=0).T


def _piece_row(rank: int, result: _Result) -> str:
    found, hits, missed, false = result.comparison
    late_ms = round(1000 * np.median(hits.onset_secs - found.onset_secs)) if len(hits) else ""
    cells = [f"{result.scores[name]:.3f}" for name in _PIECE_COLUMNS.values()]
    cells += map(str, (len(found) + len(missed), len(missed), len(false), late_ms))
    link = f'<a href="#piece-{rank}">{escape(result.piece.name)}</a>'
    return f"<tr><th>{link}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _section(rank: int, result: _Result) -> str:
    piece, scores, comparison = result
    excerpt = None
    if rank < _AUDIBLE_PIECES and piece.load_audio and len(audio := piece.load_audio()):
        excerpt = worst_excerpt(audio, piece.estimate, comparison)
    return (
        f'<section id="piece-{rank}"><h3><bdi>{escape(piece.name)}</bdi> '
        f"<small>note F1 {scores['scores/note_f1']:.3f}</small></h3>"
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
