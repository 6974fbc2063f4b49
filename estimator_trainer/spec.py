"""What a `model_fn` returns."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf

from estimator_trainer.export.outputs import with_default_output
from estimator_trainer.keras_metrics import as_pair, is_keras_metric

__all__ = ["EstimatorSpec", "ModeKeys", "checked_hooks", "checked_listeners"]


class ModeKeys:
    """The modes in which a `model_fn` is called."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


class EstimatorSpec(
    collections.namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
        "training_hooks scaffold evaluation_hooks prediction_hooks",
    )
):
    """The ops of a model.

    Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`.
    """

    __slots__ = ()

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Mapping[str, Any] | None = None,
        export_outputs: Mapping[str, Any] | None = None,
        training_chief_hooks: Iterable[tf.train.SessionRunHook] | None = None,
        training_hooks: Iterable[tf.train.SessionRunHook] | None = None,
        scaffold: tf.train.Scaffold | None = None,
        evaluation_hooks: Iterable[tf.train.SessionRunHook] | None = None,
        prediction_hooks: Iterable[tf.train.SessionRunHook] | None = None,
    ) -> Self:
        if train_op is not None:
            _check_node(train_op, "train_op", may_be_op=True)
        elif mode == ModeKeys.TRAIN:
            raise ValueError("Missing train_op.")
        if loss is not None:
            loss = _scalar_loss(loss)
        elif mode in (ModeKeys.TRAIN, ModeKeys.EVAL):
            raise ValueError("Missing loss.")
        if predictions is not None:
            _check_predictions(predictions)
        elif mode == ModeKeys.PREDICT:
            raise ValueError("Missing predictions.")
        if mode == ModeKeys.PREDICT:
            export_outputs = with_default_output(export_outputs, predictions)
        if not isinstance(scaffold, tf.train.Scaffold | None):
            raise TypeError(f"scaffold must be tf.train.Scaffold. Given: {scaffold}")
        return super().__new__(
            cls,
            mode,
            {} if predictions is None else predictions,
            loss,
            train_op,
            _checked_metrics(eval_metric_ops),
            export_outputs,
            checked_hooks(training_chief_hooks),
            checked_hooks(training_hooks),
            scaffold or tf.train.Scaffold(),
            checked_hooks(evaluation_hooks),
            checked_hooks(prediction_hooks),
        )

    def _replace(self, **kwargs: Any) -> Self:
        """A copy with other fields, checked again."""
        if kwargs.get("mode", self.mode) != self.mode:
            raise ValueError("mode of EstimatorSpec cannot be changed.")
        return type(self)(**(self._asdict() | kwargs))


def checked_hooks(
    hooks: Iterable[tf.train.SessionRunHook] | None,
) -> tuple[tf.train.SessionRunHook, ...]:
    """`hooks` as a tuple. Raises `TypeError` if one is no hook."""
    hooks = tuple(hooks or ())
    for hook in hooks:
        if not isinstance(hook, tf.train.SessionRunHook):
            raise TypeError(f"All hooks must be SessionRunHook instances, given: {hook}")
    return hooks


def checked_listeners(
    listeners: Iterable[tf.train.CheckpointSaverListener] | None,
) -> tuple[tf.train.CheckpointSaverListener, ...]:
    """`listeners` as a tuple. Raises `TypeError` if one is no listener."""
    listeners = tuple(listeners or ())
    if not all(isinstance(item, tf.train.CheckpointSaverListener) for item in listeners):
        raise TypeError(
            f"saving_listeners must be a list of CheckpointSaverListener, given: {listeners}"
        )
    return listeners


def _check_node(value: Any, name: str, *, may_be_op: bool = False) -> None:
    is_op = may_be_op and isinstance(value, tf.Operation)
    if not (is_op or isinstance(value, tf.Tensor | tf.Variable)):
        kinds = "Operation or Tensor" if may_be_op else "Tensor"
        raise TypeError(f"{name} must be {kinds}, given: {value}")
    if not tf.executing_eagerly() and value.graph is not tf.get_default_graph():
        raise ValueError(
            f'{name} with "{value.name}" must be from the default graph. '
            "Create every tensor inside model_fn or input_fn, and keep none between calls."
        )


def _scalar_loss(loss: Any) -> tf.Tensor:
    _check_node(loss, "loss")
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, given: {loss}")
    return loss if loss.shape.is_compatible_with([]) else tf.reshape(loss, [])


def _check_predictions(predictions: Any) -> None:
    if isinstance(predictions, dict):
        for key, value in predictions.items():
            _check_node(value, f"predictions[{key}]")
    else:
        _check_node(predictions, "predictions")


def _checked_metrics(metrics: Mapping[str, Any] | None) -> dict[str, Any]:
    if metrics is None:
        return {}
    if not isinstance(metrics, dict):
        raise TypeError(f"eval_metric_ops must be a dict, given: {metrics}")
    metrics = {k: as_pair(k, m) if is_keras_metric(m) else m for k, m in metrics.items()}
    for key, metric in metrics.items():
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(
                "Values of eval_metric_ops must be (metric_value, update_op) tuples, given: "
                f"{metric} for key: {key}. The functions of tf.compat.v1.metrics return them."
            )
        for node in tf.nest.flatten(metric):
            _check_node(node, f"eval_metric_ops[{key}]", may_be_op=True)
    return metrics
