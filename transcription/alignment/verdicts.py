"""What the notes and the candidates that found no match amount to: a mistake, or a doubt.

A recording's verdicts must not blame the player for the model's errors. So a mistake needs a
strong onset, or none at all, in a place where the model seldom goes wrong.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import NDArray

from transcription.alignment.evidence import Evidence
from transcription.alignment.matching import Matches, first_come, pairs_within
from transcription.notes import within
from transcription.sources.scores import Score

PLAYED, MISSED, WRONG, ADDED, UNSURE, ORNAMENT = VERDICTS = (
    *("played", "missed", "wrong", "added", "unsure", "ornament"),
)
# The strengths from which an onset confirms a written note, and proves one that isn't written.
_FAINT_STRENGTH, _STRONG = 0.15, 0.8
_WRONG_SECS, _TOGETHER_SECS = 0.15, 0.06
# A slip is to a neighbouring key, or to the wrong octave.
_SLIPS = (1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 12, -12)
# A note can hide in the partials of another that is so many semitones away, or seem to.
_PARTIALS = (12, 19, 24, 28, -12)
_SILENT = 0.1
# The model is trusted to notice every note if it decoded this share of the matches.
_TRUSTED_SHARE = 0.93
_ORNAMENT_SEMITONES, _ORNAMENT_LEAD_SECS = range(-2, 3), 0.25
# A stretch is doubtful if, in so many chords around it, these shares of the chords and of the
# decoded notes have no match.
_AROUND_CHORDS, _LOST_SHARE, _UNEXPLAINED_SHARE = 9, 0.6, 0.5
_MARGIN_SECS = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Verdicts:
    #: For each of the `Matches`: its verdict, and the candidate that was played for it, or -1.
    of_notes: NDArray[np.str_]
    played: NDArray[np.int64]
    #: The decoded candidates, within the passages, that were played for no note; their verdicts.
    extras: NDArray[np.int64]
    of_extras: NDArray[np.str_]
    #: [stretches, 2]: where the performance is not known to follow the score.
    doubtful_secs: NDArray[np.float64]


def judge(score: Score, matches: Matches, evidence: Evidence) -> Verdicts:
    heard, strengths, found = evidence.candidates, evidence.strengths, matches.candidates
    is_spare = evidence.is_decoded & ~np.isin(np.arange(len(heard)), found)
    is_ornament = is_spare & _in_ornaments(score, matches, evidence)
    is_spare &= ~is_ornament
    is_clear = matches.is_found & evidence.is_decoded[found]
    is_trusted = is_clear.sum() >= _TRUSTED_SHARE * matches.is_found.sum()
    is_faint = matches.is_found & (strengths[found] >= _FAINT_STRENGTH)
    is_silent = evidence.sounding(matches.due_secs + _TOGETHER_SECS, matches.pitches) < _SILENT

    instead = _played_instead(
        matches, np.flatnonzero(~is_clear), evidence, np.flatnonzero(is_spare)
    )
    # The more there is of the written note, the stronger another must be to have taken its place.
    is_absent = ~is_faint & (is_trusted | is_silent)
    is_wrong = (instead >= 0) & (is_absent | (strengths[instead] >= _STRONG))
    is_wrong &= is_trusted | ~is_faint
    is_spare[instead[is_wrong]] = False
    is_right = (is_clear | is_faint) & ~is_wrong
    right = found[is_right]
    is_hidden = _is_partial(evidence, right, matches.due_secs, matches.pitches)
    is_missed = ~matches.is_found & is_silent & ~is_hidden & is_trusted
    of_notes = np.select([is_right, is_wrong, is_missed], [PLAYED, WRONG, MISSED], UNSURE)

    spans = _passage_spans(matches, evidence)
    is_inside = np.searchsorted(spans.ravel(), heard.onset_secs) % 2 == 1
    extras = np.flatnonzero((is_spare | is_ornament) & is_inside)
    is_ghost = _is_partial(evidence, right, heard.onset_secs[extras], heard.pitches[extras])
    is_added = (strengths[extras] >= _STRONG) & ~is_ghost & is_trusted
    doubtful = _doubtful(matches, heard.onset_secs[is_spare & is_inside], spans, evidence)
    if not evidence.is_exact:  # It may be talk, or another player.
        is_added &= np.searchsorted(doubtful.ravel(), heard.onset_secs[extras]) % 2 == 0
    of_extras = np.select([is_ornament[extras], is_added], [ORNAMENT, ADDED], UNSURE)
    return Verdicts(of_notes, np.where(is_wrong, instead, found), extras, of_extras, doubtful)


def _in_ornaments(score: Score, matches: Matches, evidence: Evidence) -> NDArray[np.bool_]:
    """Which candidates are close in pitch to a note with an ornament, while it lasts."""
    heard, marked = evidence.candidates, score.notes.is_ornamented[matches.notes]
    starts, ends = matches.due_secs[marked] - _ORNAMENT_LEAD_SECS, matches.due_end_secs[marked]
    result = np.zeros(len(heard), bool)
    for step in _ORNAMENT_SEMITONES if marked.any() else ():
        around = (starts + ends) / 2, matches.pitches[marked] + step, (ends - starts) / 2
        order, firsts, stops = within(heard.onset_secs, heard.pitches, *around)
        for first, stop in zip(firsts, stops, strict=True):
            result[order[first:stop]] = True
    return result


def _is_partial(
    evidence: Evidence,
    right: NDArray[np.int64],
    secs: NDArray[np.float64],
    pitches: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Whether each note shares its partials with one of the candidates `right`, struck with it."""
    if evidence.is_exact:
        return np.zeros(len(secs), bool)
    struck = evidence.candidates.onset_secs[right], evidence.candidates.pitches[right]
    found = (within(*struck, secs, pitches - step, _TOGETHER_SECS) for step in _PARTIALS)
    return np.logical_or.reduce([stop > first for _, first, stop in found])


