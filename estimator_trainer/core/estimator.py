"""`Estimator`, a thin front over training, evaluation, prediction and export."""

import copy
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_shapes, latest_checkpoint
from estimator_trainer.checkpoints.restore import Aliases, WarmStartSettings, as_warm_start_settings
from estimator_trainer.config.run_config import RunConfig, default_session_config
from estimator_trainer.core import prediction, training
from estimator_trainer.core.evaluation import Evaluation
from estimator_trainer.distributed.server import protect_strategy_server
from estimator_trainer.errors import UserError
from estimator_trainer.export.saved_model import ReceiverFn, export
from estimator_trainer.graph.budget import Budget
from estimator_trainer.graph.model import (
    InputContext,
    InputFn,
    ModelDefinition,
    ModelFn,
    as_batch,
    call_model_fn,
    call_with_named,
    check_model_fn,
    check_signature,
    chosen_checkpoint,
    input_context_for,
)
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys, checked_hooks, checked_listeners
from estimator_trainer.logs import logger

_Path = str | os.PathLike[str]
_Hooks = Iterable[tf.train.SessionRunHook] | None

_OFFERED = ("features", "labels", "predictions", "config")


class Estimator:
    """Trains, evaluates, runs and exports the model that `model_fn` builds.

    Args:
        model_fn: Takes `features` and any of `labels`, `mode`, `params` and `config`, and returns
            an `EstimatorSpec`.
        model_dir: The run's folder. The default is the config's, or else a temporary one.
        config: How to save, log and distribute the run.
        params: Hyperparameters of any kind. `model_fn` and `input_fn` each get a copy.
        warm_start_from: A checkpoint, SavedModel or `WarmStartSettings` for a new run's weights.
        aliases: Given a variable's name, the other names that it may have in a checkpoint.
    """

    def __init__(
        self,
        model_fn: ModelFn,
        model_dir: _Path | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: _Path | bytes | WarmStartSettings | None = None,
        *,
        aliases: Aliases | None = None,
    ) -> None:
        # Subclasses written for tf.estimator read and set these attributes by these names.
        self._config = _completed(config, model_dir)
        check_model_fn(model_fn, params)
        self._model_fn = model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)
        self._model_dir = self._config.model_dir
        self._session_config = self._config.session_config
        self._device_fn = self._config.device_fn
        self._train_distribution = self._config.train_distribute
        self._eval_distribution = self._config.eval_distribute
        self._warm_start_settings = as_warm_start_settings(warm_start_from)
        self._aliases = aliases
        self._first_config = self._config
        if self._train_distribution or self._eval_distribution:
            protect_strategy_server()

    @property
    def model_dir(self) -> str:
        """The run's folder."""
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        """The config that was given, with the folder and the session's settings filled in."""
        return self._config

    @property
    def params(self) -> Any:
        """A copy of the hyperparameters."""
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> ModelFn:
        """The model function with `params` bound: it takes features, labels, mode and config."""

        def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
            return self._call_model_fn(features, labels, mode, config)

        return model_fn

    def train(
        self,
        input_fn: InputFn,
        hooks: _Hooks = None,
        steps: float | None = None,
        max_steps: float | None = None,
        saving_listeners: Iterable[tf.train.CheckpointSaverListener] | None = None,
        *,
        max_minutes: float | None = None,
    ) -> Self:
        """Trains from the latest checkpoint, until a limit is reached or the input ends.

        SIGTERM and Ctrl-C take effect after a last save.

        Args:
            input_fn: Returns a data set of (features, labels), or that pair of tensors. It may
                name `mode`, `params`, `config` and `input_context`.
            hooks: Run around every step.
            steps: How many more steps to train.
            max_steps: The global step to stop at, in place of `steps`.
            saving_listeners: Called before and after each checkpoint is saved.
            max_minutes: How long to train for, from this call's first step.
        """
        budget = Budget(steps, max_steps, max_minutes)
        listeners = checked_listeners(saving_listeners)
        training.train(self._definition, input_fn, budget, checked_hooks(hooks), listeners)
        return self

    def evaluate(
        self,
        input_fn: InputFn,
        steps: float | None = None,
        hooks: _Hooks = None,
        checkpoint_path: _Path | None = None,
        name: str | None = None,
        *,
        output_dir: _Path | None = None,
    ) -> dict[str, Any]:
        """The model's metrics, with its mean `loss` and its `global_step`.

        Args:
            input_fn: As for `train`.
            steps: How many batches to take. The default is the whole input.
            hooks: Run around every batch.
            checkpoint_path: The weights. The default is the latest checkpoint.
            name: Tells this evaluation's summaries from those on other data.
            output_dir: Where the summaries go. The default is `eval_dir(name)`.
        """
        model = dataclasses.replace(self._definition, checkpoint=checkpoint_path)
        checkpoint = chosen_checkpoint(model, checkpoint_path, "evaluate")
        folder = os.fspath(output_dir or self.eval_dir(name))
        evaluation = Evaluation(model, input_fn, steps, checked_hooks(hooks), folder, checkpoint)
        return evaluation.run(checkpoint)

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Iterable[str] | None = None,
        hooks: _Hooks = None,
        checkpoint_path: _Path | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields predictions. Each call rebuilds the model; a `Predictor` stays loaded.

        Args:
            input_fn: As for `train`. Any labels are ignored.
            predict_keys: The predictions to compute, if they are a dict. The default is all.
            hooks: Run around every batch.
            checkpoint_path: The weights. The default is the latest checkpoint.
            yield_single_examples: False yields whole batches.
        """
        yield from prediction.predict(
            self._definition,
            input_fn,
            predict_keys,
            checked_hooks(hooks),
            checkpoint_path,
            yield_single_examples,
        )

    def export_saved_model(
        self,
        export_dir_base: _Path | bytes,
        serving_input_receiver_fn: ReceiverFn | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel to a new folder named by the time, and returns that folder.

        Args:
            export_dir_base: The folder in which the new one is made.
            serving_input_receiver_fn: Returns a `ServingInputReceiver`, or for TRAIN and EVAL a
                receiver with labels.
            assets_extra: Files to copy into `assets.extra`, by their path there.
            as_text: Writes the graph as text.
            checkpoint_path: The weights. The default is the latest checkpoint.
            experimental_mode: Which of `ModeKeys` to export the graph of.
        """
        receiver_fns = {experimental_mode: serving_input_receiver_fn}
        return self._export_all_saved_models(
            export_dir_base, receiver_fns, assets_extra, as_text, checkpoint_path
        )

    def export_savedmodel(
        self,
        export_dir_base: _Path | bytes,
        serving_input_receiver_fn: ReceiverFn | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The TensorFlow 1 form of `export_saved_model`, whose arguments it shares.

        Args:
            strip_default_attrs: Leaves out the ops' attributes that have their default values, so
                that an older TensorFlow can load the model. `export_saved_model` always does.
        """
        return self._export_all_saved_models(
            export_dir_base,
            {ModeKeys.PREDICT: serving_input_receiver_fn},
            assets_extra,
            as_text,
            checkpoint_path,
            strip_default_attrs,
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: _Path | bytes,
        input_receiver_fn_map: Mapping[str, ReceiverFn | None],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
    ) -> bytes:
        """`export_saved_model` for several graphs over one set of weights.

        Args:
            input_receiver_fn_map: A receiver function for each of `ModeKeys` to export. The
                graphs are tagged "train", "eval" and "serve".
        """
        return self._export_all_saved_models(
            export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
        )

    def eval_dir(self, name: str | None = None) -> str:
        """The folder for the summaries of the evaluation called `name`."""
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest whole checkpoint. None before the first save."""
        return latest_checkpoint(self.model_dir)

    def get_variable_names(self) -> list[str]:
        """What the latest checkpoint holds, by name."""
        return sorted(checkpoint_shapes(self._trained_checkpoint()))

    def get_variable_value(self, name: str) -> np.ndarray:
        """The value of the variable called `name` in the latest checkpoint."""
        reader = tf.train.NewCheckpointReader(self._trained_checkpoint())
        return reader.get_tensor(name.removesuffix(":0"))

    @property
    def _definition(self) -> ModelDefinition:
        """The model for one call, such as of `train`, from the attributes as they are then."""
        # A subclass may have replaced `_config`, or one of the attributes copied from it.
        copies = {
            "session_config": self._session_config,
            "device_fn": self._device_fn,
            "train_distribute": self._train_distribution,
            "eval_distribute": self._eval_distribution,
        }
        changed = {k: v for k, v in copies.items() if v is not getattr(self._first_config, k)}
        if self.model_dir != self.config.model_dir:
            changed["model_dir"] = self.model_dir
        return ModelDefinition(
            self.config.replace(**changed) if changed else self.config,
            self._call_model_fn,
            self._call_input_fn,
            self._create_global_step,
            self._warm_start_settings,
            self._aliases,
        )

    def _trained_checkpoint(self) -> str:
        checkpoint = self.latest_checkpoint()
        if not checkpoint:
            raise UserError(f"model_dir {self.model_dir} has no checkpoint yet. Train first.")
        return checkpoint

    # Subclasses written for tf.estimator override these four.

    def _call_model_fn(
        self, features: Any, labels: Any, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        return call_model_fn(self._model_fn, features, labels, mode, self.params, config)

    def _call_input_fn(
        self, input_fn: InputFn, mode: str, input_context: InputContext | None = None
    ) -> Any:
        context = input_context or input_context_for(self.config, mode)
        return call_with_named(
            input_fn, mode=mode, params=self.params, config=self.config, input_context=context
        )

    def _create_global_step(self, graph: tf.Graph) -> tf.Variable:
        return tf.train.create_global_step(graph)

    def _export_all_saved_models(
        self,
        export_dir_base: _Path | bytes,
        input_receiver_fn_map: Mapping[str, ReceiverFn | None],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
        strip_default_attrs: bool = True,
    ) -> bytes:
        return export(
            self._definition,
            os.fsdecode(export_dir_base),
            input_receiver_fn_map,
            checkpoint_path,
            assets_extra=assets_extra or {},
            as_text=as_text,
            strip_default_attrs=strip_default_attrs,
        )

    # Programs that keep a model loaded write their own `predict` with these.

    def _create_and_assert_global_step(self, graph: tf.Graph) -> tf.Variable:
        return self._create_global_step(graph)

    def _get_features_and_labels_from_input_fn(self, input_fn: InputFn, mode: str) -> Any:
        return as_batch(self._definition.input(input_fn, mode))

    def _get_features_from_input_fn(self, input_fn: InputFn, mode: str) -> Any:
        features, _, hooks = as_batch(self._definition.input(input_fn, mode))
        return features, hooks

    def _extract_keys(self, predictions: Any, predict_keys: Iterable[str] | None) -> Any:
        return prediction.selected_predictions(predictions, predict_keys)

    def _extract_batch_length(self, preds_evaluated: Mapping[str, np.ndarray]) -> int:
        return prediction.batch_length(preds_evaluated)


def _completed(config: RunConfig | None, model_dir: _Path | None) -> RunConfig:
    """`config` with a folder and session settings."""
    config = RunConfig() if config is None else config
    if not isinstance(config, RunConfig):
        raise ValueError(f"config is {config!r}. Pass a RunConfig of estimator_trainer, or None.")
    folder = config.model_dir if model_dir is None else os.fspath(model_dir)
    if config.model_dir not in (None, folder):
        raise UserError(
            f"Estimator has model_dir {folder!r} and its RunConfig has {config.model_dir!r}. Name "
            "the folder in one place."
        )
    if not folder:
        folder = tempfile.mkdtemp()
        logger().warning(
            "No model_dir was given, so this run goes to the temporary folder %s.", folder
        )
    session_config = config.session_config or default_session_config()
    return config.replace(model_dir=folder, session_config=session_config)


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, Any]]) -> Estimator:
    """An estimator on the same folder that also reports the metrics of `metric_fn`.

    Args:
        estimator: The estimator to build on, which stays as it is.
        metric_fn: May name `features`, `labels`, `predictions` and `config`, and returns metrics
            as for `eval_metric_ops`. One with the name of an existing metric replaces it.
    """
    check_signature("metric_fn", metric_fn, _OFFERED)

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with_named(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})

    return with_model_fn(estimator, model_fn)


def with_model_fn(estimator: Estimator, model_fn: Callable[..., EstimatorSpec]) -> Estimator:
    """An estimator with the folder and settings of `estimator`, for a `model_fn` built on its."""
    model = estimator._definition
    extended = Estimator(
        model_fn, config=model.config, warm_start_from=model.warm_start, aliases=model.aliases
    )
    # An `input_fn` still gets the params, and whatever else a subclass gives it.
    extended._call_input_fn = estimator._call_input_fn  # type: ignore[method-assign]
    return extended
