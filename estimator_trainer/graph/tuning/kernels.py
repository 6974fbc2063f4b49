"""Which float32 ops have a faster equivalent on the CPU, and what it is.

TensorFlow has two sets of kernels, Eigen's and oneDNN's, and one switch for the whole process.
Neither set wins everywhere, so we choose for each op, however that switch stands.
"""

import contextlib
import functools
import math
import os
import platform
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import op_def_registry
from tensorflow.python.util import _pywrap_util_port

from estimator_trainer.graph.tuning.memory import remembered

__all__ = ["ONEDNN_LABEL", "Compute", "replacement"]

ONEDNN_LABEL = b"MklNameChangeOp"
"""The value of the attribute `_kernel` under which oneDNN's kernels are registered."""

Compute = Callable[..., Any]
"""Builds an op's output, or a list of its outputs, from its inputs."""
Replacement = str | Compute | None
"""The oneDNN op that takes the same inputs and attributes, or how to compute the op."""

_ONEDNN_OPS = {
    "MatMul": "_MklMatMul",
    "BatchMatMul": "_MklBatchMatMul",
    "BatchMatMulV2": "_MklBatchMatMulV2",
    "Transpose": "_MklTranspose",
}
# What counts as large, in elements, with `_UNKNOWN_SIZE` for each dimension that is not known yet.
_LARGE, _UNKNOWN_SIZE = 8192, 128


