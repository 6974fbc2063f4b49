"""Parts of a performance, and other ways to play them."""

from __future__ import annotations

import dataclasses

import numpy as np

from transcription.notes import Notes

_LEAD_IN_SECS = 0.3
_UNPEDALLED_SHARE = 0.2
# Without any press, labels leave open whether the pedal was used. This one says that it was not.
_PEDAL_IS_UP = np.array([[0.0, 0.002]])
_HAND_SEMITONES = 9


def cut_part(keys: Notes, start_secs: float, end_secs: float) -> Notes:
    """The keys struck in a span and the pedal during it, after a moment of silence."""
    part = keys.select((keys.onset_secs >= start_secs) & (keys.onset_secs < end_secs))
    # The last notes get a little time to sound before everything is released.
    last_secs, shift = end_secs + 0.5, _LEAD_IN_SECS - start_secs
    pedal = np.clip(part.pedal_secs, start_secs, last_secs)
    return dataclasses.replace(
        part,
        onset_secs=part.onset_secs + shift,
        offset_secs=np.minimum(part.offset_secs, last_secs) + shift,
        pedal_secs=pedal[pedal[:, 1] > pedal[:, 0]] + shift,
    )


def lift_fingers(keys: Notes, sounding: Notes, rng: np.random.Generator) -> Notes:
    """Plausible key releases for a performance whose notes already last as long as they sound.

    Transcribed MIDI is like that. Under the pedal, a finger then leaves about when its hand plays
    on. Any other performance is returned as it is.

    Args:
        keys: The notes as written, in order of onset.
        sounding: The same notes, held by the pedal.
        rng: Varies the articulation.
    """
    changes = keys.pedal_secs.ravel()
    pedalled = np.searchsorted(changes, keys.onset_secs + 0.1) % 2 == 1
    written, sustained = ((n.offset_secs - n.onset_secs).sum() for n in (keys, sounding))
    if pedalled.sum() < 0.3 * len(keys) or written < 0.72 * sustained:
        return keys
    ends = keys.offset_secs.copy()
    later = np.searchsorted(keys.onset_secs, keys.onset_secs + 0.06)
    for index, first in enumerate(later):
        near = abs(keys.pitches[first : first + 30] - keys.pitches[index]) <= _HAND_SEMITONES
        gap = keys.onset_secs[first + near.argmax()] - keys.onset_secs[index] if near.any() else 1
        end = keys.onset_secs[index] + min(gap, 1) * rng.uniform(0.55, 1.15)
        if end < ends[index] and np.searchsorted(changes, end) % 2:
            ends[index] = end
    return dataclasses.replace(keys, offset_secs=ends)


def vary_playing(keys: Notes, rng: np.random.Generator, *, drums: bool = False) -> Notes:
    """The same music in another key and tempo, with a person's uneven timing and velocities."""
    if not len(keys):
        return keys
    stretch = np.exp(rng.uniform(-0.2, 0.2))
    jitter = rng.normal(0, rng.uniform(0, 0.012), len(keys))
    onsets = np.maximum(keys.onset_secs * stretch + jitter, 0)
    # Sequenced notes often last to the very next one; fingers mostly leave sooner.
    lengths = (keys.offset_secs - keys.onset_secs) * stretch
    lengths *= rng.uniform(0.8, 1.0) * np.exp(rng.normal(0, 0.06, len(keys)))
    mean = keys.velocities.mean()
    velocities = mean + rng.uniform(-10, 14) + (keys.velocities - mean) * rng.uniform(0.85, 1.3)
    velocities += rng.normal(0, rng.uniform(0, 5), len(keys))
    pedal = keys.pedal_secs * stretch
    if not drums and (not len(pedal) or rng.random() < _UNPEDALLED_SHARE):
        pedal = _PEDAL_IS_UP
    varied = Notes(
        onsets,
        onsets + np.maximum(lengths, 0.03),
        keys.pitches + (0 if drums else rng.integers(-4, 5)),
        np.clip(np.rint(velocities), 10, 127).astype(np.int64),
        pedal,
    )
    return varied.on_keyboard()
