"""`add_metrics`."""

from collections.abc import Callable, Mapping
from typing import Any

from estimator_trainer.estimator import Estimator
from estimator_trainer.graph.model import call_with_named, check_signature
from estimator_trainer.run_config import RunConfig
from estimator_trainer.spec import EstimatorSpec, ModeKeys

__all__ = ["add_metrics", "with_model_fn"]

_OFFERED = ("features", "labels", "predictions", "config")


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, Any]]) -> Estimator:
    """An estimator on the same folder that also reports the metrics of `metric_fn`.

    Args:
        estimator: The estimator to build on, which stays as it is.
        metric_fn: May name `features`, `labels`, `predictions` and `config`, and returns metrics
            as for `eval_metric_ops`. One with the name of an existing metric replaces it.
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

    return with_model_fn(estimator, model_fn)


def with_model_fn(estimator: Estimator, model_fn: Callable[..., EstimatorSpec]) -> Estimator:
    """An estimator with the folder and settings of `estimator`, for a `model_fn` built on its."""
    model = estimator._definition
    extended = Estimator(
        model_fn, config=model.config, warm_start_from=model.warm_start, aliases=model.aliases
    )
    # An `input_fn` still gets the params, and whatever else a subclass gives it.
    extended._call_input_fn = estimator._call_input_fn  # type: ignore[method-assign]
    return extended
