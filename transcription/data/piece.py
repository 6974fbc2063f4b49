"""A recording with its notes, and the reference through which a source offers one."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, audio_info
from transcription.data.midi_reader import read_midi
from transcription.data.performance import Performance

__all__ = ["FilePair", "Piece", "PieceRef", "Preprocessed"]


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """`max_velocity` is that of the whole work, of which this piece may be a part."""

    id: str
    audio: AudioSource
    performance: Performance
    max_velocity: int

    @property
    def secs(self) -> float:
        return audio_info(self.audio).secs


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessed:
    """A piece that comes as a spectrogram and label rolls, without its audio.

    Records don't say how wide a frame is, so `spec` is flat.
    """

    id: str
    length: int
    spec: NDArray[np.float32]
    labels: dict[str, NDArray[np.float32]]
    performance: Performance


class PieceRef(Protocol):
    """Where a piece is. Making one reads no audio."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files whose contents decide the piece's."""

    @property
    def offset(self) -> int:
        """What tells it from other pieces in the same files."""

    def load(self) -> Piece | Preprocessed: ...


@dataclasses.dataclass(frozen=True)
class FilePair:
    """An audio file and its MIDI file."""

    audio: Path
    midi: Path
    offset = 0

    @property
    def name(self) -> str:
        return str(self.audio)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.audio, self.midi

    def load(self) -> Piece:
        performance = read_midi(self.midi)
        max_velocity = int(performance.keys.velocities.max(initial=1))
        return Piece(self.name, self.audio, performance, max_velocity)
