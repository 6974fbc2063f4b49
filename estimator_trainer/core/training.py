"""The training loop."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.checkpoints.claim import claim_run
from estimator_trainer.checkpoints.files import checkpoint_step, latest_checkpoint
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.hooks import (
    GuardFolder,
    LogSteps,
    ProgressBar,
    SaveCheckpoints,
    SaveSummaries,
    StepReader,
    StopOnNan,
)
from estimator_trainer.distributed.server import start_server
from estimator_trainer.distributed.strategies import Placement
from estimator_trainer.distributed.synchronous import current_exchange
from estimator_trainer.errors import UserError, plain_errors
from estimator_trainer.graph.budget import Budget, progress_placeholder
from estimator_trainer.graph.model import (
    InputFn,
    ModelDefinition,
    RestoringSessionCreator,
    has_own_saver,
)
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys
from estimator_trainer.interrupts import deferred_interrupts
from estimator_trainer.logs import logger

_Hooks = Sequence[tf.train.SessionRunHook]
_Listeners = Sequence[tf.train.CheckpointSaverListener]


def train(
    model: ModelDefinition, input_fn: InputFn, budget: Budget, hooks: _Hooks, listeners: _Listeners
) -> None:
    """Trains from the latest checkpoint until the budget or the input runs out."""
    placement = Placement(model, ModeKeys.TRAIN)
    config = placement.model.config
    if config.task_type == "evaluator":
        raise UserError("TF_CONFIG makes this task an evaluator: call train_and_evaluate in it.")
    server = start_server(config) if config.master and not placement.has_server else None
    if server and config.task_type == "ps":
        server.join()
        return
    if config.deterministic and tf.config.list_physical_devices("GPU"):
        tf.compat.v2.config.experimental.enable_op_determinism()
    with contextlib.ExitStack() as stack:
        stack.enter_context(plain_errors(config.model_dir))
        if config.is_chief:
            stack.enter_context(claim_run(config.model_dir))
            summaries.forget_deleted_writers()
        checkpoint = latest_checkpoint(config.model_dir)
        start_step = checkpoint_step(checkpoint) if checkpoint else 0
        if budget.is_spent(start_step):
            logger().info("%s has reached max_steps, so there is nothing to train.", checkpoint)
            return
        if checkpoint:
            logger().info("Resuming from %s.", checkpoint)
        stack.enter_context(placement.new_graph())
        specs, input_hooks = placement.build(input_fn, start_step)
        _run(placement, placement.training_spec(specs), budget, [*input_hooks, *hooks], listeners)


def _run(
    placement: Placement,
    spec: EstimatorSpec,
    budget: Budget,
    hooks: _Hooks,
    listeners: _Listeners,
) -> None:
    config = placement.model.config
    creator = RestoringSessionCreator(
        placement.model,
        spec.scaffold,
        lambda: latest_checkpoint(config.model_dir),
        master=config.master,
        wait_for_chief=not placement.has_own_weights,
    )
    _complete_graph(spec, config)
    reader = StepReader(spec.loss, spec.train_op)
    exchange = current_exchange()
    if config.synchronous and config.num_worker_replicas > 1 and not exchange:
        raise UserError("Synchronous training needs a model_fn that uses create_train_op.")
    hooks = _with_nan_check([*hooks, *spec.training_hooks], reader)
    if exchange:
        hooks.append(exchange)
    if config.log_step_count_steps:
        hooks.append(LogSteps(reader, config))
    if config.is_chief:
        hooks = _with_chief_hooks(hooks, spec, reader, config, listeners)
    progress = progress_placeholder()
    with contextlib.ExitStack() as stack:
        # The signal is delivered last, after the session's hooks have saved.
        after_session = stack.enter_context(contextlib.ExitStack())
        if config.progress_bar and sys.stderr.isatty():
            hooks.append(stack.enter_context(_progress_bar(reader, budget)))
        session = stack.enter_context(tf.train.MonitoredSession(creator, [reader, *hooks]))
        interrupts = after_session.enter_context(deferred_interrupts())
        # A failed write can be an OutOfRangeError, which the session takes for the input's end.
        stack.enter_context(plain_errors(config.model_dir))
        budget.start(reader.step)
        feeds = {}
        while not (session.should_stop() or interrupts or budget.is_spent(reader.step)):
            if exchange and (step := exchange.wait()) is not None:
                reader.step = step
                continue
            if progress is not None:
                feeds = {progress: budget.progress(reader.step, ignore_clock=config.deterministic)}
            session.run(spec.train_op, feeds)
        if interrupts:
            logger().warning("Interrupted at step %d. Run the same command to resume.", reader.step)
    if reader.loss is None:
        logger().warning(
            "Training ended before its first step. Check that input_fn gives any data."
        )
    else:
        logger().info("Trained: loss = %.6g, global_step = %d", reader.loss, reader.step)


def _complete_graph(spec: EstimatorSpec, config: RunConfig) -> None:
    """Adds the loss summary and the Saver, unless the model has its own."""
    if "loss" not in map(summaries.tag_of, tf.get_collection(tf.GraphKeys.SUMMARIES)):
        summaries.scalar("loss", spec.loss)
    tf.add_to_collection(tf.GraphKeys.LOSSES, spec.loss)
    if not has_own_saver(spec.scaffold):
        saver = tf.train.Saver(
            sharded=config.num_ps_replicas > 1,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours or 10000,
            defer_build=True,
            save_relative_paths=True,
        )
        tf.add_to_collection(tf.GraphKeys.SAVERS, saver)


def _with_nan_check(hooks: _Hooks, reader: StepReader) -> list[tf.train.SessionRunHook]:
    """A program's own hooks see the step that brings a NaN, but none may save its weights."""
    savers = [hook for hook in hooks if isinstance(hook, tf.train.CheckpointSaverHook)]
    return [*(hook for hook in hooks if hook not in savers), StopOnNan(reader), *savers]


def _with_chief_hooks(
    hooks: _Hooks, spec: EstimatorSpec, reader: StepReader, config: RunConfig, listeners: _Listeners
) -> list[tf.train.SessionRunHook]:
    hooks = [GuardFolder(config.model_dir), *hooks, *spec.training_chief_hooks]
    if config.save_summary_steps:
        hooks.append(SaveSummaries(reader, config, spec.scaffold))
    own_savers = [hook for hook in hooks if isinstance(hook, tf.train.CheckpointSaverHook)]
    if own_savers:
        known = own_savers[0]._listeners  # The hook has no public way to add one.
        known.extend([listener for listener in listeners if listener not in known])
    elif config.save_checkpoints_secs or config.save_checkpoints_steps:
        hooks.append(SaveCheckpoints(reader, config, spec.scaffold, listeners))
    elif listeners:
        raise ValueError(
            "saving_listeners would never be called, because this run never saves. Give the "
            "RunConfig save_checkpoints_steps or save_checkpoints_secs, or add a "
            "CheckpointSaverHook."
        )
    return hooks


@contextlib.contextmanager
def _progress_bar(reader: StepReader, budget: Budget) -> Iterator[ProgressBar]:
    bar, log = ProgressBar(reader, budget), logger()
    log.addFilter(bar.clear)
    try:
        yield bar
    finally:
        log.removeFilter(bar.clear)
        bar.clear()
