"""What the network should answer. Labels are soft, so they keep times finer than a frame."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

__all__ = ["LABEL_SHAPES", "ONSET_REACH", "draw_labels"]

# An onset or offset is a triangle of height 1 that falls to 0 this many frames to either side.
ONSET_REACH = 1.5
_OFFSET_REACH = 2.0

LABEL_SHAPES = {
    "onsets": (NUM_KEYS,),
    "frames": (NUM_KEYS,),
    "offsets": (NUM_KEYS,),
    "velocities": (NUM_KEYS,),
    "pedal": (1,),
    "pedal_weights": (1,),
}


def draw_labels(notes: Notes, num_frames: int, knows_pedal: bool) -> dict[str, NDArray[np.float32]]:
    """Rolls of `num_frames` rows. Notes may reach outside those frames and the 88 keys.

    `frames` and `pedal` are the share of each frame that a note or press covers; `velocities` are
    from 0 to 1, under the onsets. Unless `knows_pedal`, no press doesn't mean that it was up.
    """
    rolls = {
        name: np.zeros((num_frames, *shape), np.float32) for name, shape in LABEL_SHAPES.items()
    }
    notes = notes.on_keyboard()
    keys = notes.pitches - MIN_PITCH
    starts, ends = notes.onset_secs * FRAMES_PER_SEC, notes.offset_secs * FRAMES_PER_SEC

    for name, centres, reach in ("onsets", starts, ONSET_REACH), ("offsets", ends, _OFFSET_REACH):
        note, frame = _frames_between(centres - reach, centres + reach, num_frames)
        np.maximum.at(rolls[name], (frame, keys[note]), 1 - abs(frame - centres[note]) / reach)
        if name == "onsets":
            rolls["velocities"][frame, keys[note]] = notes.velocities[note] / 127
    _draw_spans(rolls["frames"], starts, ends, keys)
    downs, ups = notes.pedal_secs.T * FRAMES_PER_SEC
    _draw_spans(rolls["pedal"], downs, ups, np.zeros(len(downs), np.int64))
    rolls["pedal_weights"][:] = knows_pedal
    return rolls


def _draw_spans(
    roll: NDArray[np.float32],
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
    columns: NDArray[np.int64],
) -> None:
    span, frame = _frames_between(starts - 0.5, ends + 0.5, len(roll))
    covered = np.minimum(ends[span], frame + 0.5) - np.maximum(starts[span], frame - 0.5)
    np.add.at(roll, (frame, columns[span]), covered.astype(np.float32))
    np.clip(roll, 0, 1, out=roll)


def _frames_between(
    starts: NDArray[np.float64], ends: NDArray[np.float64], num_frames: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(span, frame) for every frame inside each span."""
    first = np.clip(np.ceil(starts), 0, num_frames).astype(np.int64)
    counts = np.maximum(np.clip(np.ceil(ends), 0, num_frames).astype(np.int64) - first, 0)
    span = np.repeat(np.arange(len(counts)), counts)
    return span, np.arange(len(span)) + (first - np.cumsum(counts) + counts)[span]
