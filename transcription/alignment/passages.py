"""Which stretches of a score a performance plays, and roughly when: a Viterbi beam search.

A *chord* is the notes that a score starts together, and an *event* the same for a performance. A
hypothesis is at one chord, and has a tempo of its own. At each event it stays or moves on, and
gains for the chord's notes that are there. It pays for those that aren't, for notes that it doesn't
explain, for chords that it skips and for a rhythm that doesn't fit its tempo. It may take a written
repeat for nothing, and go anywhere else at a price. Values are in notes: a right one adds 1.

A *passage* is a run of chords played in their printed order. Each jump starts a new one.
"""

from __future__ import annotations

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.alignment.evidence import Evidence
from transcription.sources.scores import Score

_CHORD_SECS, _EVENT_SECS = 0.02, 0.04
# A chord's notes may be spread in time. Those of other events count for less, up to this far.
_SPREAD_SECS = 0.25
_MOST_CHORD_NOTES = 12
_NO_PITCH = 128
_MOST_STEPS = 5
_EXTRA, _MISSING, _SKIP = 0.4, 0.35, 0.3
_FAINT = _EXTRA / 4
_RHYTHM, _MOST_FOR_WAITING, _RHYTHM_SLACK_SECS = 1.2, 1.3, 0.03
_TEMPO_RATE, _MOST_TEMPO_CHANGE = 0.3, 0.7
# A player who starts again has usually stopped first.
_JUMP, _JUMP_AFTER_PAUSE, _PAUSE_SECS = 10.0, 4.0, 0.8
# Of places that fit alike, the nearest is taken.
_FOR_DISTANCE = 0.1
_BEAM = 300
# So many chords at the edge of a passage may be missing without it being an excerpt.
_EDGE_CHORDS = 3
# A passage that goes on within so many chords of where another stopped is the same one.
_GAP_CHORDS = 12
# Notes that fit elsewhere, in the midst of a passage, are an ornament if they gain less than this.
_LEAST_DETOUR = 40
_MOST_SEMITONES, _TRIED_SHIFTS, _TRIED_NOTES = 24, 5, 150
_STEP, _WRITTEN_JUMP, _FREE_JUMP = range(3)


class Chords:
    """A score's chords, without its grace notes, and the moves between them."""

    def __init__(self, score: Score) -> None:
        notes = score.notes
        main = np.flatnonzero(~notes.is_grace)
        firsts = _group_starts(notes.secs[main], _CHORD_SECS)
        self.secs = notes.secs[main[firsts]]
        count = len(firsts)
        #: Each note's chord.
        self.of_notes = (np.searchsorted(self.secs, notes.secs, "right") - 1).clip(0)
        chords, pitches = np.divmod(np.unique((self.of_notes * 128 + notes.pitches)[main]), 128)
        ranks = np.arange(len(chords)) - np.searchsorted(chords, chords)
        fits = ranks < _MOST_CHORD_NOTES
        # One more chord, which matches nothing, is where moves past the end lead.
        self.pitches = np.full((count + 1, ranks[fits].max() + 1), _NO_PITCH)
        self.pitches[chords[fits], ranks[fits]] = pitches[fits]
        self.missing = _MISSING * (self.pitches != _NO_PITCH).sum(axis=1)

        bar_secs = score.bar_lines()[0]
        bar_chords = np.searchsorted(self.secs, bar_secs - 1e-6)
        #: The chords that a passage may well start at, and those that it may stop before.
        self.starts = np.unique([0, *(bar_chords[to] for _, to in score.jumps)])
        self.stops = np.unique([count, *(bar_chords[bar + 1] for bar, _ in score.jumps)])
        leaps: dict[int, list[tuple[int, float, int]]] = {}
        for (bar, to), before, after in itertools.product(score.jumps, range(2), range(2)):
            a, b = bar_chords[bar + 1] - 1 - before, bar_chords[to] + after
            if a >= 0 and b < count:
                gap = bar_secs[bar + 1] - self.secs[a] + self.secs[b] - bar_secs[to]
                leaps.setdefault(a, []).append((b, gap, before + after))
        width = _MOST_STEPS + min(max(map(len, leaps.values()), default=0), 8)
        #: [chords, moves]: where each move leads, its written length, and its price.
        self.moves = np.minimum(np.arange(count)[:, None] + np.arange(1, width + 1), count)
        self.moves[:, _MOST_STEPS:] = count
        self.gaps = np.r_[self.secs, self.secs[-1] + 1][self.moves] - self.secs[:, None]
        self.prices = _SKIP * np.arange(width) + self.missing[self.moves]
        for a, found in leaps.items():
            for move, (b, gap, skipped) in zip(range(_MOST_STEPS, width), found, strict=False):
                self.moves[a, move], self.gaps[a, move] = b, max(gap, _CHORD_SECS)
                self.prices[a, move] = _SKIP * (skipped + 0.1) + self.missing[b]


