"""A tuned session against a plain one, which is TensorFlow's own answer."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer.graph.tuning.session import TunedSession

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="We add oneDNN only on x86.")


def kernels_run(session, fetches, feeds):
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), metadata)
    labels = [n.timeline_label for d in metadata.step_stats.dev_stats for n in d.node_stats]
    return {label.split(" = ")[1].split("(")[0] for label in labels if " = " in label}


def compare(function, *shapes, batches=(3,)):
    """Checks the outputs and the gradients, and returns the kernels that the last batch ran."""
    random = np.random.default_rng(0)
    with tf.Graph().as_default():
        inputs = [tf.placeholder(tf.float32, shape) for shape in shapes]
        output = function(*inputs)
        fetches = [output, *tf.gradients(tf.sin(output), inputs)]
        with tf.Session() as plain, TunedSession() as tuned:
            for batch in batches:
                feeds = {
                    x: 0.3 * random.normal(size=[batch if n is None else n for n in shape])
                    for x, shape in zip(inputs, shapes, strict=True)
                }
                results = tuned.run(fetches, feeds), plain.run(fetches, feeds)
                for ours, theirs in zip(*results, strict=True):
                    scale = np.abs(theirs).max(initial=0)
                    np.testing.assert_allclose(ours, theirs, atol=2e-5 * scale, strict=True)
            return kernels_run(tuned, fetches, feeds)


@pytest.mark.parametrize(
    ("image", "kernel", "stride", "padding"),
    [
        ([None, 12, 11, 16], [3, 3, 16, 20], 1, "SAME"),
        ([None, 15, 12, 8], [4, 5, 8, 8], 2, "SAME"),
        ([None, 6, 45, 8], [2, 17, 8, 8], 2, "SAME"),
        ([None, 12, 12, 3], [5, 5, 3, 16], 3, "VALID"),
    ],
)
def test_convolutions_keep_their_numbers_at_any_batch_size(image, kernel, stride, padding):
    compare(lambda x, w: tf.nn.conv2d(x, w, stride, padding), image, kernel, batches=(3, 1, 0))


@pytest.mark.parametrize("multiplier", [1, 2])
def test_depthwise_convolutions_keep_their_numbers(multiplier):
    compare(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        [None, 12, 11, 16],
        [3, 3, 16, multiplier],
        batches=(3, 1),
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.max_pool(x, 3, 2, "SAME"),
        lambda x: tf.nn.max_pool(tf.floor(3 * x) + (x - tf.stop_gradient(x)), 2, 2, "VALID"),
        lambda x: tf.nn.avg_pool(x, 3, 2, "SAME"),
        lambda x: tf.nn.fused_batch_norm(x, np.full(16, 2, "f"), np.ones(16, "f"))[0],
        lambda x: tf.nn.lrn(x, 2, 1.5, 0.7, 0.75),
        lambda x: tf.transpose(x, [0, 3, 1, 2]),
        lambda x: tf.matmul(x, x[:, :1], transpose_b=True),
        lambda x: tf.matmul(*[tf.reshape(x, [-1, 16 * 11])] * 2, transpose_a=True),
    ],
    ids=["max", "ties", "mean", "batch_norm", "lrn", "transpose", "batch_matmul", "matmul"],
)
def test_other_ops_keep_their_numbers(function):
    compare(function, [None, 12, 11, 16], batches=(3, 1, 0))


@pytest.mark.parametrize("shape", [[None, None], [None, 200], [3, None, 200], [None, 90, 100]])
def test_products_of_empty_tensors_are_zero(shape):
    compare(lambda x: tf.matmul(x, tf.linalg.matrix_transpose(x)), shape, batches=(0,))


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_cross_entropy_keeps_its_numbers_and_its_error_for_a_wrong_label(dtype):
    def loss(logits, first=0):
        labels = first + 7 * tf.cast(tf.range(tf.shape(logits)[0]), dtype)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=9 * logits + 99)

    assert "Exp" in compare(loss, [None, 500], batches=(0, 5))
    with tf.Graph().as_default(), TunedSession() as session:
        wrong = loss(tf.random_normal([20, 500]), first=400)
        with pytest.raises(tf.errors.InvalidArgumentError, match="label value of 533"):
            session.run(wrong)


def test_ops_work_on_tensors_of_unknown_rank():
    def network(image, kernel):
        image = tf.placeholder_with_default(image, None)
        pooled = tf.nn.max_pool2d(tf.nn.conv2d(image, kernel, 1, "SAME"), 2, 2, "SAME")
        return tf.nn.lrn(tf.placeholder_with_default(pooled, None))[:, 1:]

    compare(network, [None, 12, 12, 16], [3, 3, 16, 16])


def test_the_gradient_of_any_slice_is_a_padding_with_the_same_numbers():
    random = np.random.default_rng(1)

    def item():
        start, stop = (random.choice([None, *range(-12, 13)]) for _ in range(2))
        return [slice(start, stop), slice(start, None), int(random.integers(-9, 9))][
            random.integers(3)
        ]

    def slices(x):
        parts = []
        for _ in range(30):
            items = [item() for _ in range(random.integers(1, 3))]
            for extra in random.choice(np.array([None, ...]), random.integers(3), replace=False):
                items.insert(random.integers(len(items) + 1), extra)
            parts.append(tf.reshape(x[tuple(items)], [-1]))
        return tf.concat(parts, 0)

    kernels = compare(slices, [None] * 4, batches=(9,))
    assert "Pad" in kernels
    assert "StridedSliceGrad" not in kernels


@pytest.mark.parametrize("use", [tf.disable_control_flow_v2, tf.enable_control_flow_v2])
def test_convolutions_work_in_a_loop_and_in_a_branch(use):
    def repeated(image, kernel):
        def step(i, x):
            return i + 1, tf.cond(i > 0, lambda: tf.nn.conv2d(x, kernel, 1, "SAME"), lambda: 2 * x)

        return tf.while_loop(lambda i, _: i < 3, step, (0, image))[1] / 10

    was_v2 = tf.control_flow_v2_enabled()
    use()
    try:
        compare(repeated, [None, 9, 9, 8], [3, 3, 8, 8], batches=(2, 1))
    finally:
        (tf.enable_control_flow_v2 if was_v2 else tf.disable_control_flow_v2)()


@on_x86
@pytest.mark.skipif("TF_ENABLE_ONEDNN_OPTS" in os.environ, reason="That is respected.")
def test_a_usual_convolution_goes_to_onednn():
    shapes = [None, 12, 12, 16], [3, 3, 16, 16]
    kernels = compare(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), *shapes)
    assert "_MklNativeConv2DBackpropFilter" in kernels


_LONG_KERNELS = """
import numpy as np
import tensorflow as tf
from tensorflow.python.client.session import BaseSession

