"""The options of a transcription, the same on the command line and from Python."""

from __future__ import annotations

import dataclasses
import math
import numbers
import re
from typing import Any, Self

import numpy as np

from estimator_trainer.data.tables import parse_secs
from estimator_trainer.errors import UserError, did_you_mean
from transcription.midi.writer import DEFAULT_TEMPO
from transcription.models.harmonic.defaults import TUNING_RANGE_HZ
from transcription.notes import Notes, named_pitch

NOTE_ENDS = ("sound", "keys")

_TEMPOS = (10, 1000)
_PITCH_NAME = re.compile(r"([A-G])([#♯B♭]?)(-?[0-9])")
# With `monophonic`: notes that start closer together than this are one sound.
_TOGETHER_SECS = 0.06
# An earlier note that outlasts a later one by this much was never interrupted by it.
_OUTLASTS_SECS = 0.1
# Everyday names for General MIDI instruments.
_INSTRUMENT_ALIASES = {
    "piano": "acoustic_grand_piano",
    "electric_piano": "electric_piano_1",
    "clavi": "clavinet",
    "organ": "church_organ",
    "guitar": "acoustic_guitar_steel",
    "acoustic_guitar": "acoustic_guitar_steel",
    "classical_guitar": "acoustic_guitar_nylon",
    "electric_guitar": "electric_guitar_clean",
    "bass": "electric_bass_finger",
    "electric_bass": "electric_bass_finger",
    "double_bass": "contrabass",
    "harp": "orchestral_harp",
    "strings": "string_ensemble_1",
    "choir": "choir_aahs",
    "voice": "voice_oohs",
    "synth_voice": "synth_choir",
    "horn": "french_horn",
    "sax": "alto_sax",
    "saxophone": "alto_sax",
}


