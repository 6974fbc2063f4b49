"""The network's input: the waveform at a standard level, cut into rows of one hop.

Each row ends with one more value: the tuning in cents, to which the network shifts its bands.
Frame `t` is centred on the first sample of row `t`, so it stands for `t / FRAMES_PER_SEC` seconds.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, stream_audio
from transcription.data.rows import Change, Rows, spool

__all__ = [
    "FRAMES_PER_SEC",
    "HOP_SAMPLES",
    "LEVEL",
    "MARGIN_ROWS",
    "QUIETEST",
    "ROW_SIZE",
    "SAMPLE_RATE",
    "levelled_rows",
    "leveller",
    "row_amplitudes",
    "with_tuning",
]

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

# A bump on the microphone is over in fewer rows than this, and this many times louder than them.
_BUMP_ROWS, _BUMP_RATIO = 10, 6


def levelled_rows(source: AudioSource) -> Rows:
    """[rows, ROW_SIZE] of the whole recording, scaled to `LEVEL`, with bumps turned down."""
    rows = spool(with_tuning(block, 0) for block in _rows(stream_audio(source, SAMPLE_RATE)))
    amplitudes = np.concatenate([row_amplitudes(block) for block in rows.blocks()])
    return rows.changed(leveller(amplitudes))


def leveller(amplitudes: NDArray[np.float64]) -> Change:
    """What `levelled_rows` does to each block of a recording that has these `row_amplitudes`."""
    loudest = _loudest_beside_bumps(amplitudes)
    music = amplitudes[amplitudes <= _BUMP_RATIO * loudest]
    gain = LEVEL / max(float(np.square(music).sum()) / max(float(music.sum()), 1e-30), QUIETEST)

    def level(block: NDArray[np.float32]) -> NDArray[np.float32]:
        gains = np.full(len(block), gain, np.float32)
        if len(music) < len(amplitudes):
            found = row_amplitudes(block)
            bumps = found > _BUMP_RATIO * loudest
            gains[bumps] *= loudest / found[bumps]
        return block * gains[:, np.newaxis]

    return level


def with_tuning(rows: NDArray[np.floating], cents: float) -> NDArray[np.float32]:
    """[rows, ROW_SIZE] from rows of samples, which may have another tuning already."""
    return np.hstack([rows[:, :HOP_SAMPLES], np.full((len(rows), 1), cents, np.float32)])


def row_amplitudes(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each row's RMS."""
    samples = rows[:, :HOP_SAMPLES]
    return np.sqrt(np.einsum("ij,ij->i", samples, samples).astype(np.float64) / HOP_SAMPLES)


def _loudest_beside_bumps(amplitudes: NDArray[np.float64]) -> float:
    """The music's highest amplitude. One short note in silence or in hiss is no bump."""
    ranked = np.sort(amplitudes)[::-1]
    rank = _BUMP_ROWS + len(ranked) // 200  # A long recording may have several.
    if len(ranked) > 4 * rank:
        lasts = ranked[4 * rank] > ranked[rank] / 4
        swells = ranked[rank] > 2 * np.percentile(ranked, 10)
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
