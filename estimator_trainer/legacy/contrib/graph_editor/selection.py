"""Finding ops and tensors by name or by walking the graph, and views of subgraphs."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import tensorflow.compat.v1 as tf

__all__ = [
    "ControlOutputs",
    "SubGraphView",
    "compute_boundary_ts",
    "filter_ops",
    "filter_ops_from_regex",
    "filter_ts",
    "filter_ts_from_regex",
    "get_backward_walk_ops",
    "get_consuming_ops",
    "get_forward_walk_ops",
    "get_generating_ops",
    "get_name_scope_ops",
    "get_tensors",
    "get_walks_intersection_ops",
    "get_walks_union_ops",
    "make_list_of_op",
    "make_list_of_t",
    "make_view",
    "make_view_from_scope",
    "select_ops",
    "select_ts",
    "sgv",
    "sgv_scope",
]

Ops = list[tf.Operation]
Tensors = list[tf.Tensor]


def _listed(items: Any) -> list[Any]:
    is_single = isinstance(items, tf.Tensor | tf.Operation | tf.Variable)
    return [items] if is_single else list(items)


def _unique(items: Iterable[Any]) -> list[Any]:
    return list({id(item): item for item in items}.values())


def make_list_of_op(
    ops: Any, check_graph: bool = True, allow_graph: bool = True, ignore_ts: bool = False
) -> Ops:
    """A graph's ops, or the given op or ops, as a list."""
    items = ops.get_operations() if isinstance(ops, tf.Graph) and allow_graph else _listed(ops)
    return _of_kind(items, tf.Operation, check_graph and not ignore_ts)


def make_list_of_t(
    ts: Any, check_graph: bool = True, allow_graph: bool = True, ignore_ops: bool = False
) -> Tensors:
    """A graph's tensors, or the given tensor or tensors, as a list."""
    items = get_tensors(ts) if isinstance(ts, tf.Graph) and allow_graph else _listed(ts)
    return _of_kind(items, tf.Tensor, check_graph and not ignore_ops)


def _of_kind(items: Sequence[Any], kind: type, refuses_others: bool) -> list[Any]:
    if refuses_others and (others := [item for item in items if not isinstance(item, kind)]):
        raise TypeError(f"Only a {kind.__name__} can be given here, and not {others[0]!r}.")
    return [item for item in items if isinstance(item, kind)]


def get_tensors(graph: tf.Graph) -> Tensors:
    return [tensor for op in graph.get_operations() for tensor in op.outputs]


def get_generating_ops(ts: Any) -> Ops:
    return [tensor.op for tensor in make_list_of_t(ts)]


def get_consuming_ops(ts: Any) -> Ops:
    return _unique(op for tensor in make_list_of_t(ts) for op in tensor.consumers())


def filter_ops(ops: Any, positive_filter: Any) -> Ops:
    """The ops that a function accepts, or all of them if it is `True`."""
    return [op for op in make_list_of_op(ops) if positive_filter is True or positive_filter(op)]


def filter_ts(ops: Any, positive_filter: Any) -> Tensors:
    """The ops' inputs and outputs that a function accepts, or all of them if it is `True`."""
    ops = make_list_of_op(ops)
    tensors = _unique([*(t for op in ops for t in op.inputs), *_outputs(ops)])
    return [tensor for tensor in tensors if positive_filter is True or positive_filter(tensor)]


def filter_ops_from_regex(ops: Any, regex: Any) -> Ops:
    return filter_ops(ops, lambda op: re.search(regex, op.name))


def filter_ts_from_regex(ops: Any, regex: Any) -> Tensors:
    return filter_ts(ops, lambda tensor: re.search(regex, tensor.name))


def get_name_scope_ops(ops: Any, scope: str) -> Ops:
    return filter_ops_from_regex(ops, f"^{scope.removesuffix('/')}(/.*)?$")


def select_ops(*args: Any, graph: tf.Graph | None = None, positive_filter: Any = None) -> Ops:
    """The ops among `args`, and those of `graph` whose names match a pattern among them."""
    found = _selected(args, graph, filter_ops_from_regex, tf.Operation, "(?#ts)")
    return [op for op in found if not positive_filter or positive_filter(op)]


