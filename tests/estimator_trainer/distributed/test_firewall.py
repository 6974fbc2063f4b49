"""Who may connect to a server. All traffic is on loopback, or between namespaces made here."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import types

import pytest

import estimator_trainer as et

TRUSTED = "ESTIMATOR_TRAINER_TRUSTED_HOSTS"

# The server's namespace has a link to each of the others. Each end has an IPv4 and an IPv6 address.
LINKS = {"listed": 1, "unlisted": 2}


def address(link, end, version):
    return f"10.99.{LINKS[link]}.{end}" if version == 4 else f"fd99:{LINKS[link]}::{end}"


# Runs each line of input as code, and replies with what that leaves in `answer`.
SERVER = """
import json, os, sys
import tensorflow.compat.v1 as tf
import estimator_trainer as et
for line in sys.stdin:
    answer = None
    exec(json.loads(line))
    print(json.dumps(answer), flush=True)
"""

PARAMETER_SERVER = """
import threading
os.environ["TF_CONFIG"] = json.dumps(
    {"cluster": {"ps": ["10.99.1.1:2230"], "chief": ["10.99.1.2:1"]},
     "task": {"type": "ps", "index": 0}})
model = et.Estimator(lambda features: None, sys.argv[1])
del os.environ["TF_CONFIG"]
threading.Thread(target=model.train, args=[None], daemon=True).start()
"""

# Prints, for each [host, port, seconds], whether a connection was made.
KNOCK = """
import concurrent.futures, json, socket, sys, time
def connects(target):
    deadline = time.monotonic() + target[2]
    while time.monotonic() < deadline:
        try:
            socket.create_connection((target[0], target[1]), 0.5).close()
            return True
        except OSError:
            time.sleep(0.1)
    return False
with concurrent.futures.ThreadPoolExecutor(32) as pool:
    print(json.dumps(list(pool.map(connects, json.loads(sys.argv[1])))))
"""

SESSION = """
import sys, tensorflow.compat.v1 as tf
config = tf.ConfigProto(operation_timeout_in_ms=int(sys.argv[2]), device_filters=["/job:ps"])
with tf.Graph().as_default():
    try:
        print(tf.Session(sys.argv[1], config=config).run(tf.constant(6) * 7))
    except (tf.errors.DeadlineExceededError, tf.errors.UnavailableError):
        print("no session")
