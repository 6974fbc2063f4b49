"""Our towers, behind the arguments that `tf.contrib.estimator` gave them."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads.losses import check_reduction, is_sum
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.distributed import towers
from estimator_trainer.graph.model import ModelFn, call_model_fn, check_model_fn
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys

__all__ = ["TowerOptimizer", "replicate_model_fn"]

# Our towers take the mean. This collection holds the factor that turns it into a sum.
_SUM_FACTOR = ("estimator_trainer", "tower_sum_factor")


def replicate_model_fn(
    model_fn: ModelFn,
    loss_reduction: str = tf.losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
    devices: Sequence[str] | None = None,
) -> ModelFn:
    """As `estimator_trainer.replicate_model_fn`. With `Reduction.SUM`, the towers are added up."""
    check_reduction(loss_reduction)
    check_model_fn(model_fn, None)
    if not is_sum(loss_reduction):
        return towers.replicate_model_fn(model_fn, devices)
    count = len(devices or tf.config.experimental.get_visible_devices("GPU")) or 1
    averaged = towers.replicate_model_fn(model_fn, devices)

    def summed(features: Any, labels: Any, mode: str, params: Any, config: RunConfig) -> Any:
        tf.add_to_collection(_SUM_FACTOR, count)
        spec: EstimatorSpec = call_model_fn(averaged, features, labels, mode, params, config)
        return spec._replace(loss=spec.loss * count) if mode == ModeKeys.TRAIN else spec

    return summed


class TowerOptimizer(towers.TowerOptimizer):
    """As `estimator_trainer.TowerOptimizer`. It also takes a function that makes the optimizer."""

    def __init__(self, optimizer_or_optimizer_fn: Any) -> None:
        super().__init__(_MadeInEachGraph(optimizer_or_optimizer_fn))

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = [pair for pair in grads_and_vars if pair[0] is not None]
        for factor in tf.get_collection(_SUM_FACTOR)[:1]:
            pairs = [(tf.scalar_mul(factor, gradient), variable) for gradient, variable in pairs]
        return super().apply_gradients(pairs, global_step, name)


class _MadeInEachGraph:
    """Stands for an optimizer. A function that makes one may build tensors, such as a decay."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not callable(self._source):
            return getattr(self._source, name)
        made = tf.get_collection_ref(("estimator_trainer", "tower_optimizer", id(self)))
        if not made:
            made.append(self._source())
        return getattr(made[0], name)