def select_ts(*args: Any, graph: tf.Graph | None = None, positive_filter: Any = None) -> Tensors:
    """`select_ops` for tensors."""
    found = _selected(args, graph, filter_ts_from_regex, tf.Tensor, "(?#ops)")
    return [tensor for tensor in found if not positive_filter or positive_filter(tensor)]


def _selected(
    args: Iterable[Any], graph: Any, match: Callable[..., Any], kind: type, other_mark: str
) -> list[Any]:
    found = []
    for arg in args:
        if not isinstance(arg, str | re.Pattern):
            found += _of_kind(
                arg.get_operations() if isinstance(arg, tf.Graph) else _listed(arg), kind, False
            )
        elif graph is None:
            raise ValueError(f"To select by the pattern {arg!r}, pass graph= too.")
        elif not re.compile(arg).pattern.startswith(other_mark):
            found += match(graph, arg)
    return _unique(found)


class ControlOutputs:
    """For each op of a graph, the ops that have it as a control input."""

    def __init__(self, graph: tf.Graph) -> None:
        self.graph = graph
        self.update()

    def update(self) -> Self:
        self._dependents: dict[tf.Operation, Ops] = {}
        for op in self.graph.get_operations():
            for earlier in op.control_inputs:
                self._dependents.setdefault(earlier, []).append(op)
        return self

    def get_all(self) -> dict[tf.Operation, Ops]:
        return self._dependents

    def get(self, op: tf.Operation) -> Sequence[tf.Operation]:
        return self._dependents.get(op, ())


def get_forward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_outputs: ControlOutputs | None = None,
) -> Ops:
    """The ops that depend on the seeds. A tensor as a seed stands for the ops that read it."""
    stops = {id(tensor) for tensor in make_list_of_t(stop_at_ts)}

    def later(op: tf.Operation) -> Ops:
        readers = get_consuming_ops([t for t in op.outputs if id(t) not in stops])
        return [*readers, *(control_outputs.get(op) if control_outputs else ())]

    seeds = _seeds(seed_ops, get_consuming_ops)
    return _walk(seeds, later, inclusive, within_ops, within_ops_fn)


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> Ops:
    """The ops on which the seeds depend. A tensor as a seed stands for its op."""
    stops = {id(tensor) for tensor in make_list_of_t(stop_at_ts)}

    def earlier(op: tf.Operation) -> Ops:
        sources = [tensor.op for tensor in op.inputs if id(tensor) not in stops]
        return [*sources, *(op.control_inputs if control_inputs else ())]

    seeds = _seeds(seed_ops, get_generating_ops)
    return _walk(seeds, earlier, inclusive, within_ops, within_ops_fn)


def _seeds(given: Any, ops_of: Callable[[Any], Ops]) -> Ops:
    items = _listed(given)
    return ops_of(items) if items and isinstance(items[0], tf.Tensor) else make_list_of_op(items)


def _walk(
    seeds: Ops, step: Callable[[tf.Operation], Ops], inclusive: bool, within: Any, accepts: Any
) -> Ops:
    allowed = set(make_list_of_op(within)) if within else None
    seeds = _unique(op for op in seeds if allowed is None or op in allowed)
    found, seen = list(seeds), set(seeds)
    for op in found:  # It grows, breadth first.
        for other in step(op):
            is_allowed = allowed is None or other in allowed
            if other not in seen and is_allowed and (not accepts or accepts(other)):
                seen.add(other)
                found.append(other)
    return found if inclusive else found[len(seeds) :]


def _both_walks(
    forward_seed_ops: Any,
    backward_seed_ops: Any,
    forward_inclusive: bool = True,
    backward_inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    control_inputs: bool = False,
    control_outputs: ControlOutputs | None = None,
    control_ios: ControlOutputs | None = None,
) -> tuple[Ops, Ops]:
    limits = within_ops, within_ops_fn, ()
    dependents, follows_controls = (
        control_ios or control_outputs,
        bool(control_ios or control_inputs),
    )
    return (
        get_forward_walk_ops(forward_seed_ops, forward_inclusive, *limits, dependents),
        get_backward_walk_ops(backward_seed_ops, backward_inclusive, *limits, follows_controls),
    )