class Passage(NamedTuple):
    """Chords `first` up to `stop`, of which `chords` were found, at the times `secs`."""

    first: int
    stop: int
    chords: NDArray[np.int64]
    secs: NDArray[np.float64]
    #: What the path gains in it.
    gain: float


def find_passages(chords: Chords, evidence: Evidence, semitones: int) -> list[Passage]:
    """In order of time, for a performance that is `semitones` above the score."""
    notes = evidence.candidates
    path = _best_path(chords, notes.onset_secs, notes.pitches - semitones, evidence.strengths)
    starts = np.flatnonzero(path.kinds != _STEP)
    passages: list[Passage] = []
    for start, stop in itertools.pairwise([*starts, len(path.kinds)]):
        found, gain = path.chords[start:stop], path.values[stop - 1] - path.values[start] + 1
        new = Passage(int(found[0]), int(found[-1]) + 1, found, path.secs[start:stop], gain)
        is_free = path.kinds[start] == _FREE_JUMP
        if is_free and len(passages) == 1 and len(passages[0].chords) < _EDGE_CHORDS:
            passages.pop()  # A first passage pays for no jump, so this may be chance.
        if len(passages) > 1 and passages[-1].gain < _LEAST_DETOUR and _goes_on(passages[-2], new):
            is_repeat = passages[-2].stop - _GAP_CHORDS <= passages[-1].stop <= new.first + 1
            if not is_repeat:
                passages.pop()
        if passages and is_free and _goes_on(passages[-1], new):
            old = passages.pop()
            joined = np.r_[old.chords, new.chords], np.r_[old.secs, new.secs]
            new = Passage(old.first, new.stop, *joined, old.gain + gain)
        passages.append(new)
    return [_to_its_edges(passage, chords) for passage in passages]


def _goes_on(before: Passage, after: Passage) -> bool:
    return 0 <= after.first - before.stop <= _GAP_CHORDS


def _to_its_edges(passage: Passage, chords: Chords) -> Passage:
    first = int(chords.starts[chords.starts <= passage.first][-1])
    stop = int(chords.stops[chords.stops >= passage.stop][0])
    return passage._replace(
        first=first if passage.first - first <= _EDGE_CHORDS else passage.first,
        stop=stop if stop - passage.stop <= _EDGE_CHORDS else passage.stop,
    )


