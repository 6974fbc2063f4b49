"""The networks that turn features into logits, also as functions for a `model_fn` of your own.

Each builds in the current variable scope. `tag` starts the tags of its summaries.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras

from estimator_trainer import layers, summaries
from estimator_trainer.canned.columns import Features, checked_columns
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import call_with_named
from estimator_trainer.graph.spec import ModeKeys

_BATCH_NORM_DECAY = 0.999
_BATCH_NORM_EPSILON = 0.001


def baseline_logits(features: Features, units: int, mode: str, tag: str) -> tf.Tensor:
    """The same logits for every example."""
    bias = tf.get_variable("bias", [units], initializer=tf.zeros_initializer())
    return bias * tf.ones([features.batch_size(), units])


@dataclasses.dataclass(frozen=True)
class Wide:
    """A linear model. `combiner` joins the weights of an example's ids in one column."""

    columns: Sequence[Any]
    combiner: str = "sum"

    def __post_init__(self) -> None:
        if self.combiner not in ("sum", "mean", "sqrtn"):
            raise UserError(f"sparse_combiner is {self.combiner!r}. Choose sum, mean or sqrtn.")

    def __call__(self, features: Features, units: int, mode: str, tag: str) -> tf.Tensor:
        logits, weights, bias = features.linear_sum(self.columns, units, self.combiner)
        summarize_weights(weights, bias, tag)
        return logits


@dataclasses.dataclass(frozen=True)
class Deep:
    """Dense layers. After each come the activation, dropout and batch normalisation."""

    columns: Sequence[Any]
    hidden_units: Sequence[int]
    activation_fn: Callable[[tf.Tensor], tf.Tensor] | str | None = tf.nn.relu
    dropout: float | None = None
    batch_norm: bool = False
    input_partitioner: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.dropout, int | float) and not 0 <= self.dropout < 1:
            raise UserError(
                f"dropout is {self.dropout}. Give the share to drop, from 0 to below 1."
            )

    def __call__(self, features: Features, units: int, mode: str, tag: str) -> tf.Tensor:
        training = mode == ModeKeys.TRAIN
        activation = self.activation_fn
        if not callable(activation):
            activation = tf_keras.activations.get(activation)
        tag += tf.get_variable_scope().name or "dnn"
        with tf.variable_scope("input_from_feature_columns", partitioner=self.input_partitioner):
            net = features.dense_input(self.columns)
        for index, size in enumerate(self.hidden_units):
            name = f"hiddenlayer_{index}"
            net = activation(layers.dense(net, int(size), scope=name))
            if self.dropout:
                net = layers.dropout(net, 1 - float(self.dropout), training=training)
            if self.batch_norm:
                net = _batch_norm(net, training, f"{name}/batchnorm_{index}")
            summarize_layer(net, f"{tag}/{name}")
        logits = layers.dense(net, units, scope="logits")
        summarize_layer(logits, f"{tag}/logits")
        return logits


def summarize_layer(values: tf.Tensor, tag: str) -> None:
    """Adds a histogram of `values`, and the share of them that are zero."""
    summaries.scalar(f"{tag}/fraction_of_zero_values", _zero_fraction([values]))
    summaries.histogram(f"{tag}/activation", values)


def summarize_weights(weights: Sequence[Any], bias: Any, tag: str) -> None:
    """Adds a linear model's bias, and the share of its weights that are zero."""
    bias = tf.convert_to_tensor(bias)
    if bias.shape.num_elements() == 1:
        summaries.scalar(f"{tag}bias", bias[0])
    else:
        summaries.histogram(f"{tag}bias", bias)
    summaries.scalar(f"{tag}fraction_of_zero_weights", _zero_fraction(weights))


def _zero_fraction(values: Sequence[Any]) -> tf.Tensor:
    zeros, sizes = [], []
    for whole in values:
        for part in getattr(whole, "_variable_list", [whole]):
            with tf.colocate_with(part):  # Counted on the server that holds it.
                zeros.append(tf.math.count_nonzero(tf.equal(part, 0)))
                sizes.append(tf.size(part, out_type=tf.int64))
    return tf.add_n(zeros) / tf.add_n(sizes)


def _batch_norm(inputs: tf.Tensor, training: bool, scope: str) -> tf.Tensor:
    """Unlike `layers.batch_norm`, its moving variance follows the batch's biased one."""
    shape, zeros, ones = inputs.shape[1:], tf.zeros_initializer(), tf.ones_initializer()
    statistic = {"trainable": False, "aggregation": tf.VariableAggregation.MEAN}
    with tf.variable_scope(scope) as current:
        gamma = tf.get_variable("gamma", shape, initializer=ones)
        beta = tf.get_variable("beta", shape, initializer=zeros)
        current.set_partitioner(None)
        mean = tf.get_variable("moving_mean", shape, initializer=zeros, **statistic)
        variance = tf.get_variable("moving_variance", shape, initializer=ones, **statistic)
        if training:
            of_batch = tf.nn.moments(inputs, [0])
            for moving, value in zip((mean, variance), of_batch, strict=True):
                update = moving.assign_sub((moving - value) * (1 - _BATCH_NORM_DECAY))
                tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
            mean, variance = of_batch
        return tf.nn.batch_normalization(inputs, mean, variance, beta, gamma, _BATCH_NORM_EPSILON)


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Iterable[Any],
    activation_fn: Any,
    dropout: float | None,
    input_layer_partitioner: Any = None,
    batch_norm: bool = False,
) -> Callable[[Any, str], tf.Tensor]:
    """A function of `features` and `mode` that gives `units` logits from dense layers.

    The other arguments are those of `DNNClassifier`. Batch normalisation adds to `UPDATE_OPS`.
    """
    _check_units(units)
    columns = checked_columns(feature_columns)
    network = Deep(
        columns, list(hidden_units), activation_fn, dropout, batch_norm, input_layer_partitioner
    )

    def dnn_logit_fn(features: Any, mode: str) -> tf.Tensor:
        return network(Features(features), units, mode, _tag())

    return dnn_logit_fn


def linear_logit_fn_builder(
    units: int, feature_columns: Iterable[Any], sparse_combiner: str = "sum"
) -> Callable[[Any], tf.Tensor]:
    """A function of `features` that gives `units` logits from a linear model.

    The other arguments are those of `LinearClassifier`.
    """
    _check_units(units)
    network = Wide(checked_columns(feature_columns), sparse_combiner)

    def linear_logit_fn(features: Any) -> tf.Tensor:
        return network(Features(features), units, ModeKeys.PREDICT, _tag())

    return linear_logit_fn


def call_logit_fn(
    logit_fn: Callable[..., Any], features: Any, mode: str, params: Any, config: Any
) -> Any:
    """Calls `logit_fn` with `features`, and those of `mode`, `params` and `config` that it names.

    Returns:
        Its logits: a tensor, or a dict of tensors by name.
    """
    logits = call_with_named(logit_fn, features=features, mode=mode, params=params, config=config)
    named = logits if isinstance(logits, dict) else {"logits": logits}
    if not all(isinstance(key, str) and tf.is_tensor(value) for key, value in named.items()):
        raise UserError(
            f"logit_fn returned {logits!r}. Return a Tensor, or a dict of them by name."
        )
    return logits


def _check_units(units: int) -> None:
    if not isinstance(units, int):
        raise UserError(f"units is {units!r}. Give the number of logits as an int.")


def _tag() -> str:
    scope = tf.get_variable_scope().name
    return f"{scope}/" if scope else ""
