"""A `tf.distribute` strategy in the `RunConfig`, as the placement of one graph on devices.

With one replica there is nothing to keep in step: the strategy only names a device or, for
parameter servers, the cluster that we run anyway. With several, each is a tower that takes a batch
of its own. TensorFlow's replica context builds those towers, because optimizers, losses, metrics
and Keras look for it to share variables and add up gradients.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.distribute.ps_values import AggregatingVariable

from estimator_trainer.config.run_config import RunConfig, default_session_config
from estimator_trainer.errors import UserError
from estimator_trainer.graph.keras_state import USE_TF_KERAS, keras_3_variables
from estimator_trainer.graph.model import InputFn, ModelDefinition, StartIterator, as_batch
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys

_MULTI_WORKER = (
    tf.distribute.experimental.MultiWorkerMirroredStrategy,
    tf.compat.v2.distribute.MultiWorkerMirroredStrategy,
)
_PS_OPS = (
    "Variable",
    "VariableV2",
    "AutoReloadVariable",
    "VarHandleOp",
    "VarIsInitializedOp",
    "MutableHashTable",
    "MutableHashTableV2",
    "MutableHashTableOfTensors",
    "MutableHashTableOfTensorsV2",
    "MutableDenseHashTable",
    "MutableDenseHashTableV2",
)
_Hooks = list[tf.train.SessionRunHook]


class Placement:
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
        self._device = _device_function(config) if trains else config.device_fn
        if self._strategy:
            _reduce_as_in_a_graph(strategy)
            self._device = None
            model = dataclasses.replace(model, config=_configured(config, strategy))
        elif strategy and not self._device and not config.role.cluster:
            self._device = strategy.extended.worker_devices[0]
        self._round: _EvaluationRound | None = None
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
                stack.enter_context(tf.variable_creator_scope(_saved_once))
            if self._strategy and self._mode == ModeKeys.EVAL:
                stack.enter_context(tf.variable_creator_scope(_updated_by_each_replica))
            if self._spans_workers:
                stack.enter_context(tf.variable_creator_scope(_averaged_when_written))
            yield

    def build(self, input_fn: InputFn, start_step: int = 0) -> tuple[list[EstimatorSpec], _Hooks]:
        """Builds the input and the model. Returns each replica's spec, and the input's hooks."""
        model, mode, strategy = self.model, self._mode, self._strategy
        if not strategy:
            features, labels, hooks = as_batch(model.input(input_fn, mode, start_step))
            return [model.spec(features, labels, mode)], hooks
        source = model.input(input_fn, mode, start_step, strategy.num_replicas_in_sync)
        elements, hooks = self._split(source, len(strategy.extended.worker_devices))
        batches = [as_batch(element) for element in elements]
        specs = self.for_each_replica(
            lambda batch: model.call_model_fn(batch.features, batch.labels, mode, model.config),
            batches,
        )
        if keras_3_variables():
            raise UserError(f"Keras 3's variables cannot have replicas in a graph. {USE_TF_KERAS}")
        return specs, [*hooks, *batches[0].hooks]

    def for_each_replica(self, build: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Calls `build` on each replica's item, in that replica's context."""
        if not self._strategy:
            return [build(items[0])]
        results: list[Any] = []
        turns = iter(items)  # The replicas take turns, in the order of their devices.
        self._strategy.extended.call_for_each_replica(lambda: results.append(build(next(turns))))
        return results

    def group(self, ops: Any) -> tf.Operation:
        """One op that runs all of `ops`, on every device that each is mirrored on."""
        strategy = self._strategy or tf.distribute.get_strategy()
        return tf.group([strategy.experimental_local_results(op) for op in tf.nest.flatten(ops)])

    def training_spec(self, specs: Sequence[EstimatorSpec]) -> EstimatorSpec:
        """One spec that trains all replicas. The hooks and the scaffold are the first one's."""
        if not self._strategy:
            return specs[0]
        # Either the optimizer has divided each loss by the number of replicas, or the model has.
        is_mean = getattr(tf.get_default_graph(), "_is_loss_scaled_by_optimizer", False)
        turns = iter(specs)
        losses = self._strategy.extended.call_for_each_replica(lambda: next(turns).loss)
        loss = self._strategy.reduce("MEAN" if is_mean else "SUM", losses, axis=None)
        return specs[0]._replace(loss=loss, train_op=self.group([s.train_op for s in specs]))

    def next_batches(self) -> int:
        """Readies the input of an evaluation step. Returns how many replicas have a batch."""
        return self._round.advance() if self._round else 1

    def _split(self, source: Any, count: int) -> tuple[list[Any], _Hooks]:
        """The input of each of this task's `count` replicas, and the hooks that start it."""
        if count == 1:
            return [source], []
        if not isinstance(source, tf.compat.v2.data.Dataset):
            raise UserError(
                f"Each of the strategy's {count} replicas takes a batch of its own, so input_fn "
                "must return a tf.data.Dataset, not tensors."
            )
        with tf.device("/cpu:0"):
            iterator = tf.data.make_initializable_iterator(source)
            if self._mode == ModeKeys.EVAL:
                self._round = _EvaluationRound(iterator, count)
                return self._round.elements, [StartIterator(iterator), self._round]
            elements = _in_order(iterator.get_next, count)
            # When the input ends part of the way round, no replica may have begun its update.
            with tf.control_dependencies(_tensors(elements[-1])):
                elements = tf.nest.map_structure(tf.identity, elements, expand_composites=True)
            return elements, [StartIterator(iterator)]


