"""Which parameter server holds a variable: strategies for `tf.train.replica_device_setter`."""

import hashlib
from collections.abc import Callable

import tensorflow.compat.v1 as tf

__all__ = ["GreedyLoadBalancingStrategy", "RandomStrategy", "byte_size_load_fn"]


class GreedyLoadBalancingStrategy:
    """Gives each op to the task with the least load so far."""

    def __init__(self, num_tasks: int, load_fn: Callable[[tf.Operation], float]) -> None:
        self._loads = [0.0] * num_tasks
        self._load_fn = load_fn

    def __call__(self, op: tf.Operation) -> int:
        task = self._loads.index(min(self._loads))
        self._loads[task] += self._load_fn(op)
        return task


class RandomStrategy:
    """Gives each op to a task by a hash of its name, on which all workers agree."""

    def __init__(self, num_ps_tasks: int, seed: int = 0) -> None:
        self._num_tasks = num_ps_tasks
        self._seed = seed

    def __call__(self, op: tf.Operation) -> int:
        digest = hashlib.sha256(f"{self._seed} {op.name}".encode()).digest()
        return int.from_bytes(digest) % self._num_tasks


def byte_size_load_fn(op: tf.Operation) -> int:
    """The bytes of a variable, or of another op's one output."""
    if op.type in ("VariableV2", "VarHandleOp"):
        shape, dtype = tf.TensorShape(op.get_attr("shape")), op.get_attr("dtype")
    else:
        (output,) = op.outputs
        shape, dtype = output.shape, output.dtype
    shape.assert_is_fully_defined()
    return shape.num_elements() * dtype.size
