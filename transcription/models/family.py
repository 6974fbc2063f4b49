"""The half of a model that needs only NumPy: audio to its input, and its outputs to notes.

The other half, the network and its training, is a `FamilyGraph`. A back end computes the outputs.
"""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from estimator_trainer import HParams
from estimator_trainer.errors import UserError
from transcription.data.featurizer import Featurizer
from transcription.midi.writer import as_written
from transcription.models.chunks import Chunking, Streaming
from transcription.notes import Notes

Outputs = Mapping[str, NDArray[np.float32]]
"""A network's outputs for consecutive frames of one piece: each [frames, ...]."""

_FEWEST_RECOMPUTED_FRAMES = 6
_NOT_LIVE = "This model needs whole recordings. For live sound, use a bundled one."


class MissingWeightsError(UserError):
    """A checkpoint has no plain variable of the name and shape that an ONNX form needs."""


class LiveInput(Protocol):
    """Makes the network's input from streaming audio, in rows of one frame's samples."""

    def hear(self, rows: NDArray[np.float32]) -> None:
        """Updates running estimates, such as the level and the tuning, with the next `rows`."""

    def spec(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """The input for any consecutive `rows` that have been through `hear`."""


class LiveDecoder(Protocol):
    """Makes notes of outputs as they come, in flat memory."""

    #: An onset is given by the time that the outputs reach this many frames past it.
    onset_frames: float

    def frames_wanted(self) -> int:
        """How many frames it can take at once, to save work, and still give no onset later."""

    def add(self, outputs: Outputs, is_last: bool) -> Notes | None:
        """The recent notes and presses of the pedal, or `None` if there is no hurry to make them.

        Each is given until it has been given with its end. An end that isn't certain is infinite.
        """


class Family(abc.ABC):
    """A kind of model's features, chunking and decoder, for one set of hparams.

    Args:
        hparams: The config's hparams with any overrides. A subclass raises `UserError` for values
            that are out of range.
    """

    #: The outputs that a back end fetches, `decode` reads and an export returns.
    output_names: tuple[str, ...]
    #: The sample rate of its input, in hertz.
    sample_rate = 16_000
    #: The outputs' rate.
    frames_per_second: float = 31.25
    #: Whether the notes belong on MIDI's drum channel.
    is_drum = False
    #: Whether `decode` finds key releases, apart from the offsets of the sound.
    finds_key_releases = False
    #: Whether a chunk is so much work that it pays to share it among the cores, or to use a GPU.
    is_heavy = False
    #: Whether inference computes in float32, as an ONNX form does.
    is_float32 = True
    #: An input of its ONNX form that seldom changes. What follows from it alone is computed once.
    onnx_setting: str | None = None
    #: The MIDI files' resolution. `None` is about half a millisecond.
    ticks_per_beat: int | None = None
    #: The hparams that the weights depend on, which a trained model may not change.
    fixed_hparams: tuple[str, ...] = ()

    def __init__(self, hparams: HParams) -> None:
        self.hparams = hparams

    @abc.abstractmethod
    def featurizer(self, training: bool = False) -> Featurizer:
        """Turns audio into the network's input, and notes into labels.

        Args:
            training: Whether it will be asked for excerpts, and not for whole pieces.
        """

    @abc.abstractmethod
    def chunking(self) -> Chunking:
        """How inference works through a long piece."""

    def look_ahead_frames(self) -> int:
        """How many later frames of the input a frame's outputs depend on."""
        return self.chunking().context

    def streaming(self, has_states: bool) -> Streaming:
        """For a form of the network that keeps states, or one that recomputes context."""
        return Streaming(self.chunking(), self.look_ahead_frames(), 0, _FEWEST_RECOMPUTED_FRAMES)

    @abc.abstractmethod
    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        """The notes of a piece.

        Args:
            blocks: Its outputs, in consecutive blocks of any sizes. Silence has no blocks.
        """

    def onnx_inputs(
        self, spec: NDArray[np.float32], frames: slice = slice(None)
    ) -> dict[str, NDArray[np.float32]]:
        """What the network's ONNX form, if it has one, takes for these `frames` of `spec`."""
        return {"spec": spec[frames].astype(np.float32, copy=False)}

    def migrate_outputs(self, outputs: Outputs) -> Outputs:
        """Today's `outputs` for those of an export that an earlier release made."""
        return outputs

    def live_input(self, tuning_hz: float | None) -> LiveInput:
        """A new one, if the network can work on live sound. `tuning_hz` is A4, if that is given."""
        raise UserError(_NOT_LIVE)

    def live_decoder(self) -> LiveDecoder:
        """A new one, if the network can work on live sound."""
        raise UserError(_NOT_LIVE)

    def notes(self, blocks: Iterable[Outputs]) -> Notes:
        """The notes that `decode` finds in `blocks`, as their MIDI file holds them.

        These are what is both written and scored.
        """
        return as_written(self.decode(blocks), self.ticks_per_beat)

    def piece_metrics(
        self, reference: Notes, estimate: Notes, labels: Mapping[str, NDArray[np.float32]]
    ) -> dict[str, float]:
        """What the infer command reports of one piece, beside `scores/*`.

        Args:
            reference: The true notes.
            estimate: What `decode` returned.
            labels: The featurizer's labels for the whole piece.
        """
        return {}

    def with_hparams(self, changes: Mapping[str, Any]) -> Self:
        """This family with `changes` to its hparams, such as other thresholds."""
        return type(self)(HParams(**self.hparams.values()).override_from_dict(changes))
