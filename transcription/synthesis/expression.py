"""How a player shapes a line: timing, articulation, vibrato, slides, swells and intonation.

Curves have `CURVE_RATE` points a second.
"""

from __future__ import annotations

import dataclasses
import itertools
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcription.synthesis.arrangements import Line, Written

Rng = np.random.Generator
Floats = NDArray[np.float64]
#: Instruments that are played alike. "lead", "pluck" and the last two are synthesizers.
Family = Literal[
    "bowed", "wind", "organ", "guitar", "bass", "struck", "piano", "pad", "choir",
    "lead", "pluck", "synth_bass", "sub_bass",
]  # fmt: skip

CURVE_RATE = 200
_WIDEST_SLIDE_SEMITONES = 5


class Played(NamedTuple):
    """A note as it sounds, which is its label."""

    onset_secs: float
    offset_secs: float
    pitch: int
    #: Its amplitude, where 1 is a usual note's.
    level: float
    #: The pitch at each point from the onset on, as a MIDI number with a fraction.
    curve: Floats


class Gesture(NamedTuple):
    """One note for a sampler. The curves cover `secs`, which reach past both of its ends."""

    note: Written
    level: float
    secs: Floats
    pitches: Floats
    gains: Floats
    #: A slurred note starts in the middle of its sample, with no attack.
    slurred: bool


@dataclasses.dataclass(frozen=True)
class Manner:
    """One player's habits."""

    tuning_semitones: float = 0
    vibrato_semitones: float = 0
    vibrato_hz: float = 5.5
    intonation_semitones: float = 0.04
    drift_semitones: float = 0
    swell_db: float = 0
    slurred_share: float = 0
    slide_share: float = 0
    detached_share: float = 0.15
    #: The longest fade that is put over a sample's own attack.
    attack_secs: float = 0
    release_secs: float = 0.04
    timing_secs: float = 0.008

    @classmethod
    def draw(cls, rng: Rng, family: Family, *, leads: bool) -> Manner:
        """A player of `family`. One who `leads` has the tune, and takes more liberties."""
        if family in ("pad", "choir") and not leads:
            return cls(
                vibrato_semitones=rng.uniform(0, 0.2) * (rng.random() < 0.3),
                drift_semitones=rng.uniform(0, 0.06),
                swell_db=rng.uniform(0, 5),
                detached_share=0,
                attack_secs=rng.choice([0.02, 0.15, 0.5]),
                release_secs=rng.uniform(0.03, 0.15),
            )
        if family in ("bowed", "wind", "choir"):
            bowed = family != "wind"
            return cls(
                vibrato_semitones=rng.uniform(0.05, 0.5 if leads else 0.3)
                * (rng.random() < (0.8 if bowed else 0.45)),
                vibrato_hz=rng.uniform(4.5, 7),
                intonation_semitones=rng.uniform(0.03, 0.13),
                drift_semitones=rng.uniform(0.01, 0.07),
                swell_db=rng.uniform(0.5, 4),
                slurred_share=rng.uniform(0.05, 0.85),
                slide_share=rng.uniform(0, 0.4 if bowed else 0.25) * (1 if leads else 0.4),
                detached_share=rng.choice([0, 0.05, 0.15, 0.6]),
                attack_secs=rng.uniform(0.01, 0.12),
                release_secs=rng.uniform(0.015, 0.08 if bowed else 0.04),
                timing_secs=rng.uniform(0.008, 0.03),
            )
        plain = cls(release_secs=rng.uniform(0.012, 0.05), timing_secs=rng.uniform(0.002, 0.012))
        if family in ("guitar", "bass", "lead", "synth_bass", "sub_bass") and leads:
            return dataclasses.replace(
                plain,
                vibrato_semitones=rng.uniform(0.05, 0.35) * (rng.random() < 0.25),
                slurred_share=rng.choice([0, 0.1, 0.25]),
                slide_share=rng.choice([0, 0.1, 0.3]),
            )
        return dataclasses.replace(plain, detached_share=0.15 * (family in ("organ", "struck")))


