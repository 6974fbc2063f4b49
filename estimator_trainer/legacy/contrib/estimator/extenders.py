"""Adding to an estimator or an optimizer that is already made."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator, with_model_fn
from estimator_trainer.distributed.towers import OptimizerWrapper
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys, PredictOutput

__all__ = ["clip_gradients_by_norm", "forward_features"]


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
