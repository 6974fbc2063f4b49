"""Notes drawn as the five label rolls of Onsets and Frames, each [frames, 88].

A span from `s` to `e` seconds covers frames `floor(s * fps)` up to, not including, `ceil(e * fps)`.
Notes are drawn in order of onset, later over earlier.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

LABEL_NAMES = ("frames", "onsets", "offsets", "velocities", "weights")
#: One more roll, which the original and its records lack: 1 where no loss is to be counted.
UNLABELLED = "unlabelled"
_ONSET_WEIGHT = 5.0

Secs = NDArray[np.float64]
Span = tuple[NDArray[np.int64], NDArray[np.int64]]


@dataclasses.dataclass(frozen=True)
class LabelDrawer:
    """The fields are the hparams of the same meaning."""

    frames_per_second: float
    onset_mode: str
    onset_length_ms: float
    onset_delay_ms: float
    offset_length_ms: float
    min_frame_occupancy: float
    onset_overlap: bool
    #: The fewest frames that a span covers: 0 in 2018, and 1 since.
    min_frames: int

    def __post_init__(self) -> None:
        if self.onset_mode not in ("length_ms", "window"):
            raise UserError(f"onset_mode={self.onset_mode} is unknown: use length_ms or window.")

    def num_rows(self, total_secs: float) -> int:
        """How far the labels reach. Beyond that, even the weights are 0."""
        return int(total_secs * self.frames_per_second + 1)

    def draw(
        self, notes: Notes, total_secs: float, max_velocity: float, first: int, count: int
    ) -> dict[str, NDArray[np.float32]]:
        """Frames `first` to `first + count` of the rolls. `notes` are in order of onset."""
        rolls = {name: np.zeros((count, NUM_KEYS), np.float32) for name in LABEL_NAMES}
        rows = max(0, self.num_rows(total_secs) - first)
        frames, onsets, offsets, velocities, weights = (roll[:rows] for roll in rolls.values())
        weights[:] = 1

        spans = np.stack(self._spans(notes, total_secs), axis=1) - first
        columns = notes.pitches - MIN_PITCH
        seen = (spans.max(axis=1) > 0) & (spans.min(axis=1) < len(frames))
        seen &= (columns >= 0) & (columns < NUM_KEYS)
        for column, level, onset_stop, (start, stop, on, on_stop, off, off_stop) in zip(
            columns[seen].tolist(),
            (notes.velocities[seen] / max_velocity).tolist(),
            spans[seen, 3].tolist(),
            spans[seen].clip(0, len(frames)).tolist(),
            strict=True,
        ):
            frames[start:stop, column] = 1
            onsets[on:on_stop, column] = 1
            offsets[off:off_stop, column] = 1
            velocities[start:stop, column] = level
            weights[on:on_stop, column] = _ONSET_WEIGHT
            if on_stop < stop:
                ages = np.arange(on_stop, stop) - onset_stop + 1
                weights[on_stop:stop, column] = _ONSET_WEIGHT / ages
        velocities *= onsets
        return rolls

    def _spans(self, notes: Notes, total_secs: float) -> tuple[NDArray[np.int64], ...]:
        """The first frame and the frame after the last: of each note, its onset and its offset."""
        start, stop = self._frames(notes.onset_secs, notes.offset_secs)

        on_secs = notes.onset_secs + self.onset_delay_ms / 1000
        on_end_secs = notes.offset_secs + self.onset_delay_ms / 1000
        on, on_stop = self._frames(
            on_secs, np.minimum(on_end_secs, on_secs + self.onset_length_ms / 1000)
        )
        if self.onset_mode == "window":
            on, on_stop = on - 1, on + 2

        offset_length_secs = self.offset_length_ms / 1000
        off_secs = np.minimum(notes.offset_secs, total_secs - offset_length_secs)
        off, off_stop = self._frames(off_secs, off_secs + offset_length_secs)

        if not self.onset_overlap:
            start, stop = on_stop, np.maximum(stop, on_stop + 1)
        return start, stop, on, on_stop, off, np.maximum(off_stop, off + 1)

    def _frames(self, start_secs: Secs, end_secs: Secs) -> Span:
        start_at, end_at = start_secs * self.frames_per_second, end_secs * self.frames_per_second
        start, stop = start_at.astype(np.int64), np.ceil(end_at).astype(np.int64)
        if self.min_frame_occupancy > 0:
            start += start + 1 - start_at < self.min_frame_occupancy
            # From the first frame, as in the original, so only short spans lose their last.
            stop -= end_at - start - 1 < self.min_frame_occupancy
        return start, np.maximum(stop, start + self.min_frames)
