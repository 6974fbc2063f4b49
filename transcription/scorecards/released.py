"""The results of release 0.1, which kept each piece's scores only in its report."""

from __future__ import annotations

import html
import re

__all__ = ["REPORT_DECIMALS", "report_facts", "report_pieces"]

REPORT_DECIMALS = 3
# The columns of that release's table, after the piece's name.
_COLUMNS = (
    "scores/note_f1",
    "scores/note_precision",
    "scores/note_recall",
    "scores/note_with_offsets_f1",
    "scores/frame_f1",
    "true_notes",
)
# Every name on the page was escaped, so none holds a `<`.
_FACT = re.compile(r"<dt>([^<]*)</dt><dd>([^<]*)</dd>")
_PIECE = re.compile(r'<a href="#piece-\d+">([^<]*)</a></th>((?:<td>[^<]*</td>)+)')
_CELL = re.compile(r"<td>([^<]*)</td>")


def report_facts(page: str) -> dict[str, str]:
    """What the report `page` lists about its test, such as the checkpoint and the data."""
    return {html.unescape(name): html.unescape(text) for name, text in _FACT.findall(page)}


def report_pieces(page: str) -> list[dict[str, str]]:
    """The rows that `pieces.csv` would have, with the columns that the report `page` shows."""
    return [
        {"piece": html.unescape(name), **dict(zip(_COLUMNS, _CELL.findall(cells), strict=False))}
        for name, cells in _PIECE.findall(page)
    ]
