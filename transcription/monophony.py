"""One note at a time, for a voice or a wind instrument."""

from __future__ import annotations

import dataclasses

import numpy as np

from transcription.notes import Notes

__all__ = ["one_at_a_time"]

# Notes that start closer together than this are rivals for one sound.
_TOGETHER_SECS = 0.06
# An earlier note that outlasts a later one by this much was never interrupted by it.
_OUTLASTS_SECS = 0.1


def one_at_a_time(notes: Notes) -> Notes:
    """The notes in order, each ending by the next one's start, and without the pedal.

    Of notes that start together, the strongest stays, by its length and loudness. A softer note
    within another is left out.
    """
    onsets, offsets, velocities = notes.onset_secs, notes.offset_secs, notes.velocities
    strengths = (offsets - onsets) * np.square(velocities)
    kept: list[int] = []
    for index in np.argsort(onsets, kind="stable").tolist():
        if not kept or onsets[index] >= offsets[kept[-1]]:
            kept.append(index)
            continue
        last = kept[-1]
        if onsets[index] - onsets[last] < _TOGETHER_SECS:
            kept[-1] = index if strengths[index] > strengths[last] else last
        elif (
            offsets[last] < offsets[index] + _OUTLASTS_SECS or velocities[index] >= velocities[last]
        ):
            kept.append(index)
    line = notes.select(np.array(kept, np.int64))
    ends = np.minimum(line.offset_secs, np.append(line.onset_secs[1:], np.inf))
    return dataclasses.replace(line, offset_secs=ends, pedal_secs=np.zeros((0, 2)))
