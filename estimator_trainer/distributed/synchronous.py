"""Synchronous updates: each one averages a gradient from every worker.

Every task adds its gradient to an accumulator on a parameter server. The chief takes the mean and
updates the weights; the others wait for the global step to move. Nothing else is shared, so any
task can be killed and restarted. (`SyncReplicasOptimizer` passes tokens, which a killed task takes
with it, and its chief hangs for two minutes at the end.)
"""

import time
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.distributed.towers import Gradients
from estimator_trainer.graph.model import current_config

_EXCHANGE = ("estimator_trainer", "exchange")
_POLL_SECS = 0.002
# A gradient can be lost when the chief restarts, so in the end a worker sends another.
_PATIENCE_SECS = 30.0


class Exchange(tf.train.SessionRunHook):
    """One task's side of the exchange of gradients.

    Attributes:
        send: The op that hands in this task's gradients.
        means: The gradients of all tasks, averaged. Only the chief may run these.
    """

    def __init__(self, pairs: Gradients, workers: int, is_chief: bool) -> None:
        self.is_chief = is_chief
        self._step = tf.train.get_global_step()
        self._sent: tuple[int, float] | None = None  # For which step, and when.
        sizes = [variable.shape.num_elements() for _, variable in pairs]
        # As one vector, a task's gradients arrive whole or not at all.
        flat = [tf.reshape(tf.cast(tf.convert_to_tensor(g), tf.float32), [-1]) for g, _ in pairs]
        vector = tf.concat(flat, 0)
        with tf.device(self._step.device):
            self._step_before = self._step.read_value()
            accumulator = tf.ConditionalAccumulator(tf.float32, [sum(sizes)], "gradients")
            self._rewind = accumulator.set_global_step(self._step_before)
            self.send = accumulator.apply_grad(vector, self._step_before)
            with tf.control_dependencies([self.send]):
                mean = accumulator.take_grad(workers)
        self.means: Gradients = [
            (tf.cast(tf.reshape(part, variable.shape), gradient.dtype), variable)
            for part, (gradient, variable) in zip(tf.split(mean, sizes), pairs, strict=True)
        ]

    def wait(self) -> int | None:
        """For a task that awaits the chief's update: pauses briefly, and returns the global step.

        Returns None once the task may take its next step.
        """
        if self._sent is None:
            return None
        sent_step, sent_at = self._sent
        try:
            step = int(self._session.run(self._step))
        except (tf.errors.AbortedError, tf.errors.UnavailableError):
            return None  # A server has gone. The next step fails too, and gets a new session.
        if step != sent_step or time.monotonic() - sent_at > _PATIENCE_SECS:
            self._sent = None
        else:
            time.sleep(_POLL_SECS)
        return step

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._session, self._sent = session, None
        if self.is_chief:
            session.run(self._rewind)

    def before_run(self, run_context: tf.train.SessionRunContext) -> Any:
        return None if self.is_chief else tf.train.SessionRunArgs(self._step_before)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if not self.is_chief:
            self._sent = (int(run_values.results), time.monotonic())


def start_exchange(pairs: Gradients) -> Exchange | None:
    """Builds the exchange of `pairs`, if the default graph's run is synchronous."""
    config = current_config()
    if not config or not config.synchronous or config.num_worker_replicas < 2:
        return None
    if current_exchange():
        raise ValueError("A synchronous model_fn may call create_train_op only once.")
    exchange = Exchange(pairs, config.num_worker_replicas, config.is_chief)
    tf.add_to_collection(_EXCHANGE, exchange)
    return exchange


def current_exchange() -> Exchange | None:
    """The exchange in the default graph, if it has one."""
    return next(iter(tf.get_collection(_EXCHANGE)), None)