def _played_instead(
    matches: Matches, absent: NDArray[np.int64], evidence: Evidence, suspects: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each note, the one of the `suspects` that took its place, or -1."""
    heard = evidence.candidates.select(suspects)
    due, pitches = matches.due_secs[absent], matches.pitches[absent]
    # The model itself often mistakes the octave.
    slips = [step for step in _SLIPS if evidence.is_exact or abs(step) < 12]
    pairs = (
        pairs_within(heard.onset_secs, heard.pitches, due, pitches + x, _WRONG_SECS) for x in slips
    )
    notes, choices = map(np.concatenate, zip(*pairs, strict=True))
    costs = np.abs(heard.pitches[choices] - pitches[notes])
    costs = costs + 4 * np.abs(heard.onset_secs[choices] - due[notes]) / _WRONG_SECS
    order = np.argsort(costs, kind="stable")
    return first_come(absent[notes[order]], suspects[choices[order]], len(matches.notes))


def _passage_spans(matches: Matches, evidence: Evidence) -> NDArray[np.float64]:
    """[spans, 2], in order and apart: from each passage's first onset to its last note's end."""
    onsets = np.where(
        matches.is_found, evidence.candidates.onset_secs[matches.candidates], matches.due_secs
    )
    firsts = np.unique(matches.passages, return_index=True)[1]
    starts = np.minimum.reduceat(onsets, firsts) - _MARGIN_SECS
    return _merged(np.c_[starts, np.maximum.reduceat(matches.due_end_secs, firsts) + _MARGIN_SECS])


def _doubtful(
    matches: Matches,
    spare_secs: NDArray[np.float64],
    spans: NDArray[np.float64],
    evidence: Evidence,
) -> NDArray[np.float64]:
    _, firsts, places = np.unique(matches.places, return_index=True, return_inverse=True)
    secs = np.maximum.accumulate(matches.due_secs[firsts])
    edges = np.r_[secs[0], (secs[1:] + secs[:-1]) / 2, secs[-1] + _MARGIN_SECS]
    found = np.bincount(places, matches.is_found).astype(np.float64)

    def around(counts: NDArray[np.float64] | NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.convolve(np.pad(counts, _AROUND_CHORDS // 2), np.ones(_AROUND_CHORDS), "valid")

    spare = around(np.diff(np.searchsorted(spare_secs, edges)).astype(float))
    is_doubtful = around(found == 0) > _LOST_SHARE * around(found >= 0)
    is_doubtful |= spare > _UNEXPLAINED_SHARE * (spare + around(found))
    inside = np.c_[edges[:-1] - _MARGIN_SECS, edges[1:] + _MARGIN_SECS][is_doubtful]
    outside = np.r_[0, spans.ravel(), evidence.secs].reshape(-1, 2)
    return _merged(np.r_[inside, outside].clip(0, evidence.secs))


def _merged(spans: NDArray[np.float64]) -> NDArray[np.float64]:
    """The union of [spans, 2], as spans that are in order, apart, and not empty."""
    spans = spans[spans[:, 1] > spans[:, 0]]
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    is_gap = starts[1:] > ends[:-1]
    return np.c_[starts[np.r_[True, is_gap][: len(spans)]], ends[np.r_[is_gap, True][: len(spans)]]]
