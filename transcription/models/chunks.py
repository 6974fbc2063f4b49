"""Working through a long piece in overlapping chunks, so that memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Chunking:
    """Inference keeps `frames` frames at a time, computed with `context` more on either side."""

    frames: int
    context: int


@dataclass(frozen=True)
class Streaming:
    """How a recording goes through a network in order, in chunks or as it is heard.

    Attributes:
        chunking: The best size of a chunk, and the rows of input that it needs on either side.
        rows_ahead: How many of those after it matter.
        lag: How many frames the outputs stay behind the chunks. The first must have more.
        fewest_frames: Shorter chunks would be too much work.
    """

    chunking: Chunking
    rows_ahead: int
    lag: int = 0
    fewest_frames: int = 1


def windows(num_frames: int, chunking: Chunking) -> Iterator[tuple[slice, slice]]:
    """For each chunk, the frames to read, and those of its outputs to keep."""
    for start in range(0, num_frames, chunking.frames):
        first = max(start - chunking.context, 0)
        stop = start + chunking.frames
        yield slice(first, stop + chunking.context), slice(start - first, stop - first)
