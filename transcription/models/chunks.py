"""Working through a long piece in overlapping chunks, so that memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Chunking:
    """Inference keeps `frames` frames at a time, computed with `context` more on either side."""

    frames: int
    context: int


def windows(num_frames: int, chunking: Chunking) -> Iterator[tuple[slice, slice]]:
    """For each chunk, the frames to read, and those of its outputs to keep."""
    for start in range(0, num_frames, chunking.frames):
        first = max(start - chunking.context, 0)
        stop = start + chunking.frames
        yield slice(first, stop + chunking.context), slice(start - first, stop - first)
