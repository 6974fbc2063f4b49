"""The input of the network's ONNX form: the Fourier transforms of `spectra`, made by NumPy.

ONNX Runtime's own transform would take longer than all the rest of a small network.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcription.models.harmonic import layout
from transcription.models.harmonic.waveform import HOP_SAMPLES

__all__ = ["SPECTRUM_SIZES", "SURPRISE", "magnitudes"]

SURPRISE = "surprise"
_FRAMES_AT_ONCE = 32  # Their windows and spectra stay in the cache.
#: The name of each spectrum that the network takes, and its window's size.
SPECTRUM_SIZES = {
    **{f"magnitudes_{n}": n for n in (*layout.WINDOW_SAMPLES, layout.PHASE_WINDOW_SAMPLES)},
    SURPRISE: layout.PHASE_WINDOW_SAMPLES,
}


def magnitudes(rows: NDArray[np.float32], causal: bool) -> dict[str, NDArray[np.float32]]:
    """Each of `SPECTRUM_SIZES` as [1 + frames, bins], from the frame before the first row's."""
    margin = layout.LOOK_BACK_ROWS + 1  # For the frame before the first.
    samples = np.pad(rows[:, :HOP_SAMPLES], ((margin, margin), (0, 0))).ravel()
    count = 1 + len(rows)
    results = {
        name: np.empty((count, size // 2 + 1), np.float32) for name, size in SPECTRUM_SIZES.items()
    }

    def windows(size: int, frames_before: int) -> NDArray[np.float32]:
        start = (margin - 1 - frames_before + layout.rows_ahead(size, causal)) * HOP_SAMPLES - size
        return sliding_window_view(samples[start:], size)[::HOP_SAMPLES][: frames_before + count]

    for size in layout.WINDOW_SAMPLES:
        frames, result = windows(size, 0), results[f"magnitudes_{size}"]
        for start in range(0, count, _FRAMES_AT_ONCE):
            part = slice(start, start + _FRAMES_AT_ONCE)
            np.abs(_spectra(frames[part], causal), out=result[part])
    size = layout.PHASE_WINDOW_SAMPLES
    frames, result = windows(size, 2), results[f"magnitudes_{size}"]
    for start in range(0, count, _FRAMES_AT_ONCE):
        part = slice(start, start + _FRAMES_AT_ONCE)
        spectra = _spectra(frames[start : part.stop + 2], causal)
        result[part], results[SURPRISE][part] = _with_surprise(spectra)
    return results


def _with_surprise(
    spectra: NDArray[np.complex64],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For all but the first two, their magnitudes and those of the errors in predicting them."""
    sizes = np.abs(spectra)
    turns = spectra[1:-1] * spectra[:-2].conj()
    turns *= 1 / (sizes[1:-1] * sizes[:-2] + np.float32(1e-12))
    return sizes[2:], np.abs(spectra[2:] - spectra[1:-1] * turns)


def _spectra(windows: NDArray[np.float32], causal: bool) -> NDArray[np.complex64]:
    # Unless it is asked to scale, NumPy transforms in float64, which takes four times as long.
    spectra = np.fft.rfft(windows * _scaled_taper(windows.shape[1], causal), norm="forward")
    return spectra.astype(np.complex64, copy=False)


@functools.cache
def _scaled_taper(size: int, causal: bool) -> NDArray[np.float32]:
    return layout.taper(size, causal) * np.float32(size)
