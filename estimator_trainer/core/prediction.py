"""Prediction: over an `input_fn`, or with a model that stays loaded."""

import copy
import dataclasses
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.files import find_checkpoint
from estimator_trainer.checkpoints.restore import (
    Aliases,
    Arrays,
    StoredArrays,
    load_arrays,
)
from estimator_trainer.config.run_config import RunConfig, default_session_config
from estimator_trainer.errors import UserError, plain_errors
from estimator_trainer.export.saved_model import add_graph, convert_to_tflite, draft_of
from estimator_trainer.graph.model import (
    InputFn,
    ModelDefinition,
    ModelFn,
    RestoringSessionCreator,
    as_batch,
    call_model_fn,
    check_model_fn,
    chosen_checkpoint,
    has_own_saver,
)
from estimator_trainer.graph.spec import ModeKeys, PredictOutput
from estimator_trainer.graph.tuning.session import TunedSession
from estimator_trainer.logs import logger
from estimator_trainer.storage import list_folder

_Path = str | os.PathLike[str]
_MODEL_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}


def predict(
    model: ModelDefinition,
    input_fn: InputFn,
    predict_keys: Iterable[str] | None,
    hooks: Sequence[tf.train.SessionRunHook],
    checkpoint_path: _Path | None,
    yield_single_examples: bool,
) -> Iterator[Any]:
    """Yields the predictions for each batch of `input_fn`, or for each example."""
    checkpoint = chosen_checkpoint(model, checkpoint_path, "predict")
    with dataclasses.replace(model, checkpoint=checkpoint).new_graph() as graph:
        batch = as_batch(model.input(input_fn, ModeKeys.PREDICT))
        if not _can_end(graph):
            logger().warning(
                "This input_fn has no end, so neither has predict. Return a tf.data.Dataset, or "
                "take only as many predictions as you need."
            )
        spec = model.spec(batch.features, None, ModeKeys.PREDICT)
        predictions = selected_predictions(spec.predictions, predict_keys)
        creator = RestoringSessionCreator(model, spec.scaffold, lambda: checkpoint)
        session = tf.train.MonitoredSession(creator, [*batch.hooks, *hooks, *spec.prediction_hooks])
    # The graph is not the default while the caller has control, so the caller can run eagerly.
    with plain_errors(model.config.model_dir), session:
        while not session.should_stop():
            with graph.as_default():
                values = session.run(predictions)
            yield from _examples(values) if yield_single_examples else [values]


