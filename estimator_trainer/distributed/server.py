"""This task's part in TensorFlow's distributed runtime."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError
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
        try:
            _servers[role.master] = tf.train.Server(
                config.cluster_spec,
                job_name=role.task_type,
                task_index=role.task_id,
                config=_server_config(config.session_config),
                protocol=config.protocol,
            )
        except tf.errors.OpError as error:
            raise UserError(
                f"Cannot serve at {role.master} ({error.message}). Use a free port in TF_CONFIG, "
                'or set its "session_master" if you start the server yourself.'
            ) from None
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


def _server_config(session_config: tf.ConfigProto | None) -> tf.ConfigProto:
    """A server takes its threads and GPU options at its start, not from each session."""
    config = tf.ConfigProto()
    config.MergeFrom(session_config or tf.ConfigProto())
    config.ClearField("device_filters")
    return config
