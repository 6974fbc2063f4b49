import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer.inputs import numpy_input_fn, pandas_input_fn


def drain(session, input_fn):
    tensors, batches = input_fn(), []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            batches.append(session.run(tensors))
    return batches


def test_batches_run_across_epochs_and_the_last_is_short(session):
    x = {"n": np.arange(3), "word": np.array(["a", "b", "é"])}
    batches = drain(session, numpy_input_fn(x, np.eye(3), 4, num_epochs=2, shuffle=False))
    assert [features["n"].tolist() for features, _ in batches] == [[0, 1, 2, 0], [1, 2]]
    assert batches[1][0]["word"].tolist() == [b"b", "é".encode()]
    assert batches[1][1].tolist() == [[0, 1, 0], [0, 0, 1]]


def test_a_shuffle_keeps_features_with_their_labels(session):
    ((x, y),) = drain(session, numpy_input_fn(np.arange(99), -np.arange(99), shuffle=True))
    assert x.tolist() != sorted(x) == list(range(99)) and (x == -y).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones(2)}, "shuffle is None"),
        ({"x": {}, "shuffle": False}, "x is empty"),
        ({"x": np.ones(2), "y": np.ones(3), "shuffle": False}, "'x': 2, 'y': 3"),
        ({"x": {"a": np.ones(2)}, "y": {"a": np.ones(2)}, "shuffle": False}, "share the keys"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        numpy_input_fn(**arguments)()


def test_a_data_frame_gives_its_columns(session):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": [1.5, 2.5], "word": ["a", "b"]}, index=[7, 9])
    ((x, y),) = drain(session, pandas_input_fn(frame, frame["n"] * 2, shuffle=False))
    assert (x["word"].tolist(), x["n"].tolist(), y.tolist()) == ([b"a", b"b"], [1.5, 2.5], [3, 5])
    with pytest.raises(ValueError, match="index of y"):
        pandas_input_fn(frame, pandas.Series([1, 2]), shuffle=False)
