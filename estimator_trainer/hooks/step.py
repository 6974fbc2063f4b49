"""The hook that reads each step's outcome. The other hooks ask it, and fetch nothing themselves."""

import math
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

__all__ = ["NanError", "StepReader", "StopOnNan", "name_batch"]

_BATCH_NAMES = ("estimator_trainer", "batch_names")
_STALLED_AFTER = 100


class NanError(UserError, tf.train.NanLossDuringTrainingError):
    """Training has diverged."""

    def __str__(self) -> str:
        return self.args[0]


def name_batch(names: tf.Tensor) -> None:
    """Declares the tensor that names the examples of a batch, for the message about a NaN."""
    tf.add_to_collection(_BATCH_NAMES, names)


class StepReader(tf.train.SessionRunHook):
    """Keeps each step's number and loss.

    Attributes:
        step: The global step after the last training step.
        loss: That step's loss; None before the first.
    """

    def __init__(self, loss: tf.Tensor, train_op: Any) -> None:
        self.step = 0
        self.loss: float | None = None
        self._names: list[Any] = []
        self._repeats = (-1, 0)  # The last step read, and how many times running.
        self._global_step = tf.train.get_global_step()
        with tf.control_dependencies([train_op]), tf.device(self._global_step.device):
            step_after = self._global_step.read_value()
        # One tensor, in no list if it can be: each fetch costs a small model a few percent.
        with tf.device(loss.device):
            numbers = tf.stack([tf.cast(x, tf.float64) for x in (step_after, tf.reshape(loss, []))])
        names = tf.get_collection(_BATCH_NAMES)
        self._request = tf.train.SessionRunArgs([numbers, *names] if names else numbers)

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self.step = int(session.run(self._global_step))

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return self._request

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        numbers = run_values.results
        if isinstance(numbers, list):
            numbers, *self._names = numbers
        step, self.loss = numbers.tolist()
        self.step = int(step)
        last, count = self._repeats
        self._repeats = (self.step, count + 1 if self.step == last else 1)
        if self._repeats[1] == _STALLED_AFTER:
            logger().warning(
                "train_op leaves the global step at %d, so no limit in steps will be reached. "
                "Pass global_step to minimize, or use create_train_op.",
                self.step,
            )

    def nan_error(self, what: str) -> NanError:
        """The error for a NaN that the last step brought."""
        names = dict.fromkeys(
            name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            for batch in self._names
            for name in np.ravel(np.asarray(batch, dtype=object))
        )
        batch = f", in the batch of {', '.join(map(repr, names))}" if names else ""
        return NanError(
            f"{what} It came at step {self.step}{batch}. The saved checkpoints are untouched: "
            "check the data or lower the learning rate, and resume."
        )


class StopOnNan(tf.train.SessionRunHook):
    """Raises `NanError` on a NaN loss. The hooks after it miss that step."""

    def __init__(self, reader: StepReader) -> None:
        self._reader = reader

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if math.isnan(self._reader.loss or 0):
            raise self._reader.nan_error("Stopped by a NaN loss.")
