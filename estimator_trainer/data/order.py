"""The order in which training visits a data set, as a function of the position alone.

A resumed run therefore goes on where it stopped, with no saved input state.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

__all__ = ["Order"]


class Order:
    """An endless series of indices, in which each epoch holds every one of `count` once.

    Args:
        count: The size of the data set.
        seed: Decides the shuffling, and what `rng` gives.
        worker: Each of a cluster's workers gets a series of its own.
        shuffle: If false, every epoch is in order.
    """

    def __init__(self, count: int, *, seed: int, worker: int = 0, shuffle: bool = True) -> None:
        self._count = count
        self._key = (seed % 2**64, worker)
        self._shuffle = shuffle

    def __getitem__(self, position: int) -> int:
        epoch, place = divmod(position, self._count)
        return int(_permutation(self._count, *self._key, epoch)[place]) if self._shuffle else place

    def rng(self, position: int) -> np.random.Generator:
        """The random numbers for what is done at `position`, such as cropping and augmenting."""
        return np.random.default_rng([*self._key, 1, position])


@functools.lru_cache(maxsize=4)
def _permutation(count: int, seed: int, worker: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, worker, 0, epoch]).permutation(count)
