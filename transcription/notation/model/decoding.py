"""From the network's outputs for each chord to one consistent reading, by the Viterbi algorithm.

Neighbouring chords' outputs are far from independent, so costs of changes are large numbers: they
are in nats summed over chords.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model.classes import BEAT, LENGTHS, LOG_PERIODS, METRES, PHASES, Ints
from transcription.notation.model.features import Array, Floats, moving_mean
from transcription.notation.written import Metre

Logits = Mapping[str, Array]

_BLOCK = 8  # Metre, tempo and key are tracked in blocks of so many chords.
_WINDOW, _HOP = 192, 64
_PULSE_WEIGHT = 0.4  # The tempogram's share of the say on metre and period.
_FOUR_BONUS = 0.5  # Training draws 4/4 less often than it is played, by about this log ratio.
_METRE_CHANGE = 150.0
_REGROUPING_FACTOR = 4.0  # Two beats can be read as four, so a change between them costs more.
_KEY_CHANGE = 100.0
_HOME_KEY_BONUS, _DOMINANT_COST = 1.5, 1.0  # For each chord.
_ENDING_CHORDS = 32
_PLAINNESS = 6.0  # Favours 4/4 and few sharps or flats, where a few notes say little.
_TEMPO_CHANGE = 25.0  # For each of `LOG_PERIODS` that is passed.
_OCTAVE_COST, _OCTAVE_WIDTH = 1.5, 0.15  # For each chord; in log period.
_IRREGULAR_BAR = 16.0
_BEAT_WEIGHT, _PHASE_WEIGHT = 0.35, 0.7
_RUBATO_CHORDS, _FREE_RUBATO = 64, 0.15
_STRICT_SHARE = 0.1  # Of `_BEAT_WEIGHT`, where there is no rubato.
_UPBEAT_COST = 2.0
_BARS_PER_SLIP = 16
_MOST_HURRY = 1.1, 1.6  # How much faster than the tempo is free, in strict time and in rubato.
_HURRY_COST = 25.0  # For the log of more.
_GAPS_TRIED = 12
_LONGEST_REST_BARS = 32
_IMPOSSIBLE = -1e4
_COMMON_TIME = METRES.index((4, False))


class Section(NamedTuple):
    """A run of `chords` in one metre. It shares its last chord, a downbeat, with the next one."""

    chords: slice
    metre: Metre
    #: Those that a note may start or end on.
    phases: Ints


class Rhythm(NamedTuple):
    """Each chord's position, and the bar lines from 0 until one after the last chord, in steps."""

    steps: Ints
    bar_lines: list[int]


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def cheapest_path(costs: Floats, changes: Floats) -> list[int]:
    """The state at each step that gives the least total cost, by the Viterbi algorithm.

    Args:
        costs: [steps, states]: the cost of being in each state.
        changes: [steps, states, states]: the cost of coming from one state to another.
    """
    totals, choices = costs[0], []
    for cost, change in zip(costs[1:], changes[1:], strict=True):
        options = totals[:, None] + change
        choices.append(options.argmin(0))
        totals = options.min(0) + cost
    path = [int(totals.argmin())]
    for choice in reversed(choices):
        path.append(int(choice[path[-1]]))
    return path[::-1]


def windows(count: int) -> list[slice]:
    """Where tempograms are taken among `count` chords: around each run of `_HOP` of them."""
    starts = np.arange(0, count, _HOP) - (_WINDOW - _HOP) // 2
    return [slice(x, x + _WINDOW) for x in starts.clip(0, max(count - _WINDOW, 0)).tolist()]


