"""Writing an audio file beside the MIDI file that labels it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from estimator_trainer.writing import atomic_write
from transcription.data.midi_reader import read_midi
from transcription.midi.writer import write_midi
from transcription.notes import Notes

SAMPLE_RATE = 16000
TAIL_SECS = 0.75  # What an instrument adds after the last release.


def write_pair(
    audio_path: Path,
    keys: Notes,
    play: Callable[[Notes], NDArray[np.float32]],
    *,
    drums: bool = False,
) -> float:
    """Writes `keys` and their pedal as MIDI, and their sound. Returns its length in seconds."""
    midi_path = audio_path.with_suffix(".mid")
    write_midi(midi_path, keys, drums=drums)
    # Playing what training will read from the file keeps sound and labels the same by design.
    return write_audio(audio_path, play(read_midi(midi_path).notes(sustain=True)))


def write_audio(path: Path, audio: NDArray[np.float32]) -> float:
    """Writes `audio` with its peak just under full scale. Returns its length in seconds."""
    with atomic_write(path) as file:
        soundfile.write(file, normalized(audio), SAMPLE_RATE, "PCM_16", format=path.suffix[1:])
    return len(audio) / SAMPLE_RATE


def normalized(audio: NDArray[np.float32]) -> NDArray[np.float32]:
    """The audio with its peak just under full scale."""
    return audio * np.float32(0.9 / max(np.abs(audio).max(initial=0), 1e-9))
