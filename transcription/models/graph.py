"""The half of a model that needs TensorFlow: its network, losses and optimizer."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.data.input_fn import Features
from transcription.models.family import Family

__all__ = ["FamilyGraph", "Tensors"]

Tensors = dict[str, tf.Tensor]
SomeFamily = TypeVar("SomeFamily", bound=Family)


class FamilyGraph(abc.ABC, Generic[SomeFamily]):
    """What the one `model_fn` builds a family's graph from. Only two methods are required.

    Args:
        family: The other half of the model, which has the hparams.
        portable: Whether the graph is for export, and so must keep to ops that TFLite has.
    """

    #: What a warm start loads, as `WarmStartSettings` takes it. A string means trainable ones.
    warm_start_variables: str | Sequence[str] = ".*"
    #: Whether evaluation averages `losses/*` over all frames, or else over pieces.
    pools_losses = True

    def __init__(self, family: SomeFamily, *, portable: bool = False) -> None:
        self.family = family
        self.hparams = family.hparams
        self.portable = portable

    @abc.abstractmethod
    def network(self, spec: tf.Tensor, lengths: tf.Tensor, training: bool) -> Tensors:
        """Named outputs, each float32 and [batch, frames, ...].

        Variables come from `get_variable`. Outputs beyond the family's `output_names`, such as
        logits, reach only `losses`, `images` and `metrics`.

        Args:
            spec: The featurizer's input, [batch, frames, ...].
            lengths: How many of each example's frames are not padding, [batch].
            training: Whether this is a training step.
        """

    @abc.abstractmethod
    def losses(self, outputs: Tensors, labels: Tensors, lengths: tf.Tensor) -> Tensors:
        """Named scalars, each a mean over the batch's frames. The loss is their sum.

        Args:
            outputs: What `network` returned.
            labels: The featurizer's labels, each [batch, frames, ...].
            lengths: As for `network`.
        """

    def train_op(self, loss: tf.Tensor) -> tf.Operation:
        """One step down `loss`. By default it is Adam's, at the hparam `learning_rate`."""
        return et.create_train_op(loss, tf.train.AdamOptimizer(self.hparams.learning_rate))

    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        """The featurizer's spectrogram of mono `samples`, in ops that TFLite has, for export."""
        raise UserError(f"To be exported, {type(self).__name__} needs a spectrogram_graph method.")

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Piano rolls for TensorBoard: pairs from `labels` and `outputs`, [batch, frames, 88]."""
        return {}

    def metrics(self, outputs: Tensors, features: Features, labels: Tensors) -> dict[str, Any]:
        """Streaming metrics beside `losses/*` and `scores/*`. The arguments hold one piece."""
        return {}

    def recognise(self, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        """The hparams that a checkpoint's variables imply, or `None` if it is another model's.

        Args:
            checkpoint: One that has no `run.json` beside it.
            preferred: Whether the user named this config, which wins where two share a network.
        """
        return None

    def aliases(self, checkpoint: str) -> Callable[[str], Iterable[str]] | None:
        """Maps a variable's name to other names that it may have in `checkpoint`."""
        return None

    def session_config(self, training: bool) -> tf.ConfigProto | None:
        """Threads and graph options for `training` or inference, in place of TensorFlow's own."""
        return None

    def training_model_fn(self, model_fn: Callable[..., Any]) -> Callable[..., Any]:
        """A place to wrap the `model_fn` for training, in towers for instance."""
        return model_fn
