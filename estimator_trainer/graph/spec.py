"""What a `model_fn` returns: an `EstimatorSpec`, with its metrics and its export outputs."""

import abc
import collections
from collections.abc import Iterable, Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf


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
    if wrong := [item for item in items if not isinstance(item, kind)]:
        raise TypeError(f"{name} takes {kind.__name__} objects, and {wrong[0]!r} is not one.")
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


def is_keras_metric(value: Any) -> bool:
    """Asks the object, because importing Keras takes seconds."""
    return hasattr(value, "update_state") and hasattr(value, "result")


def make_local(name: str, metric: Any) -> None:
    """Keeps the metric's variables out of checkpoints, so that each evaluation starts afresh."""
    if not _updates(metric):
        raise ValueError(
            f"eval_metric_ops[{name!r}] is given no data. Have model_fn call its update_state."
        )
    variables = _variables(metric)
    names = {variable.name for variable in variables}
    keys = tf.GraphKeys
    for key in keys.GLOBAL_VARIABLES, keys.LOCAL_VARIABLES, keys.METRIC_VARIABLES:
        collection = tf.get_collection_ref(key)
        collection[:] = [variable for variable in collection if variable.name not in names]
        if key != keys.GLOBAL_VARIABLES:
            collection.extend(variables)


def as_pair(metric: Any) -> tuple[Any, Any]:
    """The value and the update of a Keras metric. A pair is given back as it is."""
    if not is_keras_metric(metric):
        return metric
    return metric.result(), tf.group(_updates(metric))


def _variables(metric: Any) -> list[tf.Variable]:
    return [v if isinstance(v, tf.compat.v2.Variable) else v.value for v in metric.variables]


def _updates(metric: Any) -> list[Any]:
    """The ops that the calls of `update_state` have built."""
    if hasattr(metric, "updates"):
        return metric.updates
    # Keras 3 keeps no such list, but the graph shows them.
    return [
        op
        for variable in _variables(metric)
        for op in variable.handle.consumers()
        if op.type.startswith("Assign") and op is not variable.initializer
    ]


class ExportOutput(abc.ABC):
    """One signature of an exported model."""

    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        """The `SignatureDef` with these inputs. Raises `ValueError` if they don't suit it."""


class ClassificationOutput(ExportOutput):
    """Float `scores`, string `classes`, or both, for serialised examples."""

    def __init__(self, scores: tf.Tensor | None = None, classes: tf.Tensor | None = None) -> None:
        if scores is not None and not _is_float(scores):
            raise ValueError(
                f"ClassificationOutput takes a float Tensor as scores, not {scores!r}."
            )
        if classes is not None and not _is_string(classes):
            raise ValueError(
                f"ClassificationOutput takes a string Tensor as classes, not {classes!r}."
            )
        if scores is None and classes is None:
            raise ValueError(
                "This ClassificationOutput would serve nothing. Give it scores, classes or both."
            )
        self.scores = scores
        self.classes = classes

    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        examples = _examples(receiver_tensors, "Classification")
        return tf.saved_model.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    """A float `value` for serialised examples."""

    def __init__(self, value: tf.Tensor) -> None:
        if not _is_float(value):
            raise ValueError(f"RegressionOutput takes a float Tensor as value, not {value!r}.")
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        examples = _examples(receiver_tensors, "Regression")
        return tf.saved_model.regression_signature_def(examples, self.value)


class PredictOutput(ExportOutput):
    """Any tensors for any inputs. A single tensor is named "output"."""

    def __init__(self, outputs: tf.Tensor | Mapping[Any, tf.Tensor]) -> None:
        named = _by_name(outputs, "output")
        self.outputs = {name: _tensor(name, value) for name, value in named.items()}

    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        return tf.saved_model.predict_signature_def(receiver_tensors, self.outputs)


