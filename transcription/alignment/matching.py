"""Which candidate each note of the passages is.

A note is due when its chord is. It takes the nearest strong candidate of its pitch. The matches
then give better times for the chords, and the notes choose again.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from transcription.alignment.evidence import Evidence
from transcription.alignment.passages import Chords, Passage
from transcription.notes import within
from transcription.sources.scores import Score

_ROUNDS = 3
_GRACE_SECS = 0.08
# A certain onset may be this far from its chord, or as far as the next chord is, up to a limit.
_REACH_SECS, _MOST_REACH_SECS, _GRACE_REACH_SECS = 0.35, 1.0, 1.0
# The usual distance of a note from its chord. The weakest candidates may be about twice as far.
_SPREAD_SECS = 0.04
_MOST_CHOICES = 16
_PACE_CHORDS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Matches:
    """An entry for each note of each passage."""

    #: Its index in the score's notes, and its passage's.
    notes: NDArray[np.int64]
    passages: NDArray[np.int64]
    #: Its chord, counted through all passages.
    places: NDArray[np.int64]
    #: As it should sound.
    pitches: NDArray[np.int64]
    #: Its index in the candidates, or -1. Voices in unison share one.
    candidates: NDArray[np.int64]
    #: When it should start and end.
    due_secs: NDArray[np.float64]
    due_end_secs: NDArray[np.float64]
    #: For each passage, [2, points]: times in the score, and the performance's times for them.
    time_maps: list[NDArray[np.float64]]

    @property
    def is_found(self) -> NDArray[np.bool_]:
        return self.candidates >= 0

    def select(self, which: NDArray[np.bool_]) -> Matches:
        """Those entries, with all the time maps."""
        columns = {name: x[which] for name, x in vars(self).items() if name != "time_maps"}
        return Matches(**columns, time_maps=self.time_maps)


def match_notes(
    score: Score, chords: Chords, passages: Sequence[Passage], evidence: Evidence, semitones: int
) -> Matches:
    """For at least one passage."""
    spans = np.searchsorted(chords.of_notes, [(x.first, x.stop) for x in passages])
    notes = np.concatenate([np.arange(*span) for span in spans])
    owners = np.repeat(np.arange(len(passages)), spans[:, 1] - spans[:, 0])
    parts = [slice(*np.searchsorted(owners, [at, at + 1])) for at in range(len(passages))]
    place_starts = np.cumsum([0, *(x.stop - x.first for x in passages)])
    to_places = place_starts[:-1] - [x.first for x in passages]
    places = chords.of_notes[notes] + to_places[owners]
    pitches, is_grace = score.notes.pitches[notes] + semitones, score.notes.is_grace[notes]
    strikes = np.c_[places, pitches, np.where(is_grace, notes, -1)]
    _, distinct, same = np.unique(strikes, axis=0, return_index=True, return_inverse=True)

    def at_times(written: NDArray[np.float64]) -> NDArray[np.float64]:
        pairs = zip(parts, time_maps, strict=True)
        return np.concatenate([np.interp(written[notes[part]], *points) for part, points in pairs])

    time_maps = [_time_map(chords.secs[x.chords], x.secs) for x in passages]
    next_secs = np.r_[chords.secs[1:], np.inf][chords.of_notes]
    for _ in range(_ROUNDS):
        due = at_times(score.notes.secs)
        reach = (at_times(next_secs) - due).clip(_REACH_SECS, _MOST_REACH_SECS)
        reach[is_grace] = _GRACE_REACH_SECS
        due -= _GRACE_SECS * is_grace
        columns = due[distinct], pitches[distinct], reach[distinct], is_grace[distinct]
        found = _choose(evidence, *columns)[same.ravel()]
        used = (found >= 0) & ~is_grace
        timed, secs = _medians(
            places[used],
            evidence.candidates.onset_secs[found[used]],
            evidence.strengths[found[used]],
        )
        bounds = np.searchsorted(timed, place_starts).tolist()
        for at, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if stop > start:
                written = chords.secs[timed[start:stop] - to_places[at]]
                time_maps[at] = _time_map(written, np.sort(secs[start:stop]))
    due = at_times(score.notes.secs) - _GRACE_SECS * is_grace
    ends = np.maximum(at_times(score.notes.end_secs), due + _GRACE_SECS)
    # The edges of a passage may reach past those of the recording.
    kept = (found >= 0) | (due > -_SPREAD_SECS) & ((due < evidence.secs) | evidence.is_exact)
    return Matches(notes, owners, places, pitches, found, due.clip(0), ends, time_maps).select(kept)


def _time_map(written: NDArray[np.float64], secs: NDArray[np.float64]) -> NDArray[np.float64]:
    """These points, and one far beyond either end, at the tempo that they have there."""
    points, far = np.array([written, secs]), 1e5
    near = min(_PACE_CHORDS, len(secs) - 1)
    rises = points[:, near] - points[:, 0], points[:, -1] - points[:, -1 - near]
    before, after = (far * (rise / rise[0] if rise.all() else np.ones(2)) for rise in rises)
    return np.c_[points[:, 0] - before, points, points[:, -1] + after]


def _choose(
    evidence: Evidence,
    due: NDArray[np.float64],
    pitches: NDArray[np.int64],
    reach: NDArray[np.float64],
    is_grace: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """Each note's candidate, or -1. The best pairs are made first."""
    heard = evidence.candidates
    notes, choices = pairs_within(heard.onset_secs, heard.pitches, due, pitches, reach)
    distances = np.abs(heard.onset_secs[choices] - due[notes])
    strengths = evidence.strengths[choices]
    costs = np.log1p((distances / _SPREAD_SECS) ** 2) - 2 * np.log(strengths) + is_grace[notes]
    is_near = distances <= 2 * _SPREAD_SECS + strengths * reach[notes]
    order = np.flatnonzero(is_near)[np.argsort(costs[is_near], kind="stable")]
    found = first_come(notes[order], choices[order], len(due))

    # Notes of one pitch can't overtake each other.
    matched = np.flatnonzero(found >= 0)
    in_order = matched[np.lexsort((due[matched], pitches[matched]))]
    found[in_order] = found[matched][np.lexsort((found[matched], pitches[matched]))]
    return found


