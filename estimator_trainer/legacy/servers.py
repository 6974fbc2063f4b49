"""Puts each server that an old program starts behind a `Firewall`.

We wrap the calls into TensorFlow's C library, so it makes no difference by which name a program,
a strategy or another library asks for a server.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import service_config_pb2
from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.data.experimental.service import _pywrap_server_lib
from tensorflow.python.profiler.internal import _pywrap_profiler

from estimator_trainer.distributed.server import Firewall, create_protected, hosts_of

_CLUSTER_WAIT_SECS = 600
# The functions that take a serialised ServerDef. The eager context's wait for the other tasks.
_CREATORS = (
    (pywrap_tf_session, "TF_NewServer", 0),
    (pywrap_tfe, "TFE_ContextSetServerDef", _CLUSTER_WAIT_SECS),
    (pywrap_tfe, "TFE_ContextSetServerDefWithTimeoutAndRetries", _CLUSTER_WAIT_SECS),
    (pywrap_tfe, "TFE_EnableCollectiveOps", _CLUSTER_WAIT_SECS),
)
_DATA_CREATORS = {
    "TF_DATA_NewDispatchServer": service_config_pb2.DispatcherConfig,
    "TF_DATA_NewWorkerServer": service_config_pb2.WorkerConfig,
}


def protect_all() -> None:
    """Covers `tf.train.Server`, the eager context's server, tf.data's service and the profiler."""
    for module, name, wait_secs in _CREATORS:
        setattr(module, name, functools.partial(_create, getattr(module, name), wait_secs))
    for name, kind in _DATA_CREATORS.items():
        create = getattr(_pywrap_server_lib, name)
        setattr(_pywrap_server_lib, name, functools.partial(_DataServer, create, kind))
    _pywrap_profiler.start_server = functools.partial(_profile, _pywrap_profiler.start_server)


def _create(create: Callable[..., Any], wait_secs: float, *arguments: Any) -> Any:
    at = [type(argument) for argument in arguments].index(bytes)
    return create_protected(
        lambda new: create(*arguments[:at], new.SerializeToString(), *arguments[at + 1 :]),
        tf.train.ServerDef.FromString(arguments[at]),
        wait_secs=wait_secs,
    )


class _DataServer:
    """A server of tf.data's service. It opens its port only when it starts."""

    def __init__(self, create: Callable[[bytes], Any], kind: Any, config: bytes) -> None:
        self._server = create(config)
        self._create, self._config, self._is_started = create, kind.FromString(config), False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._server, name)

    def start(self) -> None:
        if self._is_started:
            return
        config = self._config
        peers = [
            *getattr(config, "worker_addresses", ()),
            getattr(config, "dispatcher_address", ""),
        ]
        with _firewall(peers).opening(config.port) as config.port:
            self._server = self._create(config.SerializeToString())
            self._server.start()
        self._is_started = True


def _profile(start: Callable[[int], None], port: int) -> None:
    with _firewall().opening(port) as free:
        start(free)


def _firewall(peers: Iterable[str] = ()) -> Firewall:
    """For a server that is given no cluster: it admits that of TF_CONFIG, and `peers`."""
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    return Firewall(hosts_of(cluster.as_cluster_def(), peers))