def gestures(rng: Rng, line: Line, manner: Manner) -> list[Gesture]:
    """The line as one player of that `manner` plays it."""
    line, slurs = _articulated(rng, line, manner)
    tunings = np.clip(rng.normal(0, manner.intonation_semitones, len(line)), -0.3, 0.3)
    centres = np.array([note.pitch for note in line]) + tunings + manner.tuning_semitones
    # How long the pitch takes to reach each note from the one before it.
    slides = np.zeros(len(line) + 1)
    for index, (before, note) in enumerate(itertools.pairwise(line), 1):
        is_near = abs(note.pitch - before.pitch) <= _WIDEST_SLIDE_SEMITONES
        if slurs[index] and is_near and rng.random() < 2 * manner.slide_share:
            shorter = min(x.offset_secs - x.onset_secs for x in (before, note))
            slides[index] = min(rng.uniform(0.03, 0.2), 0.5 * shorter)
    fades = rng.uniform(0.015, 0.06, len(line) + 1)
    levels_db = 3 * wander(rng, len(line), 6) + rng.normal(0, 1.8, len(line))
    shaped = []
    for index, note in enumerate(line):
        onset, offset, _ = note
        secs = np.arange(onset - 0.05, offset + 5 * manner.release_secs + 0.05, 1 / CURVE_RATE)
        vibrato = _vibrato(rng, secs - onset, manner)
        pitches = centres[index] + vibrato + manner.drift_semitones * wander(rng, len(secs), 60)
        if slides[index]:
            pitches += (centres[index - 1] - centres[index]) * ramp(onset - secs, slides[index])
        elif not slurs[index] and rng.random() < manner.slide_share:
            scoop_secs = min(rng.uniform(0.02, 0.07), 0.15 * (offset - onset))
            pitches -= rng.uniform(-0.3, 1.2) * np.exp(-np.maximum(secs - onset, 0) / scoop_secs)
        if slides[index + 1]:
            pitches += (centres[index + 1] - centres[index]) * ramp(
                secs - offset, slides[index + 1]
            )

        progress = np.clip((secs - onset) / (offset - onset), 0, 1)
        swell = rng.normal(0.3, 0.7) * np.sin(np.pi * progress) + rng.normal(-0.2, 0.8) * progress
        gains_db = manner.swell_db * (swell + 0.3 * wander(rng, len(secs), 30))
        if offset - onset > 1.5:
            gains_db += 0.6 * manner.swell_db * wander(rng, len(secs), rng.uniform(80, 300))
        gains = 10 ** ((gains_db + rng.uniform(-6, 6) * vibrato) / 20)
        if slurs[index]:
            gains *= ramp(secs - onset, fades[index])
        elif attack_secs := min(manner.attack_secs, 0.6 * (offset - onset)) * rng.random():
            gains *= np.clip(0.2 + (secs - onset) / attack_secs, 0, 1)
        if slides[index + 1]:
            gains *= ramp(offset - secs, fades[index + 1])
        else:
            gains *= np.exp(-np.maximum(secs - offset + 0.01, 0) / manner.release_secs)
        level = 10 ** (levels_db[index] / 20)
        shaped.append(Gesture(note, level, secs, pitches, level * gains, slurs[index]))
    return shaped


def ramp(secs: Floats, length_secs: float) -> Floats:
    """A smooth rise from 0 to 1, which is half-way at 0 seconds."""
    return 0.5 + 0.5 * np.sin(np.pi * np.clip(secs / length_secs, -0.5, 0.5))


def wander(rng: Rng, size: int, period: float) -> Floats:
    """A random curve of about unit deviation, which turns every `period` points."""
    knots = rng.normal(0, 1.2, int(size / period) + 3)
    return np.interp(np.arange(size) / period + rng.random(), np.arange(len(knots)), knots)


def _articulated(rng: Rng, line: Line, manner: Manner) -> tuple[Line, list[bool]]:
    """The notes with a person's timing and gaps, and whether each is slurred from the last."""
    shifts = np.clip(rng.normal(0, manner.timing_secs, len(line)), -0.06, 0.06)
    shifts *= np.minimum([(x.offset_secs - x.onset_secs) / 0.3 for x in line], 1)
    onsets = [note.onset_secs + shift for note, shift in zip(line, shifts, strict=True)]
    timed, slurs = [], [False]
    for index, (note, following) in enumerate(itertools.zip_longest(line, line[1:])):
        onset, offset = onsets[index], note.offset_secs + shifts[index]
        joins = following is not None and following.onset_secs - note.offset_secs < 0.01
        repeats = joins and following.pitch == note.pitch
        slurs.append(joins and not repeats and rng.random() < manner.slurred_share)
        if joins:
            offset = onsets[index + 1]
        if joins and not slurs[-1]:
            gap = rng.uniform(0, 0.05) + repeats * rng.uniform(0, 0.04)
            if rng.random() < manner.detached_share:
                gap = rng.uniform(0.15, 0.55) * (offset - onset)
            offset -= min(gap, 0.55 * (offset - onset))
        timed.append(Written(onset, max(offset, onset + 0.03), note.pitch))
    return timed, slurs


def _vibrato(rng: Rng, since_onset: Floats, manner: Manner) -> Floats:
    if not manner.vibrato_semitones:
        return np.zeros(len(since_onset))
    hz = manner.vibrato_hz * (1 + 0.06 * wander(rng, len(since_onset), 50))
    depth = manner.vibrato_semitones * rng.uniform(0.4, 1.2)
    growth = np.clip((since_onset - rng.uniform(-0.1, 0.2)) / rng.uniform(0.1, 0.4), 0, 1)
    return depth * growth * np.sin(2 * np.pi * (np.cumsum(hz) / CURVE_RATE + rng.random()))
