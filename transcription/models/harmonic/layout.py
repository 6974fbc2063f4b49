"""The network's fixed sizes and intervals, and its spectra in NumPy.

The TensorFlow and ONNX forms share the sizes. The spectra are the ONNX form's input: ONNX Runtime's
own Fourier transform would take longer than all the rest of a small network.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from transcription.models.harmonic.defaults import TUNING_RANGE_HZ
from transcription.models.harmonic.waveform import HOP_SAMPLES, SAMPLE_RATE
from transcription.notes import MIN_PITCH

NUM_SEMITONES = 99  # From the lowest key up to half the sample rate.
BANDS_PER_SEMITONE = 3
NUM_BANDS = NUM_SEMITONES * BANDS_PER_SEMITONE
# From one band to the next, as a share of its frequency.
BAND_SPACING = 2 ** (1 / 12 / BANDS_PER_SEMITONE) - 1
# The long window tells low keys apart; the short one tells when they were struck.
WINDOW_SAMPLES = (4096, 1024)
# A window between them also looks at phase.
PHASE_WINDOW_SAMPLES = 2048
# A causal network's features are made from up to this many rows before their frame.
LOOK_BACK_ROWS = max(WINDOW_SAMPLES) // HOP_SAMPLES
# Magnitudes well below this are flattened rather than spread out by the logarithm.
MAGNITUDE_FLOOR = 0.003

# Each key's outputs, with biases that start near the labels' own rates.
HEADS = {
    "onset": -4.5,
    "frame": -3.0,
    "offset": -4.5,
    "velocity": 0.5,
    "key": -3.5,
    "release": -4.5,
}
PEDAL_HEADS = {"pedal": -1.0, "lift": -3.0}
PART_HEADS = ("onset", "frame", "offset")
SHARED_CHANNELS = 8
PEDAL_CHANNELS = 32

# In semitones from a key: the octave below, which could be the true note, and its own partials.
HARMONICS = (-12, 0, 12, 19, 24, 28, 31, 34, 36, 38, 42)
# The keys that share partials with it, and its neighbours.
_RELATIVES = (-28, -24, -19, -12, -1, 1, 12, 19)
# A block that looks far in time asks what else the hand played, which tells when it let go.
_HAND = (-12, -7, -4, -2, 2, 4, 7, 12)

SURPRISE = "surprise"
_FRAMES_AT_ONCE = 32  # Their windows and spectra stay in the cache.
#: The name of each spectrum that the network takes, and its window's size.
SPECTRUM_SIZES = {
    **{f"magnitudes_{n}": n for n in (*WINDOW_SAMPLES, PHASE_WINDOW_SAMPLES)},
    SURPRISE: PHASE_WINDOW_SAMPLES,
}


def relatives(dilation: int, hand_dilation: int) -> tuple[int, ...]:
    """The other keys that a block looks at, in semitones from each key."""
    return _HAND if dilation >= hand_dilation else _RELATIVES


def part_heads(num_parts: int) -> dict[str, float]:
    """The outputs of all parts, in the manner of `HEADS`."""
    return {f"part{i}_{head}": HEADS[head] for i in range(num_parts) for head in PART_HEADS}


def stem_dilations(stem_layers: int) -> list[int]:
    return [2**index for index in range(stem_layers)]


def rows_ahead(size: int, causal: bool) -> int:
    """How many rows of a window of `size` samples lie after its frame's time."""
    return 1 if causal else size // HOP_SAMPLES // 2


def taper(size: int, causal: bool) -> NDArray[np.float32]:
    """A Hann window that peaks at its frame's time. A `causal` one rises slowly and falls fast."""
    fall = rows_ahead(size, causal) * HOP_SAMPLES
    rise = size - fall
    window = np.append(np.hanning(2 * rise + 1)[:rise], np.hanning(2 * fall + 1)[fall:-1])
    return (window * 2 / np.sqrt(size * HOP_SAMPLES)).astype(np.float32)


def band_bins(size: int, bands: slice) -> tuple[range, NDArray[np.float32]]:
    """The bins of an FFT of `size` that `bands` can touch, and their centres at concert pitch."""
    pitches = MIN_PITCH + (np.arange(NUM_BANDS)[bands] - 1) / BANDS_PER_SEMITONE
    in_a4s = 2 ** ((pitches - 69) / 12) * size / SAMPLE_RATE
    lowest_a4, highest_a4 = TUNING_RANGE_HZ
    first = int(in_a4s[0] * lowest_a4 * (1 - BAND_SPACING))
    last = min(int(in_a4s[-1] * highest_a4 * (1 + BAND_SPACING)) + 1, size // 2)
    return range(first, last + 1), (440 * in_a4s).astype(np.float32)


def magnitudes(
    rows: NDArray[np.float32], causal: bool, frames: slice = slice(None)
) -> dict[str, NDArray[np.float32]]:
    """Each of `SPECTRUM_SIZES` as [1 + frames, bins], from the frame before the first of `frames`.

    Silence comes before the `rows` and after them.
    """
    margin = LOOK_BACK_ROWS + 1  # For the frame before the first.
    samples = np.zeros((margin + len(rows) + margin, HOP_SAMPLES), np.float32)
    samples[margin:-margin] = rows[:, :HOP_SAMPLES]
    first, stop, _ = frames.indices(len(rows))
    count = 1 + stop - first
    results = {
        name: np.empty((count, size // 2 + 1), np.float32) for name, size in SPECTRUM_SIZES.items()
    }

    def windows(size: int, frames_before: int) -> NDArray[np.float32]:
        start = (margin + first - 1 - frames_before + rows_ahead(size, causal)) * HOP_SAMPLES - size
        shape = frames_before + count, size
        return np.ndarray(shape, np.float32, samples, start * samples.itemsize, samples.strides)

    for size in WINDOW_SAMPLES:
        windowed, result = windows(size, 0), results[f"magnitudes_{size}"]
        for start in range(0, count, _FRAMES_AT_ONCE):
            part = slice(start, start + _FRAMES_AT_ONCE)
            np.abs(_spectra(windowed[part], causal), out=result[part])
    size = PHASE_WINDOW_SAMPLES
    windowed, result = windows(size, 2), results[f"magnitudes_{size}"]
    for start in range(0, count, _FRAMES_AT_ONCE):
        part = slice(start, start + _FRAMES_AT_ONCE)
        spectra = _spectra(windowed[start : part.stop + 2], causal)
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
    return taper(size, causal) * np.float32(size)
