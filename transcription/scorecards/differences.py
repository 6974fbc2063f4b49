"""How results differ from the first of them: in their settings, their scores and each piece."""

from __future__ import annotations

import dataclasses
import json
import string
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from scipy import special

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.errors import UserError
from transcription.data.labels import LABEL_SUFFIXES
from transcription.metrics import SCORE_NAMES
from transcription.scorecards.reading import Scorecard

__all__ = ["Difference", "PieceRow", "SideBySide", "side_by_side"]

_LABELS = string.ascii_uppercase
_CONFIDENCE = 0.95

PieceScores = Mapping[str, Mapping[str, float]]


class Difference(NamedTuple):
    """A result's score less the first's, over the pieces that both have."""

    mean: float
    #: The 95% confidence interval of the mean. One piece gives none.
    interval: tuple[float, float] | None
    num_better: int
    num_worse: int
    num_pieces: int

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves 0 out."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


class PieceRow(NamedTuple):
    """A piece's score in each result, and in each after the first its difference from the first."""

    name: str
    scores: list[float | None]
    differences: list[float | None]


@dataclasses.dataclass(frozen=True)
class SideBySide:
    """Two or more results. Lists have an entry for each, which is None where it lacks the thing.

    Attributes:
        results: The first is the baseline.
        pieces: Each result's pieces, under names that mean the same piece in all.
    """

    results: Sequence[Scorecard]
    pieces: Sequence[PieceScores]

    @property
    def labels(self) -> Sequence[str]:
        return _LABELS[: len(self.results)]

    def differing_settings(self) -> dict[str, list[str | None]]:
        """The config and the hparams that aren't the same in all, as text.

        Where the configs differ, so do their hparams' names, and that alone is not listed.
        """
        names = {name for result in self.results for name in result.settings}
        is_one_config = len({str(result.settings.get("config")) for result in self.results}) == 1
        differing = {}
        for name in sorted(names, key=lambda name: (name != "config", name)):
            values = compared = [result.settings.get(name) for result in self.results]
            if not is_one_config and name != "config":
                compared = [value for value in values if value is not None]
            if any(value != compared[0] for value in compared):
                differing[name] = [None if value is None else _text(value) for value in values]
        return differing

    def figures(self) -> dict[str, list[float | None]]:
        """The scores of the whole sets. For a task that has no `scores/*`, all its figures."""
        names = dict.fromkeys(name for result in self.results for name in result.figures)
        scores = [name for name in SCORE_NAMES if name in names]
        return {
            name: [result.figures.get(name) for result in self.results] for name in scores or names
        }

    def difference(self, score: str, index: int) -> Difference | None:
        """That of the result at `index`, if it shares a piece with the first."""
        gains = [row.differences[index - 1] for row in self.piece_rows(score)]
        return _paired([gain for gain in gains if gain is not None])

    def piece_rows(self, score: str) -> list[PieceRow]:
        """The pieces that have `score`, from where the second result loses most to gains most."""
        rows = []
        for name in sorted({name for pieces in self.pieces for name in pieces}):
            first, *others = scores = [side.get(name, {}).get(score) for side in self.pieces]
            gains = [self._gain(first, other, index) for index, other in enumerate(others, 1)]
            if any(value is not None for value in scores):
                rows.append(PieceRow(name, scores, gains))
        return sorted(rows, key=lambda row: (row.differences[0] is None, row.differences[0] or 0))

    def _gain(self, first: float | None, other: float | None, index: int) -> float | None:
        """At the coarser precision of the two, so that rounding is never taken for a difference."""
        if first is None or other is None:
            return None
        decimals = min(self.results[0].decimals, self.results[index].decimals)
        return round(other, decimals) - round(first, decimals)

    def cautions(self) -> list[str]:
        """A sentence for each reason why the figures may not be comparable."""
        sentences = []
        first, *others = self.pieces
        for label, result in zip(self.labels, self.results, strict=True):
            if missing := result.figures.get("missing_estimates"):
                sentences.append(f"{label} lacks {missing:.0f} estimates, which score 0.")
            if not result.pieces:
                sentences.append(f"{label} has no scores for each piece. The test writes them.")
        for label, pieces in zip(self.labels[1:], others, strict=True):
            if not first or not pieces:
                continue
            shared = first.keys() & pieces.keys()
            if not shared:
                sentences.append(f"A and {label} have no piece in common.")
            elif first.keys() != pieces.keys():
                sentences.append(
                    f"A has {len(first)} pieces and {label} has {len(pieces)}. Their differences "
                    f"are over the {len(shared)} that both have."
                )
            if unlike := sum(
                first[n].get("true_notes") != pieces[n].get("true_notes") for n in shared
            ):
                sentences.append(
                    f"A and {label} have different true notes for {unlike} of the pieces: their "
                    "labels differ, or one was cut short."
                )
        if len({result.facts.get("Pedal") for result in self.results} - {None}) > 1:
            sentences.append("They treat the pedal differently, so only onset scores compare.")
        return sentences


def side_by_side(results: Sequence[Scorecard]) -> SideBySide:
    """Lines up the pieces of 2 to 26 `results`, of which the first is the baseline."""
    if not 2 <= len(results) <= len(_LABELS):
        raise UserError(f"Name 2 to {len(_LABELS)} runs or results to compare. See --help.")
    # One data set may have been named by different paths, or as files and as records.
    for rename in (_stem, _without_suffix):
        renamed = [{rename(name): row for name, row in side.pieces.items()} for side in results]
        if list(map(len, renamed)) == [len(side.pieces) for side in results]:
            return SideBySide(results, renamed)
    return SideBySide(results, [side.pieces for side in results])


def _paired(gains: Sequence[float]) -> Difference | None:
    """Student's interval. With a dozen pieces or fewer, a bootstrap's would be too narrow."""
    if not gains:
        return None
    count, mean, interval = len(gains), float(np.mean(gains)), None
    if count > 1:
        error = np.std(gains, ddof=1) / np.sqrt(count)
        margin = float(special.stdtrit(count - 1, (1 + _CONFIDENCE) / 2) * error)
        interval = mean - margin, mean + margin
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return Difference(mean, interval, better, worse, count)


def _without_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in AUDIO_SUFFIXES | LABEL_SUFFIXES else name


def _stem(name: str) -> str:
    return _without_suffix(name).rpartition("/")[2]


def _text(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)
