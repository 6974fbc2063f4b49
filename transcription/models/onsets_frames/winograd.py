"""Winograd's F(6, 3) (Lavin and Gray, 2016), which both forms of the network convolve with.

Along one axis, a kernel of 3 taps gives a tile of 6 outputs from a span of 8 inputs:

    OUTPUT_TRANSFORM @ ((KERNEL_TRANSFORM @ taps) * (INPUT_TRANSFORM @ span))

That is 8 products instead of 18.
"""

from __future__ import annotations

import numpy as np

TAPS, TILE, SPAN = 3, 6, 8
#: With fewer input channels, the transforms cost more than they save.
FEWEST_CHANNELS = 32

# The method multiplies polynomials by their values at these points and at infinity.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


INPUT_TRANSFORM = np.linalg.inv(_evaluation(SPAN)).T.astype(np.float32)
KERNEL_TRANSFORM = _evaluation(TAPS).astype(np.float32)
OUTPUT_TRANSFORM = _evaluation(TILE).T.astype(np.float32)
