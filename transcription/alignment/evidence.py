"""What a performance is known to hold: its notes and, for a recording, those it may hold too.

A *candidate* is a possible onset. Its *strength*, from 0 to 1, is the network's probability.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, audio_info
from estimator_trainer.errors import UserError
from transcription.midi.reader import MidiFile
from transcription.models.family import Outputs
from transcription.models.harmonic.decoding import PEAK_MASS, peaks
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes, within
from transcription.sources.piece import clean_labels
from transcription.transcriber import Transcriber

_WEAKEST = 0.02
# A peak this near to a decoded note of its pitch is that note.
_SAME_SECS = 0.045
_KEPT_OUTPUTS = ("onset_probs", "frame_probs", "velocity_values")
_LEVELS = 255


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """
    Attributes:
        candidates: In order of onset, with the pedal. One that was not decoded has no length.
        strengths: One for each.
        secs: The performance's length.
        frame_levels: [frames, 88]: the probability that each key sounds, in 255ths. MIDI has none.
        frames_per_second: Their rate.
    """

    candidates: Notes
    strengths: NDArray[np.float64]
    secs: float
    frame_levels: NDArray[np.uint8] | None = None
    frames_per_second: float = 1

    @property
    def is_exact(self) -> bool:
        """Whether the candidates are just what was played."""
        return self.frame_levels is None

    @property
    def is_decoded(self) -> NDArray[np.bool_]:
        """Which candidates a transcription would have."""
        return self.is_exact | (self.candidates.offset_secs > self.candidates.onset_secs)

    def sounding(
        self, secs: NDArray[np.float64], pitches: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """The probability that each pitch sounds at its time. It is 1 where a model can't tell."""
        if self.frame_levels is None:
            return np.zeros(len(secs))
        frames = np.rint(secs * self.frames_per_second).clip(0, len(self.frame_levels) - 1)
        keys = (pitches - MIN_PITCH).clip(0, NUM_KEYS - 1)
        levels = self.frame_levels[frames.astype(np.int64), keys] / _LEVELS
        return np.where(keys + MIN_PITCH == pitches, levels, 1)


def of_notes(notes: Notes) -> Evidence:
    """Of notes that are known to be what was played."""
    notes = notes.select(np.argsort(notes.onset_secs, kind="stable"))
    return Evidence(notes, np.ones(len(notes)), float(notes.offset_secs.max(initial=0)))


def of_midi(path: Path) -> Evidence:
    """Of a performed MIDI file, less its drums."""
    return of_notes(clean_labels(MidiFile.read(path).performance(), drums=False)[0].notes())


def of_recording(transcriber: Transcriber, source: AudioSource) -> Evidence:
    """The notes that `transcriber` finds, and the peaks that stay under its threshold."""
    if transcriber.family.is_drum or "onset_probs" not in transcriber.family.output_names:
        raise UserError("Aligning needs a model that finds the onsets of pitched notes.")
    kept = {name: [np.zeros((1, NUM_KEYS), np.uint8)] for name in _KEPT_OUTPUTS}

    def keep(block: Outputs) -> Outputs:
        for name, blocks in kept.items():
            values = np.nan_to_num(block.get(name, block["onset_probs"])).clip(0, 1)
            blocks.append(np.rint(values * _LEVELS).astype(np.uint8))
        return block

    notes, secs = transcriber.transcribe(source, observe=keep), audio_info(source).secs
    # A row of silence at either end lets the first and the last frame be peaks.
    onsets, frames, velocities = (np.concatenate([*x, x[0]]) for x in kept.values())
    rate = transcriber.family.frames_per_second

    rows = np.rint(notes.onset_secs * rate + 1).astype(np.int64).clip(1, len(onsets) - 2)
    known = _strengths(onsets, rows, notes.pitches - MIN_PITCH)
    rows, keys, times = peaks(onsets / np.float32(_LEVELS), _WEAKEST)
    weak_secs, pitches = np.maximum(times - 1, 0) / rate, keys + MIN_PITCH
    first, stop = within(notes.onset_secs, notes.pitches, weak_secs, pitches, _SAME_SECS)[1:]
    new = first == stop
    weak_velocities = np.maximum(velocities[rows, keys][new].astype(np.int64) // 2, 1)
    candidates = Notes(
        np.r_[notes.onset_secs, weak_secs[new]],
        np.r_[notes.offset_secs, weak_secs[new]],
        np.r_[notes.pitches, pitches[new]],
        np.r_[notes.velocities, weak_velocities],
        notes.pedal_secs,
        held_secs=np.r_[notes.at_key_releases().offset_secs - notes.onset_secs, 0 * keys[new]],
    )
    order = np.argsort(candidates.onset_secs, kind="stable")
    strengths = np.r_[known, _strengths(onsets, rows[new], keys[new])].clip(_WEAKEST, 1)
    return Evidence(candidates.select(order), strengths[order], secs, frames[1:], rate)


def _strengths(
    onsets: NDArray[np.uint8], rows: NDArray[np.int64], keys: NDArray[np.int64]
) -> NDArray[np.float64]:
    return onsets[rows[:, None] + np.arange(-1, 2), keys[:, None]].sum(axis=1) / (
        _LEVELS * PEAK_MASS
    )
