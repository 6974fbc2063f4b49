"""The network's input: the waveform at a standard level, cut into rows of one hop.

Each row ends with one more value, to which the network shifts its bands: the tuning, in cents
(hundredths of a semitone) from A4 = 440 Hz.
Frame `t` is centred on the first sample of row `t`, so it stands for `t / FRAMES_PER_SEC` seconds.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, stream_audio
from transcription.data.rows import Change, Rows, spool
from transcription.data.stored import Stored

SAMPLE_RATE = 16_000
HOP_SAMPLES = 512
ROW_SIZE = HOP_SAMPLES + 1
FRAMES_PER_SEC = SAMPLE_RATE / HOP_SAMPLES
# A frame's features are made from this many rows to either side.
MARGIN_ROWS = 5

# A recording's level is the mean of its rows' RMS, weighted by that RMS so that silence has no say.
LEVEL = 0.1
# Recordings below this level are raised no further: what is left there is the converter's noise.
QUIETEST = 1e-4

# A click or a knock is over in fewer rows than this, and this many times louder than the music.
_CLICK_ROWS, _CLICK_RATIO = 10, 6
_EXPONENT_BITS = 0x7F80_0000  # Of a float32.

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

_LEVEL_ROWS = round(600 * FRAMES_PER_SEC)  # The level is that of the last ten minutes.
# It is measured again after so many rows, or once the new ones add this share to the energy.
_ROWS_BETWEEN_LEVELS, _NEW_ENERGY = 32, 0.02
_ROWS_BETWEEN_TUNINGS = 4 * WINDOW_ROWS
# A pause is left out of the tuning's estimate, which thus outlasts it.
_PAUSE_AMPLITUDE = LEVEL / 10


def levelled_rows(source: AudioSource) -> Rows:
    """[rows, ROW_SIZE] of the whole recording, scaled to `LEVEL`, with clicks suppressed."""
    rows = spool(with_tuning(block, 0) for block in _rows(stream_audio(source, SAMPLE_RATE)))
    amplitudes = np.concatenate([row_amplitudes(block) for block in rows.blocks()])
    return rows.changed(leveller(amplitudes))


def leveller(amplitudes: NDArray[np.float64]) -> Change:
    """What `levelled_rows` does to each block of a recording that has these `row_amplitudes`."""
    loudest = _loudest_beside_clicks(amplitudes)
    music = amplitudes[amplitudes <= _CLICK_RATIO * loudest]
    gain = LEVEL / max(float(np.square(music).sum()) / max(float(music.sum()), 1e-30), QUIETEST)

    def level(block: NDArray[np.float32]) -> NDArray[np.float32]:
        if len(music) == len(amplitudes):
            return block * gain
        gains, found = np.full(len(block), gain, np.float32), row_amplitudes(block)
        clicks = found > _CLICK_RATIO * loudest
        gains[clicks] *= loudest / found[clicks]
        return block * gains[:, np.newaxis]

    return level


def with_tuning(rows: NDArray[np.floating], cents: float) -> NDArray[np.float32]:
    """[rows, ROW_SIZE] from rows of samples, which may have another tuning already."""
    tuned = np.empty((len(rows), ROW_SIZE), np.float32)
    tuned[:, :HOP_SAMPLES], tuned[:, HOP_SAMPLES] = rows[:, :HOP_SAMPLES], cents
    return tuned


def rounded_to_float16(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """The values that `astype` would give, which has no SIMD and takes ten times as long."""
    powers_of_two = (samples.view(np.int32) & _EXPONENT_BITS).view(np.float32)
    # Beside a number this much larger, float32 keeps just the bits that float16 would.
    large = np.maximum(powers_of_two, np.finfo(np.float16).tiny, out=powers_of_two)
    large *= 1.5 * 2**13
    return samples + large - large


def row_amplitudes(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each row's RMS."""
    samples = rows[:, :HOP_SAMPLES]
    return np.sqrt(np.einsum("ij,ij->i", samples, samples).astype(np.float64) / HOP_SAMPLES)


