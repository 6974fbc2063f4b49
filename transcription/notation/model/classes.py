"""The classes that the network chooses among.

Rhythm is counted in steps, of which a beat has `BEAT`. A *phase* is a place within a beat, and a
*gap* is the written distance from one chord to the next. A *period* is a beat's length in seconds.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]

BEAT = 144


def _divisions(*parts: int) -> Ints:
    return np.unique(np.concatenate([np.arange(0, BEAT, BEAT // count) for count in parts]))


SIMPLE_PHASES, COMPOUND_PHASES = _divisions(12, 16), _divisions(18, 24)
PHASES = np.union1d(SIMPLE_PHASES, COMPOUND_PHASES)
#: The classes of gaps and of notes' values. The last stands for all longer ones too.
LENGTHS = np.concatenate(
    [
        PHASES,
        BEAT + _divisions(6, 8),
        *(beats * BEAT + _divisions(3, 4) for beats in (2, 3)),
        np.arange(4 * BEAT, 8 * BEAT + 1, BEAT // 2),
    ]
)
#: The beats in a bar, and whether they divide in three.
METRES = ((2, False), (3, False), (4, False), (5, False), (2, True), (3, True), (4, True))
MOST_BEATS = 5
#: The note that is a simple metre's beat. A compound metre's is that note with a dot.
UNITS = (8, 4, 2)
LOG_PERIODS = np.log(0.16) + np.log(2) / 6 * np.arange(28)
#: A note that ends where a later chord starts has the number of chords until then for its span.
#: Any other has 0, and one of the most or more has the most.
MOST_SPAN = 13

#: Each output for a chord, and its number of classes. `period` has a row for each of `METRES`.
CHORD_HEADS = {
    "phase": len(PHASES),
    "gap": len(LENGTHS),
    "beat": MOST_BEATS,
    "metre": len(METRES),
    "period": len(METRES) * len(LOG_PERIODS),
    "unit": len(UNITS),
    "key": 12,
}
#: Each output for a note. `spelling` is flatter than `plain_spellings`, the same, or sharper.
NOTE_HEADS = {"value": len(LENGTHS), "span": MOST_SPAN + 1, "staff": 2, "spelling": 3, "grace": 2}


def nearest(table: NDArray[np.number], values: ArrayLike) -> Ints:
    """For each of `values`, the index of the nearest entry in the sorted `table`."""
    return np.searchsorted((table[1:] + table[:-1]) / 2, values)


def plain_spellings(pitches: Ints, keys: Ints) -> Ints:
    """The likeliest spellings in `keys`: in C major, those from E flat to G sharp."""
    return (7 * pitches - keys + 3) % 12 - 3 + keys
