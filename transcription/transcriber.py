"""A loaded model that turns recordings into notes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import audio_info, stream_audio
from transcription.backends.backend import open_backend
from transcription.data.midi_writer import write_midi
from transcription.data.rows import Rows
from transcription.models.chunks import windows
from transcription.models.family import Outputs
from transcription.models.runs import Model
from transcription.notes import Notes

__all__ = ["Transcriber"]

_SHORTEST_SECS = 0.128  # One window of the spectrogram.
_SILENT_PEAK = 2 / 32768  # 16-bit silence, dithered.


class Transcriber:
    """The graph is built and restored once, for any number of recordings of any length."""

    def __init__(self, model: Model) -> None:
        self.family = model.family()
        self.featurizer = self.family.featurizer()
        self._backend = open_backend(model)

    def outputs(self, spec: Rows | NDArray[np.float32]) -> Iterator[Outputs]:
        """The network's outputs for a spectrogram, a chunk at a time."""
        for read, keep in windows(len(spec), self.family.chunking()):
            outputs = self._backend.outputs(spec[read])
            yield {name: values[keep] for name, values in outputs.items()}

    def all_outputs(self, spec: Rows | NDArray[np.float32]) -> Outputs:
        """`outputs` as one block."""
        blocks = list(self.outputs(spec))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def transcribe(self, audio_path: str | os.PathLike[str]) -> Notes:
        """The notes of an audio file, as `write` puts them in a MIDI file."""
        if not _has_sound(audio_path):
            # A network that never heard silence may answer it with anything.
            return self.family.notes([])
        return self.family.notes(self.outputs(self.featurizer.spectrogram(audio_path)))

    def write(self, midi_path: str | os.PathLike[str], notes: Notes) -> None:
        family = self.family
        write_midi(midi_path, notes, ticks_per_beat=family.ticks_per_beat, drums=family.is_drum)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _has_sound(path: str | os.PathLike[str]) -> bool:
    info = audio_info(path)
    return info.secs >= _SHORTEST_SECS and any(
        np.abs(block).max(initial=0) > _SILENT_PEAK
        for block in stream_audio(path, info.sample_rate)
    )
