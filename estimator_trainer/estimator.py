"""`Estimator`, a thin front over the train, evaluate, predict and export flows."""

import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import checkpoint_shapes, latest_checkpoint
from estimator_trainer.checkpoints.restore import Aliases
from estimator_trainer.checkpoints.warm_start import as_warm_start_settings
from estimator_trainer.errors import UserError
from estimator_trainer.export import saved_model
from estimator_trainer.flows import prediction, training
from estimator_trainer.flows.evaluation import Evaluation
from estimator_trainer.graph.budget import Budget
from estimator_trainer.graph.model import InputFn, Model, ModelFn, call_model_fn, check_model_fn
from estimator_trainer.graph.sessions import chosen_checkpoint
from estimator_trainer.logs import logger
from estimator_trainer.run_config import RunConfig, default_session_config
from estimator_trainer.spec import EstimatorSpec, ModeKeys, checked_hooks, checked_listeners

__all__ = ["Estimator"]

_Path = str | os.PathLike[str]
_Hooks = Iterable[tf.train.SessionRunHook] | None


class Estimator:
    """Trains, evaluates, runs and exports the model that `model_fn` builds.

    Args:
        model_fn: Takes `features` and any of `labels`, `mode`, `params` and `config`, and returns
            an `EstimatorSpec`.
        model_dir: The run's folder. The default is the config's, or else a temporary one.
        warm_start_from: A checkpoint, SavedModel or `WarmStartSettings` for a new run's weights.
        aliases: Given a variable's name, the other names that it may have in a checkpoint.
    """

    def __init__(
        self,
        model_fn: ModelFn,
        model_dir: _Path | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
        *,
        aliases: Aliases | None = None,
    ) -> None:
        config = _completed(config, model_dir)
        check_model_fn(model_fn, params)
        self._definition = Model(
            model_fn,
            config,
            copy.deepcopy({} if params is None else params),
            as_warm_start_settings(warm_start_from),
            aliases,
        )

    @property
    def model_dir(self) -> str:
        return self._definition.config.model_dir

    @property
    def config(self) -> RunConfig:
        return self._definition.config

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._definition.params)

    @property
    def model_fn(self) -> ModelFn:
        """The model function with `params` bound: it takes features, labels, mode and config."""

        def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
            return call_model_fn(
                self._definition.model_fn, features, labels, mode, self.params, config
            )

        return model_fn

    def train(
        self,
        input_fn: InputFn,
        hooks: _Hooks = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[tf.train.CheckpointSaverListener] | None = None,
        *,
        max_minutes: float | None = None,
    ) -> Self:
        """Trains for `steps` more steps or up to step `max_steps`, and for at most `max_minutes`.

        Training also ends with the input. SIGTERM and Ctrl-C take effect after a last save.
        """
        budget = Budget(steps, max_steps, max_minutes)
        listeners = checked_listeners(saving_listeners)
        training.train(self._definition, input_fn, budget, checked_hooks(hooks), listeners)
        return self

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: _Hooks = None,
        checkpoint_path: _Path | None = None,
        name: str | None = None,
        *,
        output_dir: _Path | None = None,
    ) -> dict[str, Any]:
        """The model's metrics, `loss` and `global_step`, over `steps` batches or the whole input.

        The summaries go to `output_dir`, by default `eval_dir(name)`.
        """
        checkpoint = chosen_checkpoint(self._definition, checkpoint_path, "evaluate")
        folder = os.fspath(output_dir or self.eval_dir(name))
        hooks = checked_hooks(hooks)
        return Evaluation(self._definition, input_fn, steps, hooks, folder, checkpoint).run(
            checkpoint
        )

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Iterable[str] | None = None,
        hooks: _Hooks = None,
        checkpoint_path: _Path | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields predictions. Each call builds the model anew; a `Predictor` stays loaded."""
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
        serving_input_receiver_fn: Callable[[], Any] | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel to a new folder named by the time, and returns that folder."""
        if experimental_mode != ModeKeys.PREDICT:
            raise UserError(
                f"experimental_mode={experimental_mode!r} is not supported: only the PREDICT "
                "graph can be exported. Leave it out."
            )
        return saved_model.export(
            self._definition,
            os.fsdecode(export_dir_base),
            serving_input_receiver_fn,
            assets_extra or {},
            as_text,
            checkpoint_path,
        )

    def export_savedmodel(
        self,
        export_dir_base: _Path | bytes,
        serving_input_receiver_fn: Callable[[], Any] | None,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: _Path | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The TensorFlow 1 name of `export_saved_model`. Default attributes are always stripped."""
        return self.export_saved_model(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path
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
        """A variable's value in the latest checkpoint."""
        reader = tf.train.NewCheckpointReader(self._trained_checkpoint())
        return reader.get_tensor(name.removesuffix(":0"))

    def _trained_checkpoint(self) -> str:
        checkpoint = self.latest_checkpoint()
        if not checkpoint:
            raise UserError(f"model_dir {self.model_dir} has no checkpoint yet. Train first.")
        return checkpoint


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
