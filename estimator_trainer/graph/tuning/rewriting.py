"""The private copy of a graph that a tuned session runs, with faster kernels in it.

Each op of the program's graph has a node of the same name and outputs here, computed from the same
inputs. So any tensor can be fed or fetched, and stateful ops keep their state and their random
streams. The program's own graph, which it may save or export, is never changed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util

from estimator_trainer.graph.tuning import kernels

# A GraphDef holds 2 GB at most, but a graph may hold more.
_LARGE_NODE_BYTES = 2**20


class RewrittenGraph:
    """A copy of `original` that follows it as it grows.

    Attributes:
        copy: Open the session on this. Its nodes exist only in TensorFlow's C library.
    """

    def __init__(self, original: tf.Graph) -> None:
        self.copy = tf.Graph()
        self._original = original
        self._ops_copied = 0
        self._functions_copied = 0
        self._nodes: dict[str, Any] = {}

    def update(self) -> None:
        """Copies the ops that are new since the last call."""
        ops = self._original.get_operations()
        self._import_functions()
        nodes = []
        for op in ops[self._ops_copied :]:
            node = op.node_def
            if node.name in self._nodes:  # An update that failed got this far.
                continue
            if not node.input and node.ByteSize() > _LARGE_NODE_BYTES:
                self._import(tf.GraphDef(node=[node]))
            else:
                nodes.extend(_rewritten(op, node))
        if nodes:
            self._import(tf.GraphDef(node=nodes))
        self._ops_copied = len(ops)

    def _import_functions(self) -> None:
        count = len(self._original._functions)
        if count != self._functions_copied:
            library = tf.GraphDef()
            self._original._copy_functions_to_graph_def(library, 0)
            self._import(library)
            self._functions_copied = count

    def _import(self, part: tf.GraphDef) -> None:
        """Unlike `tf.import_graph_def`, this makes no Python object for each node."""
        part.versions.CopyFrom(self._original.graph_def_versions)
        scoped = c_api_util.ScopedTFImportGraphDefOptions()
        options = scoped.options
        c_api.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, False)
        names = [node.name for node in part.node]
        for name in names:
            c_api.TF_ImportGraphDefOptionsAddReturnOperation(options, name)
        for source in {source for node in part.node for source in node.input}:
            name, _, index = source.lstrip("^").partition(":")
            if (earlier := self._nodes.get(name)) is None:
                continue
            if source.startswith("^"):
                c_api.TF_ImportGraphDefOptionsRemapControlDependency(options, name, earlier)
            else:
                output = c_api_util.tf_output(earlier, int(index or 0))
                c_api.TF_ImportGraphDefOptionsAddInputMapping(options, name, output.index, output)
        with c_api_util.tf_buffer(part.SerializeToString()) as data, self.copy._c_graph.get() as to:
            results = c_api_util.ScopedTFImportGraphDefResults(
                c_api.TF_GraphImportGraphDefWithResults(to, data, options)
            )
        made = c_api.TF_ImportGraphDefResultsReturnOperations(results.results)
        self._nodes.update(zip(names, made, strict=True))


def _rewritten(op: tf.Operation, node: tf.NodeDef) -> Sequence[tf.NodeDef]:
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
    controls = node.input[len(inputs) :]
    prefix = f"{node.name}/tuned-kernel/"
    for part in scratch.as_graph_def().node:
        part.input[:] = [prefix + source for source in part.input]
        if part.name in sources:
            part.op = "Identity"
            part.attr["T"].type = part.attr["dtype"].type
            del part.attr["dtype"], part.attr["shape"]
            part.input[:] = [sources[part.name], *controls]
        elif not part.input:  # A constant must join the loop or the branch that `node` is in.
            part.input.append(f"^{prefix}{inputs[0].op.name}")
        part.name = node.name if part.name == last.name else prefix + part.name
        part.device = node.device
        yield part
