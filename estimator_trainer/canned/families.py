"""What each family of canned estimators makes of its constructor's arguments."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from estimator_trainer.canned import sdca
from estimator_trainer.canned.builder import (
    Part,
    build_model_fn,
    large_partitions,
    small_partitions,
)
from estimator_trainer.canned.columns import checked_columns
from estimator_trainer.canned.heads.classification import classifier_head
from estimator_trainer.canned.heads.regression import RegressionHead
from estimator_trainer.canned.heads.v1 import TaskHeadV1
from estimator_trainer.canned.networks import Deep, Wide, baseline_logits
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import ModelFn

Arguments = Mapping[str, Any]
Family = Callable[[int, Any, Arguments], ModelFn]


class CannedEstimator(Estimator):
    """An `Estimator` whose `model_fn` follows from its constructor's arguments."""

    _generation: ClassVar[int]

    def _assemble(self, family: Family, given: Arguments) -> None:
        """Finishes `__init__`, whose arguments are `given` by name."""
        Estimator.__init__(
            self,
            family(self._generation, _head(self._generation, given), given),
            given["model_dir"],
            given["config"],
            warm_start_from=given.get("warm_start_from"),
        )


def baseline(generation: int, head: Any, given: Arguments) -> ModelFn:
    """A bias alone."""
    part = Part("baseline", baseline_logits, given["optimizer"], 0.3)
    return build_model_fn(generation, head, [part], alone=False)


def linear(generation: int, head: Any, given: Arguments) -> ModelFn:
    """A linear model."""
    network = Wide(_columns(given, "feature_columns"), given["sparse_combiner"])
    optimizer, rate = given["optimizer"], 0.2
    if not optimizer:
        optimizer, rate = "Ftrl", min(rate, 1 / math.sqrt(len(network.columns)))
    part = _wide_part(generation, network, optimizer, rate, given.get("partitioner"))
    if isinstance(optimizer, sdca.LinearSDCA):
        return sdca.build_model_fn(generation, head, part, network)
    return build_model_fn(generation, head, [part], alone=True)


def dnn(generation: int, head: Any, given: Arguments) -> ModelFn:
    """Dense layers."""
    network = Deep(
        _columns(given, "feature_columns"),
        list(given["hidden_units"]),
        given["activation_fn"],
        given["dropout"],
        given["batch_norm"],
    )
    rate = 0.05 if generation == 1 else None
    part = _deep_part(generation, network, given["optimizer"], rate, given)
    return build_model_fn(generation, head, [part], alone=True)


def combined(generation: int, head: Any, given: Arguments) -> ModelFn:
    """Dense layers, a linear model, or the sum of both."""
    parts = []
    if columns := checked_columns(given["dnn_feature_columns"], "dnn_feature_columns"):
        if not given["dnn_hidden_units"]:
            raise UserError("dnn_feature_columns need dnn_hidden_units, such as [64, 32].")
        deep = Deep(
            columns,
            list(given["dnn_hidden_units"]),
            given["dnn_activation_fn"],
            given["dnn_dropout"],
            given["batch_norm"],
        )
        parts.append(_deep_part(generation, deep, given["dnn_optimizer"], 0.001, given))
    if columns := checked_columns(given["linear_feature_columns"], "linear_feature_columns"):
        wide = Wide(columns, given["linear_sparse_combiner"])
        rate = min(0.005, 1 / math.sqrt(len(columns)))
        partitioner = given.get("input_layer_partitioner")
        parts.append(_wide_part(generation, wide, given["linear_optimizer"], rate, partitioner))
    if not parts:
        raise UserError("Give linear_feature_columns, dnn_feature_columns, or both.")
    return build_model_fn(generation, head, parts, alone=False)


def _head(generation: int, given: Arguments) -> Any:
    if "head" in given:
        if not hasattr(given["head"], "create_estimator_spec"):
            raise UserError(f"head is {given['head']!r}. Pass a head, such as RegressionHead().")
        return given["head"]
    weights, reduction = given["weight_column"], given["loss_reduction"]
    if "n_classes" in given:
        head = classifier_head(given["n_classes"], weights, given["label_vocabulary"], reduction)
    else:
        head = RegressionHead(given["label_dimension"], weights, reduction)
    return TaskHeadV1(head) if generation == 1 else head


def _columns(given: Arguments, argument: str) -> list[Any]:
    if columns := checked_columns(given[argument], argument):
        return columns
    raise UserError(f"{argument} is empty. Give at least one column of tf.feature_column.")


def _wide_part(
    generation: int, network: Wide, optimizer: Any, rate: float, partitioner: Any
) -> Part:
    partitioner = (partitioner or large_partitions) if generation == 1 else None
    return Part("linear", network, optimizer, rate, partitioner, network.columns)


def _deep_part(
    generation: int, network: Deep, optimizer: Any, rate: float | None, given: Arguments
) -> Part:
    if generation == 2:
        return Part("dnn", network, optimizer, rate, None, network.columns)
    for_tables = given["input_layer_partitioner"] or large_partitions
    network = dataclasses.replace(network, input_partitioner=for_tables)
    return Part("dnn", network, optimizer, rate, small_partitions, network.columns)
