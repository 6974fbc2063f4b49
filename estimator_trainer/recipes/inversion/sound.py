"""From log-mel patches back to samples: least squares for the magnitudes, Griffin-Lim for phase."""

from __future__ import annotations

import numpy as np
from scipy import signal

from estimator_trainer.recipes.embeddings.frontend import (
    BANDS,
    FFT_SAMPLES,
    HOP_SAMPLES,
    WINDOW_SAMPLES,
    mel_matrix,
)
from estimator_trainer.recipes.embeddings.teachers import Floats

__all__ = ["samples_of"]

_FRAMES = {"nperseg": WINDOW_SAMPLES, "noverlap": WINDOW_SAMPLES - HOP_SAMPLES, "nfft": FFT_SAMPLES}
_BLOCK_PATCHES = 64  # A minute at a time keeps memory flat.
_FILTER_ROUNDS = 30
_MOMENTUM = 0.99  # Perraudin, Balazs and Søndergaard's fast Griffin-Lim (2013).


def samples_of(patches: Floats, log_offset: float, rounds: int = 60) -> Floats:
    """[n, 96, 64] of ln(mel + `log_offset`) to 0.96 s for each patch, at 16 kHz."""
    blocks = np.split(patches, range(_BLOCK_PATCHES, len(patches), _BLOCK_PATCHES))
    mels = (np.maximum(np.exp(block.reshape(-1, BANDS)) - log_offset, 0) for block in blocks)
    return np.concatenate([_griffin_lim(_magnitudes(mel), rounds) for mel in mels])


def _magnitudes(mel: Floats) -> Floats:
    """Multiplicative updates, which keep them from going negative as a pseudo-inverse would."""
    filters = mel_matrix()
    wanted = mel @ filters.T
    sizes = wanted.copy()
    for _ in range(_FILTER_ROUNDS):
        sizes *= wanted / (sizes @ filters @ filters.T + 1e-12)
    return sizes


def _griffin_lim(magnitudes: Floats, rounds: int) -> Floats:
    # SciPy divides by the window's sum, and centres its frames: these lie a hop later than ours.
    sizes = np.pad(magnitudes.T, ((0, 0), (1, 0)), "edge") / (WINDOW_SAMPLES / 2)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(sizes.shape)).astype(np.complex64)
    earlier = np.zeros_like(phases)
    for _ in range(rounds):
        consistent = signal.stft(signal.istft(sizes * phases, **_FRAMES)[1], **_FRAMES)[2]
        phases = consistent + _MOMENTUM * (consistent - earlier)
        phases /= np.abs(phases) + 1e-20
        earlier = consistent
    return signal.istft(sizes * phases, **_FRAMES)[1].astype(np.float32)
