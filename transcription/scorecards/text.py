"""Results side by side, as text for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from transcription.scorecards.differences import Difference, SideBySide

__all__ = ["ABSENT", "comparison_text", "figure_text", "gain_text", "interval_text"]

ABSENT = "-"


def comparison_text(sides: SideBySide, score: str) -> str:
    """The tables of `sides`. The last gives `score` for each piece."""
    labels, others = sides.labels, range(1, len(sides.results))
    gain_headings = [f"{label} - A" for label in labels[1:]]
    lines = []
    for label, result in zip(labels, sides.results, strict=True):
        lines.append(f"{label}: {result.name}")
        lines += [f"   {fact}: {text}" for fact, text in result.facts.items()]
    lines += ["", *(f"Caution: {caution}" for caution in sides.cautions()), ""]

    settings = [
        [name, *(ABSENT if value is None else value for value in values)]
        for name, values in sides.differing_settings().items()
    ]
    lines += _table(["Hparams that differ", *labels], settings) or ["No hparams differ."]

    scores = [
        [name, *map(figure_text, values), *(_gain(sides.difference(name, i)) for i in others)]
        for name, values in sides.figures().items()
    ]
    headings = [f"{heading} [95% interval] " for heading in gain_headings]
    lines += ["", *_table(["Scores", *labels, *headings], scores)]

    pieces = [
        [row.name, *map(figure_text, row.scores), *map(gain_text, row.differences)]
        for row in sides.piece_rows(score)
    ]
    if pieces:
        lines += ["* The interval, which is paired over the pieces, leaves 0 out.", ""]
        lines += _table([f"Pieces, by {score}", *labels, *gain_headings], pieces)
    for index in others:
        if found := sides.difference(score, index):
            lines.append(
                f"{labels[index]} is better than A on {found.num_better} of {found.num_pieces} "
                f"pieces, and worse on {found.num_worse}."
            )
    return "\n".join(_printable(line).rstrip() for line in lines).replace("\n\n\n", "\n\n") + "\n"


def figure_text(value: float | None) -> str:
    if value is None:
        return ABSENT
    is_count = value > 1 and value.is_integer()
    return f"{value:.0f}" if is_count else f"{value:.4f}"


def gain_text(value: float | None) -> str:
    return ABSENT if value is None else f"{value:+.4f}"


def interval_text(difference: Difference) -> str:
    if difference.interval is None:
        return ""
    return "[{}, {}]".format(*map(gain_text, difference.interval))


def _gain(difference: Difference | None) -> str:
    if difference is None:
        return f"{ABSENT} "
    mark = "*" if difference.is_clear else " "
    return f"{gain_text(difference.mean)} {interval_text(difference)}".rstrip() + mark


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
