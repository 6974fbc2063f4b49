"""Evening out velocities.

A real piano's keys reach a microphone unevenly, by about 6 dB, and the network takes some of that
for touch. A hand plays neighbouring notes more alike than that, so they tell about one another.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from transcription.notes import Notes

__all__ = ["even_touch"]

# Another note's say falls to nothing at these distances.
_REACH_SECS, _REACH_SEMITONES = 0.9, 12
# Later notes have a say only within a chord, so that live sound need not wait for them.
_CHORD_SECS = 0.04
_MOST_NEIGHBOURS = 32
# A note whose neighbours' says add up to this moves half as far as it could.
_HALF_SAY = 0.3


def even_touch(notes: Notes, share: float) -> Notes:
    """Moves each velocity up to `share` of the way to its neighbours'. Onsets must be in order."""
    pulls, says = np.zeros(len(notes)), np.zeros(len(notes))
    for lag in range(1, _MOST_NEIGHBOURS + 1):
        earlier, later = slice(None, -lag), slice(lag, None)
        gap_secs = notes.onset_secs[later] - notes.onset_secs[earlier]
        semitones = np.abs(notes.pitches[later] - notes.pitches[earlier])
        rise = notes.velocities[later] - notes.velocities[earlier]
        say = np.maximum(1 - gap_secs / _REACH_SECS, 0)
        say *= np.maximum(1 - semitones / _REACH_SEMITONES, 0)
        says[later] += say
        pulls[later] -= say * rise
        say_in_chord = say * (gap_secs < _CHORD_SECS)
        says[earlier] += say_in_chord
        pulls[earlier] += say_in_chord * rise
    velocities = notes.velocities + share * pulls / (says + _HALF_SAY)
    return dataclasses.replace(notes, velocities=np.rint(velocities).astype(np.int64))
