"""Starting TensorFlow's servers, each behind a `Firewall` that admits its cluster."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.distributed.firewall import Firewall
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

# A server cannot be stopped, so a process keeps the one that it has started.
_servers: dict[str, tf.train.Server] = {}


def start_server(config: RunConfig) -> tf.train.Server | None:
    """Starts this task's server, once. There is none outside a cluster."""
    role = config.role
    if not role.master or role.session_master is not None:
        return None
    if role.master not in _servers:
        logger().info("Starting %s %d at %s.", role.task_type, role.task_id, role.master)
        definition = tf.train.ServerDef(
            cluster=config.cluster_spec.as_cluster_def(),
            job_name=role.task_type,
            task_index=role.task_id,
            # A server takes its threads and GPU options at its start, not from each session.
            default_session_config=config.session_config,
            protocol=config.protocol or "grpc",
        )
        definition.default_session_config.ClearField("device_filters")
        try:
            _servers[role.master] = create_protected(tf.train.Server, definition)
        except tf.errors.OpError as error:
            raise UserError(
                f"Cannot serve at {role.master} ({error.message}). Use a free port in TF_CONFIG, "
                'or set its "session_master" if you start the server yourself.'
            ) from None
    return _servers[role.master]


def create_protected(
    create: Callable[[tf.train.ServerDef], Any],
    definition: tf.train.ServerDef,
    *,
    wait_secs: float = 0,
) -> Any:
    """Calls `create`, which opens the server of `definition`, and returns its result.

    Args:
        wait_secs: How long to wait for host names that have no address yet. It is for a `create`
            that blocks all threads until the other tasks have connected.
    """
    firewall = Firewall(hosts_of(definition.cluster))
    firewall.wait_for_addresses(wait_secs)
    requested = _port_of(definition)
    if requested is None:  # TensorFlow refuses such an address, in its own words.
        return create(definition)
    with firewall.opening(requested) as port:
        if port != requested:
            definition.port = port
        return create(definition)


def protect_strategy_server() -> None:
    """Protects the server that `MultiWorkerMirroredStrategy` starts when it is made eagerly."""
    definition = context.context()._collective_ops_server_def  # There is no public way to it.
    if definition and (port := _port_of(definition)) and not Firewall.protects(port):
        Firewall(hosts_of(definition.cluster)).protect(port)


def hosts_of(cluster: tf.train.ClusterDef, others: Iterable[str] = ()) -> list[str]:
    """The host in each "host:port" of `cluster` and `others`."""
    addresses = [*(address for job in cluster.job for address in job.tasks.values()), *others]
    hosts = (address.rpartition("://")[2].rpartition(":")[0] for address in addresses)
    return [host for host in hosts if host]


def _port_of(definition: tf.train.ServerDef) -> int | None:
    tasks = {job.name: job.tasks for job in definition.cluster.job}.get(definition.job_name, {})
    port = definition.port or tasks.get(definition.task_index, "").rpartition(":")[2]
    try:
        return int(port)
    except ValueError:
        return None
