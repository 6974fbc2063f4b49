"""Building a model in a new graph from `input_fn` and `model_fn`, and opening its session.

A user's function is called with only the arguments that it names.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
import secrets
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops

from estimator_trainer.checkpoints.files import find_checkpoint, latest_checkpoint
from estimator_trainer.checkpoints.restore import (
    Aliases,
    CheckpointMismatchError,
    Restorer,
    WarmStartSettings,
    warm_start,
)
from estimator_trainer.config.run_config import RunConfig, default_session_config
from estimator_trainer.cpu import visible_cores
from estimator_trainer.graph.keras_state import (
    USE_TF_KERAS,
    fresh_keras_names,
    keras_3_variables,
    with_keras_state,
)
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys
from estimator_trainer.graph.tuning.session import TunedSession
from estimator_trainer.logs import logger

ModelFn = Callable[..., EstimatorSpec]
InputFn = Callable[..., Any]

_MODEL_FN_ARGUMENTS = ("features", "labels", "mode", "params", "config")
# A collection whose key is no string stays out of the saved graph.
_MODEL = ("estimator_trainer", "model")
_GRADIENTS = ("estimator_trainer", "gradients")


class InputContext(tf.distribute.InputContext):
    """What an `input_fn` needs to take its own share of the data, from the right place.

    Args:
        num_input_pipelines: The number of tasks that train.
        input_pipeline_id: This task's number among them.
        num_replicas_in_sync: How many batches make one step, under a strategy.
        start_step: The global step that training resumes from.
        seed: The run's `tf_random_seed`, or a random number if it has none.
    """

    def __init__(
        self,
        num_input_pipelines: int = 1,
        input_pipeline_id: int = 0,
        num_replicas_in_sync: int = 1,
        *,
        start_step: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__(num_input_pipelines, input_pipeline_id, num_replicas_in_sync)
        self.start_step = start_step
        self.seed = seed


class Batch(NamedTuple):
    """The tensors of an `input_fn`, and the hooks that start it."""

    features: Any
    labels: Any
    hooks: list[tf.train.SessionRunHook]


@dataclasses.dataclass(frozen=True)
class ModelDefinition:
    """Everything that training, evaluation, prediction and export need to build a model.

    The three functions are an Estimator's methods, so that what a subclass overrides is used.

    Attributes:
        call_model_fn: Takes features, labels, mode and config.
        call_input_fn: Takes an `input_fn`, the mode and, if it names it, `input_context`.
        create_global_step: Takes the graph.
        checkpoint: The checkpoint that the caller has named, in the place of the run's latest.
    """

    config: RunConfig
    call_model_fn: Callable[[Any, Any, str, RunConfig], EstimatorSpec]
    call_input_fn: Callable[..., Any] = lambda input_fn, mode: input_fn()
    create_global_step: Callable[[tf.Graph], Any] = tf.train.create_global_step
    warm_start: WarmStartSettings | None = None
    aliases: Aliases | None = None
    checkpoint: str | os.PathLike[str] | None = None

    @contextlib.contextmanager
    def new_graph(
        self,
        device: str | Callable[..., str] | None = None,
        scope: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> Iterator[tf.Graph]:
        """A default graph with the run's seed and a global step, inside a strategy's `scope`."""
        seed = self.config.tf_random_seed
        with tf.Graph().as_default() as graph, graph.device(device), fresh_keras_names(), scope():
            graph.seed = 0 if seed is None and self.config.deterministic else seed
            graph.add_to_collection(_MODEL, self)
            self.create_global_step(graph)
            with _owning_custom_gradients(graph):
                yield graph

    def input(self, input_fn: InputFn, mode: str, start_step: int = 0, replicas: int = 1) -> Any:
        """Calls `input_fn`, which returns a data set or tensors."""
        options = {}
        if "input_context" in argument_names(self.call_input_fn):
            options["input_context"] = input_context_for(self.config, mode, start_step, replicas)
        with tf.device("/cpu:0"):
            return self.call_input_fn(input_fn, mode, **options)

    def spec(self, features: Any, labels: Any, mode: str) -> EstimatorSpec:
        """Builds the model in the default graph."""
        return with_keras_state(self.call_model_fn(features, labels, mode, self.config), features)


def as_batch(result: Any) -> Batch:
    """The tensors of what an `input_fn` returned."""
    if isinstance(result, tf.compat.v2.data.Dataset):
        with tf.device("/cpu:0"):
            iterator = tf.data.make_initializable_iterator(result)
            return as_batch(iterator.get_next())._replace(hooks=[StartIterator(iterator)])
    if not isinstance(result, list | tuple):
        return Batch(result, None, [])
    if len(result) != 2:
        raise ValueError(
            f"input_fn gave {len(result)} items. Give features, or the pair (features, "
            "labels); several features go in a dict."
        )
    return Batch(result[0], result[1], [])


def input_context_for(
    config: RunConfig, mode: str, start_step: int = 0, replicas: int = 1
) -> InputContext:
    """The context of an `input_fn` in the default graph. Only training is shared out."""
    seed = tf.get_default_graph().seed
    if seed is None:
        seed = secrets.randbits(31)
    shards, shard = 1, 0
    if mode == ModeKeys.TRAIN:
        shards, shard = config.role.num_workers or 1, config.role.worker_index
    return InputContext(shards, shard, replicas, start_step=start_step, seed=seed)


def current_config() -> RunConfig | None:
    """The config of the run that the default graph belongs to, if it belongs to one."""
    return next((model.config for model in tf.get_collection(_MODEL)), None)


def current_checkpoint() -> str | None:
    """The checkpoint whose weights the default graph is being built for, if there is one."""
    for model in tf.get_collection(_MODEL):
        if model.checkpoint:
            return find_checkpoint(model.checkpoint)
        latest = latest_checkpoint(model.config.model_dir) if model.config.model_dir else None
        if latest or not model.warm_start:
            return latest
        return find_checkpoint(model.warm_start.ckpt_to_initialize_from)
    return None


def argument_names(function: Callable[..., Any]) -> list[str]:
    """The arguments that `function` names, less those that a `functools.partial` has bound."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and name not in bound
    ]