def metres_and_periods(logits: Logits, metre: int | None, costs: Floats) -> tuple[Ints, Floats]:
    """Each chord's index of `METRES` and log period.

    `metre` is the user's, and `costs` [chords, metres, periods] stand for their other hints.
    """
    count, bins = len(logits["metre"]), np.arange(len(LOG_PERIODS))
    read = log_softmax(logits["period"].reshape(count, len(METRES), -1))
    read += log_softmax(logits["metre"])[:, :, None]
    pulse = logits["pulse"][np.arange(count) // _HOP]
    joint = (1 - _PULSE_WEIGHT) * read + _PULSE_WEIGHT * pulse
    joint -= costs
    joint[:, _COMMON_TIME] += _FOUR_BONUS
    if metre is None:
        shares = np.exp(log_softmax(joint.reshape(count, -1))).reshape(joint.shape).sum(axis=2)
        scores = np.log(shares + 0.02)
        scores[0, _COMMON_TIME] += _PLAINNESS
        metres = _track(scores, _metre_changes())
    else:
        metres = np.full(count, metre)
    periods = np.exp(log_softmax(joint[np.arange(count), metres])) + 1e-3
    path = _tempo_path(np.log(periods))
    near = periods * (np.abs(bins - path[:, None]) <= 2)
    return metres, moving_mean(near @ LOG_PERIODS / near.sum(axis=1), _BLOCK)


def key_signatures(logits: Logits) -> Ints:
    """Each chord's. Of six sharps and six flats, it has what is nearer the rest of the piece."""
    scores = np.log(np.exp(log_softmax(logits["key"])) + 0.01)
    scores[0] -= _PLAINNESS / 2 * np.minimum(np.arange(12), 12 - np.arange(12))
    # A piece starts and ends in its home key, and keeps that signature through most modulations.
    ends = np.concatenate([scores[:_ENDING_CHORDS], scores[-_ENDING_CHORDS:]])
    home = (scores.mean(axis=0) + 0.5 * ends.mean(axis=0)).argmax()
    scores[:, home] += _HOME_KEY_BONUS
    scores[:, (home + 1) % 12] -= _DOMINANT_COST
    keys = (_track(scores, _KEY_CHANGE * (1 - np.eye(12))) + 5) % 12 - 5
    return np.where((keys == 6) & (keys[keys != 6].sum() <= 0), -6, keys)


def sections(logits: Logits, metres: Ints) -> list[tuple[slice, int]]:
    """The runs of chords in one of `metres`, each of which ends on the next one's downbeat."""
    downbeats = log_softmax(logits["phase"])[:, 0] + log_softmax(logits["beat"])[:, 0]
    changes: list[int] = (np.flatnonzero(np.diff(metres)) + 1).tolist()
    edges = [0]
    for change in changes:
        first = max(change - _BLOCK, edges[-1])
        edges.append(first + int(downbeats[first : change + _BLOCK].argmax()))
    pairs = itertools.pairwise([*edges, len(metres) - 1])
    return [
        (slice(first, last + 1), int(metres[change]))
        for (first, last), change in zip(pairs, [0, *changes], strict=True)
    ]


def slips_often(logits: Logits, section: Section, found: Rhythm) -> bool:
    """Whether bars of four fit only with halves added or left out, so that two is the metre."""
    added = np.diff(found.steps) - LENGTHS[logits["gap"][section.chords][1:].argmax(axis=1)]
    bars = np.diff(found.bar_lines)
    slips = np.abs(added).sum(where=np.isin(np.abs(added), [BEAT, 2 * BEAT])) / (2 * BEAT)
    slips += np.sum(bars % (4 * BEAT) == 2 * BEAT)
    return bool(slips * _BARS_PER_SLIP >= len(bars))


def haste(played_beats: Floats) -> Floats:
    """[chords, `LENGTHS`]: the log of how much faster than the tempo each length was played."""
    return np.log((LENGTHS / BEAT + 0.15) / (played_beats[:, None] + 0.15))


def rhythm(
    logits: Logits,
    section: Section,
    is_ornament: Floats,
    played_beats: Floats,
    *,
    is_regular: bool,
) -> Rhythm:
    """The likeliest places in the bar for a section's chords.

    Args:
        logits: For the whole piece.
        section: The chords to place.
        is_ornament: For each chord, the probability that it is only grace notes.
        played_beats: The time since the written chord before, in periods.
        is_regular: Whether every bar must have the section's metre.
    """
    chords, beats, phases = section.chords, section.metre.beats, section.phases
    bar, places = beats * BEAT, (BEAT * np.arange(beats)[:, None] + phases).ravel()
    gap_scores = log_softmax(logits["gap"][chords])
    freedom = np.minimum(_rubato(gap_scores, played_beats[chords]) / _FREE_RUBATO, 1)[:, None]
    scores = _place_scores(logits, section, freedom)
    scores *= 1 - is_ornament[chords, None]
    scores[0, 1:] += _IMPOSSIBLE if chords.start else -_UPBEAT_COST
    scores[-1, 1:] += _IMPOSSIBLE * (chords.stop < len(is_ornament))

    # For each gap and place, the place before it. One more state, never reached, stands for none.
    states = np.full(bar, len(places))
    states[places] = np.arange(len(places))
    origins = states[(places - LENGTHS[:, None]) % bar]
    # A player may wait as long as they like, but can't play a long gap in no time.
    hurry = haste(played_beats[chords]) - np.log(np.interp(freedom, [0, 1], _MOST_HURRY))
    gap_scores -= _HURRY_COST * np.maximum(hurry, 0)
    gap_scores[:, (origins == len(places)).all(axis=1)] = _IMPOSSIBLE
    # After a long rest the music may go on anywhere in the bar.
    is_long = gap_scores.argmax(axis=1) == len(LENGTHS) - 1
    gaps = np.argpartition(-gap_scores, _GAPS_TRIED, axis=1)[:, :_GAPS_TRIED]
    gap_scores = np.take_along_axis(gap_scores, gaps, axis=1)[:, :, None]
    # The beats may be renumbered after a chord on a beat, which makes its bar longer or shorter.
    may_renumber = (logits["phase"][chords].argmax(axis=1) == 0) & (not is_regular)

    count, on_beats = len(scores), slice(0, len(places), len(phases))
    totals = np.full((count, len(places) + 1), -np.inf)
    totals[0, :-1] = scores[0]
    renumbered = totals[:, on_beats].copy()
    for i, (jumps, renumbers) in enumerate(zip(is_long[1:], may_renumber, strict=False), 1):
        before = totals[i - 1]
        if renumbers:
            renumbered[i - 1] = kept = before[on_beats]
            np.maximum(kept, kept.max() - _IRREGULAR_BAR, out=kept)
        best = before.max() if jumps else (before[origins[gaps[i]]] + gap_scores[i]).max(axis=0)
        totals[i, :-1] = np.maximum(best, before.max() + _IMPOSSIBLE) + scores[i]

    state = int(totals[-1].argmax())
    moves = []
    for i in range(count - 1, 0, -1):
        sources = origins[gaps[i], state]
        options = totals[i - 1, sources] + gap_scores[i, :, 0]
        choice, place = options.argmax(), places[state]
        state, gap = sources[choice], LENGTHS[gaps[i, choice]]
        if is_long[i] or options[choice] < totals[i - 1].max() + _IMPOSSIBLE:
            state = totals[i - 1].argmax()
            gap = (place - places[state]) % bar
            bars = round((played_beats[chords.start + i] * BEAT - gap) / bar)
            gap += bar * min(max(bars, int(gap == 0)), _LONGEST_REST_BARS)
        moves.append((int(places[state]), int(gap)))
        beat, phase = divmod(state, len(phases))
        if may_renumber[i - 1] and not phase and renumbered[i - 1, beat] < totals[i - 1, state]:
            state = renumbered[i - 1].argmax() * len(phases)

    steps, bar_lines = [int(places[state])], [0]
    for place, gap in reversed(moves):
        bar_lines += range(steps[-1] - place + bar, steps[-1] + gap + 1, bar)
        steps.append(steps[-1] + gap)
    bar_lines.append(bar_lines[-1] + bar * ((steps[-1] - bar_lines[-1]) // bar + 1))
    return Rhythm(np.array(steps), bar_lines)


def _metre_changes() -> Floats:
    """[metres, metres]: the cost of going from one to another."""
    beats, is_compound = np.transpose(METRES)
    regroups = (beats[:, None] * beats == 2 * 4) & (is_compound[:, None] == is_compound)
    return _METRE_CHANGE * np.where(regroups, _REGROUPING_FACTOR, 1 - np.eye(len(METRES)))


def _tempo_path(scores: Floats) -> Ints:
    """Each chord's index of `LOG_PERIODS`.

    A passage at just half or twice the main tempo is more often the same tempo in other values.
    """
    bins = np.arange(len(LOG_PERIODS))
    changes = _TEMPO_CHANGE * np.abs(bins[:, None] - bins)
    main = LOG_PERIODS[np.bincount(_track(scores, changes)).argmax()]
    is_octave = np.abs(np.abs(LOG_PERIODS - main) - np.log(2)) < _OCTAVE_WIDTH
    return _track(scores - _OCTAVE_COST * is_octave, changes)


def _rubato(gap_scores: Array, played_beats: Floats) -> Floats:
    """Around each chord, how far gaps are played from their likeliest lengths, as a log ratio."""
    errors = np.log((played_beats + 0.25) / (LENGTHS[gap_scores.argmax(axis=1)] / BEAT + 0.25))
    return moving_mean(np.minimum(np.abs(errors), 0.3), _RUBATO_CHORDS)


def _place_scores(logits: Logits, section: Section, freedom: Floats) -> Floats:
    """[chords, beats * phases].

    In strict time no beat is miscounted, so it takes more misplaced accents to move the bar lines.
    """
    beats = section.metre.beats
    phases = log_softmax(logits["phase"][section.chords])[
        :, np.searchsorted(PHASES, section.phases)
    ]
    shares = np.exp(log_softmax(logits["beat"][section.chords]))
    if beats == 2:  # The network may have been told of four.
        shares = shares[:, :2] + shares[:, 2:4]
    elif (beats, section.metre.compound) not in METRES:
        others = np.repeat((1 - shares[:, :1]) / 3, beats - 1, axis=1)
        shares = np.column_stack([shares[:, 0], np.maximum(others, 0)])
    weights = _BEAT_WEIGHT * np.maximum(freedom, _STRICT_SHARE)[:, None]
    scores = weights * np.log(shares[:, :beats, None] + 0.01) + _PHASE_WEIGHT * phases[:, None]
    return scores.reshape(len(scores), -1)


def _track(scores: NDArray[np.floating], costs: Floats) -> Ints:
    """The best class for each row of `scores`, where going from one to another has `costs`."""
    totals = np.add.reduceat(scores, np.arange(0, len(scores), _BLOCK), dtype=np.float64)
    path = cheapest_path(-totals, np.broadcast_to(costs, (len(totals), *costs.shape)))
    return np.repeat(path, _BLOCK)[: len(scores)]
