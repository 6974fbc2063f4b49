"""This task's part in TensorFlow's distributed runtime."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.logs import logger
from estimator_trainer.run_config import RunConfig

__all__ = ["device_function", "start_server"]

_PS_OPS = (
    "Variable",
    "VariableV2",
    "AutoReloadVariable",
    "VarHandleOp",
    "VarIsInitializedOp",
    "MutableHashTable",
    "MutableHashTableV2",
    "MutableHashTableOfTensors",
    "MutableHashTableOfTensorsV2",
    "MutableDenseHashTable",
    "MutableDenseHashTableV2",
)

# A server cannot be stopped, so a process keeps the one that it has started.
_servers: dict[str, tf.train.Server] = {}


def start_server(config: RunConfig) -> tf.train.Server | None:
    """Starts this task's server, once. There is none outside a cluster."""
    role = config.role
    if not role.master or role.session_master is not None:
        return None
    if role.master not in _servers:
        logger().info("Starting %s %d at %s.", role.task_type, role.task_id, role.master)
        _servers[role.master] = tf.train.Server(
            config.cluster_spec,
            job_name=role.task_type,
            task_index=role.task_id,
            config=config.session_config,
            protocol=config.protocol,
        )
    return _servers[role.master]


def device_function(config: RunConfig) -> Callable[[tf.Operation], str] | None:
    """Places variables on the parameter servers, and all else on this task."""
    if config.device_fn or not config.num_ps_replicas:
        return config.device_fn
    return tf.train.replica_device_setter(
        worker_device=f"/job:{config.task_type}/task:{config.task_id}",
        cluster=config.cluster_spec,
        ps_ops=list(_PS_OPS),
    )
