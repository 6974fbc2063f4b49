"""What a `TPUEstimator`'s `model_fn` returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import summary_ops_v2

import estimator_trainer as et

__all__ = ["TPUEstimatorSpec"]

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
