"""A session that runs a rewritten copy of its graph, and repeats a step with little overhead."""

import collections
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager import context

from estimator_trainer.graph.tuning.rewriting import RewrittenGraph
from estimator_trainer.graph.tuning.scheduling import Schedule
from estimator_trainer.logs import logger

__all__ = ["TunedSession", "tune_all_sessions"]

_OFF_VARIABLE = "ESTIMATOR_TRAINER_TUNING"
_MOST_PLANS = 256
_ELEMENTS = (tf.Tensor, tf.Operation, tf.Variable, str)
_DICTS = (dict, collections.OrderedDict)
_PLAIN_VALUES = (np.ndarray, np.generic, list, tuple, float, int, str, bytes)
_CALLING_THREAD = -1
_ONEDNN_FAILURE = "Operation received an exception"


class _Tuning(BaseSession):
    """Goes between `tf.Session` and its base class."""

    _rewritten: RewrittenGraph | None = None
    _is_partial = False

    def __init__(self, target: Any = "", graph: tf.Graph | None = None, config: Any = None) -> None:
        graph = tf.get_default_graph() if graph is None else graph
        config = context.context().config if config is None else config
        if not _can_tune(target, graph, config):
            super().__init__(target, graph, config)
            return
        rewritten = RewrittenGraph(graph)
        super().__init__(target, rewritten.copy, config)
        # TensorFlow finds feeds and fetches by their names, so those of `graph` serve.
        self._graph, self._rewritten = graph, rewritten
        self._version_copied = 0
        self._copying = threading.Lock()
        self._plans: dict[tuple[Any, ...], _Plan | None] = {}
        self._last_step: object = None
        self._may_schedule = not (
            config.inter_op_parallelism_threads
            or config.session_inter_op_thread_pool
            or config.use_per_session_threads
            or config.operation_timeout_in_ms
            or "TF_NUM_INTEROP_THREADS" in os.environ
        )

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """As `tf.Session.run`, which also checks the first step of each kind."""
        if self._rewritten is None:
            return super().run(fetches, feed_dict, options, run_metadata)
        leaves: list[Any] = []
        feeds = {} if feed_dict is None else feed_dict
        key = None
        # A MonitoredSession always passes options, which are empty as a rule.
        is_plain = not (self._closed or (options is not None and options.ByteSize()))
        if is_plain and type(feeds) in _DICTS and _flatten(fetches, leaves):
            key = (len(leaves), *[x if type(x) is str else id(x) for x in (*leaves, *feeds)])
            if (plan := self._plans.get(key)) and (arrays := plan.arrays(feeds)) is not None:
                if run_metadata is not None:
                    run_metadata.Clear()
                self._extend_graph()
                step = functools.partial(self._run_plan, plan, arrays)
                values = self._do_call(self._run_scheduled, plan.schedule, step)
                return _packed(fetches, (i if i is None else values[i] for i in plan.places))
        self._last_step = None
        results = super().run(fetches, feed_dict, options, run_metadata)
        if key and key not in self._plans and self._rewritten:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = _Plan.of(self._graph, leaves, list(feeds), self._may_schedule)
        return results

    def _do_call(self, function: Callable[..., Any], *args: Any) -> Any:
        """oneDNN reports a wrong shape as "aborted", which a MonitoredSession retries for ever."""
        try:
            return super()._do_call(function, *args)
        except tf.errors.AbortedError as error:
            if _ONEDNN_FAILURE not in error.message:
                raise
            message = f"{error.message}\nCheck that the shapes of this op's inputs fit each other."
            raise tf.errors.InvalidArgumentError(error.node_def, error.op, message) from None

    def _run_plan(self, plan: "_Plan", arrays: dict[Any, Any], in_caller: bool) -> Any:
        options = _options_for_calling_thread() if in_caller else None
        return self._call_tf_sessionrun(options, arrays, plan.outputs, plan.targets, None)

    def _run_scheduled(self, schedule: Schedule, step: Callable[[bool], Any]) -> Any:
        is_repeat, self._last_step = self._last_step is schedule, schedule
        return schedule.run(step, is_repeat)

    def _make_callable_from_options(self, callable_options: Any) -> Any:
        """Keras runs its steps through this."""
        self._release()
        in_pool = super()._make_callable_from_options(callable_options)
        if self._rewritten is None:
            return in_pool
        return _ScheduledCallable(self, callable_options, in_pool)

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> Any:
        self._release()
        return super().partial_run_setup(fetches, feeds)

    def _call_tf_sessionrun(
        self, options: Any, feeds: Any, outputs: Any, targets: Any, run_metadata: Any
    ) -> Any:
        if self._is_partial:
            ops = [*(tensor.oper for tensor in (*feeds, *outputs)), *targets]
            self._release(map(c_api.TF_OperationName, ops))
        return super()._call_tf_sessionrun(options, feeds, outputs, targets, run_metadata)

    def _release(self, names: Iterable[str] | None = None) -> None:
        """Gives the session the held nodes that `names` need, or else all."""
        self._extend_graph()
        if self._rewritten and self._is_partial:
            with self._copying:
                self._rewritten.release(self._rewritten.held if names is None else names)
                c_api.ExtendSession(self._session)
                self._is_partial = bool(self._rewritten.held)

    def _should_hold(self) -> bool:
        """Whether to hold nodes back until a step needs them.

        Grappler goes over the whole graph for each new kind of step, however small, and training
        starts with half a dozen small ones. With several devices, placement needs all nodes.
        """
        optimises = not self._config.graph_options.rewrite_options.disable_meta_optimizer
        is_new = not self._version_copied
        return is_new and self._graph.finalized and optimises and len(self.list_devices()) == 1

    def _extend_graph(self) -> None:
        if self._rewritten is None:
            super()._extend_graph()
        elif self._version_copied != self._graph.version:
            with self._copying, self._graph._session_run_lock():
                self._copy_new_ops()

    def _copy_new_ops(self) -> None:
        version = self._graph.version
        try:
            if self._rewritten:
                self._rewritten.update(hold=self._should_hold())
        except tf.errors.OpError as error:
            if self._version_copied:
                raise
            # A graph that was edited by hand can run and yet fail the checks of a new one.
            logger().debug("This session runs untuned: %s", error.message)
            c_api.TF_CloseSession(self._session)
            c_api.TF_DeleteSession(self._session)
            self._rewritten = None
            BaseSession.__init__(self, self._target, self._graph, self._config)
        c_api.ExtendSession(self._session)
        self._is_partial = bool(self._rewritten and self._rewritten.held)
        self._version_copied = version


