"""`model_to_estimator`: an `Estimator` whose `model_fn` builds copies of a tf-keras model."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras
from tf_keras.src import backend, optimizers
from tf_keras.src.engine import training, training_v1
from tf_keras.src.metrics import clone_metrics
from tf_keras.src.models import cloning
from tf_keras.src.optimizers import optimizer_v1
from tf_keras.src.utils import version_utils

from estimator_trainer.checkpoints.files import latest_checkpoint
from estimator_trainer.checkpoints.restore import WarmStartSettings
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError
from estimator_trainer.graph.keras_state import USE_TF_KERAS
from estimator_trainer.graph.spec import EstimatorSpec, ExportOutput, ModeKeys, PredictOutput

__all__ = ["model_to_estimator", "model_to_estimator_v1"]

_Path = str | os.PathLike[str]


def model_to_estimator(
    keras_model: tf_keras.Model | None = None,
    keras_model_path: _Path | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    model_dir: _Path | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "checkpoint",
    metric_names_map: Mapping[str, str] | None = None,
    export_outputs: Mapping[str, type[ExportOutput]] | None = None,
) -> Estimator:
    """An estimator with a compiled model's layers, weights, loss, metrics and optimizer.

    Its `input_fn` gives features and labels as the model takes them, or in dicts by the names of
    its inputs and outputs. For sample weights, give `{"features": ..., "sample_weights": ...}`.

    Args:
        keras_model: A compiled model of tf-keras. Training leaves its own weights as they are.
        keras_model_path: A saved, compiled model, in place of `keras_model`.
        custom_objects: The model's own classes and functions, by name.
        model_dir: The run's folder, which wins over the config's.
        config: As for `Estimator`.
        checkpoint_format: "checkpoint" stores each weight by its place in the model, which
            `keras_model.load_weights` reads. "saver" stores it by name.
        metric_names_map: A new name for each of the model's metrics.
        export_outputs: By the name of an output, the kind of signature that serves it.
    """
    model = _compiled_model(keras_model, keras_model_path, custom_objects)
    if checkpoint_format not in ("checkpoint", "saver"):
        raise UserError(f"checkpoint_format is {checkpoint_format!r}. Use 'checkpoint' or 'saver'.")
    by_object = checkpoint_format == "checkpoint"
    if by_object and not (model._is_graph_network or isinstance(model, tf_keras.Sequential)):
        raise UserError("A subclass of Model needs checkpoint_format='saver'.")
    copies = _Copies(model, custom_objects)

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        with copies.built(features, labels, mode) as copy:
            predictions = dict(zip(copy.output_names, copy.outputs, strict=True))
            fields: dict[str, Any] = {}
            if mode == ModeKeys.PREDICT:
                fields["export_outputs"] = _signatures(predictions, export_outputs or {})
            else:
                fields["loss"] = copy.total_loss
                fields["eval_metric_ops"] = _metrics(copy, metric_names_map)
            if mode == ModeKeys.TRAIN:
                copy._make_train_function()
                fields["train_op"] = copy.train_function.updates_op
            if by_object:
                # One Saver serves all of a strategy's replicas.
                replica = tf.distribute.get_replica_context()
                saver = replica.merge_call(lambda _: _object_saver(copy, config))
                fields["scaffold"] = tf.train.Scaffold(saver=saver)
            return EstimatorSpec(mode, predictions, **fields)

    if config and model_dir:
        config = config.replace(model_dir=model_dir)
    estimator = Estimator(model_fn, model_dir, config)
    if model._is_graph_network:  # The others have no weights until they see an input.
        estimator._warm_start_settings = _initial_weights(estimator, model, copies)
    return estimator


def model_to_estimator_v1(
    keras_model: tf_keras.Model | None = None,
    keras_model_path: _Path | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    model_dir: _Path | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str = "saver",
    metric_names_map: Mapping[str, str] | None = None,
    export_outputs: Mapping[str, type[ExportOutput]] | None = None,
) -> Estimator:
    """`model_to_estimator` as TensorFlow 1 had it: by default, weights are stored by name."""
    return model_to_estimator(**locals())


class _Copies:
    """Rebuilds the model in each graph, on that graph's input tensors."""

    def __init__(self, model: tf_keras.Model, custom_objects: Mapping[str, Any] | None) -> None:
        self._model = model
        self._custom_objects = dict(custom_objects or {})
        # Building a model in a graph changes the base class of every model of its kind.
        is_eager = not hasattr(model, "_v1_compile_was_called")
        version_utils.swap_class(type(model), training.Model, training_v1.Model, is_eager)
        self._compile_arguments = model._get_compile_args()
        self._optimizer = model.optimizer
        if isinstance(self._optimizer, tf_keras.optimizers.experimental.Optimizer):
            self._optimizer = optimizers.convert_to_legacy_optimizer(self._optimizer)
        if not isinstance(self._optimizer, optimizer_v1.TFOptimizer):
            # This reads variables, which cannot be done from inside another graph.
            self._optimizer_config = self._optimizer.get_config()

    @contextlib.contextmanager
    def built(self, features: Any, labels: Any, mode: str) -> Iterator[tf_keras.Model]:
        """A copy, compiled unless it is for prediction. With no features it has placeholders."""
        model, weights = self._model, None
        if isinstance(features, dict) and features.keys() == {"features", "sample_weights"}:
            features, weights = features["features"], features["sample_weights"]
        backend.deprecated_internal_set_learning_phase(mode == ModeKeys.TRAIN)
        with tf_keras.utils.custom_object_scope(self._custom_objects):
            copy = cloning.clone_and_build_model(
                model, self._inputs(features), compile_clone=False, in_place_reset=True
            )
            try:
                if mode != ModeKeys.PREDICT:
                    self._compile(copy, labels, weights)
                yield copy
            finally:
                if copy is model:  # A subclass that cannot be copied has lent itself.
                    cloning.in_place_subclassed_model_state_restoration(model)

    def _compile(self, copy: tf_keras.Model, labels: Any, weights: Any) -> None:
        step = tf.train.get_global_step()
        if isinstance(self._optimizer, optimizer_v1.TFOptimizer):
            optimizer = optimizer_v1.TFOptimizer(self._optimizer.optimizer, step)
        else:
            optimizer = type(self._optimizer).from_config(dict(self._optimizer_config))
            optimizer.iterations = step
        arguments = dict(self._compile_arguments, optimizer=optimizer)
        for name in "metrics", "weighted_metrics":
            arguments[name] = clone_metrics(arguments[name])
        copy.compile(**arguments, target_tensors=_in_order(labels, copy.output_names, "labels"))
        if isinstance(weights, dict):
            weights = [weights.get(name) for name in copy.output_names]
        if weights is not None:
            copy._compile_weights_loss_and_weighted_metrics(tf.nest.flatten(weights))

    def _inputs(self, features: Any) -> Any:
        model = self._model
        if features is None:
            return None
        if not model._is_graph_network:
            if isinstance(features, dict) and features.keys() == {"input_1"}:
                return features["input_1"]  # Keras's name for an input that it has yet to see.
            return features
        tensors = _in_order(features, model.input_names, "features")
        cast = [
            tf.cast(tensor, wanted.dtype) if tensor.dtype != wanted.dtype else tensor
            for tensor, wanted in zip(tensors, model.inputs, strict=True)
        ]
        return cast[0] if len(cast) == 1 else cast


