"""Optimizers' updates of large variables, in fewer passes over memory.

An update that is written as a dozen ops reads and writes the whole variable a dozen times. For an
embedding table that can be most of a step.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["dense_adam", "fusion_groups"]

_ARITHMETIC = {"Add", "AddV2", "Sub", "Mul", "RealDiv", "Square", "Sqrt", "Minimum", "Maximum"}
# XLA takes a tenth of a second to compile an update, which a variable of this size soon repays.
_LEAST_FUSED_SIZE, _LEAST_FUSED_OPS = 2**20, 6
_LEAST_TABLE_SIZE = 2**14


def fusion_groups(ops: Iterable[tf.Operation]) -> dict[str, str]:
    """For the ops that XLA is to compile into one loop, their group's name by their own.

    A group is the arithmetic round the square root that every adaptive optimizer takes.
    """
    groups: dict[str, str] = {}
    for root in ops:
        if root.type != "Sqrt" or root.name in groups or root.outputs[0].dtype != tf.float32:
            continue
        shape = root.outputs[0].shape
        if (shape.num_elements() or 0) < _LEAST_FUSED_SIZE:
            continue
        members, waiting = {root}, [root]
        while waiting:
            op = waiting.pop()
            for other in [*(tensor.op for tensor in op.inputs), *op.outputs[0].consumers()]:
                is_like = other.type in _ARITHMETIC and other.outputs[0].shape == shape
                if is_like and other not in members:
                    members.add(other)
                    waiting.append(other)
        readers = {reader.type for op in members for reader in op.outputs[0].consumers()}
        if len(members) >= _LEAST_FUSED_OPS and any(kind.startswith("Assign") for kind in readers):
            groups.update({op.name: root.name for op in members})
    return groups


class _NoMatchError(Exception):
    pass


@dataclasses.dataclass
class _Match:
    """Takes an expression apart, and keeps the ops that it has passed through."""

    ops: list[tf.Operation] = dataclasses.field(default_factory=list)

    def inputs(self, value: Any, *kinds: str) -> Sequence[tf.Tensor]:
        op = getattr(value, "op", value)
        _require(op.type in kinds)
        self.ops.append(op)
        return op.inputs

    def moment(self, value: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The parts of `variable *= decay; variable[rows] += (1 - decay) * values`."""
        scatter = value.op
        if scatter.type == "ReadVariableOp":
            self.ops.append(scatter)
            scatter = _control_input(scatter, "ResourceScatterAdd")
        variable, rows, scaled = self.inputs(scatter, "ScatterAdd", "ResourceScatterAdd")
        assign = _control_input(scatter, "Assign", "AssignVariableOp")
        assigned, decayed = self.inputs(assign, assign.type)
        old, decay = self.inputs(decayed, "Mul")
        (read,) = self.inputs(old, "Identity", "ReadVariableOp")
        values, rest = self.inputs(scaled, "Mul")
        _require(assigned is variable and read is variable and rest.op.type == "Sub")
        one, same_decay = rest.op.inputs
        _require(_origin(same_decay) is _origin(decay) and one.op.type == "Const")
        _require(tf.make_ndarray(one.op.get_attr("value")).tolist() == 1)
        return variable, decay, rows, values


def dense_adam(group: tf.Operation) -> list[tf.NodeDef] | None:
    """If the NoOp `group` runs Adam on a sparse gradient, the nodes that do so with one kernel.

    Adam moves every row at every step, so a dense gradient gives the same result.
    """
    if len(group.control_inputs) < 3:
        return None
    try:
        return _dense_adam(group)
    except _NoMatchError:
        return None


