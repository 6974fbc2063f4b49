"""The session hooks of training: they read each step, report it and save checkpoints.

`StepReader` fetches a step's outcome. The other hooks ask it, and fetch nothing themselves.
"""

import datetime
import math
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer import storage
from estimator_trainer.checkpoints import files
from estimator_trainer.checkpoints.claim import check_claim, claim_checker
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.errors import UserError
from estimator_trainer.graph.budget import Budget
from estimator_trainer.logs import logger, show
from estimator_trainer.summaries import write_summary, writer_for
from estimator_trainer.writing import atomic_write

# TensorFlow's own, which tf.estimator also offered under its name.
CheckpointSaverHook = tf.train.CheckpointSaverHook
CheckpointSaverListener = tf.train.CheckpointSaverListener
FeedFnHook = tf.train.FeedFnHook
FinalOpsHook = tf.train.FinalOpsHook
GlobalStepWaiterHook = tf.train.GlobalStepWaiterHook
LoggingTensorHook = tf.train.LoggingTensorHook
NanLossDuringTrainingError = tf.train.NanLossDuringTrainingError
NanTensorHook = tf.train.NanTensorHook
ProfilerHook = tf.train.ProfilerHook
SecondOrStepTimer = tf.train.SecondOrStepTimer
SessionRunArgs = tf.train.SessionRunArgs
SessionRunContext = tf.train.SessionRunContext
SessionRunHook = tf.train.SessionRunHook
SessionRunValues = tf.train.SessionRunValues
StepCounterHook = tf.train.StepCounterHook
StopAtStepHook = tf.train.StopAtStepHook
SummarySaverHook = tf.train.SummarySaverHook

_BATCH_NAMES = ("estimator_trainer", "batch_names")
_STALLED_AFTER = 100

_BAR_WIDTH = 20

_NEVER_HOURS = 10000  # How TensorFlow spells "keep none permanently".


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


class SaveSummaries(tf.train.SessionRunHook):
    """Runs and writes the model's summaries every `save_summary_steps`, and on no other step."""

    def __init__(self, reader: StepReader, config: RunConfig, scaffold: tf.train.Scaffold) -> None:
        self._reader = reader
        self._config = config
        self._scaffold = scaffold
        self._every = config.save_summary_steps or 1
        self._timer = tf.train.SecondOrStepTimer(every_steps=self._every)

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        step = self._reader.step
        writer = writer_for(self._config.model_dir)
        if self._config.checkpoint_save_graph_def:
            writer.add_graph(session.graph)
        # Makes TensorBoard drop what a killed run wrote after its last checkpoint.
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), step + 1)
        if self._config.deterministic:
            # TensorFlow fuses ops differently when summaries read them, which changes rounding.
            # So a resumed run must summarise the very steps that an undisturbed one does.
            self._timer.update_last_triggered_step((step - 1) // self._every * self._every)

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs | None:
        summary = self._scaffold.summary_op
        if summary is None or not self._timer.should_trigger_for_step(self._reader.step):
            return None
        self._timer.update_last_triggered_step(self._reader.step)
        return tf.train.SessionRunArgs(summary)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        if run_values.results is not None:
            # Joining serialised summaries merges them.
            summary = tf.Summary.FromString(b"".join(tf.nest.flatten(run_values.results)))
            write_summary(self._config.model_dir, summary, self._reader.step)


class LogSteps(tf.train.SessionRunHook):
    """Logs the loss and the rate every `log_step_count_steps`. The chief also plots the rate."""

    def __init__(self, reader: StepReader, config: RunConfig) -> None:
        self._reader = reader
        self._config = config
        self._timer = tf.train.SecondOrStepTimer(every_steps=config.log_step_count_steps)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        step = self._reader.step
        if not self._timer.should_trigger_for_step(step):
            return
        secs, steps = self._timer.update_last_triggered_step(step)
        # The loss belongs to the weights before the update.
        line = f"loss = {self._reader.loss:.6g}, step = {max(step - 1, 0)}"
        if secs:
            line += f", global_step/sec = {steps / secs:.4g}"
            if self._config.is_chief:
                rate = tf.Summary.Value(tag="global_step/sec", simple_value=steps / secs)
                write_summary(self._config.model_dir, tf.Summary(value=[rate]), step)
        logger().info(line)


class ProgressBar(tf.train.SessionRunHook):
    """Keeps a line with the progress, loss, rate and time left at the bottom of a terminal."""

    def __init__(self, reader: StepReader, budget: Budget) -> None:
        self._reader = reader
        self._budget = budget
        self._timer = tf.train.SecondOrStepTimer(every_secs=0.25)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        step = self._reader.step
        if not self._timer.should_trigger_for_step(step):
            return
        self._timer.update_last_triggered_step(step)
        line = f"step {step}  loss {self._reader.loss:.4g}  {self._budget.rate(step):.3g} steps/s"
        remaining_secs = self._budget.remaining_secs(step)
        if math.isfinite(remaining_secs):
            progress = self._budget.progress(step)
            bar = "#" * round(progress * _BAR_WIDTH)
            left = datetime.timedelta(seconds=round(min(remaining_secs, 1e9)))
            line = f"{progress:4.0%} [{bar:<{_BAR_WIDTH}}] {line}  ETA {left}"
        self._show(line[: shutil.get_terminal_size().columns - 1])

    def clear(self, *_: object) -> bool:
        """Wipes the line. It is also a logging filter, so that log lines start on a clean one."""
        self._show("")
        return True

    def _show(self, line: str) -> None:
        show(f"\r\x1b[K{line}", sys.stderr)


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
            with atomic_write(os.path.join(folder, "graph.pbtxt"), announce=False) as file:
                # `str` prints in C, and `tf.io.write_graph` ten times slower in Python.
                file.write(str(session.graph.as_graph_def(add_shapes=True)).encode())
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
        stop_requests = [listener.after_save(session, step) for listener in self._listeners]
        return any(stop_requests)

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
