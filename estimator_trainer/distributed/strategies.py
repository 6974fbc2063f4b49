"""A `tf.distribute` strategy in the `RunConfig`, as a layout for the flows' one graph and loop.

With one replica there is nothing to keep in step: the strategy only names a device or, for
parameter servers, the cluster that we run anyway. With several, each is a tower that takes a batch
of its own. TensorFlow's replica context builds those towers, because optimizers, losses, metrics
and Keras look for it to share variables and add up gradients.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.distributed.server import device_function
from estimator_trainer.errors import UserError
from estimator_trainer.graph.keras_state import USE_TF_KERAS, keras_3_variables
from estimator_trainer.graph.model import InputFn, ModelDefinition
from estimator_trainer.keras_metrics import as_pair
from estimator_trainer.run_config import RunConfig, default_session_config
from estimator_trainer.spec import EstimatorSpec, ModeKeys

__all__ = ["Layout"]

_MULTI_WORKER = (
    tf.distribute.experimental.MultiWorkerMirroredStrategy,
    tf.compat.v2.distribute.MultiWorkerMirroredStrategy,
)
_Hooks = list[tf.train.SessionRunHook]


class Layout:
    """Where the graph for training or evaluation runs, and in how many copies.

    Attributes:
        model: The model, with the session settings that its strategy needs.
        has_own_weights: Whether this task initialises and restores weights, or joins the chief's.
        has_server: Whether the strategy has started this task's server itself.
    """

    def __init__(self, model: ModelDefinition, mode: str) -> None:
        config = model.config
        trains = mode == ModeKeys.TRAIN
        strategy = config.train_distribute if trains else config.eval_distribute
        self._mode = mode
        self._strategy = strategy if _has_replicas(strategy, config, trains) else None
        self._spans_workers = isinstance(self._strategy, _MULTI_WORKER) and bool(config.master)
        if trains and not self._spans_workers:
            _check_weights_are_shared(config)
        self._device = device_function(config) if trains else config.device_fn
        if self._strategy:
            _reduce_as_in_a_graph(strategy)
            self._device = None
            model = dataclasses.replace(model, config=_configured(config, strategy))
        elif strategy and not self._device and not config.role.cluster:
            self._device = strategy.extended.worker_devices[0]
        self.model = model
        self.has_own_weights = config.is_chief or self._spans_workers
        self.has_server = bool(strategy and getattr(strategy.extended, "_std_server_started", 0))

    def new_graph(self) -> contextlib.AbstractContextManager[tf.Graph]:
        """The model's `new_graph`, on the right devices and inside `scope`."""
        return self.model.new_graph(self._device, self.scope)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Everything that adds to the graph or runs it belongs in here."""
        with contextlib.ExitStack() as stack:
            if self._strategy:
                stack.enter_context(self._strategy.scope())
                # Has a version 1 optimizer divide a mean loss by the number of replicas.
                stack.enter_context(self._strategy._scale_loss_for_estimator_enabled())
            if self._spans_workers:
                stack.enter_context(tf.variable_creator_scope(_averaged_when_written))
            yield

    def build(self, input_fn: InputFn, start_step: int = 0) -> tuple[EstimatorSpec, _Hooks]:
        """Builds the input and the model. Returns their spec, and the hooks of the input."""
        model, mode, strategy = self.model, self._mode, self._strategy
        if not strategy:
            features, labels, hooks = model.batch(input_fn, mode, start_step)
            return model.spec(features, labels, mode), hooks
        count = len(strategy.extended.worker_devices)
        batches = model.batches(input_fn, mode, start_step, count, strategy.num_replicas_in_sync)
        specs: list[EstimatorSpec] = []

        def build_replica(index: int) -> tf.Tensor:
            features, labels, _ = batches[index]
            specs.append(model.call_model_fn(features, labels, mode, model.config))
            return specs[-1].loss

        # The replicas take turns, in the order of their devices.
        turns = iter(range(count))
        losses = strategy.extended.call_for_each_replica(lambda: build_replica(next(turns)))
        if keras_3_variables():
            raise UserError(f"Keras 3's variables cannot have replicas in a graph. {USE_TF_KERAS}")
        return _merged(strategy, specs, losses), batches[0].hooks

    def mean_over_steps(self, value: tf.Tensor) -> tuple[tf.Tensor, tf.Operation]:
        """`tf.metrics.mean` of a tensor that already stands for all the replicas."""
        if not self._strategy:
            return tf.metrics.mean(value)
        # A strategy lets only replicas update a metric. Each adds the same value.
        pair = self._strategy.extended.call_for_each_replica(tf.metrics.mean, (value,))
        means, updates = map(self._strategy.experimental_local_results, pair)
        return means[0], tf.group(updates)


def _has_replicas(strategy: Any, config: RunConfig, trains: bool) -> bool:
    if strategy is None or strategy.num_replicas_in_sync == 1:
        return False
    if not trains:  # An evaluation is one task's work, even in a cluster.
        return not strategy.extended.experimental_between_graph or not config.role.cluster
    if config.master and not strategy.extended.experimental_between_graph:
        raise UserError(
            f"{type(strategy).__name__} is for one machine, and TF_CONFIG names a cluster. Use "
            "MultiWorkerMirroredStrategy or ParameterServerStrategy."
        )
    return True


def _check_weights_are_shared(config: RunConfig) -> None:
    role = config.role
    if role.num_workers > 1 and not (role.num_ps or config.device_fn or role.session_master):
        raise UserError(
            'Workers share their weights through a "ps" task. Add one to TF_CONFIG, or train '
            "with MultiWorkerMirroredStrategy."
        )


def _configured(config: RunConfig, strategy: Any) -> RunConfig:
    session_config = tf.ConfigProto()
    session_config.CopyFrom(config.session_config or default_session_config())
    session_config.allow_soft_placement = True
    return config.replace(session_config=strategy.update_config_proto(session_config))


def _reduce_as_in_a_graph(strategy: Any) -> None:
    """A mirrored strategy that was made in eager mode adds up across CPUs with collective ops.

    Their keys clash between one graph and the next. Made in a graph, it would add on one device.
    """
    extended = strategy.extended
    is_default = extended._cross_device_ops is getattr(extended, "_collective_ops", False)
    if is_default and not all("GPU" in device for device in extended.worker_devices):
        extended._cross_device_ops = tf.distribute.ReductionToOneDevice()


def _averaged_when_written(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Batch norm's statistics are otherwise averaged when read, which takes every worker.

    The chief saves alone. A moving average is linear, so the numbers are the same.
    """
    is_mean = options.get("aggregation") == tf.VariableAggregation.MEAN
    if is_mean and options.get("synchronization") == tf.VariableSynchronization.ON_READ:
        options["synchronization"] = tf.VariableSynchronization.ON_WRITE
    return create(**options)


def _merged(strategy: Any, specs: list[EstimatorSpec], losses: Any) -> EstimatorSpec:
    """One spec for all replicas. The hooks and the scaffold are the first one's."""

    def together(ops: list[Any]) -> tf.Operation:
        return tf.group([strategy.experimental_local_results(op) for op in tf.nest.flatten(ops)])

    first = specs[0]
    if first.mode == ModeKeys.TRAIN:
        # Either the optimizer has divided each loss by the number of replicas, or the model has.
        is_mean = getattr(tf.get_default_graph(), "_is_loss_scaled_by_optimizer", False)
        loss = strategy.reduce("MEAN" if is_mean else "SUM", losses, axis=None)
        return first._replace(loss=loss, train_op=together([spec.train_op for spec in specs]))
    metrics = {}
    for name in first.eval_metric_ops:
        pairs = [as_pair(spec.eval_metric_ops[name]) for spec in specs]
        # Each replica's value is already that of them all.
        metrics[name] = (pairs[0][0], together([update for _, update in pairs]))
    loss = strategy.reduce("MEAN", losses, axis=None)
    return first._replace(loss=loss, eval_metric_ops=metrics)
