"""An alignment as labels for training.

The score says which notes there are, and nothing more: their times, velocities and ends, and the
pedal, are the performance's. Where the two disagree, or nothing was heard, the labels are marked as
unknown. So a model that is trained on them ends its notes as the aligning model does.
"""

from __future__ import annotations

import numpy as np

from transcription.alignment.evidence import Evidence
from transcription.alignment.matching import Matches
from transcription.alignment.verdicts import PLAYED, Verdicts
from transcription.notes import Notes, within

# An onset's label reaches this far to either side.
_ONSET_SECS = 0.06
# A note that was not heard may have begun, or ended, this far from when it was due.
_EARLY_SECS, _LATE_SECS = 0.15, 0.3
USUAL_VELOCITY = 64


def labels_of(matches: Matches, verdicts: Verdicts, evidence: Evidence) -> Notes:
    heard = evidence.candidates
    is_heard, own = verdicts.played >= 0, heard.select(verdicts.played)
    has_end = is_heard & evidence.is_decoded[verdicts.played]
    onsets = np.where(is_heard, own.onset_secs, matches.due_secs)
    due_ends = np.maximum(matches.due_end_secs, onsets + _ONSET_SECS)
    releases = np.where(has_end, own.at_key_releases().offset_secs, due_ends)
    is_played = verdicts.of_notes == PLAYED
    # In the file, the pedal also holds a note that was never played.
    changes = np.r_[heard.pedal_secs.ravel(), 0]
    later = np.searchsorted(changes[:-1], releases)
    held_ends = np.where(later % 2, changes[later], releases)
    ends = np.where(is_played & has_end, own.offset_secs, held_ends)
    usual = np.median(own.velocities[has_end]) if has_end.any() else USUAL_VELOCITY
    velocities = np.where(is_heard, own.velocities, round(usual))

    # Of a faint note, only the onset is known.
    starts = np.where(is_played, onsets + _ONSET_SECS, onsets - _EARLY_SECS)
    order, following, stop = within(
        onsets[is_played],
        matches.pitches[is_played],
        (onsets + _ONSET_SECS + ends + _LATE_SECS) / 2,
        matches.pitches,
        (ends + _LATE_SECS - onsets - _ONSET_SECS) / 2,
    )
    next_secs = np.r_[onsets[is_played][order], 0][following] - _ONSET_SECS
    stops = np.where(stop > following, next_secs, ends + _LATE_SECS)
    others = heard.select(np.r_[verdicts.extras, verdicts.played[is_heard & ~is_played]])
    other_secs = others.onset_secs - _ONSET_SECS, others.offset_secs + _ONSET_SECS
    regions = np.r_[
        np.c_[starts, stops, matches.pitches, matches.pitches][~(is_played & has_end)],
        np.c_[*other_secs, others.pitches, others.pitches],
        np.c_[verdicts.doubtful_secs, np.tile([0, 127], (len(verdicts.doubtful_secs), 1))],
    ]
    notes = Notes(
        *(onsets, ends, matches.pitches, velocities, heard.pedal_secs),
        held_secs=releases - onsets,
        unlabelled=regions[regions[:, 1] > regions[:, 0]],
    )
    order = np.argsort(onsets, kind="stable")
    return notes.select(order[np.isin(matches.pitches[order], range(128))])
