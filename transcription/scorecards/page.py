"""Results side by side, as one HTML file that needs nothing else."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from transcription.metrics import SCORE_NAMES
from transcription.report.markup import definitions, sortable_headings, write_page
from transcription.scorecards.differences import Difference, PieceRow, SideBySide
from transcription.scorecards.text import ABSENT, figure_text, gain_text, interval_text

__all__ = ["write_comparison"]


def write_comparison(path: str | os.PathLike[str], sides: SideBySide, score: str) -> None:
    """Writes the page on `sides` to `path`. It opens with `score` for each piece."""
    rows = {name: sides.piece_rows(name) for name in SCORE_NAMES}
    rows = {name: pieces for name, pieces in rows.items() if pieces}
    shown = score if score in rows else next(iter(rows), "")
    write_page(
        path,
        resources.files(__package__).joinpath("page.html").read_text("utf-8"),
        title=escape(" against ".join(result.name for result in reversed(sides.results))),
        results=_results(sides),
        cautions="".join(f'<p class="caution">{escape(text)}</p>' for text in sides.cautions()),
        scores=_scores(sides, rows.keys(), shown),
        pieces=_pieces(sides, rows, shown) if rows else "",
        settings=_settings(sides),
    )


def _results(sides: SideBySide) -> str:
    return "".join(
        f"<div><h3><b>{label}</b> <bdi>{escape(result.name)}</bdi></h3>"
        f"<dl>{definitions(result.facts)}</dl></div>"
        for label, result in zip(sides.labels, sides.results, strict=True)
    )


def _scores(sides: SideBySide, with_pieces: Iterable[str], shown: str) -> str:
    figures, others = sides.figures(), range(1, len(sides.results))
    differences = {name: [sides.difference(name, i) for i in others] for name in figures}
    found = [gain for gains in differences.values() for gain in gains if gain]
    reach = _reach(end for gain in found for end in gain.interval or [gain.mean])
    rows = []
    for name, values in figures.items():
        label = escape(_short(name))
        if name in with_pieces:
            pressed = str(name == shown).lower()
            label = f'<button data-score="{name}" aria-pressed="{pressed}">{label}</button>'
        cells = [f"<td>{figure_text(value)}</td>" for value in values]
        cells += [_difference_cell(gain, reach) for gain in differences[name]]
        rows.append(f"<tr><th>{label}</th>{''.join(cells)}</tr>")
    headings = "".join(f"<th>{text}</th>" for text in ["Score", *_side_headings(sides)])
    return _table(headings, rows, 'id="scores"') if rows else "<p>None has been scored.</p>"


def _difference_cell(difference: Difference | None, reach: float) -> str:
    if difference is None:
        return f"<td>{ABSENT}</td>"
    low, high = difference.interval or (difference.mean, difference.mean)
    kind = _direction(difference.mean) if difference.is_clear else "unclear"
    dot = f'<u style="left:{_place(difference.mean, reach):.1%}"></u>'
    return (
        f'<td class="gain {kind}"><b>{gain_text(difference.mean)}</b> '
        f"<small>{interval_text(difference)}</small>"
        f'<span class="plot range">{_bar(low, high, reach)}{dot}</span></td>'
    )


def _pieces(sides: SideBySide, rows: dict[str, list[PieceRow]], shown: str) -> str:
    options = "".join(
        f'<option value="{name}"{" selected" if name == shown else ""}>{_short(name)}</option>'
        for name in rows
    )
    parts = [f'<h2>Pieces, by <select id="score" aria-label="Score">{options}</select></h2>']
    headings = sortable_headings(["Piece", *_side_headings(sides)])
    for name, pieces in rows.items():
        reach = _reach(gain for row in pieces for gain in row.differences if gain is not None)
        table = _table(headings, [_piece_row(row, reach) for row in pieces], 'class="sortable"')
        hidden = "" if name == shown else " hidden"
        parts.append(
            f'<section data-score="{name}"{hidden}>{_counts(sides, name)}{table}</section>'
        )
    return "\n".join(parts)


def _counts(sides: SideBySide, score: str) -> str:
    sentences = [
        f"{label} is better than A on {found.num_better} of {found.num_pieces}, "
        f"and worse on {found.num_worse}."
        for index, label in enumerate(sides.labels[1:], 1)
        if (found := sides.difference(score, index))
    ]
    return f'<p class="note">{" ".join(sentences)} Click a heading to sort.</p>'


def _piece_row(row: PieceRow, reach: float) -> str:
    cells = [f"<td>{figure_text(score)}</td>" for score in row.scores]
    for gain in row.differences:
        if gain is None:
            cells.append(f"<td>{ABSENT}</td>")
            continue
        plot = f'<span class="plot">{_bar(min(gain, 0), max(gain, 0), reach)}</span>'
        cells.append(f'<td class="gain {_direction(gain)}">{gain_text(gain)}{plot}</td>')
    return f"<tr><th><bdi>{escape(row.name)}</bdi></th>{''.join(cells)}</tr>"


def _settings(sides: SideBySide) -> str:
    rows = [
        f"<tr><th>{escape(name)}</th>"
        + "".join(f"<td>{ABSENT if value is None else escape(value)}</td>" for value in values)
        + "</tr>"
        for name, values in sides.differing_settings().items()
    ]
    headings = "".join(f"<th>{text}</th>" for text in ["Hparam", *sides.labels])
    return _table(headings, rows, 'id="settings"') if rows else "<p>None.</p>"


def _table(headings: str, rows: Sequence[str], attributes: str) -> str:
    return (
        f'<div class="table"><table {attributes}><thead><tr>{headings}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _side_headings(sides: SideBySide) -> list[str]:
    return [*sides.labels, *(f"{label} &minus; A" for label in sides.labels[1:])]


def _short(name: str) -> str:
    return name.removeprefix("scores/").replace("_", " ")


def _direction(gain: float) -> str:
    return "better" if gain > 0 else "worse" if gain < 0 else "unclear"


def _reach(gains: Iterable[float]) -> float:
    """The difference at either end of a plot."""
    return max(map(abs, gains), default=0) or 1


def _place(gain: float, reach: float) -> float:
    return (1 + gain / reach) / 2


def _bar(low: float, high: float, reach: float) -> str:
    left, right = _place(low, reach), _place(high, reach)
    return f'<i style="left:{left:.1%};width:{right - left:.1%}"></i>'
