"""Tempo, dynamics and pedal marks: few, and only where the playing changes for a while."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model.classes import nearest
from transcription.notation.model.decoding import cheapest_path
from transcription.notation.written import WrittenNotes

_METRONOME = np.r_[20:60:2, 60:72:3, 72:120:4, 120:144:6, 144:400:8]
# A new tempo mark must save this much error, in doublings of the tempo times bars.
_NEW_TEMPO = 3.0
_DYNAMICS = {"pp": 34, "p": 48, "mp": 60, "mf": 72, "f": 86, "ff": 102}
# A new dynamic must save this much error, in velocity times bars.
_NEW_DYNAMIC = 36.0
_MOST_PRESSES_IN_A_BAR = 3
# A pianist lifts the pedal with a chord, and presses it up to this long afterwards.
_PEDAL_LAG_SECS = 0.35


def tempos(written: WrittenNotes, bars: range) -> dict[int, int]:
    """Beats a minute, by the index of the bar at which each is marked."""
    edges = [written.bars[bars.start].start, *(written.bars[index].end for index in bars)]
    metres = [written.bars[index].metre for index in bars]
    rates = 60 * np.array([metre.beats for metre in metres]) / np.diff(written.secs_at(edges))
    costs = np.minimum(np.abs(np.log2(rates[:, None] / _METRONOME)), 1)
    new_beat = np.diff([metre.beat_ticks for metre in metres], prepend=0) != 0
    marks: dict[int, int] = {}
    for same in np.split(np.arange(len(bars)), np.flatnonzero(new_beat)[1:]):
        steady = _steady(costs[same], _NEW_TEMPO)
        marks |= {bars[same[index]]: int(_METRONOME[state]) for index, state in steady.items()}
    return marks


def dynamics(written: WrittenNotes, notes: NDArray[np.int64]) -> dict[int, str]:
    """Marks such as "mf" for these `notes`, by position. Notes of one velocity get none."""
    velocities, positions = written.notes.velocities[notes], written.positions[notes]
    if len(np.unique(velocities)) < 2:
        return {}
    bars = np.searchsorted(written.bar_starts, positions, "right")
    bars = np.unique(bars, return_inverse=True)[1]
    firsts = np.full(bars.max() + 1, positions.max())
    np.minimum.at(firsts, bars, positions)
    # The louder notes set how loud a bar sounds.
    levels = (np.bincount(bars, velocities**3.0) / np.bincount(bars)) ** (1 / 3)
    steady = _steady(np.abs(levels[:, None] - list(_DYNAMICS.values())), _NEW_DYNAMIC)
    return {int(firsts[bar]): list(_DYNAMICS)[state] for bar, state in steady.items()}


def pedal_spans(written: WrittenNotes, anchors: Sequence[int]) -> list[tuple[int, int]]:
    """From where to where the pedal is down, among the sorted positions `anchors`.

    Dabs of the pedal, shorter than a beat or a third of a bar, are left to the player.
    """
    secs = written.secs_at(anchors)
    downs, ups = written.notes.pedal_secs.T
    firsts = nearest(secs, downs)
    struck = (np.searchsorted(secs, downs, "right") - 1).clip(0)
    firsts = np.where(downs - secs[struck] < _PEDAL_LAG_SECS, struck, firsts)
    lasts = nearest(secs, ups)
    spans: list[tuple[int, int]] = []
    for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
        start, end = max(anchors[first], spans[-1][1] if spans else 0), anchors[last]
        metre = written.bars[written.bar_index(start)].metre
        if end - start >= max(metre.beat_ticks, metre.bar_ticks / _MOST_PRESSES_IN_A_BAR):
            spans.append((start, end))
    return spans


def _steady(costs: NDArray[np.float64], change: float) -> dict[int, int]:
    """The first state and each new one, by step, where a change of state costs `change`."""
    states = costs.shape[1]
    changes = np.broadcast_to(change * (1 - np.eye(states)), (len(costs), states, states))
    path = cheapest_path(costs, changes)
    return {step: path[step] for step in np.flatnonzero(np.diff(path, prepend=-1)).tolist()}
