"""A score as a document to engrave, with the ids by which a page finds its notes and bars.

A MusicXML file gives that as it is. A MIDI file has only bars and positions, so its rhythms are
rounded, and its key, spellings and staves are inferred.
"""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from transcription.notation.musicxml import Score as WrittenScore
from transcription.notation.musicxml import write_score
from transcription.notation.staves import arrange
from transcription.notation.values import SHORTEST
from transcription.notation.written import LOWER, MIDDLE_C, QUARTER, UPPER, Bar, Metre, WrittenNotes
from transcription.notes import Notes
from transcription.sources.scores import Score

Ints = NDArray[np.int64]

# Into how many parts a beat may divide, plainest first. A rest is never shorter than the first.
_SIMPLE_DIVISIONS, _COMPOUND_DIVISIONS = (2, 4, 3, 6, 8, 12, 16), (3, 6, 12, 9, 24)
# In beats. If no division is this close to all of a beat's onsets, it was played in by hand.
_EXACT = 0.02


class Printable(NamedTuple):
    """`form` is Verovio's name for the document's. There are ids for each note and bar."""

    document: str
    form: str
    note_ids: Sequence[Sequence[str]]
    bar_ids: Sequence[str]
    title: str = ""


def of_score(score: Score) -> Printable:
    """What to engrave for a score that was read from a file."""
    if score.mei:
        note_ids = [ids.split() for ids in score.notes.ids]
        return Printable(score.mei, "mei", note_ids, list(score.bars.ids), _title(score.mei))
    written = _written(score)
    return of_written(written, write_score(written, arrange(written, {}, None)), is_read=True)[0]


def of_written(
    written: WrittenNotes, made: WrittenScore, *, is_read: bool = False
) -> tuple[Printable, dict[int, str]]:
    """What to engrave for the MusicXML `made`, and by its index each printed bar's number.

    A score that `is_read` from a file keeps its bars' numbers, and gains no dynamics.
    """
    note_ids: list[list[str]] = [[] for _ in written.positions]
    for name, (note, _, _) in made.heads.items():
        note_ids[note].append(name)
    start = min((start for _, start, _ in made.heads.values()), default=0)
    first = written.bar_index(start)
    root, numbers = ElementTree.fromstring(made.musicxml), {}
    for part in root.iter("part"):
        for index, measure in enumerate(part, first):
            if is_read:
                measure.attrib = {"number": str(index + 1)}
                measure[:] = [x for x in measure if x.find("direction-type/dynamics") is None]
            if index not in numbers:
                measure.set("id", f"m{index}")
                numbers[index] = measure.attrib["number"]
    bar_ids = [f"m{index}" for index in range(len(written.bars))]
    return Printable(ElementTree.tostring(root, "unicode"), "musicxml", note_ids, bar_ids), numbers


def _title(mei: str) -> str:
    """It is in the header, so the rest is not read."""
    for _, element in ElementTree.iterparse(io.StringIO(mei)):
        if element.tag.endswith("}meiHead"):
            titles = (" ".join(x.itertext()).split() for x in element.iterfind(".//{*}title"))
            return " ".join(next(filter(None, titles), []))
    return ""


def _written(score: Score) -> WrittenNotes:
    notes, key = score.notes, _key(score.notes.pitches)
    bars, lines = _bars(score, key)
    beats = np.concatenate([np.arange(x.start, x.end, x.metre.beat_ticks) for x in bars])
    is_compound = np.repeat([x.metre.compound for x in bars], [x.metre.beats for x in bars])
    beats, ticks = np.append(beats, bars[-1].end), [*(x.start for x in bars), bars[-1].end]
    onsets, ends = (np.interp(x, lines, ticks) for x in (notes.positions, notes.end_positions))
    grid = _grid(onsets, beats, is_compound)
    starts = (
        np.rint(np.interp(onsets, grid, np.arange(len(grid)))).astype(int).clip(0, len(grid) - 2)
    )
    # Notes are often cut a little short, to part them from the next.
    stops = np.ceil(np.interp(ends, grid, np.arange(len(grid))) - 0.25).astype(int)
    lengths = grid[np.maximum(stops, starts + 1)] - grid[starts]

    channels = sorted(set(notes.staves), key=lambda x: -notes.pitches[notes.staves == x].mean())
    is_upper = notes.staves == channels[0] if len(channels) == 2 else notes.pitches >= MIDDLE_C
    parts = np.array([f"channel {x}" for x in notes.staves]) if len(channels) > 2 else None
    velocities = np.full(len(onsets), 64)
    line_secs, line_positions = score.bar_lines()
    beat_secs = np.interp(np.interp(beats, ticks, lines), line_positions, line_secs)
    return WrittenNotes(
        Notes(notes.secs, notes.end_secs, notes.pitches, velocities, parts=parts),
        grid[starts],
        lengths,
        grace=np.zeros(len(onsets), bool),
        staves=np.where(is_upper, UPPER, LOWER),
        spellings=(7 * notes.pitches - key + 3) % 12 + key - 3,
        bars=tuple(bars),
        beat_positions=beats,
        beat_secs=beat_secs + 1e-6 * np.arange(len(beats)),
    )


def _key(pitches: Ints) -> int:
    """The signature that leaves the fewest accidentals, and of those the plainest."""
    counts = np.bincount(7 * pitches % 12, minlength=12)  # In the order of fifths, from C.
    return max(
        sorted(range(-6, 7), key=abs), key=lambda x: counts[np.arange(x - 1, x + 6) % 12].sum()
    )


def _bars(score: Score, key: int) -> tuple[list[Bar], NDArray[np.float64]]:
    """The bars, and their lines as the score's positions. The last is as long as it needs."""
    positions, beats = score.bars.positions, score.bars.beat_quarters
    lengths = np.diff(positions).tolist()
    needed = (math.floor((score.notes.positions.max() - positions[-1]) / beats[-1]) + 1) * beats[-1]
    usual = lengths[-1] if lengths and beats[-1] == beats[-2] else 4 * beats[-1]
    lengths.append(max(usual, needed))
    bars: list[Bar] = []
    for length, beat in zip(lengths, beats, strict=True):
        # A dotted beat is three of the signature's notes.
        unit = min(round(12 / beat if beat * 64 % 3 == 0 else 4 / beat), 32)
        metre = Metre(max(round(length * unit / 4), 1), unit)
        bars.append(Bar(bars[-1].end if bars else 0, metre, key))
    return bars, np.append(positions, positions[-1] + lengths[-1])


def _grid(onsets: NDArray[np.float64], beats: Ints, is_compound: NDArray[np.bool_]) -> Ints:
    """The ticks at which notes may start and end: each beat's plainest division that fits."""
    firsts, grid = np.searchsorted(onsets, beats), []
    for index, (start, size) in enumerate(zip(beats[:-1], np.diff(beats), strict=True)):
        shares = (onsets[firsts[index] : firsts[index + 1]] - start) / size
        options = _COMPOUND_DIVISIONS if is_compound[index] else _SIMPLE_DIVISIONS
        errors = {
            count: np.abs(shares - np.rint(shares * count) / count).max(initial=0)
            for count in options
            if size % count == 0 and size // count % (SHORTEST // 3) == 0
            if size // count >= QUARTER // 16
        }
        exact = (count for count, error in errors.items() if error < _EXACT)
        count = next(exact, 0) or min(list(errors)[:3], key=errors.__getitem__)
        grid.append(np.arange(start, start + size, size // count))
    return np.concatenate([*grid, beats[-1:]])
