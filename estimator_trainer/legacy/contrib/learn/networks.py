"""The `model_fn` of each canned estimator of `tf.contrib.learn`.

The scopes decide the names in old checkpoints, down to those of the optimizers' slots.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

from .._tf_slim import tf_slim
from ..layers import column_layers
from ..layers.stored_layout import has_first_layout
from .heads import Head
from .model_fn import ModeKeys, ModelFnOps

__all__ = ["Deep", "Wide", "combined_model_fn", "single_model_fn"]

_MIN_SLICE_BYTES = 64 << 20


@dataclasses.dataclass(frozen=True)
class Deep:
    """Fully connected layers on dense columns."""

    columns: Sequence[Any]
    optimizer: Any
    clip_norm: float | None
    hidden_units: Sequence[int]
    activation_fn: Any
    dropout: float | None
    min_slice_bytes: int | None
    scope = "dnn"

    def logits(
        self, features: Mapping[str, Any], width: int, mode: str, config: et.RunConfig
    ) -> tf.Tensor:
        partitioner = _partitioner(config, self.min_slice_bytes)
        with tf.variable_scope("input_from_feature_columns", partitioner=partitioner) as scope:
            if _has_contrib_layout(self.columns, is_ordered=True):
                net = column_layers.input_from_feature_columns(features, self.columns, scope=scope)
            else:
                net = tf.feature_column.input_layer(features, self.columns)
        activation = self.activation_fn
        if isinstance(activation, str):
            activation = getattr(tf.nn, activation)
        for number, units in enumerate(self.hidden_units):
            net = tf_slim.fully_connected(net, units, activation, scope=f"hiddenlayer_{number}")
            if self.dropout and mode == ModeKeys.TRAIN:
                net = tf_slim.dropout(net, keep_prob=1 - self.dropout)
        return tf_slim.fully_connected(net, width, None, scope="logits")

    def train_op(self, loss: tf.Tensor, counts_step: bool = True) -> Any:
        return _optimize(self, loss, 0.05, self.optimizer or "Adagrad", counts_step)


@dataclasses.dataclass(frozen=True)
class Wide:
    """A linear model of any columns."""

    columns: Sequence[Any]
    optimizer: Any
    clip_norm: float | None
    scope = "linear"

    @property
    def learning_rate(self) -> float:
        return min(0.2, 1 / math.sqrt(len(self.columns)))

    def logits(
        self, features: Mapping[str, Any], width: int, mode: str, config: et.RunConfig
    ) -> tf.Tensor:
        if not _has_contrib_layout(self.columns, is_ordered=False):
            return tf.feature_column.linear_model(features, self.columns, width)
        scope = tf.get_variable_scope()
        return column_layers.weighted_sum_from_feature_columns(
            features, self.columns, width, scope=scope
        )[0]

    def train_op(self, loss: tf.Tensor) -> Any:
        optimizer = self.optimizer or "Ftrl"
        if isinstance(optimizer, str):
            optimizer = tf_slim.OPTIMIZER_CLS_NAMES[optimizer](self.learning_rate)
        elif callable(optimizer):
            optimizer = optimizer()
        variables = tf.trainable_variables(self.scope)
        gradients = tf.gradients(loss, variables)
        if self.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.clip_norm)
        pairs = zip(gradients, variables, strict=True)
        return optimizer.apply_gradients(pairs, tf.train.get_global_step())


def single_model_fn(head: Head, part: Deep | Wide) -> Callable[..., ModelFnOps]:
    def model_fn(features: Any, labels: Any, mode: str, config: et.RunConfig) -> ModelFnOps:
        features = _named(features)
        with _scope_of(part, config):
            logits = part.logits(features, head.kind.width, mode, config)
            return head.model_fn_ops(features, labels, mode, logits, part.train_op)

    return model_fn


def combined_model_fn(
    head: Head, parts: Sequence[Deep | Wide], counts_once: bool
) -> Callable[..., ModelFnOps]:
    """Adds up the parts' logits. Unless `counts_once`, each part's update counts as a step."""

    def train_op(loss: tf.Tensor) -> Any:
        updates = [
            part.train_op(loss, not counts_once)
            if isinstance(part, Deep)
            else _optimize(
                part, loss, part.learning_rate, part.optimizer or "Ftrl", not counts_once
            )
            for part in parts
        ]
        with tf.control_dependencies(updates):
            return tf.train.get_global_step().assign_add(int(counts_once))

    def model_fn(features: Any, labels: Any, mode: str, config: et.RunConfig) -> ModelFnOps:
        features, terms = _named(features), []
        for part in parts:
            with _scope_of(part, config):
                terms.append(part.logits(features, head.kind.width, mode, config))
        return head.model_fn_ops(features, labels, mode, functools.reduce(tf.add, terms), train_op)

    return model_fn


def _named(features: Any) -> Mapping[str, Any]:
    return features if isinstance(features, Mapping) else {"": features}


def _scope_of(part: Deep | Wide, config: et.RunConfig) -> Any:
    return tf.variable_scope(part.scope, partitioner=_partitioner(config))


def _partitioner(config: et.RunConfig, min_slice_bytes: int | None = None) -> Any:
    servers = max(config.num_ps_replicas, 1)
    return tf.min_max_variable_partitioner(servers, 0, min_slice_bytes or _MIN_SLICE_BYTES)


def _has_contrib_layout(columns: Sequence[Any], *, is_ordered: bool) -> bool:
    """One column of `tf.feature_column` gives the whole layer that module's order and names."""
    if all(hasattr(column, "is_from_contrib") for column in columns):
        return True
    return has_first_layout(must_know=is_ordered and not column_layers.is_order_by_name(columns))


def _optimize(part: Deep | Wide, loss: tf.Tensor, rate: float, optimizer: Any, counts: bool) -> Any:
    return tf_slim.optimize_loss(
        loss,
        tf.train.get_global_step(),
        rate,
        optimizer() if callable(optimizer) else optimizer,
        clip_gradients=float(part.clip_norm) if part.clip_norm else None,
        variables=tf.trainable_variables(part.scope),
        name=part.scope,
        summaries=[],
        increment_global_step=counts,
    )
