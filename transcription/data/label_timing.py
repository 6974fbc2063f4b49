"""Whether a recording and its labels are aligned in time, and by how much they are offset.

At an onset, the spectral flux is high at the note's pitch and the octave above, and a little higher
everywhere. A lag's score is the flux that the onsets meet when they are shifted by it, and the
offset is the lag of the best score. Pitch keeps a steady rhythm from matching itself a beat later.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, stream_audio
from estimator_trainer.audio.faults import collected_faults
from estimator_trainer.audio.spectrogram import apply_filters, stft_power_blocks
from transcription.data.rows import Rows, spool
from transcription.midi.performance import Performance
from transcription.notes import hertz
from transcription.sources.piece import Piece

#: The version of the rules of `misalignment`, whose verdicts are cached.
ALIGNMENT_RULES = 4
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
# Labels are misaligned if their best score within this lag is far below the best of all, or is
# below it and no higher than chance gives. Heights are measured from the mean score.
_ALIGNED_SECS = 0.08
_FAR_BELOW, _BELOW, _CHANCE_DEVIATIONS = 0.6, 0.9, 4.0
# Notes are a steady beat if a shift moves this share of them onto others of their pitch.
_STEADY_SHARE = 0.7
# Fewer notes, or a shorter passage, can fit anywhere.
_NOTES_FOR_VERDICT, _SECS_FOR_VERDICT = 20, 4
# Audio has attacks if its frames of most flux have this many times the mean of those around them.
_ATTACK_RATIO, _TOP_SHARE, _AROUND_FRAMES = 2.5, 0.02, 20
# At least this much is judged: enough to show a tempo that is off by a few percent, at a cost that
# doesn't grow with the piece.
_JUDGED_NOTES, _JUDGED_SECS = 60, 20


class Alignment(NamedTuple):
    """How much later the audio is than the notes, in seconds; None where no shift stands out."""

    offset_secs: float | None
    #: The same for the first and for the second half of the notes.
    halves_secs: tuple[float | None, float | None]
    audio_secs: float
    silent: bool
    #: Whether the notes, or their second half, clearly don't fit where they are.
    misaligned: bool
    #: How far peaks of flux stand out. Pads and slow strings swell long after their onsets.
    attack_ratio: float


def misalignment(piece: Piece) -> str:
    """How the labels are misaligned at the start of the piece, or "" if that isn't clear."""
    performance = piece.cleaned(drums=bool(piece.performance.is_drum.all()))[0].performance
    onsets = np.sort(performance.keys.onset_secs[performance.keys.is_labelled()])
    if len(onsets) < _NOTES_FOR_VERDICT:
        return ""
    until_secs = max(onsets[0] + _JUDGED_SECS, onsets[:_JUDGED_NOTES][-1] + 1)
    with collected_faults():  # They are reported with the piece's features.
        found = estimate_alignment(piece.audio, performance, until_secs)
    if not found.misaligned or found.attack_ratio < _ATTACK_RATIO:
        return ""
    first, second = found.halves_secs
    if first is None or second is None or abs(first - second) > _ALIGNED_SECS / 2:
        return "the labels have another tempo, or are of another piece"
    side = "later" if second > 0 else "earlier"
    return f"the audio is {abs(first + second) * 500:.0f} ms {side} than the labels"


