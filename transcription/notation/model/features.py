"""The network's input: notes grouped into chords, and numbers that describe both.

A *chord* is notes that were struck at about one time, or a single note. A spread chord may be
several, which the network joins by giving them a gap of 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model.classes import LOG_PERIODS, METRES, Ints, nearest
from transcription.notes import Notes

Floats = NDArray[np.float64]
Array = NDArray[np.float32]

NOTE_WIDTH, CHORD_WIDTH = 64, 140
#: A tempogram has two rows for each of `LOG_PERIODS`.
TEMPOGRAM_SHAPE = 2 * len(LOG_PERIODS), 144
# Its lags, like semitones, are 12 to the octave. These are a period's fractions and multiples.
_MULTIPLES = np.array([-31, -24, -19, -12, -7, -5, 0, 7, 12, 19, 24, 28, 31, 36, 43])
_PAIRED = np.arange(1, 49)
_SHORTEST_SECS = 0.015
# A pattern that repeats after so many chords shows how fast notes are grouped.
_LAGS = np.array([1, 2, 3, 4, 6, 8, 9, 12, 16])
_GAP_SECS = np.log(0.03) + 0.6 * np.arange(8)
_GAP_RATIOS = np.log([1 / 5, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3, 5])
_GAP_BEATS = np.log([1 / 16, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2, 3, 4])
_REGISTERS = np.arange(36.0, 90, 8)
_USUAL_PERIOD_SECS = 0.7
_RUN_SECS = 0.025


@dataclass(frozen=True, eq=False)
class Chords:
    """`notes` in order of chord and then of pitch.

    Attributes:
        order: For each of `notes`, its index among those that were given.
        of_note: The chord of each note.
        lowest: The first note of each chord.
        highest: Its last.
        secs: Its mean onset.
    """

    notes: Notes
    order: Ints
    of_note: Ints
    lowest: Ints
    highest: Ints
    secs: Floats

    def __len__(self) -> int:
        return len(self.secs)


class Known(NamedTuple):
    """What the network is told of each chord. It finds whatever is `None`.

    `metres` are indices of `METRES`, and come with `log_periods`.
    """

    metres: Ints | None = None
    log_periods: Floats | None = None
    keys: Ints | None = None


def group(notes: Notes) -> Chords:
    """Groups one note or more. The faster the playing, the closer a chord's notes must be."""
    by_time = np.argsort(notes.onset_secs, kind="stable")
    onsets = notes.onset_secs[by_time]
    gaps = np.minimum(np.diff(onsets, prepend=onsets[0]), 0.4)
    usual_gaps = moving_mean(gaps**2, 8) / (moving_mean(gaps, 8) + 1e-6)
    limits = np.clip(0.28 * usual_gaps, 0.024, 0.055)
    starts, first = [], -np.inf
    struck: dict[int, float] = {}  # The onsets of the current chord, by pitch.
    columns = onsets, notes.pitches[by_time], gaps, limits
    for onset, pitch, gap, limit in zip(*(x.tolist() for x in columns), strict=True):
        # A hand strikes neighbouring keys together, so a second that is late belongs to a run.
        is_run = any(abs(pitch - x) <= 2 and onset - at > _RUN_SECS for x, at in struck.items())
        starts.append(gap > limit or onset - first > 1.7 * limit or is_run)
        if starts[-1]:
            first, struck = onset, {}
        struck[pitch] = onset
    of_note, lowest = np.cumsum(starts) - 1, np.flatnonzero(starts)
    highest = np.append(lowest[1:], len(notes)) - 1
    order = by_time[np.lexsort((notes.pitches[by_time], of_note))]
    secs = np.add.reduceat(onsets, lowest) / (highest - lowest + 1)
    return Chords(notes.select(order), order, of_note, lowest, highest, secs)


def moving_mean(values: NDArray[np.generic], reach: int) -> Floats:
    """The mean of each row with those up to `reach` before and after it."""
    return _mean_between(values, -reach, reach + 1)


