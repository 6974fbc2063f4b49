"""The older `Estimator`, with `fit` and arrays as input. Each call goes to ours."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.graph.model import argument_names
from estimator_trainer.legacy import differences

from ..layers.feature_column import infer_real_valued_columns
from .model_fn import MetricSpec, ModelFnOps
from .monitors import replace_monitors_with_hooks
from .run_config import RunConfig

__all__ = [
    "Estimator",
    "NanLossDuringTrainingError",
    "NotFittedError",
    "SKCompat",
    "infer_real_valued_columns_from_input",
    "infer_real_valued_columns_from_input_fn",
]

NanLossDuringTrainingError = et.NanLossDuringTrainingError

_InputFn = Callable[..., Any]
_Metrics = Mapping[Any, Any] | None


class NotFittedError(et.UserError, AttributeError):
    """The model has no checkpoint yet."""


class Estimator:
    """Trains and runs `model_fn`, on an `input_fn` or on the arrays `x` and `y`.

    Args:
        model_fn: Takes features and labels, then any of `mode`, `params`, `config` and
            `model_dir`. Returns `ModelFnOps`, or (predictions, loss, train_op).
        feature_engineering_fn: Maps features and labels to those that the model gets.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Any = None,
        config: et.RunConfig | None = None,
        params: Any = None,
        feature_engineering_fn: Callable[[Any, Any], tuple[Any, Any]] | None = None,
    ) -> None:
        if params is not None and "params" not in argument_names(model_fn):
            raise et.UserError("params has nowhere to go. Add the argument params to model_fn.")
        self.params = params
        self._model_fn = model_fn
        self._feature_engineering_fn = feature_engineering_fn
        self._label_specs: Any = None
        self.config = config or RunConfig()
        if model_dir is not None:
            self.config = self.config.replace(model_dir=model_dir)
        if not self.config.checkpoint_save_graph_def:  # The graph tells the columns' layout.
            self.config = self.config.replace(checkpoint_save_graph_def=True)
        self.config = self.as_estimator().config

    @property
    def model_dir(self) -> str:
        return self.config.model_dir

    def as_estimator(self, metrics: _Metrics = None, output_key: str | None = None) -> et.Estimator:
        """This model as a `tf.estimator.Estimator`, with more metrics or another default output."""

        def model_fn(features: Any, labels: Any, mode: str) -> et.EstimatorSpec:
            if self._feature_engineering_fn:
                features, labels = self._feature_engineering_fn(features, labels)
            ops = self._call_model_fn(features, labels, mode)
            added = {
                _metric_name(key): _metric_spec(key, metric).create_metric_ops(
                    features, labels, ops.predictions
                )
                for key, metric in (metrics or {}).items()
            }
            ops = ops._replace(eval_metric_ops={**(ops.eval_metric_ops or {}), **added})
            return ops.estimator_spec(output_key)

        return et.Estimator(model_fn, config=self.config)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: _InputFn | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        monitors: Iterable[Any] | None = None,
        max_steps: int | None = None,
    ) -> Self:
        """Trains for `steps` more steps or up to `max_steps`. Arrays are shuffled and repeated."""
        hooks = replace_monitors_with_hooks(monitors, self)
        input_fn = _chosen_input(x, y, input_fn, batch_size, is_training=True)
        self.as_estimator().train(input_fn, hooks, steps, max_steps)
        return self

    def partial_fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: _InputFn | None = None,
        steps: int = 1,
        batch_size: int | None = None,
        monitors: Iterable[Any] | None = None,
    ) -> Self:
        """`fit`, for one step by default."""
        return self.fit(x, y, input_fn, steps, batch_size, monitors)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: _InputFn | None = None,
        feed_fn: Callable[[], Mapping[Any, Any]] | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
        metrics: _Metrics = None,
        name: str | None = None,
        checkpoint_path: str | None = None,
        hooks: Iterable[tf.train.SessionRunHook] | None = None,
        log_progress: bool = True,
    ) -> dict[str, Any]:
        """The model's metrics and `metrics`, which maps names to `MetricSpec`s or functions."""
        hooks = [*(hooks or ()), *([et.FeedFnHook(feed_fn)] if feed_fn else [])]
        return self.as_estimator(metrics).evaluate(
            _chosen_input(x, y, input_fn, batch_size),
            steps,
            hooks,
            checkpoint_path or self._checkpoint(),
            name,
        )

    def predict(
        self,
        x: Any = None,
        input_fn: _InputFn | None = None,
        batch_size: int | None = None,
        outputs: Iterable[str] | None = None,
        as_iterable: bool = True,
        iterate_batches: bool = False,
    ) -> Any:
        """The predictions: one by one, batch by batch, or without `as_iterable` all together."""
        source = _chosen_input(x, None, input_fn, batch_size)
        batches = self._predicted_batches(source, outputs, self._checkpoint())
        if not as_iterable:
            # An input_fn may never end, and gave one batch here.
            return _joined(list(batches)) if input_fn is None else next(batches)
        if iterate_batches:
            return batches
        return (example for batch in batches for example in _examples(batch))

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_fn: _InputFn,
        default_output_alternative_key: str | None = None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: str | None = None,
        graph_rewrite_specs: None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """Writes a SavedModel, whose input is what `serving_input_fn` returns as `InputFnOps`."""
        if graph_rewrite_specs:
            raise et.UserError("graph_rewrite_specs is not supported. Leave it out.")
        return self.as_estimator(output_key=default_output_alternative_key).export_savedmodel(
            export_dir_base,
            lambda: serving_input_fn().as_receiver(),
            assets_extra,
            as_text,
            checkpoint_path or self._checkpoint(),
            strip_default_attrs,
        )

    def get_variable_names(self) -> list[str]:
        return self.as_estimator().get_variable_names()

    def get_variable_value(self, name: str) -> np.ndarray:
        return self.as_estimator().get_variable_value(name)

    def _checkpoint(self) -> str:
        checkpoint = et.latest_checkpoint(self.model_dir)
        if not checkpoint:
            raise NotFittedError(f"{self.model_dir} has no checkpoint yet. Call fit first.")
        return checkpoint

    def _call_model_fn(self, features: Any, labels: Any, mode: str) -> ModelFnOps:
        names = argument_names(self._model_fn)
        if labels is not None:
            self._label_specs = tf.nest.map_structure(tf.type_spec_from_value, labels)
        elif "mode" not in names and self._label_specs is not None:
            # A function that isn't told the mode builds its loss in every mode.
            labels = tf.nest.map_structure(_placeholder, self._label_specs)
        offered = {"mode": mode, "params": self.params, "config": self.config}
        offered["model_dir"] = self.model_dir
        ops = self._model_fn(features, labels, **{n: offered[n] for n in names if n in offered})
        if isinstance(ops, ModelFnOps):
            return ops
        if not isinstance(ops, tuple | list) or len(ops) != 3:
            raise ValueError(
                f"model_fn returned a {type(ops).__name__}. Return ModelFnOps, or the tuple "
                "(predictions, loss, train_op)."
            )
        return ModelFnOps(mode, *ops)

    def _predicted_batches(
        self, source: _InputFn, keys: Iterable[str] | None, checkpoint: str
    ) -> Iterator[Any]:
        is_constant = False

        def input_fn() -> Any:
            nonlocal is_constant
            batch = source()
            is_constant = not isinstance(batch, tf.compat.v2.data.Dataset) and not any(
                op.op_def.is_stateful and op.inputs and not op.name.startswith("global_step")
                for op in tf.get_default_graph().get_operations()
            )
            return _as_tensors(batch)

        for batch in self.as_estimator().predict(input_fn, keys, None, checkpoint, False):
            yield batch
            # Constants never run out, and were predicted once.
            if is_constant:
                return


