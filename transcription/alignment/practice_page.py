"""The practice page: an `Alignment` as marks on its score, two charts and a table of bars."""

from __future__ import annotations

import contextlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estimator_trainer.audio.sources import AudioSource, source_name
from estimator_trainer.errors import UserError
from transcription.alignment.evidence import of_midi
from transcription.alignment.labels import USUAL_VELOCITY
from transcription.alignment.verdicts import ADDED, MISSED, UNSURE, WRONG
from transcription.midi.reader import is_midi
from transcription.notation.engraving import engrave_apart
from transcription.notation.printable import Printable, of_score
from transcription.notes import Notes
from transcription.report.engraved import Mark
from transcription.report.note_table import clock
from transcription.report.score_page import PlayedBar, PlayedHead, write_score_page
from transcription.sources.recordings import Audio, open_recording

if TYPE_CHECKING:
    from transcription.alignment.result import AlignedNote, Alignment

_log = logging.getLogger(__name__)

_MISTAKES = WRONG, MISSED, ADDED
_MOST_LISTED = 8
_LEAST_DOUBT_SECS = 1.0
# Verovio prints a score's credits over one another, so the page's own heading has the title.
_LAYOUT = {"header": "none", "adjustPageHeight": True}


class _Row(NamedTuple):
    """The texts of one of `Alignment.bars`."""

    number: str
    name: str
    starts: str
    tempo: str
    velocity: str
    mistakes: str
    doubts: str

    def status(self) -> str:
        figures = [self.tempo and f"{self.tempo} beats a minute"]
        figures += [self.velocity and f"velocity {self.velocity}"]
        first = ", ".join([f"Bar {self.name}", *filter(None, figures)])
        return " ".join(filter(None, [f"{first}.", self.mistakes, self.doubts]))


class _Plot(NamedTuple):
    """SVG paths in which a bar is 1 wide, `high` is at 0 and `low` is at 100."""

    caption: str
    low: int
    high: int
    median: float
    outline: str
    area: str


def write_practice_page(
    path: str | os.PathLike[str],
    alignment: Alignment,
    performance: Audio | Notes,
    sample_rate: float | None = None,
) -> None:
    """See `Alignment.write_report`."""
    with contextlib.ExitStack() as stack:
        heard: AudioSource | Notes
        file = (
            Path(performance).expanduser() if isinstance(performance, str | os.PathLike) else None
        )
        if isinstance(performance, Notes):
            heard, title = performance, "The performance"
        elif file and is_midi(file):
            heard, title = of_midi(file).candidates, file.name
        else:
            heard = stack.enter_context(open_recording(performance, sample_rate))
            title = os.path.basename(source_name(heard))
        _write(path, alignment, heard, title)


def _write(
    path: str | os.PathLike[str], alignment: Alignment, heard: AudioSource | Notes, title: str
) -> None:
    score, cautions = of_score(alignment.score), _cautions(alignment)
    try:
        svg_pages = engrave_apart(score.document, score.form, **_LAYOUT)
    except UserError as error:
        _log.warning("%s %s The page has all else.", alignment.score.name, error)
        svg_pages, cautions = [], [*cautions, f"The score {error}"]
    times = _times_played(alignment)
    rows = _rows(alignment, times)
    bars = [
        PlayedBar(score.bar_ids[x.index_in_score], x.start_secs, row.status(), bool(row.mistakes))
        for x, row in zip(alignment.bars, rows, strict=True)
    ]
    heads = [
        PlayedHead(
            name, note.onset_secs, note.offset_secs, None if tie else (note.beat, note.pitch)
        )
        for note in alignment.notes
        if note.index_in_score is not None and note.pitch is not None
        for tie, name in enumerate(score.note_ids[note.index_in_score])
    ]
    marks, added = _marks(alignment, score, times)
    write_score_page(
        path,
        svg_pages,
        bars,
        heads,
        _as_written(alignment),
        heard,
        title=title,
        marks=marks,
        added=added,
        template="practice.html",
        score_name=score.title or os.path.basename(alignment.score.name),
        passages=alignment.summary().rpartition(": ")[0],
        counts=alignment.counts(),
        cautions=cautions,
        has_repeats=any(times),
        rows=rows,
        tempo=_plot([bar.tempo for bar in alignment.bars], "beats a minute"),
        dynamics=_plot([bar.velocity for bar in alignment.bars], "mean velocity"),
    )


