"""The network's input: the waveform at a standard level, cut into rows of one hop.

Frame `t` is centred on the first sample of row `t`, so it stands for `t / FRAMES_PER_SEC` seconds.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, stream_audio
from transcription.data.rows import Rows, spool

__all__ = [
    "FRAMES_PER_SEC",
    "HOP_SAMPLES",
    "LEVEL",
    "MARGIN_ROWS",
    "QUIETEST",
    "SAMPLE_RATE",
    "levelled_rows",
]

SAMPLE_RATE = 16_000
HOP_SAMPLES = 512
FRAMES_PER_SEC = SAMPLE_RATE / HOP_SAMPLES
# A frame's features are made from this many rows to either side.
MARGIN_ROWS = 5

# A recording's level is the mean of its rows' RMS, weighted by that RMS so that silence has no say.
LEVEL = 0.1
# Recordings below this level are raised no further: what is left there is the converter's noise.
QUIETEST = 1e-4


def levelled_rows(source: AudioSource) -> Rows:
    """[rows, HOP_SAMPLES] of the whole recording, scaled to `LEVEL`."""
    rows = spool(_rows(stream_audio(source, SAMPLE_RATE)))
    power = amplitude = 0.0
    for block in rows.blocks():
        mean_squares = np.einsum("ij,ij->i", block, block).astype(np.float64) / HOP_SAMPLES
        power += mean_squares.sum()
        amplitude += np.sqrt(mean_squares).sum()
    gain = np.float32(LEVEL / max(power / max(amplitude, 1e-30), QUIETEST))
    return rows.changed(lambda block: block * gain)


def _rows(blocks: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) - len(samples) % HOP_SAMPLES])
        yield whole.reshape(-1, HOP_SAMPLES)
    yield np.pad(rest, (0, HOP_SAMPLES - len(rest)))[np.newaxis]
