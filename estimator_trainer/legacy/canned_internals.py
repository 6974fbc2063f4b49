"""The private names that programs took from `tensorflow.python.estimator.canned` and `.head`.

Every old module of those two packages is served from this one.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.canned import (
    columns,
    families,
    kmeans,
    networks,
    optimizers,
    recurrent,
    sdca,
    v2,
)
from estimator_trainer.canned.heads import classification, losses, metrics, regression, tensors
from estimator_trainer.canned.heads import v1 as heads_v1
from estimator_trainer.graph.spec import EstimatorSpec
from estimator_trainer.legacy.contrib._borrow import borrow

_SUM = tf.losses.Reduction.SUM

_DEFAULT_SERVING_KEY = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
_CLASSIFY_SERVING_KEY = "classification"
_REGRESS_SERVING_KEY = "regression"
_PREDICT_SERVING_KEY = "predict"


class _BinaryLogisticHeadWithSigmoidCrossEntropyLoss(heads_v1.TaskHeadV1):
    def __init__(
        self,
        weight_column: Any = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> None:
        arguments = weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, name
        super().__init__(classification.BinaryClassHead(*arguments))


class _MultiClassHeadWithSoftmaxCrossEntropyLoss(heads_v1.TaskHeadV1):
    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> None:
        arguments = n_classes, weight_column, label_vocabulary, loss_reduction, loss_fn, name
        super().__init__(classification.MultiClassHead(*arguments))


class _RegressionHeadWithMeanSquaredErrorLoss(heads_v1.TaskHeadV1):
    def __init__(
        self,
        label_dimension: int,
        weight_column: Any = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., Any] | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        arguments = label_dimension, weight_column, loss_reduction, loss_fn, inverse_link_fn, name
        super().__init__(regression.RegressionHead(*arguments))


def _regression_head(
    weight_column: Any = None, label_dimension: int = 1, *args: Any, **kwargs: Any
) -> heads_v1.HeadV1:
    return _RegressionHeadWithMeanSquaredErrorLoss(label_dimension, weight_column, *args, **kwargs)


def _binary_logistic_or_multi_class_head(
    n_classes: int, weight_column: Any, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> heads_v1.HeadV1:
    head = classification.classifier_head(
        n_classes, weight_column, label_vocabulary, loss_reduction
    )
    return heads_v1.TaskHeadV1(head)


_binary_logistic_head_with_sigmoid_cross_entropy_loss = (
    _BinaryLogisticHeadWithSigmoidCrossEntropyLoss
)
_multi_class_head_with_softmax_cross_entropy_loss = _MultiClassHeadWithSoftmaxCrossEntropyLoss
_regression_head_with_mean_squared_error_loss = _regression_head


def _dnn_model_fn(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    hidden_units: Iterable[int],
    feature_columns: Iterable[Any],
    optimizer: Any = "Adagrad",
    activation_fn: Any = tf.nn.relu,
    dropout: float | None = None,
    input_layer_partitioner: Any = None,
    config: Any = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> EstimatorSpec:
    return families.dnn(1, head, locals())(features, labels, mode)


def _linear_model_fn(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    feature_columns: Iterable[Any],
    optimizer: Any,
    partitioner: Any,
    config: Any,
    sparse_combiner: str = "sum",
) -> EstimatorSpec:
    return families.linear(1, head, locals())(features, labels, mode)


def _dnn_linear_combined_model_fn(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    linear_feature_columns: Iterable[Any] | None = None,
    linear_optimizer: Any = "Ftrl",
    dnn_feature_columns: Iterable[Any] | None = None,
    dnn_optimizer: Any = "Adagrad",
    dnn_hidden_units: Iterable[int] | None = None,
    dnn_activation_fn: Any = tf.nn.relu,
    dnn_dropout: float | None = None,
    input_layer_partitioner: Any = None,
    config: Any = None,
    batch_norm: bool = False,
    linear_sparse_combiner: str = "sum",
) -> EstimatorSpec:
    return families.combined(1, head, locals())(features, labels, mode)


def _predictions_mean(predictions: tf.Tensor, weights: Any = None, name: str | None = None) -> Any:
    return tf.metrics.mean(tf.cast(predictions, tf.float32), weights, name=name)


def _indicator_labels_mean(labels: tf.Tensor, weights: Any = None, name: str | None = None) -> Any:
    return _predictions_mean(labels, weights, name)


def _accuracy_baseline(labels_mean: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    return tuple(tf.maximum(mean, 1 - mean) for mean in labels_mean)


def _auc(
    labels: tf.Tensor,
    predictions: tf.Tensor,
    weights: Any = None,
    curve: str = "ROC",
    name: str | None = None,
) -> Any:
    return tf.metrics.auc(labels, predictions, weights, curve=curve, name=name)


_OLD_NAMES = {
    classification: """
        _all_class_ids=all_class_ids _all_classes=all_classes all_class_ids all_classes
        _classification_output=classification_output classification_output
        binary_or_multi_class_head=classifier_head""",
    metrics: "MetricKeys PredictionKeys _summary_key=key_for_head summary_key=key_for_head",
    networks: """
        _add_hidden_layer_summary=summarize_layer _add_layer_summary=summarize_layer
        dnn_logit_fn_builder _dnn_logit_fn_builder=dnn_logit_fn_builder
        linear_logit_fn_builder _linear_logit_fn_builder=linear_logit_fn_builder""",
    losses: """
        _call_loss_fn=call_loss_fn call_loss_fn
        _validate_loss_fn_args=check_loss_fn validate_loss_fn_args=check_loss_fn""",
    heads_v1: "LossSpec _Head=HeadV1 _append_update_ops=with_update_ops",
    optimizers: "get_optimizer_instance=train_optimizer get_optimizer_instance_v2=keras_optimizer",
    columns: """
        classifier_parse_example_spec_v2=classifier_parse_example_spec
        regressor_parse_example_spec_v2=regressor_parse_example_spec""",
    recurrent: "RNNClassifier RNNEstimator",
    sdca: "LinearSDCA",
    kmeans: "KMeansClustering=KMeans",
    tensors: """
        _assert_range=in_range check_label_range=in_range
        _check_logits_final_dim=checked_logits check_logits_final_dim=checked_logits
        _check_dense_labels_match_logits_and_reshape=dense_labels
        check_dense_labels_match_logits_and_reshape=dense_labels
        _get_weights_and_check_match_logits=example_weights
        get_weights_and_check_match_logits=example_weights""",
    v2: " ".join(f"{name}V2={name}" for name in v2.__all__),
}
borrow(globals(), _OLD_NAMES)
