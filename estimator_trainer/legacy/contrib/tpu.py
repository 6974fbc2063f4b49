"""`tf.contrib.tpu`, without a TPU."""

import tensorflow.compat.v1 as tf
from tensorflow.python.tpu import tpu_function

from estimator_trainer.legacy.tpu import (
    CrossShardOptimizer,
    InputPipelineConfig,
    RunConfig,
    TPUConfig,
    TPUEstimator,
    TPUEstimatorSpec,
)
from estimator_trainer.legacy.tpu.one_shard import cross_replica_sum, outside_compilation

__all__ = [
    "AsyncCheckpointSaverHook",
    "CrossShardOptimizer",
    "InputPipelineConfig",
    "RunConfig",
    "TPUConfig",
    "TPUEstimator",
    "TPUEstimatorSpec",
    "bfloat16_scope",
    "core",
    "cross_replica_sum",
    "outside_compilation",
    "tpu_function",
]

AsyncCheckpointSaverHook = tf.train.CheckpointSaverHook
bfloat16_scope = tf.tpu.bfloat16_scope
core = tf.tpu.core
