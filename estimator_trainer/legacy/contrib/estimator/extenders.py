"""Adding to an estimator, a `model_fn` or an optimizer, and exporting the graph of any mode."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned.heads.losses import check_reduction, is_sum
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator, with_model_fn
from estimator_trainer.distributed import towers
from estimator_trainer.distributed.towers import OptimizerWrapper
from estimator_trainer.errors import UserError
from estimator_trainer.export.receivers import build_raw_supervised_input_receiver_fn
from estimator_trainer.graph.model import ModelFn, call_model_fn, check_model_fn
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys, PredictOutput

__all__ = [
    "TowerOptimizer",
    "build_supervised_input_receiver_fn_from_input_fn",
    "clip_gradients_by_norm",
    "export_all_saved_models",
    "export_saved_model_for_mode",
    "forward_features",
    "replicate_model_fn",
]

# Our towers take the mean. This collection holds the factor that turns it into a sum.
_SUM_FACTOR = ("estimator_trainer", "tower_sum_factor")


def clip_gradients_by_norm(optimizer: tf.train.Optimizer, clip_norm: Any) -> tf.train.Optimizer:
    """`optimizer`, with its gradients scaled to a joint norm of at most `clip_norm`."""
    return _Clipped(optimizer, clip_norm)


def forward_features(
    estimator: Estimator,
    keys: str | Sequence[str] | None = None,
    sparse_default_values: Mapping[str, Any] | None = None,
) -> Estimator:
    """An estimator whose predictions and predict signatures also hold some of the features.

    Args:
        estimator: The estimator to build on, which stays as it is.
        keys: The features' names. By default, all.
        sparse_default_values: By name, the value that pads a sparse feature to a dense one.
    """
    names = [keys] if isinstance(keys, str) else keys
    if not isinstance(names, list | tuple | None) or not all(
        isinstance(name, str) for name in names or ()
    ):
        raise TypeError(f"keys takes a feature's name or a list of names, not {keys!r}.")

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        if not isinstance(spec.predictions, dict):
            raise UserError("forward_features needs a model whose predictions are a dict.")
        added = {}
        for name in features if names is None else names:
            if name in spec.predictions:
                raise UserError(f"The model already predicts {name!r}. Rename the feature.")
            added[name] = _dense_feature(features, name, sparse_default_values or {})
        signatures = dict(spec.export_outputs)
        for key in "predict", tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY:
            if isinstance(signatures.get(key), PredictOutput):
                signatures[key] = PredictOutput({**signatures[key].outputs, **added})
        return spec._replace(predictions={**spec.predictions, **added}, export_outputs=signatures)

    return with_model_fn(estimator, model_fn)


def _dense_feature(features: Any, name: str, defaults: Mapping[str, Any]) -> tf.Tensor:
    if name not in features:
        raise UserError(f"There is no feature {name!r} to forward, only {', '.join(features)}.")
    feature = features[name]
    if not isinstance(feature, tf.SparseTensor):
        return tf.convert_to_tensor(feature)
    if name not in defaults:
        raise UserError(f"The feature {name!r} is sparse. Give it a sparse_default_values entry.")
    return tf.sparse.to_dense(feature, defaults[name])


class _Clipped(OptimizerWrapper):
    def __init__(self, optimizer: tf.train.Optimizer, clip_norm: Any) -> None:
        super().__init__(optimizer, f"ClipByNorm{optimizer.get_name()}")
        self._clip_norm = clip_norm

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        pairs = list(zip(clipped, variables, strict=True))
        return super().apply_gradients(pairs, global_step, name)


def export_all_saved_models(
    estimator: Estimator,
    export_dir_base: Any,
    input_receiver_fn_map: Mapping[str, Any],
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
    strip_default_attrs: bool = True,
) -> bytes:
    """See `Estimator.experimental_export_all_saved_models`."""
    return estimator.experimental_export_all_saved_models(
        export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
    )


def export_saved_model_for_mode(
    estimator: Estimator,
    export_dir_base: Any,
    input_receiver_fn: Any,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
    mode: str = ModeKeys.PREDICT,
    strip_default_attrs: bool = True,
) -> bytes:
    """`export_all_saved_models` for one mode."""
    return export_all_saved_models(
        estimator,
        export_dir_base,
        {mode: input_receiver_fn},
        assets_extra,
        as_text,
        checkpoint_path,
    )


def build_supervised_input_receiver_fn_from_input_fn(
    input_fn: Callable[..., Any], **input_fn_args: Any
) -> Callable[[], Any]:
    """A receiver of features and labels like those that `input_fn(**input_fn_args)` gives."""
    with tf.Graph().as_default():
        batch = input_fn(**input_fn_args)
        if isinstance(batch, tf.compat.v2.data.Dataset):
            batch = tf.data.make_initializable_iterator(batch).get_next()
    return build_raw_supervised_input_receiver_fn(*batch)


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
