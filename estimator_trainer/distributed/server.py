"""Starting TensorFlow's servers, each behind a `Firewall` that admits only its cluster's hosts.

The servers run any graph that they are sent, have no authentication, and listen on every
interface. Their sockets are among the process's open files, so on Linux we attach a classic BPF
filter that drops each packet from another source address. That needs no privileges.
"""

import contextlib
import ctypes
import errno
import ipaddress
import os
import re
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

TRUSTED_VARIABLE = "ESTIMATOR_TRAINER_TRUSTED_HOSTS"
"""Further host names, addresses and networks that may connect, separated by commas."""

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_Instruction = tuple[int, int, int, int]  # Opcode, jump if true, jump if false, operand.

_LOOPBACK = ("127.0.0.0/8", "::1")
_EVERYONE = "0.0.0.0/0"
_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*(?!\d+\.?$)[\w-]{1,63}\.?")
_RETRY_SECS, _REFRESH_SECS = 1, 30
_REUSE_PORT = "TF_GRPC_REUSE_PORT"

# From Linux's <asm-generic/socket.h> and <linux/filter.h>.
_SO_ATTACH_FILTER = _SO_GET_FILTER = 26
_SO_ATTACH_REUSEPORT_CBPF = 51
_LOAD_WORD, _LOAD_BYTE, _LOAD_SCRATCH, _STORE_SCRATCH = 0x20, 0x30, 0x60, 0x02
_AND, _JUMP, _JUMP_IF_EQUAL, _RETURN = 0x54, 0x05, 0x15, 0x06
_IP_HEADER = 2**32 - 0x100000
_SOURCE_OFFSET = {4: 12, 6: 8}
_WHOLE_PACKET = _ALL_BITS = 2**32 - 1

_by_port: dict[int, "Firewall"] = {}

# A server cannot be stopped, so a process keeps the one that it has started.
_servers: dict[str, tf.train.Server] = {}


class Firewall:
    """Admits this machine, `hosts` and those in `TRUSTED_VARIABLE`.

    A host name stands for all of its addresses. Names are looked up again while the server runs,
    because a task may get its address late, or come back with another.

    Raises:
        UserError: This system has no socket filters, and the user does not trust everyone.
    """

    def __init__(self, hosts: Iterable[str]) -> None:
        trusted = os.environ.get(TRUSTED_VARIABLE, "").replace(",", " ").split()
        for entry in trusted:
            if not (_as_network(entry) or _HOST_NAME.fullmatch(entry)):
                raise UserError(
                    f"{TRUSTED_VARIABLE} has {entry!r}. List host names, addresses or networks "
                    "such as 10.1.0.0/16, without ports."
                )
        self._can_filter = _has_socket_filters()
        if not self._can_filter and _EVERYONE not in trusted:
            raise UserError(
                "This system has no socket filters, so anyone who can reach a TensorFlow server "
                "could run code as you. Use Linux, or keep others out with a firewall and set "
                f"{TRUSTED_VARIABLE}={_EVERYONE}."
            )
        entries = dict.fromkeys([*_LOOPBACK, *hosts, *trusted])
        self._networks = {entry: [net] if (net := _as_network(entry)) else [] for entry in entries}
        self._names = [entry for entry, networks in self._networks.items() if not networks]
        self._resolve()

    def wait_for_addresses(self, timeout_secs: float) -> None:
        """Returns once every host name has an address, or at the timeout."""
        deadline = time.monotonic() + timeout_secs
        if self._unresolved:
            logger().warning("Waiting for the address of %s.", ", ".join(self._unresolved))
        while self._unresolved and time.monotonic() < deadline:
            time.sleep(_RETRY_SECS)
            self._resolve()

    @contextlib.contextmanager
    def opening(self, port: int) -> Iterator[int]:
        """Protects the server that the block opens on `port`, from its first packet on.

        Yields the port, which is a free one in place of 0. Until the server's own socket can be
        filtered, one of ours shares the port, is handed every untrusted packet, and drops it.
        """
        with contextlib.ExitStack() as stack:
            if self._can_filter and (sink := _sink(port)):
                port = stack.enter_context(sink).getsockname()[1]
                # The verdict is an index among the port's sockets: ours is 0, the server's 1.
                _attach(sink, _SO_ATTACH_REUSEPORT_CBPF, self._program(verdict=1))
                stack.enter_context(_shared_ports())
            try:
                yield port
            except BaseException:
                self._filter(port)  # A server that fails to join its cluster may still listen.
                raise
            self.protect(port)

    def protect(self, port: int) -> None:
        """Filters this process's sockets on `port`, including connections that are already open."""
        if not self._can_filter:
            logger().warning("This system cannot filter port %d: your firewall must.", port)
            return
        self._filter(port)
        _by_port[port] = self
        logger().info(
            "Port %d admits %s. Name other hosts in %s.",
            port,
            ", ".join(self._networks),
            TRUSTED_VARIABLE,
        )
        if set(self._names) - {"localhost"}:
            threading.Thread(target=self._follow_names, args=(port,), daemon=True).start()

    @staticmethod
    def protects(port: int) -> bool:
        return port in _by_port

    @property
    def _unresolved(self) -> list[str]:
        return [name for name in self._names if not self._networks[name]]

    def _resolve(self) -> None:
        """A name that fails to resolve keeps the addresses that it had."""
        for name in self._names:
            with contextlib.suppress(OSError, UnicodeError):
                found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
                self._networks[name] = [n for *_, at in found if (n := _as_network(str(at[0])))]

    def _follow_names(self, port: int) -> None:
        while True:
            time.sleep(_RETRY_SECS if self._unresolved else _REFRESH_SECS)
            earlier = dict(self._networks)
            self._resolve()
            if _by_port[port] is not self:
                return
            if self._networks != earlier:
                self._filter(port, only_listeners=True)

    def _filter(self, port: int, *, only_listeners: bool = False) -> None:
        program = self._program(verdict=_WHOLE_PACKET)
        for found in _sockets_on(port) if self._can_filter else ():
            if not only_listeners or found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                _attach(found, _SO_ATTACH_FILTER, program)

    def _program(self, verdict: int) -> list[_Instruction]:
        """A filter that returns `verdict` for a packet from a trusted address, and otherwise 0."""
        networks = [network for listed in self._networks.values() for network in listed]
        v4, v6 = (_source_check(version, networks, verdict) for version in (4, 6))
        return [
            (_LOAD_BYTE, 0, 0, _IP_HEADER),
            (_AND, 0, 0, 0xF0),
            (_JUMP_IF_EQUAL, 1, 0, 0x40),  # An IPv6 socket gets IPv4's packets as they are.
            (_JUMP, 0, 0, len(v4)),
            *v4,
            *v6,
        ]