@dataclasses.dataclass(frozen=True)
class Options:
    """Checked values, in MIDI numbers and seconds. `transcription.transcribe` describes each."""

    onset_threshold: float | None = None
    frame_threshold: float | None = None
    min_note_duration_ms: float = 0
    min_pitch: int = 0
    max_pitch: int = 127
    start: float = 0
    end: float = math.inf
    tempo: float = DEFAULT_TEMPO
    note_ends: str = "sound"
    tuning: float | None = None
    pitch_bends: bool = False
    monophonic: bool = False
    instrument: str | None = None
    parts: bool = False

    @classmethod
    def parse(cls, **given: Any) -> Self:
        """From values as people give them, such as `min_pitch="C3"`. `None` means the default."""
        values = {name: value for name, value in given.items() if value is not None}
        for name, value in values.items():
            if name in ("min_pitch", "max_pitch"):
                values[name] = _pitch(name, value)
            elif name in ("start", "end"):
                values[name] = parse_secs(name, value)
            elif name in ("note_ends", "instrument"):
                values[name] = str(value).strip().lower()
            elif name in ("pitch_bends", "monophonic", "parts"):
                if value not in (True, False):
                    raise UserError(f"{name}={value!r} must be True or False.")
                values[name] = bool(value)
            elif not isinstance(value, numbers.Real):
                raise UserError(f"{name}={value!r} must be a number.")
            else:
                values[name] = float(value)
        return cls(**values)

    def __post_init__(self) -> None:
        ranges = {
            "onset_threshold": (0, 1),
            "frame_threshold": (0, 1),
            "min_note_duration_ms": (0, math.inf),
            "min_pitch": (0, 127),
            "max_pitch": (0, 127),
            "start": (0, math.inf),
            "tempo": _TEMPOS,
            "tuning": TUNING_RANGE_HZ,
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise UserError(f"{name}={value:g} must be {allowed}.")
        if self.note_ends not in NOTE_ENDS:
            raise UserError(f"note_ends={self.note_ends} must be {' or '.join(NOTE_ENDS)}.")
        if self.min_pitch > self.max_pitch:
            raise UserError(f"min_pitch={self.min_pitch} is above max_pitch={self.max_pitch}.")
        if not self.start < self.end:
            raise UserError(f"end={self.end:g} must come after start={self.start:g}.")
        self.program()

    def program(self) -> int:
        """The `instrument`'s number in General MIDI, counted from 0."""
        return 0 if self.instrument is None else _program(self.instrument)

    def hparams(self) -> dict[str, float]:
        """The thresholds, the tuning and the parts that were asked for, as hparams."""
        values = {
            "predict_onset_threshold": self.onset_threshold,
            "predict_frame_threshold": self.frame_threshold,
            "tuning_hz": self.tuning,
            "predict_parts": self.parts or None,
        }
        return {name: value for name, value in values.items() if value is not None}

    def select(self, notes: Notes) -> Notes:
        """The notes that were asked for. What still sounds at `end` is cut off there."""
        if self.note_ends == "keys":
            notes = notes.at_key_releases()
        if self.min_pitch > 0 or self.max_pitch < 127:
            pitches = notes.pitches
            notes = notes.select((pitches >= self.min_pitch) & (pitches <= self.max_pitch))
        notes = self._long_enough(notes)
        if self.monophonic:
            notes = self._long_enough(_monophonic(notes))
        if self.start == 0 and self.end == math.inf:
            return notes
        notes = notes.select((notes.onset_secs >= self.start) & (notes.onset_secs < self.end))
        presses = notes.pedal_secs.clip(self.start, self.end)
        return dataclasses.replace(
            notes,
            offset_secs=np.minimum(notes.offset_secs, self.end),
            pedal_secs=presses[presses[:, 1] > presses[:, 0]],
        )

    def _long_enough(self, notes: Notes) -> Notes:
        if not self.min_note_duration_ms:
            return notes
        # Rounded, or of two notes that last the same, one might fall just short.
        durations_ms = np.round((notes.offset_secs - notes.onset_secs) * 1000, 3)
        return notes.select(durations_ms >= self.min_note_duration_ms)


def _monophonic(notes: Notes) -> Notes:
    """The notes in order, each ending by the next onset of its part, and without the pedal."""
    parts = np.full(len(notes), "") if notes.parts is None else notes.parts
    ends, is_kept = notes.offset_secs.copy(), np.zeros(len(notes), bool)
    for part in np.unique(parts):
        in_part = np.flatnonzero(parts == part)
        line = in_part[_line(notes.select(in_part))]
        is_kept[line] = True
        ends[line[:-1]] = np.minimum(ends[line[:-1]], notes.onset_secs[line[1:]])
    order = np.argsort(notes.onset_secs, kind="stable")
    cut = dataclasses.replace(notes, offset_secs=ends, pedal_secs=np.zeros((0, 2)))
    return cut.select(order[is_kept[order]])


def _line(notes: Notes) -> list[int]:
    """The indices of the notes that one voice would keep, in order of onset.

    Of notes that start together, the strongest stays, by its duration and velocity. A softer note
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
    return kept


def _program(instrument: str) -> int:
    """The program of a name such as `violin` or `Acoustic Guitar (nylon)`."""
    from pretty_midi import program_to_instrument_name

    def words(name: str) -> list[str]:
        return re.findall(r"[^\W_]+", name.lower())

    programs = {"_".join(words(program_to_instrument_name(x))): x for x in range(128)}
    programs |= {alias: programs[name] for alias, name in _INSTRUMENT_ALIASES.items()}
    for name, program in programs.items():
        if "".join(words(name)) == "".join(words(instrument)):
            return program
    raise UserError(
        f"instrument={instrument} is not a General MIDI instrument."
        f"{did_you_mean(instrument.lower(), programs)}"
        " Give a name such as violin, flute, alto_sax, guitar or voice."
    )


def _pitch(name: str, value: object) -> int:
    text = str(value).strip().upper()
    if re.fullmatch(r"[0-9]{1,3}(\.0)?", text):
        return int(float(text))
    if match := _PITCH_NAME.fullmatch(text):
        return named_pitch(*match.groups())
    raise UserError(f"{name}={value} must be a MIDI number or a note, such as 60, C4 or Bb2.")
