"""Evening out velocities.

A real piano's keys reach a microphone unevenly, by about 6 dB, and the network takes some of that
for touch. A hand plays neighbouring notes more alike than that, so they tell about one another.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from transcription.notes import Notes

__all__ = ["even_touch"]

# Another note's weight falls to nothing at these distances.
_REACH_SECS, _REACH_SEMITONES = 0.9, 12
# Later notes count only within a chord. Live sound is told soon after that, and it keeps just a
# second of the past: to reach further either way would make its velocities differ from a file's.
_CHORD_SECS = 0.04
_MOST_NEIGHBOURS = 32
# A note whose neighbours' weights add up to this moves half as far as it could.
_HALF_WEIGHT = 0.3


def even_touch(notes: Notes, share: float) -> Notes:
    """Moves each velocity up to `share` of the way to its neighbours'. Onsets must be in order."""
    if not share:
        return notes
    pulls, totals = np.zeros(len(notes)), np.zeros(len(notes))
    for lag in range(1, _MOST_NEIGHBOURS + 1):
        earlier, later = slice(None, -lag), slice(lag, None)
        gap_secs = notes.onset_secs[later] - notes.onset_secs[earlier]
        semitones = np.abs(notes.pitches[later] - notes.pitches[earlier])
        rise = notes.velocities[later] - notes.velocities[earlier]
        weight = np.maximum(1 - gap_secs / _REACH_SECS, 0)
        weight *= np.maximum(1 - semitones / _REACH_SEMITONES, 0)
        totals[later] += weight
        pulls[later] -= weight * rise
        weight_in_chord = weight * (gap_secs < _CHORD_SECS)
        totals[earlier] += weight_in_chord
        pulls[earlier] += weight_in_chord * rise
    velocities = notes.velocities + share * pulls / (totals + _HALF_WEIGHT)
    return dataclasses.replace(notes, velocities=np.rint(velocities).astype(np.int64))
