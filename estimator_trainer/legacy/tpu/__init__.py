"""`tf.estimator.tpu`, on CPUs and GPUs: what the original did with `use_tpu=False`."""

from estimator_trainer.legacy.tpu.config import InputPipelineConfig, RunConfig, TPUConfig
from estimator_trainer.legacy.tpu.estimator import TPUEstimator
from estimator_trainer.legacy.tpu.one_shard import CrossShardOptimizer
from estimator_trainer.legacy.tpu.spec import TPUEstimatorSpec

__all__ = [
    "CrossShardOptimizer",
    "InputPipelineConfig",
    "RunConfig",
    "TPUConfig",
    "TPUEstimator",
    "TPUEstimatorSpec",
]