def call_with_named(function: Callable[..., Any], **offered: Any) -> Any:
    """Calls `function` with those of `offered` that it names."""
    names = argument_names(function)
    return function(**{name: value for name, value in offered.items() if name in names})


def check_signature(
    role: str, function: Any, offered: Sequence[str], needed: Sequence[str] = ()
) -> None:
    """Raises `ValueError` unless `function` names all of `needed`, and `offered` can satisfy it."""
    if not callable(function):
        problem = f"is {function!r}"
    else:
        names, parameters = argument_names(function), inspect.signature(function).parameters
        optional = [
            n
            for n, p in parameters.items()
            if p.kind is p.KEYWORD_ONLY and p.default is not p.empty
        ]
        faults = [
            *(f"lacks the argument {name}" for name in needed if name not in names),
            *(
                f"has the unknown argument {name}"
                for name in names
                if name not in (*offered, *optional)
            ),
        ]
        problem = " and ".join(faults)
    if problem:
        raise ValueError(
            f"{role} {problem}. Pass a function with arguments from: {', '.join(offered)}."
        )


def check_model_fn(model_fn: ModelFn | None, params: Any) -> None:
    """Raises `ValueError` unless we can call `model_fn`, and hand it any `params`."""
    needed = ["features"] if params is None else ["features", "params"]
    check_signature("model_fn", model_fn, _MODEL_FN_ARGUMENTS, needed)


def call_model_fn(
    model_fn: ModelFn, features: Any, labels: Any, mode: str, params: Any, config: RunConfig | None
) -> EstimatorSpec:
    """Calls `model_fn` and checks what it returns."""
    if labels is not None and "labels" not in argument_names(model_fn):
        raise ValueError(
            "The labels from input_fn have nowhere to go. Add the argument labels to model_fn, "
            "or give features alone."
        )
    spec = call_with_named(
        model_fn, features=features, labels=labels, mode=mode, params=params, config=config
    )
    if not isinstance(spec, EstimatorSpec):
        raise ValueError(
            f"model_fn returned a {type(spec).__name__}. Return an EstimatorSpec of "
            "estimator_trainer."
        )
    return spec


