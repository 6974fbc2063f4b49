"""A MIDI file's notes in one call, for users' own scripts. The format is `transcription.midi`'s."""

from __future__ import annotations

import os

from transcription.midi.performance import Performance
from transcription.midi.reader import MidiFile


def read_midi(path: str | os.PathLike[str]) -> Performance:
    """The keys and the pedals of the MIDI file at `path`, at their times in seconds."""
    return MidiFile.read(path).performance()