def _cautions(alignment: Alignment) -> list[str]:
    """What comes before the first bar or after the last is not on the page."""
    first, last = alignment.bars[0].start_secs, alignment.bars[-1].end_secs
    spans = [
        f"{clock(start)} to {clock(end)}"
        for start, end in np.clip(alignment.doubtful_secs, first, last)
        if end - start >= _LEAST_DOUBT_SECS
    ]
    return [f"The performance doesn't follow the score from {_listed(spans)}."] if spans else []


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _times_played(alignment: Alignment) -> list[int]:
    """For each bar, which time this is, from 1. It is 0 if the bar is played only once."""
    totals = Counter(bar.index_in_score for bar in alignment.bars)
    so_far: Counter[int] = Counter()
    times = []
    for bar in alignment.bars:
        so_far[bar.index_in_score] += 1
        times.append(so_far[bar.index_in_score] if totals[bar.index_in_score] > 1 else 0)
    return times


def _rows(alignment: Alignment, times: Sequence[int]) -> list[_Row]:
    remarks: dict[tuple[int, str], list[str]] = defaultdict(list)
    for note in alignment.notes:
        if note.verdict in (*_MISTAKES, UNSURE):
            remarks[note.bar, note.verdict].append(_remark(alignment, note))

    def sentence(bar: int, verdict: str) -> str:
        found = remarks.get((bar, verdict))
        return f"{verdict.capitalize()}: {_listed(found)}." if found else ""

    return [
        _Row(
            bar.number,
            f"{bar.number} ({time})" if time else bar.number,
            clock(bar.start_secs),
            *("" if figure is None else f"{figure:.0f}" for figure in (bar.tempo, bar.velocity)),
            mistakes=" ".join(filter(None, (sentence(index, x) for x in _MISTAKES))),
            doubts=sentence(index, UNSURE),
        )  # type: ignore[misc]
        for index, (bar, time) in enumerate(zip(alignment.bars, times, strict=True))
    ]


def _remark(alignment: Alignment, note: AlignedNote) -> str:
    written, played = alignment.names_of(note)
    if note.verdict == WRONG:
        written = f"{played} for {written}"
    elif note.verdict == UNSURE:
        written = written or f"an extra {played}"
    return f"{written or played} on beat {round(note.beat, 2):g}"


def _marks(
    alignment: Alignment, score: Printable, times: Sequence[int]
) -> tuple[dict[str, Mark], dict[str, list[Mark]]]:
    """A repeated note shows its worst verdict. An extra note that is unsure gets no mark."""
    troubles: dict[str, list[AlignedNote]] = defaultdict(list)
    added: dict[str, list[Mark]] = defaultdict(list)

    def mark(notes: Sequence[AlignedNote]) -> Mark:
        first = notes[0]
        name = "" if first.verdict == UNSURE else alignment.names_of(first)[1]
        when = ",".join(str(times[note.bar]) for note in notes)
        label = f"{name} ({when})" if times[first.bar] and first.verdict != UNSURE else name
        return Mark(first.verdict, label.strip(), first.beat, first.played_pitch or 0)

    for note in alignment.notes:
        if note.verdict == ADDED:
            added[score.bar_ids[alignment.bars[note.bar].index_in_score]].append(mark([note]))
        elif note.index_in_score is not None and note.verdict in (WRONG, MISSED, UNSURE):
            for name in score.note_ids[note.index_in_score][:1]:
                troubles[name].append(note)
    marks = {}
    for name, notes in troubles.items():
        worst = min(notes, key=lambda note: (WRONG, MISSED, UNSURE).index(note.verdict))
        same = worst.verdict, worst.played_pitch
        marks[name] = mark([x for x in notes if (x.verdict, x.played_pitch) == same])
    return marks, added


def _as_written(alignment: Alignment) -> Notes:
    """The score's notes at the performance's times, with those that were missed."""
    rows = [
        (x.onset_secs, x.offset_secs, x.pitch, x.velocity or USUAL_VELOCITY)
        for x in alignment.notes
        if x.pitch is not None
    ]
    onsets, offsets, pitches, velocities = np.array(rows).reshape(-1, 4).T
    return Notes(onsets, offsets, pitches.astype(np.int64), velocities.astype(np.int64))


def _plot(values: Sequence[float | None], unit: str) -> _Plot | None:
    known = {index: value for index, value in enumerate(values) if value is not None}
    if not known:
        return None
    least, median, most = np.percentile(list(known.values()), [0, 50, 100])
    # Steady playing must look steady, and one rushed bar must not flatten the rest.
    low = int(min(0.9 * least, 0.75 * median))
    high = int(np.clip(1.05 * most, 1.25 * median, 2.5 * median)) + 1

    def y(value: float) -> float:
        return round(100 * (high - min(value, high)) / (high - low), 1)

    return _Plot(
        f"{unit}, {least:.0f} to {most:.0f}; median {median:.0f}",
        low,
        high,
        y(float(median)),
        outline="".join(f"M{index} {y(value)}h1" for index, value in known.items()),
        area="".join(f"M{index} 100V{y(value)}h1V100z" for index, value in known.items()),
    )
