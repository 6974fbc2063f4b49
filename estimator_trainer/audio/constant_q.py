"""The constant-Q transform, scaled as librosa's, in centred frames with reflected ends."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.spectrogram import Samples, reflected

__all__ = ["constant_q_blocks"]

_BLOCK_FRAMES = 768
_LOBES = 16  # A Hann window's response is 80 dB down this many lobes from its centre.


def constant_q_blocks(
    samples: Samples,
    sample_rate: int,
    *,
    hop_samples: int,
    min_hz: float,
    num_bins: int,
    bins_per_octave: int,
) -> Iterator[NDArray[np.float32]]:
    """[frames, num_bins] magnitudes in consecutive blocks.

    One transform of a block's samples serves every bin. Each weighs its own narrow band by its
    window's response, and folds it to the frame rate before transforming back.

    Args:
        samples: The signal.
        sample_rate: Its rate in hertz.
        hop_samples: From one frame to the next.
        min_hz: The centre of the lowest bin.
        num_bins: How many bins there are in all.
        bins_per_octave: How many of them an octave has.
    """
    cycles = 1 / (2 ** (1 / bins_per_octave) - 1)  # How many periods a window holds.
    lengths = cycles * sample_rate / (min_hz * 2 ** (np.arange(num_bins) / bins_per_octave))
    context = int(lengths[0] / 2 / hop_samples) + 1
    frames = 1 << (_BLOCK_FRAMES + 2 * context - 1).bit_length()
    size, kept = frames * hop_samples, frames - 2 * context

    bands = []
    for length in lengths:
        low, high = (round((cycles + side) * size / length) for side in (-_LOBES, _LOBES))
        band = np.arange(max(low, 0), min(high, size // 2) + 1)
        lobe = band * length / size - cycles
        response = np.sinc(lobe) + (np.sinc(lobe - 1) + np.sinc(lobe + 1)) / 2
        bands.append((band[0], response * np.sqrt(length) / hop_samples))

    count = 1 + len(samples) // hop_samples if len(samples) else 0
    for first in range(0, count, kept):
        start = (first - context) * hop_samples
        spectrum = np.fft.rfft(reflected(samples, start, start + size))
        folded = np.empty((num_bins, frames), np.complex64)
        for row, (low, response) in zip(folded, bands, strict=True):
            # Where the band starts only turns each frame's phase, which the magnitude drops.
            band = spectrum[low : low + len(response)] * response
            row[:] = np.pad(band, (0, -len(band) % frames)).reshape(-1, frames).sum(axis=0)
        yield np.abs(np.fft.ifft(folded)).T[context : context + min(kept, count - first)]
