"""The private copy of a graph that a tuned session runs, with faster kernels in it.

Each op of the program's graph has a node of the same name and outputs here, computed from the same
inputs. So any tensor can be fed or fetched, and stateful ops keep their state and their random
streams. The program's own graph, which it may save or export, is never changed.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util, ops

from estimator_trainer.graph.tuning import kernels, updates


class RewrittenGraph:
    """A copy of `original` that follows it as it grows.

    Attributes:
        copy: Open the session on this.
        held: The nodes that are not in `copy` yet, by name.
    """

    def __init__(self, original: tf.Graph) -> None:
        self._copy = _BareGraph(original)
        self.copy = self._copy.graph
        self.held: dict[str, tf.NodeDef] = {}
        self._original = original
        self._ops_copied = 0

    def update(self, *, hold: bool = False) -> None:
        """Copies the ops that are new since the last call. With `hold`, they wait for `release`."""
        new = self._original.get_operations()[self._ops_copied :]
        groups = updates.fusion_groups(new) if tf.test.is_built_with_xla() else {}
        nodes = {node.name: node for op in new for node in _rewritten(op, groups.get(op.name))}
        # Held nodes are checked at once, while the session has no state that a failure would lose.
        (_BareGraph(self._original) if hold else self._copy).add(self.held | nodes)
        self.held = nodes if hold else {}
        self._ops_copied += len(new)

    def release(self, names: Iterable[str]) -> None:
        """Copies the held nodes that `names` need, or all if that would leave few."""
        needed, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) in self.held and name not in needed:
                needed.add(name)
                waiting += map(_node_name, self.held[name].input)
        if not needed:  # As at every later step of a model that is the lesser part of its graph.
            return
        if 2 * len(needed) > len(self.held):
            needed = set(self.held)
        self._copy.add({name: node for name, node in self.held.items() if name in needed})
        self.held = {name: node for name, node in self.held.items() if name not in needed}


class _BareGraph:
    """A graph with `original`'s functions. Its nodes exist only in TensorFlow's C library."""

    def __init__(self, original: tf.Graph) -> None:
        self.graph = tf.Graph()
        self._original = original
        self._library_copied: object = None
        self._made: dict[str, Any] = {}

    def add(self, nodes: dict[str, tf.NodeDef]) -> None:
        self._copy_library()
        back_edges = _cut_loops(nodes)
        with self.graph._c_graph.get() as graph:
            for node in _inputs_first(nodes):
                if node.name not in self._made:  # Or a call that failed got this far.
                    self._made[node.name] = self._make(graph, node)
            for merge, index, source in back_edges:
                edge = c_api.TF_Input()
                edge.oper, edge.index = self._made[merge], index
                c_api.UpdateEdge(graph, self._output(source), edge)

    def _copy_library(self) -> None:
        """The functions, and the version by which TensorFlow tells how to read old nodes."""
        library = tf.GraphDef(versions=self._original.graph_def_versions)
        state = len(self._original._functions), library.versions.producer
        if state != self._library_copied:
            self._original._copy_functions_to_graph_def(library, 0)
            options = c_api_util.ScopedTFImportGraphDefOptions()
            data = library.SerializeToString()
            with c_api_util.tf_buffer(data) as buffer, self.graph._c_graph.get() as graph:
                results = c_api.TF_GraphImportGraphDefWithResults(graph, buffer, options.options)
            c_api.TF_DeleteImportGraphDefResults(results)
            self._library_copied = state

    def _make(self, graph: Any, node: tf.NodeDef) -> Any:
        """An import would refuse a node `a` after `a/b`, and more than 2 GB."""
        draft = c_api.TF_NewOperation(graph, node.op, node.name)
        if node.device:
            c_api.TF_SetDevice(draft, node.device)
        inputs = [self._output(source) for source in node.input if not source.startswith("^")]
        definition = self.graph.op_def_for_type(node.op)
        for argument in ops._reconstruct_sequence_inputs(definition, inputs, node.attr):
            add = c_api.TF_AddInputList if isinstance(argument, list) else c_api.TF_AddInput
            add(draft, argument)
        for source in node.input[len(inputs) :]:
            c_api.TF_AddControlInput(draft, self._made[_node_name(source)])
        for name, value in node.attr.items():
            c_api.TF_SetAttrValueProto(draft, name, value.SerializeToString())
        return c_api.TF_FinishOperation(draft)

    def _output(self, source: str) -> Any:
        name, _, index = source.partition(":")
        return c_api_util.tf_output(self._made[name], int(index or 0))


def _node_name(source: str) -> str:
    return source.lstrip("^").partition(":")[0]


def _cut_loops(nodes: dict[str, tf.NodeDef]) -> list[tuple[str, int, str]]:
    """Takes out each loop's back edges, and returns their ends: a Merge, its input, the source."""
    edges = []
    for node in nodes.values():
        if node.op in ("Merge", "RefMerge"):
            node = nodes[node.name] = copy.copy(node)  # A held node keeps its edges.
            for index, source in enumerate(node.input):
                origin = nodes.get(_node_name(source))
                if origin and origin.op.endswith("NextIteration"):
                    edges.append((node.name, index, source))
                    node.input[index] = node.input[index - 1 if index else 1]
    return edges


