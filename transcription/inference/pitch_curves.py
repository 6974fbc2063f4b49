"""How each note's pitch moves, measured from its partials in the recording.

At each frame, every pitch near the note's is scored by the spectrum at its partials. Partials that
another sounding note shares count for little. The curve is the best smooth path through the scores.
Notes that sound together share their spectra. The audio and the curves stay on disk.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource
from transcription.data.rows import Rows, spool
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, Notes, StoredCurves, hertz
from transcription.sources.recordings import stream_part

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


class _Framing(NamedTuple):
    """In samples. The transform is padded so that its bins are fine enough to interpolate."""

    window: int
    hop: int
    transform: int


_RATE = 16_000
# A window must resolve a note's partials, and yet be short beside a vibrato's period of 0.15 s.
_FRAMINGS = _Framing(768, 320, 2560), _Framing(1280, 480, 4096), _Framing(2048, 640, 6144)
_WINDOW_PERIODS = 7
_FRAMES_AT_ONCE, _FRAMES_TRANSFORMED_AT_ONCE, _FRAMES_SEARCHED_AT_ONCE = 256, 16, 16_384
# Fewer steps than this are given in memory, where they take 4 MB and keep no file open.
_MOST_STEPS_HELD = 1 << 20
_GRID_CENTS = 12.5
_CENTS = np.arange(-MAX_BEND_CENTS, MAX_BEND_CENTS + 1, _GRID_CENTS)
_PARTIALS = np.arange(1, 11)
_WEIGHTS = (1 / np.sqrt(_PARTIALS[:, np.newaxis])).astype(np.float32)
_SHARED_WEIGHT = 0.1
# A path is searched for among every so many of `_CENTS`, and then refined.
_SEARCH_STRIDE = 2
_SEMITONES = (_CENTS[::_SEARCH_STRIDE, np.newaxis] / 100).astype(np.float32)
# Against scores of at most 1 a frame: the cost of moving a semitone, and of staying one away.
_MOVING_COST, _STRAYING_COST = 0.15, 0.12
_MOVES = _MOVING_COST * np.abs(_SEMITONES - _SEMITONES.T) ** 1.5
_STRAYING = _STRAYING_COST * np.abs(_SEMITONES)


def measure_curves(source: AudioSource, notes: Notes, a4_hz: float = 440) -> Sequence[Curve]:
    """A curve for each of the `notes` in `source`, in cents from its pitch where A4 is `a4_hz`."""
    if not len(notes):
        return []
    samples = spool(stream_part(source, _RATE, 0, notes.offset_secs.max() + 1))
    lengths = np.ceil((notes.offset_secs - notes.onset_secs) / BEND_STEP_SECS).clip(1).astype(int)
    shortest = _WINDOW_PERIODS * _RATE / hertz(notes.pitches, a4_hz)
    choices = np.searchsorted([framing.window for framing in _FRAMINGS[:-1]], shortest)
    order = np.lexsort((notes.onset_secs, choices))

    def measured() -> Iterator[Floats]:
        for choice in np.unique(choices).tolist():
            tracker = _Tracker(samples, notes, a4_hz, _FRAMINGS[choice])
            yield from tracker.curves(which := order[choices[order] == choice], lengths[which])

    stops = np.empty_like(lengths)
    stops[order] = np.cumsum(lengths[order])
    curves = StoredCurves(spool(measured()), np.c_[stops - lengths, stops])
    return list(curves) if lengths.sum() < _MOST_STEPS_HELD else curves


class _Comb:
    """Scores the pitches near one note's, by the spectrum at their partials.

    Attributes:
        num_bins: How many of the spectrum's it needs.
    """

    def __init__(self, hz: float, all_hz: NDArray[np.float64], framing: _Framing) -> None:
        bins = np.outer(hz * _PARTIALS, 2 ** (_CENTS / 1200)) * (framing.transform / _RATE)
        bins = bins[bins[:, -1] < framing.transform // 2]
        self._neighbours = np.stack([bins, bins + 1]).astype(np.int64)
        self._shares = (bins[..., np.newaxis] % 1).astype(np.float32)
        self.num_bins = int(self._neighbours.max(initial=0)) + 1
        own = hz * _PARTIALS[: len(bins), np.newaxis]
        nearest = np.maximum(np.rint(own / all_hz), 1) * all_hz
        overlaps = np.abs(own - nearest) < 1.5 * _RATE / framing.window + 0.015 * own
        self._is_shared = (overlaps & (all_hz != hz)).astype(np.float32)

    def scores(self, spectra: Floats, sounding: Floats) -> Floats:
        """[_CENTS, frames], from [bins, frames] and from which of `all_hz` sound at each."""
        weights = _WEIGHTS[: len(self._shares)]
        weights = np.where(self._is_shared @ sounding, _SHARED_WEIGHT * weights, weights)
        below, levels = spectra[self._neighbours]
        levels -= below
        levels *= self._shares
        levels += below
        # The root keeps one loud partial, which may be another note's, from deciding alone.
        return np.einsum("pcf,pf->cf", np.sqrt(levels, out=levels), weights)


class _Tracker:
    """Follows notes of a recording through frames of one `framing`, given all of its `notes`."""

    def __init__(self, samples: Rows, notes: Notes, a4_hz: float, framing: _Framing) -> None:
        self._samples, self._framing = samples, framing
        self._frames_per_step = BEND_STEP_SECS * _RATE / framing.hop
        self._taper = np.hanning(framing.window).astype(np.float32)
        self._onsets = notes.onset_secs * (_RATE / framing.hop)
        self._firsts = np.ceil(self._onsets).astype(np.int64)
        stops = np.ceil(notes.offset_secs * (_RATE / framing.hop)).astype(np.int64)
        self._stops = np.maximum(stops, self._firsts + 1)
        all_hz, self._kinds = np.unique(hertz(notes.pitches, a4_hz), return_inverse=True)
        self._num_kinds = len(all_hz)
        self._comb = functools.cache(lambda kind: _Comb(all_hz.item(kind), all_hz, framing))

    def curves(self, which: Indices, lengths: Indices) -> Iterator[Floats]:
        """The curves of `which` notes, in order of onset, end to end. They have these `lengths`."""
        counts = self._stops[which] - self._firsts[which]
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _FRAMES_SEARCHED_AT_ONCE)) + 1
        for part in itertools.starmap(slice, itertools.pairwise([0, *cuts, len(which)])):
            path = _best_paths(self._scores(which[part]), counts[part])
            yield self._at_steps(path, which[part], lengths[part])

    def _scores(self, which: Indices) -> Floats:
        """[_CENTS, the notes' frames end to end]. The best of each frame is 1."""
        firsts, stops = self._firsts[which], self._stops[which]
        shifts = np.cumsum(stops - firsts) - stops  # From a note's frames to their columns.
        scores = np.empty((len(_CENTS), shifts[-1] + stops[-1]), np.float32)
        near = np.flatnonzero((self._stops > firsts[0]) & (self._firsts < stops.max()))
        frames = np.unique(np.arange(scores.shape[1]) - np.repeat(shifts, stops - firsts))
        for block in np.array_split(frames, len(frames) // _FRAMES_AT_ONCE + 1):
            sounding = np.zeros((self._num_kinds, len(block)), np.float32)
            for index, span in self._spans(near, block):
                sounding[self._kinds[near[index]], span] = 1
            spans = list(self._spans(which, block))
            combs = [self._comb(self._kinds[which[index]]) for index, _ in spans]
            spectra = self._spectra(block, max(comb.num_bins for comb in combs))
            for comb, (index, span) in zip(combs, spans, strict=True):
                found = comb.scores(spectra[:, span], sounding[:, span])
                scores[:, block[span.start] + shifts[index] :][:, : found.shape[1]] = found
        scores /= np.maximum(scores.max(axis=0), 1e-14)
        return scores

    def _spans(self, which: Indices, frames: Indices) -> Iterator[tuple[int, slice]]:
        """For each of `which` notes that sounds in some of `frames`, its place and theirs."""
        firsts, stops = frames.searchsorted([self._firsts[which], self._stops[which]])
        for index in np.flatnonzero(stops > firsts).tolist():
            yield index, slice(firsts.item(index), stops.item(index))

    def _spectra(self, frames: Indices, num_bins: int) -> Floats:
        """[bins, frames] of magnitudes."""
        window, _, transform = self._framing
        spectra = np.empty((len(frames), num_bins), np.float32)
        # NumPy's FFT uses SIMD and float32 only if it need not pad, and is given a `norm`.
        padded = np.zeros((_FRAMES_TRANSFORMED_AT_ONCE, transform), np.float32)
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        windows = np.concatenate([self._windows(run) for run in runs])
        for first in range(0, len(frames), len(padded)):
            some = windows[first : first + len(padded)]
            np.multiply(some, self._taper, out=padded[: len(some), :window])
            found = np.fft.rfft(padded[: len(some)], norm="forward")
            np.abs(found[:, :num_bins], out=spectra[first : first + len(some)])
        return np.ascontiguousarray(spectra.T)

    def _windows(self, run: Indices) -> Floats:
        """The samples around each of a `run` of frames. Silence surrounds the recording."""
        window, hop, _ = self._framing
        start = run[0] * hop - window // 2
        sound = np.zeros((len(run) - 1) * hop + window, np.float32)
        found = self._samples[max(start, 0) : start + len(sound)]
        sound[max(-start, 0) :][: len(found)] = found
        return sliding_window_view(sound, window)[::hop]

    def _at_steps(self, path: Floats, which: Indices, lengths: Indices) -> Floats:
        """The notes' `path` at each step from their onsets, by a cubic spline through frames."""
        counts = self._stops[which] - self._firsts[which]
        note, step = _places(lengths)
        frames = (self._onsets[which] - self._firsts[which])[note] + step * self._frames_per_step
        frames, t = np.divmod(frames.clip(0, counts[note] - 1), 1)
        around = (frames.astype(np.int64) + np.arange(-1, 3)[:, None]).clip(0, counts[note] - 1)
        a, b, c, d = path[around + (np.cumsum(counts) - counts)[note]]
        cents = b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
        return cents.clip(-MAX_BEND_CENTS, MAX_BEND_CENTS).astype(np.float32)


def _places(lengths: Indices) -> tuple[Indices, Indices]:
    """For runs of these `lengths`, end to end: each item's run, and its place in that."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def _best_paths(scores: Floats, counts: Indices) -> Floats:
    """Cents for `scores` of notes of `counts` frames each: Viterbi paths, refined by parabolas."""
    # The notes go side by side, longest first, which shares the cost of each frame's calls.
    note, frame = _places(counts)
    order = np.lexsort((-counts[note], frame))
    gains = scores[::_SEARCH_STRIDE].take(order, axis=1) - _STRAYING
    edges = np.cumsum(np.bincount(frame)).tolist()
    totals = [gains[:, first:stop] for first, stop in itertools.pairwise([0, *edges])]
    for before, now in itertools.pairwise(totals):
        now += (before[:, None, : now.shape[1]] - _MOVES[:, :, None]).max(axis=0)
        now -= now.max(axis=0)  # Keeps float32's precision through a long note.
    backwards = [np.zeros(0, np.int64)]
    for now in reversed(totals):
        now[:, : len(backwards[-1])] -= _MOVES[:, backwards[-1]]
        backwards.append(now.argmax(axis=0))
    path = np.empty_like(order)
    path[order] = _SEARCH_STRIDE * np.concatenate(backwards[::-1])
    # The costs and the stride hold a path a little short of each peak.
    columns = np.arange(len(path))
    nearby = (path + np.array([[0], [-1], [1], [-2], [2]])).clip(1, len(_CENTS) - 2)
    path = nearby[scores[nearby, columns].argmax(axis=0), columns]
    before, top, after = (scores[path + side, columns] for side in (-1, 0, 1))
    shifts = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-6)
    return (_CENTS[path] + _GRID_CENTS * shifts.clip(-1, 1)).astype(np.float32)
