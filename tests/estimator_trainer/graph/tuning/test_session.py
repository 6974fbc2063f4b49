import collections
import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

from estimator_trainer.graph.tuning.session import TunedSession

Pair = collections.namedtuple("Pair", "first second")
STEPS = 30  # Enough for a trial of both schedules.


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def test_each_step_runs_once_and_keeps_its_place_in_every_stream(graph):
    graph.seed = 1
    count = tf.Variable(0)
    queue = tf.FIFOQueue(STEPS, tf.int32)
    fill = queue.enqueue_many([np.arange(STEPS, dtype=np.int32)])
    item = tf.data.make_one_shot_iterator(tf.data.Dataset.range(STEPS).map(lambda i: 2 * i))
    fetches = [count.assign_add(1), queue.dequeue(), item.get_next(), tf.random_uniform([])]
    results = []
    for kind in tf.Session, TunedSession:
        with kind() as session:
            session.run([count.initializer, fill])
            results.append([session.run(fetches) for _ in range(STEPS)])
            with pytest.raises(tf.errors.OutOfRangeError):
                session.run(fetches[2])
    assert results[1] == results[0]
    assert results[1][-1][:3] == [STEPS, STEPS - 1, 2 * STEPS - 2]


@pytest.mark.parametrize("is_in_function", [False, True])
def test_a_callable_runs_each_step_once_and_keeps_its_random_stream(is_in_function):
    def draw():
        return tf.random_uniform([], seed=1)

    count = tf.Variable(0)
    function = tf.function(draw, experimental_attributes={"_noinline": True})
    number = function() if is_in_function else draw()
    options = config_pb2.CallableOptions(fetch=[count.assign_add(1).value().name, number.name])
    results = []
    for kind in tf.Session, TunedSession:
        with kind() as session:
            session.run(count.initializer)
            step = session._make_callable_from_options(options)
            results.append([step() for _ in range(STEPS)])
    assert results[1] == results[0]


def test_the_graph_may_grow_between_steps_and_is_never_changed(graph):
    weights = tf.Variable(np.full((128, 128), 0.01, np.float32))
    start = tf.ones([2, 128], name="later/start")
    product = tf.while_loop(
        lambda i, _: i < 2, lambda i, x: (i + 1, tf.matmul(x, weights)), (0, start)
    )[1]
    with TunedSession() as session:
        session.run(weights.initializer)
        with tf.control_dependencies([product]):
            doubled = tf.function(lambda x: 2 * x)(product)
        tf.constant(0, name="later")
        before = graph.as_graph_def()
        np.testing.assert_allclose(session.run(doubled), 2 * 1.28**2, rtol=1e-5)
        assert session.graph is graph
        assert session.graph_def == before


def test_repeated_steps_give_the_structures_and_types_of_a_plain_session():
    x = tf.placeholder(tf.float32, [None], name="x")
    text = tf.placeholder(tf.string, [])
    variable = tf.Variable(3)
    sparse = tf.SparseTensor([[0]], x[:1], [2])
    nested = {"b": Pair(x * 2, [variable, tf.no_op(), "x:0"]), "a": (tf.identity(text), x[0])}
    with tf.Session() as plain, TunedSession() as tuned:
        for session in plain, tuned:
            session.run(variable.initializer)
        for fetches in nested, nested["a"], nested["b"][1][:2], sparse, []:
            for values in [1, 2], np.array([3.5]), (4,):
                feeds = {"x:0": values, text: "é"}
                assert repr(tuned.run(fetches, feeds)) == repr(plain.run(fetches, feeds))


@pytest.mark.parametrize("wrong", [[[1, 2]], [1], "word", 2**40, [1, 0]])
def test_a_bad_feed_raises_the_usual_error_after_good_steps(wrong):
    x = tf.placeholder(tf.int32, [2])
    y = 1 // x
    errors = []
    for kind in tf.Session, TunedSession:
        with kind() as session:
            for _ in range(STEPS):
                session.run(y, {x: [1, 1]})
            with pytest.raises((ValueError, TypeError, tf.errors.OpError)) as caught:
                session.run(y, {x: wrong})
            errors.append((caught.type, getattr(caught.value, "op", None) or str(caught.value)))
    assert errors[1] == errors[0]