def pairs_within(
    secs: NDArray[np.float64],
    pitches: NDArray[np.int64],
    at_secs: NDArray[np.float64],
    at_pitches: NDArray[np.int64],
    reach_secs: NDArray[np.float64] | float,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(index of a place, index of an onset) for the onsets that `within` finds."""
    order, first, stop = within(secs, pitches, at_secs, at_pitches, reach_secs)
    counts = np.minimum(stop - first, _MOST_CHOICES)
    first += (stop - first - counts) // 2
    places = np.repeat(np.arange(len(counts)), counts)
    return places, order[np.arange(len(places)) + (first - np.cumsum(counts) + counts)[places]]


def first_come(
    notes: NDArray[np.int64], choices: NDArray[np.int64], size: int
) -> NDArray[np.int64]:
    """For each of `size` notes, its first choice in these pairs that no other has taken, or -1."""
    found, taken = [-1] * size, set()
    for note, choice in zip(notes.tolist(), choices.tolist(), strict=True):
        if found[note] < 0 and choice not in taken:
            found[note] = choice
            taken.add(choice)
    return np.array(found, np.int64)


def _medians(
    groups: NDArray[np.int64], values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The groups in order, and each one's weighted median."""
    order = np.lexsort((values, groups))
    names, firsts = np.unique(groups[order], return_index=True)
    totals = np.r_[0, np.cumsum(weights[order])]
    halves = (totals[firsts] + totals[np.r_[firsts, len(order)][1:]]) / 2
    lower, upper = (np.searchsorted(totals, halves + nudge) - 1 for nudge in (-1e-6, 1e-6))
    return names, (values[order][lower] + values[order][upper]) / 2
