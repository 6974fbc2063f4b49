"""The metrics of the 2018 and 2019 originals, which compare thresholded rolls."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.metrics.matching import match_notes, precision_recall_f1
from transcription.notes import MIN_PITCH, Notes

Roll = NDArray[np.floating] | NDArray[np.bool_]

CELL_NAMES = (
    "precision",
    "recall",
    "f1_score",
    "accuracy",
    "accuracy_without_true_negatives",
    "roc",
    "true_positives",
    "false_positives",
    "false_negatives",
)
RUN_NAMES = tuple(
    f"note_{figure}{kind}"
    for kind in ("", "_with_offsets")
    for figure in ("precision", "recall", "f1")
)
_THRESHOLD = 0.5


class CellCounts(NamedTuple):
    """Cells of a roll by outcome. They add up over pieces."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float


def count_cells(labels: Roll, probs: Roll) -> CellCounts:
    """Counts the outcomes, with a cell active from 0.5 up."""
    true, found = labels >= _THRESHOLD, probs >= _THRESHOLD
    outcomes = (true & found, ~true & found, true & ~found, ~true & ~found)
    return CellCounts(*(float(np.count_nonzero(cells)) for cells in outcomes))


def cell_metrics(counts: CellCounts) -> dict[str, float]:
    """The figures in `CELL_NAMES`."""
    hits, false, missed, silent = counts
    precision, recall, f1 = precision_recall_f1(hits, hits + missed, hits + false)
    values = (
        precision,
        recall,
        f1,
        (hits + silent) / max(sum(counts), 1),
        hits / max(hits + false + missed, 1),
        # The original's curve has one point, because it is fed thresholded predictions.
        (recall + silent / max(silent + false, 1)) / 2,
        hits,
        false,
        missed,
    )
    return dict(zip(CELL_NAMES, values, strict=True))


def run_metrics(
    labels: Roll,
    probs: Roll,
    frames_per_sec: float,
    *,
    lowest_pitch: int = MIN_PITCH,
    min_duration_ms: float = 0,
) -> dict[str, float]:
    """The figures in `RUN_NAMES`, with each run of active frames taken as a note."""

    def notes(roll: Roll) -> Notes:
        runs = _runs(roll >= _THRESHOLD, frames_per_sec)
        long_enough = (runs.offset_secs - runs.onset_secs) * 1000 >= min_duration_ms
        return runs.select(long_enough & (runs.pitches >= lowest_pitch))

    true, found = notes(labels), notes(probs)
    values: list[float] = []
    for with_offsets in (False, True):
        hits = len(match_notes(true, found, with_offsets=with_offsets))
        values += precision_recall_f1(hits, len(true), len(found))
    return dict(zip(RUN_NAMES, values, strict=True))


def _runs(active: NDArray[np.bool_], frames_per_sec: float) -> Notes:
    edges = np.diff(np.pad(active.T, ((0, 0), (1, 1))).astype(np.int8))
    keys, starts = np.nonzero(edges > 0)
    _, ends = np.nonzero(edges < 0)
    frame_secs = np.float64(1 / frames_per_sec)
    return Notes(starts * frame_secs, ends * frame_secs, keys + MIN_PITCH, np.ones_like(keys))
