import os
import signal
import socket
import threading
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et

redis = pytest.importorskip("redis", reason="needs the extra redis")


@pytest.fixture
def queue(redis_port, request):
    with et.RedisQueue("127.0.0.1", redis_port, request.node.name, timeout_secs=0.3) as opened:
        yield opened


def read(message):
    return et.decode_batch(message, ["x"])


def test_batches_come_out_as_they_went_in(queue):
    for value in 1, 2:
        queue.put({"x": np.full((2, 3), value, np.int16)}, capacity=2)
    with pytest.raises(et.QueueTimeout, match="stayed full"):
        queue.put({"x": np.zeros(1)}, capacity=2)
    assert [queue.get(read)["x"].tolist() for _ in range(2)] == [[[v] * 3] * 2 for v in (1, 2)]


def test_an_empty_queue_waits_and_then_times_out(queue):
    threading.Timer(0.05, queue.put, [{"x": np.ones(1)}], {"capacity": 1}).start()
    assert queue.get(read)["x"] == 1
    started = time.monotonic()
    with pytest.raises(et.QueueTimeout, match=r"stayed empty for 0.3 s"):
        queue.get(read)
    assert time.monotonic() - started >= 0.3


def test_training_passes_over_bad_messages_and_saves_when_the_queue_dries_up(
    queue, redis_port, request, counter, tmp_path, caplog
):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    good = et.encode_batch({"x": np.ones(2)})
    others = np.ones(3), np.float32([1, np.nan]), np.float64([1, 1e300])
    bad = [code, good[:-1], *(et.encode_batch({"x": x}) for x in others)]
    with redis.Redis("127.0.0.1", redis_port) as client:
        client.lpush(request.node.name, good, *bad, good)
    input_fn = et.QueueInput(queue, {"x": tf.TensorSpec([2])})
    et.Estimator(
        lambda features, mode: counter.model_fn(features["x"], mode), counter.folder
    ).train(input_fn)
    assert counter.steps() == [0, 2] and not (tmp_path / "ran").exists()
    assert caplog.text.count("Refused a message") == len(bad)
    with pytest.raises(et.QueueTimeout):
        input_fn.raise_if_failed()


def test_training_takes_no_more_batches_than_it_uses(queue, counter):
    for _ in range(5):
        queue.put({"x": np.ones(2)}, capacity=5)
    estimator = et.Estimator(
        lambda features, mode: counter.model_fn(features["x"], mode), counter.folder
    )
    estimator.train(et.QueueInput(queue, {"x": tf.TensorSpec([2])}), max_steps=3)
    assert len(queue) == 2


def test_a_missing_host_or_server_is_named():
    with pytest.raises(et.UserError, match="no default"):
        et.RedisQueue("")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        with pytest.raises(et.UserError, match=f"127.0.0.1:{port}"):
            et.RedisQueue("127.0.0.1", port)


def test_an_interrupt_ends_the_wait_for_a_batch_and_saves(redis_port, counter, at_step):
    estimator = et.Estimator(
        lambda features, mode: counter.model_fn(features["x"], mode), counter.folder
    )
    interrupt = at_step(1, threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start)
    with et.RedisQueue("127.0.0.1", redis_port, "waiting", timeout_secs=600) as queue:
        queue.put({"x": np.ones(2)}, capacity=1)
        with pytest.raises(KeyboardInterrupt):
            estimator.train(et.QueueInput(queue, {"x": tf.TensorSpec([2])}), [interrupt])
    assert counter.steps() == [0, 1]
