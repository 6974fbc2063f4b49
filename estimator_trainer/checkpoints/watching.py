"""Waiting for the checkpoints that a trainer saves."""

import time
from collections.abc import Callable, Iterator

from estimator_trainer.checkpoints.claim import TrainerWatch
from estimator_trainer.checkpoints.files import is_whole, latest_checkpoint, list_checkpoints
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

__all__ = ["new_checkpoints", "wait_for_checkpoint"]

_POLL_SECS = 0.5


def wait_for_checkpoint(
    model_dir: str, timeout_secs: float | None = None, stop_when_trained: bool = False
) -> str:
    """The newest checkpoint, once there is one: only then can an evaluator learn the model.

    Args:
        model_dir: The folder that the trainer saves into.
        timeout_secs: Raises `UserError` after this long. None waits for good.
        stop_when_trained: Raises it too if a trainer comes and goes without saving.
    """
    started, trainer, has_trained = time.monotonic(), TrainerWatch(model_dir), False
    if not latest_checkpoint(model_dir):
        logger().info("Waiting for the first checkpoint in %s.", model_dir)
    while True:
        is_training = trainer.is_training()
        if checkpoint := latest_checkpoint(model_dir):
            return checkpoint
        if stop_when_trained and has_trained and not is_training:
            raise UserError(f"The trainer left no checkpoint in {model_dir}. See its log.")
        if timeout_secs is not None and time.monotonic() - started >= timeout_secs:
            raise UserError(
                f"No checkpoint appeared in {model_dir} within {timeout_secs:g} s. "
                "Start the trainer, or raise --timeout."
            )
        has_trained |= is_training
        time.sleep(_POLL_SECS)


def new_checkpoints(
    model_dir: str,
    is_done: Callable[[str], bool],
    interval_secs: float,
    timeout_secs: float | None = None,
    stop_when_trained: bool = False,
) -> Iterator[str]:
    """Yields the newest whole checkpoint whenever `is_done` is false of it."""
    trainer = TrainerWatch(model_dir)
    waiting_since, due, announced = time.monotonic(), 0.0, False
    while True:
        # Asked first: a trainer that had ended by now has saved its last checkpoint.
        has_ended = stop_when_trained and not trainer.is_training()
        checkpoint = next(filter(is_whole, list_checkpoints(model_dir)), None)
        is_new = checkpoint is not None and not is_done(checkpoint)
        now = time.monotonic()
        timed_out = timeout_secs is not None and now - waiting_since >= timeout_secs
        if checkpoint and is_new:
            if now >= due or timed_out or has_ended:
                due = now + interval_secs
                yield checkpoint
                waiting_since, announced = time.monotonic(), False
                continue
        elif checkpoint and has_ended:
            logger().info("Training has ended, and its last checkpoint is scored.")
            return
        elif timed_out:
            logger().info("No new checkpoint came in %g seconds.", timeout_secs)
            return
        if not announced:
            logger().info("Watching %s for the next checkpoint.", model_dir)
            announced = True
        time.sleep(_POLL_SECS)
