"""Figures that compare decoded notes with true notes: ours, and those of the originals."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from transcription.metrics.matching import (
    match_notes,
    precision_recall_f1,
    within_velocity_tolerance,
)
from transcription.metrics.rolls import CELL_NAMES, RUN_NAMES, Roll, cell_metrics, count_cells
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

_SCORED_NOTES = ("note", "note_with_offsets", "note_with_offsets_velocity")
_NOTES_2022: tuple[str, ...] = (*_SCORED_NOTES, "note_with_velocity")
_HITS_2022 = ("note", "note_with_velocity")
_FIGURES_2022 = ("precision", "recall", "f1_score")
_CELLS_2022 = (*_FIGURES_2022, "accuracy", "accuracy_without_true_negatives")
# MIREX's grid for frame scores. It is fixed so that models with different hops compare.
_SCORE_FRAMES_PER_SEC = 100
_CONFIDENCE = 0.95
# For the density, the original lengthens a piece by one hit, or for the piano by one frame.
_DRUM_TAIL_SECS = 0.05
_UNDEFINED = math.nan, math.nan, math.nan

SCORE_NAMES = (
    *(
        f"scores/{kind}_{figure}"
        for kind in (*_SCORED_NOTES, "frame", "note_with_key_releases")
        for figure in ("precision", "recall", "f1")
    ),
    "scores/pedal_accuracy",
)


def piece_scores(reference: Notes, estimate: Notes) -> dict[str, float]:
    """The figures in `SCORE_NAMES`. As in mir_eval, they are 0 if either side has no notes.

    Those of the pedal and of velocity are NaN if `reference` has none to compare with. Its
    `unlabelled` regions are left out on both sides.
    """
    reference, estimate = reference.on_keyboard(), estimate.on_keyboard()
    figures = _note_figures(*labelled_notes(reference, estimate))
    true, found = labelled_notes(reference, estimate, with_offsets=True)
    if len(reference.unlabelled):
        figures = _note_figures(true, found) | {"note": figures["note"]}
    if not has_velocities(reference):
        figures["note_with_offsets_velocity"] = _UNDEFINED
    values = [value for kind in _SCORED_NOTES for value in figures[kind]]
    values += _frame_figures(reference, estimate)
    by_keys = match_notes(true.at_key_releases(), found.at_key_releases(), with_offsets=True)
    values += precision_recall_f1(len(by_keys), len(true), len(found))
    values.append(_pedal_accuracy(reference, estimate))
    return dict(zip(SCORE_NAMES, values, strict=True))


def labelled_notes(
    reference: Notes, estimate: Notes, *, with_offsets: bool = False
) -> tuple[Notes, Notes]:
    """Both sides, less the notes that start in one of `reference`'s `unlabelled` regions.

    `with_offsets` also leaves out the true notes that end in one. An estimate that matches a true
    note stays or goes with it, on whichever side of a region's edge it is.
    """
    if not len(reference.unlabelled):
        return reference, estimate
    is_known = reference.is_labelled()
    if with_offsets:
        is_known &= dataclasses.replace(reference, onset_secs=reference.offset_secs).is_labelled()
    is_kept = dataclasses.replace(estimate, unlabelled=reference.unlabelled).is_labelled()
    true, found = match_notes(reference, estimate).T
    is_kept[found] = is_known[true]
    return reference.select(is_known), estimate.select(is_kept)


def has_velocities(notes: Notes) -> bool:
    """Whether they differ. Labels without velocities give every note the same one."""
    return len(notes) > 0 and bool(np.ptp(notes.velocities))


def mean_scores(pieces: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each figure's mean over the pieces where it isn't NaN. One that no piece has is left out."""
    values: dict[str, list[float]] = {}
    for scores in pieces:
        for name, value in scores.items():
            values.setdefault(name, []).extend([] if math.isnan(value) else [value])
    return {name: float(np.mean(known)) for name, known in values.items() if known}