class SKCompat:
    """An `Estimator` with the methods of a scikit-learn model."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = 128,
        steps: int | None = None,
        max_steps: int | None = None,
        monitors: Iterable[Any] | None = None,
    ) -> Self:
        self._estimator.fit(x, y, None, steps, batch_size, monitors, max_steps)
        return self

    def score(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = 128,
        steps: int | None = None,
        metrics: _Metrics = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        return self._estimator.evaluate(x, y, None, None, batch_size, steps, metrics, name)

    def predict(
        self, x: Any, batch_size: int | None = 128, outputs: Iterable[str] | None = None
    ) -> Any:
        # A canned estimator's own `predict` would pick one of the outputs.
        return Estimator.predict(self._estimator, x, None, batch_size, outputs, as_iterable=False)


def infer_real_valued_columns_from_input_fn(input_fn: _InputFn) -> list[Any]:
    """A real-valued column for each feature that `input_fn` gives."""
    with tf.Graph().as_default():
        features, _ = input_fn()
        return infer_real_valued_columns(features)


def infer_real_valued_columns_from_input(x: Any) -> list[Any]:
    """A real-valued column for the array `x`, or for each in a dict."""
    features = _chosen_input(x, None, None, None)
    return infer_real_valued_columns_from_input_fn(lambda: (features(), None))


def _chosen_input(
    x: Any, y: Any, input_fn: _InputFn | None, batch_size: int | None, is_training: bool = False
) -> _InputFn:
    if (x is None) == (input_fn is None):
        raise et.UserError("Give the data either as x or as input_fn.")
    if input_fn is not None:
        if y is not None or batch_size is not None:
            raise et.UserError("y and batch_size go with x. An input_fn makes its own batches.")
        return lambda: _as_tensors(input_fn())
    x, y = _as_arrays(x), _as_arrays(y)
    count = len(tf.nest.flatten(x)[0])
    size = min(batch_size, count) if batch_size and batch_size > 0 else count
    if is_training and count % size:
        differences.log("short_batch")
    return et.inputs.numpy_input_fn(x, y, size, None if is_training else 1, shuffle=is_training)


def _as_arrays(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _as_arrays(value) for key, value in data.items()}
    if isinstance(data, Iterator):
        differences.log("iterator_input")
        data = list(data)
    return None if data is None else np.asarray(data)


def _as_tensors(batch: Any) -> Any:
    """An old `input_fn` may return plain arrays."""
    return tf.nest.map_structure(
        lambda v: tf.constant(v) if isinstance(v, np.ndarray) else v, batch
    )


def _placeholder(spec: Any) -> Any:
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.sparse_placeholder(spec.dtype)
    return tf.placeholder(spec.dtype, spec.shape.rank and [None, *spec.shape[1:]])


def _metric_name(key: Any) -> str:
    """A key is a name, or the pair (name, prediction key)."""
    return key[0] if isinstance(key, tuple) else key


def _metric_spec(key: Any, metric: Any) -> MetricSpec:
    if isinstance(metric, MetricSpec):
        return metric
    return MetricSpec(metric, key[1] if isinstance(key, tuple) else None)


def _joined(batches: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)


def _examples(batch: Any) -> Iterator[Any]:
    rows = zip(*tf.nest.flatten(batch), strict=True)
    return (tf.nest.pack_sequence_as(batch, row) for row in rows)
