"""A piece's bars and its clock, both counted in steps, and how those become ticks and seconds."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.errors import UserError
from transcription.notation.model.classes import BEAT, Ints
from transcription.notation.model.decoding import Section
from transcription.notation.model.features import Floats
from transcription.notation.written import Metre

_FAR_BEATS = 1_000_000


class Clock:
    """When each step was played. Before the first note and after the last, the tempo holds.

    Args:
        steps: Each note's.
        onset_secs: When each was played.
        periods: The length of a beat, of which the first and the last are used.
    """

    def __init__(self, steps: Ints, onset_secs: Floats, periods: Floats) -> None:
        order = np.lexsort((onset_secs, steps))
        steps, first, counts = np.unique(steps[order], return_index=True, return_counts=True)
        medians = sum(onset_secs[order][first + (counts - x) // 2] for x in (0, 1)) / 2
        secs = np.maximum.accumulate(medians) + 1e-7 * np.arange(len(steps))
        before, after = _FAR_BEATS * periods[[0, -1]]
        self.steps = np.r_[steps[0] - _FAR_BEATS * BEAT, steps, steps[-1] + _FAR_BEATS * BEAT]
        self.secs = np.r_[secs[0] - before, secs, secs[-1] + after]

    def secs_at(self, steps: Ints) -> Floats:
        return np.interp(steps, self.steps, self.secs)


class Bars:
    """`lines` has the step of each bar line, and `sections` the section of each bar between two."""

    def __init__(self) -> None:
        self.lines = [0]
        self.sections: list[Section] = []

    def add(self, section: Section, lines: list[int]) -> int:
        """Adds the next section's bar `lines`, which count from 0, and returns where it starts."""
        if self.sections:  # The last section's final downbeat began a bar of this one.
            del self.lines[-1], self.sections[-1]
        start = self.lines[-1]
        self.lines += [start + line for line in lines[1:]]
        self.sections += [section] * (len(lines) - 1)
        return start

    def move_to(self, downbeat_secs: float, clock: Clock) -> int:
        """Puts a bar line at `downbeat_secs`, and returns the steps by which all notes must move.

        The other bar lines follow it, as far as the next change of metre.
        """
        lines, sections = self.lines, self.sections
        at = float(np.interp(downbeat_secs, clock.secs, clock.steps))
        index = int(np.searchsorted(lines, at, "right").clip(1, len(sections))) - 1
        section, metres = sections[index], self.metres()
        later = (i for i in range(index + 1, len(sections)) if lines[i] > at + BEAT)
        change = next((i for i in later if metres[i] != section.metre), len(sections))
        is_throughout, bar = change == len(sections), section.metre.beats * BEAT
        target = round(at / BEAT) * BEAT
        if target + bar < clock.steps[1]:  # The tempo can't be trusted so far back.
            raise UserError(
                f"The first downbeat, at {downbeat_secs:g} s, is over a bar before the first note, "
                f"at {clock.secs[1]:.1f} s. Give the start of a bar that has notes."
            )
        # If a chord between two beats is meant, the beats were found in the wrong places.
        nearest = int(clock.steps[np.abs(clock.steps - at).argmin()])
        is_plain = nearest % (BEAT // (3 if section.metre.compound else 2)) == 0
        if is_throughout and is_plain and 2 * abs(nearest - at) < abs(target - at):
            target = nearest
        shift = -target % bar
        moved = list(range(0, lines[change] + shift, bar))
        rest = [moved[-1] + bar] if is_throughout else [line + shift for line in lines[change:]]
        self.lines, self.sections = moved + rest, [section] * len(moved) + sections[change:]
        return shift

    def cover(self, first: int, last: int) -> None:
        """Adds and removes bars, to leave just those from step `first` until step `last`."""
        while self.lines[-1] < last:
            self.lines.append(self.lines[-1] + self.sections[-1].metre.beats * BEAT)
            self.sections.append(self.sections[-1])
        start = int(np.searchsorted(self.lines, first, "right")) - 1
        stop = int(np.searchsorted(self.lines, last))
        self.lines, self.sections = self.lines[start : stop + 1], self.sections[start:stop]

    def metres(self) -> list[Metre]:
        """Each bar's, which has more or fewer beats than its section's if the bar is irregular."""
        metres = (section.metre for section in self.sections)
        return [
            Metre(beats * (3 if metre.compound else 1), metre.denominator)
            for metre, beats in zip(metres, self._beats(), strict=True)
        ]

    def grid(self) -> NDArray[np.bool_]:
        """For each step from 0, whether a note may start or end on it."""
        grid = np.zeros((self.lines[-1] // BEAT, BEAT), np.bool_)
        for section, (start, end) in zip(
            self.sections, itertools.pairwise(self.lines), strict=True
        ):
            grid[start // BEAT : end // BEAT, section.phases] = True
        return grid.ravel()

    def beat_steps(self) -> Ints:
        return np.arange(self.lines[0], self.lines[-1] + 1, BEAT)

    def ticks_at(self, steps: ArrayLike) -> Ints:
        """Positions, from the first bar line."""
        lengths = np.repeat([section.metre.beat_ticks for section in self.sections], self._beats())
        ticks = np.interp(np.asarray(steps), self.beat_steps(), np.append(0, lengths.cumsum()))
        return np.rint(ticks).astype(np.int64)

    def _beats(self) -> list[int]:
        return (np.diff(self.lines) // BEAT).tolist()
