import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from estimator_trainer import UserError
from estimator_trainer.data.examples import Example, ExampleFiles, serialize_example
from estimator_trainer.data.order import Order


@given(arrays(np.float32, st.integers(0, 200), elements=st.floats(width=32, allow_nan=False)))
def test_floats_are_those_that_tensorflow_parses(values):
    data = serialize_example({"x": values})
    theirs = tf.io.parse_single_example(data, {"x": tf.io.VarLenFeature(tf.float32)})["x"].values
    np.testing.assert_array_equal(Example("r", data).floats("x"), theirs)
    np.testing.assert_array_equal(theirs, values)


def test_a_missing_or_mistyped_feature_is_named():
    example = Example("r", serialize_example({"x": 1}))
    with pytest.raises(UserError, match=r"r has no feature 'y'. It has 'x'"):
        example.floats("y")
    with pytest.raises(UserError, match="int64_list, not a float_list"):
        example.floats("x")


def test_tensorflows_files_read_as_one_sequence(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path, numbers in zip(paths, ([0, 1], [2]), strict=True):
        with tf.io.TFRecordWriter(str(path)) as writer:
            for number in numbers:
                writer.write(serialize_example({"n": number}))
    records = ExampleFiles(paths)
    assert [records[index].integers("n") for index in (2, 0, 1)] == [[2], [0], [1]]


@given(st.integers(1, 30), st.integers(-5, 2**70))
def test_each_epoch_visits_everything_once(count, seed):
    order = Order(count, seed=seed)
    for epoch in range(3):
        assert sorted(order[epoch * count + place] for place in range(count)) == [*range(count)]