@contextlib.contextmanager
def _owning_custom_gradients(graph: tf.Graph) -> Iterator[None]:
    """TensorFlow registers each `tf.custom_gradient` for ever, and so would never free `graph`."""
    registry = ops._gradient_registry._registry
    earlier = set(registry)
    try:
        yield
    finally:
        if new := {x for x in set(registry) - earlier if x.startswith("CustomGradient-")}:
            marked = (op.node_def for op in graph.get_operations() if op.type == "IdentityN")
            for name in new & {node.attr["_gradient_op_type"].s.decode() for node in marked}:
                graph.get_collection_ref(_GRADIENTS).append(registry[name]["type"])
                registry[name]["type"] = weakref.proxy(registry[name]["type"])


class StartIterator(tf.train.SessionRunHook):
    """Initialises an iterator in each new session."""

    def __init__(self, iterator: tf.data.Iterator) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._initializer)


class _TunedSessionManager(tf.train.SessionManager):
    def _restore_checkpoint(
        self, master: str, saver: Restorer, **settings: Any
    ) -> tuple[tf.Session, bool]:
        """The step of `prepare_session` that opens the session."""
        self._target = master
        session = TunedSession(master, self._graph, settings["config"])
        if checkpoint := settings["checkpoint_filename_with_path"]:
            # These also load weights, so they go first.
            session.run(tf.get_collection("saved_model_initializers"))
            saver.restore(session, checkpoint)
        return session, bool(checkpoint)


class RestoringSessionCreator(tf.train.SessionCreator):
    """Opens sessions on the default graph. Build it after the model and before any Saver of ours.

    Attributes:
        checkpoint: Gives the checkpoint to restore, or None to initialise. It is asked for each
            session, because a cluster that lost a server must go back to the latest.
    """

    def __init__(
        self,
        model: ModelDefinition,
        scaffold: tf.train.Scaffold,
        checkpoint: Callable[[], str | None],
        *,
        master: str = "",
        wait_for_chief: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self._model = model
        self._scaffold = scaffold
        self._master = master
        self._wait_for_chief = wait_for_chief
        self._own_saver = has_own_saver(scaffold)
        self._config = tf.ConfigProto()
        self._config.CopyFrom(model.config.session_config or default_session_config())
        if model.config.deterministic and not self._config.inter_op_parallelism_threads:
            # The usual number. Once it is given, no timing decides where a step runs.
            self._config.inter_op_parallelism_threads = visible_cores()
        if master and not self._config.device_filters:
            self._config.device_filters.extend(model.config.role.device_filters)
        if model.warm_start and not wait_for_chief and not checkpoint():
            warm_start(model.warm_start, model.aliases)

    def create_session(self) -> tf.Session:
        try:
            return self._open()
        except CheckpointMismatchError as error:
            if keras_3_variables():
                advice = "If Keras 2 wrote it, it names its variables otherwise than Keras 3."
                error.args = (f"{error} {advice} {USE_TF_KERAS}",)
            raise

    def _open(self) -> tf.Session:
        scaffold = self._scaffold
        if not tf.get_default_graph().finalized or scaffold.saver is None:
            scaffold.finalize()
        manager = _TunedSessionManager(
            local_init_op=scaffold.local_init_op,
            local_init_feed_dict=scaffold.local_init_feed_dict,
            ready_op=scaffold.ready_op,
            ready_for_local_init_op=scaffold.ready_for_local_init_op,
            recovery_wait_secs=1,
        )
        if self._wait_for_chief:
            timeout_secs = self._model.config.session_creation_timeout_secs
            return manager.wait_for_session(self._master, self._config, timeout_secs)
        return manager.prepare_session(
            self._master,
            init_op=scaffold.init_op,
            saver=Restorer(scaffold.saver, self._model.aliases, is_own=self._own_saver),
            checkpoint_filename_with_path=self.checkpoint(),
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


def has_own_saver(scaffold: tf.train.Scaffold) -> bool:
    """Whether the model in the default graph brings a Saver."""
    return bool(scaffold.saver or tf.get_collection(tf.GraphKeys.SAVERS))


def chosen_checkpoint(
    model: ModelDefinition, path: str | os.PathLike[str] | None, job: str
) -> str | None:
    """The checkpoint at `path`, or else the run's latest. As in tf.estimator, there may be none."""
    checkpoint = find_checkpoint(path) if path else latest_checkpoint(model.config.model_dir)
    if not checkpoint:
        logger().warning(
            "model_dir %s has no checkpoint, so %s uses the initial weights. Train first, or "
            "pass checkpoint_path.",
            model.config.model_dir,
            job,
        )
    return checkpoint
