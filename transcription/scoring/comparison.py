"""How results differ from the first, in settings, scores and each piece: as text and as a page."""

from __future__ import annotations

import dataclasses
import json
import os
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from estimator_trainer.audio.sources import AUDIO_SUFFIXES
from estimator_trainer.errors import UserError
from transcription.metrics import SCORE_NAMES
from transcription.metrics.scores import confidence_interval
from transcription.report.pages import write_page
from transcription.scoring.scorecard import Scorecard
from transcription.sources.labels import LABEL_SUFFIXES

_LABELS = string.ascii_uppercase
_ABSENT = "-"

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
                differing[name] = [
                    None if value is None else _setting_text(value) for value in values
                ]
        return differing

    def figures(self) -> dict[str, list[float | None]]:
        """The scores of the whole sets. For a task that has no `scores/*`, all its figures."""
        names = dict.fromkeys(name for result in self.results for name in result.figures)
        scores = [name for name in SCORE_NAMES if name in names]
        return {
            name: [result.figures.get(name) for result in self.results] for name in scores or names
        }

    def differences(self, score: str) -> list[Difference | None]:
        """That of each result after the first, if it shares a piece with the first."""
        rows = [row.differences for row in self.piece_rows(score)]
        return [
            _paired([gain for row in rows if (gain := row[index]) is not None])
            for index in range(len(self.results) - 1)
        ]

    def piece_rows(self, score: str) -> list[PieceRow]:
        """The pieces that have `score`, from where the second result loses most to gains most."""
        rows = []
        for name in sorted({name for pieces in self.pieces for name in pieces}):
            first, *others = scores = [side.get(name, {}).get(score) for side in self.pieces]
            gains = [None if first is None or other is None else other - first for other in others]
            if any(value is not None for value in scores):
                rows.append(PieceRow(name, scores, gains))
        return sorted(rows, key=lambda row: (row.differences[0] is None, row.differences[0] or 0))

    def tallies(self, score: str) -> list[str]:
        """For each result after the first, a sentence on how many pieces it wins and loses."""
        return [
            f"{label} is better than A on {found.num_better} of {found.num_pieces} pieces, "
            f"and worse on {found.num_worse}."
            for label, found in zip(self.labels[1:], self.differences(score), strict=True)
            if found
        ]

    def cautions(self) -> list[str]:
        """A sentence for each reason why the figures may not be comparable."""
        sentences = []
        first, *others = self.pieces
        for label, result in zip(self.labels, self.results, strict=True):
            if missing := result.figures.get("missing_estimates"):
                sentences.append(f"{label} lacks {missing:.0f} estimates, which score 0.")
            if not result.pieces:
                sentences.append(f"{label} has no per-piece scores: run the test to get them.")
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


def comparison_text(sides: SideBySide, score: str) -> str:
    """The tables of `sides`. The last gives `score` for each piece."""
    labels = sides.labels
    gain_headings = [f"{label} - A" for label in labels[1:]]
    lines = []
    for label, result in zip(labels, sides.results, strict=True):
        lines.append(f"{label}: {result.name}")
        lines += [f"   {fact}: {text}" for fact, text in result.facts.items()]
    lines += ["", *(f"Caution: {caution}" for caution in sides.cautions()), ""]

    settings = [
        [name, *(_ABSENT if value is None else value for value in values)]
        for name, values in sides.differing_settings().items()
    ]
    lines += _table(["Hparams that differ", *labels], settings) or ["No hparams differ."]

    scores = [
        [name, *map(_figure_text, values), *map(_difference_text, sides.differences(name))]
        for name, values in sides.figures().items()
    ]
    headings = [f"{heading} [95% interval] " for heading in gain_headings]
    lines += ["", *_table(["Scores", *labels, *headings], scores)]

    pieces = [
        [row.name, *map(_figure_text, row.scores), *map(_gain_text, row.differences)]
        for row in sides.piece_rows(score)
    ]
    if pieces:
        lines += ["* The interval, which is paired over the pieces, leaves 0 out.", ""]
        lines += _table([f"Pieces, by {score}", *labels, *gain_headings], pieces)
    lines += sides.tallies(score)
    return "\n".join(_printable(line).rstrip() for line in lines).replace("\n\n\n", "\n\n") + "\n"


def write_comparison(path: str | os.PathLike[str], sides: SideBySide, score: str) -> None:
    """Writes the page on `sides` to `path`. It opens with `score` for each piece."""
    piece_rows = {name: rows for name in SCORE_NAMES if (rows := sides.piece_rows(name))}
    differences = {name: sides.differences(name) for name in sides.figures()}
    found = [difference for row in differences.values() for difference in row if difference]
    write_page(
        path,
        "comparison.html",
        title=" against ".join(result.name for result in reversed(sides.results)),
        sides=sides,
        headings=[*sides.labels, *(f"{label} \N{MINUS SIGN} A" for label in sides.labels[1:])],
        differences=differences,
        reach=_reach(end for x in found for end in x.interval or [x.mean]),
        piece_rows=piece_rows,
        piece_reach={
            name: _reach(gain for row in rows for gain in row.differences)
            for name, rows in piece_rows.items()
        },
        shown=score if score in piece_rows else next(iter(piece_rows), ""),
        absent=_ABSENT,
        figure_text=_figure_text,
        gain_text=_gain_text,
        interval_text=_interval_text,
    )


def _paired(gains: Sequence[float]) -> Difference | None:
    if not gains:
        return None
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return Difference(float(np.mean(gains)), confidence_interval(gains), better, worse, len(gains))


def _reach(gains: Iterable[float | None]) -> float:
    """The difference at either end of a plot."""
    return max((abs(gain) for gain in gains if gain), default=1)


def _without_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in AUDIO_SUFFIXES | LABEL_SUFFIXES else name


def _stem(name: str) -> str:
    return _without_suffix(name).rpartition("/")[2]


def _setting_text(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)


def _figure_text(value: float | None) -> str:
    if value is None:
        return _ABSENT
    is_count = value > 1 and value.is_integer()
    return f"{value:.0f}" if is_count else f"{value:.4f}"


def _gain_text(value: float | None) -> str:
    return _ABSENT if value is None else f"{value:+.4f}"


def _interval_text(difference: Difference) -> str:
    if difference.interval is None:
        return ""
    return "[{}, {}]".format(*map(_gain_text, difference.interval))


def _difference_text(difference: Difference | None) -> str:
    if difference is None:
        return f"{_ABSENT} "
    mark = "*" if difference.is_clear else " "
    return f"{_gain_text(difference.mean)} {_interval_text(difference)}".rstrip() + mark


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """No lines if there are no `rows`. All columns but the first are set to the right."""
    if not rows:
        return []
    cells = [list(map(_printable, row)) for row in (headings, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


def _printable(text: str) -> str:
    """A name may hold a line break, a terminal's escape code, or bytes that aren't Unicode."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
