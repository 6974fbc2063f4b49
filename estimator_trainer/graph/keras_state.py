"""Makes Keras 3 work in a graph: its layers get repeatable names, and its assignments run.

Keras 3 assigns to a variable and drops the op, as eager code may. In a session such an op never
runs: dropout keeps one mask, batch norm never moves, and an optimizer trains nothing. So once a
model is built, we find those ops and give them the order that eager code would have had.
"""

import collections
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.restore import OPTIONAL_VARIABLES
from estimator_trainer.errors import UserError
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys

USE_TF_KERAS = (
    "Use tf-keras: run the program with estimator_trainer's launcher, or set "
    "TF_USE_LEGACY_KERAS=1 before TensorFlow is imported."
)

_BACKEND = "keras.src.backend"
_SEED = "seed_generator_state"
_STATE = "keras.src.backend.common.global_state"
_NAME_COUNTS = "object_name_uids"
_GLOBAL_SEED = "global_seed_generator"
_CONTROL_FLOW = ("While", "If", "Case")
_OLD_CONTROL_FLOW = ("Enter", "Switch")


def keras_3_variables() -> list[tf.Operation]:
    """The handle op of each variable that Keras 3 has made in the default graph."""
    if _BACKEND not in sys.modules:
        return []
    ops = tf.get_default_graph().get_operations()
    return [op for op in ops if op.type == "VarHandleOp" and _is_from_keras_3(op)]


def with_keras_state(spec: EstimatorSpec, features: Any) -> EstimatorSpec:
    """`spec`, with Keras 3's assignments run: seeds in every mode, the rest with `train_op`."""
    handles = keras_3_variables()
    if not handles:
        return spec
    metrics = {v.op.name for v in tf.get_collection(tf.GraphKeys.METRIC_VARIABLES)}
    leaves = tf.nest.flatten(features, expand_composites=True)
    batch = [leaf.op for leaf in leaves if isinstance(leaf, tf.Tensor)]
    updates = []
    for handle in handles:
        is_seed, is_metric = _SEED in handle.name, handle.name in metrics
        if _is_written_in_control_flow(handle) and (is_seed or is_metric or _trains(spec)):
            raise UserError(
                f"Keras 3 changes {handle.name} inside a loop or a condition, where a graph "
                f"would lose the change. {USE_TF_KERAS}"
            )
        uses = _uses(handle)
        writes = [op for op in uses if _is_keras_write(op)]
        if not writes:
            continue
        if is_seed:
            _advance_when_drawn(uses)
        elif is_metric:
            # Reading the result must not count another batch.
            _keep_in_order(uses[: uses.index(writes[-1]) + 1])
        elif _trains(spec):
            _keep_in_order(uses)
            updates += writes
        if not is_seed:
            # A count of a static shape needs no data, and would also run once the input has ended.
            _wait_for(writes[0], batch)
    for seed in tf.global_variables(f".*{_SEED}"):
        tf.add_to_collection(OPTIONAL_VARIABLES, seed)
    return spec._replace(train_op=tf.group(spec.train_op, *updates)) if updates else spec


def _trains(spec: EstimatorSpec) -> bool:
    return spec.mode == ModeKeys.TRAIN


def _uses(handle: tf.Operation) -> list[tf.Operation]:
    """The reads and writes of a variable, in the order of the program, less its initialisation.

    A constant that is assigned before any other write, as by `set_weights`, becomes the initial
    value: it must not come back at every step.
    """
    ops = sorted(handle.outputs[0].consumers(), key=lambda op: op._id)
    initializer = next(op for op in ops if op.type == "AssignVariableOp")
    uses: list[tf.Operation] = []
    dropped: set[tf.Operation] = set()
    for op in ops[ops.index(initializer) + 1 :]:
        is_first_write = _is_keras_write(op) and not any(map(_is_keras_write, uses))
        is_plain = is_first_write and op.type == "AssignVariableOp"
        if is_plain and tf.get_static_value(op.inputs[1]) is not None:
            initializer._update_input(1, op.inputs[1])
            dropped.add(op)
        elif op.type not in _OLD_CONTROL_FLOW and dropped.isdisjoint(op.control_inputs):
            uses.append(op)
    return uses


def _keep_in_order(uses: list[tf.Operation]) -> None:
    """Each use waits for the write before it, and each write for the reads before it."""
    last_write: list[tf.Operation] = []
    reads: list[tf.Operation] = []
    for op in uses:
        _wait_for(op, last_write)
        if _is_keras_write(op):
            _wait_for(op, reads)
            last_write, reads = [op], []
        else:
            reads.append(op)


def _advance_when_drawn(uses: list[tf.Operation]) -> None:
    """Whatever draws random numbers from a seed also moves that seed on."""
    _keep_in_order(uses)
    readers: list[tf.Operation] = []
    for op in uses:
        if _is_keras_write(op):
            for drawer in set(readers) - _ancestors(op):
                _wait_for(drawer, [op])
            readers = []
        else:
            readers += [reader for output in op.outputs for reader in output.consumers()]


def _ancestors(op: tf.Operation) -> set[tf.Operation]:
    return {op}.union(*(_ancestors(tensor.op) for tensor in op.inputs))


def _wait_for(op: tf.Operation, earlier: list[tf.Operation]) -> None:
    op._add_control_inputs(earlier)  # TensorFlow has no public way for an op that is built.


def _is_written_in_control_flow(source: tf.Operation, *, inside: bool = False) -> bool:
    for output in source.outputs:
        for op in output.consumers():
            if op.type in _CONTROL_FLOW:
                only_read = op.get_attr("_read_only_resource_inputs")
                written = list(op.inputs).index(output) not in only_read
            elif op.type in _OLD_CONTROL_FLOW:
                written = _is_written_in_control_flow(op, inside=True)
            else:
                written = inside and _is_keras_write(op)
            if written and not _is_trainable_weight(source):
                return True
    return False


def _is_trainable_weight(handle: tf.Operation) -> bool:
    """Those are written by the model's own train op, which may well be under a condition."""
    return any(variable.op is handle for variable in tf.trainable_variables())


def _is_keras_write(op: tf.Operation) -> bool:
    return op.type.startswith(("Assign", "ResourceScatter")) and _is_from_keras_3(op)


def _is_from_keras_3(op: tf.Operation) -> bool:
    folder = os.path.dirname(sys.modules[_BACKEND].__file__ or "")
    return any(frame.filename.startswith(folder) for frame in op.traceback)


@contextlib.contextmanager
def fresh_keras_names() -> Iterator[None]:
    """Numbers unnamed layers from the start: `dense`, `dense_1`, and so on.

    Keras 2 counted them in each graph, and Keras 3 counts through the whole process. Its only
    public reset, `clear_session`, also drops the dtype policy and fails inside a graph.
    """
    state = sys.modules.get(_STATE)
    if state is None:  # Keras has counted nothing yet, and importing it takes seconds.
        yield
        return
    earlier = {key: state.get_global_attribute(key) for key in (_NAME_COUNTS, _GLOBAL_SEED)}
    state.set_global_attribute(_NAME_COUNTS, collections.defaultdict(int))
    state.set_global_attribute(_GLOBAL_SEED, None)  # Its variable belongs to one graph.
    try:
        yield
    finally:
        for key, value in earlier.items():
            state.set_global_attribute(key, value)
