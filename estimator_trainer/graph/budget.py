"""How long a call to `train` goes on, and how far it has got."""

import math
import time

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

_PROGRESS = ("estimator_trainer", "progress")


class Budget:
    """Steps, minutes, both or neither. Whichever runs out first ends training."""

    def __init__(
        self, steps: float | None, max_steps: float | None, max_minutes: float | None
    ) -> None:
        if steps is not None and max_steps is not None:
            raise UserError(
                f"steps={steps} and max_steps={max_steps} both set the end. Keep steps to train "
                "that many more, or max_steps to stop at that global step."
            )
        check_limits(steps=steps, max_steps=max_steps, max_minutes=max_minutes)
        self._steps = steps
        self._secs = math.inf if max_minutes is None else max_minutes * 60
        self._last_step = math.inf if max_steps is None else max_steps
        self._first_step = 0
        self._started = math.inf

    def start(self, step: int) -> None:
        """Starts the clock, just before the first step."""
        self._first_step, self._started = step, time.monotonic()
        if self._steps is not None:
            self._last_step = step + self._steps

    def is_spent(self, step: int) -> bool:
        return step >= self._last_step or time.monotonic() - self._started >= self._secs

    def progress(self, step: int, *, ignore_clock: bool = False) -> float:
        """`step` as a fraction of the step at which training will end.

        For a budget in minutes that step is projected from the rate so far. In a new run this
        gives the fraction of the time; a resumed run counts its earlier steps as time spent.
        """
        last_step = self._last_step
        if not (ignore_clock and math.isfinite(last_step)) and math.isfinite(self._secs):
            done = max(step - self._first_step, 0)
            last_step = min(last_step, self._first_step + done * self._secs / self._elapsed_secs())
        return min(step / last_step, 1.0) if last_step else 0.0

    def rate(self, step: int) -> float:
        """Steps per second since the start."""
        return (step - self._first_step) / self._elapsed_secs()

    def remaining_secs(self, step: int) -> float:
        """The time left, projected from the rate. Infinite if the budget has no end."""
        rate = self.rate(step)
        by_steps = (self._last_step - step) / rate if rate > 0 else math.inf
        return max(min(by_steps, self._secs - self._elapsed_secs()), 0.0)

    def _elapsed_secs(self) -> float:
        return max(time.monotonic() - self._started, 1e-9)


def check_limits(**limits: float | None) -> None:
    """Raises `UserError` unless each named limit is positive or None."""
    for name, value in limits.items():
        if value is not None and not value > 0:
            raise UserError(
                f"{name}={value} leaves nothing to do. Give more than 0, or None for no limit."
            )


def training_progress() -> tf.Tensor:
    """A float32 scalar that goes from 0 to 1 over the budget of `Estimator.train`.

    It is for learning-rate schedules, and stays 0 if the budget has no end.
    """
    if not tf.get_collection(_PROGRESS):
        with tf.init_scope(), tf.name_scope(None):
            progress = tf.placeholder_with_default(0.0, [], name="training_progress")
        tf.add_to_collection(_PROGRESS, progress)
    return tf.get_collection(_PROGRESS)[0]


def progress_placeholder() -> tf.Tensor | None:
    """The tensor of `training_progress`, if the model in the default graph asked for it."""
    return next(iter(tf.get_collection(_PROGRESS)), None)
