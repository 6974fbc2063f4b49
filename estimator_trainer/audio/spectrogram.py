"""Spectrograms in NumPy, time first: [frames, bins].

Windows are periodic Hann. A centred frame `i` is centred on sample `i * hop_samples`, the signal
being reflected at its ends, and `n` samples give `1 + n // hop_samples` of them. Results have the
precision of the samples: float32 is twice as fast, and off by 0.01 dB at 80 dB below the peak.
"""

import functools
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Samples",
    "apply_filters",
    "hz_to_mel",
    "mel_filters",
    "power_to_db",
    "reflected",
    "stft_power_blocks",
]

Floats = NDArray[np.floating[Any]]
_BLOCK_FRAMES = 64  # Keeps a block's frames in the processor's cache.
# Slaney's scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


class Samples(Protocol):
    """An array of samples, or anything that is sliced like one, such as a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> NDArray[Any]: ...


def stft_power_blocks(
    samples: Samples,
    fft_samples: int,
    hop_samples: int,
    *,
    centred: bool = True,
    dtype: type[np.floating[Any]] | None = None,
) -> Iterator[Floats]:
    """Squared magnitudes in consecutive blocks, reading only the samples that each one needs.

    Args:
        samples: The signal.
        fft_samples: The length of a window, and of its transform.
        hop_samples: From one frame to the next.
        centred: If false, frame `i` starts at sample `i * hop_samples`, and none overhangs the end.
        dtype: The precision. None is that of the samples.
    """
    margin = fft_samples // 2 if centred else 0
    count = 1 + (len(samples) + 2 * margin - fft_samples) // hop_samples if len(samples) else 0
    dtype = dtype or np.result_type(samples[:0], np.float32).type
    window = np.hanning(fft_samples + 1)[:-1].astype(dtype)
    if count <= 0:
        yield np.zeros((0, fft_samples // 2 + 1), dtype)
    for first in range(0, count, _BLOCK_FRAMES):
        start = first * hop_samples - margin
        stop = start + (min(_BLOCK_FRAMES, count - first) - 1) * hop_samples + fft_samples
        block = reflected(samples, start, stop).astype(dtype, copy=False)
        frames = np.lib.stride_tricks.sliding_window_view(block, fft_samples)[::hop_samples]
        spectrum = np.fft.rfft(frames * window)
        yield np.square(spectrum.real) + np.square(spectrum.imag)


@functools.lru_cache(maxsize=8)
def mel_filters(
    sample_rate: int, fft_samples: int, num_bands: int, min_hz: float = 0.0, htk: bool = False
) -> NDArray[np.float64]:
    """[bins, num_bands] triangles of equal area, from `min_hz` to half the `sample_rate`.

    The bins are those of a transform of `fft_samples`. The scale is Slaney's, or with `htk` HTK's.
    """
    mels = np.linspace(hz_to_mel(min_hz, htk), hz_to_mel(sample_rate / 2, htk), num_bands + 2)
    edges = _mel_to_hz(mels, htk)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(fft_samples, 1 / sample_rate)[:, None]
    triangles = np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre))
    filters = np.maximum(triangles, 0) * 2 / (high - low)
    filters.flags.writeable = False
    return filters


def apply_filters(blocks: Iterator[Floats], filters: NDArray[np.float64]) -> Iterator[Floats]:
    """`block @ filters` for each block, skipping the zeros that most of a filter bank is."""
    used = filters.T != 0
    used[~used.any(axis=1), 0] = True  # `reduceat` needs a term for each band, if only a zero.
    bands, bins = np.nonzero(used)
    weights, starts = filters[bins, bands], np.flatnonzero(np.diff(bands, prepend=-1))
    for block in blocks:
        terms = block.take(bins, axis=1)
        terms *= weights.astype(block.dtype)
        yield np.add.reduceat(terms, starts, axis=1)


def power_to_db(power: Floats) -> Floats:
    """Decibels relative to a power of 1, and no fewer than -100."""
    return np.maximum(10 * np.log10(np.maximum(power, 1e-30)), -100.0)


def hz_to_mel(hz: float | Floats, htk: bool) -> NDArray[np.float64]:
    """`hz` on Slaney's scale, or with `htk` on HTK's."""
    hz = np.asarray(hz, np.float64)
    if htk:
        return 2595 * np.log10(1 + hz / 700)
    above = _KNEE_MEL + np.log(np.maximum(hz, _KNEE_HZ) / _KNEE_HZ) / _LOG_STEP
    return np.where(hz < _KNEE_HZ, hz * _KNEE_MEL / _KNEE_HZ, above)


def _mel_to_hz(mels: NDArray[np.float64], htk: bool) -> NDArray[np.float64]:
    if htk:
        return 700 * (10 ** (mels / 2595) - 1)
    above = _KNEE_HZ * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above)


def reflected(samples: Samples, start: int, stop: int) -> NDArray[Any]:
    """`samples[start:stop]`, mirrored where that lies outside them."""
    if start >= 0 and stop <= len(samples):
        return samples[start:stop]
    last = len(samples) - 1
    positions = last - np.abs(np.arange(start, stop) % max(2 * last, 1) - last)
    first = positions.min()
    return samples[first : positions.max() + 1][positions - first]