def replacement(op: tf.Operation, node: tf.NodeDef) -> Replacement:
    """What computes the same as `op` in less time, or None. `node` is its `node_def`."""
    choose = _CHOOSERS.get(node.op)
    if not choose or "T" not in node.attr or node.attr["T"].type != tf.float32.as_datatype_enum:
        return None
    if any(name == "_kernel" or name.lower().startswith("_xla") for name in node.attr):
        return None  # The program has chosen.
    if "data_format" in node.attr and node.attr["data_format"].s != b"NHWC":
        return None
    try:
        return choose(op)
    except (ValueError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
        return None  # An op that cannot be timed gives its own error, if it is ever run.


def _onednn_is_on() -> bool:
    """If so, TensorFlow gives it every op that it has a kernel for."""
    return _pywrap_util_port.IsMklEnabled()


def _may_add_onednn() -> bool:
    return (
        not _onednn_is_on()
        and platform.machine() in ("x86_64", "AMD64")
        and op_def_registry.get("_MklMatMul") is not None
        and "TF_ENABLE_ONEDNN_OPTS" not in os.environ
    )


def _is_large(tensor: tf.Tensor) -> bool:
    sizes = tensor.shape.as_list() if tensor.shape.rank is not None else []
    return math.prod(_UNKNOWN_SIZE if size is None else size for size in sizes) >= _LARGE


def _raw_op(kind: str, inputs: Sequence[Any], **attrs: Any) -> list[tf.Tensor]:
    """The outputs of a float32 op, which may be one that `tf.raw_ops` lacks."""
    values = {"T": tf.AttrValue(type=tf.float32.as_datatype_enum)}
    if "BatchNorm" in kind:
        values["U"] = values["T"]
    if kind.startswith("_Mkl"):
        values["_kernel"] = tf.AttrValue(s=ONEDNN_LABEL)
    for name, value in attrs.items():
        if isinstance(value, Sequence) and not isinstance(value, bytes):
            values[name] = tf.AttrValue(list=tf.AttrValue.ListValue(i=value))
        else:
            values[name] = tf.AttrValue(**{{bytes: "s", bool: "b", float: "f"}[type(value)]: value})
    tensors = [tf.convert_to_tensor(tensor) for tensor in inputs]
    graph = tf.get_default_graph()
    return graph._create_op_internal(kind, tensors, name=kind.lstrip("_"), attrs=values).outputs


def _wants_onednn(op: tf.Operation) -> bool:
    return _may_add_onednn() and any(map(_is_large, [*op.inputs, op.outputs[0]]))


def _guarded(
    op: tf.Operation, onednn: Compute, eigen: Compute, least: Sequence[int] = (1, 1, 1, 1)
) -> Compute:
    """oneDNN for images of at least the shape `least`, and Eigen for others, chosen at each step.

    On empty tensors, oneDNN's ops give wrong shapes or end the process.
    """
    is_gradient = op.type.endswith(("BackpropInput", "BackpropFilter", "PoolGrad"))
    # The gradient that arrives is empty whenever the op's input or its result is.
    image, least = (2, (1, 1, 1, 1)) if is_gradient else (0, least)
    if (shape := op.inputs[image].shape).is_fully_defined():
        return onednn if np.all(np.array(shape.as_list()) >= least) else eigen

    def is_fit(*inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.shape(inputs[image]) >= least)

    return _either(is_fit, onednn, eigen)


def _either(condition: Compute, if_true: Compute, if_false: Compute) -> Compute:
    def compute(*inputs: tf.Tensor) -> list[tf.Tensor]:
        holds = condition(*inputs)
        false, true = zip(*(tf.raw_ops.Switch(data=x, pred=holds) for x in inputs), strict=True)
        pairs = zip(tf.nest.flatten(if_false(*false)), tf.nest.flatten(if_true(*true)), strict=True)
        return [tf.raw_ops.Merge(inputs=pair).output for pair in pairs]

    return compute


# Convolutions.


class _Convolution(NamedTuple):
    """A convolution or one of its gradients.

    Attributes:
        kind: The op's type.
        image: The input's shape, in which all but the channels may be None.
        kernel: The filter's shape.
    """

    kind: str
    image: tuple[Any, ...]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    padding: bytes

    @property
    def is_depthwise(self) -> bool:
        return self.kind.startswith("Depthwise")

    @property
    def gradient(self) -> str:
        """`Input` or `Filter`, or nothing for the convolution itself."""
        return self.kind.partition("Backprop")[2]

    def by_onednn(self, *inputs: Any) -> tf.Tensor:
        kind = f"_MklNative{self.kind}"
        return _raw_op(kind, inputs, strides=self.strides, padding=self.padding)[0]

    def by_eigen(self, *inputs: Any) -> tf.Tensor:
        """While oneDNN is on, this takes a form that TensorFlow does not give to oneDNN."""
        if not _onednn_is_on() or self.kind == "DepthwiseConv2dNative":
            return _raw_op(self.kind, inputs, strides=self.strides, padding=self.padding)[0]
        if not self.gradient:
            # The op for any number of dimensions.
            return _raw_op("Conv", inputs, strides=self.strides, padding=self.padding)[0]
        image, kernel, output = inputs
        explicit = functools.partial(
            _raw_op, self.kind, strides=self.strides, padding=b"EXPLICIT", explicit_paddings=[0] * 8
        )
        if self.gradient == "Filter":
            padded = tf.pad(image, self._paddings(tf.shape(image)))
            return explicit([padded, kernel, output])[0]
        paddings = self._paddings(image)
        padded = explicit([image + tf.reduce_sum(paddings, 1), kernel, output])[0]
        return tf.slice(padded, paddings[:, 0], image)

    def _paddings(self, shape: Any) -> tf.Tensor:
        if self.padding == b"VALID":
            return tf.zeros([4, 2], tf.int32)
        last_start = (tf.convert_to_tensor(shape) - 1) % self.strides + 1
        total = tf.maximum([1, *self.kernel[:2], 1] - last_start, 0)
        return tf.stack([total // 2, total - total // 2], 1)


def _convolution(op: tf.Operation) -> Replacement:
    if not (_onednn_is_on() or _wants_onednn(op)) or not (convolution := _described(op)):
        return None
    if not (_onednn_is_on() or _onednn_gains(convolution)):
        return None
    if _onednn_is_slow(_small_like(convolution)):
        return convolution.by_eigen if _onednn_is_on() else None
    may_be_single = op.type == "Conv2D" and convolution.image[0] in (1, None)
    least_batch = 2 if may_be_single and _single_images_are_slow() else 1
    if _onednn_is_on() and least_batch == 1:
        return None  # TensorFlow will also fuse it with the ops that follow.
    window = convolution.kernel[:2] if convolution.padding == b"VALID" else (1, 1)
    return _guarded(op, convolution.by_onednn, convolution.by_eigen, (least_batch, *window, 1))


def _described(op: tf.Operation) -> _Convolution | None:
    """None for the forms that we leave to TensorFlow: dilated, grouped or explicitly padded."""
    gradient = op.type.partition("Backprop")[2]
    image = (op.outputs if gradient == "Input" else op.inputs)[0].shape
    kernel = (op.outputs[0] if gradient == "Filter" else op.inputs[1]).shape
    if not kernel.is_fully_defined() or set(op.get_attr("dilations")) != {1}:
        return None
    sizes = image.as_list() if image.rank == 4 else [None] * 4
    channels = kernel.as_list()[2]
    if sizes[3] not in (None, channels) or op.get_attr("padding") == b"EXPLICIT":
        return None
    if 0 in sizes or not kernel.num_elements():
        return None
    if gradient == "Input" and op.inputs[0].shape != [4]:
        return None
    strides, padding = tuple(op.get_attr("strides")), op.get_attr("padding")
    return _Convolution(op.type, (*sizes[:3], channels), tuple(kernel.as_list()), strides, padding)


def _onednn_gains(convolution: _Convolution) -> bool:
    """False where Eigen's kernel is one large matrix product, and oneDNN's adds reordering."""
    _, height, width, channels = convolution.image
    is_strided = max(convolution.strides) > 1
    if convolution.is_depthwise:
        return True
    if width == 1 or (is_strided and convolution.kernel[:2] == (1, 1)):
        return False
    if convolution.kernel[1] == width and convolution.padding == b"VALID":
        return False
    if convolution.gradient == "Input":
        return channels >= 8
    return height != 1 and (height or _UNKNOWN_SIZE) * (width or _UNKNOWN_SIZE) > 64


def _small_like(convolution: _Convolution) -> _Convolution:
    """A convolution that is quick to time, and that oneDNN treats in the same way."""

    def fewer(channels: int) -> int:
        return min(channels, 16 + channels % 16)

    height, width, inputs, outputs = convolution.kernel
    sizes = [
        min(size or math.inf, kernel + 8 * stride + (size or 0) % stride)
        for size, kernel, stride in zip(
            convolution.image[1:3], (height, width), convolution.strides[1:3], strict=True
        )
    ]
    kernel = (height, width, fewer(inputs), fewer(outputs))
    positions = math.prod(sizes) / math.prod(convolution.strides)
    batch = max(2, min(256, round(2e5 / (positions * math.prod(kernel)))))
    return convolution._replace(image=(batch, *sizes, fewer(inputs)), kernel=kernel)


def _single_images_are_slow() -> bool:
    """For a batch of one, TensorFlow asks oneDNN for a layout that it may have no kernel for."""
    return _onednn_is_slow(
        _Convolution("Conv2D", (1, 12, 12, 16), (3, 3, 16, 16), (1,) * 4, b"SAME")
    )


@remembered
def _onednn_is_slow(convolution: _Convolution) -> bool:
    """Whether oneDNN falls back on its reference code, which is some hundred times slower.

    Which shapes it has real kernels for depends on the processor, so we time it. The gap is so
    wide that the answer is the same every time.
    """
    with tf.Graph().as_default():
        image, kernel = (np.ones(s, np.float32) for s in (convolution.image, convolution.kernel))
        forward = tf.nn.depthwise_conv2d_native if convolution.is_depthwise else tf.nn.conv2d
        output = tf.ones(forward(image, kernel, convolution.strides, convolution.padding).shape)
        inputs = {
            "": (image, kernel),
            "Input": (tf.constant(image.shape), kernel, output),
            "Filter": (image, kernel.shape, output),
        }[convolution.gradient]
        eigen, onednn = convolution.by_eigen(*inputs).op, convolution.by_onednn(*inputs).op
        config = tf.ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        # Under the launcher, a tf.Session would be a tuned one.
        with contextlib.closing(BaseSession(config=config)) as session:
            limit = 1e-3 + 6 * min(_secs(session, eigen) for _ in range(3))
            return all(_secs(session, onednn) > limit for _ in range(5))


def _secs(session: BaseSession, op: tf.Operation) -> float:
    """Other processes lengthen the wall time, and this one's other threads the CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    session.run(op)
    return min(time.perf_counter() - wall, time.process_time() - cpu)


# Pooling, normalisation, losses and slicing.


def _pooling(op: tf.Operation) -> Replacement:
    attrs = {name: op.get_attr(name) for name in ("ksize", "strides", "padding")}
    is_spatial = {*attrs["ksize"][::3], *attrs["strides"][::3]} == {1}
    if not is_spatial or attrs["padding"] == b"EXPLICIT" or not _wants_onednn(op):
        return None

    def by_onednn(image: tf.Tensor, *rest: tf.Tensor) -> tf.Tensor:
        if op.type == "AvgPool":
            return _raw_op("_MklNativeAvgPool", [image], **attrs)[0]
        maxima, places = _raw_op("_MklNativeMaxPool", [image], workspace_enabled=True, **attrs)
        if op.type == "MaxPool":
            return maxima
        # The gradient pools again, for the places of the maxima. That is a small part of its time.
        inputs = [image, maxima, rest[1], places]
        return _raw_op("_MklNativeMaxPoolGrad", inputs, workspace_enabled=True, **attrs)[0]

    least = attrs["ksize"] if attrs["padding"] == b"VALID" else (1, 1, 1, 1)
    return _guarded(op, by_onednn, lambda *inputs: _raw_op(op.type, inputs, **attrs)[0], least)


def _batch_norm_gradient(op: tf.Operation) -> Replacement:
    if not (op.get_attr("is_training") and op.inputs[0].shape.rank == 4 and _wants_onednn(op)):
        return None

    def by(kind: str) -> Compute:
        return lambda *inputs: _raw_op(kind, inputs, epsilon=op.get_attr("epsilon"))

    return _guarded(op, by(f"_MklNative{op.type}"), by(op.type))


def _response_norm_gradient(op: tf.Operation) -> Replacement:
    """Sums over neighbouring channels become products with a band matrix."""
    radius, bias, alpha, beta = map(op.get_attr, ("depth_radius", "bias", "alpha", "beta"))

    def gradient(upstream: tf.Tensor, image: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(image)
        channels = tf.range(shape[3])
        band = tf.cast(tf.abs(channels[:, None] - channels) <= radius, tf.float32)
        upstream, image, output = (tf.reshape(x, [-1, shape[3]]) for x in (upstream, image, output))
        norm = bias + tf.matmul(tf.square(image), alpha * band)
        through_norm = tf.matmul(upstream * output / norm, -2 * alpha * beta * band)
        return tf.reshape(upstream * tf.exp(-beta * tf.log(norm)) + image * through_norm, shape)

    return gradient if bias > 0 and alpha >= 0 and not _onednn_is_on() else None


def _cross_entropy(op: tf.Operation) -> Replacement:
    """TensorFlow's kernel takes each exponential twice, and one of the two without SIMD."""

    def is_valid(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        rows, classes = tf.unstack(tf.shape(logits, out_type=labels.dtype))
        is_known = tf.reduce_all((labels >= 0) & (labels < classes))
        return is_known & (rows > 0) & tf.equal(tf.size(labels, out_type=labels.dtype), rows)

    def by_parts(logits: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
        places = tf.stack([tf.range(tf.size(labels, out_type=labels.dtype)), labels], 1)
        largest = tf.reduce_max(logits, 1)
        powers = tf.exp(logits - largest[:, None])
        totals = tf.reduce_sum(powers, 1)
        losses = tf.log(totals) - (tf.gather_nd(logits, places) - largest)
        probabilities = powers * tf.reciprocal(totals)[:, None]
        return [losses, tf.tensor_scatter_nd_sub(probabilities, places, tf.ones_like(totals))]

    def as_written(logits: tf.Tensor, labels: tf.Tensor) -> Any:
        return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)

    logits, labels = op.inputs
    if (logits.shape.rank, labels.shape.rank) != (2, 1) or not _is_large(logits):
        return None
    has_long_rows = (logits.shape.as_list()[1] or _UNKNOWN_SIZE) >= 64
    return _either(is_valid, by_parts, as_written) if has_long_rows else None


def _slice_gradient(op: tf.Operation) -> Replacement:
    """With strides of one it is a padding, which copies rows where the op indexes each element."""
    strides, rank = op.inputs[3].op, op.outputs[0].shape.rank
    if strides.type != "Const" or rank is None or not 0 < rank <= 6 or not _is_large(op.inputs[4]):
        return None
    steps = tf.make_ndarray(strides.get_attr("value"))
    if (steps != 1).any():
        return None

    def marked(mask: str, item: int | None) -> bool:
        return item is not None and bool(op.get_attr(f"{mask}_mask") >> item & 1)

    # For each dimension of the sliced tensor, its item in the slice, or None if it is taken whole.
    items: list[Any] = [
        i for i in range(len(steps)) if marked("ellipsis", i) or not marked("new_axis", i)
    ]
    at = next((at for at, item in enumerate(items) if marked("ellipsis", item)), len(items))
    before, after = items[:at], items[at + 1 :]
    items = [*before, *[None] * (rank - len(before) - len(after)), *after]
    is_index = [marked("shrink_axis", i) for i in items]

    def gradient(
        shape: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, _: tf.Tensor, upstream: tf.Tensor
    ) -> tf.Tensor:
        def bound(given: tf.Tensor, mask: str, default: tf.Tensor) -> tf.Tensor:
            value = tf.gather(given, [item or 0 for item in items])
            value = tf.clip_by_value(tf.where_v2(value < 0, value + shape, value), 0, shape)
            is_open = [
                i is None or (marked(mask, i) and not marked("shrink_axis", i)) for i in items
            ]
            return tf.where_v2(is_open, default, value)

        start = bound(begin, "begin", tf.zeros_like(shape))
        size = tf.maximum(bound(end, "end", shape) - start, 0)
        size = tf.where_v2(is_index, tf.ones_like(size), size)
        return tf.pad(tf.reshape(upstream, size), tf.stack([start, shape - start - size], 1))

    return gradient


_CHOOSERS: dict[str, Callable[[tf.Operation], Replacement]] = {
    **dict.fromkeys(_ONEDNN_OPS, lambda op: _ONEDNN_OPS[op.type] if _wants_onednn(op) else None),
    **{
        kind + gradient: _convolution
        for kind in ("Conv2D", "DepthwiseConv2dNative")
        for gradient in ("", "BackpropInput", "BackpropFilter")
    },
    **dict.fromkeys(("MaxPool", "MaxPoolGrad", "AvgPool"), _pooling),
    "FusedBatchNormGradV3": _batch_norm_gradient,
    "LRNGrad": _response_norm_gradient,
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
    "StridedSliceGrad": _slice_gradient,
}
