"""The hooks that tell how training goes: summaries, log lines and the progress bar."""

import datetime
import math
import shutil
import sys

import tensorflow.compat.v1 as tf

from estimator_trainer.graph.budget import Budget
from estimator_trainer.hooks.step import StepReader
from estimator_trainer.logs import logger, show
from estimator_trainer.run_config import RunConfig
from estimator_trainer.summaries import write_summary, writer_for

__all__ = ["LogSteps", "ProgressBar", "SaveSummaries"]

_BAR_WIDTH = 20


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
    """Keeps a line with the progress, loss, rate and time left at the foot of a terminal."""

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
