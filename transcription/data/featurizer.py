"""The interface between a model and the input pipeline: how pieces become its examples."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource
from transcription.data.rows import Blocks, Rows
from transcription.data.stored import Stored
from transcription.notes import Notes
from transcription.sources.piece import Piece, Preprocessed


class LabelledFrames(NamedTuple):
    """One example: the network's input and its labels, with a row per frame."""

    spec: NDArray[np.float32]
    labels: Mapping[str, NDArray[np.float32]]
    #: How many of the rows are real, if the rest is padding.
    length: int | None = None
    #: The notes to score against, if they aren't the piece's own.
    notes: Notes | None = None
    #: The input that `Featurizer.spectrogram` gives for this audio, if that isn't `spec`.
    transcribe_spec: NDArray[np.float32] | None = None
    #: The notes of `transcribe_spec`, if `spec` and `notes` are only the piece's start.
    transcribe_notes: Notes | None = None

    def for_scores(self) -> tuple[NDArray[np.float32], Notes | None]:
        """The input and the true notes of `scores/*`."""
        return (
            self.spec if self.transcribe_spec is None else self.transcribe_spec,
            self.notes if self.transcribe_notes is None else self.transcribe_notes,
        )


class Shapes(NamedTuple):
    """The shape of one frame of each of an example's arrays."""

    spec: tuple[int, ...]
    labels: Mapping[str, tuple[int, ...]]
    #: Whether examples may have one.
    transcribe_spec: bool = False


class Featurizer(Protocol):
    """Methods are called from several threads at once.

    Notes on the drum channel are left out of the labels, unless it has a true attribute `drums`.
    """

    @property
    def cache_key(self) -> Mapping[str, object]:
        """As JSON values, all that `prepare` depends on besides the piece and its own code."""

    @property
    def sustain(self) -> bool:
        """Whether the pedal lengthens the notes that `Stored.notes` returns."""

    @property
    def excerpt_secs(self) -> float:
        """The length of a training example, or 0 if each is a whole piece."""

    @property
    def shapes(self) -> Shapes: ...

    def prepare(self, piece: Piece) -> Mapping[str, Blocks]:
        """The arrays to compute once and keep."""

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        """A training example. All of its randomness comes from `rng` and `draw_another`."""

    def whole(self, stored: Stored) -> LabelledFrames:
        """The piece's evaluation example."""

    def spectrogram(self, source: AudioSource) -> Rows | NDArray[np.float32]:
        """The network's input for a recording that is to be transcribed.

        As `Rows`, from `spool`, it stays on disk, and memory is flat for any length.
        """


@runtime_checkable
class ReadsPreprocessed(Protocol):
    """A featurizer whose features are those that preprocessed records hold."""

    @property
    def frames_per_second(self) -> float: ...

    def adopt(self, piece: Preprocessed) -> Mapping[str, Blocks]:
        """`prepare`, for a piece that has no audio."""
