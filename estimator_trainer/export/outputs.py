"""The kinds of output that a SavedModel's signature can have."""

import abc
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.keras_metrics import as_pair

__all__ = [
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "TrainOutput",
    "with_default_output",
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