def get_walks_intersection_ops(*args: Any, **kwargs: Any) -> Ops:
    """The ops between two sets of seeds. Takes the arguments of `_both_walks`."""
    forward, backward = _both_walks(*args, **kwargs)
    needed = set(backward)
    return [op for op in forward if op in needed]


def get_walks_union_ops(*args: Any, **kwargs: Any) -> Ops:
    """The ops after one set of seeds or before another. Takes the arguments of `_both_walks`."""
    forward, backward = _both_walks(*args, **kwargs)
    return _unique(forward + backward)


def _outputs(ops: Ops) -> Tensors:
    return [tensor for op in ops for tensor in op.outputs]


def compute_boundary_ts(ops: Any) -> tuple[Tensors, Tensors, Tensors]:
    """The tensors that enter `ops`, that leave them, and that run between them."""
    ops = make_list_of_op(ops)
    members = set(ops)
    read = _unique(tensor for op in ops for tensor in op.inputs)
    inside = [tensor for tensor in read if tensor.op in members]
    only_inside = {id(tensor) for tensor in inside if members.issuperset(tensor.consumers())}
    leaving = [tensor for tensor in _outputs(ops) if id(tensor) not in only_inside]
    return [tensor for tensor in read if tensor.op not in members], leaving, inside


class SubGraphView:
    """Some ops, with their `inputs` and `outputs` in an order that can be changed."""

    def __init__(self, inside_ops: Any = (), passthrough_ts: Any = ()) -> None:
        self.ops = make_list_of_op(inside_ops)
        entering, leaving, inside = compute_boundary_ts(self.ops)
        touched = {id(tensor) for tensor in (*entering, *leaving, *inside)}
        self.passthroughs = [t for t in make_list_of_t(passthrough_ts) if id(t) not in touched]
        self.inputs = entering + self.passthroughs
        self.outputs = leaving + self.passthroughs

    @property
    def graph(self) -> tf.Graph | None:
        return next((item.graph for item in (*self.ops, *self.passthroughs)), None)

    def __bool__(self) -> bool:
        return self.graph is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        """A view holds nothing that needs to be released."""

    def copy(self) -> Self:
        return copy.copy(self)

    def remap(self, new_input_indices: Any = None, new_output_indices: Any = None) -> Self:
        """A view with only these inputs and outputs, in this order."""
        view = self.copy()
        if new_input_indices is not None:
            view.inputs = [self.inputs[index] for index in new_input_indices]
        if new_output_indices is not None:
            view.outputs = [self.outputs[index] for index in new_output_indices]
        return view

    def remap_inputs(self, new_input_indices: Any) -> Self:
        return self.remap(new_input_indices)

    def remap_outputs(self, new_output_indices: Any) -> Self:
        return self.remap(None, new_output_indices)

    def input_index(self, t: tf.Tensor) -> int:
        return [id(tensor) for tensor in self.inputs].index(id(t))

    def output_index(self, t: tf.Tensor) -> int:
        return [id(tensor) for tensor in self.outputs].index(id(t))

    def op(self, op_id: int) -> tf.Operation:
        return self.ops[op_id]

    def find_op_by_name(self, op_name: str) -> tf.Operation:
        if found := [op for op in self.ops if op.name == op_name]:
            return found[0]
        raise ValueError(f"This subgraph has no op {op_name!r}.")

    def consumers(self) -> Ops:
        """The ops outside that read an output."""
        members = set(self.ops)
        return [op for op in get_consuming_ops(self.outputs) if op not in members]


def make_view(*args: Any, graph: tf.Graph | None = None) -> SubGraphView:
    """A view of ops, tensors, a whole graph, or the ops of `graph` that match a pattern."""
    if len(args) == 1 and isinstance(args[0], SubGraphView):
        return args[0]
    tensors = [arg for arg in args if not isinstance(arg, str | re.Pattern | tf.Graph)]
    return SubGraphView(select_ops(*args, graph=graph), select_ts(*tensors))


def make_view_from_scope(scope: str, graph: tf.Graph) -> SubGraphView:
    return SubGraphView(get_name_scope_ops(graph, scope))


sgv, sgv_scope = make_view, make_view_from_scope
