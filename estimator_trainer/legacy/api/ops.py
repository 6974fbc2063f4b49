"""1.15's arguments, results, names and static shapes for ops, variables and dataset options."""

import functools
import inspect
import types
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_nn_ops, resource_variable_ops

from .arguments import Function, log_when_called, replace, replacing, take_old_arguments

_VARIABLE_ARGUMENTS = (
    "initial_value",
    "trainable",
    "collections",
    "validate_shape",
    "caching_device",
    "name",
    "variable_def",
    "dtype",
)


def restore() -> None:
    # Programs tell variables from tensors with `isinstance(x, tf.Variable)`.
    tf.Variable.register(resource_variable_ops.BaseResourceVariable)
    resource_variable_ops.BaseResourceVariable.initialized_value = _initialized_value
    _take_variable_arguments_in_the_old_order()
    _take_whole_floats_as_sizes()
    tf.distribute.Strategy.experimental_run_v2 = tf.distribute.Strategy.run
    _restore_results()
    _restore_arguments()
    _restore_static_shapes()
    _restore_dataset_options()
    for function in (
        *(tf.lin_space, tf.math.bessel_i0e, tf.math.bessel_i1e, tf.math.xdivy),
        *(tf.matrix_triangular_solve, tf.random_uniform),
    ):
        replace(function, _with_named_output(function))
    log_when_called(tf.image.non_max_suppression_with_scores, "soft_nms")
    log_when_called(tf.nn.ctc_loss_v2, "ctc_gradient")
    log_when_called(tf.set_random_seed, "graph_seed")


def _take_whole_floats_as_sizes() -> None:
    """Programs that were born in Python 2 have sizes such as `units / 2`."""
    initialise = tf.Dimension.__init__

    def initialise_leniently(self: tf.Dimension, value: Any) -> None:
        is_whole_float = isinstance(value, float | np.floating) and value.is_integer()
        initialise(self, int(value) if is_whole_float else value)

    tf.Dimension.__init__ = initialise_leniently


def _take_variable_arguments_in_the_old_order() -> None:
    """`tf.Variable` still documents `collections` as its third argument, but reads another."""
    create = tf.Variable._variable_call.__func__

    def create_by_names(kind: type, *args: Any, **kwargs: Any) -> Any:
        return create(kind, **dict(zip(_VARIABLE_ARGUMENTS, args, strict=False)), **kwargs)

    tf.Variable._variable_call = classmethod(create_by_names)


def _initialized_value(variable: Any) -> tf.Tensor:
    """For starting one variable from another. Only reference variables still have it."""
    with tf.init_scope():
        is_ready = tf.is_variable_initialized(variable)
        return tf.cond(is_ready, variable.read_value, lambda: variable.initial_value)


