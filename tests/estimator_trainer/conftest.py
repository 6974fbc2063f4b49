import gc
import shutil
import socket
import subprocess
import types

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


@pytest.fixture(scope="session", autouse=True)
def imports_frozen():
    """Spares each garbage collection the million objects of TensorFlow's import, as commands do."""
    gc.freeze()


def counter_fn(features, mode):
    """A weight that rises by one each step and is also the loss, so every figure is foreseeable."""
    weight = tf.get_variable("weight", initializer=0.0)
    loss = weight + 0 * tf.reduce_sum(features)
    with tf.control_dependencies([loss]):
        train_op = tf.group(weight.assign_add(1.0), tf.train.get_global_step().assign_add(1))
    return et.EstimatorSpec(mode, {"sum": features + weight, "echo": features}, loss, train_op)


@pytest.fixture
def counter(tmp_path):
    """Makes estimators of `counter_fn` on one folder, with the given RunConfig settings."""

    def make(**settings):
        config = et.RunConfig(**{"checkpoint_save_graph_def": False, **settings})
        return et.Estimator(counter_fn, tmp_path / "run", config)

    return types.SimpleNamespace(
        make=make,
        model_fn=counter_fn,
        folder=tmp_path / "run",
        endless=lambda: tf.data.Dataset.from_tensors([1.0]).repeat(),
        finite=lambda: tf.data.Dataset.from_tensor_slices(np.float32([1, 2, 3])).batch(2),
        steps=lambda: sorted(int(p.stem[11:]) for p in (tmp_path / "run").glob("*.index")),
    )


@pytest.fixture
def at_step():
    """Makes a hook that calls a function after the n-th step of its session."""

    class AtStep(et.SessionRunHook):
        def __init__(self, step, action):
            self.left, self.action = step, action

        def after_run(self, run_context, run_values):
            self.left -= 1
            if self.left == 0:
                self.action()

    return AtStep


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as opened:
        tf.set_random_seed(0)
        yield opened


@pytest.fixture(scope="session")
def redis_port():
    """The port of a Redis server of our own, on loopback."""
    pytest.importorskip("redis", reason="needs the extra redis")
    if not shutil.which("redis-server"):
        pytest.skip("needs the program redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready to accept" in line.lower() for line in server.stdout)
            yield port
        finally:
            server.kill()
