"""mir_eval's note matching, in time and memory that grow linearly with the piece.

mir_eval compares every true note with every estimated one. Notes of different pitch, or with a
gap wider than the onset tolerance between them, cannot affect each other's matches, so giving it
a few such groups at a time yields the very same pairs.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Iterator
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from transcription.notes import Notes, hertz

Indices = NDArray[np.int64]

# A little over mir_eval's tolerances (50 ms, 50 cents), since it rounds before it compares.
_REACH_SECS = 0.051
_REACH_SEMITONES = 0.51
_VELOCITY_TOLERANCE = 0.1
_NOTES_PER_CALL = 128


def match_notes(reference: Notes, estimate: Notes, *, with_offsets: bool = False) -> Indices:
    """Pairs notes of one pitch that start within 50 ms: [matches, 2] indices, reference first.

    `with_offsets` also wants the ends within 50 ms or a fifth of the true note's length.
    """
    pairs = [np.zeros((0, 2), np.int64)]
    for true, found in _independent_groups(reference, estimate):
        matched = _mir_eval_transcription().match_notes(
            *_intervals_and_hz(reference.select(true)),
            *_intervals_and_hz(estimate.select(found)),
            offset_ratio=0.2 if with_offsets else None,
        )
        local = np.array(matched, np.int64).reshape(-1, 2)
        pairs.append(np.stack([true[local[:, 0]], found[local[:, 1]]], axis=1))
    joined = np.concatenate(pairs)
    return joined[np.argsort(joined[:, 0])]


def within_velocity_tolerance(reference: Notes, estimate: Notes, pairs: Indices) -> Indices:
    """The pairs whose velocities agree by mir_eval's rule.

    That is to a tenth of the piece's range, after the best linear map of estimated onto true.
    """
    if not len(pairs):
        return pairs
    lowest, spread = reference.velocities.min(), max(1, np.ptp(reference.velocities))
    true = (reference.velocities[pairs[:, 0]] - lowest) / spread
    found = np.stack([estimate.velocities[pairs[:, 1]], np.ones(len(pairs))], axis=1)
    fitted = found @ np.linalg.lstsq(found, true, rcond=None)[0]
    return pairs[np.abs(fitted - true) < _VELOCITY_TOLERANCE]


def precision_recall_f1(hits: float, true: float, found: float) -> tuple[float, float, float]:
    """From the number of hits and the sizes of both sides; all 0 without a hit."""
    if not hits:
        return 0.0, 0.0, 0.0
    return hits / found, hits / true, 2 * hits / (true + found)


@functools.cache
def _mir_eval_transcription() -> ModuleType:
    """That module alone, under a name of our own: the package takes a second to import SciPy."""
    spec = importlib.util.find_spec("mir_eval")
    if spec is None or "mir_eval" in sys.modules:
        return importlib.import_module("mir_eval.transcription")
    package = ModuleType(f"{__name__}_mir_eval")
    package.__path__ = list(spec.submodule_search_locations or ())
    sys.modules[package.__name__] = package
    return importlib.import_module(".transcription", package.__name__)


def _intervals_and_hz(notes: Notes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    # mir_eval refuses negative times and notes of no length; real MIDI files have the latter.
    onsets = np.maximum(notes.onset_secs, 0.0)
    intervals = np.stack([onsets, np.maximum(notes.offset_secs, onsets + 1e-7)], axis=1)
    return intervals, hertz(notes.pitches)


def _independent_groups(reference: Notes, estimate: Notes) -> Iterator[tuple[Indices, Indices]]:
    """Indices into both sides, such that no possible match joins two groups."""
    if not len(reference) or not len(estimate):
        return
    positions = _positions(
        np.concatenate([reference.pitches, estimate.pitches]),
        np.concatenate([reference.onset_secs, estimate.onset_secs]),
    )
    true, found = np.split(positions, [len(reference)])
    # Without the notes that have no candidate, a barrage of false notes makes no long group.
    kept = np.flatnonzero(np.concatenate([_is_near(true, found), _is_near(found, true)]))
    order = kept[np.argsort(positions[kept])]
    gaps = np.flatnonzero(np.diff(positions[order]) > _REACH_SECS) + 1
    cuts = gaps[np.diff(gaps // _NOTES_PER_CALL, prepend=0) > 0]
    for group in np.split(order, cuts):
        # mir_eval breaks ties by the order of the notes, so that order is restored.
        members = np.sort(group)
        is_true = members < len(reference)
        if is_true.any() and not is_true.all():
            yield members[is_true], members[~is_true] - len(reference)


def _positions(pitches: Indices, onset_secs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Onsets on one time line on which the pitches follow each other."""
    distinct, which = np.unique(pitches, return_inverse=True)
    lanes = np.cumsum(np.diff(distinct, prepend=distinct[0]) > _REACH_SEMITONES)
    return lanes[which] * (np.ptp(onset_secs) + 1.0) + onset_secs


def _is_near(positions: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.bool_]:
    others = np.sort(others)
    return np.searchsorted(others, positions - _REACH_SECS) < np.searchsorted(
        others, positions + _REACH_SECS
    )