"""


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True, timeout=30)


@pytest.fixture(scope="module")
def network():
    """Three namespaces that reach nothing else. Gives the command prefix for running in each."""
    names = {role: f"et{os.getpid()}{role}" for role in ("server", *LINKS)}
    with contextlib.ExitStack() as stack:
        try:
            for name in names.values():
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
                ip("-n", name, "link", "set", "lo", "up")
            for link in LINKS:
                peer = ["peer", "name", link, "netns", names[link]]
                ip("-n", names["server"], "link", "add", link, "type", "veth", *peer)
                for end, name in (1, names["server"]), (2, names[link]):
                    ip("-n", name, "addr", "add", f"{address(link, end, 4)}/24", "dev", link)
                    v6 = f"{address(link, end, 6)}/64"
                    ip("-n", name, "addr", "add", v6, "dev", link, "nodad")
                    ip("-n", name, "link", "set", link, "up")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs iproute2, IPv6 and the right to make network namespaces: {error}")
        yield {role: ["ip", "netns", "exec", name] for role, name in names.items()}


@contextlib.contextmanager
def serving(network, folder, launcher):
    """A process in the server's namespace, with a hosts file of its own, that runs what we send."""
    if not shutil.which("mount"):
        pytest.skip("needs the program mount")
    hosts = folder / "hosts"
    hosts.write_text("127.0.0.1 localhost\n10.99.1.2 twice\nfd99:1::2 twice\n")
    # `ip netns exec` has given the process its own mounts.
    mount = ["sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    command = [*network["server"], *mount, sys.executable, *launcher, "-c", SERVER, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=isolated_environment(), **pipes) as process:

        def send(code):
            print(json.dumps(code), file=process.stdin, flush=True)

        def run(code):
            send(code)
            return json.loads(process.stdout.readline())

        try:
            yield types.SimpleNamespace(run=run, send=send, hosts=hosts)
        finally:
            process.kill()


def isolated_environment():
    kept = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return kept | {TRUSTED: ""}


@pytest.fixture(scope="module")
def old_program(network, tmp_path_factory):
    launcher = ["-m", "estimator_trainer.legacy", "--tensorflow=2"]
    with serving(network, tmp_path_factory.mktemp("old"), launcher) as server:
        yield server


def output_in(network, role, program, *arguments):
    command = [*network[role], sys.executable, "-c", program, *arguments]
    options = {"env": isolated_environment(), "text": True, "timeout": 300}
    return subprocess.check_output(command, **options).strip()


def connects(network, link, targets, *, expected):
    """Whether each (IP version, port) takes a connection. One that should has longer to."""
    listed = [[address(link, 1, v), port, 120 if expected else 1] for v, port in targets]
    return json.loads(output_in(network, link, KNOCK, json.dumps(listed)))


def check_admission(network, admitted, refused):
    """The listed host gets to `admitted` and not to `refused`, and the other host to neither."""
    own = [["127.0.0.1", port, 120] for _, port in (*admitted, *refused)]
    assert all(json.loads(output_in(network, "server", KNOCK, json.dumps(own))))
    assert all(connects(network, "listed", admitted, expected=True))
    assert not refused or not any(connects(network, "listed", refused, expected=False))
    assert not any(connects(network, "unlisted", [*admitted, *refused], expected=False))


def test_a_listed_host_gets_a_session_and_an_unlisted_one_does_not(network, tmp_path):
    with serving(network, tmp_path, []) as server:
        server.run(PARAMETER_SERVER)
        assert connects(network, "listed", [(4, 2230)], expected=True) == [True]
        assert output_in(network, "listed", SESSION, "grpc://10.99.1.1:2230", "120000") == "42"
        refusal = output_in(network, "unlisted", SESSION, "grpc://10.99.2.1:2230", "1500")
        assert refusal == "no session"

        # A strategy that is made in eager mode has started its server before we hear of it.
        server.run("""
os.environ["TF_CONFIG"] = json.dumps(
    {"cluster": {"worker": ["127.0.0.1:2231"]}, "task": {"type": "worker", "index": 0}})
strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
et.Estimator(lambda features: None, sys.argv[1], et.RunConfig(train_distribute=strategy))
""")
        check_admission(network, [], [(4, 2231), (6, 2231)])


def test_an_old_programs_servers_admit_each_form_of_listed_host(network, old_program):
    old_program.run("""
def serve(port, peer, kind=tf.train.Server, **options):
    return kind({"ps": [f"localhost:{port}"], "worker": [f"{peer}:1"]}, "ps", **options)
servers = [
    serve(2240, "10.99.1.2"),
    serve(2241, "[fd99:1::2]", tf.distribute.Server),
    serve(2242, "[::ffff:10.99.1.2]", start=False),
    serve(2243, "twice"),
]
servers[2].start()
""")
    admitted = [(4, 2240), (6, 2241), (4, 2242), (4, 2243), (6, 2243)]
    check_admission(network, admitted, [(6, 2240), (4, 2241), (6, 2242)])


def test_an_old_programs_local_servers_serve_only_its_own_machine(network, old_program):
    product, count, *ports = old_program.run("""
import tensorflow as tf2
local = tf.train.Server.create_local_server()
service = tf2.data.experimental.service
dispatcher = service.DispatchServer()
worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1], port=2250))
tf2.profiler.experimental.server.start(2251)
with tf.Graph().as_default():
    data = tf2.data.Dataset.range(3).apply(service.distribute("parallel_epochs", dispatcher.target))
    results = [tf.constant(6) * 7, data.reduce(0, lambda count, _: count + 1)]
    answer = [int(result) for result in tf.Session(local.target).run(results)]
answer += [int(server.target.rpartition(":")[2]) for server in (local, dispatcher)] + [2250, 2251]
""")
    assert (product, count) == (42, 3)
    check_admission(network, [], [(version, port) for version in (4, 6) for port in ports])


def test_a_named_network_is_admitted_too(network, old_program):
    old_program.run(f"""
os.environ["{TRUSTED}"] = "10.99.1.0/24, fd99:1::/64"
translated = tf.train.Server({{"ps": ["localhost:2260"]}})
del os.environ["{TRUSTED}"]
""")
    check_admission(network, [(4, 2260), (6, 2260)], [])


def test_a_host_is_admitted_once_its_name_has_an_address(network, old_program):
    old_program.run('late = tf.train.Server({"ps": ["localhost:2270"], "a": ["late:1"]}, "ps")')
    check_admission(network, [], [(4, 2270)])
    with old_program.hosts.open("a") as hosts:
        hosts.write("10.99.1.2 late\n")
    check_admission(network, [(4, 2270)], [])


def test_a_strategys_server_is_closed_while_it_waits_for_its_workers(network, tmp_path):
    with serving(network, tmp_path, ["-m", "estimator_trainer.legacy", "--tensorflow=2"]) as server:
        server.send("""
os.environ["TF_CONFIG"] = json.dumps(
    {"cluster": {"worker": ["10.99.1.1:2280", "10.99.1.2:1"]},
     "task": {"type": "worker", "index": 0}})
tf.distribute.experimental.MultiWorkerMirroredStrategy()
""")
        check_admission(network, [(4, 2280)], [(6, 2280)])


@pytest.fixture
def loopback_ps(tmp_path, monkeypatch):
    """Makes the estimator of a parameter server whose port is taken, so that it never serves."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster = {"ps": [f"127.0.0.1:{taken.getsockname()[1]}"], "chief": ["127.0.0.1:1"]}
        task = {"type": "ps", "index": 0}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
        yield et.Estimator(lambda features: None, tmp_path)


def test_without_socket_filters_a_server_starts_only_if_everyone_is_trusted(
    loopback_ps, monkeypatch
):
    monkeypatch.setattr(sys, "platform", "darwin")
    for some in "", "127.0.0.0/8", "localhost":
        monkeypatch.setenv(TRUSTED, some)
        with pytest.raises(et.UserError, match=f"no socket filters.*{TRUSTED}=0.0.0.0/0"):
            loopback_ps.train(None)
    monkeypatch.setenv(TRUSTED, "0.0.0.0/0")  # The port is taken, so nothing listens.
    with pytest.raises(et.UserError, match="Use a free port"):
        loopback_ps.train(None)


@pytest.mark.parametrize("entry", ["10.1.0.0/33", "10.1.0", "10.1.*.*", "host:2222", "*"])
def test_a_malformed_trusted_host_is_refused(loopback_ps, monkeypatch, entry):
    monkeypatch.setenv(TRUSTED, entry)
    with pytest.raises(et.UserError, match=f"{TRUSTED} has"):
        loopback_ps.train(None)
