"""How each note's pitch moves, measured from its partials in the recording.

At each step, every pitch near the note's is scored by the spectrum at its partials. Partials that
another sounding note shares count for little. The curve is the best smooth path through the scores.
The audio stays on disk, and is read a few seconds at a time.
"""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource
from transcription.data.rows import Rows, spool
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, Notes, hertz
from transcription.sources.recordings import stream_part

Floats = NDArray[np.float32]

_RATE = 16_000
_HOP = round(BEND_STEP_SECS * _RATE)
_STEPS_AT_ONCE = 64
_NOTES_AT_ONCE, _STEPS_SEARCHED_AT_ONCE = 128, 16_384
_GRID_CENTS = 10
_CENTS = np.arange(-MAX_BEND_CENTS, MAX_BEND_CENTS + 1, _GRID_CENTS)
_PARTIALS = np.arange(1, 11)
# A window must resolve a note's partials, and yet be short beside a vibrato's period of 0.15 s.
_WINDOW_PERIODS, _WINDOW_SAMPLES = 8, (768, 2048)
_WEIGHTS = (1 / np.sqrt(_PARTIALS)).astype(np.float32)
_SHARED_WEIGHT = 0.1
# Against scores of at most 1 a step: the cost of moving a semitone, and of staying one away.
_MOVING_COST, _STRAYING_COST = 1.0, 0.12
_MOVES = (_MOVING_COST * (np.abs(_CENTS[:, None] - _CENTS) / 100) ** 1.5).astype(np.float32)
_STRAYING = (_STRAYING_COST * np.abs(_CENTS) / 100).astype(np.float32)


