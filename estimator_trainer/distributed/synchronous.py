"""Synchronous updates: each one averages a gradient from every worker."""

import tensorflow.compat.v1 as tf

from estimator_trainer.model import current_config
from estimator_trainer.run_config import RunConfig

__all__ = ["synchronisation_hooks", "synchronised"]

_OPTIMIZERS = ("estimator_trainer", "synchronous_optimizers")


def synchronised(optimizer: tf.train.Optimizer) -> tf.train.Optimizer:
    """`optimizer`, wrapped to wait for all workers if the run's config asks for that."""
    config = current_config()
    if not config or not config.synchronous or config.num_worker_replicas < 2:
        return optimizer
    workers = config.num_worker_replicas
    wrapped = tf.train.SyncReplicasOptimizer(optimizer, workers, workers)
    tf.add_to_collection(_OPTIMIZERS, wrapped)
    return wrapped


def synchronisation_hooks(config: RunConfig) -> list[tf.train.SessionRunHook]:
    """The hooks that the optimizers from `synchronised` need."""
    return [
        optimizer.make_session_run_hook(config.is_chief, num_tokens=0)
        for optimizer in tf.get_collection(_OPTIMIZERS)
    ]
