"""`add_metrics`."""

from collections.abc import Callable, Mapping
from typing import Any

from estimator_trainer.estimator import Estimator
from estimator_trainer.graph.model import call_with_named, check_signature
from estimator_trainer.run_config import RunConfig
from estimator_trainer.spec import EstimatorSpec, ModeKeys

__all__ = ["add_metrics"]

_OFFERED = ("features", "labels", "predictions", "config")


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, Any]]) -> Estimator:
    """An estimator on the same folder that also reports the metrics of `metric_fn`.

    `metric_fn` may name `features`, `labels`, `predictions` and `config`.
    """
    check_signature("metric_fn", metric_fn, _OFFERED)

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with_named(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})

    model = estimator._definition
    return Estimator(
        model_fn, config=model.config, warm_start_from=model.warm_start, aliases=model.aliases
    )