def _inputs_first(nodes: dict[str, tf.NodeDef]) -> Iterator[tf.NodeDef]:
    """Keeps their order where it can. TensorFlow gives some ops inputs that are made later."""
    waiting = dict(nodes)
    for name in nodes:
        path = [waiting.pop(name)] if name in waiting else []
        while path:
            needed = next((x for x in map(_node_name, path[-1].input) if x in waiting), None)
            if needed is None:
                yield path.pop()
            else:
                path.append(waiting.pop(needed))


def _rewritten(op: tf.Operation, fusion_group: str | None) -> Sequence[tf.NodeDef]:
    node = op.node_def
    if fusion_group and "_XlaCompile" not in node.attr:
        node.attr["_XlaCompile"].b = True
        node.attr["_XlaScope"].s = fusion_group.encode()
        return [node]
    if node.op == "NoOp":
        return updates.dense_adam(op) or [node]
    replacement = kernels.replacement(op, node)
    if replacement is None:
        return [node]
    if isinstance(replacement, str):
        node.op = replacement
        node.attr["_kernel"].s = kernels.ONEDNN_LABEL
        return [node]
    return list(_spliced(op, node, replacement))


def _spliced(op: tf.Operation, node: tf.NodeDef, compute: kernels.Compute) -> Iterator[tf.NodeDef]:
    """The nodes that `compute` builds, in the place of `node`."""
    with tf.Graph().as_default() as scratch:
        # Only ranks are passed on, since a program's `set_shape` may be wrong about the rest.
        ranks = [tensor.shape.rank for tensor in op.inputs]
        inputs = [
            tf.placeholder(tensor.dtype.base_dtype, None if rank is None else [None] * rank)
            for tensor, rank in zip(op.inputs, ranks, strict=True)
        ]
        results = tf.nest.flatten(compute(*inputs))
        last = (tf.identity_n(results) if len(results) > 1 else [tf.identity(results[0])])[0].op
    sources = dict(zip((tensor.op.name for tensor in inputs), node.input, strict=False))
    data = [tensor.op.name for tensor in inputs if tensor.dtype.is_floating]
    controls = node.input[len(inputs) :]
    prefix = f"{node.name}/tuned-kernel/"
    for part in scratch.as_graph_def().node:
        part.input[:] = [prefix + source for source in part.input]
        if part.name in sources:
            part.op = "Identity"
            part.attr["T"].type = part.attr["dtype"].type
            del part.attr["dtype"], part.attr["shape"]
            part.input[:] = [sources[part.name], *controls]
            if part.name in data:
                # Or the constants would wait for the op before it, which a feed should cut off.
                part.attr["_grappler_do_not_remove"].b = True
        elif not part.input:  # A constant must join the loop or the branch that `node` is in.
            part.input.append(f"^{prefix}{data[0]}")
        part.name = node.name if part.name == last.name else prefix + part.name
        part.device = node.device
        yield part
