"""Where to cut a piece into training parts so that as few notes as possible are broken."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from transcription.midi.performance import Performance


def cut_points(
    performance: Performance,
    samples: NDArray[np.float32],
    sample_rate: int,
    min_secs: float,
    max_secs: float,
) -> list[float]:
    """Times from 0 to the end, `min_secs` to `max_secs` apart, though the last part may be shorter.

    A cut is as late as it can be in a silence. Failing that it is at a zero crossing, if possible
    while only the pedal holds notes.
    """
    if min_secs == max_secs:
        return np.arange(0, performance.total_secs, max_secs, dtype=float).tolist()
    silences, pauses = _rests(performance.sustained()), _rests(performance)
    cuts = [0.0]
    while performance.total_secs - cuts[-1] > max_secs:
        earliest, latest = cuts[-1] + min_secs, cuts[-1] + max_secs
        start, end = _last_rest(silences, latest)
        if end > latest:
            cuts.append(latest)
        elif start > earliest:
            cuts.append((start + end) / 2)
        else:
            start, end = _last_rest(pauses, latest)
            start = max(start, earliest) if end > latest else earliest
            cuts.append(_last_zero_crossing(samples, sample_rate, start, latest))
    return [*cuts, performance.total_secs]


def _rests(performance: Performance) -> NDArray[np.float64]:
    """[rests, 2]: from when to when no note is on."""
    notes = performance.notes(sustain=False)
    starts = np.r_[0, np.maximum.accumulate(notes.offset_secs)]
    ends = np.r_[notes.onset_secs, performance.total_secs]
    # A note that starts just as the last one ends leaves a rest of no length, and a clean cut.
    return np.c_[starts, ends][starts <= ends]


def _last_rest(rests: NDArray[np.float64], before_secs: float) -> tuple[float, float]:
    count = np.searchsorted(rests[:, 0], before_secs)
    start, end = rests[count - 1].tolist() if count else (0.0, 0.0)
    return start, end


def _last_zero_crossing(
    samples: NDArray[np.float32], sample_rate: int, start_secs: float, end_secs: float
) -> float:
    """`end_secs` if there is none."""
    first = math.ceil(start_secs * sample_rate) + 1
    signs = np.sign(samples[first : math.ceil(end_secs * sample_rate) + 1])
    crossings = np.flatnonzero((signs[:-1] != 0) & (signs[:-1] != signs[1:]))
    if not len(crossings):
        return end_secs
    return min((first + int(crossings[-1])) / sample_rate, end_secs)
