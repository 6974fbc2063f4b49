"""`tf.estimator.tpu`, on CPUs and GPUs: what the original did with `use_tpu=False`.

The settings about the TPU are kept for programs to read back, and there is only one shard.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import summary_ops_v2

import estimator_trainer as et
from estimator_trainer.distributed.towers import OptimizerWrapper
from estimator_trainer.graph.model import call_with_named, check_model_fn

__all__ = [
    "CrossShardOptimizer",
    "InputPipelineConfig",
    "RunConfig",
    "TPUConfig",
    "TPUEstimator",
    "TPUEstimatorSpec",
]


class InputPipelineConfig:
    """The ways of feeding a TPU's cores."""

    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


class _TPUSettings(NamedTuple):
    iterations_per_loop: int | str = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: int = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1
    experimental_allow_per_host_v2_parallel_get_next: bool = False
    experimental_feed_hook: Any = None


class TPUConfig(_TPUSettings):
    """How a TPU would be used. Nothing here changes a run on a CPU or GPU."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        settings = _TPUSettings(*args, **kwargs)
        feeding = settings.per_host_input_for_training
        if isinstance(feeding, bool):
            modes = InputPipelineConfig
            feeding = modes.PER_HOST_V1 if feeding else modes.PER_SHARD_V1
        return super().__new__(cls, *settings._replace(per_host_input_for_training=feeding))


class RunConfig(et.RunConfig):
    """`estimator_trainer.RunConfig` with a `tpu_config`.

    Args:
        tpu_config: By default, `TPUConfig()`.
        evaluation_master: The address of the session's server for evaluation; by default `master`.
        master: The address of the session's server; by default this process, or TF_CONFIG's.
        cluster: A cluster resolver, whose master is used if `master` is not given.
    """

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._tpu_config = tpu_config or TPUConfig()
        self._cluster = cluster
        if cluster is not None and not master:
            master = cluster.master()
        if master:
            self._master = master
        if evaluation_master or master:
            self._evaluation_master = evaluation_master or master or ""

    @property
    def tpu_config(self) -> TPUConfig:
        return self._tpu_config

    @property
    def cluster(self) -> Any:
        return self._cluster

    def replace(self, **kwargs: Any) -> Self:
        """A copy with other settings, `tpu_config` among them."""
        tpu_config = kwargs.pop("tpu_config", self._tpu_config)
        changed = super().replace(**kwargs)
        changed._tpu_config = tpu_config
        return changed


_Call = tuple[Callable[..., Any], Sequence[Any] | Mapping[str, Any]]
_Hooks = Sequence[tf.train.SessionRunHook] | None


class TPUEstimatorSpec(NamedTuple):
    """An `EstimatorSpec` with some parts put off, which a TPU left to its host.

    Attributes:
        eval_metrics: A function that returns `eval_metric_ops`, and its arguments.
        scaffold_fn: Returns the `Scaffold`.
        host_call: A function whose result is run at each step, and its arguments.
    """

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: _Call | None = None
    export_outputs: Mapping[str, Any] | None = None
    scaffold_fn: Callable[[], tf.train.Scaffold] | None = None
    host_call: _Call | None = None
    training_hooks: _Hooks = None
    evaluation_hooks: _Hooks = None
    prediction_hooks: _Hooks = None

    def as_estimator_spec(self) -> et.EstimatorSpec:
        """Builds the parts that were put off."""
        metrics = _call("eval_metrics", self.eval_metrics) if self.eval_metrics else None
        hooks = [_RunOnHost(_call("host_call", self.host_call))] if self.host_call else []
        return et.EstimatorSpec(
            self.mode,
            predictions=self.predictions,
            loss=self.loss,
            train_op=self.train_op,
            eval_metric_ops=metrics,
            export_outputs=self.export_outputs,
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            training_hooks=[*hooks, *(self.training_hooks or ())],
            evaluation_hooks=[*hooks, *(self.evaluation_hooks or ())],
            prediction_hooks=[*hooks, *(self.prediction_hooks or ())],
        )


def _call(field: str, call: _Call) -> Any:
    if not (isinstance(call, tuple | list) and len(call) == 2 and callable(call[0])):
        raise ValueError(f"{field} takes a function and its list or dict of tensors, not {call!r}.")
    function, arguments = call
    return function(**arguments) if isinstance(arguments, Mapping) else function(*arguments)


class _RunOnHost(tf.train.SessionRunHook):
    """Runs a host call with each step. Most write `contrib.summary`, so it tends their writers."""

    def __init__(self, fetches: Any) -> None:
        self._fetches = [] if fetches is None else fetches

    def begin(self) -> None:
        self._open_writers = summary_ops_v2.summary_writer_initializer_op()
        writers = [op.inputs[0] for op in self._open_writers]
        self._flush = [tf.raw_ops.FlushSummaryWriter(writer=writer) for writer in writers]

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._open_writers)

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self._fetches)

    def end(self, session: tf.Session) -> None:
        session.run(self._flush)


class TPUEstimator(et.Estimator):
    """Runs a model that was written for TPUs on CPUs and GPUs.

    Args:
        model_fn: May return a `TPUEstimatorSpec` or an `EstimatorSpec`.
        config: A `tpu.RunConfig`.
        use_tpu: Must be false.
        train_batch_size: `params["batch_size"]` in training. Likewise the other two.

    The other arguments are `Estimator`'s, or concern only a TPU and have no effect.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any] | None = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
        embedding_config_spec: Any = None,
        export_saved_model_api_version: Any = None,
    ) -> None:
        if use_tpu:
            raise et.UserError(
                "TPUEstimator runs on CPUs and GPUs only. Pass use_tpu=False, which many programs "
                "take as the flag --use_tpu=false."
            )
        if not isinstance(config, RunConfig):
            raise ValueError(f"config is {config!r}. A TPUEstimator needs a tpu.RunConfig.")
        if isinstance(params, dict) and "batch_size" in params:
            raise ValueError(
                "params has batch_size, which TPUEstimator sets for each mode. Pass it as "
                "train_batch_size, eval_batch_size and predict_batch_size."
            )
        check_model_fn(model_fn, params)
        self._tpu_model_fn: Any = model_fn
        self._batch_sizes = {
            et.ModeKeys.TRAIN: train_batch_size,
            et.ModeKeys.EVAL: eval_batch_size,
            et.ModeKeys.PREDICT: predict_batch_size,
        }
        # An export has no input_fn, and must take batches of any size.
        self._graphs_with_input: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
        super().__init__(self._on_host, model_dir, config, params, warm_start_from)

    def _call_input_fn(
        self, input_fn: Callable[..., Any], mode: str, input_context: Any = None
    ) -> Any:
        self._graphs_with_input.add(tf.get_default_graph())

        def with_batch_size(mode: str, params: Any, config: RunConfig, input_context: Any) -> Any:
            self._add_batch_size(params, mode)
            return call_with_named(
                input_fn, mode=mode, params=params, config=config, input_context=input_context
            )

        return super()._call_input_fn(with_batch_size, mode, input_context)

    def _on_host(
        self, features: Any, labels: Any, mode: str, params: Any, config: RunConfig
    ) -> et.EstimatorSpec:
        if tf.get_default_graph() in self._graphs_with_input:
            self._add_batch_size(params, mode)
        _set(params, "use_tpu", False)
        spec = call_with_named(
            self._tpu_model_fn,
            features=features,
            labels=labels,
            mode=mode,
            params=params,
            config=config,
        )
        return spec.as_estimator_spec() if isinstance(spec, TPUEstimatorSpec) else spec

    def _add_batch_size(self, params: Any, mode: str) -> None:
        if self._batch_sizes[mode] is not None:
            _set(params, "batch_size", self._batch_sizes[mode])


def _set(params: Any, name: str, value: Any) -> None:
    """`params` is a dict or an `HParams`."""
    if not hasattr(params, "add_hparam"):
        params[name] = value
    elif name in params.values():
        params.set_hparam(name, value)
    else:
        params.add_hparam(name, value)


class CrossShardOptimizer(OptimizerWrapper):
    """`opt` itself: a sum or a mean over one shard changes nothing."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        reduction: str = tf.losses.Reduction.MEAN,
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        super().__init__(opt, name)


def cross_replica_sum(x: Any, group_assignment: Any = None, name: str | None = None) -> tf.Tensor:
    """`x`, as the sum over one shard."""
    return tf.identity(x, name)


def outside_compilation(computation: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `computation`: everything here runs on the host."""
    return computation(*args, **kwargs)
