"""Copying subgraphs, and changing which tensors their ops read."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from .selection import (
    ControlOutputs,
    SubGraphView,
    get_walks_intersection_ops,
    make_list_of_op,
    make_list_of_t,
    make_view,
)

__all__ = [
    "TransformerInfo",
    "add_control_inputs",
    "bypass",
    "connect",
    "copy",
    "copy_with_input_replacements",
    "detach_inputs",
    "graph_replace",
    "make_placeholder_from_dtype_and_shape",
    "make_placeholder_from_tensor",
    "ph",
    "remove_control_inputs",
    "reroute_inputs",
    "reroute_outputs",
    "reroute_ts",
    "swap_inputs",
    "swap_outputs",
    "swap_ts",
]

_STANDARD_COLLECTIONS = {key for key in vars(tf.GraphKeys).values() if isinstance(key, str)}


def make_placeholder_from_dtype_and_shape(
    dtype: tf.DType, shape: Any = None, scope: str | None = None, prefix: str = "geph"
) -> tf.Tensor:
    return tf.placeholder(dtype, shape, f"{_as_prefix(scope)}{prefix}")


ph = make_placeholder_from_dtype_and_shape


def make_placeholder_from_tensor(
    t: tf.Tensor, scope: str | None = None, prefix: str = "geph"
) -> tf.Tensor:
    """A placeholder like `t`, and named after it."""
    own_scope, _, name = t.op.name.rpartition("/")
    scope = own_scope if scope is None else scope
    return ph(t.dtype, t.shape, scope, f"{prefix}__{name}_{t.value_index}")


def _as_prefix(scope: str | None) -> str:
    return f"{scope.removesuffix('/')}/" if scope else ""


def reroute_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """Makes the ops that read `ts1` read `ts0`. Returns the number of inputs that changed."""
    return _reconnect(ts0, ts1, can_modify, cannot_modify, swaps=False)


def swap_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """`reroute_ts` in both directions at once."""
    return _reconnect(ts0, ts1, can_modify, cannot_modify, swaps=True)


def _reconnect(ts0: Any, ts1: Any, can_modify: Any, cannot_modify: Any, swaps: bool) -> int:
    pairs = list(zip(make_list_of_t(ts0), make_list_of_t(ts1), strict=True))
    for new, old in pairs:
        if not (
            new.dtype.is_compatible_with(old.dtype) and new.shape.is_compatible_with(old.shape)
        ):
            raise ValueError(f"{new!r} cannot take the place of {old!r}.")
    allowed = None if can_modify is None else set(make_list_of_op(can_modify))
    barred = set(make_list_of_op(cannot_modify or ()))
    changes = [
        (op, index, new)
        for new, old in pairs + [pair[::-1] for pair in pairs if swaps]
        for op in dict.fromkeys(old.consumers())
        if new is not old and op not in barred and (allowed is None or op in allowed)
        for index, tensor in enumerate(op.inputs)
        if tensor is old
    ]
    for op, index, new in changes:
        op._update_input(index, new)
    return len(changes)


def _with_inputs(view: SubGraphView, inputs: list[tf.Tensor]) -> SubGraphView:
    view.inputs = list(inputs)
    return view


def reroute_inputs(sgv0: Any, sgv1: Any) -> tuple[SubGraphView, SubGraphView]:
    """Makes the second subgraph read the first one's inputs."""
    first, second = make_view(sgv0), make_view(sgv1)
    reroute_ts(first.inputs, second.inputs, first.ops + second.ops)
    return first, _with_inputs(second, first.inputs)


def swap_inputs(sgv0: Any, sgv1: Any) -> tuple[SubGraphView, SubGraphView]:
    first, second = make_view(sgv0), make_view(sgv1)
    swap_ts(first.inputs, second.inputs, first.ops + second.ops)
    first.inputs, second.inputs = second.inputs, first.inputs
    return first, second


def reroute_outputs(sgv0: Any, sgv1: Any) -> tuple[SubGraphView, SubGraphView]:
    """Makes the ops that read the second subgraph's outputs read the first one's."""
    first, second = make_view(sgv0), make_view(sgv1)
    reroute_ts(first.outputs, second.outputs, cannot_modify=first.ops + second.ops)
    return first, second