random = np.random.default_rng(0)
image = tf.placeholder(tf.float32, [None, 5, None, 8])
kernels = [tf.constant(random.random([3, width, 8, 8], "f")) for width in (3, 39)]
outputs = [tf.nn.conv2d(image, kernel, 2, "SAME") for kernel in kernels]
fetches = [*outputs, *tf.gradients(outputs, [image, *kernels])]
for batch in 1, 2:
    feeds = {image: random.random([batch, 5, 60 + batch, 8])}
    expected = BaseSession().run(fetches, feeds)
    with tf.Session() as session:
        session.run(kernels)  # The first step measures.
        print("start", flush=True)
        results = session.run(fetches, feeds)
        print("stop", flush=True)
    for ours, theirs in zip(results, expected):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
"""


@pytest.mark.slow
@on_x86
def test_an_old_program_never_runs_onednns_reference_code(tmp_path):
    program = f"import estimator_trainer.legacy as legacy; legacy.install()\n{_LONG_KERNELS}"
    settings = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "1"}
    environment = os.environ | settings | {"ESTIMATOR_TRAINER_CACHE": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    tuned = "".join(part.split("stop\n")[0] for part in result.stdout.split("start\n")[1:])
    assert ",convolution," in tuned
    assert ",convolution,ref" not in tuned
    assert list(tmp_path.glob("kernels-v1/*"))
