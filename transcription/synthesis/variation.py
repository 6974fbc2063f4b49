"""Parts of a performance, and other ways to play them."""

from __future__ import annotations

import dataclasses

import numpy as np

from transcription.notes import Notes

__all__ = ["cut_part", "vary_playing"]

_LEAD_IN_SECS = 0.3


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


def vary_playing(keys: Notes, rng: np.random.Generator, *, drums: bool = False) -> Notes:
    """The same music in another key and tempo, with a person's uneven timing and touch."""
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
    varied = Notes(
        onsets,
        onsets + np.maximum(lengths, 0.03),
        keys.pitches + (0 if drums else rng.integers(-4, 5)),
        np.clip(np.rint(velocities), 10, 127).astype(np.int64),
        keys.pedal_secs * stretch,
    )
    return varied.on_keyboard()
