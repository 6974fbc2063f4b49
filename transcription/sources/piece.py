"""A recording with its notes, and the reference through which a source offers one."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, audio_info
from transcription.midi.performance import Performance
from transcription.sources.labels import clean_labels, read_labels
from transcription.sources.public import is_slakh_stem

#: The version of the rules by which files become samples and notes. What is kept of a piece is kept
#: under it, so raise it whenever the same files would give something else.
READING_RULES = 3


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

    def cleaned(self, *, drums: bool) -> tuple[Piece, list[str]]:
        """The piece with `clean_labels` applied, and what that changed."""
        performance, changes = clean_labels(self.performance, drums=drums)
        max_velocity = self.max_velocity
        # If the loudest note is among these, it may have been the metronome's.
        if changes and max_velocity == self.performance.keys.velocities.max():
            max_velocity = int(performance.keys.velocities.max(initial=1))
        return Piece(self.id, self.audio, performance, max_velocity), changes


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
    """A recording, and its MIDI file or table of notes."""

    audio: Path
    labels: Path
    #: The labels of a mix's other parts, if each has a file of its own.
    more_labels: tuple[Path, ...] = ()

    @property
    def offset(self) -> int:
        """The same MIDI file gives other notes inside Slakh than outside."""
        return int(is_slakh_stem(self.labels))

    @property
    def name(self) -> str:
        return str(self.audio)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.audio, self.labels, *self.more_labels

    def load(self) -> Piece:
        performance = Performance.mixed([read_labels(path) for path in self.files[1:]])
        max_velocity = int(performance.keys.velocities.max(initial=1))
        return Piece(self.name, self.audio, performance, max_velocity)
