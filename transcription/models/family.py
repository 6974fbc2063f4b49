"""What a kind of model gives to the one `model_fn` and the one transcriber."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from transcription.data.midi_writer import as_written
from transcription.notes import Notes

if TYPE_CHECKING:
    import tensorflow as tf

    from estimator_trainer import HParams
    from transcription.data.featurizer import Featurizer
    from transcription.data.input_fn import Features
    from transcription.models.configs import Config

__all__ = ["Chunking", "Family", "Outputs", "Tensors"]

Tensors = dict[str, "tf.Tensor"]
# A network's outputs for consecutive frames of one piece: each [frames, ...].
Outputs = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Chunking:
    """Inference keeps `frames` frames at a time, computed with `context` more on either side."""

    frames: int
    context: int


class Family(abc.ABC):
    """A network with its features, losses, optimizer and decoder, for one set of hparams."""

    #: The outputs that inference fetches, `decode` reads and an export returns.
    output_names: tuple[str, ...]
    #: The outputs' rate.
    frames_per_second: float = 31.25
    #: Whether the notes belong on MIDI's drum channel.
    is_drum = False
    #: The MIDI files' resolution. `None` is about half a millisecond.
    ticks_per_beat: int | None = None
    #: The hparams that a resumed run may not change.
    fixed_hparams: tuple[str, ...] = ()
    #: What a warm start loads, as `WarmStartSettings` takes it. A string means trainable ones.
    warm_start_variables: str | Sequence[str] = ".*"
    #: Whether evaluation averages `losses/*` over all frames, or else over pieces.
    pools_losses = True

    def __init__(self, config: Config, hparams: HParams, *, portable: bool = False) -> None:
        """Raises `UserError` for hparams out of range. A `portable` network is for export."""
        self.config = config
        self.hparams = hparams
        self.portable = portable

    @classmethod
    def recognise(cls, config: Config, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        """The hparams that the checkpoint's variables imply, or `None` if it isn't `config`'s.

        A `preferred` config is one that the user named; it wins where two share a network.
        """
        return None

    @abc.abstractmethod
    def featurizer(self, training: bool = False) -> Featurizer:
        """Turns audio into the network's input, and notes into labels."""

    @abc.abstractmethod
    def network(self, spec: tf.Tensor, lengths: tf.Tensor, training: bool) -> Tensors:
        """Maps `spec` [batch, frames, ...] to named outputs, each [batch, frames, ...].

        Variables come from `get_variable`. Outputs beyond `output_names`, such as logits, reach
        only `losses` and `images`.
        """

    @abc.abstractmethod
    def losses(self, outputs: Tensors, labels: Tensors, lengths: tf.Tensor) -> Tensors:
        """Named scalars, each a mean over the batch's frames. The loss is their sum."""

    @abc.abstractmethod
    def train_op(self, loss: tf.Tensor) -> tf.Operation:
        """One update of the weights and of the global step."""

    @abc.abstractmethod
    def chunking(self) -> Chunking:
        """How inference works through a long piece."""

    @abc.abstractmethod
    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        """The notes of a piece whose outputs arrive in consecutive blocks of any sizes."""

    def notes(self, blocks: Iterable[Outputs]) -> Notes:
        """The decoded notes as their MIDI file holds them: what is both written and scored."""
        return as_written(self.decode(blocks), self.ticks_per_beat)

    @abc.abstractmethod
    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        """The featurizer's spectrogram of mono `samples`, in ops that TFLite has, for export."""

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Piano rolls for TensorBoard: (labels, probabilities), each [batch, frames, 88]."""
        return {}

    def metrics(self, outputs: Tensors, features: Features, labels: Tensors) -> dict[str, Any]:
        """Streaming metrics of one piece at a time, beside `losses/*` and `scores/*`."""
        return {}

    def piece_metrics(
        self, reference: Notes, estimate: Notes, frame_labels: NDArray[np.float32]
    ) -> dict[str, float]:
        """What the infer command reports of one piece, beside `scores/*`."""
        return {}

    def aliases(self, checkpoint: str) -> Callable[[str], Iterable[str]] | None:
        """Maps a variable's name to other names that it may have in `checkpoint`."""
        return None

    def session_config(self, training: bool) -> tf.compat.v1.ConfigProto | None:
        """Thread counts and graph options, where TensorFlow's own are not the best."""
        return None

    def training_model_fn(self, model_fn: Callable[..., Any]) -> Callable[..., Any]:
        """A place to wrap the `model_fn` for training, in towers for instance."""
        return model_fn
