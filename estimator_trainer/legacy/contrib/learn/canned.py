"""The linear, deep, and wide-and-deep estimators of `tf.contrib.learn`."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

from .estimator import Estimator
from .heads import Classes, Head, Scores
from .networks import (
    Deep,
    Wide,
    combined_model_fn,
    single_model_fn,
)

__all__ = [
    "DNNClassifier",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
    "LinearClassifier",
    "LinearRegressor",
]


class _ReadyMade(Estimator):
    _MAIN_OUTPUT: str

    def predict(  # type: ignore[override]
        self,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        outputs: Iterable[str] | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """The classes or the scores; or dicts of `outputs`, if those are named."""
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        return self._predict_only(self._MAIN_OUTPUT, x, input_fn, batch_size, as_iterable)

    def _predict_only(
        self, key: str, x: Any, input_fn: Any, batch_size: int | None, as_iterable: bool
    ) -> Any:
        found = super().predict(x, input_fn, batch_size, [key], as_iterable)
        return (example[key] for example in found) if as_iterable else found[key]


class _Classifier(_ReadyMade):
    _MAIN_OUTPUT = "classes"

    def predict_classes(
        self, x: Any = None, input_fn: Any = None, batch_size: Any = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("classes", x, input_fn, batch_size, as_iterable)

    def predict_proba(
        self, x: Any = None, input_fn: Any = None, batch_size: Any = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("probabilities", x, input_fn, batch_size, as_iterable)


class _Regressor(_ReadyMade):
    _MAIN_OUTPUT = "scores"

    def predict_scores(
        self, x: Any = None, input_fn: Any = None, batch_size: Any = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("scores", x, input_fn, batch_size, as_iterable)


class LinearClassifier(_Classifier):
    """Logistic or softmax regression, by default with FTRL."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        _joint_weight: bool = False,
        config: et.RunConfig | None = None,
        feature_engineering_fn: Any = None,
        label_keys: Sequence[str] | None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, _joint_weight=_joint_weight)
        head = Head(Classes(n_classes, label_keys), weight_column_name)
        wide = Wide(list(feature_columns), optimizer, gradient_clip_norm)
        super().__init__(
            single_model_fn(head, wide), model_dir, config, None, feature_engineering_fn
        )


class LinearRegressor(_Regressor):
    """Linear regression, by default with FTRL."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        label_dimension: int = 1,
        _joint_weights: bool = False,
        config: et.RunConfig | None = None,
        feature_engineering_fn: Any = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, _joint_weights=_joint_weights)
        head = Head(Scores(label_dimension), weight_column_name)
        wide = Wide(list(feature_columns), optimizer, gradient_clip_norm)
        super().__init__(
            single_model_fn(head, wide), model_dir, config, None, feature_engineering_fn
        )


class DNNClassifier(_Classifier):
    """A classifier of fully connected layers, by default with Adagrad."""

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: et.RunConfig | None = None,
        feature_engineering_fn: Any = None,
        embedding_lr_multipliers: None = None,
        input_layer_min_slice_size: int | None = None,
        label_keys: Sequence[str] | None = None,
    ) -> None:
        _refuse(
            enable_centered_bias=enable_centered_bias,
            embedding_lr_multipliers=embedding_lr_multipliers,
        )
        head = Head(Classes(n_classes, label_keys), weight_column_name)
        deep = Deep(
            list(feature_columns),
            optimizer,
            gradient_clip_norm,
            hidden_units,
            activation_fn,
            dropout,
            input_layer_min_slice_size,
        )
        super().__init__(
            single_model_fn(head, deep), model_dir, config, None, feature_engineering_fn
        )


class DNNRegressor(_Regressor):
    """A regressor of fully connected layers, by default with Adagrad."""

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: et.RunConfig | None = None,
        feature_engineering_fn: Any = None,
        label_dimension: int = 1,
        embedding_lr_multipliers: None = None,
        input_layer_min_slice_size: int | None = None,
    ) -> None:
        _refuse(
            enable_centered_bias=enable_centered_bias,
            embedding_lr_multipliers=embedding_lr_multipliers,
        )
        head = Head(Scores(label_dimension), weight_column_name)
        deep = Deep(
            list(feature_columns),
            optimizer,
            gradient_clip_norm,
            hidden_units,
            activation_fn,
            dropout,
            input_layer_min_slice_size,
        )
        super().__init__(
            single_model_fn(head, deep), model_dir, config, None, feature_engineering_fn
        )


class _Combined(_ReadyMade):
    """The arguments that the two wide-and-deep estimators share, which are given by name."""

    def __init__(
        self,
        kind: Classes | Scores,
        model_dir: Any,
        weight_column_name: str | None = None,
        linear_feature_columns: Iterable[Any] | None = None,
        linear_optimizer: Any = None,
        _joint_linear_weights: bool = False,
        dnn_feature_columns: Iterable[Any] | None = None,
        dnn_optimizer: Any = None,
        dnn_hidden_units: Sequence[int] = (),
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        *,
        config: et.RunConfig | None = None,
        feature_engineering_fn: Any = None,
        embedding_lr_multipliers: None = None,
        input_layer_min_slice_size: int | None = None,
        fix_global_step_increment_bug: bool = False,
    ) -> None:
        _refuse(
            _joint_linear_weights=_joint_linear_weights,
            enable_centered_bias=enable_centered_bias,
            embedding_lr_multipliers=embedding_lr_multipliers,
        )
        deep = Deep(
            list(dnn_feature_columns or ()),
            dnn_optimizer,
            gradient_clip_norm,
            dnn_hidden_units,
            dnn_activation_fn or tf.nn.relu,
            dnn_dropout,
            input_layer_min_slice_size,
        )
        wide = Wide(list(linear_feature_columns or ()), linear_optimizer, gradient_clip_norm)
        parts = [part for part in (deep, wide) if part.columns]
        if not parts:
            raise et.UserError("Give linear_feature_columns, dnn_feature_columns, or both.")
        head = Head(kind, weight_column_name)
        model_fn = combined_model_fn(head, parts, fix_global_step_increment_bug)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class DNNLinearCombinedClassifier(_Combined, _Classifier):
    """A classifier whose logits are the sum of a linear model's and a deep one's."""

    def __init__(
        self,
        model_dir: Any = None,
        n_classes: int = 2,
        *args: Any,
        label_keys: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(Classes(n_classes, label_keys), model_dir, *args, **kwargs)


class DNNLinearCombinedRegressor(_Combined, _Regressor):
    """A regressor that is the sum of a linear model and a deep one."""

    def __init__(
        self, model_dir: Any = None, *args: Any, label_dimension: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(Scores(label_dimension), model_dir, *args, **kwargs)


def _refuse(**options: Any) -> None:
    for name, value in options.items():
        if value:
            raise et.UserError(f"{name} is not supported. Leave it out, and train a new model.")
