"""From the network's outputs for each note to its staff, spelling and length, and to grace notes.

The network scores each note alone. Here neighbours are made to agree, since a reader minds a
stray note more than a passage that is wrong throughout. Notes are in the order of `Chords`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model import classes
from transcription.notation.model.classes import BEAT, LENGTHS, Ints
from transcription.notation.model.decoding import Logits, log_softmax
from transcription.notation.model.features import Chords, Floats
from transcription.notation.written import LOWER, UPPER

Bools = NDArray[np.bool_]

_TRILL_GAP_SECS, _TRILL_SEMITONES = 0.2, 5
_LEAD_SECS = 0.4  # The longest that a grace note comes before the next note.
_MORDENT_SECS, _MORDENT_ROOM_SECS = 0.18, 0.15
_NEIGHBOURS = 3  # On either side, among the notes of one pitch or pitch class.
_STAFF_PULL, _STAFF_BEATS = 0.5, 1.0
_SPELLING_PULL, _SPELLING_BEATS = 1.0, 2.0
_HAND_SEMITONES, _STRETCH_COST = 14, 1.0  # For each semitone more.
_SPAN_WEIGHT = 1.0
_LEGATO_BONUS = 1.0  # For ending where the same hand plays next.


def mordents(chords: Chords) -> Ints:
    """[mordents, 3]: a note, a neighbour and the first again, struck fast and with none near them.

    Editions write these in several ways, so the network is in two minds about them.
    """
    pitches, onsets = chords.notes.pitches, chords.notes.onset_secs
    order, returns = _returns(chords)
    is_quick = returns[order[1:]] & (np.diff(onsets[order]) < _MORDENT_SECS)
    by_time, found = np.argsort(onsets), []
    times, is_alone = onsets[by_time], (chords.lowest == chords.highest)[chords.of_note]
    for first, last in zip(order[:-1][is_quick], order[1:][is_quick], strict=True):
        span = onsets[first] - _MORDENT_ROOM_SECS, onsets[last] + _MORDENT_ROOM_SECS
        near = by_time[slice(*np.searchsorted(times, span))]
        near = near[np.abs(pitches[near] - pitches[first]) <= 2]
        if len(near) == 3 and near[::2].tolist() == [first, last] and is_alone[near[1:]].all():
            found.append(near)
    return np.array(found, np.int64).reshape(-1, 3)


def grace_shares(logits: Logits, chords: Chords) -> Floats:
    """For each note, the probability that it is a grace note or belongs to a trill or a mordent."""
    shares = np.exp(log_softmax(logits["grace"])[:, 1], dtype=np.float64)
    # Ornaments take no written time, so a chord of them alone should have a gap of 0.
    doubts = np.minimum.reduceat(shares, chords.lowest) - np.exp(log_softmax(logits["gap"])[:, 0])
    doubts[0] = 0
    shares -= doubts.clip(0)[chords.of_note] / 2
    return shares * (_leads_on(chords) | _returns(chords)[1])


def with_grace_notes(chords: Chords, steps: Ints, grace: Bools) -> tuple[Ints, Bools]:
    """Each note's step, which for a grace note is that of the next main note, and the graces."""
    main = np.unique(chords.of_note[~grace])
    following = np.searchsorted(main, chords.of_note)
    grace = grace & (following < len(main))
    starts = steps[np.where(grace, np.append(main, 0)[following], chords.of_note)]
    # A trill stays in one piece while the other hand plays on.
    index = np.flatnonzero(grace)
    is_far = np.abs(np.diff(chords.notes.pitches[index])) > 4
    breaks = is_far | (np.diff(chords.notes.onset_secs[index]) > _TRILL_GAP_SECS)
    for run in np.split(index, np.flatnonzero(breaks) + 1):
        if len(run) and np.ptp(chords.notes.pitches[run]) <= _TRILL_SEMITONES:
            starts[run] = starts[run[-1]]
    return starts, grace


def staves(logits: Logits, pitches: Ints, starts: Ints, grace: Bools) -> Ints:
    """The notes at each position are split between the hands at one pitch, within their reach.

    A grace note goes with the main note that it adorns.
    """
    odds = logits["staff"][:, 1:] - logits["staff"][:, :1]
    odds = (odds + _STAFF_PULL * _from_neighbours(odds, pitches, starts / BEAT / _STAFF_BEATS))[
        :, 0
    ]
    # A grace note is struck alone.
    groups = np.where(grace, -1 - np.arange(len(grace)), starts)
    order = np.lexsort((pitches, groups))
    _, firsts, group = np.unique(groups[order], return_index=True, return_inverse=True)
    rising, index = pitches[order], np.arange(len(order))
    lasts = np.append(firsts[1:], len(order)) - 1

    def stretch(low: Ints, high: Ints) -> Floats:
        return _STRETCH_COST * np.maximum(rising[high] - rising[low] - _HAND_SEMITONES, 0)

    # The score of each note as the left hand's highest.
    totals = np.append(0, np.cumsum(odds[order], dtype=np.float64))
    scores = totals[1:] - totals[firsts[group]] - stretch(firsts[group], index)
    scores -= stretch(np.minimum(index + 1, lasts[group]), lasts[group])
    best = np.lexsort((scores, group))[lasts]
    is_lower = (index <= best[group]) & (scores[best] > -stretch(firsts, lasts))[group]
    return np.where(is_lower, LOWER, UPPER)[np.argsort(order)][_adorned(pitches, starts, grace)]