class Features:
    """The input for `chords`. What does not depend on `Known` is computed once.

    `opens` and `closes` say whether the chords begin and end a piece.
    """

    def __init__(self, chords: Chords, opens: bool = True, closes: bool = True) -> None:
        self._chords, notes = chords, chords.notes
        self._durations = np.clip(notes.offset_secs - notes.onset_secs, _SHORTEST_SECS, 8)
        gaps = np.clip(np.diff(chords.secs), _SHORTEST_SECS, 8)
        self._before = np.append(1, gaps)
        self._after = np.append(gaps, self._durations[-1])
        self._longest = np.maximum.reduceat(self._durations, chords.lowest)
        velocities = notes.velocities.astype(np.float64)
        self._accents = (velocities - moving_mean(velocities, 12)) / 12
        self._levels = (velocities - velocities.mean()) / 20
        self._classes = np.maximum.reduceat(_one_hot(notes.pitches % 12, 12), chords.lowest)
        sides = ((_mean_between(self._classes, *x) for x in ((-n, 0), (0, n))) for n in (2, 4, 10))
        self._changes = _columns(*(_harmonic_change(*pair) for pair in sides))
        self._of_notes = self._describe_notes()
        self._of_chords = self._describe_chords(opens, closes)

    def inputs(self, known: Known) -> dict[str, Array]:
        """`notes` is [notes, NOTE_WIDTH], and `chords` [chords, CHORD_WIDTH]."""
        chords = self._chords
        degrees = np.zeros((len(chords.notes), 12), np.float32)
        if known.keys is not None:
            degrees = _one_hot((7 * chords.notes.pitches - known.keys[chords.of_note]) % 12, 12)
        lengths: Array = np.zeros((len(chords.notes), 2), np.float32)
        rhythm: Array = np.zeros((len(chords), 39), np.float32)
        periods = np.full(len(chords), _USUAL_PERIOD_SECS)
        if known.metres is not None and known.log_periods is not None:
            periods = np.exp(known.log_periods)
            held = self._durations / periods[chords.of_note]
            lengths = _columns(np.log(held) / 2 + 0.5, np.minimum(held, 4) / 2)
            before, after = self._before / periods, self._after / periods
            rhythm = _columns(
                _one_hot(known.metres, len(METRES)),
                known.log_periods + 0.5,
                *(_soft_bins(np.log(gaps), _GAP_BEATS) for gaps in (before, after)),
                *(np.minimum(gaps, 3) for gaps in (before, after, self._longest / periods)),
                *(np.minimum(gaps, 0.5) * 3 for gaps in (before, after)),
            )
        harmony = np.maximum.reduceat(degrees, chords.lowest)
        return {
            "notes": _columns(self._of_notes, degrees, lengths),
            "chords": _columns(self._of_chords, harmony, rhythm, self._harmonic_rhythm(periods)),
        }

    def tempograms(self, windows: Sequence[slice]) -> Array:
        """[windows, *TEMPOGRAM_SHAPE]: how alike chords are that lie so many periods apart."""
        chords, pitches = self._chords, self._chords.notes.pitches
        bass, treble = pitches[chords.lowest], pitches[chords.highest]
        traits = _columns(
            np.tanh((bass - moving_mean(bass, 4)) / 6),
            np.tanh(np.diff(treble, prepend=treble[0]) / 4),
            np.log(chords.highest - chords.lowest + 1),
            *(np.log(self._longest), np.log(self._after), self._changes[:, 1]),
            np.maximum.reduceat(self._accents, chords.lowest),
        )
        traits -= moving_mean(traits, 16)
        traits /= traits.std(axis=0) + 0.1
        later = np.arange(len(chords))[:, None] + _PAIRED
        is_pair, later = later < len(chords), np.minimum(later, len(chords) - 1)
        lags = np.log(np.maximum(chords.secs[later] - chords.secs[:, None], 1e-3))
        rows = np.arange(TEMPOGRAM_SHAPE[0])[:, None] + _MULTIPLES - _MULTIPLES[0] + 1
        size = rows.max() + 2
        places = 12 / np.log(2) * (lags - LOG_PERIODS[0]) - _MULTIPLES[0] + 2
        bins = np.clip(places * is_pair, 0, size - 1).astype(np.int64)
        masks = (self._classes @ 2 ** np.arange(12)).astype(np.int64)
        shared = np.bitwise_count(masks[later] & masks[:, None])
        likeness = shared / np.bitwise_count(masks[later] | masks[:, None])
        products = [4 * (likeness - likeness.mean()), *(x[later] * x[:, None] for x in traits.T)]
        widths = np.exp(LOG_PERIODS[0]) * 2 ** ((np.arange(size) + _MULTIPLES[0]) / 12) / 17
        tempograms = []
        for window in windows:
            inside, secs = bins[window].ravel(), chords.secs[window]
            counts = np.bincount(inside, minlength=size)
            means = [np.bincount(inside, x[window].ravel(), size) / (counts + 20) for x in products]
            rate = len(secs) / (secs[-1] - secs[0] + 0.5)
            density = np.log((counts + 3) / (len(secs) * rate * widths + 3))
            periods = np.repeat(LOG_PERIODS, 2)
            tempograms.append(
                _columns(
                    _columns(density / 3, *means)[rows] * 2,
                    _soft_bins(periods, LOG_PERIODS[::4]),
                    *(periods + np.log(rate) - 1, np.abs(periods + np.log(rate) - 1)),
                )
            )
        return np.stack(tempograms)

    def _harmonic_rhythm(self, periods: Floats) -> Array:
        """The signs of a bar line, from the one to four beats on either side of each chord.

        The harmony changes there and then holds, and its bass note is the lowest around.
        """
        chords, pitches = self._chords, self._chords.notes.pitches
        beats, index = np.cumsum(self._before / periods), np.arange(len(chords))
        weights = 0.3 + np.minimum(self._durations / periods[chords.of_note], 2)
        weights *= np.interp(pitches, [48, 72], [2, 1])
        slots = 12 * (chords.of_note + 1) + pitches % 12
        sums = np.bincount(slots, weights, 12 * (len(chords) + 1)).reshape(-1, 12).cumsum(axis=0)
        bass, columns = np.append(pitches[chords.lowest], 127), []
        for reach in range(1, 5):
            # A little early, so that a chord on the beat is on the later side despite rubato.
            first, last = (np.searchsorted(beats, beats + x - 0.15) for x in (-reach, reach))
            before, after = sums[:-1] - sums[first], sums[last] - sums[:-1]
            edges = np.column_stack([first, index, last]).ravel()
            lows = np.minimum.reduceat(bass, edges).reshape(-1, 3)[:, :2]
            purity = np.sqrt((after**2).sum(axis=1)) / after.sum(axis=1)
            columns += [_harmonic_change(before, after), 6 * (purity - moving_mean(purity, 8))]
            columns.append(np.tanh((bass[:-1, None] - lows) / 5))
        return _columns(*columns)

    def _describe_notes(self) -> Array:
        chords, notes, durations = self._chords, self._chords.notes, self._durations
        pitches, chord, index = notes.pitches, chords.of_note, np.arange(len(notes))
        is_lowest, is_highest = index == chords.lowest[chord], index == chords.highest[chord]
        rises = np.diff(pitches, prepend=pitches[0], append=pitches[-1])
        bass, treble = pitches[chords.lowest], pitches[chords.highest]
        ends_at = nearest(chords.secs, notes.offset_secs)
        struck = np.zeros((len(chords) + 4, 132), np.bool_)
        struck[chord + 2, np.clip(pitches, 0, 127) + 2] = True
        near = np.clip(pitches, 0, 127)[:, None] + np.arange(5)
        return _columns(
            (pitches - 64) / 12,
            _soft_bins(pitches, _REGISTERS),
            _one_hot(pitches % 12, 12),
            *(is_lowest, is_highest),
            *(np.clip(steps / 8, -3, 3) for steps in (rises[:-1], rises[1:])),
            *((pitches - edge[chord]) / 12 for edge in (bass, treble)),
            *((pitches - moving_mean(edge, 5)[chord]) / 12 for edge in (bass, treble)),
            *(self._accents, self._levels),
            np.log(durations) + 1.5,
            np.log(durations / self._after[chord]),
            np.log1p(np.maximum(ends_at - chord, 0)),
            np.clip((notes.offset_secs - chords.secs[ends_at]) / 0.1, -2, 2),
            (notes.onset_secs - chords.secs[chord]) / 0.03,
            np.log(self._after[chord]) + 1.5,
            _is_pedalled(notes, notes.offset_secs),
            *(struck[chord[:, None] + shift, near] for shift in (1, 3)),
            struck[chord[:, None] + 4, near[:, 1:4]],
        )

    def _describe_chords(self, opens: bool, closes: bool) -> Array:
        chords, notes = self._chords, self._chords.notes
        count, index = len(chords), np.arange(len(chords))
        before, after = np.log(self._before), np.log(self._after)
        sizes = chords.highest - chords.lowest + 1
        classes = self._classes
        bass, treble = notes.pitches[chords.lowest], notes.pitches[chords.highest]
        shapes = _columns(
            *(np.tanh(np.diff(edge, prepend=edge[0]) / 4) for edge in (bass, treble)),
            *(np.log(sizes), after),
        )
        lagged = shapes[np.maximum(index[:, None] - _LAGS, 0)]
        repeats = np.exp(-np.abs(shapes[:, None] - lagged).sum(axis=2))
        downs, ups = notes.pedal_secs.T
        return _columns(
            *(before + 1.5, after + 1.5, _soft_bins(before, _GAP_SECS)),
            *(np.clip(after - before, -2, 2), _soft_bins(after - before, _GAP_RATIOS)),
            *(np.clip(2 * (gaps - moving_mean(before, 4)), -3, 3) for gaps in (before, after)),
            *(np.log(sizes), np.log(self._longest) + 1.5),
            np.maximum.reduceat(self._accents, chords.lowest),
            classes,
            3 * (moving_mean(classes, 48) - classes.mean()),
            self._changes,
            *(repeats, 2 * moving_mean(repeats, 12)),
            *(
                np.bincount(nearest(chords.secs, x), minlength=count) > 0
                for x in (ups, downs - 0.1)
            ),
            (index == 0) * 2.0 * opens + (index == count - 1) * -2.0 * closes,
        )


