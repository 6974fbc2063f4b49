"""A page on which an engraved score follows the sound: sheet music, and a practice session."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from estimator_trainer.audio.sources import AudioSource
from transcription.notes import Notes
from transcription.report.engraved import Head, Mark, Measure, Sheet, marked_sheet
from transcription.report.player import write_player

_MARGIN_SECS = 0.5


class PlayedBar(NamedTuple):
    """A bar, each time that it is played. `id` is its measure's in the SVG."""

    id: str
    start_secs: float
    text: str
    has_mistakes: bool = False


class PlayedHead(NamedTuple):
    """A note head, each time that it is due. `place` is its beat and its pitch."""

    id: str
    start_secs: float
    end_secs: float
    place: tuple[float, int] | None = None


def write_score_page(
    path: str | os.PathLike[str],
    svg_pages: Iterable[str],
    bars: Sequence[PlayedBar],
    heads: Sequence[PlayedHead],
    notes: Notes,
    performance: AudioSource | Notes | None,
    *,
    title: str,
    marks: Mapping[str, Mark] | None = None,
    added: Mapping[str, Sequence[Mark]] | None = None,
    template: str = "score.html",
    **values: object,
) -> None:
    """Writes the page, with the sound from the first of the `bars` to the last.

    Args:
        path: The file.
        svg_pages: By Verovio. Those that have none of the `bars` are left out.
        bars: At least one, in order of playing.
        heads: They light up in turn.
        notes: What the browser plays as the score.
        performance: As for `write_player`.
        title: The page's heading.
        marks: By the id of a head.
        added: The notes that the score lacks, by the id of their bar.
        template: `score.html`, or one that extends it.
        values: The template's own.
    """
    marks, added = marks or {}, added or {}
    measures = {bar.id: Measure(at, added.get(bar.id, ())) for at, bar in enumerate(bars)}
    heads = sorted(heads, key=lambda head: head.start_secs)
    printed = {x.id: Head(at, x.place, marks.get(x.id)) for at, x in enumerate(heads)}
    sheets: list[Sheet] = []
    fonts: dict[str, str] = {}
    sheet_of: dict[int, int] = {}
    for svg in svg_pages:
        if (sheet := marked_sheet(svg, measures, printed)).measures:
            sheet_of |= dict.fromkeys(sheet.measures, len(sheets))
            fonts |= sheet.fonts
            sheets.append(sheet._replace(fonts={}))
    score = {
        "bars": [
            {
                "start": round(bar.start_secs, 3),
                "text": bar.text,
                "hasMistakes": bar.has_mistakes,
                "measure": measures[bar.id].number,
                "sheet": sheet_of.get(measures[bar.id].number),
            }
            for bar in bars
        ],
        "heads": {
            "onsets": [round(head.start_secs, 3) for head in heads],
            "offsets": [round(head.end_secs, 3) for head in heads],
            "numbers": [printed[head.id].number for head in heads],
        },
    }
    start = max(min(bar.start_secs for bar in bars) - _MARGIN_SECS, 0)
    end = max(notes.offset_secs.max(initial=start), *(bar.start_secs for bar in bars))
    write_player(
        path,
        notes,
        performance,
        title=title,
        span_secs=(start, float(end) + _MARGIN_SECS),
        template=template,
        sheets=sheets,
        fonts=fonts,
        score=score,
        **values,
    )
