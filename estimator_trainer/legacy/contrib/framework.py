"""`tf.contrib.framework`: argument scopes, variables, checkpoints and checks on tensors."""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops, smart_cond, tensor_spec
from tensorflow.python.ops import confusion_matrix, data_flow_ops, init_ops
from tensorflow.python.ops import gen_audio_ops as audio_ops
from tensorflow.python.training import checkpoint_ops
from tensorflow.python.util import deprecation
from tensorflow.python.util import nest as current_nest

from ._borrow import borrow
from ._tf_slim import tf_slim

_FROM_SLIM = {
    tf_slim: """add_arg_scope arg_scope arg_scope_func_key arg_scoped_arguments current_arg_scope
        has_arg_scope VariableDeviceChooser add_model_variable assert_global_step
        assert_or_get_global_step assign_from_checkpoint assign_from_checkpoint_fn
        assign_from_values assign_from_values_fn create_global_step filter_variables get_global_step
        get_local_variables get_model_variables get_or_create_global_step get_trainable_variables
        get_unique_variable get_variable_full_name get_variables get_variables_by_name
        get_variables_by_suffix get_variables_to_restore global_variable local_variable
        model_variable variable""",
}
SCOPES_AND_VARIABLES = borrow(globals(), _FROM_SLIM)

__all__ = [
    *SCOPES_AND_VARIABLES,
    "assert_scalar_int",
    "audio_ops",
    "get_name_scope",
    "get_placeholders",
    "init_from_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
    "nest",
    "py_func",
    "reduce_sum_n",
    "remove_squeezable_dimensions",
    "with_same_shape",
    "with_shape",
]
_BORROWED = {
    tf: """CriticalSection TensorSpec argsort assert_same_float_dtype assert_scalar
        convert_to_tensor_or_sparse_tensor is_tensor sort""",
    tensor_spec: "BoundedTensorSpec",
    data_flow_ops: "RecordInput",
    deprecation: "deprecated deprecated_arg_values deprecated_args",
    ops: "get_graph_from_inputs=_get_graph_from_inputs prepend_name_scope strip_name_scope",
    init_ops: """convolutional_delta_orthogonal convolutional_orthogonal_1d
        convolutional_orthogonal_2d convolutional_orthogonal_3d""",
    checkpoint_ops: """load_and_remap_matrix_initializer=_load_and_remap_matrix_initializer
        load_embedding_initializer=_load_embedding_initializer""",
    smart_cond: "smart_case smart_constant_value smart_cond",
}
__all__ += borrow(globals(), _BORROWED)

nest = types.ModuleType(f"{__name__}.nest", "Nested structures, with the old `is_sequence`.")
vars(nest).update(
    {name: value for name, value in vars(current_nest).items() if not name.startswith("__")},
    is_sequence=current_nest.is_nested,
    is_sequence_or_composite=current_nest.is_nested_or_composite,
)


def get_name_scope() -> str:
    """The current name scope of the default graph."""
    return tf.get_default_graph().get_name_scope()


def get_placeholders(graph: tf.Graph) -> list[tf.Tensor]:
    """Every placeholder of `graph`."""
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def load_checkpoint(filepattern: str) -> Any:
    """A reader of a checkpoint, or of a folder's latest one."""
    return tf.train.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: str, name: str) -> Any:
    """A variable's value in a checkpoint."""
    return tf.train.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: str) -> list[tuple[str, list[int]]]:
    """The names and shapes in a checkpoint."""
    return tf.train.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: str, assignment_map: Mapping[str, Any]) -> None:
    """Makes the initialisers of the mapped variables read a checkpoint."""
    tf.train.init_from_checkpoint(checkpoint_dir, assignment_map)


def py_func(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    output_types: Any = None,
    output_shapes: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """`tf.py_func` with nested arguments and results. Types and shapes may be functions of them."""
    arguments = (tuple(args), dict(kwargs or {}))
    if callable(output_types):
        output_types = output_types(*args, **arguments[1])
    if callable(output_shapes):
        output_shapes = output_shapes(*args, **arguments[1])

    def on_flat_values(*values: Any) -> list[Any]:
        positional, named = tf.nest.pack_sequence_as(arguments, values)
        return current_nest.flatten_up_to(output_types, func(*positional, **named))

    results = tf.py_func(
        on_flat_values, tf.nest.flatten(arguments), tf.nest.flatten(output_types), stateful, name
    )
    if output_shapes is not None:
        shapes = current_nest.flatten_up_to(output_types, output_shapes)
        for result, shape in zip(results, shapes, strict=True):
            result.set_shape(shape)
    return tf.nest.pack_sequence_as(output_types, results)


def reduce_sum_n(tensors: Sequence[Any], name: str | None = None) -> tf.Tensor:
    """The sum of every element of every tensor."""
    return tf.add_n([tf.reduce_sum(tensor) for tensor in tensors], name=name)


def remove_squeezable_dimensions(
    predictions: Any, labels: Any, name: str | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Both arguments, less a last axis of size 1 that only one of them has."""
    labels, predictions = confusion_matrix.remove_squeezable_dimensions(
        labels, predictions, name=name
    )
    return predictions, labels


def assert_scalar_int(tensor: Any, name: str | None = None) -> tf.Tensor:
    """`tensor`, which must be one integer."""
    tensor = tf.convert_to_tensor(tensor)
    if not tensor.dtype.is_integer:
        raise ValueError(f"{tensor} must be an integer. Cast it to tf.int32 or tf.int64.")
    return tf.assert_scalar(tensor, name=name)


def with_shape(expected_shape: Any, tensor: Any) -> tf.Tensor:
    """`tensor`, checked to have `expected_shape`: at once where that is known, else when run."""
    known = tf.get_static_value(tf.convert_to_tensor(expected_shape, dtype_hint=tf.int32))
    if known is not None:
        return tf.ensure_shape(tensor, known.tolist())
    as_list = functools.partial(tf.strings.reduce_join, separator=",")
    wanted, found = (as_list(tf.as_string(shape)) for shape in (expected_shape, tf.shape(tensor)))
    with tf.control_dependencies([tf.assert_equal(wanted, found, message="The shapes differ.")]):
        return tf.identity(tensor)


def with_same_shape(expected_tensor: Any, tensor: Any) -> tf.Tensor:
    """`tensor`, checked to have the shape of `expected_tensor`."""
    return with_shape(tf.shape(expected_tensor), tensor)
