"""An evaluation's figures, for people and for scripts."""

import json
import math
import os
import sys
from collections.abc import Mapping
from typing import TypeAlias

from estimator_trainer.logs import show
from estimator_trainer.storage import Place
from estimator_trainer.writing import atomic_write

__all__ = ["Figures", "print_figures", "write_figures"]

Figures: TypeAlias = Mapping[str, int | float | None]


def write_figures(folder: Place, figures: Figures) -> None:
    """Writes `metrics.json` in `folder`: one flat object, in which a NaN is null."""
    with atomic_write(os.path.join(folder, "metrics.json")) as file:
        file.write(json.dumps(figures, indent=1).encode() + b"\n")


def print_figures(figures: Figures) -> None:
    """Prints `name: %f` lines on standard output."""
    for name, value in figures.items():
        show(f"{name}: {math.nan if value is None else value:f}\n", sys.stdout)