class _EvaluationRound(tf.train.SessionRunHook):
    """Reads a step's batches ahead of it, so that the last step can leave out idle replicas.

    Attributes:
        elements: Each replica's batch. An idle replica's has no examples, and is computed only if
            the model reduces across replicas.
    """

    def __init__(self, iterator: tf.data.Iterator, count: int) -> None:
        optionals = _in_order(iterator.get_next_as_optional, count)
        held, writes = [], []
        for optional in optionals:
            # Raw ops, because the strategy would mirror a tf.Variable.
            name = tf.get_default_graph().unique_name("held_batch")
            handle = tf.raw_ops.VarHandleOp(dtype=tf.variant, shape=[], shared_name=name)
            writes.append(tf.raw_ops.AssignVariableOp(resource=handle, value=_tensors(optional)[0]))
            held.append(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.variant))
        with tf.control_dependencies(writes):
            self._advance = tf.add_n([tf.cast(o.has_value(), tf.int32) for o in optionals])

        def unpack(variant: tf.Tensor) -> Any:
            return tf.nest.pack_sequence_as(optionals[0], [variant], expand_composites=True)

        def empty() -> tf.Tensor:
            batch = tf.nest.map_structure(_no_examples, unpack(held[0]).get_value())
            return _tensors(tf.data.experimental.Optional.from_value(batch))[0]

        others = [tf.cond(unpack(v).has_value(), lambda v=v: v, empty) for v in held[1:]]
        self.elements = [unpack(variant).get_value() for variant in (held[0], *others)]

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._session = session

    def advance(self) -> int:
        return int(self._session.run(self._advance))


def _in_order(read: Callable[[], Any], count: int) -> list[Any]:
    elements: list[Any] = []
    for _ in range(count):
        with tf.control_dependencies(_tensors(elements[-1:])):
            elements.append(read())
    return elements


def _tensors(structure: Any) -> list[tf.Tensor]:
    return [x for x in tf.nest.flatten(structure, expand_composites=True) if x is not None]


def _no_examples(value: Any) -> Any:
    if isinstance(value, tf.SparseTensor):
        shape = value.dense_shape
        return tf.SparseTensor(value.indices[:0], value.values[:0], tf.concat([[0], shape[1:]], 0))
    is_batched = isinstance(value, tf.Tensor | tf.RaggedTensor) and value.shape.rank != 0
    return value[:0] if is_batched else value


def _device_function(config: RunConfig) -> Callable[[tf.Operation], str] | None:
    """Places variables on the parameter servers, and all else on this task."""
    if config.device_fn or not config.num_ps_replicas:
        return config.device_fn
    return tf.train.replica_device_setter(
        worker_device=f"/job:{config.task_type}/task:{config.task_id}",
        cluster=config.cluster_spec,
        ps_ops=list(_PS_OPS),
    )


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


def _saved_once(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Keeps the replicas' copies of a mirrored variable out of the checkpoint.

    A version 2 `tf.Variable`, such as a Keras optimizer's slot, lists each copy as a global too.
    """
    variable = create(**options)
    if copies := {id(copy) for copy in getattr(variable, "values", ())}:
        listed = tf.get_collection_ref(tf.GraphKeys.GLOBAL_VARIABLES)
        newest = slice(-len(copies) - 1, None)
        listed[newest] = [other for other in listed[newest] if id(other) not in copies]
    return variable


def _updated_by_each_replica(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Unwraps a metric's variable on a parameter device, whose every update takes all replicas."""
    variable = create(**options)
    is_metric = options.get("synchronization") == tf.VariableSynchronization.ON_READ
    return variable.get() if is_metric and isinstance(variable, AggregatingVariable) else variable
