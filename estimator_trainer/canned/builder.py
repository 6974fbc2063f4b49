"""The one `model_fn` of the canned estimators: the sum of some networks' logits, and a head."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.columns import Features
from estimator_trainer.canned.networks import summarize_layer
from estimator_trainer.canned.optimizers import (
    check_optimizer,
    keras_optimizer,
    minimize,
    train_optimizer,
)
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import ModelFn, argument_names, current_config
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys
from estimator_trainer.logs import logger


@dataclasses.dataclass(frozen=True)
class Part:
    """A network, and how it is trained.

    Attributes:
        scope: Holds its variables.
        network: Takes `Features`, the number of logits, the mode, and the start of its
            summaries' tags.
        optimizer: A name, an optimizer, or a function that makes one.
        learning_rate: For an optimizer given by name. None leaves Keras's own.
        partitioner: Splits its variables between parameter servers.
        columns: The feature columns that it reads.
    """

    scope: str
    network: Callable[[Features, int, str, str], tf.Tensor]
    optimizer: Any
    learning_rate: float | None
    partitioner: Callable[..., Any] | None = None
    columns: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_optimizer(self.optimizer)


def small_partitions(shape: tf.TensorShape, dtype: tf.DType) -> list[int]:
    """Version 1's partitioner for dense layers: at most a part for each parameter server."""
    return tf.min_max_variable_partitioner(_servers())(shape, dtype)


def large_partitions(shape: tf.TensorShape, dtype: tf.DType) -> list[int]:
    """Version 1's partitioner for tables, whose parts have at least 64 MiB."""
    return tf.min_max_variable_partitioner(_servers(), min_slice_size=64 << 20)(shape, dtype)


def build_model_fn(generation: int, head: Any, parts: Sequence[Part], *, alone: bool) -> ModelFn:
    """The model function of generation 1 or 2.

    Args:
        alone: Whether there is one part, whose optimizer the head is handed. Otherwise each part
            trains its own variables. The choice shows in the names of the optimizers' variables.
    """
    make_optimizer = train_optimizer if generation == 1 else keras_optimizer

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        training = mode == ModeKeys.TRAIN
        inputs, terms, scopes = Features(features), [], []
        for part in parts:
            tag = f"{part.scope}/" if generation == 1 else ""
            if generation == 2:
                _make_shared_embeddings(part.columns, training)
            with scope_of(part) as scope:
                terms.append(part.network(inputs, head.logits_dimension, mode, tag))
            scopes.append(scope)
            if not alone and part.scope == "linear":
                summarize_layer(terms[-1], f"{tag}linear")
        logits = tf.add_n(terms)
        arguments = {"features": inputs.raw, "mode": mode, "logits": logits, "labels": labels}
        if not training:
            return head.create_estimator_spec(**arguments)

        optimizers = [make_optimizer(part.optimizer, part.learning_rate) for part in parts]
        variables = [tf.trainable_variables(scope.name and f"{scope.name}/") for scope in scopes]
        takes = argument_names(head.create_estimator_spec)
        if "update_ops" in takes:
            arguments["update_ops"] = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        if not alone:
            return head.create_estimator_spec(
                **arguments, train_op_fn=lambda loss: _train_each(optimizers, variables, loss)
            )
        if "trainable_variables" in takes:
            arguments["trainable_variables"] = variables[0]
        if not isinstance(optimizers[0], tf.train.Optimizer):
            optimizers[0].iterations = tf.train.get_global_step()
        with _reopened(scopes[0]) if generation == 1 else contextlib.nullcontext():
            return head.create_estimator_spec(**arguments, optimizer=optimizers[0])

    return model_fn


def scope_of(part: Part) -> Any:
    """The variable scope in which a part is built."""
    scope = part.scope or tf.get_variable_scope()
    return tf.variable_scope(scope, partitioner=part.partitioner, use_resource=True)


def _servers() -> int:
    config = current_config()
    return config.num_ps_replicas if config else 0


@contextlib.contextmanager
def _reopened(scope: tf.VariableScope) -> Iterator[None]:
    with (
        tf.variable_scope(scope, auxiliary_name_scope=False),
        tf.name_scope(scope.original_name_scope),
    ):
        yield


def _train_each(
    optimizers: Sequence[Any], variables: Sequence[Sequence[tf.Variable]], loss: tf.Tensor
) -> tf.Operation:
    if len(optimizers) > 1 and any(
        isinstance(optimizer, tf.train.SyncReplicasOptimizer) for optimizer in optimizers
    ):
        raise UserError("A SyncReplicasOptimizer cannot train beside a second optimizer.")
    # A Keras optimizer always counts its steps, so the first one's count is the global step.
    first_counts = not isinstance(optimizers[0], tf.train.Optimizer) or len(optimizers) == 1
    updates = [
        minimize(optimizer, loss, own, counts_steps=first_counts and index == 0)
        for index, (optimizer, own) in enumerate(zip(optimizers, variables, strict=True))
    ]
    if first_counts:
        return tf.group(updates)
    with tf.control_dependencies(updates):
        return tf.assign_add(tf.train.get_global_step(), 1).op


def _make_shared_embeddings(columns: Sequence[Any], training: bool) -> None:
    """Version 2 kept them outside a part's scope, and so out of its optimizer's reach."""
    for column in columns:
        if creator := getattr(column, "shared_embedding_column_creator", None):
            weights = creator.embedding_weights
            if training and weights.trainable:
                logger().warning(
                    "As in tf.estimator 2, the shared embedding of %s keeps its initial values. To "
                    "train it, use tf.compat.v1.feature_column.shared_embedding_columns.",
                    column.name,
                )
