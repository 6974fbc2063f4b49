"""What a `model_fn` of `tf.contrib.learn` returns, and its metrics."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.graph.model import argument_names

__all__ = ["MetricSpec", "ModeKeys", "ModelFnOps", "PredictionKey", "ProblemType"]


class ModeKeys:
    TRAIN = et.ModeKeys.TRAIN
    EVAL = et.ModeKeys.EVAL
    INFER = et.ModeKeys.PREDICT


class PredictionKey:
    CLASSES = "classes"
    GENERIC = "output"
    LOGISTIC = "logistic"
    LOGITS = "logits"
    PROBABILITIES = "probabilities"
    SCORES = "scores"
    TOP_K = "top_k"


class ProblemType:
    UNSPECIFIED = 0
    CLASSIFICATION = 1
    LINEAR_REGRESSION = 2
    LOGISTIC_REGRESSION = 3


class ModelFnOps(
    collections.namedtuple(
        "ModelFnOps",
        "predictions loss train_op eval_metric_ops output_alternatives training_chief_hooks "
        "training_hooks scaffold mode",
    )
):
    """The ops of a model. `output_alternatives` maps a name to (problem type, dict of tensors)."""

    __slots__ = ()

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Mapping[str, Any] | None = None,
        output_alternatives: Mapping[Any, tuple[int, Mapping[str, Any]]] | None = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: tf.train.Scaffold | None = None,
    ) -> Self:
        return super().__new__(
            cls,
            _as_tensors(predictions),
            _as_tensors(loss),
            train_op,
            eval_metric_ops,
            output_alternatives,
            list(training_chief_hooks or ()),
            list(training_hooks or ()),
            scaffold,
            mode,
        )

    def estimator_spec(
        self, default_serving_output_alternative_key: str | None = None
    ) -> et.EstimatorSpec:
        """The same ops for a `tf.estimator.Estimator`."""
        metrics = {
            et.LOSS_OVERRIDE if name == "loss" else name: _as_pair(metric)
            for name, metric in (self.eval_metric_ops or {}).items()
        }
        outputs = None
        if self.output_alternatives and self.mode == ModeKeys.INFER:
            outputs = {
                f"default_input_alternative:{name}": _export_output(*alternative)
                for name, alternative in self.output_alternatives.items()
            }
            default = default_serving_output_alternative_key or next(iter(self.output_alternatives))
            outputs["serving_default"] = _export_output(*self.output_alternatives[default])
        return et.EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op if self.mode == ModeKeys.TRAIN else None,
            metrics,
            outputs,
            self.training_chief_hooks,
            self.training_hooks,
            self.scaffold,
        )


@dataclasses.dataclass(frozen=True)
class MetricSpec:
    """A metric function, and the keys of the prediction, label and feature that it is given."""

    metric_fn: Callable[..., Any]
    prediction_key: str | None = None
    label_key: str | None = None
    weight_key: str | None = None

    def create_metric_ops(self, inputs: Any, labels: Any, predictions: Any) -> Any:
        """Calls `metric_fn`, whose arguments are told apart by their names."""
        offered: dict[tuple[str, ...], Any] = {
            ("labels", "label", "targets", "target"): _item(labels, self.label_key, "label_key"),
            ("predictions", "prediction", "logits", "logit"): _item(
                predictions, self.prediction_key, "prediction_key"
            ),
        }
        if self.weight_key:
            offered["weights", "weight"] = inputs[self.weight_key]
        names = argument_names(self.metric_fn)
        named, unnamed = {}, []
        for aliases, value in offered.items():
            if name := next((name for name in aliases if name in names), None):
                named[name] = value
            else:
                unnamed.append(value)
        # With no telling names, the predictions go first.
        unnamed[:2] = reversed(unnamed[:2])
        free = [name for name in names if name not in named]
        return self.metric_fn(**named, **dict(zip(free, unnamed, strict=False)))


def _item(tensors: Any, key: str | None, argument: str) -> Any:
    if not isinstance(tensors, Mapping):
        return tensors
    if key is None and len(tensors) == 1:
        return next(iter(tensors.values()))
    if key not in tensors:
        raise ValueError(f"A MetricSpec has {argument}={key!r}. Choose one of {list(tensors)}.")
    return tensors[key]


def _as_tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_tensors(item) for key, item in value.items()}
    return None if value is None else tf.convert_to_tensor_or_sparse_tensor(value)


def _as_pair(metric: Any) -> tuple[Any, Any]:
    """A bare tensor was a metric too, and was computed once more at the end."""
    return tuple(metric) if isinstance(metric, list | tuple) else (metric, tf.no_op())


def _export_output(problem_type: int, tensors: Mapping[str, Any]) -> et.export.ExportOutput:
    if problem_type == ProblemType.LINEAR_REGRESSION and len(tensors) == 1:
        return et.export.RegressionOutput(*tensors.values())
    if problem_type in (ProblemType.CLASSIFICATION, ProblemType.LOGISTIC_REGRESSION):
        scores = tensors.get(PredictionKey.SCORES, tensors.get(PredictionKey.PROBABILITIES))
        classes = tensors.get(PredictionKey.CLASSES)
        if classes is not None and classes.dtype != tf.string:
            classes = None
        if scores is not None or classes is not None:
            return et.export.ClassificationOutput(scores, classes)
    return et.export.PredictOutput(dict(tensors))
