"""The kinds of output that a SavedModel's signature can have."""

import abc
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "ClassificationOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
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
        self.outputs: dict[str, tf.Tensor] = {}
        named = outputs if isinstance(outputs, dict) else {"output": outputs}
        for key, value in named.items():
            name = "/".join(key) if isinstance(key, tuple) else key
            if not isinstance(name, str):
                raise ValueError(f"PredictOutput names its outputs with strings, not with {key!r}.")
            if not isinstance(value, tf.Tensor | tf.compat.v2.Variable):
                raise ValueError(f"PredictOutput takes a Tensor as {name!r}, not {value!r}.")
            self.outputs[name] = tf.convert_to_tensor(value)

    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> Any:
        return tf.saved_model.predict_signature_def(receiver_tensors, self.outputs)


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