def _harmonic_change(before: Floats, after: Floats) -> Floats:
    """The distance between the pitch classes `before` each chord and those from it on."""
    sizes = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1))
    return 1.5 - 3 * (before * after).sum(axis=1) / (sizes + 1e-6)


def _is_pedalled(notes: Notes, secs: Floats) -> NDArray[np.bool_]:
    return np.searchsorted(np.sort(notes.pedal_secs, axis=None), secs) % 2 == 1


def _mean_between(values: NDArray[np.generic], start: int, stop: int) -> Floats:
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, dtype=np.float64, out=sums[1:])
    index = np.arange(len(values))
    first, last = np.maximum(index + start, 0), np.minimum(index + stop, len(values))
    return ((sums[last] - sums[first]).T / np.maximum(last - first, 1)).T


def _soft_bins(values: Floats | Ints, centres: Floats) -> Array:
    """Shares each value between the two nearest of `centres`."""
    places = np.interp(values, centres, np.arange(len(centres))).astype(np.float32)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(centres), dtype=np.float32)), 0)


def _one_hot(indices: Ints, count: int) -> Array:
    return np.eye(count, dtype=np.float32)[indices]


def _columns(*columns: NDArray[np.generic]) -> Array:
    return np.concatenate([x.reshape(len(x), -1) for x in columns], axis=1, dtype=np.float32)