class Predictor:
    """A model that is built and restored once, and then called like a function.

    Args:
        model_fn: Called once, in PREDICT mode.
        signature: The features, as a `tf.TensorSpec` or a dict of them.
        weights: A checkpoint, in any form that `find_checkpoint` takes, or arrays by name.
        params: Handed to `model_fn`.
        config: Handed to `model_fn`. Its `session_config` is used.
        aliases: Given a variable's name, the other names that it may have in `weights`.
        predict_keys: The predictions to compute. The default is all.
    """

    def __init__(
        self,
        model_fn: ModelFn,
        signature: tf.TensorSpec | Mapping[str, tf.TensorSpec],
        weights: _Path | Mapping[str, np.ndarray],
        *,
        params: Any = None,
        config: RunConfig | None = None,
        aliases: Aliases | None = None,
        predict_keys: Iterable[str] | None = None,
    ) -> None:
        check_model_fn(model_fn, None)

        def bound_model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> Any:
            own_params: Any = copy.deepcopy({} if params is None else params)
            return call_model_fn(model_fn, features, labels, mode, own_params, config)

        source = weights if isinstance(weights, Mapping) else find_checkpoint(weights)
        checkpoint = source if isinstance(source, str) else None
        model = ModelDefinition(config or RunConfig(), bound_model_fn, checkpoint=checkpoint)
        with model.new_graph():
            self._features = _placeholders(signature)
            spec = model.spec(self._features, None, ModeKeys.PREDICT)
            self._predictions = selected_predictions(spec.predictions, predict_keys)
            self._scaffold = spec.scaffold
            if isinstance(source, str) and (
                has_own_saver(spec.scaffold) or tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
            ):
                self._session = RestoringSessionCreator(
                    model, spec.scaffold, lambda: source
                ).create_session()
            else:
                self._session = _quick_session(model.config, spec.scaffold, source, aliases)

    def __call__(self, features: Any) -> Any:
        """The predictions for one batch, whose features are laid out as in the signature."""
        if isinstance(self._features, dict):
            feeds = {placeholder: features[name] for name, placeholder in self._features.items()}
        else:
            feeds = {self._features: features}
        return self._session.run(self._predictions, feeds)

    def export_saved_model(self, folder: _Path, *, replace: bool = False) -> None:
        """Writes a SavedModel with one default signature into `folder`.

        That must be new or, with `replace`, hold an earlier SavedModel and nothing else.
        """
        earlier = set(list_folder(os.fspath(folder)))
        if earlier and not (replace and "saved_model.pb" in earlier and earlier <= _MODEL_PARTS):
            raise UserError(f"{folder} is not empty. Export to a new folder.")
        features = self._features
        inputs = features if isinstance(features, dict) else {"input": features}
        with (
            plain_errors(os.fspath(folder)),
            self._session.graph.as_default(),
            draft_of(os.fspath(folder)) as draft,
        ):
            signature = PredictOutput(self._predictions).as_signature_def(inputs)
            signatures = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature}
            builder = tf.saved_model.Builder(draft)
            add_graph(builder, self._session, self._scaffold, signatures)
            builder.save()

    def export_tflite(self, file: _Path, *, quantize: bool = False) -> None:
        """Writes a TFLite model with the same signature. `quantize` stores weights in 8 bits."""
        with tempfile.TemporaryDirectory() as scratch, plain_errors(os.fspath(file)):
            self.export_saved_model(os.path.join(scratch, "model"))
            convert_to_tflite(os.path.join(scratch, "model"), os.fspath(file), quantize)

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _placeholders(signature: Any, name: str = "input") -> Any:
    if isinstance(signature, Mapping):
        return {key: _placeholders(spec, key) for key, spec in signature.items()}
    return tf.placeholder(signature.dtype, signature.shape, name)


def _quick_session(
    config: RunConfig,
    scaffold: tf.train.Scaffold,
    weights: str | Mapping[str, np.ndarray],
    aliases: Aliases | None,
) -> tf.Session:
    """A restored session, without the Saver and readiness checks that take most of the start."""
    if isinstance(weights, str):
        source = weights
        arrays: Arrays = StoredArrays(tf.get_default_graph(), source)
    else:
        source, arrays = "given as arrays", dict(weights)
    local_ops = [
        *(variable.initializer for variable in tf.local_variables()),
        *tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS),
    ]
    session = TunedSession(config=config.session_config or default_session_config())
    load_arrays(session, arrays, aliases, source)
    if scaffold.local_init_op is not None:
        session.run(scaffold.local_init_op, scaffold.local_init_feed_dict)
    elif local_ops:
        session.run(local_ops)
    return session


def _can_end(graph: tf.Graph) -> bool:
    return bool(graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS)) or any(
        op.type.startswith(("Iterator", "OneShotIterator")) for op in graph.get_operations()
    )


def selected_predictions(predictions: Any, keys: Iterable[str] | None) -> Any:
    """Those of a spec's predictions that `keys` names, or all if it is None."""
    if keys is None:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError(
            f"predict_keys={keys!r} picks from a dict, and the predictions are one tensor. Leave "
            "predict_keys out."
        )
    keys = [keys] if isinstance(keys, str) else list(keys)
    selected = {key: value for key, value in predictions.items() if key in keys}
    if not selected:
        raise ValueError(
            f"predict_keys={keys} matches no prediction. Choose from {list(predictions)}."
        )
    return selected


def batch_length(batch: Mapping[str, np.ndarray]) -> int:
    """The number of examples in a batch of predictions."""
    lengths = {key: len(value) if np.ndim(value) else None for key, value in batch.items()}
    length, *others = set(lengths.values()) or {0}
    if others or length is None:
        raise ValueError(
            "The predictions cannot be cut into examples, because their first dimensions are "
            f"{lengths}. For whole batches, pass yield_single_examples=False."
        )
    return length


def _examples(batch: Any) -> Iterable[Any]:
    if not isinstance(batch, dict):
        return batch
    rows = range(batch_length(batch))
    return ({key: values[row] for key, values in batch.items()} for row in rows)
