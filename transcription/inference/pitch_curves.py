"""How each note's pitch moves, measured from its partials in the recording.

At each step, every pitch near the note's is scored by the spectrum at its partials. Partials that
another sounding note shares count for little. The curve is the best smooth path through the scores.
The audio stays on disk, and is read a few seconds at a time.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource
from transcription.data.rows import Rows, spool
from transcription.notes import BEND_STEP_SECS, MAX_BEND_CENTS, Curve, Notes, hertz
from transcription.sources.recordings import stream_part

Floats = NDArray[np.float64]

_RATE = 16_000
_HOP = round(BEND_STEP_SECS * _RATE)
_STEPS_AT_ONCE = 256
_GRID_CENTS = 10
_CENTS = np.arange(-MAX_BEND_CENTS, MAX_BEND_CENTS + 1, _GRID_CENTS)
_PARTIALS = np.arange(1, 11)
# A window must resolve a note's partials, and yet be short beside a vibrato's period of 0.15 s.
_WINDOW_PERIODS, _WINDOW_SAMPLES = 8, (768, 2048)
_SHARED_WEIGHT = 0.1
# Against scores of at most 1 a step: the cost of moving a semitone, and of staying one away.
_MOVING_COST, _STRAYING_COST = 1.0, 0.12
_MOVES = _MOVING_COST * (np.abs(_CENTS[:, None] - _CENTS) / 100) ** 1.5


def measure_curves(source: AudioSource, notes: Notes, a4_hz: float = 440) -> list[Curve]:
    """A curve for each of the `notes` in `source`, in cents from its pitch where A4 is `a4_hz`."""
    if not len(notes):
        return []
    samples = spool(stream_part(source, _RATE, 0, notes.offset_secs.max() + 1))
    notes_hz = hertz(notes.pitches, a4_hz)
    curves = []
    for onset, offset, hz in zip(notes.onset_secs, notes.offset_secs, notes_hz, strict=True):
        secs = onset + BEND_STEP_SECS * np.arange(
            max(math.ceil((offset - onset) / BEND_STEP_SECS), 1)
        )
        size = int(np.clip(_WINDOW_PERIODS * _RATE / hz, *_WINDOW_SAMPLES))
        others = (notes.onset_secs < offset) & (notes.offset_secs > onset) & (notes_hz != hz)
        scores = []
        for first in range(0, len(secs), _STEPS_AT_ONCE):
            part = secs[first : first + _STEPS_AT_ONCE, None]
            sounding = (notes.onset_secs[others] <= part) & (part < notes.offset_secs[others])
            is_shared = sounding @ _shared_partials(hz, notes_hz[others], size)
            weights = np.where(is_shared, _SHARED_WEIGHT, 1) / np.sqrt(_PARTIALS)
            scores.append(_scores(_spectra(samples, part[0, 0], len(part), size), hz, weights))
        curves.append(_best_path(np.concatenate(scores)))
    return curves


def _shared_partials(hz: float, others_hz: Floats, window_samples: int) -> NDArray[np.bool_]:
    """[others, partials]: whether one of the other note's partials overlaps this one."""
    own, others = hz * _PARTIALS, others_hz[:, None]
    nearest = np.maximum(np.rint(own / others), 1) * others
    return np.abs(own - nearest) < 1.5 * _RATE / window_samples + 0.015 * own


def _spectra(samples: Rows, first_secs: float, count: int, size: int) -> NDArray[np.float32]:
    """[count, bins] of magnitudes, with bins fine enough to interpolate linearly."""
    start = round(first_secs * _RATE) - size // 2
    sound = np.zeros((count - 1) * _HOP + size, np.float32)
    found = samples[max(start, 0) : start + len(sound)]
    sound[max(-start, 0) :][: len(found)] = found
    windows = np.lib.stride_tricks.sliding_window_view(sound, size)[::_HOP]
    fft_size = 1 << (4 * size - 1).bit_length()
    return np.abs(np.fft.rfft(windows * np.hanning(size).astype(np.float32), fft_size))


def _scores(spectra: NDArray[np.float32], hz: float, weights: Floats) -> NDArray[np.float32]:
    """[steps, _CENTS], of which each step's best is 1."""
    last_bin = spectra.shape[1] - 1
    bins = np.outer(2 ** (_CENTS / 1200), hz * _PARTIALS) * (2 * last_bin / _RATE)
    below = np.minimum(bins.astype(np.int64), last_bin - 1)
    share = np.minimum(bins - below, 1)
    magnitudes = spectra[:, below] * (1 - share) + spectra[:, below + 1] * share
    # The root keeps one loud partial, which may be another note's, from deciding alone.
    scores = np.einsum("scp,sp->sc", np.sqrt(magnitudes), weights * (bins[-1] < last_bin))
    return (scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-12)).astype(np.float32)


def _best_path(scores: NDArray[np.float32]) -> Curve:
    """The Viterbi path on the grid, with each point refined by parabolic interpolation."""
    straying = _STRAYING_COST * np.abs(_CENTS) / 100
    came_from = np.zeros(scores.shape, np.uint8)
    totals = np.zeros(len(_CENTS))
    for step, row in enumerate(scores):
        ways = totals - _MOVES
        came_from[step] = ways.argmax(axis=1)
        totals = ways.max(axis=1) + row - straying
    path = np.full(len(scores), totals.argmax())
    for step in range(len(scores) - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    # The costs hold the path a little short of each peak.
    steps = np.arange(len(scores))
    nearby = (path[:, None] + [0, -1, 1, -2, 2]).clip(1, len(_CENTS) - 2)
    path = nearby[steps, scores[steps[:, None], nearby].argmax(axis=1)]
    before, top, after = (scores[steps, path + side] for side in (-1, 0, 1))
    shifts = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-6)
    return (_CENTS[path] + _GRID_CENTS * shifts.clip(-1, 1)).astype(np.float32)