def swap_outputs(sgv0: Any, sgv1: Any) -> tuple[SubGraphView, SubGraphView]:
    first, second = make_view(sgv0), make_view(sgv1)
    swap_ts(first.outputs, second.outputs, cannot_modify=first.ops + second.ops)
    return first, second


def connect(
    sgv0: Any, sgv1: Any, disconnect_first: bool = False
) -> tuple[SubGraphView, SubGraphView]:
    """Feeds the first subgraph's outputs to the second. Their other readers may be cut off."""
    first, second = make_view(sgv0), make_view(sgv1)
    if disconnect_first:
        reroute_ts(_placeholders(first.outputs), first.outputs, cannot_modify=first.ops)
    reroute_ts(first.outputs, second.inputs, second.ops)
    return first, _with_inputs(second, first.outputs)


def _placeholders(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    placeholders = []
    for tensor in tensors:
        with tensor.graph.as_default():
            placeholders.append(make_placeholder_from_tensor(tensor))
    return placeholders


def detach_inputs(sgv: Any, control_inputs: bool = False) -> tuple[SubGraphView, list[tf.Tensor]]:
    """Makes a subgraph read new placeholders, and returns those too."""
    view = make_view(sgv)
    placeholders = _placeholders(view.inputs)
    reroute_ts(placeholders, view.inputs, view.ops)
    for op in view.ops if control_inputs else ():
        remove_control_inputs(op, [other for other in op.control_inputs if other not in view.ops])
    return _with_inputs(view, placeholders), placeholders


def bypass(sgv: Any) -> tuple[SubGraphView, list[tf.Tensor]]:
    """Hands a subgraph's inputs to the ops that read its outputs, and detaches it."""
    view = make_view(sgv)
    inputs = view.inputs
    view, placeholders = detach_inputs(view)
    reroute_ts(inputs, view.outputs)
    return view, placeholders


def add_control_inputs(op: tf.Operation, cops: Any) -> None:
    cops = make_list_of_op(cops)
    if present := [other.name for other in cops if other in op.control_inputs]:
        raise ValueError(f"{op.name} already waits for {present[0]}.")
    op._add_control_inputs(cops)


def remove_control_inputs(op: tf.Operation, cops: Any) -> None:
    cops = make_list_of_op(cops)
    if absent := [other.name for other in cops if other not in op.control_inputs]:
        raise ValueError(f"{op.name} does not wait for {absent[0]}.")
    kept = [other for other in op.control_inputs if other not in cops]
    op._remove_all_control_inputs()
    op._add_control_inputs(kept)


class TransformerInfo:
    """Maps originals to their copies and back. Programs read its two private dictionaries."""

    def __init__(self) -> None:
        self._transformed_ops: dict[tf.Operation, tf.Operation] = {}
        self._transformed_ts: dict[tf.Tensor, tf.Tensor] = {}

    def transformed(self, original: Any, missing_fn: Callable[[Any], Any] | None = None) -> Any:
        """The copy of an op, a tensor, a name of either, or each in a nest of them."""
        return _looked_up(original, self._transformed_ops | self._transformed_ts, missing_fn)

    def original(self, transformed: Any, missing_fn: Callable[[Any], Any] | None = None) -> Any:
        copies = self._transformed_ops | self._transformed_ts
        return _looked_up(transformed, {new: old for old, new in copies.items()}, missing_fn)


def _looked_up(nest: Any, table: Mapping[Any, Any], missing_fn: Any) -> Any:
    def look_up(key: Any) -> Any:
        if isinstance(key, str):
            key = next((item for item in table if item.name == key), key)
        return table[key] if key in table else missing_fn(key) if missing_fn else None

    return tf.nest.map_structure(look_up, nest)


def copy(
    sgv: Any,
    dst_graph: tf.Graph | None = None,
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:
    """Copies a subgraph. The copy reads new placeholders."""
    return _copied(make_view(sgv), None, dst_graph, dst_scope, src_scope, reuse_dst_scope)


def copy_with_input_replacements(
    sgv: Any,
    replacement_ts: Mapping[tf.Tensor, tf.Tensor],
    dst_graph: tf.Graph | None = None,
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:
    """Copies a subgraph. The copy reads the same inputs, except those with a replacement."""
    return _copied(make_view(sgv), replacement_ts, dst_graph, dst_scope, src_scope, reuse_dst_scope)


def graph_replace(
    target_ts: Any,
    replacement_ts: Mapping[tf.Tensor, tf.Tensor],
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:
    """What a nest of tensors would be if the keys of `replacement_ts` were its values."""
    targets = tf.nest.flatten(target_ts)
    controls = ControlOutputs(targets[0].graph)
    ops = get_walks_intersection_ops(list(replacement_ts), targets, control_ios=controls)
    if not ops:
        raise ValueError("No target depends on a tensor that is to be replaced.")
    _, info = _copied(make_view(ops), replacement_ts, None, dst_scope, src_scope, reuse_dst_scope)
    return info.transformed(target_ts, lambda original: original)


def _copied(
    view: SubGraphView,
    replacements: Mapping[tf.Tensor, tf.Tensor] | None,
    graph: Any,
    dst_scope: str,
    src_scope: str,
    reuse_dst_scope: bool,
) -> tuple[SubGraphView, TransformerInfo]:
    graph = graph or view.graph
    if dst_scope and not reuse_dst_scope:
        dst_scope = graph.unique_name(dst_scope.removesuffix("/"))
    source, destination = _as_prefix(src_scope), _as_prefix(dst_scope)
    if outside := [op.name for op in view.ops if not op.name.startswith(source)]:
        raise ValueError(f"{outside[0]} is not in the scope {src_scope!r}.")
    info, members = TransformerInfo(), set(view.ops)
    ops, tensors = info._transformed_ops, info._transformed_ts
    entries = dict(replacements or {})

    def read(tensor: tf.Tensor) -> tf.Tensor:
        if tensor.op in members:
            return tensors[tensor]
        if tensor not in entries:
            is_kept = graph is view.graph and (
                replacements is not None or tensor not in view.inputs
            )
            with graph.as_default():
                entries[tensor] = (
                    tensor if is_kept else make_placeholder_from_tensor(tensor, destination)
                )
        return entries[tensor]

    # An op is younger than its inputs, except in a loop or after rerouting. Those come later.
    postponed = []
    for op in sorted(view.ops, key=lambda op: op._id):
        inputs: list[tf.Tensor] = []
        for index, tensor in enumerate(op.inputs):
            if tensor.op in members and tensor not in tensors:
                postponed.append((op, index, tensor))
                with graph.as_default():
                    inputs.append(
                        inputs[0] if op.type == "Merge" else ph(tensor.dtype, tensor.shape)
                    )
            else:
                inputs.append(read(tensor))
        node = tf.NodeDef(op=op.type, device=op.device, attr=op.node_def.attr)
        node.name = graph.unique_name(destination + op.name.removeprefix(source))
        ops[op] = tf.Operation.from_node_def(node, graph, inputs, None, [], op._input_types)
        tensors.update(zip(op.outputs, ops[op].outputs, strict=True))
    for op, index, tensor in postponed:
        ops[op]._update_input(index, tensors[tensor])
    for op, new in ops.items():
        waits = [ops.get(other, other) for other in op.control_inputs]
        new._add_control_inputs([other for other in waits if other.graph is graph])
    _copy_collections(view.graph, graph, ops | tensors, source, destination)

    result = SubGraphView([ops[op] for op in view.ops])
    result.inputs = []  # As in 1.15, a view of a copy lists only the tensors that were copied.
    result.outputs = [tensors[tensor] for tensor in view.outputs if tensor in tensors]
    return result, info


def _copy_collections(
    old: Any, new: tf.Graph, copies: Mapping[Any, Any], source: str, destination: str
) -> None:
    for key in old.get_all_collection_keys():
        is_standard = key in _STANDARD_COLLECTIONS
        for item in old.get_collection(key):
            if isinstance(item, tf.Tensor | tf.Operation) and item in copies:
                name = key if is_standard else destination + key.removeprefix(source)
                new.add_to_collection(name, copies[item])
