"""A piece as one table of labelled notes, and passages cut from it and varied."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model import classes
from transcription.notation.model.classes import BEAT, METRES, UNITS
from transcription.notation.pieces import Floats, Piece
from transcription.notation.written import LOWER, QUARTER, UPPER

Rng = np.random.Generator
Table = NDArray[Any]

#: A table's columns, all NaN where not known. `step` is the position and `value` the length, in
#: steps. `beat` counts from 0 in the bar. `metre` and `unit` are indices of their classes. `grace`
#: is 1 for a note of any ornament, which has no step of its own, and `wrong` for an added note.
COLUMNS = np.dtype(
    [
        (name, np.float64 if name in ("onset", "offset", "step") else np.float32)
        for name in (
            *("onset", "offset", "pitch", "velocity", "step", "value", "grace", "staff"),
            *("spelling", "beat", "metre", "unit", "key", "wrong"),
        )
    ]
)
# How often pieces are in each key, from seven flats to seven sharps.
_KEY_SHARES = np.array([0.2, 2, 4, 6, 8, 8, 8, 10, 8, 8, 7, 6, 4, 2.5, 0.6])
_MELODY_SHARE, _THINNED_SHARE, _RECUT_SHARE = 0.06, 0.1, 0.16
_ORNAMENT_SECS = 0.09


@dataclasses.dataclass(frozen=True, eq=False)
class Passage:
    """`notes` in order of time. A score's have no times until they are played.

    `opens` and `closes` say whether it has its piece's first and last notes. `is_live` is whether
    its timing is a player's own, and not a sequencer's.
    """

    notes: Table
    pedal_secs: Floats
    is_live: bool
    opens: bool = True
    closes: bool = True

    @property
    def is_timed(self) -> bool:
        return bool(np.isfinite(self.notes["onset"][0]))


class Labelled:
    """A piece, from which to cut passages."""

    def __init__(self, piece: Piece) -> None:
        notes = _table(piece)
        by = "onset" if piece.is_performed else "step"
        notes = notes[np.lexsort((-notes["grace"], notes[by]))]
        is_together = np.diff(notes["step"]) == 0
        spreads = np.diff(notes["onset"])[is_together]
        is_live = piece.is_performed and len(spreads) > 0 and np.median(spreads) > 0.002
        if piece.is_performed and np.isnan(notes["value"]).all():
            _mark_ornaments(notes)
        self.whole = Passage(notes, piece.pedal_secs, bool(is_live))
        self.is_in_four = piece.metres[0] == (4, 4)
        self.starts = np.flatnonzero(np.append(True, ~is_together))

    def passage(self, first: int, chords: int) -> Passage:
        """So many `chords` from the `first` on, or fewer at the end."""
        closes = first + chords >= len(self.starts)
        notes = self.whole.notes[
            self.starts[first] : None if closes else self.starts[first + chords]
        ]
        downs, ups = self.whole.pedal_secs.T
        pedal = self.whole.pedal_secs[(ups > notes["onset"][0]) & (downs < notes["offset"].max())]
        return Passage(notes.copy(), pedal, self.whole.is_live, first == 0, closes)


def varied(rng: Rng, passage: Passage) -> Passage:
    """In another key, and sometimes in another metre, as a melody, or with fewer inner notes."""
    if rng.random() < _RECUT_SHARE:
        passage = _recut(passage, is_compound=rng.random() < 0.5)
    notes, draw = passage.notes, rng.random()
    if draw < _MELODY_SHARE + _THINNED_SHARE:
        kept = is_outer(notes, UPPER)
        if draw < _MELODY_SHARE:
            kept &= notes["pitch"] > np.median(notes["pitch"][kept] if kept.any() else 0) - 10
            passage = dataclasses.replace(passage, pedal_secs=np.zeros((0, 2)))
        else:
            kept |= is_outer(notes, LOWER) | (rng.random(len(notes)) < 0.2)
        notes = notes[kept] if kept.sum() > 8 else notes
    key = int(np.nan_to_num(notes["key"][len(notes) // 2]))
    fifths = rng.choice(15, p=_KEY_SHARES / _KEY_SHARES.sum()) - 7 - key
    lowest = rng.integers(-6, -4)
    notes["pitch"] += (7 * fifths - lowest) % 12 + lowest
    notes["key"] += fifths
    notes["spelling"] += fifths
    return dataclasses.replace(passage, notes=notes)


def is_outer(notes: Table, staff: int) -> NDArray[np.bool_]:
    """Whether each note is the upper `staff`'s highest at its position, or the lower's lowest."""
    may_be = (notes["staff"] != UPPER + LOWER - staff) & (notes["grace"] != 1)
    heights = np.where(may_be, notes["pitch"] * (1 if staff == UPPER else -1), -np.inf)
    order = np.lexsort((heights, notes["step"]))
    is_last = np.zeros(len(notes), np.bool_)
    is_last[order] = np.diff(notes["step"][order], append=np.inf) != 0
    return is_last & may_be


def _recut(passage: Passage, is_compound: bool) -> Passage:
    """Four beats become 3/4 by losing the last, or 6/8 by losing every fourth quaver.

    So the network must count, and can't tell the metre from the style: nearly all songs are in
    four. A passage in another metre stays as it is.
    """
    notes = passage.notes.copy()
    placed = notes[np.isfinite(notes["step"])]
    steps, first = np.unique(placed["step"], return_index=True)
    bar_lines = BEAT * (placed["step"] // BEAT - placed["beat"])
    is_in_four = (placed["metre"] == METRES.index((4, False))).all()
    if len(steps) < 32 or not is_in_four or np.ptp(bar_lines % (4 * BEAT)):
        return passage
    part, beats = (BEAT // 2, 2) if is_compound else (BEAT, 3)
    origin, pedal, old = bar_lines.min(), passage.pedal_secs, notes["step"].copy()
    # Where each stretch that is kept starts and ends.
    edges = (np.arange(origin, steps[-1] + 1, 4 * part)[:, None] + [0, 3 * part]).ravel()
    if passage.is_timed:
        secs = np.maximum.accumulate(placed["onset"][first])
        old = np.where(np.isnan(old), np.interp(notes["onset"], secs, steps), old)
        edge_secs = np.interp(edges, steps, secs)
        lost = np.repeat(np.cumsum(np.append(0, np.diff(edge_secs)[1::2])), 2)
        notes["onset"] -= lost[np.searchsorted(edges, old, "right") - 1]
        notes["offset"] -= np.interp(notes["offset"], edge_secs, lost)
        notes["offset"] = np.maximum(notes["offset"], notes["onset"] + 0.03)
        pedal = pedal - np.interp(pedal, edge_secs, lost)

    def moved(positions: Floats) -> Floats:
        stretches, rest = np.divmod(positions - origin, 4 * part)
        return (3 * part * stretches + np.minimum(rest, 3 * part)) * beats / 3

    notes["value"] = moved(notes["step"] + notes["value"]) - moved(notes["step"])
    notes["step"] = moved(notes["step"])
    notes["beat"] = notes["step"] // BEAT % beats
    notes["metre"][np.isfinite(notes["metre"])] = METRES.index((beats, is_compound))
    is_kept = (old - origin) % (4 * part) < 3 * part
    if is_kept.sum() <= 8:
        return passage
    return dataclasses.replace(passage, notes=notes[is_kept], pedal_secs=pedal)


def _table(piece: Piece) -> Table:
    given, beats, metres = piece.notes, piece.beats, piece.metres
    notes = np.full(len(given["pitch"]), np.nan, COLUMNS)
    for name in "onset", "offset", "pitch", "velocity", "spelling":
        notes[name] = given[name]
    notes["staff"] = np.minimum(given["staff"], LOWER)
    notes["grace"] = np.where(np.isnan(given["value"]), np.nan, given["value"] == 0)
    quarters = np.array([metre.beat_ticks / QUARTER for metre in metres])
    is_compound = np.array([metre.compound for metre in metres])

    def steps(positions: Floats) -> Floats:
        row = np.maximum(np.searchsorted(beats["position"], positions + 0.002) - 1, 0)
        whole, phase = np.divmod(BEAT * (positions - beats["position"][row]) / quarters[row], BEAT)
        grids = [np.append(x, BEAT) for x in (classes.SIMPLE_PHASES, classes.COMPOUND_PHASES)]
        simple, compound = (grid[classes.nearest(grid, phase)] for grid in grids)
        return BEAT * (row + whole) + np.where(is_compound[row], compound, simple)

    notes["step"] = steps(given["position"])
    notes["value"] = steps(given["position"] + given["value"]) - notes["step"]
    is_placed = np.isfinite(notes["step"])
    whole = (np.nan_to_num(notes["step"]) // BEAT).astype(np.int64)
    row = np.clip(whole, 0, len(metres) - 1)
    counts = np.array([metre.beats for metre in metres])
    kinds = [(metre.beats, metre.compound) for metre in metres]
    units = [metre.denominator // (1 + metre.compound) for metre in metres]
    for name, values in {
        "beat": (beats["beat"][row] - 1 + whole - row) % counts[row],
        "metre": np.array([METRES.index(x) if x in METRES else np.nan for x in kinds])[row],
        "unit": np.array([UNITS.index(x) if x in UNITS else np.nan for x in units])[row],
        "key": beats["key"][row],
    }.items():
        notes[name] = np.where(is_placed, values, np.nan)
    if piece.is_performed:
        return notes
    # Two voices may share a note, which is played once.
    order = np.lexsort((-notes["value"], notes["pitch"], notes["step"]))
    is_same = (np.diff(notes["step"][order]) == 0) & (np.diff(notes["pitch"][order]) == 0)
    return np.delete(notes, order[1:][is_same & (notes["grace"][order[1:]] == 0)])


def _mark_ornaments(notes: Table) -> None:
    """Finds trills and grace notes where the labels have them as ordinary notes."""
    for staff in UPPER, LOWER:
        index = np.flatnonzero(notes["staff"] == staff)
        if len(index) < 8:
            continue
        gaps, moves = np.diff(notes["onset"][index]), np.diff(notes["pitch"][index])
        is_quick = (gaps > 0.02) & (gaps < _ORNAMENT_SECS)
        is_step = is_quick & (np.abs(moves) <= 2) & (moves != 0)
        turns_back = is_step[1:] & is_step[:-1] & (moves[1:] == -moves[:-1])
        is_trill = np.convolve(turns_back, np.ones(3), "valid") == 3
        # The first note of a trill is the written one, and the last may be the next.
        is_ornament = np.convolve(is_trill, [0, 1, 1, 1, 0]) > 0
        is_fine = notes["step"][index[1:-1]] % (BEAT // 4) != 0
        is_ornament[1:-1] |= is_quick[1:] & (gaps[:-1] > 2.5 * gaps[1:]) & is_fine
        notes["grace"][index[is_ornament]] = 1
