"""How a run is carried out: its folder, its saving and logging intervals, its cluster."""

import copy
import inspect
import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, NoReturn, Self, TypeVar, cast

import tensorflow.compat.v1 as tf

from estimator_trainer.config.cluster_role import ClusterRole
from estimator_trainer.errors import UserError, did_you_mean

_T = TypeVar("_T")
_UNSET: Any = object()

_Rule = tuple[Callable[[Any], bool], str]
_COUNT: _Rule = (lambda v: v >= 0, "0 or more")
_POSITIVE: _Rule = (lambda v: v > 0, "more than 0")
_WHOLE: _Rule = (lambda v: isinstance(v, numbers.Integral), "a whole number")

_STRATEGY: _Rule = (
    lambda v: (
        isinstance(v, tf.distribute.Strategy | tf.compat.v2.distribute.Strategy)
        # That one is driven by a ClusterCoordinator, and takes no sessions.
        and not isinstance(v, tf.compat.v2.distribute.experimental.ParameterServerStrategy)
    ),
    "a strategy of tf.distribute (for parameter servers, the one in tf.compat.v1)",
)

# What each setting takes, apart from None.
_RULES: dict[str, _Rule] = {
    "device_fn": (
        lambda v: callable(v) and list(inspect.signature(v).parameters) == ["op"],
        "a function whose only argument is op",
    ),
    "eval_distribute": _STRATEGY,
    "experimental_max_worker_delay_secs": _WHOLE,
    "keep_checkpoint_every_n_hours": _POSITIVE,
    "keep_checkpoint_max": (lambda v: 0 <= v < 2**31, "0, which keeps all, to 2147483647"),
    "log_step_count_steps": _POSITIVE,
    "model_dir": (bool, "the name of a folder"),
    "protocol": (lambda v: v in ("grpc", "grpc+verbs"), "'grpc' or 'grpc+verbs'"),
    "save_checkpoints_secs": _COUNT,
    "save_checkpoints_steps": _COUNT,
    "save_summary_steps": _COUNT,
    "session_config": (lambda v: isinstance(v, tf.ConfigProto), "a tf.compat.v1.ConfigProto"),
    "session_creation_timeout_secs": _POSITIVE,
    "tf_random_seed": _WHOLE,
    "train_distribute": _STRATEGY,
}