def spellings(logits: Logits, pitches: Ints, starts: Ints, keys: Ints) -> Ints:
    """Notes of one pitch class that are close in time tend to be spelled alike."""
    plain, scores = classes.plain_spellings(pitches, keys), log_softmax(logits["spelling"])
    near = _from_neighbours(np.maximum(scores, -3), plain, starts / BEAT / _SPELLING_BEATS)
    found = plain + 12 * ((scores + _SPELLING_PULL * near).argmax(axis=1) - 1)
    return np.where(np.abs((found + 1) // 7) > 2, plain, found)


def ends(
    logits: Logits, chords: Chords, starts: Ints, grace: Bools, staves: Ints, grid: Bools
) -> Ints:
    """The step at which each note ends. `grid` says for each step whether a note may end on it."""
    pitches, is_onset = chords.notes.pitches, np.zeros(len(grid), np.bool_)
    is_onset[starts] = True
    options = starts[:, None] + LENGTHS[1:]
    counts = np.cumsum(is_onset, dtype=np.int32)
    spans = counts[options - 1] - counts[starts, None] + 1
    spans = np.where(spans >= classes.MOST_SPAN, classes.MOST_SPAN, spans * is_onset[options])
    by_span = np.take_along_axis(log_softmax(logits["span"]), spans, axis=1)
    scores = logits["value"][:, 1:] + _SPAN_WEIGHT * by_span

    # One staff follows the other on a line of steps.
    places = np.where(grace, -1, starts + len(grid) * (staves == LOWER))
    struck, chord = np.unique(places, return_inverse=True)
    scores += _LEGATO_BONUS * (np.diff(struck, append=0)[chord, None] == LENGTHS[1:])
    found = starts + ~grace * LENGTHS[1:][np.where(grid[options], scores, -np.inf).argmax(axis=1)]

    # A note lasts at least as long as its trill, if that goes on into the next note.
    order, returns = _returns(chords)
    firsts = np.flatnonzero(~(returns & grace)[order])
    lasts = np.append(firsts[1:], len(order)) - 1
    is_trilled = (lasts - firsts > 1) & ~grace[order[firsts]] & _leads_on(chords)[order[lasts]]
    trilled = order[firsts[is_trilled]]
    found[trilled] = np.maximum(found[trilled], starts[order[lasts[is_trilled]]])

    # A note ends, at the latest, where its key is struck again.
    order = np.lexsort((starts, pitches))
    order = order[~grace[order]]
    again = (np.diff(pitches[order]) == 0) & (np.diff(starts[order]) > 0)
    found[order[:-1][again]] = np.minimum(found[order[:-1][again]], starts[order[1:][again]])
    return found


def _adorned(pitches: Ints, starts: Ints, grace: Bools) -> Ints:
    """For a grace note, the nearest main note at its step, if that is close. Else, itself."""
    places, main = 256 * starts + pitches, np.flatnonzero(~grace)
    main = main[np.argsort(places[main])]
    nearest = main[classes.nearest(places[main], places)]
    is_close = np.abs(places[nearest] - places) <= _TRILL_SEMITONES
    return np.where(grace & is_close, nearest, np.arange(len(grace)))


def _leads_on(chords: Chords) -> Bools:
    """Whether another chord comes soon after each note."""
    return np.diff(chords.secs, append=np.inf)[chords.of_note] < _LEAD_SECS


def _returns(chords: Chords) -> tuple[Ints, Bools]:
    """The notes in order of pitch and then time, and whether each one's key was just struck."""
    pitches, onsets = chords.notes.pitches, chords.notes.onset_secs
    order, returns = np.lexsort((onsets, pitches)), np.zeros(len(pitches), np.bool_)
    returns[order[1:]] = (np.diff(pitches[order]) == 0) & (np.diff(onsets[order]) < _LEAD_SECS)
    return order, returns


def _from_neighbours(scores: NDArray[np.floating], kinds: Ints, times: Floats) -> Floats:
    """For each note, the `scores` of others of its kind, which fade by e in each unit of time."""
    order, sums = np.lexsort((times, kinds)), np.zeros(scores.shape)
    for shift in range(1, _NEIGHBOURS + 1):
        early, late = order[:-shift], order[shift:]
        weights = np.exp(-np.abs(times[late] - times[early])) * (kinds[late] == kinds[early])
        sums[early] += weights[:, None] * scores[late]
        sums[late] += weights[:, None] * scores[early]
    return sums