def test_denormals_are_zero_in_every_step_and_not_in_the_program():
    x = tf.placeholder(tf.float32)
    tiny = x * 1e-30
    with TunedSession() as session:
        assert {float(session.run(tiny, {x: 1e-10})) for _ in range(STEPS)} == {0}
    assert np.float32(1e-10) * np.float32(1e-30) > 0


def test_python_in_a_graph_never_runs_in_the_calling_thread():
    thread = tf.py_func(lambda: np.uint64(threading.get_ident()), [], tf.uint64)
    with TunedSession() as session:
        assert threading.get_ident() not in {session.run(thread) for _ in range(STEPS)}


@pytest.mark.parametrize("way", ["run", "callable", "options", "partial", "grown"])
def test_a_finalized_graph_keeps_its_state_from_small_steps_to_a_large_one(graph, way):
    total = tf.Variable(1, name="total")
    limit = tf.placeholder(tf.int32, [])
    large = tf.while_loop(lambda x: x < limit, lambda x: 2 * x, [total.assign_add(2)])
    for _ in range(30):
        large += 1
    graph.finalize()
    with TunedSession() as session:
        session.run(total.initializer)
        assert session.run(total) == 1
        if way == "callable":
            result = session.make_callable(large, [limit])(10)
        elif way == "options":
            options = config_pb2.CallableOptions(feed=[limit.name], fetch=[large.name])
            [result] = session._make_callable_from_options(options)(np.array(10, np.int32))
        elif way == "partial":
            result = session.partial_run(
                session.partial_run_setup(large, limit), large, {limit: 10}
            )
        else:
            if way == "grown":
                graph._unsafe_unfinalize()
                large = tf.identity(large)
            result = session.run(large, {limit: 10})
        assert (result, session.run(total)) == (42, 3)


def test_a_graph_that_was_edited_into_an_inconsistent_one_still_runs(graph):
    x = tf.placeholder(tf.float32, [2])
    y = x + tf.placeholder_with_default([1.0, 1.0], [2], name="other")
    x.op._set_attr("shape", tf.AttrValue(shape=tf.TensorShape([3]).as_proto()))
    other = tf.constant(5)
    graph.finalize()
    with TunedSession() as session:
        assert session.run(other) == 5
        assert [list(session.run(y, {x: [1, 2]})) for _ in range(2)] == [[2, 3]] * 2


def test_onednn_stays_off_for_a_user_who_switched_it_off(monkeypatch):
    x = tf.placeholder(tf.float32, [128, 128])
    metadata = tf.RunMetadata()
    product = tf.matmul(x, x)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    kinds = []
    for kind in tf.Session, TunedSession:
        with kind() as session:
            options = tf.RunOptions(output_partition_graphs=True)
            session.run(product, {x: np.ones((128, 128))}, options, metadata)
            kinds.append({node.op for node in metadata.partition_graphs[0].node})
    assert kinds[1] == kinds[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.conv2d(x, np.ones((3, 3, 16, 16), np.float32), 1, "SAME"),
        lambda x: tf.nn.max_pool(x, 2, 2, "SAME"),
        lambda x: tf.gradients(tf.sin(x[:, 1:]), x)[0],
    ],
)
def test_feeding_an_inner_tensor_cuts_off_what_computes_it(function):
    count = tf.Variable(0.0)
    image = count.assign_add(1) * tf.placeholder(tf.float32, [None, 12, 12, 16])
    output, feeds = function(image), {image: np.ones((2, 12, 12, 16))}
    with tf.Session() as plain, TunedSession() as tuned:
        tuned.run(count.initializer)
        np.testing.assert_allclose(tuned.run(output, feeds), plain.run(output, feeds), 1e-5)
        assert tuned.run(count) == 0


def test_a_wrong_shape_is_an_invalid_argument_and_not_a_reason_to_retry():
    x = tf.placeholder(tf.float32, [None, 12, 12, 16])
    y = tf.nn.conv2d_transpose(x, tf.ones([3, 3, 16, 16]), [4, 24, 24, 16], 2)
    with TunedSession() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(y, {x: np.ones((3, 12, 12, 16))})