def _restore_results() -> None:
    @replacing(tf.image.per_image_standardization)
    def per_image_standardization(image: Any) -> tf.Tensor:
        """The result has the image's dtype, even an integer one."""
        image = tf.convert_to_tensor(image)
        if image.dtype == tf.float32:
            return tf.image.per_image_standardization(image)
        scaled = tf.image.per_image_standardization(tf.image.convert_image_dtype(image, tf.float32))
        return tf.image.convert_image_dtype(scaled, image.dtype, saturate=True)

    @replacing(tf.angle)
    @replacing(tf.math.angle)
    def angle(input: Any, name: str | None = None) -> tf.Tensor:
        input = tf.convert_to_tensor(input)
        return tf.angle(input, name) if input.dtype.is_complex else tf.zeros_like(input)

    @replacing(tf.truncatediv)
    def truncatediv(x: Any, y: Any, name: str | None = None) -> tf.Tensor:
        x = tf.convert_to_tensor(x, dtype_hint=y.dtype if tf.is_tensor(y) else None)
        if x.dtype.is_integer:
            return tf.truncatediv(x, y, name)
        return tf.stop_gradient(tf.realdiv(x, y), name)

    @replacing(tf.math.cumulative_logsumexp)
    def cumulative_logsumexp(
        x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: Any = None
    ) -> tf.Tensor:
        """An empty sum gives the lowest finite number."""
        sums = tf.math.cumulative_logsumexp(x, axis, exclusive, reverse, name)
        return tf.maximum(sums, sums.dtype.min) if exclusive else sums

    @replacing(tf.linalg.tridiagonal_solve)
    def tridiagonal_solve(
        diagonals: Any,
        rhs: Any,
        diagonals_format: str = "compact",
        transpose_rhs: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> tf.Tensor:
        """The solutions are transposed if the right-hand sides are."""
        options = diagonals_format, transpose_rhs, *args
        found = tf.linalg.tridiagonal_solve(diagonals, rhs, *options, **kwargs)
        is_matrix = found.shape.rank == len(tf.convert_to_tensor(diagonals).shape)
        return tf.matrix_transpose(found) if transpose_rhs and is_matrix else found

    for kind in "add", "sub", "update":
        function = getattr(tf, f"scatter_nd_{kind}")
        replace(function, _named_scatter(function, getattr(tf.raw_ops, f"ScatterNd{kind.title()}")))


def _named_scatter(function: Function, op: Function) -> Function:
    """TensorFlow hands the name of a reference variable's update to another parameter."""

    @functools.wraps(function, updated=())
    def scatter(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(function).bind(*args, **kwargs)
        given.apply_defaults()
        is_reference = given.arguments["ref"].dtype._is_ref_dtype
        return (op if is_reference else function)(**given.arguments)

    return scatter


def _restore_arguments() -> None:
    take_old_arguments(tf.nn.top_k, "index_type")
    for function in tf.matmul, tf.linalg.matmul:
        take_old_arguments(function, "output_type grad_a grad_b")
    take_old_arguments(tf.numpy_function, "stateful")
    take_old_arguments(tf.image.adjust_jpeg_quality, "dct_method")
    for function in tf.scatter_nd, tf.tensor_scatter_add, tf.tensor_scatter_sub:
        take_old_arguments(function, "bad_indices_policy")
    newer = "jit_compile reduce_retracing experimental_implements experimental_attributes"
    take_old_arguments(tf.function, newer)
    take_old_arguments(tf.random.experimental.create_rng_state, renamed={"alg": "algorithm"})
    take_old_arguments(tf.OptionalSpec, renamed={"element_spec": "value_structure"})
    take_old_arguments(
        tf.config.experimental.set_virtual_device_configuration,
        renamed={"logical_devices": "virtual_devices"},
    )
    for loss in (
        tf.nn.sigmoid_cross_entropy_with_logits,
        tf.nn.softmax_cross_entropy_with_logits,
        tf.nn.sparse_softmax_cross_entropy_with_logits,
    ):
        replace(loss, _with_sentinel(loss))


def _with_sentinel(loss: Function) -> Function:
    """The first parameter caught programs from before 1.0, which gave the logits first."""

    def checked(_sentinel: None = None, *args: Any, **kwargs: Any) -> tf.Tensor:
        if _sentinel is not None:
            raise ValueError(f"Pass labels= and logits= to {loss.__name__} by name.")
        return loss(*args, **kwargs)

    checked.__name__ = loss.__name__
    return checked


def _with_named_output(function: Function) -> Function:
    """Programs fetch `name:0`, and today `name` is only the scope of this function's ops."""

    @functools.wraps(function, updated=())
    def named(*args: Any, name: str | None = None, **kwargs: Any) -> tf.Tensor:
        if name is None:
            return function(*args, **kwargs)
        with tf.name_scope(name) as scope:
            return tf.identity(function(*args, **kwargs), scope)

    return named


def _restore_static_shapes() -> None:
    """A transposed convolution took its static shape from `output_shape`, batch size included."""
    backprop = gen_nn_ops.conv2d_backprop_input

    @functools.wraps(backprop)
    def conv2d_backprop_input(input_sizes: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return _with_shape(backprop(input_sizes, *args, **kwargs), input_sizes)

    gen_nn_ops.conv2d_backprop_input = conv2d_backprop_input

    @replacing(tf.nn.atrous_conv2d_transpose)
    def atrous_conv2d_transpose(
        value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: Any = None
    ) -> tf.Tensor:
        output = tf.nn.atrous_conv2d_transpose(value, filters, output_shape, rate, padding, name)
        return _with_shape(output, output_shape)


def _with_shape(output: tf.Tensor, sizes: Any) -> tf.Tensor:
    if not (tf.executing_eagerly() or output.shape.is_fully_defined()):
        is_own_input = output.op.type == "Conv2DBackpropInput"
        sizes = output.op.inputs[0] if is_own_input else tf.convert_to_tensor(sizes)
        known = tensor_util.constant_value_as_shape(sizes)
        if output.shape.is_compatible_with(known):
            output.set_shape(known)
    return output


def _restore_dataset_options() -> None:
    """The optimizations that are gone changed no element, so their switches are only stored."""
    options = tf.data.experimental.OptimizationOptions
    for name in "autotune", "autotune_algorithm", "autotune_buffers", "autotune_cpu_budget":
        setattr(options, name, None)
    options.filter_with_random_uniform_fusion = options.hoist_random_uniform = None
    options.map_vectorization = types.SimpleNamespace(enabled=None, use_choose_fastest=None)

    policies = tf.data.experimental.AutoShardPolicy

    def set_auto_shard(self: Any, shards: bool) -> None:
        self.auto_shard_policy = policies.AUTO if shards else policies.OFF

    tf.data.experimental.DistributeOptions.auto_shard = property(
        lambda self: self.auto_shard_policy != policies.OFF, set_auto_shard
    )