def _compiled_model(
    model: Any, path: _Path | None, custom_objects: Mapping[str, Any] | None
) -> tf_keras.Model:
    if (model is None) == (path is None):
        raise UserError("Give model_to_estimator one of keras_model and keras_model_path.")
    if path is not None:
        model = tf_keras.models.load_model(os.fspath(path), custom_objects)
    if not isinstance(model, training.Model | training_v1.Model):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise UserError(f"keras_model is a {kind}, and no model of tf-keras. {USE_TF_KERAS}")
    if not getattr(model, "optimizer", None):
        raise UserError("keras_model has no loss and optimizer yet. Call its compile first.")
    return model


def _in_order(tensors: Any, names: Sequence[str], argument: str) -> Any:
    """`tensors` as a list, in the order of the model's inputs or outputs."""
    if tensors is None:
        return None
    if not isinstance(tensors, dict):
        return tf.nest.flatten(tensors)
    if lacking := [name for name in names if name not in tensors]:
        raise KeyError(f"The model needs the {argument} {lacking}, and input_fn gave {[*tensors]}.")
    return [tensors[name] for name in names]


def _metrics(model: tf_keras.Model, new_names: Mapping[str, str] | None) -> dict[str, Any]:
    metrics = {metric.name: metric for metric in model.metrics}
    if not new_names:
        return metrics
    if new_names.keys() != metrics.keys():
        raise UserError(
            f"metric_names_map has the keys {sorted(new_names)}. Give it one for each of the "
            f"model's metrics: {sorted(metrics)}."
        )
    return {new_names[name]: metric for name, metric in metrics.items()}


def _signatures(predictions: dict[str, tf.Tensor], kinds: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted(kinds.keys() - predictions.keys()):
        raise UserError(f"export_outputs names {unknown}, and the outputs are {[*predictions]}.")
    return {
        tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(predictions),
        **{name: kind(predictions[name]) for name, kind in kinds.items()},
    }


def _object_saver(model: tf_keras.Model, config: RunConfig) -> tf.train.Saver:
    """A Saver that writes the keys of `tf.train.Checkpoint`, which a Scaffold cannot take."""
    model._track_trackable(tf.train.get_global_step(), "estimator_global_step")
    view = tf.compat.v2.__internal__.tracking.ObjectGraphView(model)
    return tf.train.Saver(
        view.frozen_saveable_objects(),
        sharded=config.num_ps_replicas > 1,
        max_to_keep=config.keep_checkpoint_max,
        keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours or 10000,
        save_relative_paths=True,
    )


def _initial_weights(
    estimator: Estimator, model: tf_keras.Model, copies: _Copies
) -> WarmStartSettings:
    """Saves the model's weights in the run's folder `keras`, unless an earlier call has."""
    folder = os.path.join(estimator.model_dir, "keras")
    # In graph mode a new model has no values yet, and the run's seed decides them.
    has_values = tf.executing_eagerly() or any(
        getattr(weight, "_keras_initialized", False) for weight in model.weights
    )
    values = model.get_weights() if has_values else None
    with estimator._definition.new_graph(), copies.built(None, None, ModeKeys.PREDICT) as copy:
        weights = copy.weights
        if not latest_checkpoint(folder):
            saver = tf.train.Saver(save_relative_paths=True)
            with tf.Session(config=estimator.config.session_config) as session:
                session.run(tf.global_variables_initializer())
                if values:
                    inputs = [weight.initializer.inputs[1] for weight in weights]
                    feeds = dict(zip(inputs, values, strict=True))
                    session.run([weight.initializer for weight in weights], feeds)
                saver.save(session, os.path.join(folder, "keras_model.ckpt"))
    return WarmStartSettings(folder, [re.escape(weight.name) for weight in weights])