def estimate_alignment(
    audio: AudioSource, performance: Performance, until_secs: float = math.inf
) -> Alignment:
    """Reads the audio up to about `until_secs`, with flat memory."""
    samples = spool(_samples_until(audio, until_secs))
    secs = len(samples) / _RATE
    peak = max(float(np.abs(block).max(initial=0)) for block in samples.blocks())
    order = np.argsort(performance.keys.onset_secs, kind="stable")
    order = order[((performance.keys.onset_secs < secs) & performance.keys.is_labelled())[order]]
    onsets = np.rint(performance.keys.onset_secs[order] * _FRAMES_PER_SEC).astype(np.int64)
    pitches = performance.keys.pitches[order]
    # A drum's number says nothing of its sound, so it gets the last column, which is all bands.
    bands = np.where(performance.is_drum[order], _BANDS, np.clip(pitches, 0, _BANDS - 1))

    flux = spool(_flux(samples, peak or 1))
    # A note that a lag moves out of the recording meets the mean, so that no lag is favoured.
    means = np.sum([block.sum(axis=0) for block in flux.blocks()], axis=0) / max(len(flux), 1)
    means, half = np.broadcast_to(means, _BANDS + 1), (len(onsets) + 1) // 2
    scores = np.outer([means[bands[:half]].sum(), means[bands[half:]].sum()], np.ones(len(_LAGS)))
    first = 0
    for rise in flux.blocks() if len(flux) else ():
        start, stop = np.searchsorted(onsets, [first - _LAGS[-1], first + len(rise) - _LAGS[0]])
        padded = np.pad(rise - means, [(1, 1), (0, 0)])
        for at in range(start, stop, _NOTES_AT_ONCE):
            notes = np.arange(at, min(at + _NOTES_AT_ONCE, stop))
            rows = np.clip(onsets[notes, None] + _LAGS - first + 1, 0, len(rise) + 1)
            met, early = padded[rows, bands[notes, None]], notes < half
            scores += met[early].sum(axis=0), met[~early].sum(axis=0)
        first += len(rise)
    halves = _best(scores[0]), _best(scores[1])
    whole = scores.sum(axis=0)
    misaligned = _is_misaligned(whole, onsets, bands)
    misaligned |= _is_misaligned(scores[1], onsets[half:], bands[half:])
    return Alignment(_best(whole), halves, secs, not peak, misaligned, _attack_ratio(flux))


def _attack_ratio(flux: Rows) -> float:
    blocks = flux.blocks() if len(flux) else ()
    overall = np.concatenate([[0.0], *(block[:, -1].copy() for block in blocks)])
    around = np.convolve(np.pad(overall, _AROUND_FRAMES), np.ones(2 * _AROUND_FRAMES + 1), "valid")
    top = overall >= np.quantile(overall, 1 - _TOP_SHARE)
    return float((2 * _AROUND_FRAMES + 1) * overall[top].sum() / (around[top].sum() or 1))


def _samples_until(audio: AudioSource, secs: float) -> Iterator[NDArray[np.float32]]:
    count = 0
    for block in stream_audio(audio, _RATE):
        yield block
        if (count := count + len(block)) >= secs * _RATE:
            return


def _is_misaligned(
    scores: NDArray[np.float64], onsets: NDArray[np.int64], bands: NDArray[np.int64]
) -> bool:
    if len(onsets) < _NOTES_FOR_VERDICT or np.ptp(onsets) < _SECS_FOR_VERDICT * _FRAMES_PER_SEC:
        return False
    heights = scores - scores.mean()
    near = np.where(np.abs(_LAGS) <= _ALIGNED_SECS * _FRAMES_PER_SEC, heights, -np.inf)
    here, best = near.max(), heights.max()
    # A steady beat that is shifted by whole beats is the same beat, and fits as well by chance.
    places, shift = onsets * (_BANDS + 1) + bands, abs(heights.argmax() - near.argmax())
    moved = places[onsets + shift <= onsets[-1], None] + (shift + np.arange(-1, 2)) * (_BANDS + 1)
    repeats = np.asarray(np.isin(moved, places).any(axis=1))
    is_steady = shift > 1 and repeats.sum() > _STEADY_SHARE * len(repeats)
    by_chance = 0 if is_steady else min(_BELOW * best, _CHANCE_DEVIATIONS * heights.std())
    return bool(here < max(_FAR_BELOW * best, by_chance))


def _flux(samples: Rows, peak: float) -> Iterator[NDArray[np.float32]]:
    """[frames, _BANDS + 1]: the spectral flux of each pitch, and of all together."""
    hz = np.fft.rfftfreq(_FFT_SAMPLES, 1 / _RATE)[:, None]
    centres = hertz(np.arange(_BANDS))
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