class _SupervisedOutput(ExportOutput):
    _METHOD: str

    def __init__(self, loss: Any = None, predictions: Any = None, metrics: Any = None) -> None:
        self.loss = None if loss is None else _tensors_under("loss", loss)
        self.predictions = (
            None if predictions is None else _tensors_under("predictions", predictions)
        )
        self.metrics = None if metrics is None else _metric_tensors(metrics)

    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        outputs = {**(self.loss or {}), **(self.predictions or {}), **(self.metrics or {})}
        describe = tf.saved_model.build_tensor_info
        return tf.saved_model.build_signature_def(
            {name: describe(tensor) for name, tensor in receiver_tensors.items()},
            {name: describe(tensor) for name, tensor in outputs.items()},
            self._METHOD,
        )


class EvalOutput(_SupervisedOutput):
    """The signature of an exported EVAL graph.

    Args:
        loss: A tensor or a dict of them, served under "loss".
        predictions: A tensor or a dict of them, served under "predictions".
        metrics: A Keras metric, a pair (value, update_op), or a dict of either. Each is served as
            "metrics/NAME/value" and "metrics/NAME/update_op".
    """

    _METHOD = "tensorflow/supervised/eval"


class TrainOutput(_SupervisedOutput):
    """The signature of an exported TRAIN graph. It takes the arguments of `EvalOutput`."""

    _METHOD = "tensorflow/supervised/training"


def with_default_output(outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    """Checks the `export_outputs` of a spec, and makes sure that one of them is the default."""
    default = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if outputs is None:
        return {default: PredictOutput(predictions)}
    if not isinstance(outputs, dict):
        raise TypeError(f"export_outputs takes a dict of signatures by name, not {outputs!r}.")
    if not all(isinstance(output, ExportOutput) for output in outputs.values()):
        raise TypeError(
            f"export_outputs is {outputs!r}. Wrap each value in an ExportOutput, such as "
            "PredictOutput."
        )
    if len(outputs) == 1:
        return {**outputs, default: next(iter(outputs.values()))}
    if outputs and default not in outputs:
        raise ValueError(
            f"export_outputs has {list(outputs)}, and a server cannot tell which is the default. "
            f"Give one the key {default!r}."
        )
    return outputs


def _by_name(values: Any, default_name: str) -> dict[str, Any]:
    """`values` as a dict. A key that is a tuple, as a multi-head's are, becomes a path."""
    if not isinstance(values, dict):
        return {default_name: values}
    named = {}
    for key, value in values.items():
        parts = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(f"A signature names its outputs with strings, not with {key!r}.")
        named["/".join(parts)] = value
    return named


def _under(group: str, values: Any) -> dict[str, Any]:
    return {
        name if name.startswith(group) else f"{group}/{name}": value
        for name, value in _by_name(values, group).items()
    }


def _tensor(name: str, value: Any) -> tf.Tensor:
    if not isinstance(value, tf.Tensor | tf.compat.v2.Variable):
        raise ValueError(f"A signature takes a Tensor as {name!r}, not {value!r}.")
    return tf.convert_to_tensor(value)


def _tensors_under(group: str, values: Any) -> dict[str, tf.Tensor]:
    return {name: _tensor(name, value) for name, value in _under(group, values).items()}


def _metric_tensors(metrics: Any) -> dict[str, tf.Tensor]:
    tensors = {}
    for name, metric in _under("metrics", metrics).items():
        value, update = as_pair(metric)
        if isinstance(update, tf.Operation):  # A signature can name only tensors.
            with tf.control_dependencies([update]):
                update = tf.constant([], name="metric_update")
        for key, tensor in (f"{name}/value", value), (f"{name}/update_op", update):
            tensors[key] = _tensor(key, tensor)
    return tensors


def _is_float(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype.is_floating


def _is_string(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype == tf.string


def _examples(receiver_tensors: Mapping[str, tf.Tensor], kind: str) -> tf.Tensor:
    tensors = list(receiver_tensors.values())
    if len(tensors) != 1 or not _is_string(tensors[0]):
        raise ValueError(
            f"{kind}Output is served from one string tensor of serialised examples, and the "
            f"receiver has {receiver_tensors}. For other inputs, use PredictOutput."
        )
    return tensors[0]