def likeliest_transposition(chords: Chords, evidence: Evidence) -> tuple[int, float]:
    """In semitones, and its gain in two short stretches, which try the shifts that suit them."""
    notes, written = evidence.candidates, chords.pitches[chords.pitches != _NO_PITCH]
    decoded = np.flatnonzero(evidence.is_decoded)
    size = max(min(_TRIED_NOTES, len(decoded), len(written)), 1)
    windows = [written[at : at + size] for at in range(0, len(written), size // 2 + 1)]
    roots = np.sqrt([np.bincount(window, minlength=128) for window in windows])
    shifts = np.arange(-_MOST_SEMITONES, _MOST_SEMITONES + 1)
    gains = np.zeros(len(shifts))
    for start in {(len(decoded) - size) * third // 3 for third in (1, 2)}:
        some = decoded[start : start + size]
        secs, pitches = notes.onset_secs[some], notes.pitches[some]
        heard = np.sqrt(np.bincount(pitches, minlength=128))
        overlaps = (roots @ np.stack([np.roll(heard, -x) for x in shifts], 1)).max(axis=0)
        for at in np.argsort(-overlaps, kind="stable")[:_TRIED_SHIFTS]:
            path = _best_path(chords, secs, pitches - shifts[at], evidence.strengths[some])
            gains[at] += path.values.max(initial=0)
    return int(shifts[gains.argmax()]) if gains.any() else 0, float(gains.max())


@dataclasses.dataclass(frozen=True)
class _Path:
    """An entry for each event at which the best hypothesis moved."""

    chords: NDArray[np.int64]
    secs: NDArray[np.float64]
    values: NDArray[np.float64]
    kinds: NDArray[np.int64]


# The rows of the array of hypotheses: each one's chord, its value, when it got there, its tempo as
# seconds for each written second, the number of intervals which that rests on, and its last move.
_CHORD, _VALUE, _SINCE, _PACE, _COUNT, _NODE = range(6)


def _best_path(
    chords: Chords,
    secs: NDArray[np.float64],
    pitches: NDArray[np.int64],
    strengths: NDArray[np.float64],
) -> _Path:
    is_in_range = (pitches >= 0) & (pitches < _NO_PITCH)
    events = _events(secs[is_in_range], pitches[is_in_range], strengths[is_in_range])
    beam = np.zeros((6, 0))
    # The best path so far may have left the score, which costs nothing.
    best = np.array([0, 0, 0, 0, 0, -1.0])
    # For each event, the moves that were kept: their chords, values, earlier nodes and kinds.
    nodes: list[NDArray[np.float32]] = []
    parents: list[NDArray[np.int32]] = []
    count = 0
    for now, rewards, refunds, extra, pause_secs in zip(*events, strict=True):
        beam[_VALUE] -= extra
        at = beam[_CHORD].astype(np.int64)
        moved, kinds = _moved(chords, beam, at, now, rewards + refunds)
        lateness = np.minimum((now - beam[_SINCE]) / _SPREAD_SECS, 1)
        beam[_VALUE] += (1 - lateness) * rewards[chords.pitches[at]].sum(axis=1)
        leading = max(moved[_VALUE].max(initial=-np.inf), beam[_VALUE].max(initial=-np.inf))
        # While the best path explains what comes, jumps are worth their time only after a pause.
        is_lost, has_paused = leading < best[_VALUE] + extra / 2, pause_secs > _PAUSE_SECS
        if extra > _FAINT and (is_lost or has_paused):
            jump = _JUMP_AFTER_PAUSE if is_lost and has_paused else _JUMP
            born = _born(chords, now, rewards + refunds, best, jump)
            born[_VALUE] -= extra
            moved = np.concatenate([moved, born], axis=1)
            kinds = np.concatenate([kinds, np.full(born.shape[1], _FREE_JUMP)])
        stayed, beam = beam.shape[1], np.concatenate([beam, moved], axis=1)
        order = np.argsort(-beam[_VALUE], kind="stable")
        order = order[beam[_VALUE, order] > best[_VALUE] - _JUMP - 1]
        order = order[np.sort(np.unique(beam[_CHORD, order], return_index=True)[1])[:_BEAM]]
        beam, is_new = beam[:, order], order >= stayed
        new = beam[:, is_new]
        nodes.append(np.array([new[_CHORD], new[_VALUE], kinds[order[is_new] - stayed]], "f4"))
        parents.append(new[_NODE].astype(np.int32))
        beam[_NODE, is_new] = np.arange(count, count := count + new.shape[1])
        if len(order) and beam[_VALUE, 0] > best[_VALUE]:
            best = beam[:, 0].copy()

    path, earlier = [], np.concatenate([np.zeros(0, np.int32), *parents])
    node = int(best[_NODE])
    while node >= 0:
        path.append(node)
        node = earlier[node]
    path.reverse()
    found, values, kinds = np.concatenate([np.zeros((3, 0), "f4"), *nodes], axis=1)[:, path]
    at = np.searchsorted(np.cumsum([len(x) for x in parents]), path, "right")
    return _Path(found.astype(np.int64), events.secs[at], values.astype(float), kinds.astype(int))


def _moved(
    chords: Chords,
    beam: NDArray[np.float64],
    at: NDArray[np.int64],
    now: float,
    rewards: NDArray[np.float32],
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The hypotheses that move on to a chord which has a note of this event, and how they do."""
    gains = rewards[chords.pitches[chords.moves[at]]].sum(axis=2)
    which, move = (gains > _MISSING).nonzero()
    at, moved = at[which], beam[:, which]
    gaps, elapsed = chords.gaps[at, move], now - moved[_SINCE]
    surprise = np.log((elapsed + _RHYTHM_SLACK_SECS) / (gaps * moved[_PACE] + _RHYTHM_SLACK_SECS))
    rate = np.maximum(1 / (moved[_COUNT] + 1), _TEMPO_RATE)
    rhythm = np.abs(np.minimum(_RHYTHM * surprise, _MOST_FOR_WAITING))
    trust = (1 - rate) / (1 - _TEMPO_RATE)
    moved[_VALUE] += gains[which, move] - chords.prices[at, move] - trust * rhythm
    most = _MOST_TEMPO_CHANGE / (trust + 0.1)
    moved[_PACE] *= np.exp(rate * np.maximum(np.minimum(surprise, most), -most))
    moved[_CHORD], moved[_SINCE] = chords.moves[at, move], now
    moved[_COUNT] += 1
    return moved, np.where(move < _MOST_STEPS, _STEP, _WRITTEN_JUMP)


def _born(
    chords: Chords, now: float, rewards: NDArray[np.float32], best: NDArray[np.float64], jump: float
) -> NDArray[np.float64]:
    """The hypotheses that jump from the best path to any chord that fits this event."""
    gains = rewards[chords.pitches].sum(axis=1) - chords.missing
    at = np.flatnonzero(gains > 0)
    born = np.tile(np.array([[0], [best[_VALUE]], [now], [1], [0], [best[_NODE]]]), len(at))
    # The start of the score is the likeliest place to go to, the more so for a first passage.
    start_price = 0 if best[_NODE] < 0 else 0.75 * jump
    born[_CHORD] = at
    born[_VALUE] += gains[at] - np.minimum(start_price + _SKIP * at, jump)
    born[_VALUE] -= _FOR_DISTANCE * np.log1p(np.abs(at - best[_CHORD]))
    return born


class _Events(NamedTuple):
    secs: NDArray[np.float64]
    #: [events, 129]: what a chord gains for having each pitch. `_NO_PITCH` gains nothing.
    rewards: NDArray[np.float32]
    #: The same for what it is spared of `_MISSING`, for which notes of nearby events count too.
    refunds: NDArray[np.float32]
    #: What it costs to explain none of it.
    extra: NDArray[np.float64]
    #: The time since the last event that was more than faint.
    pause_secs: NDArray[np.float64]


def _events(
    secs: NDArray[np.float64], pitches: NDArray[np.int64], strengths: NDArray[np.float64]
) -> _Events:
    firsts = _group_starts(secs, _EVENT_SECS)
    own = np.searchsorted(firsts, np.arange(len(secs)), "right") - 1
    event_secs = np.bincount(own, secs * strengths) / np.bincount(own, strengths)
    # A faint onset is worth more to a chord that expects it than it costs one that doesn't.
    values = np.sqrt(strengths)
    rewards, refunds = np.zeros((2, len(firsts), _NO_PITCH + 1), np.float32)
    np.maximum.at(rewards, (own, pitches), (1 + _EXTRA) * values)
    for lag in range(-2, 3):
        event = (own + lag).clip(0, len(firsts) - 1)
        share = np.maximum(1 - np.abs(secs - event_secs[event]) / _SPREAD_SECS, 0) if lag else 1
        np.maximum.at(refunds, (event, pitches), _MISSING * values * share)
    extra = np.bincount(own, _EXTRA * strengths**2).astype(np.float64)
    loud_secs = np.maximum.accumulate(np.where(extra > _FAINT, event_secs, -np.inf))
    return _Events(event_secs, rewards, refunds, extra, event_secs - np.r_[-np.inf, loud_secs][:-1])


def _group_starts(secs: NDArray[np.float64], span_secs: float) -> NDArray[np.int64]:
    """The indices at which groups of sorted times start, if none may be longer than the span."""
    following, starts, at = np.searchsorted(secs, secs + span_secs, "right").tolist(), [], 0
    while at < len(secs):
        starts.append(at)
        at = following[at]
    return np.array(starts, np.int64)
