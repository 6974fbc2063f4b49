"""The marks by which labels say where they are not known, so that training learns nothing there.

    estimator-trainer unlabelled v1 pitches=60-64 ms=250

A mark is a text event in a MIDI file, and a text annotation in a record. It stands at the start of
its region, so it moves with the notes in an editor. `Notes.unlabelled` holds the regions.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError

UNLABELLED_MARK = "estimator-trainer unlabelled v"
_VERSION = 1
_TEXT = re.compile(rf"{UNLABELLED_MARK}{_VERSION} pitches=(\d{{1,3}})-(\d{{1,3}}) ms=(\d{{1,9}})")


def marks_of(regions: NDArray[np.float64]) -> list[tuple[float, str]]:
    """The time and the text of each region's mark, in order. What lies before 0 is cut off."""
    marks = []
    for start, end, lowest, highest in regions.clip(0).tolist():
        if ms := round(1000 * (end - start)):
            text = f"{UNLABELLED_MARK}{_VERSION} pitches={lowest:.0f}-{highest:.0f} ms={ms}"
            marks.append((start, text))
    return sorted(marks)


def regions_of(texts: Iterable[tuple[float, str]], name: str) -> NDArray[np.float64]:
    """The regions of the marks among the timed `texts` of the file that is called `name`."""
    regions = []
    for secs, text in texts:
        if match := _TEXT.fullmatch(text.strip("\0 \t\r\n")):
            regions.append((secs, secs + int(match[3]) / 1000, int(match[1]), int(match[2])))
        elif text.startswith(UNLABELLED_MARK):
            raise UserError(
                f"{name} has a mark of unlabelled notes that is damaged, or from a later release: "
                "align it again."
            )
    return np.array(regions, np.float64).reshape(-1, 4)