class TunedSession(tf.Session, _Tuning):
    """A `tf.Session` that is faster on the CPU."""


def tune_all_sessions() -> None:
    """Makes each `tf.Session` of this process a tuned one, whichever library opens it."""
    tf.Session.__bases__ = tf.InteractiveSession.__bases__ = (_Tuning,)


def _can_tune(target: Any, graph: Any, config: Any) -> bool:
    """Only a local session on the CPU, for which the program has not asked for other kernels."""
    if target or not isinstance(graph, tf.Graph) or not isinstance(config, tf.ConfigProto):
        return False
    options = config.graph_options
    return not (
        os.environ.get(_OFF_VARIABLE) == "0"
        or options.optimizer_options.global_jit_level > 0
        or "auto_jit" in os.environ.get("TF_XLA_FLAGS", "")
        or options.rewrite_options.auto_mixed_precision_onednn_bfloat16
        or options.rewrite_options.auto_mixed_precision_mkl
        or options.build_cost_model
        or (config.device_count.get("GPU") != 0 and tf.config.get_visible_devices("GPU"))
    )


class _Plan:
    """What `tf.Session.run` works out anew at each step from the same fetches and feeds."""

    def __init__(self, fetched: list[Any], fed: list[tf.Tensor], may_schedule: bool) -> None:
        tensors = {id(x): x for x in fetched if isinstance(x, tf.Tensor)}
        places = {key: place for place, key in enumerate(tensors)}
        self.places = [places.get(id(x)) for x in fetched]
        self.outputs = [tensor._as_tf_output() for tensor in tensors.values()]
        self.targets = [x._c_op for x in dict.fromkeys(x for x in fetched if id(x) not in places)]
        self.schedule = Schedule((getattr(x, "op", x) for x in fetched), may_schedule)
        self.keep_alive: Any = None
        self._feeds = [(x._as_tf_output(), x.dtype.as_numpy_dtype, x.shape) for x in fed]
        self._checked_shapes: list[Any] = [None] * len(fed)

    @classmethod
    def of(
        cls, graph: tf.Graph, leaves: list[Any], keys: list[Any], may_schedule: bool
    ) -> "_Plan | None":
        """None for what only `tf.Session.run` does, such as sparse feeds and tensor handles."""
        if not leaves or not all(isinstance(key, _ELEMENTS) for key in keys):
            return None
        fetched, fed = ([graph.as_graph_element(x) for x in given] for given in (leaves, keys))
        fed_ids = set(map(id, fed))
        has_handles = graph._handle_feeders or any(
            getattr(x, "op", x).type.startswith("GetSessionHandle") for x in fetched
        )
        if has_handles or len(fed_ids) < len(fed) or fed_ids & set(map(id, fetched)):
            return None
        plan = cls(fetched, fed, may_schedule)
        plan.keep_alive = (leaves, keys)  # A plan is found by their ids.
        return plan

    def arrays(self, feeds: dict[Any, Any]) -> dict[Any, Any] | None:
        """None if a value is unusual or wrong, so that `tf.Session.run` deals with it."""
        arrays = {}
        for place, value in enumerate(feeds.values()):
            output, dtype, shape = self._feeds[place]
            if not isinstance(value, _PLAIN_VALUES):
                return None
            try:
                array = np.asarray(value, dtype)
            except (ValueError, TypeError, OverflowError):
                return None
            if isinstance(value, int) and array.item() != value:
                return None
            if array.shape != self._checked_shapes[place]:
                if not shape.is_compatible_with(array.shape):
                    return None
                self._checked_shapes[place] = array.shape
            arrays[output] = array
        return arrays


