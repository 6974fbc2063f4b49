import contextlib
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from estimator_trainer import MessageError, decode_batch, encode_batch

DTYPES = st.sampled_from(["<f4", ">f4", "f2", "i4", "i8", "u1", "?"])
BATCHES = st.dictionaries(
    st.text(max_size=5), arrays(DTYPES, array_shapes(min_dims=0, min_side=0)), max_size=4
)
GOOD = encode_batch({"x": np.ones((2, 3), np.float32)})


def message(payload=bytes(24), **changes):
    header = json.dumps({"keys": ["x"], "x_dtype": "float32", "x_shape": [2, 3]} | changes).encode()
    return b"ETBATCH\1" + len(header).to_bytes(4, "little") + header + payload


@given(BATCHES)
def test_arrays_come_back_in_the_order_asked_for(batch):
    found = decode_batch(encode_batch(batch), sorted(batch))
    assert list(found) == sorted(batch)
    for key, array in batch.items():
        assert found[key].dtype.name == array.dtype.name and found[key].shape == array.shape
        np.testing.assert_array_equal(found[key], array)


def test_the_documented_layout_is_read():
    assert decode_batch(message(np.arange(6, dtype="<f4").tobytes()), ["x"])["x"][1, 2] == 5


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (b"__import__('os').getcwd()", "not a batch"),
        (pickle.dumps({"x": np.ones(3)}), "not a batch"),
        (message(x_dtype="object"), "type 'object'"),
        (message(x_dtype=["float32"]), "has the type"),
        (message(x_shape="(2,3)"), "impossible shape"),
        (message(x_shape=[-2, -3]), "impossible shape"),
        (message(b"", x_shape=[0, 2**62, 2**62]), "impossible shape"),
        (message(x_shape=[3, 3]), "ends before"),
        (message(x_shape=[1, 3]), "12 bytes beyond"),
        (message(keys=["x", "x"]), "has the keys"),
        (message().replace(b"\1", b"\3", 1), "version 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_the_reason(bad, problem):
    with pytest.raises(MessageError, match=problem):
        decode_batch(bad, ["x"])


def test_every_truncation_is_refused():
    for length in range(len(GOOD)):
        with pytest.raises(MessageError):
            decode_batch(GOOD[:length], ["x"])


@given(st.integers(0, len(GOOD) - 1), st.binary(min_size=1, max_size=3))
def test_damage_gives_a_refusal_or_the_same_shape(place, noise):
    with contextlib.suppress(MessageError):
        found = decode_batch(GOOD[:place] + noise + GOOD[place + len(noise) :], ["x"])
        assert found["x"].nbytes == 24


def test_what_is_oversized_or_no_number_is_refused_at_both_ends():
    for array in np.broadcast_to(np.float32(0), (2**27,)), np.array(["text"]):
        with pytest.raises(MessageError):
            encode_batch({"x": array})
    with pytest.raises(MessageError, match="limit is 256"):
        decode_batch(bytes(257 << 20), ["x"])
