"""What a `model_fn` returns."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf

from estimator_trainer.export.outputs import with_default_output
from estimator_trainer.keras_metrics import is_keras_metric, make_local

__all__ = ["EstimatorSpec", "ModeKeys", "checked_hooks", "checked_items", "checked_listeners"]


class ModeKeys:
    """The modes in which a `model_fn` is called."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


_NEEDED = {
    ModeKeys.TRAIN: ("train_op", "loss"),
    ModeKeys.EVAL: ("loss",),
    ModeKeys.PREDICT: ("predictions",),
}


class EstimatorSpec(
    collections.namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
        "training_hooks scaffold evaluation_hooks prediction_hooks",
    )
):
    """The ops of a model.

    Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`.

    Args:
        mode: The one of `ModeKeys` that `model_fn` was called with.
        predictions: A tensor, or a dict of them.
        loss: A tensor that holds one number.
        train_op: The op that makes a training step, and advances the global step.
        eval_metric_ops: Metrics by name: Keras metrics, or pairs (value, update_op).
        export_outputs: The signatures of an export by name. The default serves `predictions`.
        training_chief_hooks: Hooks for training that only a cluster's chief runs.
        training_hooks: Hooks for training.
        scaffold: How to initialise and save the model, where the defaults won't do.
        evaluation_hooks: Hooks for evaluation.
        prediction_hooks: Hooks for prediction.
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
        given = {"train_op": train_op, "loss": loss, "predictions": predictions}
        if lacking := [field for field in _NEEDED.get(mode, ()) if given[field] is None]:
            raise ValueError(f"An EstimatorSpec for mode {mode!r} needs {' and '.join(lacking)}.")
        if train_op is not None:
            _check_node(train_op, "train_op", may_be_op=True)
        if loss is not None:
            loss = _scalar_loss(loss)
        if predictions is not None:
            _check_predictions(predictions)
        if mode == ModeKeys.PREDICT:
            export_outputs = with_default_output(export_outputs, predictions)
        if not isinstance(scaffold, tf.train.Scaffold | None):
            raise TypeError(f"scaffold takes a tf.compat.v1.train.Scaffold, not {scaffold!r}.")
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
            raise ValueError(
                f"This EstimatorSpec was built for mode {self.mode!r}. Build another for "
                f"{kwargs['mode']!r}."
            )
        return type(self)(**(self._asdict() | kwargs))


def checked_hooks(
    hooks: Iterable[tf.train.SessionRunHook] | None,
) -> tuple[tf.train.SessionRunHook, ...]:
    """`hooks` as a tuple. Raises `TypeError` if one is no hook."""
    return checked_items("hooks", hooks, tf.train.SessionRunHook)


def checked_listeners(
    listeners: Iterable[tf.train.CheckpointSaverListener] | None,
) -> tuple[tf.train.CheckpointSaverListener, ...]:
    """`listeners` as a tuple. Raises `TypeError` if one is no listener."""
    return checked_items("saving_listeners", listeners, tf.train.CheckpointSaverListener)


def checked_items(name: str, items: Iterable[Any] | None, kind: type) -> tuple[Any, ...]:
    """The argument called `name` as a tuple. Raises `TypeError` if an item is no `kind`."""
    items = tuple(items or ())
    if strangers := [item for item in items if not isinstance(item, kind)]:
        raise TypeError(f"{name} takes {kind.__name__} objects, and {strangers[0]!r} is not one.")
    return items


def _check_node(value: Any, name: str, *, may_be_op: bool = False) -> None:
    is_op = may_be_op and isinstance(value, tf.Operation)
    # The v1 class leaves out resource variables, and so the result of `assign_add`.
    if not (is_op or isinstance(value, tf.Tensor | tf.compat.v2.Variable)):
        kinds = "a Tensor or an Operation" if may_be_op else "a Tensor"
        raise TypeError(f"{name} takes {kinds}, not {value!r}.")
    if not tf.executing_eagerly() and value.graph is not tf.get_default_graph():
        raise ValueError(
            f"{name} is {value.name!r}, which belongs to another graph. Create every tensor "
            "inside model_fn or input_fn, and keep none between calls."
        )


def _scalar_loss(loss: Any) -> tf.Tensor:
    _check_node(loss, "loss")
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(
            f"loss has shape {loss.shape}. Reduce it to a scalar, as tf.reduce_mean does."
        )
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
        raise TypeError(f"eval_metric_ops takes a dict of metrics by name, not {metrics!r}.")
    for key, metric in metrics.items():
        if is_keras_metric(metric):
            make_local(key, metric)
            continue
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(
                f"eval_metric_ops[{key!r}] is {metric!r}. Give a Keras metric, or the tuple "
                "(value, update_op) that a function of tf.compat.v1.metrics returns."
            )
        for node in tf.nest.flatten(metric):
            _check_node(node, f"eval_metric_ops[{key}]", may_be_op=True)
    return dict(metrics)
