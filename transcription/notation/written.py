"""A performance with its written form, and what a user may know of that form beforehand.

Positions and lengths are in ticks, of which a quarter note has `QUARTER`. Position 0 is the bar
line of the first bar, so a piece with an upbeat has no notes at the start of that bar.

Keys and spellings count fifths from C. As a key signature, 2 is two sharps and -3 three flats. As
a spelling, 0 is C, 1 is G, -1 is F, 6 is F sharp and -2 is B flat.
"""

from __future__ import annotations

import bisect
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transcription.notes import Notes

QUARTER = 480
UPPER, LOWER = 1, 2
MIDDLE_C = 60
#: The letters in the order of fifths. Spelling `s` has the letter `LETTERS[(s + 1) % 7]` and
#: `(s + 1) // 7` sharps.
LETTERS = "FCGDAEB"


class Metre(NamedTuple):
    """A time signature. 6/8 has two beats, 3/8 three and 2/2 two."""

    numerator: int
    denominator: int

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"

    @property
    def compound(self) -> bool:
        return self.numerator > 3 and self.numerator % 3 == 0

    @property
    def beats(self) -> int:
        return self.numerator // 3 if self.compound else self.numerator

    @property
    def bar_ticks(self) -> int:
        return 4 * QUARTER * self.numerator // self.denominator

    @property
    def beat_ticks(self) -> int:
        return self.bar_ticks // self.beats


class Bar(NamedTuple):
    """A bar from position `start`. It is always whole: an irregular bar has a metre of its own."""

    start: int
    metre: Metre
    key: int

    @property
    def end(self) -> int:
        return self.start + self.metre.bar_ticks


@dataclass(frozen=True, eq=False)
class WrittenNotes:
    """`notes` as they were performed, and one entry for each of them in the next five arrays.

    `lengths` are with ties joined, and may cross bar lines. A `grace` note has length 0 and the
    position of the note that it leads to. `staves` are `UPPER` or `LOWER`.

    `bars` follow one another from position 0 to the end of the last note, and there is at least
    one. `beat_positions` are all their beats and the final bar line, and `beat_secs` says when each
    was played. Both rise strictly. The beats before an upbeat may be at negative times.
    """

    notes: Notes
    positions: NDArray[np.int64]
    lengths: NDArray[np.int64]
    grace: NDArray[np.bool_]
    staves: NDArray[np.int64]
    spellings: NDArray[np.int64]
    bars: tuple[Bar, ...]
    beat_positions: NDArray[np.int64]
    beat_secs: NDArray[np.float64]

    @functools.cached_property
    def bar_starts(self) -> list[int]:
        return [bar.start for bar in self.bars]

    def bar_index(self, position: int) -> int:
        """That of the bar which holds `position`, or of the last one."""
        return bisect.bisect(self.bar_starts, position) - 1

    def bars_spanned(self, start: int, end: int) -> range:
        """The indices of the bars in which a note from `start` to `end` sounds."""
        return range(self.bar_index(start), bisect.bisect_left(self.bar_starts, end))

    def secs_at(self, positions: ArrayLike) -> NDArray[np.float64]:
        """When `positions` were played, taking the tempo as steady within a beat."""
        return np.interp(np.asarray(positions), self.beat_positions, self.beat_secs)

    def positions_at(self, secs: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `secs_at`, in ticks with fractions."""
        return np.interp(np.asarray(secs), self.beat_secs, self.beat_positions)


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user knows. Whatever is `None` is found from the notes.

    `metre` and `key` hold for the whole piece. `tempo` is rough, in beats a minute: dotted quarters
    in 6/8. `is_compound` rules out simple time. `downbeat_secs` is when the first whole bar starts.
    `shortest_ticks` is the shortest written note, such as `QUARTER // 4` for sixteenths.
    """

    metre: Metre | None = None
    key: int | None = None
    tempo: float | None = None
    is_compound: bool = False
    downbeat_secs: float | None = None
    shortest_ticks: int | None = None
