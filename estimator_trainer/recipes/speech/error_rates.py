"""Word and character error rates: summed edits over summed reference lengths, not a mean of ratios.

Words are split at white space. Among characters, the space between two words is one.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Errors(NamedTuple):
    word_edits: int
    words: int
    character_edits: int
    characters: int

    @property
    def wer(self) -> float:
        return self.word_edits / max(self.words, 1)


def count_errors(references: Iterable[str], predictions: Iterable[str]) -> Errors:
    totals = np.zeros(len(Errors._fields), np.int64)
    for reference, prediction in zip(references, predictions, strict=True):
        words, predicted = reference.split(), prediction.split()
        text = " ".join(words)
        characters = edit_distance(text, " ".join(predicted))
        totals += (edit_distance(words, predicted), len(words), characters, len(text))
    return Errors(*totals.tolist())


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    others, places = np.array(list(second), str), np.arange(len(second) + 1)
    row = places
    for item in first:
        best = row + 1
        best[1:] = np.minimum(best[1:], row[:-1] + (others != item))
        # Insertions: each place may be reached from any earlier one, at a cost of the gap.
        row = np.minimum.accumulate(best - places) + places
    return int(row[-1])