class _ScheduledCallable:
    """A callable has its thread pool built in, so a second one is made for the calling thread."""

    def __init__(self, session: _Tuning, options: Any, in_pool: Callable[..., Any]) -> None:
        self._session = session
        self._options = type(options)()
        self._options.CopyFrom(options)
        self._options.run_options.inter_op_thread_pool = _CALLING_THREAD
        self._callables = {False: in_pool}
        names = [
            *options.fetch,
            *options.target,
            *(c.from_tensor for c in options.tensor_connection),
        ]
        self._schedule = Schedule(
            (session.graph.get_operation_by_name(name.partition(":")[0]) for name in names),
            session._may_schedule and not options.run_options.ByteSize(),
            shares_functions=False,
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        def step(in_caller: bool) -> Any:
            if in_caller not in self._callables:
                self._callables[True] = BaseSession._Callable(self._session, self._options)
            return self._callables[in_caller](*args, **kwargs)

        return self._session._run_scheduled(self._schedule, step)


@functools.cache
def _options_for_calling_thread() -> Any:
    options = tf.RunOptions(inter_op_thread_pool=_CALLING_THREAD)
    return c_api.TF_NewBufferFromString(options.SerializeToString())


def _flatten(fetches: Any, leaves: list[Any]) -> bool:
    """Appends the graph elements in `fetches` to `leaves`. False if it holds anything else."""
    if issubclass(type(fetches), list | tuple):  # A proxy of a tuple passes `isinstance`.
        return all(_flatten(item, leaves) for item in fetches)
    if type(fetches) in _DICTS:
        return all(_flatten(item, leaves) for item in fetches.values())
    leaves.append(fetches)
    return isinstance(fetches, _ELEMENTS)


def _packed(fetches: Any, values: Iterator[Any]) -> Any:
    """`values` in the structure of `fetches`."""
    kind = type(fetches)
    if kind in _DICTS:
        return kind((key, _packed(item, values)) for key, item in fetches.items())
    if not isinstance(fetches, list | tuple):
        return next(values)
    items = [_packed(item, values) for item in fetches]
    if isinstance(fetches, list):
        return items
    return tuple(items) if kind is tuple else kind(*items)