def confidence_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean of `values`. One value gives none.

    With a dozen values or fewer, a bootstrap's interval would be too narrow.
    """
    if len(values) < 2:
        return None
    from scipy import special  # Transcribing must work without SciPy.

    error = np.std(values, ddof=1) / np.sqrt(len(values))
    margin = special.stdtrit(len(values) - 1, (1 + _CONFIDENCE) / 2) * error
    return float(np.mean(values) - margin), float(np.mean(values) + margin)


def metrics_2022(
    reference: Notes,
    estimate: Notes,
    frame_labels: Roll,
    frames_per_sec: float,
    drum_names: Mapping[int, str] | None = None,
) -> dict[str, float]:
    """Magenta 2's figures. Those of notes are NaN if there is no true note to find.

    With `drum_names` by pitch, offsets are ignored, and each drum has figures beside the kit's.
    As in the original, a drum's frame figures and density are those of the whole kit.
    """
    reference = reference.select(reference.offset_secs > reference.onset_secs).on_keyboard()
    drawn = _draw(estimate.on_keyboard(), len(frame_labels), frames_per_sec)
    cells = cell_metrics(count_cells(frame_labels, drawn))
    tail_secs = _DRUM_TAIL_SECS if drum_names else 1 / frames_per_sec
    density = len(estimate) / (len(frame_labels) / frames_per_sec + tail_secs)
    kinds, groups = _NOTES_2022, {"metrics/": (reference, estimate)}
    if drum_names:
        kinds, groups = _HITS_2022, {"metrics/drums/": (reference, estimate)}
        for pitch, drum in drum_names.items():
            true, found = (side.select(side.pitches == pitch) for side in (reference, estimate))
            groups[f"metrics/drums/pitch/{drum}_"] = true, found
    metrics = {}
    for prefix, (true, found) in groups.items():
        figures = _note_figures(true, found) if len(true) else dict.fromkeys(kinds, _UNDEFINED)
        for kind in kinds:
            for name, value in zip(_FIGURES_2022, figures[kind], strict=True):
                metrics[f"{prefix}{kind}_{name}"] = value
        metrics |= {f"{prefix}frame_{name}": cells[name] for name in _CELLS_2022}
        metrics[f"{prefix}note_density"] = density if len(true) else math.nan
    return metrics


def infer_metrics_2018(
    reference: Notes, estimate: Notes, frame_labels: Roll, frames_per_sec: float
) -> dict[str, float]:
    """The figures of the 2018 infer command, which has its own names for them."""
    reference, estimate = reference.on_keyboard(), estimate.on_keyboard()
    drawn = _draw(estimate, len(frame_labels), frames_per_sec)
    cells = cell_metrics(count_cells(frame_labels, drawn))
    metrics = {f"metrics/frame_{name}": cells[name] for name in CELL_NAMES if name != "roc"}
    figures = _note_figures(reference, estimate)
    for name, value in zip(RUN_NAMES, figures["note"] + figures["note_with_offsets"], strict=True):
        metrics[f"metrics/{name.replace('f1', 'f1_score')}"] = value
    return metrics


def _note_figures(reference: Notes, estimate: Notes) -> dict[str, tuple[float, float, float]]:
    by_onset = match_notes(reference, estimate)
    by_both = match_notes(reference, estimate, with_offsets=True)
    matches = {
        "note": by_onset,
        "note_with_velocity": within_velocity_tolerance(reference, estimate, by_onset),
        "note_with_offsets": by_both,
        "note_with_offsets_velocity": within_velocity_tolerance(reference, estimate, by_both),
    }
    return {
        kind: precision_recall_f1(len(pairs), len(reference), len(estimate))
        for kind, pairs in matches.items()
    }


def _pedal_accuracy(reference: Notes, estimate: Notes) -> float:
    """The share of the time, up to the last true note's end, in which the two pedals agree.

    Stretches in which every key is unlabelled don't count.
    """
    end_secs = reference.offset_secs.max(initial=0)
    if not (end_secs and (reference.pedal_secs[:, 0] < end_secs).any()):
        return math.nan
    if not len(estimate):
        return 0.0
    regions = reference.unlabelled
    gaps = regions[(regions[:, 2] <= MIN_PITCH) & (regions[:, 3] >= MIN_PITCH + NUM_KEYS - 1), :2]
    spans = reference.pedal_secs, estimate.pedal_secs, gaps
    edges = np.unique(np.r_[0, end_secs, np.concatenate(spans, axis=None)].clip(0, end_secs))
    is_true, is_found, is_gap = (
        np.sort(starts).searchsorted(edges[:-1], "right")
        > np.sort(ends).searchsorted(edges[:-1], "right")
        for starts, ends in map(np.transpose, spans)
    )
    secs = np.diff(edges) * ~is_gap
    return 1 - float(secs[is_true != is_found].sum() / secs.sum()) if secs.any() else math.nan


def _frame_figures(reference: Notes, estimate: Notes) -> tuple[float, float, float]:
    """The cells outside the unlabelled regions are those that a side adds to the regions' own."""
    starts, ends, lowest, highest = reference.unlabelled.T
    keys = MIN_PITCH + np.arange(NUM_KEYS)
    region, key = np.nonzero((lowest[:, None] <= keys) & (keys <= highest[:, None]))
    unknown = Notes(starts[region], ends[region], keys[key], np.ones_like(key))
    true, found, either = (
        _sounding_cells(unknown, *sides) - _sounding_cells(unknown)
        for sides in ([reference], [estimate], [reference, estimate])
    )
    return precision_recall_f1(true + found - either, true, found)


def _sounding_cells(*sides: Notes) -> int:
    """How many (pitch, grid time) pairs lie in a note of any side, without drawing a roll."""
    secs = np.concatenate([np.stack([side.onset_secs, side.offset_secs]) for side in sides], axis=1)
    if not secs.size:
        return 0
    # Rounding first keeps a time such as 0.07, which is a hair off in binary, on its grid point.
    spans = np.ceil(np.round(np.maximum(secs, 0) * _SCORE_FRAMES_PER_SEC, 6)).astype(np.int64)
    spans += np.concatenate([side.pitches for side in sides]).astype(np.int64) * spans.max()
    starts, ends = spans[:, np.argsort(spans[0])]
    covered_until = np.concatenate([[0], np.maximum.accumulate(ends)[:-1]])
    return int(np.maximum(ends - np.maximum(starts, covered_until), 0).sum())


def _draw(notes: Notes, num_frames: int, frames_per_sec: float) -> NDArray[np.bool_]:
    """Like the original, this lets rounding errors in the times add a frame to some notes."""
    roll = np.zeros((num_frames, NUM_KEYS), bool)
    for onset, offset, pitch in zip(
        notes.onset_secs, notes.offset_secs, notes.pitches, strict=True
    ):
        start = max(int(onset * frames_per_sec), 0)
        roll[start : max(math.ceil(offset * frames_per_sec), start + 1), pitch - MIN_PITCH] = True
    return roll
