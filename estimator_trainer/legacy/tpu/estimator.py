"""`TPUEstimator`: an `Estimator` that tells its functions the batch size."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.graph.model import call_with_named, check_model_fn
from estimator_trainer.legacy.tpu.config import RunConfig
from estimator_trainer.legacy.tpu.spec import TPUEstimatorSpec

__all__ = ["TPUEstimator"]


class TPUEstimator(et.Estimator):
    """Runs a model that was written for TPUs on CPUs and GPUs.

    Args:
        model_fn: May return a `TPUEstimatorSpec` or an `EstimatorSpec`.
        config: A `tpu.RunConfig`.
        use_tpu: Must be false.
        train_batch_size: `params["batch_size"]` in training. Likewise the other two.

    The other arguments are `Estimator`'s, or concern only a TPU and have no effect.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any] | None = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
        embedding_config_spec: Any = None,
        export_saved_model_api_version: Any = None,
    ) -> None:
        if use_tpu:
            raise et.UserError(
                "TPUEstimator runs on CPUs and GPUs only. Pass use_tpu=False, which many programs "
                "take as the flag --use_tpu=false."
            )
        if not isinstance(config, RunConfig):
            raise ValueError(f"config is {config!r}. A TPUEstimator needs a tpu.RunConfig.")
        if isinstance(params, dict) and "batch_size" in params:
            raise ValueError(
                "params has batch_size, which TPUEstimator sets for each mode. Pass it as "
                "train_batch_size, eval_batch_size and predict_batch_size."
            )
        check_model_fn(model_fn, params)
        self._tpu_model_fn: Any = model_fn
        self._batch_sizes = {
            et.ModeKeys.TRAIN: train_batch_size,
            et.ModeKeys.EVAL: eval_batch_size,
            et.ModeKeys.PREDICT: predict_batch_size,
        }
        # An export has no input_fn, and must take batches of any size.
        self._graphs_with_input: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
        super().__init__(self._on_host, model_dir, config, params, warm_start_from)

    def _call_input_fn(
        self, input_fn: Callable[..., Any], mode: str, input_context: Any = None
    ) -> Any:
        self._graphs_with_input.add(tf.get_default_graph())

        def with_batch_size(mode: str, params: Any, config: RunConfig, input_context: Any) -> Any:
            self._add_batch_size(params, mode)
            return call_with_named(
                input_fn, mode=mode, params=params, config=config, input_context=input_context
            )

        return super()._call_input_fn(with_batch_size, mode, input_context)

    def _on_host(
        self, features: Any, labels: Any, mode: str, params: Any, config: RunConfig
    ) -> et.EstimatorSpec:
        if tf.get_default_graph() in self._graphs_with_input:
            self._add_batch_size(params, mode)
        _set(params, "use_tpu", False)
        spec = call_with_named(
            self._tpu_model_fn,
            features=features,
            labels=labels,
            mode=mode,
            params=params,
            config=config,
        )
        return spec.as_estimator_spec() if isinstance(spec, TPUEstimatorSpec) else spec

    def _add_batch_size(self, params: Any, mode: str) -> None:
        if self._batch_sizes[mode] is not None:
            _set(params, "batch_size", self._batch_sizes[mode])


def _set(params: Any, name: str, value: Any) -> None:
    """`params` is a dict or an `HParams`."""
    if not hasattr(params, "add_hparam"):
        params[name] = value
    elif name in params.values():
        params.set_hparam(name, value)
    else:
        params.add_hparam(name, value)