class _ReadOnly(Generic[_T]):
    """Reads the attribute of the same name with an underscore, which old programs set themselves.

    A subclass may override it with a property.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, config: object, owner: type) -> _T:
        return cast(_T, self) if config is None else getattr(config, f"_{self._name}")

    def __set__(self, config: object, value: NoReturn) -> None:
        raise AttributeError(f"{self._name} is read-only. Use replace({self._name}=...).")


class RunConfig:
    """The settings of `tf.estimator.RunConfig`, and three of our own.

    The cluster comes from the environment variable TF_CONFIG.

    Args:
        model_dir: The run's folder.
        tf_random_seed: The seed of every graph. None makes each run differ.
        save_summary_steps: Steps between summaries. 0 and None write none.
        save_checkpoints_steps: Steps between checkpoints.
        save_checkpoints_secs: Seconds between checkpoints, 600 unless steps are given. With both
            None, nothing is saved.
        session_config: The settings of every session.
        keep_checkpoint_max: How many of the newest checkpoints to keep. 0 and None keep all.
        keep_checkpoint_every_n_hours: Also keeps one checkpoint permanently at this interval.
        log_step_count_steps: Steps between the log's lines of loss and rate.
        train_distribute: A `tf.distribute` strategy to train with.
        device_fn: Given an op, the device to place it on.
        protocol: How a cluster's servers talk: "grpc", the default, or "grpc+verbs".
        eval_distribute: A `tf.distribute` strategy to evaluate with.
        experimental_distribute: A `DistributeConfig`, which holds both strategies.
        experimental_max_worker_delay_secs: Starts workers 5 s apart, up to this delay.
        session_creation_timeout_secs: How long a worker waits for the chief.
        checkpoint_save_graph_def: Whether to write the graph beside the checkpoints.
        deterministic: Makes a resumed run end with the same weights as an undisturbed one.
        progress_bar: Shows the progress of training, if standard error is a terminal.
        synchronous: Makes `create_train_op` average every worker's gradients for each update.
            The default is the key "synchronous" of TF_CONFIG.
    """

    model_dir = _ReadOnly[str]()  # It is None only until an Estimator has taken the config.
    tf_random_seed = _ReadOnly[int | None]()
    save_summary_steps = _ReadOnly[int | None]()
    save_checkpoints_steps = _ReadOnly[int | None]()
    save_checkpoints_secs = _ReadOnly[float | None]()
    session_config = _ReadOnly[tf.ConfigProto]()
    keep_checkpoint_max = _ReadOnly[int | None]()
    keep_checkpoint_every_n_hours = _ReadOnly[float | None]()
    log_step_count_steps = _ReadOnly[int | None]()
    train_distribute = _ReadOnly[Any]()
    device_fn = _ReadOnly[Callable[[tf.Operation], str] | None]()
    protocol = _ReadOnly[str | None]()
    eval_distribute = _ReadOnly[Any]()
    experimental_distribute = _ReadOnly[Any]()
    experimental_max_worker_delay_secs = _ReadOnly[int | None]()
    session_creation_timeout_secs = _ReadOnly[float]()
    checkpoint_save_graph_def = _ReadOnly[bool]()
    deterministic = _ReadOnly[bool]()
    progress_bar = _ReadOnly[bool]()
    synchronous = _ReadOnly[bool]()

    # This task's place in the cluster.
    cluster_spec = _ReadOnly[tf.train.ClusterSpec]()
    master = _ReadOnly[str]()
    evaluation_master = _ReadOnly[str]()
    is_chief = _ReadOnly[bool]()
    num_ps_replicas = _ReadOnly[int]()
    num_worker_replicas = _ReadOnly[int]()
    task_type = _ReadOnly[str]()
    task_id = _ReadOnly[int]()
    global_id_in_cluster = _ReadOnly[int | None]()
    service = _ReadOnly[Mapping[str, Any] | None]()

    def __init__(
        self,
        model_dir: str | os.PathLike[str] | None = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _UNSET,
        save_checkpoints_secs: float | None = _UNSET,
        session_config: tf.ConfigProto | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float | None = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: tf.distribute.Strategy | None = None,
        device_fn: Callable[[tf.Operation], str] | None = None,
        protocol: str | None = None,
        eval_distribute: tf.distribute.Strategy | None = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: int | None = None,
        session_creation_timeout_secs: float = 7200,
        checkpoint_save_graph_def: bool = True,
        *,
        deterministic: bool = False,
        progress_bar: bool = False,
        synchronous: bool = _UNSET,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in _SETTINGS}
        settings = _with_strategies(settings)
        has_strategy = bool(settings["train_distribute"] or settings["eval_distribute"])
        self._take_role(ClusterRole.from_environment(needs_chief=not has_strategy))
        if save_checkpoints_secs is _UNSET:
            settings["save_checkpoints_secs"] = 600 if save_checkpoints_steps is _UNSET else None
        if save_checkpoints_steps is _UNSET:
            settings["save_checkpoints_steps"] = None
        if synchronous is _UNSET:
            settings["synchronous"] = self.role.synchronous
        if session_config is None:
            settings["session_config"] = _cluster_session_config(self.role)
        self._assign(settings | {"model_dir": _agreed_model_dir(model_dir, self.role.model_dir)})

    def replace(self, **kwargs: Any) -> Self:
        """A copy with other settings. Setting one of the checkpoint intervals clears the other."""
        for name in kwargs:
            if name not in _SETTINGS:
                hint = did_you_mean(name, _SETTINGS)
                raise UserError(
                    f"replace takes the arguments of RunConfig, and {name} is not one.{hint}"
                )
        if any(kwargs.get(f"save_checkpoints_{unit}") is not None for unit in ("steps", "secs")):
            kwargs = {"save_checkpoints_steps": None, "save_checkpoints_secs": None, **kwargs}
        changed = copy.copy(self)
        changed._assign(_with_strategies(kwargs))
        return changed

    def _take_role(self, role: ClusterRole) -> None:
        self.role = role
        self._cluster_spec = tf.train.ClusterSpec(dict(role.training_cluster))
        self._master = role.master
        self._evaluation_master = role.eval_session_master
        self._is_chief = role.is_chief
        self._num_ps_replicas = role.num_ps
        self._num_worker_replicas = role.num_workers
        self._task_type = role.task_type
        self._task_id = role.task_id
        self._global_id_in_cluster = role.global_id
        self._service = role.service

    def _assign(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            setattr(self, f"_{name}", os.fspath(value) if isinstance(value, os.PathLike) else value)
        for name, (holds, requirement) in _RULES.items():
            value = getattr(self, name)
            if value is not None and not holds(value):
                raise UserError(f"{name} takes {requirement}, not {value!r}.")
        if self.save_checkpoints_steps is not None and self.save_checkpoints_secs is not None:
            raise UserError(
                f"save_checkpoints_steps={self.save_checkpoints_steps} and "
                f"save_checkpoints_secs={self.save_checkpoints_secs} are two schedules. Keep one."
            )


_SETTINGS = list(inspect.signature(RunConfig).parameters)


def default_session_config() -> tf.ConfigProto:
    """The session settings of a run that gives none."""
    config = tf.ConfigProto(allow_soft_placement=True)
    rewrites = config.graph_options.rewrite_options
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return config


def _with_strategies(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, with the strategies that `experimental_distribute` holds in their own places."""
    holder = settings.get("experimental_distribute")
    if holder is None:
        return settings
    if getattr(holder, "remote_cluster", None):
        raise UserError(
            "experimental_distribute has a remote_cluster, and we drive no cluster from outside. "
            "Run the program on each of its machines, with TF_CONFIG."
        )
    names = ("train_distribute", "eval_distribute")
    if not all(hasattr(holder, name) for name in names):
        raise UserError(f"experimental_distribute takes a DistributeConfig, not {holder!r}.")
    held = {name: getattr(holder, name) for name in names if getattr(holder, name)}
    if twice := [name for name in held if settings.get(name)]:
        raise UserError(f"{twice[0]} is also in experimental_distribute. Give it in one place.")
    return settings | held


def _cluster_session_config(role: ClusterRole) -> tf.ConfigProto | None:
    filters = role.device_filters
    if not filters:
        return None
    config = default_session_config()
    config.device_filters.extend(filters)
    return config


def _agreed_model_dir(given: Any, from_environment: str | None) -> Any:
    if from_environment is None:
        return given
    if not from_environment:
        raise UserError("TF_CONFIG has an empty model_dir. Name a folder, or remove the key.")
    if given is not None and os.fspath(given) != from_environment:
        raise UserError(
            f"RunConfig has model_dir {os.fspath(given)!r} and TF_CONFIG has "
            f"{from_environment!r}. Name the folder in one place."
        )
    return from_environment
