"""How far a recording is from concert pitch, in cents: hundredths of a semitone."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from transcription.data.rows import Rows
from transcription.data.stored import Stored
from transcription.models.harmonic.waveform import HOP_SAMPLES, SAMPLE_RATE

__all__ = ["MOST_WINDOWS", "WINDOW_ROWS", "cents_of", "estimate_cents", "hertz_of", "stored_cents"]

WINDOW_ROWS = 16
MOST_WINDOWS = 150
# Below, peaks are too wide to tell; above, stiff strings and stretched octaves pull them sharp.
_PEAKS_HZ = (150, 1400)
# What remains of that pull.
_SHARPNESS_CENTS = 2
# The network is trained to ignore this much, and a good tuner's pianos differ by as much.
_IN_TUNE_CENTS = 15
# How well the peaks must agree, from 0 to 1. Speech and noise have no tuning.
_LEAST_AGREEMENT = 0.35


def cents_of(hertz: float) -> float:
    """How far an A4 of `hertz` is from 440."""
    return 1200 * math.log2(hertz / 440)


def hertz_of(cents: float) -> float:
    """The A4 that is `cents` from 440."""
    return 440 * 2 ** (cents / 1200)


def stored_cents(stored: Stored, tuning_hz: float) -> float:
    """Those of `tuning_hz`, or if that is 0, the estimate that was cached with the piece."""
    return cents_of(tuning_hz) if tuning_hz else float(stored["cents"][:][0])


def estimate_cents(rows: Rows | NDArray[np.float32]) -> float:
    """From -50 to 50; exactly 0 for a recording that is in tune or has no tuning.

    Each spectral peak is a point on a circle that is one semitone round. Their mean shows the
    tuning by its direction, and how well they agree by its length.
    """
    size = WINDOW_ROWS * HOP_SAMPLES
    last = len(rows) - WINDOW_ROWS
    if last < 0:
        return 0.0
    starts = np.linspace(0, last, min(1 + last // WINDOW_ROWS, MOST_WINDOWS)).astype(int)
    windows = np.stack([rows[at : at + WINDOW_ROWS][:, :HOP_SAMPLES].ravel() for at in starts])
    low, high = (hertz * size // SAMPLE_RATE for hertz in _PEAKS_HZ)
    tapered = windows * np.hanning(size).astype(np.float32)
    spectra = np.abs(np.fft.rfft(tapered, norm="ortho")[:, low:high])
    levels = np.log(spectra + 1e-12)
    below, level, above = levels[:, :-2], levels[:, 1:-1], levels[:, 2:]
    is_loud = level > np.maximum(
        levels.max(axis=1, keepdims=True) - 3, np.median(levels, axis=1, keepdims=True) + 2
    )
    peaks = np.nonzero(is_loud & (level > below) & (level >= above))
    below, level, above = below[peaks], level[peaks], above[peaks]
    bins = low + 1 + peaks[1] + 0.5 * (below - above) / (below - 2 * level + above)
    semitones = 12 * np.log2(bins * SAMPLE_RATE / size / 440) - _SHARPNESS_CENTS / 100
    weights = np.exp(0.5 * level)
    mean = np.sum(weights * np.exp(2j * np.pi * semitones)) / max(weights.sum(), 1e-30)
    cents = round(100 * float(np.angle(mean)) / (2 * np.pi))
    return float(cents if abs(mean) >= _LEAST_AGREEMENT and abs(cents) > _IN_TUNE_CENTS else 0)
