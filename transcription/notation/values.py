"""One voice of one bar as note values, rests, tuplets and beams that show the beat.

A *value* is a written length, in ticks. It is the sounding length except in a tuplet, where three
take the time of two. A bar divides into beats and a beat into parts; a note may cross a division
only in the figures that readers know, such as a dotted note or a short syncopation. Otherwise it is
split there and tied.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transcription.notation.written import QUARTER, Metre

#: A sixty-fourth note. Within a triplet, a third of it is the finest step.
SHORTEST = QUARTER // 16
EIGHTH, SIXTEENTH = QUARTER // 2, QUARTER // 4
_NAMES = ("128th", "64th", "32nd", "16th", "eighth", "quarter", "half", "whole", "breve")
#: The name, the dots and the number of beams or flags of each value.
VALUES = {
    (SHORTEST << rank) * (2 ** (dots + 1) - 1) // 2 ** (dots + 1): (name, dots, max(5 - rank, 0))
    for rank, name in enumerate(_NAMES)
    for dots in range(min(rank, 2) + 1)
}


@dataclass(frozen=True, slots=True)
class Tuplet:
    """Three notes in the time of two, or six in that of four, from `start` to `end` of the bar."""

    start: int
    end: int
    count: int

    @property
    def unit(self) -> int:
        """The value of which it has `count`."""
        return (self.end - self.start) * 3 // (2 * self.count)


@dataclass(slots=True)
class Symbol:
    """A note value or a rest, from `start` to `end` of the bar.

    `span` is the index of the sounding span that it is part of, or `None` for a rest. `beams` has
    MusicXML's word for each of its beams, from the outermost.
    """

    start: int
    end: int
    span: int | None
    tuplet: Tuplet | None = None
    beams: tuple[str, ...] = ()

    @property
    def value(self) -> int:
        return (self.end - self.start) * (3 if self.tuplet else 2) // 2


def on_grid(positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """The nearest `positions` that can be written."""
    steps = np.where(positions % (SHORTEST // 2), SHORTEST // 3, SHORTEST)
    return (positions + steps // 2) // steps * steps


@functools.lru_cache(maxsize=4096)  # Music repeats its rhythms.
def symbols_of(metre: Metre, spans: tuple[tuple[int, int], ...], start: int) -> list[Symbol]:
    """What fills a bar from `start`, in which the `spans` sound and the rest is silent.

    The `spans` are pairs of a start and an end from the bar line, in order and `on_grid`.
    """
    sounding = {begin: index for index, (begin, _) in enumerate(spans)}
    edges = sorted({start, metre.bar_ticks, *itertools.chain(*spans)})
    tuplets = list(_tuplets(0, metre.bar_ticks, edges, metre.beat_ticks))
    symbols = []
    for begin, end in itertools.pairwise(edges):
        span = sounding.get(begin)
        cuts = {x for tuplet in tuplets for x in (tuplet.start, tuplet.end) if begin < x < end}
        for first, last in itertools.pairwise([begin, *sorted(cuts), end]):
            tuplet = next((x for x in tuplets if x.start <= first < x.end), None)
            for length in _lengths(first, last, metre, tuplet, is_rest=span is None):
                symbols.append(Symbol(first, first + length, span, tuplet))
                first += length
    for group in _beamed_groups(symbols, metre):
        _add_beams(group)
    return symbols


def _divisions(size: int, beat: int) -> list[int]:
    """Where a bar, a group of beats or part of a beat divides, from 0 to its `size`."""
    beats = size // beat
    if beats in (5, 7):
        return [0, (beats + 1) // 2 * beat, size]
    if beats > 4 and beats % 3:
        return [0, 4 * beat, size]
    count = 3 if (beats % 3 == 0 if beats > 1 else size % 9 == 0) else 2
    return [size * index // count for index in range(count + 1)]


def _tuplets(start: int, end: int, edges: Sequence[int], beat: int) -> Iterator[Tuplet]:
    """The tuplets that the `edges` of notes and rests call for, between `start` and `end`."""
    size = end - start
    inner = [edge - start for edge in edges if start < edge < end]
    if not any(edge % SHORTEST for edge in inner):
        return
    divisions = _divisions(size, beat)
    if len(divisions) == 3 and size % 9 and size <= 2 * beat and _is_tuplet(inner, size, beat):
        yield Tuplet(start, end, 6 if len(inner) > 3 and size // 2 in inner else 3)
        return
    for first, last in itertools.pairwise(divisions):
        yield from _tuplets(start + first, start + last, edges, beat)


def _is_tuplet(inner: Sequence[int], size: int, beat: int) -> bool:
    """Whether one tuplet is the plainest way to write these edges, rather than two halves."""
    if size > beat or size == SHORTEST:
        return all(3 * edge % size == 0 for edge in inner)
    if any(6 * edge % size for edge in inner):
        return size // 2 not in inner and bool({size // 3, 2 * size // 3} & set(inner))
    return size // 2 not in inner or inner[0] < size // 2 < inner[-1]


def _lengths(
    start: int, end: int, metre: Metre, tuplet: Tuplet | None, *, is_rest: bool
) -> list[int]:
    """The sounding lengths of the symbols that a note or a rest is written with."""
    if tuplet is None:
        return _split(start, end, metre.bar_ticks, metre.beat_ticks, is_rest)
    first, last, size = ((x - tuplet.start) * 3 // 2 for x in (start, end, tuplet.end))
    return [value * 2 // 3 for value in _split(first, last, size, size, is_rest)]


def _split(start: int, end: int, size: int, beat: int, is_rest: bool) -> list[int]:
    """The values that fill from `start` to `end` of a bar, or of a part of one, of this `size`."""
    divisions = _divisions(size, beat)
    if end - start in VALUES and _is_familiar(start, end, divisions, beat, is_rest):
        return [end - start]
    cuts = [division for division in divisions if start < division < end]
    if not cuts:
        first = max(division for division in divisions if division <= start)
        last = min(division for division in divisions if division >= end)
        return _split(start - first, end - first, last - first, beat, is_rest)
    cut = cuts[-1] if start in divisions else cuts[0]
    return _split(start, cut, size, beat, is_rest) + _split(cut, end, size, beat, is_rest)


def _is_familiar(start: int, end: int, divisions: list[int], beat: int, is_rest: bool) -> bool:
    """Whether one symbol may go from `start` to `end`, across these `divisions`."""
    size, part = divisions[-1], divisions[1]
    if (start, end) == (0, size):
        return not is_rest or size <= beat or size % 9 != 0 or beat % 9 == 0
    is_even = size % part == 0
    if is_rest:
        if size > beat or start:
            return False
        return end == 2 * part if len(divisions) == 4 else 4 * end == 3 * size and size <= QUARTER
    if start in divisions and end in divisions:
        return True
    if not is_even or (part % 9 == 0 and size <= 3 * beat):
        # Parts that are dotted or uneven have no dotted figures. Two notes may share a dotted beat.
        return not is_even and start == 0 and end % beat == 0
    if len(divisions) == 4:
        if size <= beat and 2 * (end - start) == size:
            return start in (0, size // 2) and size >= 3 * EIGHTH
        return 2 * start % part == 0 and (2 * (end - start), start % part) in (
            (3 * part, 0),
            (2 * part, part // 2),
        )
    return (8 * start / size, 8 * end / size) in ((0, 6), (0, 7), (2, 6), (2, 8))


def _beamed_groups(symbols: list[Symbol], metre: Metre) -> Iterator[list[Symbol]]:
    """Beams join a beat's notes. Plain eighths that fill half a bar or a short bar share one."""
    bar, beat = metre.bar_ticks, metre.beat_ticks
    if beat < QUARTER and not metre.compound:
        edges = {3: [0], 5: [0, 3 * beat]}.get(metre.beats, [*range(0, bar - beat, 2 * beat)])
    else:
        edges = list(range(0, bar, beat if metre.compound else QUARTER))
    if beat >= QUARTER and not metre.compound:
        wide = bar if bar <= 3 * QUARTER else 2 * QUARTER if bar % (2 * QUARTER) == 0 else QUARTER
        eighths = {x.start for x in symbols if x.span is not None and x.end - x.start == EIGHTH}
        for first in range(0, bar, wide):
            if eighths.issuperset(range(first, first + wide, EIGHTH)):
                edges = [edge for edge in edges if not first < edge < first + wide]

    def has_beam(symbol: Symbol) -> bool:
        return symbol.span is not None and symbol.value < QUARTER

    # A beam may hold a whole tuplet or lie within one, but not reach partly into it.
    broken = {symbol.tuplet for symbol in symbols if not has_beam(symbol)}
    broken |= {x.tuplet for x in symbols if x.tuplet and x.tuplet.end - x.tuplet.start > QUARTER}

    def group_of(symbol: Symbol) -> object:
        if not has_beam(symbol):
            return None
        if symbol.tuplet and symbol.tuplet in broken:
            return symbol.tuplet
        return sum(edge <= symbol.start for edge in edges)

    for key, same in itertools.groupby(symbols, group_of):
        if key is not None and len(group := list(same)) > 1:
            yield group


def _add_beams(group: list[Symbol]) -> None:
    counts = [0, *(VALUES[symbol.value][2] for symbol in group), 0]
    for index, symbol in enumerate(group):
        before, own, after = counts[index : index + 3]
        # A hook points at the note with which it makes up a larger value.
        is_second = not after or (before and symbol.start % (2 * (symbol.end - symbol.start)))
        hook = "backward hook" if is_second else "forward hook"
        words = ((hook, "begin"), ("end", "continue"))
        symbol.beams = tuple(words[before > level][after > level] for level in range(own))
