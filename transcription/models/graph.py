"""The half of a model that needs TensorFlow: its network, losses and optimizer."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.data.input_fn import Features
from transcription.models.chunks import Chunking
from transcription.models.family import Family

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

    def training_step(
        self, loss_fn: Callable[[Any], tf.Tensor], batch: Any
    ) -> tuple[tf.Tensor, tf.Operation]:
        """The loss of `batch` and the `train_op`. A place to split the batch among towers."""
        loss = loss_fn(batch)
        return loss, self.train_op(loss)


def quick_to_start(config: tf.ConfigProto) -> tf.ConfigProto:
    """`config`, set on a CPU to run a graph as it was built.

    TensorFlow's graph optimizers take seconds at every start, and speed up none of our networks.
    """
    if not tf.config.get_visible_devices("GPU"):
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def map_chunks(
    fn: Callable[[tf.Tensor], Tensors], inputs: tf.Tensor, chunking: Chunking, at_once: int = 1
) -> Tensors:
    """`fn` over the `windows` of `inputs` [batch, frames, ...], joined along time again.

    It has no gradient. Its outputs are float32 and [batch, frames, ...].
    Up to `at_once` chunks run in parallel.
    """
    # Known only once the loop's body is built, so the outputs leave the loop joined as one tensor.
    frame_shapes: dict[str, list[int]] = {}

    def step(start: tf.Tensor) -> tf.Tensor:
        first = tf.maximum(start - chunking.context, 0)
        stop = start + chunking.frames
        outputs = fn(inputs[:, first : stop + chunking.context])
        frame_shapes.update({name: x.shape.as_list()[2:] for name, x in outputs.items()})
        flat = [_reshape_frames(x, [math.prod(x.shape[2:])]) for x in outputs.values()]
        return tf.transpose(tf.concat(flat, 2)[:, start - first : stop - first], [1, 0, 2])

    starts = tf.range(0, tf.shape(inputs)[1], chunking.frames)
    _, parts = tf.while_loop(
        lambda index, _: index < tf.size(starts),
        lambda index, parts: (index + 1, parts.write(index, step(starts[index]))),
        (0, tf.TensorArray(tf.float32, tf.size(starts), infer_shape=False)),
        parallel_iterations=at_once,
        back_prop=False,  # Or the loop gets a stack for each tensor of its body.
    )
    widths = [math.prod(shape) for shape in frame_shapes.values()]
    joined = tf.transpose(tf.ensure_shape(parts.concat(), [None, None, sum(widths)]), [1, 0, 2])
    return {
        name: _reshape_frames(x, shape)
        for (name, shape), x in zip(frame_shapes.items(), tf.split(joined, widths, 2), strict=True)
    }


def _reshape_frames(x: tf.Tensor, frame_shape: list[int]) -> tf.Tensor:
    size = tf.shape(x)
    return tf.reshape(x, [size[0], size[1], *frame_shape])