def _loudest_beside_clicks(amplitudes: NDArray[np.float64]) -> float:
    """The music's highest amplitude. One short note in silence or in hiss is no click."""
    ranked = np.sort(amplitudes)[::-1]
    rank = _CLICK_ROWS + len(ranked) // 200  # A long recording may have several.
    if len(ranked) > 4 * rank:
        lasts = ranked[4 * rank] > ranked[rank] / 4
        place, share = divmod(0.9 * (len(ranked) - 1), 1)  # NumPy's percentile is slow.
        swells = ranked[rank] > 2 * np.interp(share, (0, 1), ranked[int(place) :][:2])
        if lasts and swells:
            return float(ranked[rank])
    return float(ranked[0])


def _rows(blocks: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) - len(samples) % HOP_SAMPLES])
        yield whole.reshape(-1, HOP_SAMPLES)
    yield np.pad(rest, (0, HOP_SAMPLES - len(rest)))[np.newaxis]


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
    last = len(rows) - WINDOW_ROWS
    if last < 0:
        return 0.0
    starts = np.linspace(0, last, min(1 + last // WINDOW_ROWS, MOST_WINDOWS)).astype(int)
    windows = np.stack([rows[at : at + WINDOW_ROWS][:, :HOP_SAMPLES].ravel() for at in starts])
    return _agreed_cents(_tuning_votes(windows))


def _tuning_votes(windows: NDArray[np.float32]) -> NDArray[np.float64]:
    """[windows, 3]: the sums of each one's points on the circle, x and y, and of their weights."""
    size = windows.shape[1]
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
    angles = 2 * np.pi * semitones
    terms = weights * np.cos(angles), weights * np.sin(angles), weights
    return np.column_stack([np.bincount(peaks[0], term, len(windows)) for term in terms])


def _agreed_cents(votes: NDArray[np.float64]) -> float:
    x, y, weight = votes.sum(axis=0)
    mean = complex(x, y) / max(weight, 1e-30)
    cents = round(100 * float(np.angle(mean)) / (2 * np.pi))
    return float(cents if abs(mean) >= _LEAST_AGREEMENT and abs(cents) > _IN_TUNE_CENTS else 0)


class HarmonicLiveInput:
    """A `LiveInput`, with the level and tuning of the audio so far. Its memory stays flat.

    Args:
        tuning_hz: The pitch of A4, or 0 to estimate it.
    """

    def __init__(self, tuning_hz: float) -> None:
        self._estimates_tuning = not tuning_hz
        self._cents = cents_of(tuning_hz or 440)
        self._amplitudes = np.zeros(0)
        self._level = leveller(np.zeros(1))
        self._new_amplitudes: list[NDArray[np.float64]] = []
        self._rows_left, self._energy_left = 0, 0.0  # Until the level is measured again.
        self._votes = np.zeros((0, 3))
        self._untuned: list[NDArray[np.float32]] = []
        self._num_untuned = 0

    def hear(self, rows: NDArray[np.float32]) -> None:
        self._follow_level(row_amplitudes(rows))
        if self._estimates_tuning:
            self._follow_tuning(rows)

    def _follow_level(self, amplitudes: NDArray[np.float64]) -> None:
        self._new_amplitudes.append(amplitudes)
        self._rows_left -= len(amplitudes)
        self._energy_left -= float(amplitudes @ amplitudes)
        if self._rows_left > 0 and self._energy_left >= 0:
            return
        heard = np.concatenate([self._amplitudes, *self._new_amplitudes])[-_LEVEL_ROWS:]
        self._amplitudes, self._new_amplitudes, self._level = heard, [], leveller(heard)
        self._rows_left = _ROWS_BETWEEN_LEVELS
        self._energy_left = _NEW_ENERGY * float(np.square(heard).sum())

    def _follow_tuning(self, rows: NDArray[np.float32]) -> None:
        self._untuned.append(rows.copy())
        self._num_untuned += len(rows)
        if self._num_untuned < _ROWS_BETWEEN_TUNINGS:
            return
        waiting = np.concatenate(self._untuned)
        whole, rest = np.split(waiting, [len(waiting) - len(waiting) % WINDOW_ROWS])
        self._untuned, self._num_untuned = [rest], len(rest)
        if row_amplitudes(self._level(whole)).max() > _PAUSE_AMPLITUDE:
            votes = _tuning_votes(whole.reshape(-1, WINDOW_ROWS * HOP_SAMPLES))
            self._votes = np.concatenate([self._votes, votes])[-MOST_WINDOWS:]
            self._cents = _agreed_cents(self._votes)

    def spec(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return with_tuning(self._level(rows), self._cents)