def _as_network(text: str) -> _Network | None:
    """The network or single address that `text` spells. An IPv4-mapped one is IPv4."""
    try:
        network = ipaddress.ip_network(re.sub(r"[][]|%[^/]*", "", text), strict=False)
    except ValueError:
        return None
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        return ipaddress.IPv4Network((mapped, network.prefixlen - 96))
    return network


def _source_check(version: int, networks: Sequence[_Network], verdict: int) -> list[_Instruction]:
    """Compares the source address, 32 bits at a time, with each network of one IP version."""
    words = range(1 if version == 4 else 4)
    program: list[_Instruction] = []
    for word in words:
        offset = _IP_HEADER + _SOURCE_OFFSET[version] + 4 * word
        program += [(_LOAD_WORD, 0, 0, offset), (_STORE_SCRATCH, 0, 0, word)]
    own = [network for network in networks if network.version == version]
    for network in ipaddress.collapse_addresses(own):  # type: ignore[type-var]
        address, mask = (
            struct.unpack(f"!{len(words)}I", part.packed)
            for part in (network.network_address, network.netmask)
        )
        rule: list[_Instruction] = [(_RETURN, 0, 0, verdict)]
        for word in words:  # Built backwards: a word that differs jumps over the rest of the rule.
            masking = [] if mask[word] == _ALL_BITS else [(_AND, 0, 0, mask[word])]
            comparison = (_JUMP_IF_EQUAL, 0, len(rule), address[word])
            rule = [(_LOAD_SCRATCH, 0, 0, word), *masking, comparison, *rule]
        program += rule
    return [*program, (_RETURN, 0, 0, 0)]


def _attach(target: socket.socket, option: int, program: Sequence[_Instruction]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    try:
        target.setsockopt(
            socket.SOL_SOCKET, option, struct.pack("HP", len(program), ctypes.addressof(code))
        )
    except OSError as error:
        if len(program) > 1 and error.errno in (errno.EINVAL, errno.ENOMEM):
            raise UserError(
                "The cluster has more addresses than a socket filter holds. Name their network, "
                f"as in {TRUSTED_VARIABLE}=10.1.0.0/16."
            ) from None
        raise


def _has_socket_filters() -> bool:
    """Reads a filter back, because some sandboxes accept the option and ignore it."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return False
    try:
        with socket.socket() as probe:
            _attach(probe, _SO_ATTACH_FILTER, [(_RETURN, 0, 0, 0)])
            # The length that comes back counts instructions, not bytes.
            return len(probe.getsockopt(socket.SOL_SOCKET, _SO_GET_FILTER, 8)) == 1
    except OSError:
        return False


def _sink(port: int) -> socket.socket | None:
    """A socket that listens as gRPC's will, and drops everything. None if the port is taken."""
    both = socket.has_dualstack_ipv6()
    sink = socket.socket(socket.AF_INET6 if both else socket.AF_INET)
    try:
        if both:
            sink.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        _attach(sink, _SO_ATTACH_FILTER, [(_RETURN, 0, 0, 0)])
        sink.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sink.bind(("", port))
        # Only now, or the port of another running server would seem free.
        sink.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sink.listen()
    except (OSError, OverflowError):  # The server will fail too, with its own message.
        sink.close()
        return None
    return sink


@contextlib.contextmanager
def _shared_ports() -> Iterator[None]:
    """Has TensorFlow open its sockets with `SO_REUSEPORT`."""
    earlier = os.environ.get(_REUSE_PORT)
    os.environ[_REUSE_PORT] = "true"
    try:
        yield
    finally:
        if earlier is None:
            os.environ.pop(_REUSE_PORT, None)
        else:
            os.environ[_REUSE_PORT] = earlier


def _sockets_on(port: int) -> Iterator[socket.socket]:
    """A duplicate of each of this process's TCP sockets whose own port is `port`."""
    for name in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            descriptor = os.dup(int(name))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EBADF):  # It was closed meanwhile.
                continue
            raise
        # With this type, Python leaves the socket's blocking mode alone.
        kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        with socket.socket(type=kind, fileno=descriptor) as found:
            is_ip = found.family in (socket.AF_INET, socket.AF_INET6)
            if is_ip and found.proto == socket.IPPROTO_TCP and found.getsockname()[1] == port:
                yield found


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
