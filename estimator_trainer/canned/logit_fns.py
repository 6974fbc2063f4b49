"""The canned networks as functions, for use in a `model_fn` of your own."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.columns import Features, checked_columns
from estimator_trainer.canned.networks import Deep, Wide
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import call_with_named
from estimator_trainer.graph.spec import ModeKeys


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