def _dense_adam(group: tf.Operation) -> list[tf.NodeDef]:
    match = _Match()
    update = _control_input(group, "AssignSub", "AssignSubVariableOp")
    variable, step = match.inputs(update, update.type)
    numerator, denominator = match.inputs(step, "RealDiv")
    rate, first = match.inputs(numerator, "Mul")
    root, epsilon = match.inputs(denominator, "Add", "AddV2")
    (second,) = match.inputs(root, "Sqrt")
    m, beta1, rows, gradient = match.moment(first)
    v, beta2, same_rows, squared = match.moment(second)
    _require(all(x is gradient for x in match.inputs(squared, "Mul")))
    _require(same_rows is rows and rows.op.type == "Unique" and rows.value_index == 0)
    _require(all(x.shape.rank == 0 for x in (rate, beta1, beta2, epsilon)))
    _require(step.dtype == tf.float32 and (step.shape.num_elements() or 0) >= _LEAST_TABLE_SIZE)
    is_resource = variable.dtype == tf.resource
    _require(all((x.dtype == tf.resource) == is_resource for x in (m, v)))

    def node(name: str, kind: str, inputs: Iterable[Any], **types: tf.DType) -> tf.NodeDef:
        return tf.NodeDef(
            name=f"{group.name}/tuned-kernel/{name}",
            op=kind,
            input=[getattr(x, "name", x) for x in inputs],
            device=update.device,
            attr={key: tf.AttrValue(type=t.as_datatype_enum) for key, t in types.items()},
        )

    count = node("count", "Const", [f"^{rows.op.name}"], dtype=tf.int32)
    count.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(step.shape.as_list()[0], tf.int32))
    dense = node(
        "dense", "UnsortedSegmentSum", [gradient, rows, count], T=tf.float32, Tindices=rows.dtype
    )
    zero = node("zero", "ZerosLike", [beta1], T=tf.float32)  # The rate has the bias correction.
    waits_for = {other for op in (group, *match.ops) for other in op.control_inputs} - {*match.ops}
    # Anything else that uses a part of the update would see the whole of it done.
    changes = [op for op in match.ops if "Assign" in op.type or "Scatter" in op.type]
    for op in *changes, first.op, second.op:
        users = {*op._control_outputs, *(user for x in op.outputs for user in x.consumers())}
        _require(all(user is group or user in match.ops or _is_unused(user) for user in users))
    inputs = [variable, m, v, zero, zero, rate, beta1, beta2, epsilon, dense]
    adam = node(
        "adam",
        "ResourceApplyAdam" if is_resource else "ApplyAdam",
        [*inputs, *sorted(f"^{op.name}" for op in waits_for)],
        T=tf.float32,
    )
    adam.attr["use_locking"].b = is_resource or update.get_attr("use_locking")
    last = tf.NodeDef(name=group.name, op="NoOp", input=[f"^{adam.name}"], device=group.device)
    return [count, dense, zero, adam, *(_waiting_for(adam, op) for op in changes), last]


def _waiting_for(adam: tf.NodeDef, change: tf.Operation) -> tf.NodeDef:
    """Stands in for `change`, which a fetch or a later op would otherwise run a second time."""
    node = tf.NodeDef(name=change.name, op="NoOp", input=[f"^{adam.name}"], device=change.device)
    if change.outputs:
        node.op = "RefIdentity"
        node.attr["T"].type = tf.float32.as_datatype_enum
        node.input.insert(0, change.inputs[0].name)
    return node


def _control_input(op: tf.Operation, *kinds: str) -> tf.Operation:
    """The one that was built with `op`. Others, such as batch norm's, come from the program."""
    scope = op.name.rpartition("/")[0]
    found = [x for x in op.control_inputs if x.type in kinds and x.name.startswith(scope)]
    _require(len(found) == 1)
    return found[0]


def _is_unused(op: tf.Operation) -> bool:
    """Assigning to a resource variable leaves a read behind."""
    return op.type == "ReadVariableOp" and not (op.outputs[0].consumers() or op._control_outputs)


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    return _origin(tensor.op.inputs[0]) if tensor.op.type == "Identity" else tensor


def _require(condition: bool) -> None:
    if not condition:
        raise _NoMatchError
