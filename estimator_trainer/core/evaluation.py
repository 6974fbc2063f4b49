"""The evaluation loop: one pass over the input with one checkpoint's weights."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.distributed.strategies import Placement
from estimator_trainer.errors import plain_errors
from estimator_trainer.graph.budget import check_limits
from estimator_trainer.graph.model import InputFn, ModelDefinition, RestoringSessionCreator
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys, as_pair
from estimator_trainer.logs import logger

LOSS_OVERRIDE = "loss_override"
"""The key in `eval_metric_ops` of a metric to report as `loss`, not the mean over batches."""


class Evaluation:
    """An evaluation graph, built once, that scores any number of checkpoints."""

    def __init__(
        self,
        model: ModelDefinition,
        input_fn: InputFn,
        steps: float | None,
        hooks: Sequence[tf.train.SessionRunHook],
        output_dir: str,
        checkpoint: str | None,
    ) -> None:
        """`checkpoint` is the first to be scored. With none, the model is warm-started."""
        check_limits(steps=steps)
        self._steps = steps
        self._output_dir = output_dir
        self._placement = Placement(model, ModeKeys.EVAL)
        model = self._placement.model
        with self._placement.new_graph() as self._graph:
            specs, input_hooks = self._placement.build(input_fn)
            spec, metrics = specs[0], _metrics(specs, self._placement)
            eval_step = _eval_step()
            # The n-th runs the first n replicas: the input may not have a last batch for each.
            self._updates, updates = [], []
            for own in metrics:
                updates.append(self._placement.group([update for _, update in own.values()]))
                with tf.control_dependencies(updates):
                    self._updates.append(tf.group(eval_step.assign_add(1)))
            # Each replica's value is already that of them all.
            values = {key: value for key, (value, _) in metrics[0].items()}
            self._results = tf.train.FinalOpsHook(
                {**values, "global_step": tf.train.get_global_step()}
            )
            self._hooks = [*input_hooks, *hooks, *spec.evaluation_hooks, self._results]
            self.scaffold = spec.scaffold
            self._creator = RestoringSessionCreator(
                model, spec.scaffold, lambda: checkpoint, master=model.config.evaluation_master
            )

    def run(self, checkpoint: str | None, *, shown_as: str | None = None) -> dict[str, Any]:
        """The metrics, `loss` and `global_step`. They are also written as summaries."""
        self._creator.checkpoint = lambda: checkpoint
        steps = itertools.count() if self._steps is None else range(math.ceil(self._steps))
        with plain_errors(self._output_dir):
            with (
                self._graph.as_default(),
                self._placement.scope(),
                tf.train.MonitoredSession(self._creator, self._hooks) as session,
            ):
                for _ in steps:
                    if session.should_stop() or not (batches := self._placement.next_batches()):
                        break
                    session.run(self._updates[batches - 1])
            results = dict(self._results.final_ops_values)
            step = int(results["global_step"])
            if checkpoint:
                path = {"checkpoint_path": summaries.plain_text(shown_as or checkpoint)}
                summaries.write_text(self._output_dir, path, step)
            summaries.write_metrics(self._output_dir, results, step)
        _log(results)
        return results


def scalar_metrics(results: Mapping[str, Any]) -> dict[str, int | float | None]:
    """The single numbers among an evaluation's results, as JSON takes them: a NaN is None."""
    numbers = {
        key: np.asarray(value).item()
        for key, value in sorted(results.items())
        if isinstance(value, int | float | np.integer | np.floating)
    }
    return {key: value if math.isfinite(value) else None for key, value in numbers.items()}


def _log(results: Mapping[str, Any]) -> None:
    step = results["global_step"]
    shown = sorted((str(k), v) for k, v in results.items() if not isinstance(v, bytes))
    text = ", ".join(f"{key} = {value!s}" for key, value in shown)
    # Our commands silence TensorFlow's logger, and report the metrics in their own way.
    if logging.getLogger("tensorflow").level > logging.INFO:
        logger().info("Evaluated step %d: loss = %.6g.", step, results["loss"])
        logger().debug("Metrics: %s", text)
    else:
        logger().info("Evaluated step %d: %s", step, text)


def _eval_step() -> tf.Variable:
    """The count of batches, in the collection where TensorFlow's evaluation hooks look for it."""
    if not tf.get_collection(tf.GraphKeys.EVAL_STEP):
        kept_in = [tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.EVAL_STEP]
        tf.Variable(0, False, collections=kept_in, name="eval_step", dtype=tf.int64)
    return tf.get_collection(tf.GraphKeys.EVAL_STEP)[0]


def _metrics(
    specs: Sequence[EstimatorSpec], placement: Placement
) -> list[dict[str, tuple[Any, Any]]]:
    """For each replica, the value and the update of each metric, with the loss among them."""
    metrics = [{k: as_pair(metric) for k, metric in s.eval_metric_ops.items()} for s in specs]
    if taken := sorted(metrics[0].keys() & {"loss", "global_step"}):
        raise ValueError(
            f"evaluate reports {taken[0]!r} itself, so eval_metric_ops cannot have that key. "
            "Rename the metric, or put it under LOSS_OVERRIDE to have it reported as the loss."
        )
    if LOSS_OVERRIDE in metrics[0]:
        losses = [own.pop(LOSS_OVERRIDE) for own in metrics]
    else:
        losses = placement.for_each_replica(tf.metrics.mean, [spec.loss for spec in specs])
    return [own | {"loss": loss} for own, loss in zip(metrics, losses, strict=True)]
