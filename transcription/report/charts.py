"""The report's figures as markup: recall bars and piano rolls. They hold no text of the user's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from transcription.notes import MIN_PITCH, NUM_KEYS, Notes
from transcription.report.comparison import COLOURS, Comparison
from transcription.report.note_table import clock, pitch_name

__all__ = ["pianoroll", "recall_by_pitch", "recall_by_velocity"]

_VELOCITY_BIN = 8
_UNITS_PER_SEC = 100
_PIXELS_PER_KEY = 3.5


def recall_by_pitch(comparisons: Sequence[Comparison]) -> str:
    """A bar for each of the 88 keys."""
    pitches = range(MIN_PITCH, MIN_PITCH + NUM_KEYS)
    return _bars(
        np.concatenate([piece.found.pitches for piece in comparisons]) - MIN_PITCH,
        np.concatenate([piece.missed.pitches for piece in comparisons]) - MIN_PITCH,
        [(pitch_name(pitch), "" if pitch % 12 else pitch_name(pitch)) for pitch in pitches],
    )


def recall_by_velocity(comparisons: Sequence[Comparison]) -> str:
    """A bar for each band of the true notes' velocity."""
    lows = range(0, 128, _VELOCITY_BIN)
    return _bars(
        np.concatenate([piece.found.velocities for piece in comparisons]) // _VELOCITY_BIN,
        np.concatenate([piece.missed.velocities for piece in comparisons]) // _VELOCITY_BIN,
        [(f"{low} to {low + _VELOCITY_BIN - 1}", "" if low % 16 else str(low)) for low in lows],
    )


def pianoroll(comparison: Comparison, excerpt: tuple[float, float] | None) -> str:
    """A roll that scrolls sideways, with the span of the audible excerpt shaded."""
    layers = comparison.layers()
    secs = max(notes.offset_secs.max(initial=1) for notes in layers.values())
    pitches = np.concatenate([notes.pitches for notes in layers.values()])
    low, high = pitches.min(initial=48) - 2, pitches.max(initial=72) + 2
    width, height = round(secs * _UNITS_PER_SEC), high - low
    octaves = [pitch for pitch in range(low + 1, high) if pitch % 12 == 0]
    shapes = [f'<path class="grid" d="M0 {high - pitch + 0.5}h{width}"/>' for pitch in octaves]
    if excerpt:
        start, end = (round(edge * _UNITS_PER_SEC) for edge in excerpt)
        shapes.insert(0, f'<rect class="heard" x="{start}" width="{end - start}" height="100%"/>')
    shapes += [
        f'<path class="{kind}" stroke="{COLOURS[kind]}" d="{_strokes(notes, high)}"/>'
        for kind, notes in layers.items()
    ]
    keys = "".join(
        f'<span style="top:{(high - pitch) * _PIXELS_PER_KEY}px">{pitch_name(pitch)}</span>'
        for pitch in octaves
    )
    ticks = "".join(
        f'<span style="left:{tick / secs:.3%}">{clock(tick)}</span>'
        for tick in range(0, max(int(secs) - 2, 1), 5 if secs < 120 else 10)
    )
    counts = ", ".join(f"{len(notes)} {kind}" for kind, notes in layers.items())
    return (
        f'<div class="roll" data-focus="{excerpt[0] / secs if excerpt else 0:.4f}">'
        f'<div class="keys">{keys}</div><div class="scroll" tabindex="0">'
        f'<div style="--secs:{secs:.2f}"><svg role="img" aria-label="Piano roll: {counts}" '
        f'viewBox="0 0 {width} {height}" height="{height * _PIXELS_PER_KEY}" '
        f'preserveAspectRatio="none">{"".join(shapes)}</svg>'
        f'<div class="ticks">{ticks}</div></div></div></div>'
    )


def _strokes(notes: Notes, high: int) -> str:
    starts = np.rint(notes.onset_secs * _UNITS_PER_SEC).astype(int)
    # Ending a little early keeps repeated notes apart.
    lengths = np.maximum(np.rint(notes.offset_secs * _UNITS_PER_SEC).astype(int) - starts - 3, 5)
    return "".join(map("M{} {}h{}".format, starts, high - notes.pitches, lengths))


def _bars(
    found: NDArray[np.int64], missed: NDArray[np.int64], names: Sequence[tuple[str, str]]
) -> str:
    """`found` and `missed` give each note's bin; `names` each bin's name and its axis label."""
    hits, misses = (np.bincount(bins, minlength=len(names)) for bins in (found, missed))
    bars = []
    for (name, label), hit, total in zip(names, hits, hits + misses, strict=False):
        title = f"{name}: {hit} of {total} found" if total else f"{name}: no notes"
        bar = f'<i style="height:{hit / total:.1%}"></i>' if total else ""
        bars.append(f'<div title="{title}">{bar}<span>{label}</span></div>')
    scale = "<p><b>1</b><b>0.5</b><b>0</b></p>"
    return f'<div class="bars">{scale}{"".join(bars)}</div>'
