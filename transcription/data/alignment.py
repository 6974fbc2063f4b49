"""By how much a recording and its notes are out of line in time.

Where a note starts, the spectrum rises at its pitch and the octave above, and a little everywhere.
The offset is the shift of the notes that meets most of that rise. Pitch keeps a steady rhythm from
matching itself a beat later.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, stream_audio
from estimator_trainer.audio.spectrogram import apply_filters, stft_power_blocks
from transcription.data.performance import Performance
from transcription.data.rows import Rows, spool

__all__ = ["MAX_OFFSET_SECS", "Alignment", "estimate_alignment"]

MAX_OFFSET_SECS = 5
_RATE, _FFT_SAMPLES, _HOP_SAMPLES = 16_000, 1024, 160
_FRAMES_PER_SEC = _RATE // _HOP_SAMPLES
_LAGS = np.arange(-MAX_OFFSET_SECS * _FRAMES_PER_SEC, MAX_OFFSET_SECS * _FRAMES_PER_SEC + 1)
_BANDS = 120  # One for each MIDI pitch up to 8 kHz.
_RISE_FRAMES = 2
_QUIET = 0.01  # Magnitudes below this share of a full-scale peak's count for little.
_NOTES_AT_ONCE = 512
# The rise is steepest a little before the window is centred on the onset.
_LEAD_SECS = 0.004
# The best shift counts if it is this many standard deviations above the mean, or this many times
# the mean: a drum loop fits at many shifts, and those raise the deviation.
_CLEAR_DEVIATIONS, _CLEAR_RATIO = 4.5, 2.0
# Of shifts that reach this share of the best one's height, the smallest is taken.
_AS_GOOD = 0.85


class Alignment(NamedTuple):
    """How much later the audio is than the notes, in seconds; None where no shift stands out."""

    offset_secs: float | None
    #: The same for the first and for the second half of the notes.
    halves_secs: tuple[float | None, float | None]
    audio_secs: float
    silent: bool


def estimate_alignment(audio: AudioSource, performance: Performance) -> Alignment:
    """Reads all of the audio, with flat memory."""
    samples = spool(stream_audio(audio, _RATE))
    peak = max(float(np.abs(block).max(initial=0)) for block in samples.blocks())
    order = np.argsort(performance.keys.onset_secs, kind="stable")
    onsets = np.rint(performance.keys.onset_secs[order] * _FRAMES_PER_SEC).astype(np.int64)
    pitches = performance.keys.pitches[order]
    # A drum's number says nothing of its sound, so it gets the last column, which is all bands.
    bands = np.where(performance.is_drum[order], _BANDS, np.clip(pitches, 0, _BANDS - 1))

    scores, first = np.zeros((2, len(_LAGS))), 0
    for rise in spool(_rises(samples, peak or 1)).blocks():
        start, stop = np.searchsorted(onsets, [first - _LAGS[-1], first + len(rise) - _LAGS[0]])
        padded = np.pad(rise, [(1, 1), (0, 0)])
        for at in range(start, stop, _NOTES_AT_ONCE):
            notes = np.arange(at, min(at + _NOTES_AT_ONCE, stop))
            rows = np.clip(onsets[notes, None] + _LAGS - first + 1, 0, len(rise) + 1)
            met, early = padded[rows, bands[notes, None]], notes < len(onsets) / 2
            scores += met[early].sum(axis=0), met[~early].sum(axis=0)
        first += len(rise)
    halves = _best(scores[0]), _best(scores[1])
    return Alignment(_best(scores.sum(axis=0)), halves, len(samples) / _RATE, not peak)


def _rises(samples: Rows, peak: float) -> Iterator[NDArray[np.float32]]:
    """[frames, _BANDS + 1]: how much louder each pitch gets around each frame."""
    hz = np.fft.rfftfreq(_FFT_SAMPLES, 1 / _RATE)[:, None]
    centres = 440 * 2 ** ((np.arange(_BANDS) - 69) / 12)
    filters = np.maximum(1 - np.abs(hz - centres) / np.maximum(0.06 * centres, hz[1]), 0)
    filters /= (_QUIET * peak * _FFT_SAMPLES / 4) ** 2
    before = None
    for power in apply_filters(stft_power_blocks(samples, _FFT_SAMPLES, _HOP_SAMPLES), filters):
        level = np.log1p(np.sqrt(power))
        level = np.r_[level[:1].repeat(_RISE_FRAMES, axis=0) if before is None else before, level]
        before = level[-_RISE_FRAMES:]
        rise = np.maximum(level[_RISE_FRAMES:] - level[:-_RISE_FRAMES], 0)
        overall = rise.mean(axis=1, keepdims=True)
        yield np.c_[rise + np.pad(rise[:, 12:], [(0, 0), (0, 12)]) + overall, overall]


def _best(scores: NDArray[np.float64]) -> float | None:
    mean, height = scores.mean(), scores.max() - scores.mean()
    if height <= min(_CLEAR_DEVIATIONS * scores.std(), (_CLEAR_RATIO - 1) * mean):
        return None
    left, top, right = scores[:-2], scores[1:-1], scores[2:]
    peaks = np.flatnonzero((top > left) & (top >= right) & (top >= mean + _AS_GOOD * height))
    if not len(peaks):
        return None
    at = peaks[np.abs(_LAGS[peaks + 1]).argmin()]
    between = (left - right)[at] / (2 * (left - 2 * top + right)[at])  # The top of a parabola.
    return float((_LAGS[at + 1] + between) / _FRAMES_PER_SEC + _LEAD_SECS)
