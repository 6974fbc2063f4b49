"""What a kind of model gives to the one `model_fn` and the one transcriber."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from transcription.notes import Notes

if TYPE_CHECKING:
    import tensorflow as tf

    from estimator_trainer import HParams, RunConfig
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
    #: Whether the notes belong on MIDI's drum channel.
    is_drum = False

    def __init__(self, config: Config, hparams: HParams) -> None:
        self.config = config
        self.hparams = hparams

    @abc.abstractmethod
    def featurizer(self) -> Any:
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
    def train_op(self, loss: tf.Tensor, run_config: RunConfig) -> tf.Operation:
        """One update of the weights and of the global step."""

    @abc.abstractmethod
    def chunking(self) -> Chunking:
        """How inference works through a long piece."""

    @abc.abstractmethod
    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        """The notes of a piece whose outputs arrive in consecutive blocks of any sizes."""

    @abc.abstractmethod
    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        """The featurizer's spectrogram of mono `samples`, in ops that TFLite has, for export."""

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Piano rolls for TensorBoard: (labels, probabilities), each [batch, frames, 88]."""
        return {}

    def metrics(self, outputs: Tensors, features: Tensors, labels: Tensors) -> dict[str, Any]:
        """Streaming metrics of one piece at a time, beside `losses/*` and `scores/*`."""
        return {}

    def tune_decoding(self, pieces: Callable[[], Sequence[tuple[Outputs, Notes]]]) -> dict[str, Any]:
        """Chooses decoding hparams; `pieces()` gives each piece's outputs and its true notes."""
        return {}

    def session_config(self, training: bool) -> tf.compat.v1.ConfigProto | None:
        """Thread counts and graph options, where TensorFlow's own are not the best."""
        return None

    def training_model_fn(self, model_fn: Callable[..., Any]) -> Callable[..., Any]:
        """A place to wrap the `model_fn` for training, in towers for instance."""
        return model_fn
