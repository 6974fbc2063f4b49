"""The hooks that save checkpoints, and only into the run's own folder."""

import os
import time
from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from estimator_trainer import storage
from estimator_trainer.checkpoints import files
from estimator_trainer.checkpoints.claim import check_claim, claim_checker
from estimator_trainer.hooks.step import StepReader
from estimator_trainer.logs import logger
from estimator_trainer.run_config import RunConfig

__all__ = ["AfterFirstSave", "GuardFolder", "SaveCheckpoints"]

_NEVER_HOURS = 10000  # How TensorFlow spells "keep none permanently".


class GuardFolder(tf.train.SessionRunHook):
    """Stops training once its folder is moved or deleted. It goes before any hook that writes."""

    def __init__(self, model_dir: str) -> None:
        self._check = claim_checker(model_dir)

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._check()

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        self._check()

    def end(self, session: tf.Session) -> None:
        self._check()


class AfterFirstSave(tf.train.CheckpointSaverListener):
    """Calls `action` once, when a checkpoint later than `start_step` has been saved."""

    def __init__(self, start_step: int, action: Callable[[], None]) -> None:
        self._start_step = start_step
        self._action = action
        self._is_done = False

    def after_save(self, session: tf.Session, global_step_value: int) -> None:
        if global_step_value > self._start_step and not self._is_done:
            self._is_done = True
            self._action()


class SaveCheckpoints(tf.train.SessionRunHook):
    """Saves at the start, at the config's interval and at the end; never diverged weights."""

    def __init__(
        self,
        reader: StepReader,
        config: RunConfig,
        scaffold: tf.train.Scaffold,
        listeners: Sequence[tf.train.CheckpointSaverListener],
    ) -> None:
        self._reader = reader
        self._config = config
        self._scaffold = scaffold
        self._listeners = listeners
        self._started = time.time()
        self._timer = tf.train.SecondOrStepTimer(
            config.save_checkpoints_secs or None, config.save_checkpoints_steps or None
        )

    def begin(self) -> None:
        with tf.name_scope("is_finite"):
            weights = [v for v in tf.trainable_variables() if v.dtype.is_floating]
            self._are_finite = [tf.reduce_all(tf.is_finite(weight)) for weight in weights]
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        folder = self._config.model_dir
        files.remove_drafts(folder)
        # Some weights hold -inf on purpose, as a mask.
        self._were_finite = session.run(self._are_finite)
        if self._config.checkpoint_save_graph_def:
            tf.io.write_graph(session.graph.as_graph_def(add_shapes=True), folder, "graph.pbtxt")
        restored = files.latest_checkpoint(folder)
        # The Saver deletes only checkpoints that it knows of, and must not know another run's.
        if restored and restored.startswith(os.path.join(folder, "")):
            self._scaffold.saver.recover_last_checkpoints(files.rotating_checkpoints(restored))
        self._save(session, write=not restored)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if self._timer.should_trigger_for_step(self._reader.step) and self._save(
            run_context.session
        ):
            run_context.request_stop()

    def end(self, session: tf.Session) -> None:
        if self._timer.last_triggered_step() != self._reader.step:
            self._save(session)
        for listener in self._listeners:
            listener.end(session, self._reader.step)

    def _save(self, session: tf.Session, *, write: bool = True) -> bool:
        """Returns whether a listener asks to stop."""
        step = self._reader.step
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        if write:
            self._write(session, step)
        wishes = [listener.after_save(session, step) for listener in self._listeners]
        return any(wishes)

    def _write(self, session: tf.Session, step: int) -> None:
        # The loss shows a NaN only one step after the gradients have put it in the weights.
        if sum(session.run(self._are_finite)) < sum(self._were_finite):
            raise self._reader.nan_error("Stopped by infinite or NaN weights.")
        folder = self._config.model_dir
        check_claim(folder)
        saver = self._scaffold.saver
        if 0 < (hours := saver.saver_def.keep_checkpoint_every_n_hours) < _NEVER_HOURS:
            # The Saver counts from its own creation, so a run that is often restarted would keep
            # none. It has no public way to set that clock.
            since = files.last_kept_time(folder, saver.last_checkpoints, self._started)
            saver._next_checkpoint_time = since + hours * 3600
        try:
            prefix = saver.save(
                session,
                os.path.join(folder, files.BASENAME),
                global_step=step,
                write_meta_graph=self._config.checkpoint_save_graph_def,
            )
        except (tf.errors.OpError, OSError):
            files.remove_drafts(folder)
            raise
        logger().info("Saved the checkpoint %s.", prefix)
        if prefix and (local := storage.local_path(prefix)):
            _flush_to_disk(str(local))


def _flush_to_disk(prefix: str) -> None:
    """A machine that loses power must not lose a checkpoint that it has announced."""
    for path in files.checkpoint_files(prefix):
        with open(path, "r+b") as file:
            os.fsync(file.fileno())
