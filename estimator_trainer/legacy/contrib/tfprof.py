"""`tf.contrib.tfprof`, which became `tf.profiler`. `model_analyzer` is this module too."""

import sys
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "FLOAT_OPS_OPTIONS",
    "TRAINABLE_VARS_PARAMS_STAT_OPTIONS",
    "Profiler",
    "model_analyzer",
    "print_model_analysis",
]

model_analyzer = sys.modules[__name__]
Profiler = tf.profiler.Profiler
FLOAT_OPS_OPTIONS = tf.profiler.ProfileOptionBuilder.float_operation()
TRAINABLE_VARS_PARAMS_STAT_OPTIONS = (
    tf.profiler.ProfileOptionBuilder.trainable_variables_parameter()
)


def print_model_analysis(
    graph: tf.Graph,
    run_meta: tf.RunMetadata | None = None,
    op_log: Any = None,
    tfprof_cmd: str = "scope",
    tfprof_options: Mapping[str, Any] = TRAINABLE_VARS_PARAMS_STAT_OPTIONS,
) -> Any:
    """Prints and returns a graph's statistics, by default the sizes of its variables."""
    return tf.profiler.profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)
