"""What a model does across a TPU's shards, where there is only one."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.graph.optimizer_wrapper import OptimizerWrapper

__all__ = ["CrossShardOptimizer", "cross_replica_sum", "outside_compilation"]


class CrossShardOptimizer(OptimizerWrapper):
    """`opt` itself: a sum or a mean over one shard changes nothing."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        reduction: str = tf.losses.Reduction.MEAN,
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        super().__init__(opt, name)


def cross_replica_sum(x: Any, group_assignment: Any = None, name: str | None = None) -> tf.Tensor:
    """`x`, as the sum over one shard."""
    return tf.identity(x, name)


def outside_compilation(computation: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `computation`: everything here runs on the host."""
    return computation(*args, **kwargs)