def measure_curves(source: AudioSource, notes: Notes, a4_hz: float = 440) -> list[Curve]:
    """A curve for each of the `notes` in `source`, in cents from its pitch where A4 is `a4_hz`."""
    if not len(notes):
        return []
    scorer = _Scorer(
        spool(stream_part(source, _RATE, 0, notes.offset_secs.max() + 1)), notes, a4_hz
    )
    lengths = np.ceil((notes.offset_secs - notes.onset_secs) / BEND_STEP_SECS).clip(1).astype(int)
    curves: list[Curve] = [np.zeros(0, np.float32)] * len(notes)
    # Notes of like length are searched side by side, which shares the cost of each step's calls.
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        longest = lengths[waiting[0]]
        count = min(max(_STEPS_SEARCHED_AT_ONCE // longest, 1), _NOTES_AT_ONCE)
        batch, waiting = np.split(waiting, [count])
        # Before a shorter note starts, no pitch gains or loses anything.
        scores = np.tile(_STRAYING, (len(batch), longest, 1))
        for index, rows in zip(batch, scores, strict=True):
            scorer.fill(rows[-lengths[index] :], index)
        for index, path in zip(batch, _best_paths(scores), strict=True):
            curves[index] = path[-lengths[index] :]
    return curves


class _Comb:
    """Scores the pitches near one note's, by the spectrum at their partials."""

    def __init__(self, hz: float) -> None:
        self.size = int(np.clip(_WINDOW_PERIODS * _RATE / hz, *_WINDOW_SAMPLES))
        # Its bins are fine enough to interpolate linearly.
        self._fft_size = 1 << (4 * self.size - 1).bit_length()
        self._window = np.hanning(self.size).astype(np.float32)
        bins = np.outer(hz * _PARTIALS, 2 ** (_CENTS / 1200)) * (self._fft_size / _RATE)
        bins = bins[bins[:, -1] < self._fft_size // 2]
        self._neighbours = np.stack([bins, bins + 1]).astype(np.int64)
        self._shares = (bins % 1).astype(np.float32)

    def scores(self, sound: Floats, weights: Floats) -> Floats:
        """[steps, _CENTS], of which each step's best is 1. `weights` is [steps, _PARTIALS]."""
        windows = np.lib.stride_tricks.as_strided(
            sound, (len(weights), self.size), (_HOP * sound.itemsize, sound.itemsize)
        )
        # NumPy's FFT uses SIMD and float32 only if it need not pad, and is given a `norm`.
        padded = np.zeros((len(weights), self._fft_size), np.float32)
        np.multiply(windows, self._window, out=padded[:, : self.size])
        spectra = np.fft.rfft(padded, norm="forward")
        below, above = np.abs(spectra.take(self._neighbours, axis=1)).swapaxes(0, 1)
        # The root keeps one loud partial, which may be another note's, from deciding alone.
        roots = np.sqrt(below + (above - below) * self._shares)
        scores = (weights[:, None, : len(self._shares)] @ roots)[:, 0]
        return scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-14)


class _Scorer:
    """Scores any note of a recording, given the others that sound with it."""

    def __init__(self, samples: Rows, notes: Notes, a4_hz: float) -> None:
        self._samples = samples
        self._onsets, self._offsets = notes.onset_secs, notes.offset_secs
        distinct_hz, self._kinds = np.unique(hertz(notes.pitches, a4_hz), return_inverse=True)
        self._combs = [_Comb(hz) for hz in distinct_hz]
        self._shared = [
            _shared_partials(hz, distinct_hz, comb.size) & (distinct_hz != hz)[:, None]
            for hz, comb in zip(distinct_hz, self._combs, strict=True)
        ]
        # In order of onset, the notes that may overlap one lie between its first and its stop.
        self._order = np.argsort(self._onsets)
        self._firsts = np.maximum.accumulate(self._offsets[self._order]).searchsorted(self._onsets)
        self._stops = self._onsets[self._order].searchsorted(self._offsets)

    def fill(self, scores: Floats, index: int) -> None:
        """Writes the scores of note `index` into [steps, _CENTS]."""
        kind, onset = self._kinds[index], self._onsets[index]
        others = self._order[self._firsts[index] : self._stops[index]]
        others = others[self._offsets[others] > onset]
        comb, shared = self._combs[kind], self._shared[kind][self._kinds[others]]
        for first in range(0, len(scores), _STEPS_AT_ONCE):
            part = scores[first : first + _STEPS_AT_ONCE]
            secs = onset + BEND_STEP_SECS * np.arange(first, first + len(part))[:, None]
            sounding = (self._onsets[others] <= secs) & (secs < self._offsets[others])
            weights = np.where(sounding @ shared, _SHARED_WEIGHT * _WEIGHTS, _WEIGHTS)
            start = round(secs.item(0) * _RATE) - comb.size // 2
            sound = np.zeros((len(part) - 1) * _HOP + comb.size, np.float32)
            found = self._samples[max(start, 0) : start + len(sound)]
            sound[max(-start, 0) :][: len(found)] = found
            part[:] = comb.scores(sound, weights)


def _shared_partials(
    hz: float, others_hz: NDArray[np.float64], window_samples: int
) -> NDArray[np.bool_]:
    """[others, partials]: whether one of the other note's partials overlaps this one."""
    own, others = hz * _PARTIALS, others_hz[:, None]
    nearest = np.maximum(np.rint(own / others), 1) * others
    return np.abs(own - nearest) < 1.5 * _RATE / window_samples + 0.015 * own


def _best_paths(scores: Floats) -> Floats:
    """[notes, steps, _CENTS] to [notes, steps]: Viterbi paths, refined by parabolas."""
    totals = np.ascontiguousarray((scores - _STRAYING).transpose(1, 2, 0))
    for before, now in itertools.pairwise(totals):
        now += (before[:, None] - _MOVES[:, :, None]).max(axis=0)
        now -= now.max(axis=0)  # Keeps float32's precision through a long note.
    backwards = [totals[-1].argmax(axis=0)]
    for before in totals[-2::-1]:
        backwards.append((before.T - _MOVES[backwards[-1]]).argmax(axis=1))
    # The costs hold a path a little short of each peak.
    rows = scores.reshape(-1, len(_CENTS))
    steps, path = np.arange(len(rows)), np.transpose(backwards[::-1]).ravel()
    nearby = (path[:, None] + [0, -1, 1, -2, 2]).clip(1, len(_CENTS) - 2)
    path = nearby[steps, rows[steps[:, None], nearby].argmax(axis=1)]
    before, top, after = (rows[steps, path + side] for side in (-1, 0, 1))
    shifts = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-6)
    cents = _CENTS[path] + _GRID_CENTS * shifts.clip(-1, 1)
    return cents.astype(np.float32).reshape(scores.shape[:2])
