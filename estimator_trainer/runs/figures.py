"""An evaluation's figures, for people and for scripts."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

from estimator_trainer.writing import atomic_write

__all__ = ["Figures", "print_figures", "write_figures"]

Figures = Mapping[str, int | float | None]


def write_figures(folder: str | os.PathLike[str], figures: Figures) -> None:
    """Writes `metrics.json`: one flat object, in which a NaN is null."""
    with atomic_write(Path(folder, "metrics.json")) as file:
        file.write(json.dumps(figures, indent=1).encode() + b"\n")


def print_figures(figures: Figures) -> None:
    """Prints `name: %f` lines. Call it last: a reader such as `head` may end the program."""
    for name, value in figures.items():
        print(f"{name}: {math.nan if value is None else value:f}", flush=True)
